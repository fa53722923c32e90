package codec

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type (
	itemID int32
	label  string
	uuid   [4]byte
	item   struct {
		ID    itemID
		Name  string `json:"name"`
		Bound bool
		Gems  []uint16 `json:",omitzero"`
	}
	bag  struct{ Items []item }
	tree struct {
		Left, Right *tree
		Kids        map[string]tree
	}
	base struct{ Level int8 }
	// cell is a map key with a string and padding inside.
	cell struct {
		zone string
		x    uint8
	}
	// chain holds pointers, so it can be copied only through its methods.
	chain struct {
		value int
		next  *chain
	}
)

func (u uuid) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%x", u[:]), nil }
func (u *uuid) UnmarshalText(b []byte) error {
	_, err := fmt.Sscanf(string(b), "%02x%02x%02x%02x", &u[0], &u[1], &u[2], &u[3])
	return err
}

func (c cell) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%d %s", c.x, c.zone), nil }
func (c *cell) UnmarshalText(b []byte) error {
	_, err := fmt.Sscanf(string(b), "%d %s", &c.x, &c.zone)
	return err
}

func (c *chain) MarshalJSON() ([]byte, error) {
	var values []int
	for ; c != nil; c = c.next {
		values = append(values, c.value)
	}
	return json.Marshal(values)
}

func (c *chain) UnmarshalJSON(b []byte) error {
	var values []int
	err := json.Unmarshal(b, &values)
	for i, v := range values {
		if i > 0 {
			c.next = new(chain)
			c = c.next
		}
		c.value = v
	}
	return err
}

type hero struct {
	base
	Name   string `json:"name"`
	Gold   uint64 `json:",string"`
	Debt   int64
	Speed  float64
	Bag    bag
	Pet    *item
	Skills map[label]int
	Stash  map[itemID]item
	Seen   time.Time
	Played time.Duration
	Icon   []byte
	Slots  [2][]int
	Extra  json.RawMessage
	Score  *big.Int
	Addr   netip.Addr
	Bans   map[netip.Addr]bool
	Guild  uuid
	Cells  map[cell][]int
	Talent tree
	Chain  chain
}

func newHero() *hero {
	return &hero{
		base: base{Level: -7}, Name: "a\x00<é>\"", Gold: math.MaxUint64, Debt: math.MinInt64, Speed: math.Copysign(0, -1),
		Bag:    bag{[]item{{ID: 1, Name: "sword", Gems: []uint16{1}}, {ID: 2, Gems: []uint16{}}}},
		Pet:    &item{Name: "cat"},
		Skills: map[label]int{"b": 2, "a": -1},
		Stash:  map[itemID]item{10: {Gems: []uint16{3}}, -9: {}},
		Seen:   time.Date(2020, 1, 2, 3, 4, 5, 6, time.UTC), Played: time.Hour,
		Icon: []byte{0, 255}, Slots: [2][]int{{1}, {}}, Extra: json.RawMessage(`{"a":[1]}`),
		Score: new(big.Int).Lsh(big.NewInt(1), 100), Addr: netip.MustParseAddr("fe80::1%eth0"),
		Bans:  map[netip.Addr]bool{netip.MustParseAddr("192.0.2.1"): true},
		Guild: uuid{1, 2, 3, 4}, Cells: map[cell][]int{{"cave", 1}: {1}, {"cave", 2}: nil},
		Talent: tree{Left: &tree{Kids: map[string]tree{"x": {Right: &tree{}}}}},
		Chain:  chain{1, &chain{value: 2}},
	}
}

func mustNew[T any](t testing.TB) *Codec[T] {
	t.Helper()
	c, err := New[T]()
	require.NoError(t, err)
	return c
}

func load[T any](t require.TestingT, c *Codec[T], into *T, changed []Change) *T {
	for _, change := range changed {
		require.NoError(t, c.DecodePart(into, change.Index, change.Data), "%s", change.Data)
	}
	return into
}

func requireFault(t *testing.T, err error, path, reason string) {
	t.Helper()
	var e *Error
	require.ErrorAs(t, err, &e)
	assert.Equal(t, path, e.Path)
	assert.Contains(t, e.Reason, reason)
}

