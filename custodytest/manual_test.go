package custodytest_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/custodytest"
)

type Player struct{ Gold int }

func playersOf(t *testing.T, store *custody.Store) *custody.Kind[Player] {
	players, err := custody.NewKind(store, "player", custody.KindOptions[Player]{})
	require.NoError(t, err)
	return players
}

func TestNewPlayer(t *testing.T) {
	players := playersOf(t, custodytest.Open(t))

	_, err := players.Create(t.Context(), "ada", Player{Gold: 10})
	require.NoError(t, err)
	_, err = players.Create(t.Context(), "ada", Player{})
	require.ErrorIs(t, err, custody.ErrExists)
}

func TestCrashedServerCannotOverwrite(t *testing.T) {
	ctx, cluster := t.Context(), custodytest.NewCluster(t)
	east, west := cluster.Open(custody.Options{}), cluster.Open(custody.Options{})
	players := playersOf(t, east.Store)
	_, err := players.Create(ctx, "ada", Player{Gold: 10})
	require.NoError(t, err)
	old, err := players.Claim(ctx, "ada")
	require.NoError(t, err)
	require.NoError(t, old.Update(ctx, func(p *Player) error { p.Gold = 99; return nil }))

	east.CutOff()
	east.Expire()
	ada, err := playersOf(t, west.Store).TryClaim(ctx, "ada")
	require.NoError(t, err)
	require.NoError(t, ada.View(ctx, func(p *Player) { require.Equal(t, 10, p.Gold) }))

	east.Restore()
	require.ErrorIs(t, old.Save(ctx), custody.ErrLost)
}
