package rollback_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/rollback"
	"github.com/custody/custody/internal/testing/faulty"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/postgres"
	"github.com/custody/custody/sqlite"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

func rollBackAll(t *testing.T, db engine.Database, config core.Config, to time.Time) {
	t.Helper()
	c, err := core.Open(t.Context(), db, config)
	require.NoError(t, err)
	defer c.Close()
	rollbacks := rollback.New(c)
	plan, err := rollbacks.Plan(t.Context(), rollback.Request{All: true, To: to, By: admin.By{Actor: "ana"}}, nil)
	require.NoError(t, err)
	_, err = rollbacks.Run(t.Context(), plan, nil)
	require.NoError(t, err)
}

// sizeWatch notes the most old values that a rollback has read between two of its commits.
type sizeWatch struct {
	engine.Database
	engine.Engine
	mu         sync.Mutex
	read, most int
}

func (w *sizeWatch) Open(ctx context.Context, c engine.Config) (_ engine.Engine, err error) {
	w.Engine, err = engine.Open(ctx, w.Database, c)
	return w, err
}

func (w *sizeWatch) Past(ctx context.Context, moments []engine.Moment) ([][]engine.PastRow, error) {
	all, err := w.Engine.Past(ctx, moments)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, rows := range all {
		for _, row := range rows {
			w.read += len(row.Data)
		}
	}
	w.most = max(w.most, w.read)
	return all, err
}

func (w *sizeWatch) Apply(ctx context.Context, b engine.Batch) ([]engine.Verdict, error) {
	w.mu.Lock()
	w.read = 0
	w.mu.Unlock()
	return w.Engine.Apply(ctx, b)
}

func TestLargeValuesAreReadAFewMegabytesAtATime(t *testing.T) {
	type zone struct{ Map string }
	const small, large, size = 5, 14, 1 << 20
	quiet := slog.New(slog.DiscardHandler)
	for name, database := range map[string]func(*testing.T) engine.Database{
		"sqlite":   func(t *testing.T) engine.Database { return sqlite.File(filepath.Join(t.TempDir(), "game.db")) },
		"postgres": func(t *testing.T) engine.Database { return postgres.URL(testbed.Postgres(t)) },
	} {
		t.Run(name, func(t *testing.T) {
			ctx, db := t.Context(), database(t)
			store, err := custody.Open(ctx, db, custody.Options{Logger: quiet, Lease: time.Minute})
			require.NoError(t, err)
			defer store.Close()
			zones, err := custody.NewKind(store, "zone", custody.KindOptions[zone]{})
			require.NoError(t, err)

			// The large ones follow small ones and are then deleted, so nothing that is stored gives their size away.
			var created []custody.Record[zone]
			for i := range small + large {
				z := zone{Map: fmt.Sprint(i)}
				if i >= small {
					z.Map += strings.Repeat("x", size)
				}
				r, err := zones.Create(ctx, fmt.Sprintf("%02d", i), z)
				require.NoError(t, err)
				created = append(created, r)
			}
			time.Sleep(time.Millisecond)
			before := time.Now()
			time.Sleep(time.Millisecond)
			for _, r := range created {
				require.NoError(t, zones.Delete(ctx, r))
			}

			watch := &sizeWatch{Database: db}
			rollBackAll(t, watch, core.Config{Logger: quiet, Lease: time.Minute}, before)

			assert.Greater(t, watch.most, size)
			assert.Less(t, watch.most, 9*size)
			for _, r := range created {
				now, err := zones.Get(ctx, r.ID)
				require.NoError(t, err)
				assert.True(t, now.Value == r.Value, "the value of %s", r.ID)
			}
		})
	}
}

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
	rollBackAll(t, faulty.Database{Database: db, Intercept: func(ctx context.Context, c *faulty.Call) error {
		for _, q := range c.Queries {
			if kind, _ := q.Key.Split(); kind == "zone" && q.Parts {
				read.Add(1)
			}
		}
		if c.Method == faulty.Apply {
			most.Store(max(most.Load(), read.Swap(0)))
		}
		return c.Send(ctx)
	}}, core.Config{}, to)
	assert.Positive(t, most.Load())
	assert.LessOrEqual(t, int(most.Load()), large/2)
	for i := range large {
		z, err := zones.Get(ctx, fmt.Sprint(i))
		require.NoError(t, err)
		assert.Zero(t, z.Value.Level)
	}
}
