package table

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/postgres"
	"github.com/custody/custody/sqlite"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

type item struct {
	Owner   string `db:"owner,key"`
	Slot    int    `db:"slot,key"`
	Name    string
	Version int64 `db:"version,version"`
}

// buried is item with tombstones.
type buried struct {
	item
	Deleted bool `db:"deleted,tombstone"`
}

// fixture is a store with an empty table of items.
type fixture struct {
	*testing.T
	*require.Assertions
	ctx      context.Context
	store    *custody.Store
	postgres bool
	items    *Table[item]
}

func newFixture(t *testing.T, db custody.Database, isPostgres bool) *fixture {
	f := &fixture{T: t, Assertions: require.New(t), ctx: t.Context(), postgres: isPostgres}
	var err error
	f.store, err = custody.Open(f.ctx, db, custody.Options{
		Lease: 5 * time.Minute, MaxWait: time.Minute, Logger: slog.New(slog.DiscardHandler),
		Retry: custody.RetryPolicy{MaxAttempts: 10000, MaxElapsed: time.Minute},
	})
	f.NoError(err)
	t.Cleanup(func() { f.NoError(f.store.Close()) })
	f.exec(`CREATE TABLE items (owner TEXT, slot INTEGER, name TEXT NOT NULL CONSTRAINT not_cursed CHECK (name <> 'cursed'),
		version BIGINT, deleted BOOLEAN, note TEXT DEFAULT 'untouched', PRIMARY KEY (owner, slot))`)
	f.items = mapped[item](f, "items")
	return f
}

func onPostgres(t *testing.T) *fixture { return newFixture(t, postgres.URL(testbed.Postgres(t)), true) }

func onBoth(t *testing.T, test func(*fixture)) {
	t.Run("sqlite", func(t *testing.T) { test(newFixture(t, sqlite.File(filepath.Join(t.TempDir(), "game.db")), false)) })
	t.Run("postgres", func(t *testing.T) { test(onPostgres(t)) })
}

func mapped[T any](f *fixture, name string) *Table[T] {
	f.Helper()
	return must(New[T](f.store, name))(f)
}

// must(f())(fixture) is f's result, and fails the test on f's error.
func must[V any](v V, err error) func(*fixture) V {
	return func(f *fixture) V {
		f.Helper()
		f.NoError(err)
		return v
	}
}

func errOf[V any](_ V, err error) error { return err }

func (f *fixture) exec(query string) {
	f.Helper()
	f.NoError(f.store.Write(f.ctx, func(ctx context.Context, q custody.Querier) error { return errOf(q.ExecContext(ctx, query)) }))
}

func query[T any](f *fixture, query string) (rows []T) {
	f.Helper()
	f.NoError(f.store.Read(f.ctx, func(ctx context.Context, q custody.Querier) (err error) {
		rows, err = custody.QueryAll[T](ctx, q, query)
		return err
	}))
	return rows
}

// holds checks the whole table of items.
func (f *fixture) holds(want ...item) {
	f.Helper()
	f.Equal(want, query[item](f, `SELECT owner, slot, name, version FROM items ORDER BY owner, slot`))
}

// refused checks that err is a *custody.Error with this code and these words.
func (f *fixture) refused(err, code error, words string) {
	f.Helper()
	var e *custody.Error
	f.ErrorAs(err, &e)
	f.Equal(code, e.Code, "%v", err)
	f.ErrorContains(err, words)
}