func TestFormat(t *testing.T) {
	c := mustNew[hero](t)
	next, changed, err := c.Advance(nil, newHero())
	require.NoError(t, err)
	var lines []string
	for _, change := range changed {
		lines = append(lines, c.Names()[change.Index]+" "+string(change.Data))
	}
	assert.Equal(t, []string{
		`Level -7`, `name "a\u0000<é>\""`, `Gold "18446744073709551615"`, `Debt -9223372036854775808`, `Speed -0`,
		`Bag {"Items":[{"ID":1,"name":"sword","Bound":false,"Gems":[1]},{"ID":2,"name":"","Bound":false,"Gems":[]}]}`,
		`Pet {"ID":0,"name":"cat","Bound":false}`, `Skills {"a":-1,"b":2}`,
		`Stash {"-9":{"ID":0,"name":"","Bound":false},"10":{"ID":0,"name":"","Bound":false,"Gems":[3]}}`,
		`Seen "2020-01-02T03:04:05.000000006Z"`, `Played 3600000000000`, `Icon "AP8="`, `Slots [[1],[]]`, `Extra {"a":[1]}`,
		`Score 1267650600228229401496703205376`, `Addr "fe80::1%eth0"`, `Bans {"192.0.2.1":true}`, `Guild "01020304"`,
		`Cells {"1 cave":[1],"2 cave":null}`,
		`Talent {"Left":{"Left":null,"Right":null,"Kids":{"x":{"Left":null,"Right":{"Left":null,"Right":null,"Kids":null},"Kids":null}}},"Right":null,"Kids":null}`,
		`Chain [1,2]`,
	}, lines)
	assert.Equal(t, newHero(), next)
	assert.Equal(t, newHero(), load(t, c, new(hero), changed))
}

var heroEdits = map[string]func(*hero){
	"Level":  func(h *hero) { h.Level++ },
	"name":   func(h *hero) { h.Name = "b" },
	"Speed":  func(h *hero) { h.Speed = 0 },
	"Bag":    func(h *hero) { h.Bag.Items[0].Gems[0]++ },
	"Pet":    func(h *hero) { h.Pet.ID++ },
	"Skills": func(h *hero) { h.Skills["a"]++ },
	"Stash":  func(h *hero) { h.Stash[10].Gems[0]++ },
	"Seen":   func(h *hero) { h.Seen = h.Seen.In(time.FixedZone("", 3600)) },
	"Icon":   func(h *hero) { h.Icon[0]++ },
	"Slots":  func(h *hero) { h.Slots[0][0]++ },
	"Extra":  func(h *hero) { h.Extra[6]++ },
	"Score":  func(h *hero) { h.Score.Bits()[0]++ },
	"Addr":   func(h *hero) { h.Addr = h.Addr.WithZone("eth1") },
	"Bans":   func(h *hero) { clear(h.Bans) },
	"Guild":  func(h *hero) { h.Guild[3]++ },
	"Cells":  func(h *hero) { h.Cells[cell{"cave", 1}][0]++ },
	"Talent": func(h *hero) { r := h.Talent.Left.Kids["x"].Right; r.Left = &tree{Left: r.Left} },
	"Chain":  func(h *hero) { h.Chain.next.value++ },
}

func TestAdvanceFindsTheChangedPartAndSharesNothing(t *testing.T) {
	c := mustNew[hero](t)
	for name, edit := range heroEdits {
		t.Run(name, func(t *testing.T) {
			old, want := newHero(), newHero()
			draft := c.Clone(old)
			edit(draft)
			edit(want)
			assert.False(t, c.Equal(old, draft))

			next, changed, err := c.Advance(old, draft)
			require.NoError(t, err)
			index, ok := c.Index(name)
			require.True(t, ok)
			data, err := c.EncodePart(want, index)
			require.NoError(t, err)
			assert.Equal(t, []Change{{index, data}}, changed)

			for _, edit := range heroEdits {
				edit(draft)
			}
			assert.Equal(t, want, next)
			assert.Equal(t, name != "Pet", old.Pet == next.Pet)
			shallow := *old
			assert.True(t, c.Equal(want, load(t, c, &shallow, changed)))
			assert.Equal(t, newHero(), old)
		})
	}
}

func TestAdvanceWithoutChangeAllocatesNothing(t *testing.T) {
	c := mustNew[hero](t)
	old := newHero()
	old.Chain.next = nil
	draft := c.Clone(old)
	next, changed, err := c.Advance(old, draft)
	require.NoError(t, err)
	assert.Same(t, old, next)
	assert.Nil(t, changed)
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return // sync.Pool drops items at random under the race detector
	}
	assert.Zero(t, testing.AllocsPerRun(100, func() { _, _, _ = c.Advance(old, draft) }))
}

func TestEmptyStruct(t *testing.T) {
	c := mustNew[struct{}](t)
	next, changed, err := c.Advance(nil, &struct{}{})
	require.NoError(t, err)
	assert.NotNil(t, next)
	assert.Empty(t, changed)
	assert.Empty(t, c.Names())
	_, err = c.EncodePart(next, 0)
	requireFault(t, err, "", "no part 0")
}

func TestSpareCapacityIsNotShared(t *testing.T) {
	c := mustNew[bag](t)
	draft := &bag{make([]item, 0, 4)}
	next, _, err := c.Advance(nil, draft)
	require.NoError(t, err)
	a, b := c.Clone(next), c.Clone(next)
	a.Items = append(a.Items, item{ID: 1})
	b.Items = append(b.Items, item{ID: 2})
	assert.Equal(t, []item{{ID: 1}}, a.Items)
	assert.Equal(t, []item{{}}, draft.Items[:1])
}

