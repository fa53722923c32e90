package codec

import (
	"container/list"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// viaJSON hides V behind marshal methods.
type viaJSON[V any] struct{ v V }

var marshalCalls atomic.Int64

func (w viaJSON[V]) MarshalJSON() ([]byte, error) { marshalCalls.Add(1); return json.Marshal(w.v) }
func (w *viaJSON[V]) UnmarshalJSON(b []byte) error {
	marshalCalls.Add(1)
	return json.Unmarshal(b, &w.v)
}

// rarity reads a name that it does not know as common.
type rarity bool

func (r rarity) MarshalText() ([]byte, error) {
	return []byte(map[rarity]string{false: "common", true: "rare"}[r]), nil
}
func (r *rarity) UnmarshalText(b []byte) error {
	*r = rarity(strings.EqualFold(string(b), "rare"))
	return nil
}

// revised still reads an older name, and writes a member that it never reads.
type revised struct{ dmg int }

func (r revised) MarshalJSON() ([]byte, error) {
	return fmt.Appendf(nil, `{"Dmg":%d,"Label":"+%[1]d"}`, r.dmg), nil
}

func (r *revised) UnmarshalJSON(b []byte) error {
	var v struct{ Dmg, Damage int }
	err := json.Unmarshal(b, &v)
	r.dmg = v.Dmg + v.Damage
	return err
}

func decodeAs[V any](t *testing.T, data string) error {
	t.Helper()
	return mustNew[box[V]](t).DecodePart(new(box[V]), 0, []byte(data))
}

func TestDataThatAnUnmarshalerDropsIsRefused(t *testing.T) {
	type sword struct {
		Dmg    int `json:",omitempty"`
		Rarity rarity
		Gems   []struct{ Size int }
		At     [2]int
	}
	for data, path := range map[string]string{
		`{"Dmg":9,"Enchant":7}`:                       "V[0].Enchant",
		`{"Dmg":9,"Enchant":0}`:                       "V[0].Enchant",
		`{ "Gems": [{"Size":1}, {"Size":1,"Hue":2}]}`: "V[0].Gems[1].Hue",
		`{"gems":[{"size":1,"hue":2}]}`:               "V[0].gems[0].hue",
		`{"At":[1,2,3]}`:                              "V[0].At[2]",
		`{"At":[1,1,1]}`:                              "V[0].At[2]",
		`{"Rarity":"epic"}`:                           "V[0].Rarity",
	} {
		requireFault(t, decodeAs[[]viaJSON[sword]](t, "["+data+"]"), path, "does not keep")
		requireFault(t, decodeAs[[]viaJSON[*sword]](t, "["+data+"]"), path, "does not keep")
	}
	requireFault(t, decodeAs[rarity](t, `"epic"`), "V", "does not keep")
	requireFault(t, decodeAs[map[rarity]int](t, `{"epic":1}`), `V["epic"]`, "does not keep")
	requireFault(t, decodeAs[cell](t, `"1 cave east"`), "V", "does not keep")
	requireFault(t, decodeAs[revised](t, `{"Damage":9,"Enchant":7}`), "V.Enchant", "does not keep")

	for _, data := range []string{`{"Dmg":0}`, `{"dmg":9}`, `{"Rarity":"RARE"}`, `{"Rarity":""}`, `{"At":[1],"Gems":null}`, `null`} {
		require.NoError(t, decodeAs[viaJSON[sword]](t, data), data)
	}
	require.NoError(t, decodeAs[revised](t, `{"Damage":9,"Label":"old"}`))
	require.NoError(t, decodeAs[viaJSON[float32]](t, `0.10000000149`))
}

func TestLargeValueInAnOlderSpellingTakesFewTrials(t *testing.T) {
	data := "[" + strings.Repeat(`{"dmg":9},`, 5000) + "{}]"
	before := marshalCalls.Load()
	require.NoError(t, decodeAs[viaJSON[[]struct{ Dmg int }]](t, data))
	assert.Less(t, marshalCalls.Load()-before, int64(10))
}

func TestUntouchedValuesAreCopiedWithoutTheirMarshalers(t *testing.T) {
	type record struct {
		X     int
		Items []viaJSON[*item]
		Loose viaJSON[map[string]any]
	}
	c := mustNew[record](t)
	first := &record{Loose: viaJSON[map[string]any]{map[string]any{"a": []any{1.0}}}}
	for range 100 {
		first.Items = append(first.Items, viaJSON[*item]{&item{Gems: []uint16{1}}})
	}
	saved, parts, err := c.Advance(nil, first)
	require.NoError(t, err)
	for _, old := range []*record{saved, load(t, c, new(record), parts)} {
		before := marshalCalls.Load()
		draft := c.Clone(old)
		draft.X++
		_, changed, err := c.Advance(old, draft)
		require.NoError(t, err)
		assert.Len(t, changed, 1)
		assert.Zero(t, marshalCalls.Load()-before)

		draft.Items[99].v.Gems[0]++
		draft.Loose.v["a"].([]any)[0] = 2.0
		_, changed, err = c.Advance(old, draft)
		require.NoError(t, err)
		assert.Len(t, changed, 3)
		assert.Equal(t, first, old)
	}
}

// catalogued points into the game's own table, unless it is unique.
type catalogued struct{ template *item }

var swordTemplate = &item{Name: "sword"}

func (c catalogued) MarshalText() ([]byte, error) { return []byte(c.template.Name), nil }
func (c *catalogued) UnmarshalText(b []byte) error {
	if c.template = swordTemplate; string(b) != "sword" {
		c.template = &item{Name: string(b)}
	}
	return nil
}

// indexed points into itself.
type indexed struct {
	all   []int
	first *int
	queue *list.List
}

func (x indexed) MarshalJSON() ([]byte, error) { return json.Marshal(x.all) }
func (x *indexed) UnmarshalJSON(b []byte) error {
	err := json.Unmarshal(b, &x.all)
	x.first, x.queue = &x.all[0], list.New()
	return err
}

func TestCopiesKeepWhatPointersInsideMarshalersMean(t *testing.T) {
	c := mustNew[box[[]catalogued]](t)
	v := load(t, c, new(box[[]catalogued]), []Change{{0, []byte(`["sword"]`)}})
	assert.Same(t, swordTemplate, c.Clone(v).V[0].template)
	v = load(t, c, v, []Change{{0, []byte(`["sword","relic"]`)}})
	assert.Same(t, swordTemplate, c.Clone(v).V[0].template)
	assert.NotSame(t, v.V[1].template, c.Clone(v).V[1].template)

	d := mustNew[box[indexed]](t)
	clone := d.Clone(load(t, d, new(box[indexed]), []Change{{0, []byte(`[1]`)}}))
	assert.Same(t, &clone.V.all[0], clone.V.first)
}
