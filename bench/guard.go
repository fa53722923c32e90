package main

import (
	"github.com/custody/custody"
)

// A merchant has 165 items. The first is a stack of ore, from which it trades.
type merchant struct{ Bag, Bank []item }

type guardedMerchant struct{ merchant }

func (m *guardedMerchant) Assets(t *custody.Tally) {
	t.Add("ore", m.Bag[0].Count)
	for _, items := range [][]item{m.Bag, m.Bank} {
		for i := range items {
			t.AddID("item/", items[i].ID)
		}
	}
}

func newMerchant(i int) merchant {
	d := newDice(i)
	m := merchant{several(10, d.item), several(155, d.item)}
	m.Bag[0].Count = 1e12
	return m
}

var (
	plainMerchants   = shape[merchant]{newMerchant, "Bag", func(m *merchant, n int64) { m.Bag[0].Count += n }}
	guardedMerchants = shape[guardedMerchant]{
		func(i int) guardedMerchant { return guardedMerchant{newMerchant(i)} }, "Bag",
		func(m *guardedMerchant, n int64) { m.Bag[0].Count += n },
	}
)

func guardRow() row {
	return row{
		name: "trade-guarded", title: "Guarded trade between characters with 165 items, 256 writers", unit: "trades",
		custody: tradeOf(guardedMerchants), baselines: []baseline{{"unguarded", tradeOf(plainMerchants), target{floor: 0.8}}},
	}
}
