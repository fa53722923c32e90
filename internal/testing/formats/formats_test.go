package formats

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/auth"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/postgres"
	"github.com/custody/custody/sqlite"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

type hero struct {
	Gold   int64
	Notes  string
	Seen   time.Time
	Rest   time.Duration
	Avatar []byte
	Bag    []string
	Skills map[string]float64
}

const oddID = "a/b:c ünï 🗡"

var (
	order = map[string]any{"item": "sword", "count": 2}
	gifts = []string{"first", "second"}
)

func heroes() map[string]hero {
	return map[string]hero{
		"plain": {Gold: 1},
		"held":  {Gold: 2, Bag: []string{}},
		oddID: {
			Gold: math.MinInt64, Notes: "\x00<&>" + strings.Repeat("long ", 1000), Seen: time.Unix(1e9, 5).UTC(), Rest: time.Hour,
			Avatar: []byte{0, 255}, Bag: []string{"sword"}, Skills: map[string]float64{"luck": 0.1},
		},
	}
}

type game struct {
	store  *custody.Store
	heroes *custody.Kind[hero]
	gifts  *custody.Mailbox[string]
}

func openGame(t *testing.T, db custody.Database, name string) (g game) {
	var err error
	g.store, err = custody.Open(t.Context(), db, custody.Options{Server: name, Lease: time.Second, MaxWait: time.Minute})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, g.store.Close()) })
	// The records are at schema 1, so this must never run.
	migration := func(map[string]json.RawMessage) error { return errors.New("the schema number was lost") }
	g.heroes, err = custody.NewKind(g.store, "hero", custody.KindOptions[hero]{Migrations: []func(map[string]json.RawMessage) error{migration}})
	require.NoError(t, err)
	g.gifts, err = custody.NewMailbox[string](g.heroes, "gifts")
	require.NoError(t, err)
	return g
}

func openCore(t *testing.T, db custody.Database) *core.Core {
	c, err := core.Open(t.Context(), db, core.Config{Server: "operator"})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return c
}

// released is the newest format that has fixtures.
const released = 2

func TestEveryReleasedFormatOpensWhole(t *testing.T) {
	for format := 1; format <= released; format++ {
		read := func(t *testing.T, name string) []byte {
			data, err := os.ReadFile(filepath.Join("testdata", strconv.Itoa(format), name))
			require.NoError(t, err)
			return data
		}
		t.Run(strconv.Itoa(format)+"/SQLite", func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "store.db")
			require.NoError(t, os.WriteFile(path, read(t, "store.sqlite"), 0o600))
			requireWhole(t, sqlite.File(path), string(read(t, "sqlite.token")))
		})
		t.Run(strconv.Itoa(format)+"/PostgreSQL", func(t *testing.T) {
			url := testbed.Postgres(t)
			conn, err := pgx.Connect(t.Context(), url)
			require.NoError(t, err)
			_, err = conn.Exec(t.Context(), string(read(t, "postgres.sql")))
			require.NoError(t, errors.Join(err, conn.Close(t.Context())))
			requireWhole(t, postgres.URL(url), string(read(t, "postgres.token")))
		})
	}
}

func requireWhole(t *testing.T, db custody.Database, token string) {
	ctx, g := t.Context(), openGame(t, db, "today")
	want, got, versions := heroes(), map[string]hero{}, map[string]int64{}
	want["plain"] = hero{Gold: 7}
	for r, err := range g.heroes.List(ctx, custody.ListOptions{}) {
		require.NoError(t, err)
		got[r.ID], versions[r.ID] = r.Value, r.Version
	}
	require.Equal(t, want, got)
	require.Equal(t, int64(2), versions["held"])

	reborn, err := g.heroes.Create(ctx, "gone", hero{})
	require.NoError(t, err)
	require.Equal(t, int64(3), reborn.Version, "the tombstone's version goes on")

	held, err := g.heroes.Claim(ctx, "held")
	require.NoError(t, err, "the crashed server's claim is taken over")
	require.NoError(t, held.Update(ctx, func(h *hero) error { h.Gold++; return nil }))
	require.NoError(t, held.Release(ctx))

	result, err := custody.Once(ctx, g.store, "order-1", order, func(context.Context) (int, error) { return 0, errors.New("it ran again") })
	require.NoError(t, err)
	require.Equal(t, 42, result)

	var taken []string
	for letter, err := range g.gifts.List(ctx, oddID) {
		require.NoError(t, err)
		require.False(t, letter.Sent.IsZero())
		require.NoError(t, g.store.Tx(ctx, func(ctx context.Context) error {
			_, err := g.gifts.Take(ctx, oddID, letter.ID)
			return err
		}))
		taken = append(taken, letter.Value)
	}
	require.Equal(t, gifts, taken)

	c := openCore(t, db)
	var actors []string
	for entry, err := range admin.New(c).Audit(ctx, admin.AuditFilter{}) {
		require.NoError(t, err)
		actors = append(actors, entry.Actor)
	}
	require.Equal(t, []string{"support"}, actors)
	identity, err := auth.New(c).Check(ctx, token)
	require.NoError(t, err)
	require.Equal(t, auth.Server, identity.Role)
	faults, err := admin.New(c).Check(ctx, 10, func() {})
	require.NoError(t, err)
	require.Empty(t, faults)
}
