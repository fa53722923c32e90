package postgres

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/testing/faulty"
	"github.com/custody/custody/internal/testing/testbed"
)

func TestAnIdleServerReadsSignalsOnlyWhenItHasSome(t *testing.T) {
	t.Parallel()
	dbURL, ctx := testbed.Postgres(t), t.Context()
	var (
		polls atomic.Int64
		deaf  atomic.Bool
	)
	beats := make(chan int64, 1000) // the polls since the one before
	_, held := openServer(t, faulty.Database{Database: URL(dbURL), Intercept: func(ctx context.Context, c *faulty.Call) error {
		switch c.Method {
		case faulty.Signals:
			polls.Add(1)
		case faulty.Beat:
			if c.Beat.Gap > 0 {
				beats <- polls.Swap(0)
			}
		case faulty.Listen:
			wake := c.Wake
			c.Wake = func(topic int64) {
				if !deaf.Load() {
					wake(topic)
				}
			}
		}
		return c.Send(ctx)
	}}, custody.Options{})
	_, err := held.Create(ctx, "ada", fleetPlayer{})
	require.NoError(t, err)
	_, err = held.Claim(ctx, "ada")
	require.NoError(t, err)
	for tries := 0; <-beats > 0; tries++ {
		require.Less(t, tries, 20, "the server polls between all its heartbeats")
	}

	deaf.Store(true) // a heartbeat finds the request that no notification announces
	_, wanted := openServer(t, URL(dbURL), custody.Options{})
	_, err = wanted.Claim(ctx, "ada")
	assert.NoError(t, err)
}
