package postgres

import (
	"cmp"
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/testing/testbed"
)

const slip = "the game slipped"

// assertFree checks that a session saves beside SQL, and that only that SQL is in the table "log".
func assertFree(t *testing.T, dbURL string, store *custody.Store, s *custody.Session[player]) {
	t.Helper()
	require.NoError(t, store.Tx(t.Context(), func(ctx context.Context) error {
		if _, err := s.Edit(ctx); err != nil {
			return err
		}
		return write(ctx, store, "INSERT INTO log VALUES ('kept')")
	}))
	assert.Equal(t, "kept", scalar[string](t, dial(t, dbURL), "SELECT string_agg(DISTINCT entry, ' ') FROM log"))
}

func TestAPanicInNativeReachesTheCallerAndFreesTheSession(t *testing.T) {
	dbURL := testbed.Postgres(t)
	testbed.Execute(t, dbURL, "CREATE TABLE log (entry text)")
	store, players := openPlayers(t, URL(dbURL+"&pool_max_conns=1"))
	alice := join(t, players, "alice")
	for name, leave := range map[string]func(context.Context, *pgx.Conn){
		"nothing": func(context.Context, *pgx.Conn) {},
		"rows": func(ctx context.Context, c *pgx.Conn) {
			rows, _ := c.Query(ctx, "SELECT generate_series(1, 100000)")
			require.True(t, rows.Next())
		},
		"a batch": func(ctx context.Context, c *pgx.Conn) {
			var b pgx.Batch
			b.Queue("INSERT INTO log VALUES ('batch')")
			c.SendBatch(ctx, &b)
		},
	} {
		assert.PanicsWithValue(t, slip, func() {
			_ = store.Write(t.Context(), func(ctx context.Context, q custody.Querier) error {
				_, err := alice.Edit(ctx)
				require.NoError(t, err)
				return Native(q, func(c *pgx.Conn) error {
					_, err := c.Exec(ctx, "INSERT INTO log VALUES ('undone')")
					require.NoError(t, err)
					leave(ctx, c)
					panic(slip)
				})
			})
		}, name)
		assertFree(t, dbURL, store, alice)
	}
}

// tracer panics at each event whose name starts with what it is armed with.
type tracer struct {
	armed    atomic.Pointer[string]
	panicked atomic.Int32
}

func (tr *tracer) at(event string) {
	if armed := tr.armed.Load(); armed != nil && strings.HasPrefix(event, *armed) {
		tr.panicked.Add(1)
		panic(slip)
	}
}

func (tr *tracer) TraceQueryStart(ctx context.Context, _ *pgx.Conn, d pgx.TraceQueryStartData) context.Context {
	tr.at("query " + d.SQL)
	return ctx
}

func (tr *tracer) TracePrepareStart(ctx context.Context, _ *pgx.Conn, d pgx.TracePrepareStartData) context.Context {
	if strings.Contains(d.SQL, "custody_") {
		tr.at("prepare")
	}
	return ctx
}

func (tr *tracer) TraceAcquireStart(ctx context.Context, _ *pgxpool.Pool, _ pgxpool.TraceAcquireStartData) context.Context {
	tr.at("acquire")
	return ctx
}

func (tr *tracer) TraceQueryEnd(_ context.Context, _ *pgx.Conn, d pgx.TraceQueryEndData) {
	tr.at("end " + d.CommandTag.String())
}
func (*tracer) TracePrepareEnd(context.Context, *pgx.Conn, pgx.TracePrepareEndData)         {}
func (*tracer) TraceAcquireEnd(context.Context, *pgxpool.Pool, pgxpool.TraceAcquireEndData) {}
func (tr *tracer) TraceRelease(*pgxpool.Pool, pgxpool.TraceReleaseData)                     { tr.at("release") }

// borrow returns a pool for the game. It is not closed, since pgx loses a connection whose release panics.
func borrow(t *testing.T, dbURL string, tune func(*pgxpool.Config)) custody.Database {
	config, err := pgxpool.ParseConfig(dbURL)
	require.NoError(t, err)
	tune(config)
	p, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(p.Reset)
	return Pool(p)
}

