package custody_test

import (
	"context"
	"fmt"

	"github.com/custody/custody"
)

func ExampleField() {
	type Point struct{ X, Y float64 }
	type Player struct {
		At   Point
		Bank []string
	}
	ctx := context.Background()
	store, cleanUp := openStore()
	defer cleanUp()
	players := sure(custody.NewKind(store, "player", custody.KindOptions[Player]{}))
	at := sure(custody.NewField(players, func(p *Player) *Point { return &p.At }))

	ada := sure(players.ClaimOrCreate(ctx, "ada", Player{Bank: make([]string, 5000)}))
	for range 3 {
		orDie(at.Update(ctx, ada, func(p *Point) error { p.X += 1.5; return nil }))
	}
	fmt.Println(sure(at.Get(ctx, ada)))
	// Output: {4.5 0}
}
