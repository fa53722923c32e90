package postgres

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/testing/testbed"
)

// sleepOnLine starts a statement on the line that lasts for a number of seconds, and returns once that has the line.
func sleepOnLine(t *testing.T, s *store, seconds string) <-chan error {
	started, result := make(chan struct{}), make(chan error, 1)
	go func() {
		result <- s.records.with(t.Context(), func(conn connection) error {
			close(started)
			return conn.send(t.Context(), statement{sql: "SELECT pg_sleep(" + seconds + ")::text"})
		})
	}()
	arrives(t, started)
	return result
}

func TestAHeartbeatEndsALongStatementWhenTheDatabaseIsFull(t *testing.T) {
	w := writerWithOneConnection(t)
	s := w.Engine.(*store)
	s.line.overrun.after = 10 * time.Millisecond
	opened := s.line.pool.Stat().NewConnsCount()
	long := sleepOnLine(t, s, "3600")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err := w.Beat(ctx, hourlyBeat)
	for sqlState(err) == queryCanceled { // a busy machine can deliver a cancellation after its sender has stopped waiting
		_, err = w.Beat(ctx, hourlyBeat)
	}
	require.NoError(t, err)

	err = arrives(t, long)
	assert.True(t, fault.Transient(err), err)
	assert.ErrorContains(t, err, "no connection to spare")
	assert.Equal(t, opened, s.line.pool.Stat().NewConnsCount(), "another server could take the place of a connection that closed")
}

func TestAHeartbeatLetsAStatementFinishThatCannotCostTheLease(t *testing.T) {
	w := writerWithOneConnection(t)
	short := sleepOnLine(t, w.Engine.(*store), "1")
	_, err := w.Beat(t.Context(), hourlyBeat)
	require.NoError(t, err)
	require.NoError(t, arrives(t, short))
}

func TestACommitIsResolvedWhenTheDatabaseIsFull(t *testing.T) {
	w := writerWithOneConnection(t)
	w.apply(create("k/1", kilobyte))
	committed, _, err := w.Resolve(t.Context(), w.lane, w.seq)
	require.NoError(t, err)
	assert.True(t, committed)
}

func TestABatchMayWaitForALockWhenTheDatabaseIsFull(t *testing.T) {
	w := writerWithOneConnection(t)
	b := w.batch(create("k/1", kilobyte))
	b.Wait = true
	verdicts, err := w.Apply(t.Context(), b)
	require.NoError(t, err)
	assert.Equal(t, []engine.Verdict{engine.Applied}, verdicts)
}

