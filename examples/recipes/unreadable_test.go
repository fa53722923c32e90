package recipes_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/custodytest"
)

// sendUnreadable mails ada a letter that no type of this game reads, and returns a function that removes it.
func sendUnreadable(t *testing.T, g *Game, mailbox string) (remove func()) {
	type alien struct{ Coins int }
	box := sure(custody.NewMailbox[alien](g.heroes, mailbox))
	var id string
	orDie(g.store.Tx(t.Context(), func(ctx context.Context) (err error) {
		id, err = box.Send(ctx, "ada", alien{5})
		return err
	}))
	return func() {
		orDie(g.store.Tx(t.Context(), func(ctx context.Context) error { return box.Discard(ctx, "ada", id) }))
	}
}

func TestCollectPassesOverUnreadableParcel(t *testing.T) {
	ctx, g := t.Context(), NewGame(custodytest.Open(t))
	ada := sure(g.Login(ctx, "ada", "Ada"))
	sendUnreadable(t, g, "parcels")
	orDie(g.store.Tx(ctx, func(ctx context.Context) error {
		orDie(custody.Mint(ctx, "gold", 7, "gift"))
		return g.deliver(ctx, "ada", Parcel{Gold: 7})
	}))
	require.NoError(t, g.Collect(ctx, ada))
	assert.Equal(t, 107, sure(g.heroes.Get(ctx, "ada")).Value.Gold)
	assert.Equal(t, []string{"parcels"}, sure(g.heroes.Mailboxes(ctx, "ada")))
}

func TestEraseNamesMailThatItCannotReturn(t *testing.T) {
	for _, mailbox := range []string{"bounties", "offers"} {
		g := NewGame(custodytest.Open(t))
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		sure(g.Login(ctx, "ada", "Ada"))
		sendUnreadable(t, g, "parcels")
		remove := sendUnreadable(t, g, mailbox)
		require.ErrorContains(t, g.Erase(ctx, "ada"), mailbox)
		assert.Equal(t, []string{mailbox}, sure(g.heroes.Mailboxes(ctx, "ada")))
		remove()
		require.NoError(t, g.Erase(ctx, "ada"))
	}
}
