package postgres

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
)

func TestAPurchaseSurvivesAFailoverWithTheStandbyCutOffFirst(t *testing.T) {
	c, ctx := newCluster(t, true), t.Context()
	shop, retrier, game := c.gameServer(t), c.gameServer(t), c.gameServer(t)
	_, err := shop.purses.Create(ctx, "buyer", purse{})
	require.NoError(t, err)
	miner, operator := game.login(t, "miner"), dial(t, c.primary.URL("postgres"))
	buy := func(ctx context.Context, g gameServer) error {
		_, err := custody.Once(ctx, g.Store, "order", 500, func(ctx context.Context) (bool, error) {
			p, err := g.purses.Edit(ctx, "buyer")
			if err == nil {
				p.Gold += 500
			}
			return true, err
		})
		return err
	}
	require.NoError(t, c.standby.Crash())

	first, giveUp := context.WithCancel(ctx)
	defer giveUp()
	results := make(chan error, 2)
	require.NoError(t, miner.Update(ctx, func(p *purse) error { p.Gold++; return nil }))
	go func() { results <- buy(first, shop) }()
	go func() { results <- miner.Save(first) }()
	require.Eventually(t, func() bool {
		run(t, operator, "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
		return shop.stored(t, "buyer") == 500 && shop.stored(t, "miner") == 1
	}, patience, 10*time.Millisecond)
	giveUp()
	require.ErrorIs(t, <-results, custody.ErrOutcomeUnknown)
	require.ErrorIs(t, <-results, custody.ErrOutcomeUnknown)

	brief, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	go func() { results <- miner.Save(brief) }()
	assert.Error(t, buy(brief, retrier), "the purchase was acknowledged, and the standby lacks it")
	assert.Error(t, <-results, "a save with nothing to write was acknowledged, and the standby lacks the one before")

	require.NoError(t, c.primary.Crash())
	require.NoError(t, c.standby.Restart(ctx))
	require.NoError(t, c.standby.Promote(ctx))
	require.Zero(t, retrier.stored(t, "buyer"))
	require.NoError(t, buy(ctx, retrier))
	require.NoError(t, miner.Save(ctx))
	assert.Equal(t, []int{500, 1}, []int{retrier.stored(t, "buyer"), retrier.stored(t, "miner")})
}
