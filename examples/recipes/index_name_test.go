package recipes_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/custody/custody"
)

type Profile struct {
	Name  string
	Score int
}

func Example_uniqueName() {
	ctx := context.Background()
	stores, cleanUp := openStores("east")
	defer cleanUp()
	profiles := sure(custody.NewKind(stores[0], "profile", custody.KindOptions[Profile]{}))
	names := sure(custody.NewIndex(ctx, profiles, "name", custody.IndexOptions{Paths: []string{"$.Name"}, Unique: true, Fold: true}))
	sure(profiles.Create(ctx, "account-1", Profile{Name: "Ada"}))
	sure(profiles.Create(ctx, "account-2", Profile{Name: "Bob"}))
	bob := sure(profiles.Claim(ctx, "account-2"))

	for _, name := range []string{"ADA", "Bobby"} {
		err := stores[0].Tx(ctx, func(ctx context.Context) error {
			p, err := bob.Edit(ctx)
			if err == nil {
				p.Name = name
			}
			return err
		})
		if e, ok := errors.AsType[*custody.Error](err); ok && errors.Is(e, custody.ErrExists) && e.Constraint == "name" {
			fmt.Println(name, "is taken")
		} else {
			orDie(err)
		}
	}
	fmt.Println(sure(names.Get(ctx, "bobby")).ID)
	// Output:
	// ADA is taken
	// account-2
}
