package guard

import (
	"github.com/custody/custody"
)

type Item struct {
	ID   string
	Name string
}

type Player struct {
	Gold int64
	Bag  []Item
}

func (p Player) Assets(t *custody.Tally) {
	t.Add("gold", p.Gold)
	for _, item := range p.Bag {
		t.Add("item/"+item.ID, 1) // for a numeric ID, t.AddID("item/", item.ID)
	}
}
