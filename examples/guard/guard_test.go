package guard

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/custodytest"
	"github.com/custody/custody/internal/testing/doctest"
)

func TestManual(t *testing.T) {
	doctest.Same(t, "../../docs/guard.md", "player_test.go", "sell_test.go")
}

func TestASaleThatTheBuyerCannotAffordIsRefused(t *testing.T) {
	ctx, store := t.Context(), custodytest.Open(t)
	players, err := custody.NewKind(store, "player", custody.KindOptions[Player]{})
	require.NoError(t, err)
	join := func(id string, p Player) *custody.Session[Player] {
		_, err := players.Create(ctx, id, p)
		require.NoError(t, err)
		s, err := players.Claim(ctx, id)
		require.NoError(t, err)
		return s
	}
	alice, bob := join("alice", Player{Bag: []Item{{"7f3a", "sword"}}}), join("bob", Player{Gold: 50})

	err = store.Tx(ctx, func(ctx context.Context) error { return sell(ctx, alice, bob, 60, 5) })
	require.ErrorContains(t, err, "gold: below zero (player bob -60, which leaves -10)")
	require.NoError(t, store.Tx(ctx, func(ctx context.Context) error { return sell(ctx, alice, bob, 50, 5) }))
	require.NoError(t, alice.View(ctx, func(p *Player) { require.EqualValues(t, 45, p.Gold) }))
}
