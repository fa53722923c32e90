package custody_test

import (
	"context"
	"fmt"

	"github.com/custody/custody"
)

type Loot interface{ Weight() int }

type Blade struct{ Damage int }
type Sack struct{ Inside []Loot }

func (Blade) Weight() int   { return 3 }
func (s *Sack) Weight() int { return 1 + len(s.Inside) }

func ExampleUnion() {
	type Player struct {
		Bag  []Loot
		Load int `json:"-"` // transient: worked out after each login
	}
	ctx := context.Background()
	store, cleanUp := openStore()
	defer cleanUp()

	loot := custody.Union("type", map[string]Loot{"blade": Blade{}, "sack": &Sack{}})
	players := sure(custody.NewKind(store, "player", custody.KindOptions[Player]{Types: []custody.Type{loot}}))

	// Bag is stored as [{"type":"sack","Inside":[{"type":"blade","Damage":9}]}].
	sure(players.Create(ctx, "ada", Player{Bag: []Loot{&Sack{Inside: []Loot{Blade{Damage: 9}}}}, Load: 2}))

	ada := sure(players.Get(ctx, "ada")).Value
	fmt.Printf("%+v, load %d\n", ada.Bag[0], ada.Load)
	// Output: &{Inside:[{Damage:9}]}, load 0
}
