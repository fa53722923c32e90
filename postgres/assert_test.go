package postgres

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/url"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/testing/testbed"
)

type player struct{ Gold int }

func openPlayers(t *testing.T, db custody.Database) (*custody.Store, *custody.Kind[player]) {
	t.Helper()
	store, err := custody.Open(t.Context(), db, custody.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	players, err := custody.NewKind(store, "player", custody.KindOptions[player]{})
	require.NoError(t, err)
	return store, players
}

func join(t *testing.T, players *custody.Kind[player], id string) *custody.Session[player] {
	t.Helper()
	_, err := players.Create(t.Context(), id, player{})
	require.NoError(t, err)
	s, err := players.Claim(t.Context(), id)
	require.NoError(t, err)
	return s
}

func write(ctx context.Context, store *custody.Store, query string, args ...any) error {
	return store.Write(ctx, func(ctx context.Context, q custody.Querier) error {
		_, err := q.ExecContext(ctx, query, args...)
		return err
	})
}

// newRole returns a new role's name, and the URL with which it logs in.
func newRole(t *testing.T, dbURL string) (role, roleURL string) {
	role = fmt.Sprintf("role_%x", rand.Uint64())
	testbed.Execute(t, dbURL, "CREATE ROLE "+role+" LOGIN PASSWORD 'secret'")
	return role, edited(t, dbURL, func(u *url.URL) { u.User = url.UserPassword(role, "secret") })
}

// A lock taken in a savepoint joins the release's in a multixact, whose update must itself count as changing a key.
func TestAssertOnAnOldSnapshotSeesALeaseEndAfterASave(t *testing.T) {
	for route, db := range map[string]engine.Database{"direct": direct(t), "by bucket": byBucket(t)} {
		store, players := openPlayers(t, db)
		for how, check := range map[string]func(context.Context, custody.Lease) error{
			"Assert": func(ctx context.Context, l custody.Lease) error { return store.Assert(ctx, l) },
			"AssertEach": func(ctx context.Context, l custody.Lease) error {
				held, err := store.AssertEach(ctx, []custody.Lease{l})
				if err == nil && len(held) == 0 {
					return custody.ErrLost
				}
				return err
			},
			"custody_assert": func(ctx context.Context, l custody.Lease) error {
				return write(ctx, store, "SELECT custody_assert($1)", l.String())
			},
		} {
			for ending, end := range map[string]func(*custody.Session[player], context.Context) error{
				"release": (*custody.Session[player]).Release, "delete": (*custody.Session[player]).Delete,
			} {
				ctx, s := t.Context(), join(t, players, how+ending)
				meanwhile := sync.OnceFunc(func() {
					require.NoError(t, cmp.Or(s.Update(ctx, func(p *player) error { p.Gold++; return nil }), s.Save(ctx)))
					require.NoError(t, store.Tx(ctx, func(ctx context.Context) error {
						err := store.Write(ctx, func(ctx context.Context, _ custody.Querier) error { return store.Assert(ctx, s.Lease()) })
						return cmp.Or(err, end(s, ctx))
					}))
				})
				assert.ErrorIs(t, store.Tx(ctx, func(ctx context.Context) error {
					require.NoError(t, write(ctx, store, "SELECT 1"))
					meanwhile()
					return check(ctx, s.Lease())
				}), custody.ErrLost, "%s: %s after a %s", route, how, ending)
			}
		}
	}
}

func TestAssertFunctionRefusesALateFlushAfterAnOfflineChange(t *testing.T) {
	store, players := openPlayers(t, direct(t))
	ctx, s := t.Context(), join(t, players, "alice")
	require.NoError(t, s.Release(ctx))
	require.NoError(t, write(ctx, store, "SELECT custody_assert($1, true)", s.Lease().String()))
	require.NoError(t, store.Tx(ctx, func(ctx context.Context) error {
		_, err := players.Get(ctx, "alice")
		return cmp.Or(err, write(ctx, store, "CREATE TABLE gifts AS SELECT 500 AS gold"))
	}))
	assert.ErrorIs(t, write(ctx, store, "SELECT custody_assert($1, true)", s.Lease().String()), custody.ErrLost)
}

func TestAssertFunctionServesARoleThatCanOnlyUseTheSchema(t *testing.T) {
	dbURL := testbed.Postgres(t)
	owner, ownerURL := newRole(t, dbURL)
	shop, shopURL := newRole(t, dbURL)
	testbed.Execute(t, dbURL, fmt.Sprintf("CREATE SCHEMA AUTHORIZATION %[1]s; GRANT USAGE ON SCHEMA %[1]s TO %[2]s", owner, shop))
	_, players := openPlayers(t, URL(ownerURL))
	s, c := join(t, players, "alice"), dial(t, shopURL)
	check := func() error {
		_, err := c.Exec(t.Context(), "SELECT "+owner+".custody_assert($1)", s.Lease().String())
		return err
	}
	require.NoError(t, check())
	run(t, c, "CREATE TEMP TABLE custody_heads ()")
	require.NoError(t, check(), "the caller's own tables do not stand in for the store's")
	require.NoError(t, s.Release(t.Context()))
	assert.Equal(t, "CU001", sqlState(check()))
}

// A server lists what it holds after each restart of the database.
func TestListingAHoldersRecordsReadsNoOthers(t *testing.T) {
	dbURL, ctx := testbed.Postgres(t), t.Context()
	w := newWriter(t, URL(dbURL))
	w.apply(create("k/held", kilobyte))
	var fetched int64
	const counter = "pg_stat_get_xact_tuples_returned(indexrelid)"
	list := func() {
		s := w.Engine.(*store)
		count := func(sign int64) statement {
			return statement{
				sql:  "SELECT sum(" + counter + ")::int8 FROM pg_index WHERE indrelid = 'custody_heads'::regclass",
				each: func(r row) { fetched += sign * r.int8(0) },
			}
		}
		page, err := reader{read: func(ctx context.Context, statements ...statement) error {
			return s.records.read(ctx, append(append([]statement{count(-1)}, statements...), count(1))...)
		}}.Scan(ctx, engine.Range{Holder: 1, Limit: 64})
		require.NoError(t, err)
		require.Len(t, page.Records, 1)
	}
	list() // so that its plan is made while the table is small
	testbed.Execute(t, dbURL, "INSERT INTO custody_heads (key, bucket, version, holder) SELECT 'k/' || n, 0, 1, n % 2 * 7 FROM generate_series(1, 2000) n")
	list()
	assert.Positive(t, fetched)
	assert.Less(t, fetched, int64(10))
}
