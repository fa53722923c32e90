package main

import (
	"github.com/custody/custody"
	"github.com/custody/custody/custodyproto"
	"github.com/custody/custody/internal/testing/gamepb"
)

// A carrier has 100 items, which hold the same data whatever their type.
type carrier[I any] struct{ Bag []I }

type (
	thing  interface{ stack() *item }
	weapon struct{ item }
	potion struct{ item }
)

func (i *item) stack() *item { return i }

var (
	itemTypes = []custody.Type{
		custody.Union("type", map[string]thing{"weapon": &weapon{}, "potion": &potion{}}),
		custodyproto.Messages(),
	}

	plainBag = bagOf(func(i item) item { return i }, func(i *item) *int64 { return &i.Count })
	unionBag = bagOf(newThing, func(t *thing) *int64 { return &(*t).stack().Count })
	protoBag = bagOf(newMessage, func(m **gamepb.Item) *int64 { return &(*m).Count })
)

func newThing(i item) thing {
	if i.Bound {
		return &weapon{i}
	}
	return &potion{i}
}

func newMessage(i item) *gamepb.Item {
	m := &gamepb.Item{Id: i.ID, Count: i.Count, Template: i.Template, Slot: i.Slot, Durability: i.Durability, Bound: i.Bound}
	m.ProtoReflect() // sets hidden state, as loading does, which the audit compares too
	return m
}

func bagOf[I any](convert func(item) I, count func(*I) *int64) shape[carrier[I]] {
	return shape[carrier[I]]{
		build: func(i int) carrier[I] {
			d := newDice(i)
			return carrier[I]{several(100, func() I { return convert(d.item()) })}
		},
		part: "Bag",
		add:  func(c *carrier[I], n int64) { *count(&c.Bag[0]) += n },
	}
}

func itemsRow[I any](name, title string, sh shape[carrier[I]]) row {
	return row{name: name, title: title, unit: "calls", custody: custodyUpdate(sh),
		baselines: []baseline{{"plain structs", custodyUpdate(plainBag), target{floor: 0.34}}}}
}
