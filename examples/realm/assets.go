package main

import "github.com/custody/custody"

// Each type says what it holds, so the guard refuses a Tx that would duplicate or lose gold or an item.

func count(t *custody.Tally, gold int, items ...string) {
	t.Add("gold", int64(gold))
	for _, item := range items {
		t.Add("item/"+item, 1)
	}
}

func (p Player) Assets(t *custody.Tally)  { count(t, p.Gold, p.Items...) }
func (g Guild) Assets(t *custody.Tally)   { count(t, g.Gold, g.Items...) }
func (o Offer) Assets(t *custody.Tally)   { count(t, 0, o.Item) }
func (p Payment) Assets(t *custody.Tally) { count(t, p.Gold) }
