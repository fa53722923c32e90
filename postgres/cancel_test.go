package postgres

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/internal/testing/testbed/pgserver"
)

// The old primary goes on answering, and each of its commits waits for the standby that has taken its place.
func TestAPrimaryWhoseCommitsTimeOutIsLeft(t *testing.T) {
	c := newCluster(t, true)
	w := newWriter(t, URL(c.url))
	require.NoError(t, c.standby.Promote(t.Context()))
	require.Eventually(t, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := w.Beat(ctx, hourlyBeat)
		return err == nil
	}, patience, time.Millisecond)
	require.Equal(t, 1, scalar[int](t, dial(t, c.standby.URL("postgres")), "SELECT count(*) FROM custody_holders"))
}

func TestACallerWhoGivesUpBehindPgBouncerClosesTheConnection(t *testing.T) {
	t.Parallel()
	bouncer, err := testbed.Server(t, pgserver.Config{}).StartPgBouncer(t.Context())
	testbed.Check(t, err)
	t.Cleanup(func() { require.NoError(t, bouncer.Close()) })
	s := newWriter(t, URL(bouncer.URL("postgres"))).Engine.(*store)
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	err = s.records.with(ctx, func(conn connection) error {
		// The rows overflow the server's buffer, so the first arrives while the statement runs.
		err := conn.send(ctx, statement{
			sql:  "SELECT repeat('x', 100000), pg_sleep(CASE WHEN n = 3 THEN 3600 ELSE 0 END)::text FROM generate_series(1, 3) n",
			each: func(row) { giveUp() },
		})
		assert.True(t, conn.IsClosed(), "keeping it takes a kind of cancellation that can crash PgBouncer")
		return err
	})
	require.ErrorIs(t, err, fault.Canceled)
}

func TestASlowCancellationDoesNotHitTheNextStatement(t *testing.T) {
	dbURL := testbed.Postgres(t)
	config, err := pgxpool.ParseConfig(dbURL + "&sslmode=disable")
	require.NoError(t, err)
	var slow atomic.Bool
	var network sync.WaitGroup
	defer network.Wait()
	sent := make(chan struct{})
	config.ConnConfig.DialFunc = func(ctx context.Context, kind, address string) (net.Conn, error) {
		server, err := new(net.Dialer).DialContext(ctx, kind, address)
		if err != nil || !slow.Swap(false) {
			return server, err
		}
		near, far := net.Pipe()
		network.Go(func() {
			defer server.Close()
			defer far.Close()
			request := make([]byte, 512)
			n, _ := far.Read(request)
			close(sent)
			time.Sleep(400 * time.Millisecond) // as when a packet is lost once
			_, _ = server.Write(request[:n])
			_, _ = server.Read(request)
		})
		return near, nil
	}
	game, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(game.Close)
	s := newWriter(t, Pool(game)).Engine.(*store)
	s.line.setUp = patience // a busy machine may be slow to cancel
	admin := dial(t, dbURL)
	run(t, admin, "SELECT pg_advisory_lock(1)")

	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	first := make(chan error, 1)
	go func() {
		first <- s.records.read(ctx, s.records.waiting(0), statement{sql: "SELECT pg_advisory_xact_lock(1)::text"})
	}()
	require.Eventually(t, func() bool {
		return scalar[bool](t, admin, "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid)))")
	}, patience, time.Millisecond)
	slow.Store(true)
	giveUp()
	arrives(t, sent)
	run(t, admin, "SELECT pg_advisory_unlock(1)")
	_ = arrives(t, first) // it has finished or been canceled
	require.NoError(t, s.records.read(t.Context(), statement{sql: "SELECT pg_sleep(1)::text"}))
}