func TestATracerThatPanicsEndsNoProcessAndLocksNobodyIn(t *testing.T) {
	for event, commits := range map[string]bool{
		"acquire": false, "prepare": false, "query ROLLBACK TO": false, "end SELECT": true, "release": true,
	} {
		t.Run(event, func(t *testing.T) {
			dbURL, tr := testbed.Postgres(t), new(tracer)
			testbed.Execute(t, dbURL, "CREATE TABLE log (entry text)")
			store, players := openPlayers(t, borrow(t, dbURL, func(c *pgxpool.Config) { c.ConnConfig.Tracer = tr }))
			alice := join(t, players, "alice")
			tr.armed.Store(&event)
			join(t, players, "bob") // on Custody's own connections

			err := store.Write(t.Context(), func(ctx context.Context, q custody.Querier) error {
				_, err := alice.Edit(ctx)
				require.NoError(t, err)
				func() {
					defer func() { _ = recover() }()
					_ = store.Tx(ctx, func(ctx context.Context) error {
						require.NoError(t, write(ctx, store, "INSERT INTO log VALUES ('undone')"))
						return assert.AnError
					})
				}()
				return q.QueryRowContext(ctx, "SELECT 1").Err() // leaves rows open
			})
			assert.Equal(t, commits, err == nil, "%v", err)
			assert.NotZero(t, tr.panicked.Load())
			tr.armed.Store(nil)
			assertFree(t, dbURL, store, alice)
		})
	}
}

func TestAPoolsHookThatPanicsOnCustodysConnectionsEndsNoProcess(t *testing.T) {
	dbURL := testbed.Postgres(t)
	for name, tune := range map[string]func(*pgxpool.Config){
		"BeforeConnect": func(c *pgxpool.Config) {
			c.BeforeConnect = func(context.Context, *pgx.ConnConfig) error { panic(slip) }
		},
		"AfterConnect": func(c *pgxpool.Config) { c.AfterConnect = func(context.Context, *pgx.Conn) error { panic(slip) } },
	} {
		err := openError(t, borrow(t, dbURL, tune))
		assert.ErrorContains(t, err, name)
		assert.ErrorContains(t, err, slip)
	}

	var closed, failed atomic.Int32
	db := borrow(t, dbURL, func(c *pgxpool.Config) {
		c.BeforeClose = func(*pgx.Conn) { closed.Add(1); panic(slip) }
		c.ConnConfig.OnPgError = func(*pgconn.PgConn, *pgconn.PgError) bool { failed.Add(1); panic(slip) }
	})
	w := newWriter(t, db)
	testbed.Execute(t, dbURL, "DROP TABLE custody_heads CASCADE")
	_, err := w.Census(t.Context())
	assert.ErrorContains(t, err, "custody_heads")
	assert.NotZero(t, closed.Load())
	assert.NotZero(t, failed.Load())
}

func TestUsingTheTransactionInsideNativeIsRefused(t *testing.T) {
	store, players := openPlayers(t, direct(t))
	alice := join(t, players, "alice")
	done := make(chan error, 1)
	go func() {
		done <- store.Write(t.Context(), func(ctx context.Context, q custody.Querier) error {
			rows, err := q.QueryContext(ctx, "SELECT 1")
			if err != nil {
				return err
			}
			return Native(q, func(*pgx.Conn) error {
				_, err := q.ExecContext(ctx, "SELECT 1")
				assert.ErrorIs(t, err, custody.ErrTxScope)
				assert.ErrorIs(t, write(ctx, store, "SELECT 1"), custody.ErrTxScope)
				assert.ErrorIs(t, store.Tx(ctx, func(context.Context) error { return nil }), custody.ErrTxScope)
				assert.ErrorIs(t, store.Assert(ctx, alice.Lease()), custody.ErrTxScope)
				assert.ErrorIs(t, Native(q, func(*pgx.Conn) error { return nil }), custody.ErrTxScope)
				assert.True(t, rows.Next(), "an earlier result stays readable")
				_, err = alice.Edit(ctx)
				return cmp.Or(err, rows.Close())
			})
		})
	}()
	select {
	case err := <-done:
		assert.NoError(t, err)
	case <-time.After(patience):
		t.Fatal("the call hangs")
	}
}
