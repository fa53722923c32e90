package postgres

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/internal/testing/testbed/pgserver"
)

const patience = time.Minute

type cluster struct {
	primary, standby *pgserver.Server
	url              string // names the standby first
}

func newCluster(t *testing.T, synchronous bool) cluster {
	t.Parallel()
	// The processes crash, and the machine does not.
	primary := testbed.Server(t, pgserver.Config{Settings: map[string]string{"fsync": "off"}})
	standby, err := primary.Standby(t.Context(), synchronous)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, standby.Close()) })
	return cluster{primary, standby, strings.Replace(primary.URL("postgres"), primary.Addr(), standby.Addr()+","+primary.Addr(), 1)}
}

type purse struct{ Gold int }

type gameServer struct {
	*custody.Store
	purses *custody.Kind[purse]
}

func (c cluster) gameServer(t *testing.T) gameServer {
	store, err := custody.Open(t.Context(), URL(c.url), custody.Options{
		MaxWait: patience, Retry: custody.RetryPolicy{MaxAttempts: 10000, MaxElapsed: patience}, Logger: slog.New(slog.DiscardHandler),
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, store.Close()) })
	purses, err := custody.NewKind(store, "purse", custody.KindOptions[purse]{})
	require.NoError(t, err)
	return gameServer{store, purses}
}

func (g gameServer) login(t *testing.T, id string) *custody.Session[purse] {
	_, err := g.purses.Create(t.Context(), id, purse{})
	require.NoError(t, err)
	s, err := g.purses.Claim(t.Context(), id)
	require.NoError(t, err)
	return s
}

func (g gameServer) stored(t *testing.T, id string) int {
	r, err := g.purses.Get(t.Context(), id)
	require.NoError(t, err)
	return r.Value.Gold
}

// pay moves one gold. With a ledger, the game's SQL records it in the same commit.
func (g gameServer) pay(ctx context.Context, from, to *custody.Session[purse], ledger bool) error {
	return g.Tx(ctx, func(ctx context.Context) error {
		a, err := from.Edit(ctx)
		if err != nil {
			return err
		}
		b, err := to.Edit(ctx)
		if err != nil {
			return err
		}
		a.Gold, b.Gold = a.Gold-1, b.Gold+1
		if !ledger {
			return nil
		}
		return g.Write(ctx, func(ctx context.Context, q custody.Querier) error {
			_, err := q.ExecContext(ctx, "INSERT INTO ledger VALUES ($1)", to.ID())
			return err
		})
	})
}

func TestSynchronousFailoverLosesNothing(t *testing.T) {
	const traders = 8
	c, ctx := newCluster(t, true), t.Context()
	run(t, dial(t, c.primary.URL("postgres")), "CREATE TABLE ledger (payee text)")
	servers := []gameServer{c.gameServer(t), c.gameServer(t)}
	var (
		paid [traders]atomic.Int64
		stop atomic.Bool
		wg   sync.WaitGroup
	)
	halt := func() {
		stop.Store(true)
		wg.Wait()
	}
	defer halt()
	for i := range traders {
		g := servers[i%2]
		from, to := g.login(t, fmt.Sprint("from", i)), g.login(t, fmt.Sprint("to", i))
		wg.Go(func() {
			for !stop.Load() && assert.NoError(t, g.pay(ctx, from, to, i < 2)) {
				paid[i].Add(1)
			}
		})
	}
	everyonePays := func() {
		for i := range paid {
			goal := paid[i].Load() + 10
			require.Eventually(t, func() bool { return paid[i].Load() >= goal }, patience, time.Millisecond)
		}
	}
	everyonePays()
	require.NoError(t, c.primary.Crash())
	require.NoError(t, c.standby.Promote(ctx))
	everyonePays()
	halt()

	promoted := dial(t, c.standby.URL("postgres"))
	for i := range traders {
		want := int(paid[i].Load())
		assert.Equal(t, -want, servers[0].stored(t, fmt.Sprint("from", i)))
		assert.Equal(t, want, servers[0].stored(t, fmt.Sprint("to", i)))
		if i < 2 {
			assert.Equal(t, want, scalar[int](t, promoted, fmt.Sprintf("SELECT count(*) FROM ledger WHERE payee = 'to%d'", i)))
		}
	}
}

func TestAsynchronousFailoverDuplicatesNothing(t *testing.T) {
	c, ctx := newCluster(t, false), t.Context()
	g, elsewhere := c.gameServer(t), c.gameServer(t)
	from, to, untouched, moved := g.login(t, "from"), g.login(t, "to"), g.login(t, "untouched"), g.login(t, "moved")
	require.NoError(t, g.pay(ctx, from, to, false))
	require.NoError(t, moved.Release(ctx))
	primary := dial(t, c.primary.URL("postgres"))
	caughtUp := "SELECT flush_lsn >= '" + scalar[string](t, primary, "SELECT pg_current_wal_lsn()::text") + "' FROM pg_stat_replication"
	require.Eventually(t, func() bool { return scalar[bool](t, primary, caughtUp) }, patience, time.Millisecond)

	// The standby never hears of these.
	require.NoError(t, c.standby.Crash())
	require.NoError(t, g.pay(ctx, from, to, false))
	reclaimed, err := elsewhere.purses.Claim(ctx, "moved")
	require.NoError(t, err)
	require.NoError(t, c.primary.Crash())
	require.NoError(t, c.standby.Restart(ctx))
	require.NoError(t, c.standby.Promote(ctx))

	earn := func(s *custody.Session[purse]) error {
		return errors.Join(s.Update(ctx, func(p *purse) error { p.Gold += 100; return nil }), s.Save(ctx))
	}
	assert.ErrorIs(t, earn(to), custody.ErrLost)
	for _, idle := range []*custody.Session[purse]{from, reclaimed} {
		select {
		case <-idle.Done():
			assert.ErrorIs(t, idle.Err(), custody.ErrLost)
		case <-time.After(patience):
			t.Errorf("the session of %q outlived the rewind", idle.ID())
		}
	}
	assert.NoError(t, earn(untouched))
	assert.Equal(t, []int{-1, 1, 100}, []int{g.stored(t, "from"), g.stored(t, "to"), g.stored(t, "untouched")})
}

