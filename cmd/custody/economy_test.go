package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/admin"
)

type purse struct {
	Gold  int64
	Items []string
}

func (p purse) Assets(t *custody.Tally) {
	t.Add("gold", p.Gold)
	for _, item := range p.Items {
		t.Add("item/"+item, 1)
	}
}

func TestTheLogFollowsAnAssetAndSumsSourcesAndSinks(t *testing.T) {
	onBoth(t, func(s shell) {
		store := s.game().store
		purses, err := custody.NewKind(store, "purse", custody.KindOptions[purse]{})
		require.NoError(s, err)
		tx := func(fn func(context.Context) error) { require.NoError(s, store.Tx(s.Context(), fn)) }
		for _, id := range []string{"alice", "bob"} {
			tx(func(ctx context.Context) error {
				_, err := purses.Create(ctx, id, purse{math.MaxInt64, []string{id + "s"}})
				return cmp.Or(err, custody.Mint(ctx, "gold", math.MaxInt64, "start"), custody.Mint(ctx, "item/"+id+"s", 1, "start"))
			})
		}
		tx(func(ctx context.Context) error {
			alice, _ := purses.Edit(ctx, "alice")
			bob, _ := purses.Edit(ctx, "bob")
			alice.Items, bob.Items, bob.Gold = nil, append(bob.Items, "alices"), bob.Gold-5
			return custody.Burn(ctx, "gold", 5, "fee")
		})

		var owners []string
		for _, c := range decoded[admin.Commit](s, "log", "--asset", "item/alices") {
			for _, m := range c.Transactions[0].Assets.Moved {
				owners = append(owners, fmt.Sprintf("%s %s %+d", m.Asset, m.ID, m.Amount))
			}
		}
		assert.Equal(s, []string{"item/alices alice +1", "item/alices alice -1", "item/alices bob +1"}, owners)
		assert.Empty(s, decoded[admin.Commit](s, "log", "--asset", "item/alice"))
		text := s.ok("log", "--asset", "gold")
		assert.Contains(s, text, `gold: purse "bob" -5`)
		assert.Contains(s, text, `gold: burned 5 for "fee"`)
		assert.NotContains(s, text, "item/")

		assert.Regexp(s, `gold +fee +0 +5\ngold +start +18446744073709551614 +0\nitem/\* +start +2 +0\n`, s.ok("economy"))
		assert.JSONEq(s, `{"asset":"item/bobs","reason":"start","minted":1,"burned":0}`, s.ok("economy", "--asset", "item/bobs", "--json"))
	})
}
