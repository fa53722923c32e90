package clients

import (
	"cmp"
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/fault"
)

// valueCase is a part of a sample. Written has what a copy of it may be stored as, and is empty if it must be refused.
type valueCase struct {
	Name, Field, Stored string
	Written             []string
}

type sample struct {
	Int      int64
	Uint     uint64
	Float    float64
	Text     string
	Flag     bool
	Time     time.Time
	Duration time.Duration
	Bytes    []byte
	List     []int64
	Map      map[string]int64
	Optional *int64
	Inner    *inner
}

type inner struct {
	custody.Unknown
	Count int64
}

func runValues(t *testing.T, g *game) {
	g.connect(seldom)
	checkValues(t, g, func(id string) error { return g.await(g.Send(command{Op: "copy", Record: id})).Err() })
}

func TestValuesInGo(t *testing.T) {
	g := &game{T: t, site: newSite(t)}
	samples, err := custody.NewKind(g.store, "sample", custody.KindOptions[sample]{})
	require.NoError(t, err)
	checkValues(t, g, func(id string) error {
		r, err := samples.Get(t.Context(), id)
		if err == nil {
			_, err = samples.Create(t.Context(), id+" copy", r.Value)
		}
		if err != nil || r.Value.Inner == nil {
			return err
		}
		s, err := samples.Claim(t.Context(), id)
		if err != nil {
			return err
		}
		return cmp.Or(s.Update(t.Context(), func(v *sample) error { v.Inner.Count++; return nil }), s.Release(t.Context()))
	})
}

// checkValues runs the cases through a function that does what the command copy does.
func checkValues(t *testing.T, g *game, copySample func(id string) error) {
	var all []valueCase
	text, err := os.ReadFile("../../../clients/testdata/values.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &all))
	require.NotEmpty(t, all)
	for _, c := range all {
		g.plant("sample", c.Name, map[string]string{c.Field: c.Stored})
		if err := copySample(c.Name); err != nil {
			assert.Empty(t, c.Written, "%s: %v", c.Name, err)
			assert.Contains(t, []fault.Code{fault.Schema, fault.Invalid}, fault.CodeOf(err), "%s: %v", c.Name, err)
			continue
		}
		parts, _ := g.parts("sample", c.Name+" copy")
		got := cmp.Or(parts[c.Field], "null")
		same := func(want string) bool { return sameValue(c.Field, want, got) }
		assert.True(t, got == c.Stored || slices.ContainsFunc(c.Written, same), "%s: %s came back as %s", c.Name, c.Stored, got)
	}

	const later = `{"big":9007199254740993,"list":[0.1,null]}`
	planted := map[string]string{"Inner": `{"Count":1,"Later":` + later + `}`, "Later": later, "Int": "1.0", "Time": `"2027-01-02T03:04:05.123456789+05:30"`}
	g.plant("sample", "unknown members", planted)
	require.NoError(t, copySample("unknown members"))
	parts, _ := g.parts("sample", "unknown members")
	var members map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(parts["Inner"]), &members))
	assert.Equal(t, map[string]json.RawMessage{"Count": []byte("2"), "Later": []byte(later)}, members)
	for _, untouched := range []string{"Later", "Int", "Time"} {
		assert.Equal(t, planted[untouched], parts[untouched], "a part that did not change is not written")
	}
}

// sameValue reports whether encoding/json, which takes no liberties with integers, reads both texts as the same value of a field.
func sameValue(field, a, b string) bool {
	var values [2]sample
	for i, text := range []string{a, b} {
		if json.Unmarshal([]byte(`{"`+field+`":`+text+`}`), &values[i]) != nil {
			return false
		}
		values[i].Time = values[i].Time.UTC()
	}
	return reflect.DeepEqual(values[0], values[1])
}