func TestAStandbyIsNeverUsed(t *testing.T) {
	c := newCluster(t, true)
	newWriter(t, URL(c.url)).apply(create("k/a", kilobyte))
	standby := c.standby.URL("postgres")
	p, err := pgxpool.New(t.Context(), standby)
	require.NoError(t, err)
	defer p.Close()
	for _, db := range []engine.Database{URL(standby), URL(standby + "&target_session_attrs=standby"), Pool(p)} {
		err := openError(t, db)
		assert.True(t, fault.Transient(err), "it may yet be promoted")
		assert.ErrorContains(t, err, "standby")
	}

	// Custody's own connections pass over the standby, and this pool's do not.
	careless, err := pgxpool.New(t.Context(), c.url)
	require.NoError(t, err)
	defer careless.Close()
	_, err = newWriter(t, Pool(careless)).Begin(t.Context(), engine.TxOptions{ReadOnly: true})
	assert.ErrorContains(t, err, "target_session_attrs=read-write")
}

func TestACommitThatNoStandbyConfirmedIsUnknown(t *testing.T) {
	c, ctx := newCluster(t, true), t.Context()
	p, err := pgxpool.New(ctx, c.primary.URL("postgres"))
	require.NoError(t, err)
	defer p.Close()
	a, b, operator := newWriter(t, Pool(p)), newWriter(t, Pool(p)), dial(t, c.primary.URL("postgres"))
	require.NoError(t, c.standby.Crash())

	results := make(chan error, 2)
	go func() {
		_, err := a.Apply(ctx, a.batch(create("k/a", kilobyte)))
		results <- err
	}()
	tx := b.begin(engine.TxOptions{})
	go func() {
		_, err := tx.Commit(ctx, b.batch(create("k/b", kilobyte)))
		results <- err
	}()
	const waiting = " FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND backend_type = 'client backend'"
	require.Eventually(t, func() bool { return scalar[int](t, operator, "SELECT count(*)"+waiting) == 2 }, patience, time.Millisecond)
	run(t, operator, "SELECT pg_cancel_backend(pid)"+waiting)
	assert.ErrorIs(t, <-results, fault.OutcomeUnknown)
	assert.ErrorIs(t, <-results, fault.OutcomeUnknown)

	brief, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	_, _, err = a.Resolve(brief, a.lane, a.seq)
	require.Error(t, err, "nothing is settled while the standby is away")
	require.NoError(t, c.standby.Restart(ctx))
	committed, _, err := a.Resolve(ctx, a.lane, a.seq)
	require.NoError(t, err)
	assert.True(t, committed)
}

func TestAPrimaryThatReturnsAsAStandbyBehindPgBouncerIsRefused(t *testing.T) {
	t.Parallel()
	server, ctx := testbed.Server(t, pgserver.Config{}), t.Context()
	bouncer, err := server.StartPgBouncer(ctx)
	testbed.Check(t, err)
	t.Cleanup(func() { require.NoError(t, bouncer.Close()) })
	w := newWriter(t, URL(bouncer.URL("postgres")))
	require.NoError(t, w.begin(engine.TxOptions{}).Rollback())
	_, err = w.Signals(ctx, 1, 1)
	require.NoError(t, err)
	operator := dial(t, server.URL("postgres"))
	run(t, operator, "COPY (SELECT) TO '"+scalar[string](t, operator, "SHOW data_directory")+"/standby.signal'")
	require.NoError(t, server.Restart(ctx))

	_, err = w.Signals(ctx, 1, 1)
	assert.True(t, fault.Transient(err), "%v", err)
	_, err = w.Load(ctx, []engine.Query{{Key: "k/a"}})
	assert.True(t, fault.Transient(err), "%v", err)
	_, err = w.Begin(ctx, engine.TxOptions{ReadOnly: true})
	assert.True(t, fault.Transient(err), "%v", err)
	_, err = w.Apply(ctx, w.batch(create("k/a", kilobyte)))
	assert.True(t, fault.Transient(err), "%v", err)
}

func TestADemotedPrimaryIsLeft(t *testing.T) {
	dbURL := testbed.Postgres(t)
	w, operator := newWriter(t, URL(dbURL)), dial(t, dbURL)
	onEachHead(t, operator, "RAISE read_only_sql_transaction")
	pool := w.Engine.(*store).line.pool
	before := pool.Stat().NewConnsCount()
	_, err := w.Apply(t.Context(), w.batch(create("k/a", kilobyte)))
	assert.True(t, fault.Transient(err), "%v", err)
	run(t, operator, "DROP TRIGGER watch ON custody_heads")
	w.apply(create("k/a", kilobyte))
	assert.Greater(t, pool.Stat().NewConnsCount(), before)
}
