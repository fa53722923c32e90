package sqlite

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/custody/custody/internal/fault"
)

const (
	// logBytes is the size at which the log is folded into the file and started again.
	logBytes = 32 << 20
	// cacheBytes bounds the page cache of a connection that writes.
	cacheBytes = 64 << 20
	// readerWait is how long a checkpoint keeps writers waiting for older readers to finish.
	readerWait = 250 * time.Millisecond
	// lockPoll is how often a writer tries for a lock that another process holds.
	lockPoll = 500 * time.Microsecond
)

// The head starts that writes get in the queue. That of a lease call is bounded so that a flood cannot stop saves.
const (
	inOrder    time.Duration = 0
	leaseFirst               = 10 * time.Second
	beatFirst                = time.Hour
)

// writer hands out the right to write the file.
type writer struct {
	at       location
	limit    time.Duration // on the game's transactions
	overtime *fault.Error  // of one that runs past it
	gate     gate

	// The rest belongs to whoever is past the gate.
	conn     *conn // nil once closed
	lax      bool  // conn does not flush its commits
	board    board
	blocked  time.Time // since when other processes have had the lock, or zero
	logPages int       // in the log at the last commit
	logStep  int       // logBytes in pages
	logDue   int       // the value of logPages that calls for a checkpoint
}

func openWriter(ctx context.Context, at location, limit time.Duration) (*writer, error) {
	c, err := dial(ctx, at, readWrite)
	if err != nil {
		return nil, err
	}
	w := &writer{at: at, limit: limit, conn: c}
	w.overtime = fault.New(fault.Timeout,
		"the transaction was rolled back after holding SQLite's only writer for %v, which is the limit (half the lease, and at least 1s)", limit)
	if err := w.init(); err != nil {
		return nil, errors.Join(err, c.close())
	}
	return w, nil
}

func (w *writer) init() error {
	c := w.conn
	if err := w.configure(c); err != nil {
		return err
	}
	if _, err := c.query(`PRAGMA page_size`).row(func(s *sqlite3.Stmt) { w.logStep = logBytes / s.ColumnInt(0) }); err != nil {
		return err
	}
	w.logDue = w.logStep
	path := c.Filename("main").String() // with links resolved, so that every process finds the same board
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	w.board.file, err = os.OpenFile(path+"-queue", os.O_RDWR|os.O_CREATE, info.Mode().Perm())
	return err
}

// configure sets up a connection that will write, and only while its user is past the gate.
func (w *writer) configure(c *conn) error {
	// The hook replaces SQLite's own checkpoints, which never catch up while readers overlap.
	c.WALHook(func(_ *sqlite3.Conn, _ string, pages int) error {
		if pages < w.logPages {
			w.logDue = w.logStep
		}
		w.logPages = pages
		return nil
	})
	err := c.Exec(fmt.Sprintf(`PRAGMA synchronous=FULL; PRAGMA fullfsync=ON; PRAGMA foreign_keys=ON;
		PRAGMA journal_size_limit=%d; PRAGMA cache_size=%d`, 2*logBytes, -cacheBytes>>10))
	return errors.Join(err, c.BusyTimeout(0))
}

// acquire waits until try, which begins a write transaction or fails with BUSY, has succeeded past the gate.
// The caller must then call release.
func (w *writer) acquire(ctx context.Context, headStart time.Duration, try func() error) error {
	arrived, r := time.Now(), arrive(headStart)
	if err := w.gate.enter(ctx, r); err != nil {
		return err
	}
	for {
		done, err := w.attempt(ctx, r, arrived, try)
		if done {
			if err != nil {
				w.release()
			}
			return failure(ctx, err)
		}
		time.Sleep(lockPoll)
		if w.gate.outranked(r) {
			w.gate.leave()
			if err := w.gate.enter(ctx, r); err != nil {
				return err
			}
		}
	}
}

