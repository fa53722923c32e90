package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/sqlloan"
)

// tx is a transaction of the game's. Every one is serializable, since there is one writer at a time.
type tx struct {
	store   *store
	options engine.TxOptions
	changes int64     // the rows that its connection had changed before it
	conn    *sql.Conn // keeps game out of its pool
	game    *gameConn
	loan    *sqlloan.Loan

	origin  context.Context // Begin's
	life    context.Context
	abort   context.CancelCauseFunc // has the transaction rolled back, whatever its goroutine is doing
	unwatch []func() bool

	mu    sync.Mutex // held while the transaction is being ended
	ended bool
	lost  error // for Rollback to report
}

var errEnded = fault.New(fault.TxScope, "the transaction has ended")

func (s *store) Begin(ctx context.Context, o engine.TxOptions) (engine.Tx, error) {
	t := &tx{store: s, options: o, origin: ctx}
	t.life, t.abort = context.WithCancelCause(context.Background())
	err := t.begin(ctx)
	if err != nil {
		t.abort(errEnded)
		if t.conn != nil {
			_ = t.conn.Close() // err says more
		}
		if s.life.Err() != nil {
			return nil, fault.Closed()
		}
		return nil, failure(ctx, err)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	t.unwatch = append(make([]func() bool, 0, 4),
		context.AfterFunc(t.life, t.end),
		context.AfterFunc(ctx, func() { t.abort(fault.Context(ctx)) }),
		context.AfterFunc(s.life, func() { t.abort(fault.Closed()) }))
	if o.ReadOnly {
		t.unwatch = append(t.unwatch, s.writer.queueFile.keep(readOpen, longestRead))
	} else {
		t.unwatch = append(t.unwatch, time.AfterFunc(s.writer.limit, func() { t.abort(s.writer.overtime) }).Stop)
	}
	return t, nil
}

func (t *tx) begin(ctx context.Context) (err error) {
	s := t.store
	if t.options.ReadOnly {
		if err := s.writer.openFiles.check(); err != nil {
			return err
		}
		if t.conn, err = s.gameReads.Conn(ctx); err != nil {
			return err
		}
		if err := s.writer.admitRead(ctx); err != nil {
			return err
		}
		return t.start(func(c *conn) error {
			if t.options.Autocommit {
				return nil
			}
			return c.query(`BEGIN DEFERRED`).exec()
		})
	}

	if s.writer.writerQueue.busy() {
		s.waits.Add(1)
		defer func(start time.Time) { s.waited.Add(int64(time.Since(start))) }(time.Now())
	}
	// The connection is taken past the writers' queue, so that waiting transactions hold none.
	return s.writer.acquire(ctx, inOrder, func() (err error) {
		if t.conn == nil {
			if t.conn, err = s.gameWrites.Conn(ctx); err != nil {
				return err
			}
		}
		return t.start(func(c *conn) error {
			if err := errors.Join(c.BusyTimeout(0), c.begin()); err != nil || !t.options.Autocommit {
				return err
			}
			// Each statement takes the lock for itself. The notice keeps other processes from slipping in before the first.
			s.writer.queueFile.reserve()
			return errors.Join(c.rollback(), c.BusyTimeout(s.writer.limit))
		})
	})
}

func (t *tx) start(begin func(*conn) error) error {
	return t.conn.Raw(func(c any) error {
		t.game = c.(*gameConn)
		if err := begin(t.game.own); err != nil {
			return err
		}
		t.changes = t.game.own.TotalChanges()
		t.game.txState = txState{life: t.life, guarded: !t.options.Autocommit}
		t.loan = sqlloan.New(t.game, sqlloan.Interleave)
		return nil
	})
}

// native calls fn while no statement of the game's is running.
func (t *tx) native(fn func(*gameConn) error) error {
	return t.loan.Use(func() error { return fn(t.game) })
}

// reclaim ends the game's use of the connection, and then calls fn with it.
func (t *tx) reclaim(fn func(*gameConn) error) error {
	t.loan.End()
	return fn(t.game)
}

func (t *tx) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	result, err := t.loan.ExecContext(ctx, query, args...)
	return result, t.explain(err)
}

func (t *tx) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	rows, err := t.loan.QueryContext(ctx, query, args...)
	return rows, t.explain(err)
}

