package custody_test

import (
	"context"
	"fmt"

	"github.com/custody/custody"
)

func ExampleUnknown() {
	type OldItem struct {
		custody.Unknown
		Damage int
	}
	type NewItem struct {
		custody.Unknown
		Damage, Enchant int
	}
	type OldPlayer struct{ Bag, Bank []OldItem }
	type NewPlayer struct{ Bag, Bank []NewItem }
	ctx := context.Background()
	store, cleanUp := openStore()
	defer cleanUp()
	older := sure(custody.NewKind(store, "player", custody.KindOptions[OldPlayer]{}))
	newer := sure(custody.NewKind(store, "player", custody.KindOptions[NewPlayer]{}))

	sure(newer.Create(ctx, "ada", NewPlayer{Bag: []NewItem{{Damage: 9, Enchant: 7}}}))

	// A build that has never heard of Enchant moves the item.
	ada := sure(older.Get(ctx, "ada"))
	ada.Value.Bank, ada.Value.Bag = ada.Value.Bag, nil
	sure(older.Put(ctx, ada))

	fmt.Println(sure(newer.Get(ctx, "ada")).Value.Bank[0].Enchant)
	// Output: 7
}
