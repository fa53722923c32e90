package conform

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/catalog"
	"github.com/custody/custody/internal/codec"
	"github.com/custody/custody/internal/record"
)

type (
	item struct {
		Name string
		Wear uint8
	}
	hero struct {
		Level  uint8
		Speed  float32
		Pos    [2]float64
		Seen   time.Time
		Avatar []byte
		Bag    []item
		Slots  map[int8]item
	}
)

func heroRules(t testing.TB) (*codec.Codec[hero], *Rules) {
	c, err := codec.New[hero]()
	require.NoError(t, err)
	r, err := newRules(t.Context(), nil, &catalog.Entry{Types: []catalog.Type{{JSONSchema: c.JSONSchema()}}})
	require.NoError(t, err)
	return c, r
}

func TestMisfitsAgreeWithTheDecoderAndNameThePath(t *testing.T) {
	c, rules := heroRules(t)
	for _, test := range [][3]string{
		{"Level", `255`, ""},
		{"Level", `null`, ""},
		{"Speed", `1e-9999999`, ""},
		{"Slots", `{"-3":{"Wear":1}}`, ""},
		{"Level", `256`, `"Level" must be a whole number from 0 to 255 (uint8), not 256`},
		{"Level", `1.0`, ""},
		{"Level", `1e1`, ""},
		{"Level", `-0`, ""},
		{"Level", `1e-9999999`, `"Level" must be`},
		{"Level", `"7"`, `not "7"`},
		{"Level", `1e99999999999`, `"Level" must be`},
		{"Level", strings.Repeat("9", 100_000), `"Level" must be`},
		{"Speed", `1e39`, `"Speed" must be a number (float32), not 1e39`},
		{"Speed", `-1e9999999`, `"Speed" must be a number (float32)`},
		{"Pos", `[1]`, `"Pos" must be a list of 2 items, not a list of 1`},
		{"Seen", `"today"`, `"Seen" must be a time such as`},
		{"Avatar", `"?"`, `"Avatar" must be a string that matches`},
		{"Bag", `[{},{"Wear":-1}]`, `"Bag[1].Wear" must be`},
		{"Bag", `[{"Colour":1}]`, `"Bag[0].Colour" is not a field of conform.item, which has Name, Wear`},
		{"Slots", `{"128":{}}`, `"Slots.128" is not a valid key of that map, whose keys are int8`},
	} {
		name, data, want := test[0], []byte(test[1]), test[2]
		// The other parts are there to show that they do not confuse the path.
		parts := record.Merge([]record.Part{{Name: "Level", Data: []byte("1")}, {Name: "Bag", Data: []byte("[{}]")}}, []record.Part{{Name: name, Data: data}})
		got := rules.Misfits(Value{Parts: parts})
		i, _ := c.Index(name)
		require.Equal(t, want == "", c.DecodePart(new(hero), i, data) == nil, "the decoder, on %.40s", data)
		if want == "" {
			assert.Empty(t, got)
		} else if assert.Len(t, got, 1, "%.40s", data) {
			assert.Contains(t, got[0], want)
		}
	}
}

func TestWhatPassesPlainlyPassesTheValidator(t *testing.T) {
	_, rules := heroRules(t)
	v, passed := rules.bySchema[0][0], 0
	values := strings.Fields(`null true "" "a" 0 -0 -1 255 256 254.5 255.00000000000000001 1e2 1e39 -1e39 1e999 [] [1,2] {} [[]] {"a":1}`)
	for _, name := range v.shape.Fields() {
		for _, form := range []string{`%s`, `[%s]`, `[{"Name":"a"},{"Wear":%s}]`, `[{"Name":%s}]`, `[{"wear":%s}]`, `{"1":%s}`, `{"x":%s}`} {
			for _, value := range values {
				if data := fmt.Appendf(nil, form, value); v.plain.fields[name].passes(data) {
					decoded, err := decode(data)
					require.NoError(t, err)
					assert.Empty(t, v.failures(map[string]any{name: decoded}), "%s: %s", name, data)
					passed++
				}
			}
		}
	}
	assert.Greater(t, passed, 20)
}

func TestAFieldsTypeCanBeAskedFor(t *testing.T) {
	_, rules := heroRules(t)
	bag, known := rules.Field(0, "Bag")
	require.True(t, known)
	assert.Equal(t, []string{"integer", "null"}, bag.Item().Field("Wear").Types())
	_, known = rules.Field(0, "bag")
	assert.False(t, known)
}

func BenchmarkMisfits(b *testing.B) {
	_, rules := heroRules(b)
	items := strings.Repeat(`{"Name":"iron sword","Wear":17},`, 32)
	for _, p := range []record.Part{{Name: "Level", Data: []byte("17")}, {Name: "Bag", Data: []byte("[" + items + "{}]")}} {
		b.Run(fmt.Sprint(len(p.Data), " bytes"), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if misfits := rules.Misfits(Value{Parts: []record.Part{p}}); misfits != nil {
					b.Fatal(misfits)
				}
			}
		})
	}
}
