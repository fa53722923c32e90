package custodyproto_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/custodyproto"
	"github.com/custody/custody/internal/testing/gamepb"
	"github.com/custody/custody/sqlite"
)

type (
	stack struct {
		ID, Count        int64
		Template         string
		Slot, Durability int32
		Bound            bool
	}
	thing  interface{ stackOf() stack }
	weapon struct{ stack }
	potion struct{ stack }

	bagOf[I any] struct {
		Gold int64
		Bag  []I
	}
)

func (s stack) stackOf() stack { return s }

// BenchmarkUpdate changes a record with 100 items: one of them, or a field beside them.
func BenchmarkUpdate(b *testing.B) {
	benchmarkUpdate(b, "Plain", func(s stack) stack { return s }, func(s *stack) { s.Count++ })
	benchmarkUpdate(b, "UnionOfValues", func(s stack) thing { return []thing{weapon{s}, potion{s}}[s.Slot%2] },
		func(t *thing) { w := (*t).(weapon); w.Count++; *t = w })
	benchmarkUpdate(b, "UnionOfPointers", func(s stack) thing { return []thing{&weapon{s}, &potion{s}}[s.Slot%2] },
		func(t *thing) { (*t).(*weapon).Count++ })
	benchmarkUpdate(b, "Protobuf", func(s stack) *gamepb.Item {
		return &gamepb.Item{Id: s.ID, Count: s.Count, Template: s.Template, Slot: s.Slot, Durability: s.Durability, Bound: s.Bound}
	}, func(m **gamepb.Item) { (*m).Count++ })
}

func benchmarkUpdate[I any](b *testing.B, name string, item func(stack) I, edit func(*I)) {
	store, err := custody.Open(b.Context(), sqlite.File(b.TempDir()+"/game.db"), custody.Options{})
	require.NoError(b, err)
	defer store.Close()
	things := custody.Union("type", map[string]thing{"weapon": weapon{}, "potion": potion{}, "*weapon": &weapon{}, "*potion": &potion{}})
	kind := kindOf[bagOf[I]](b, store, things, custodyproto.Messages())
	var v bagOf[I]
	for i := range int64(100) {
		v.Bag = append(v.Bag, item(stack{1e12 + i, 1 + i, fmt.Sprint("iron_sword_", i), int32(i), 250, true}))
	}
	s := claimNew(b, kind, v)
	run := func(what string, change func(*bagOf[I]) error) {
		b.Run(what+"/"+name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := s.Update(b.Context(), change); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	run("Item", func(v *bagOf[I]) error { edit(&v.Bag[0]); return nil })
	run("Gold", func(v *bagOf[I]) error { v.Gold++; return nil })
}