func TestSlicesOfOneTypeAreCopiedApart(t *testing.T) {
	type lists struct{ A, B, C, D []item }
	c, v := mustNew[lists](t), &lists{nil, []item{{Gems: []uint16{1}}}, []item{}, []item{{ID: 4}}}
	clone := c.Clone(v)
	require.Equal(t, v, clone)
	clone.B[0].Gems[0]++
	clone.B, clone.C = append(clone.B, item{}), append(clone.C, item{})
	assert.Equal(t, v.D, clone.D)
	assert.Equal(t, []uint16{1}, v.B[0].Gems)
}

func TestOptionalFieldsComeBack(t *testing.T) {
	type optional struct {
		N int            `json:",omitempty"`
		S []int          `json:",omitempty"`
		M map[string]int `json:",omitempty"`
		P *string        `json:",omitempty"`
		T time.Time      `json:",omitzero"`
	}
	v, err := NewValue[optional]()
	require.NoError(t, err)
	for want, m := range map[string]optional{
		`{}`:                     {},
		`{"S":[],"M":{},"P":""}`: {S: []int{}, M: map[string]int{}, P: new("")},
	} {
		data, err := v.Encode(m)
		require.NoError(t, err)
		assert.Equal(t, want, string(data))
		back, err := v.Decode(data)
		require.NoError(t, err)
		assert.Equal(t, m, back)
	}
}

func TestEquivalentValuesComeBackEqual(t *testing.T) {
	c := mustNew[hero](t)
	draft := &hero{Seen: time.Now(), Extra: json.RawMessage(" [ 1 ] "), Score: new(big.Int).Sub(big.NewInt(1), big.NewInt(1))}
	_, changed, err := c.Advance(nil, draft)
	require.NoError(t, err)
	assert.True(t, c.Equal(draft, load(t, c, new(hero), changed)))
}

func TestDecodeIsStrict(t *testing.T) {
	c := mustNew[hero](t)
	for _, tc := range []struct{ part, data, path, reason string }{
		{"Bag", `{"Items":[{},{"colour":1}]}`, "Bag.Items[1].colour", "no field"},
		{"Bag", `{"items":[]}`, "Bag.items", "no field"},
		{"Bag", `{"Items":[{"name":1}]}`, "Bag.Items[0].Name", "does not fit"},
		{"Pet", `{"ID":1,"ID":1}`, "Pet.ID", "twice"},
		{"Skills", `{"a":1,"a":1}`, `Skills["a"]`, "twice"},
		{"Stash", `{"7":{"Gems":[65536]}}`, "Stash[7].Gems[0]", "does not fit"},
		{"Extra", `{"a":1,"a":1}`, "Extra.a", "twice"},
		{"Slots", `[[]]`, "Slots", "does not fit"},
		{"Slots", `[[],[],[]]`, "Slots", "does not fit"},
		{"Level", `128`, "Level", "does not fit"},
		{"Level", `1.5`, "Level", "does not fit"},
		{"Debt", `9223372036854775808`, "Debt", "does not fit"},
		{"Gold", `"18446744073709551616"`, "Gold", "does not fit"},
		{"Speed", `1e999`, "Speed", "does not fit"},
		{"name", "\"\xff\"", "Name", "not one valid"},
		{"name", `"\ud800"`, "Name", "not one valid"},
		{"Level", `1 2`, "Level", "not one valid"},
		{"Level", `01`, "Level", "not one valid"},
		{"Level", ``, "Level", "not one valid"},
		{"Talent", strings.Repeat(`{"Left":`, MaxDepth) + "{}" + strings.Repeat("}", MaxDepth), "Talent", "deep"},
		{"name", `"` + strings.Repeat("a", MaxSize-1) + `"`, "Name", "larger"},
	} {
		t.Run(tc.path, func(t *testing.T) {
			h := newHero()
			index, _ := c.Index(tc.part)
			requireFault(t, c.DecodePart(h, index, []byte(tc.data)), tc.path, tc.reason)
			assert.Equal(t, newHero(), h)
		})
	}
}

func TestDecodeAcceptsOtherSpellings(t *testing.T) {
	c := mustNew[bag](t)
	data := []byte(" [ {\"name\": \"\\u0041\",\r\n\"ID\": 1, \"Bound\": null} ]\n")
	got := load(t, c, &bag{[]item{{Bound: true}, {}}}, []Change{{0, data}})
	assert.Equal(t, &bag{[]item{{ID: 1, Name: "A"}}}, got)

	score := load(t, mustNew[box[*big.Int]](t), &box[*big.Int]{big.NewInt(1)}, []Change{{0, []byte(" null")}})
	assert.Nil(t, score.V)
}