// attempt tries once for SQLite's lock, and reports whether the wait is over.
func (w *writer) attempt(ctx context.Context, r rank, arrived time.Time, try func() error) (done bool, err error) {
	if w.conn == nil {
		return true, fault.Closed()
	}
	if ctx.Err() != nil {
		ended := fault.Context(ctx)
		if !w.blocked.IsZero() {
			ended.Detail = fmt.Sprintf("another process holds the write lock on %s", w.at)
		}
		return true, ended
	}
	if !w.board.ahead(r) {
		if err := try(); !errors.Is(err, sqlite3.BUSY) {
			w.blocked = time.Time{}
			if w.board.own == r {
				w.board.withdraw()
			}
			return true, err
		}
		w.board.post(r)
	}
	if w.blocked.IsZero() {
		w.blocked = time.Now()
	}
	if patience := 2 * w.limit; min(time.Since(arrived), time.Since(w.blocked)) > patience {
		return true, fault.New(fault.Unavailable,
			"another process has held the write lock on %s for over %v; if it is frozen, resume or end it", w.at, patience)
	}
	return false, nil
}

// release lets the next writer in. The caller's transaction has ended.
func (w *writer) release() {
	w.board.withdraw()
	if w.logPages < w.logDue || w.conn == nil {
		w.gate.leave()
		return
	}
	go func() {
		defer w.gate.leave()
		w.checkpoint()
	}()
}

// checkpoint empties the log. If a long read or a full disk prevents that, the log grows by a step before the next try.
func (w *writer) checkpoint() {
	defer w.board.withdraw()
	for start := time.Now(); time.Since(start) < readerWait; time.Sleep(lockPoll) {
		w.board.reserve()
		_, _, err := w.conn.WALCheckpoint("main", sqlite3.CHECKPOINT_RESTART)
		if err == nil {
			w.logPages, w.logDue = 0, w.logStep
			return
		}
		if !errors.Is(err, sqlite3.BUSY) {
			break
		}
	}
	w.logDue = w.logPages + w.logStep
}

// durability says whether a commit must be on the disk before it returns.
type durability bool

const (
	durable  durability = true
	volatile durability = false
)

// write runs fn in a transaction of its own, and commits unless it fails.
func (w *writer) write(ctx context.Context, headStart time.Duration, d durability, fn func(*conn) error) error {
	err := w.acquire(ctx, headStart, func() error {
		if err := w.setDurability(d); err != nil {
			return err
		}
		return w.conn.begin()
	})
	if err != nil {
		return err
	}
	defer w.release()
	return w.conn.finish(ctx, fn)
}

// repeatable is write for a change that is safe to make twice, which makes a commit in doubt a transient fault.
func (w *writer) repeatable(ctx context.Context, headStart time.Duration, d durability, fn func(*conn) error) error {
	err := w.write(ctx, headStart, d, fn)
	if errors.Is(err, fault.OutcomeUnknown) {
		return failure(ctx, errors.Unwrap(err))
	}
	return err
}

func (w *writer) setDurability(d durability) error {
	if w.lax == (d == volatile) {
		return nil
	}
	pragma := `PRAGMA synchronous=FULL`
	if d == volatile {
		pragma = `PRAGMA synchronous=NORMAL`
	}
	err := w.conn.Exec(pragma)
	if err == nil {
		w.lax = d == volatile
	}
	return err
}

func (c *conn) begin() error { return c.query(`BEGIN IMMEDIATE`).exec() }

// finish runs fn in the open write transaction, and commits it or rolls it back.
func (c *conn) finish(ctx context.Context, fn func(*conn) error) error {
	c.SetInterrupt(ctx)
	if err := fn(c); err != nil {
		return failure(ctx, errors.Join(err, c.rollback()))
	}
	// An interrupt could be reported after the commit has happened.
	uninterrupted := context.Background()
	c.SetInterrupt(uninterrupted)
	err := c.query(`COMMIT`).exec()
	if err == nil {
		return nil
	}
	err = errors.Join(err, c.rollback())
	if errors.Is(err, sqlite3.IOERR) {
		return fault.Wrap(fault.OutcomeUnknown, err, "the disk failed during a commit")
	}
	return failure(uninterrupted, err)
}

// close waits for the writer that is past the gate. Those that still wait then find the store closed.
func (w *writer) close() error {
	_ = w.gate.enter(context.Background(), math.MinInt64) // it fails only when its context ends
	defer w.gate.leave()
	c := w.conn
	w.conn = nil
	return errors.Join(c.close(), w.board.file.Close())
}