func (t *tx) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	return t.loan.QueryRowContext(ctx, query, args...)
}

func (t *tx) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	stmt, err := t.loan.PrepareContext(ctx, query)
	return stmt, t.explain(err)
}

// explain replaces database/sql's word that the transaction is over with the reason.
func (t *tx) explain(err error) error {
	if errors.Is(err, sql.ErrTxDone) || errors.Is(err, sql.ErrConnDone) {
		if cause := context.Cause(t.life); cause != nil {
			return cause
		}
	}
	return err
}

// Raw passes a driver.Conn of github.com/ncruces/go-sqlite3/driver. While fn runs, the limit on a transaction
// can interrupt its statements but cannot roll it back.
func (t *tx) Raw(fn func(driverConn any) error) (err error) {
	refused := t.native(func(c *gameConn) error {
		if err := c.check(nil); err != nil {
			return err
		}
		defer c.own.SetInterrupt(c.own.SetInterrupt(t.life))
		err = fn(c)
		return nil
	})
	if refused != nil {
		return t.explain(refused)
	}
	return err
}

// Lock only reads: the transaction already has the whole file.
func (t *tx) Lock(ctx context.Context, keys []record.Key, _ engine.Lock) ([]record.Head, error) {
	if err := t.writable(); err != nil {
		return nil, err
	}
	heads := make([]record.Head, len(keys))
	err := t.native(func(c *gameConn) (err error) {
		defer c.own.SetInterrupt(c.own.SetInterrupt(ctx))
		err = c.check(nil)
		for i := 0; i < len(keys) && err == nil; i++ {
			heads[i], err = c.own.head(keys[i])
		}
		return err
	})
	if err != nil {
		return nil, failure(ctx, t.explain(err))
	}
	return heads, nil
}

func (t *tx) writable() error {
	if t.options.ReadOnly || t.options.Autocommit {
		return fault.New(fault.TxScope, "a read-only or autocommit transaction cannot lock or change records")
	}
	return nil
}

var errStale = fault.New(fault.Conflict, "a condition failed")

func (t *tx) Commit(ctx context.Context, b engine.Batch) (engine.Verdict, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.origin.Err() != nil {
		t.abort(fault.Context(t.origin))
	}
	t.stopWatching()
	err := context.Cause(t.life)
	if err == nil {
		err = t.writable()
	}
	if err == nil {
		err = t.reclaim(func(c *gameConn) error {
			if err := c.check(nil); err != nil {
				return err
			}
			c.guarded = false
			return c.own.finish(ctx, func(c *conn) error {
				verdicts, err := c.apply(b)
				if err == nil && slices.Contains(verdicts, engine.Stale) {
					return errStale
				}
				return err
			})
		})
	}
	t.endLocked()
	t.lost = nil
	if errors.Is(err, errStale) {
		return engine.Stale, nil
	}
	return engine.Applied, failure(ctx, err)
}

func (t *tx) Rollback() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endLocked()
	lost := t.lost
	t.lost = nil
	return lost
}

func (t *tx) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endLocked()
}

func (t *tx) stopWatching() {
	for _, stop := range t.unwatch {
		stop()
	}
}

// endLocked rolls back whatever is open, and frees the writer and the connection.
func (t *tx) endLocked() {
	if t.ended {
		return
	}
	t.ended = true
	t.stopWatching()
	t.abort(errEnded)
	if cause := context.Cause(t.life); errors.Is(cause, t.store.writer.overtime) && !t.options.Autocommit {
		t.lost = cause
	}
	err := t.reclaim(func(c *gameConn) error {
		c.guarded = false
		return c.own.rollback()
	})
	if err != nil && t.lost == nil {
		t.lost = failure(context.Background(), err)
	}
	if !t.options.ReadOnly {
		t.store.writer.release()
	}
	_ = t.conn.Close()
}

func (s *store) Pool() engine.PoolStats {
	reads, writes := s.gameReads.Stats(), s.gameWrites.Stats()
	return engine.PoolStats{
		Size:   gameReaders + 1,
		Open:   reads.OpenConnections + min(1, writes.OpenConnections),
		InUse:  reads.InUse + min(1, writes.InUse),
		Waits:  reads.WaitCount + s.waits.Load(),
		Waited: reads.WaitDuration + time.Duration(s.waited.Load()),
	}
}
