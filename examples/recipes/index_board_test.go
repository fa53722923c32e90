package recipes_test

import (
	"context"
	"fmt"

	"github.com/custody/custody"
)

func Example_leaderboard() {
	ctx := context.Background()
	stores, cleanUp := openStores("east")
	defer cleanUp()
	profiles := sure(custody.NewKind(stores[0], "profile", custody.KindOptions[Profile]{}))
	scores := sure(custody.NewIndex(ctx, profiles, "score", custody.IndexOptions{Paths: []string{"$.Score"}}))
	for id, p := range map[string]Profile{"a": {"Ada", 38}, "b": {"Bob", 120}, "c": {"Cy", 7}} {
		sure(profiles.Create(ctx, id, p))
	}

	top := custody.Query{Descending: true, Limit: 100}
	for m, err := range scores.Find(ctx, top) {
		orDie(err)
		fmt.Println(m.Value.Name, m.Value.Score)
	}
	fmt.Println("my rank:", sure(scores.Rank(ctx, "a", top)))
	// Output:
	// Bob 120
	// Ada 38
	// Cy 7
	// my rank: 2
}
