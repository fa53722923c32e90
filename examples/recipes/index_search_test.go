package recipes_test

import (
	"context"
	"fmt"

	"github.com/custody/custody"
)

func Example_auctionSearch() {
	type Offer struct {
		Item  string
		Price int
	}
	ctx := context.Background()
	stores, cleanUp := openStores("east")
	defer cleanUp()
	offers := sure(custody.NewKind(stores[0], "offer", custody.KindOptions[Offer]{}))
	market := sure(custody.NewIndex(ctx, offers, "market", custody.IndexOptions{Paths: []string{"$.Item", "$.Price"}}))
	for i, o := range []Offer{{"sword", 450}, {"axe", 10}, {"sword", 90}, {"sword", 900}} {
		sure(offers.Create(ctx, fmt.Sprint("offer-", i), o))
	}

	q := custody.Query{Equal: []any{"sword"}, To: 500, Limit: 1}
	for page := 1; page <= 2; page++ {
		for m, err := range market.Find(ctx, q) {
			orDie(err)
			fmt.Println("page", page, "has", m.ID, "for", m.Value.Price)
			q.After = m.Cursor
		}
	}
	// Output:
	// page 1 has offer-2 for 90
	// page 2 has offer-0 for 450
}

func Example_guildsIAmIn() {
	type Member struct{ ID, Role string }
	type Clan struct{ Members []Member }
	ctx := context.Background()
	stores, cleanUp := openStores("east")
	defer cleanUp()
	clans := sure(custody.NewKind(stores[0], "clan", custody.KindOptions[Clan]{}))
	members := sure(custody.NewIndex(ctx, clans, "members", custody.IndexOptions{Paths: []string{"$.Members[*].ID"}}))
	sure(clans.Create(ctx, "miners", Clan{[]Member{{"ada", "leader"}, {"bob", "recruit"}}}))
	sure(clans.Create(ctx, "smiths", Clan{[]Member{{"bob", "leader"}}}))

	for e, err := range members.Entries(ctx, custody.Query{Equal: []any{"bob"}}) { // loads no guild
		orDie(err)
		fmt.Println(e.ID)
	}
	// Output:
	// miners
	// smiths
}
