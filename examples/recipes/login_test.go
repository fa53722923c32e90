package recipes_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/custody/custody"
)

// NameOwner reserves a name.
type NameOwner struct{ Account string }

var ErrNameTaken = errors.New("that name is taken")

// nameID ignores case. It is a hash because the ID of a deleted record stays in the database.
func nameID(name string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.ToLower(name))))
}

// Login claims an account's hero. If there is none, it first creates one with this name.
func (g *Game) Login(ctx context.Context, account, name string) (*custody.Session[Hero], error) {
	if s, err := g.heroes.Claim(ctx, account); !errors.Is(err, custody.ErrNotFound) {
		return s, err
	}
	err := g.store.Tx(ctx, func(ctx context.Context) error {
		hero := Hero{Name: name, Gold: 100, Items: []string{"sword"}, Zone: "town"}
		if _, err := g.heroes.Create(ctx, account, hero); err != nil {
			return err
		}
		if err := custody.MintAll(ctx, hero, "new hero"); err != nil {
			return err
		}
		_, err := g.names.Create(ctx, nameID(name), NameOwner{Account: account})
		if errors.Is(err, custody.ErrExists) {
			return ErrNameTaken
		}
		return err
	})
	if err != nil && !errors.Is(err, custody.ErrExists) { // another login has just created the hero
		return nil, err
	}
	return g.heroes.Claim(ctx, account)
}

func Example_firstLogin() {
	ctx := context.Background()
	east, west, cleanUp := twoServers()
	defer cleanUp()

	printHero(sure(east.Login(ctx, "account-1", "Ada")))
	_, err := west.Login(ctx, "account-2", "ADA")
	fmt.Println(err)
	printHero(sure(west.Login(ctx, "account-2", "Bob")))
	// Output:
	// Ada has 100 gold and [sword]
	// that name is taken
	// Bob has 100 gold and [sword]
}