func TestACancellationOutlastsTheHeartbeatThatSentIt(t *testing.T) {
	config, err := pgconn.ParseConfig(testbed.Postgres(t))
	require.NoError(t, err)
	beat, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	connected, sending := false, make(chan error, 1)
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		if connected {
			giveUp()
			sending <- ctx.Err()
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	conn, err := pgconn.ConnectConfig(t.Context(), config)
	require.NoError(t, err)
	defer conn.Close(t.Context())
	connected = true
	var o overrun
	var watcher sync.WaitGroup
	watcher.Go(func() { o.watch(beat, 50*time.Millisecond) })
	o.during(conn, func() {
		assert.NotErrorIs(t, arrives(t, sending), context.Canceled, "one that nobody waits for could hit the next turn")
	})
	watcher.Wait()
}

func TestAResolveThatMeetsALockGivesUpTheLineWhenTheDatabaseIsFull(t *testing.T) {
	w, admin, fill := writerWithALimit(t)
	fill()
	w.apply(create("k/1", kilobyte))
	run(t, admin, "BEGIN")
	run(t, admin, "SELECT FROM custody_lanes FOR UPDATE")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, _, err := w.Resolve(ctx, w.lane, w.seq)
	require.True(t, fault.Transient(err), err)

	run(t, admin, "ROLLBACK")
	committed, _, err := w.Resolve(ctx, w.lane, w.seq)
	require.NoError(t, err)
	assert.True(t, committed)
}

func TestAllShareAConnectionThatHasTakenTheLinesPlaceInAFullDatabase(t *testing.T) {
	for name, owner := range map[string]func(*store) *pool{
		"records": func(s *store) *pool { return s.records },
		"beats":   func(s *store) *pool { return s.beats },
		"signals": func(s *store) *pool { return s.signals },
	} {
		t.Run(name, func(t *testing.T) {
			w, _, fill := writerWithALimit(t)
			s := w.Engine.(*store)
			lockWait := func(p *pool) (wait string) {
				require.NoError(t, p.read(t.Context(), statement{
					sql: "SELECT current_setting('lock_timeout')", each: func(r row) { wait = string(r[0]) },
				}))
				return wait
			}
			alone := *owner(s)
			alone.line = nil
			before := lockWait(&alone)
			fill()
			s.line.pool.Reset()

			_, err := w.Beat(t.Context(), hourlyBeat)
			require.NoError(t, err)
			w.apply(create("k/1", kilobyte))
			assert.Equal(t, batchWait.String(), lockWait(s.records))
			require.Error(t, s.records.write(t.Context(), begin, statement{sql: "SELECT 1 / (random() * 0)"}))
			assert.Equal(t, before, lockWait(&alone))
		})
	}
}

func TestACallerWhoGivesUpLeavesTheLineItsConnection(t *testing.T) {
	s := newWriter(t, direct(t)).Engine.(*store)
	s.line.setUp = patience // a busy machine may be slow to cancel
	s.line.pool.Reset()
	backend := func() (pid int32) {
		require.NoError(t, s.records.read(t.Context(), statement{sql: "SELECT pg_backend_pid()", each: func(r row) { pid = r.int4(0) }}))
		return pid
	}
	before := backend()
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	// The rows overflow the server's buffer, so the first arrives while the statement runs.
	err := s.records.read(ctx, statement{
		sql:  "SELECT repeat('x', 100000), pg_sleep(CASE WHEN n = 3 THEN 3600 ELSE 0 END)::text FROM generate_series(1, 3) n",
		each: func(row) { giveUp() },
	})
	require.ErrorIs(t, err, fault.Canceled)
	assert.Equal(t, before, backend())
}

// A beat that has waited out a long turn is too late to be routine. Another such wait would cost the lease.
func TestALateHeartbeatNeedsOnlyOneTurnWhenTheDatabaseIsFull(t *testing.T) {
	w, admin, fill := writerWithALimit(t)
	s := w.Engine.(*store)
	fill()
	_, err := w.Beat(t.Context(), hourlyBeat)
	require.NoError(t, err)
	run(t, admin, `UPDATE custody_holders SET beat = beat - interval '2 hours';
		CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.3); RETURN NULL; END';
		CREATE TRIGGER dawdle BEFORE UPDATE ON custody_holders EXECUTE FUNCTION dawdle()`)
	beaten := make(chan error, 1)
	go func() {
		_, err := w.Beat(t.Context(), hourlyBeat)
		beaten <- err
	}()
	require.Eventually(t, func() bool { return len(s.line.turn)+len(beaten) > 0 }, patience, time.Millisecond)
	defer occupy(t, s)()
	require.NoError(t, arrives(t, beaten))
}

func TestAHeartbeatEndsALongStatementOnAConnectionThatHasTakenTheLinesPlace(t *testing.T) {
	w, _, fill := writerWithALimit(t)
	s := w.Engine.(*store)
	s.line.aside.after = 10 * time.Millisecond
	require.NoError(t, s.records.Ping(t.Context()))
	fill()
	s.line.pool.Reset()
	long := sleepOnLine(t, s, "3600")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err := w.Beat(ctx, hourlyBeat)
	for sqlState(err) == queryCanceled { // a busy machine can deliver a cancellation after its sender has stopped waiting
		_, err = w.Beat(ctx, hourlyBeat)
	}
	require.NoError(t, err)

	err = arrives(t, long)
	assert.True(t, fault.Transient(err), err)
	assert.ErrorContains(t, err, "no connection to spare")
}

func TestWorkThatStaysOffTheLineCannotKeepTheOnlyConnectionFromAHeartbeat(t *testing.T) {
	w, _, fill := writerWithALimit(t)
	s := w.Engine.(*store)
	require.NoError(t, s.records.Ping(t.Context()))
	fill()
	s.line.pool.Reset()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	var worker sync.WaitGroup
	defer worker.Wait()
	defer cancel()
	var served atomic.Int32
	worker.Go(func() {
		for ctx.Err() == nil {
			_ = s.records.apart().read(ctx, statement{sql: "SELECT pg_sleep(0.3)::text", each: func(row) { served.Add(1) }})
		}
	})
	require.Eventually(t, func() bool { return served.Load() > 0 }, patience, time.Millisecond)
	_, err := w.Beat(ctx, hourlyBeat)
	require.NoError(t, err)
}

func TestTheLineOutlivesThePoolsConnectionLifetime(t *testing.T) {
	s := newWriter(t, URL(testbed.Postgres(t)+"&pool_max_conn_lifetime=1ms")).Engine.(*store)
	s.line.setUp = patience
	backend := func() (pid int32) {
		require.NoError(t, s.records.read(t.Context(), statement{sql: "SELECT pg_backend_pid()", each: func(r row) { pid = r.int4(0) }}))
		time.Sleep(5 * time.Millisecond)
		return pid
	}
	assert.Equal(t, backend(), backend(), "another server could take the place of a connection that closed")
}

func TestAHeartbeatTakesThePlaceOfTheGamesConnection(t *testing.T) {
	for _, name := range []string{"idle", "busy"} {
		t.Run(name, func(t *testing.T) {
			w, _, fill := writerWithALimit(t)
			s := w.Engine.(*store)
			tx, err := s.Begin(t.Context(), engine.TxOptions{})
			require.NoError(t, err)
			fill()
			for _, p := range append(s.line.others, s.line.pool) {
				p.Reset()
			}
			if name == "busy" {
				_, err = w.Beat(t.Context(), hourlyBeat)
				require.Equal(t, tooManyConnections, sqlState(err))
			}
			require.NoError(t, tx.Rollback())
			if name == "busy" {
				s.line.reclaimer.until.Store(new(s.line.reclaimer.until.Load().Add(patience))) // the machine may be slow
				_, err = s.Begin(t.Context(), engine.TxOptions{})
				assert.True(t, fault.Transient(err), err)
				require.ErrorContains(t, err, "heartbeats need the next one")
			}
			require.Eventually(t, func() bool {
				_, err := w.Beat(t.Context(), hourlyBeat)
				return err == nil
			}, patience, borrowPoll)
			w.apply(create("k/1", kilobyte))
			assert.NoError(t, s.line.reclaimer.admit(), "the line has a connection again")
		})
	}
}

func TestAHeartbeatEndsTheGamesStatementWhenItHasTheOnlyPlace(t *testing.T) {
	w, _, fill := writerWithALimit(t)
	s := w.Engine.(*store)
	s.line.reclaimer.after = 10 * time.Millisecond
	tx, err := s.Begin(t.Context(), engine.TxOptions{})
	require.NoError(t, err)
	slept := make(chan error, 1)
	go func() {
		_, err := tx.ExecContext(t.Context(), "SELECT pg_sleep(3600)")
		slept <- err
	}()
	fill()
	for _, p := range append(s.line.others, s.line.pool) {
		p.Reset()
	}
	require.Eventually(t, func() bool {
		_, err := w.Beat(t.Context(), hourlyBeat)
		return err == nil
	}, patience, borrowPoll)
	require.Error(t, arrives(t, slept))
	assert.True(t, fault.Transient(tx.Rollback()))
}
