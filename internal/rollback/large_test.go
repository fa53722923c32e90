package rollback_test

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/rollback"
	"github.com/custody/custody/internal/testing/faulty"
	"github.com/custody/custody/sqlite"
)

func TestLargeValuesAreReadAFewAtATime(t *testing.T) {
	const small, large, size = 3, 12, 1 << 20
	type zone struct {
		Map   string
		Level int
	}
	ctx, db := t.Context(), sqlite.File(filepath.Join(t.TempDir(), "store.db"))
	store, err := custody.Open(ctx, db, custody.Options{})
	require.NoError(t, err)
	defer store.Close()
	rooms, err := custody.NewKind(store, "room", custody.KindOptions[zone]{})
	require.NoError(t, err)
	zones, err := custody.NewKind(store, "zone", custody.KindOptions[zone]{})
	require.NoError(t, err)
	for i := range large {
		_, err = zones.Create(ctx, fmt.Sprint(i), zone{Map: strings.Repeat("x", size)})
		require.NoError(t, err)
	}
	to := time.Now()
	for i := range small {
		_, err = rooms.Create(ctx, fmt.Sprint(i), zone{})
		require.NoError(t, err)
	}
	require.NoError(t, store.Tx(ctx, func(ctx context.Context) error {
		for i := range large {
			z, err := zones.Edit(ctx, fmt.Sprint(i))
			if err != nil {
				return err
			}
			z.Level++
		}
		return nil
	}))

	var read, most atomic.Int32 // large values, since the last commit
	c, err := core.Open(ctx, faulty.Database{Database: db, Intercept: func(ctx context.Context, c *faulty.Call) error {
		for _, q := range c.Queries {
			if kind, _ := q.Key.Split(); kind == "zone" && q.Parts {
				read.Add(1)
			}
		}
		if c.Method == faulty.Apply {
			most.Store(max(most.Load(), read.Swap(0)))
		}
		return c.Send(ctx)
	}}, core.Config{})
	require.NoError(t, err)
	defer c.Close()
	rollbacks := rollback.New(c)
	plan, err := rollbacks.Plan(ctx, rollback.Request{All: true, To: to, By: admin.By{Actor: "test"}}, nil)
	require.NoError(t, err)
	_, err = rollbacks.Run(ctx, plan, nil)
	require.NoError(t, err)
	assert.Positive(t, most.Load())
	assert.LessOrEqual(t, int(most.Load()), large/2)
	for i := range large {
		z, err := zones.Get(ctx, fmt.Sprint(i))
		require.NoError(t, err)
		assert.Zero(t, z.Value.Level)
	}
}
