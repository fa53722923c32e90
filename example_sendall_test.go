package custody_test

import (
	"context"
	"fmt"

	"github.com/custody/custody"
)

func ExampleMailbox_SendAll() {
	type Player struct{ Gold int }
	type Gift struct{ Gold int }
	ctx := context.Background()
	store, cleanUp := openStore()
	defer cleanUp()
	players := sure(custody.NewKind(store, "player", custody.KindOptions[Player]{}))
	gifts := sure(custody.NewMailbox[Gift](players, "gifts"))
	sure(players.Create(ctx, "ada", Player{}))
	sure(players.ClaimOrCreate(ctx, "bob", Player{})) // he is online, and stays so

	for range 2 { // every server may do this at every start
		fmt.Println("sent:", sure(gifts.SendAll(ctx, "outage-of-1-march", Gift{Gold: 500}, nil)))
	}
	for letter, err := range gifts.List(ctx, "bob") {
		orDie(err)
		fmt.Println("bob has", letter.Value)
	}
	// Output:
	// sent: 2
	// sent: 2
	// bob has {500}
}
