package catalog

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/codec"
)

func typeOf[F any](t *testing.T, types ...codec.Type) Type {
	c, err := codec.New[struct{ F F }](types...)
	require.NoError(t, err)
	return Type{JSONSchema: c.JSONSchema()}
}

type (
	thing interface{}
	sword struct{ Damage int }
	magic struct{ Damage, Enchant int }
	tree  struct{ Kids []tree }
	bush  struct {
		Kids []bush
		Leaf bool
	}
)

func TestAGapIsFoundInOneDirectionOnly(t *testing.T) {
	union := func(variants map[string]thing) Type { return typeOf[[]thing](t, codec.Union("type", variants)) }
	for _, c := range []struct {
		narrow, wide Type
		want         string
	}{
		{typeOf[uint8](t), typeOf[int16](t), `"F" is a whole number from -32768 to 32767 (int16) there`},
		{typeOf[int64](t), typeOf[float64](t), `"F" is a number`},
		{typeOf[float32](t), typeOf[float64](t), "float64"},
		{typeOf[time.Time](t), typeOf[string](t), "a time"},
		{typeOf[[2]int](t), typeOf[[]int](t), "2 items"},
		{typeOf[map[string]*sword](t), typeOf[map[string]magic](t), `"F[*].Enchant"`},
		{typeOf[tree](t), typeOf[bush](t), `"F.Leaf"`},
		{union(map[string]thing{"sword": sword{}}), union(map[string]thing{"sword": sword{}, "wand": magic{}}), `"F[*].type" is one of "sword", "wand"`},
		{union(map[string]thing{"sword": sword{}}), union(map[string]thing{"sword": magic{}}), `"F[*].Enchant"`},
		{Type{Schema: 1}, Type{Schema: 2}, "schema 2"},
	} {
		assert.Contains(t, c.narrow.gap(c.wide), c.want)
		assert.Empty(t, c.wide.gap(c.narrow), c.want)
	}
}
