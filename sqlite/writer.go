package sqlite

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/custody/custody/internal/fault"
)

const (
	// cacheBytes bounds the page cache of a connection that writes.
	cacheBytes = 64 << 20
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
	at          location
	limit       time.Duration // on the game's transactions
	overtime    *fault.Error  // of one that runs past it
	writerQueue writerQueue
	openFiles   *openFiles
	life        context.Context // ends when the writer begins to close
	stop        context.CancelFunc
	maintaining sync.WaitGroup            // of maintainLog
	blocked     atomic.Pointer[time.Time] // since when other processes have had the lock, or nil

	// The rest belongs to whoever is past the writers' queue.
	conn      *conn // nil once closed
	unflushed bool  // conn does not flush its commits
	queueFile queueFile
	logState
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
	w.life, w.stop = context.WithCancel(context.Background())
	return w, nil
}

func (w *writer) init() error {
	c := w.conn
	if err := w.configure(c); err != nil {
		return err
	}
	if _, err := c.format(); err != nil { // the first read opens the log
		return err
	}
	if _, err := c.query(`PRAGMA page_size`).row(func(s *sqlite3.Stmt) { w.pageBytes = s.ColumnInt(0) }); err != nil {
		return err
	}
	w.logStep = logBytes / w.pageBytes
	w.logDue = w.logStep
	path := c.Filename("main").String() // with links resolved, so that every process finds the same queue file
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if w.queueFile.file, err = os.OpenFile(path+queueSuffix, os.O_RDWR|os.O_CREATE, info.Mode().Perm()); err != nil {
		return err
	}
	w.openFiles = newOpenFiles(w.at, path)
	if err := w.openFiles.remember(); err != nil {
		return errors.Join(err, w.queueFile.file.Close())
	}
	w.queueFile.sign(w.openFiles.opened)
	return nil
}

// configure sets up a connection that will write, and only while its user is past the writers' queue.
func (w *writer) configure(c *conn) error {
	c.writer = w
	// The hook runs after each commit. It replaces SQLite's own checkpoints, which never catch up while readers overlap.
	c.WALHook(func(_ *sqlite3.Conn, _ string, pages int) error {
		if w.logged(pages); w.openFiles.check() != nil {
			return sqlite3.IOERR // leaves the commit in doubt
		}
		return nil
	})
	err := c.Exec(fmt.Sprintf(`PRAGMA synchronous=FULL; PRAGMA fullfsync=ON; PRAGMA foreign_keys=ON;
		PRAGMA journal_size_limit=%d; PRAGMA cache_size=%d`, 2*logBytes, -cacheBytes>>10))
	return errors.Join(err, c.BusyTimeout(0))
}

// acquire waits until try, which begins a write transaction or fails with BUSY, has succeeded past the writers' queue.
// The caller must then call release.
func (w *writer) acquire(ctx context.Context, headStart time.Duration, try func() error) error {
	arrived, r := time.Now(), rankNow(headStart)
	if w.writerQueue.enter(ctx, r) != nil {
		return w.gaveUp(ctx)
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
		if w.writerQueue.outranked(r) {
			w.writerQueue.leave()
			if w.writerQueue.enter(ctx, r) != nil {
				return w.gaveUp(ctx)
			}
		}
	}
}

// gaveUp returns the error of a wait that ctx has ended, which names another process if one is in the way.
func (w *writer) gaveUp(ctx context.Context) error {
	ended := fault.Context(ctx)
	if w.blocked.Load() != nil {
		ended.Detail = fmt.Sprintf("another process holds the write lock on %s; if it is frozen, resume or end it", w.at)
	}
	return ended
}

// attempt tries once for SQLite's lock, and reports whether the wait is over.
func (w *writer) attempt(ctx context.Context, r rank, arrived time.Time, try func() error) (done bool, err error) {
	if w.conn == nil {
		return true, fault.Closed()
	}
	if ctx.Err() != nil {
		return true, w.gaveUp(ctx)
	}
	if !w.queueFile.ahead(r) {
		if err := w.openFiles.check(); err != nil {
			w.urgent = true // a file that has moved must not leave its commits behind in the log
			return true, err
		}
		if err := try(); !errors.Is(err, sqlite3.BUSY) {
			w.blocked.Store(nil)
			if w.queueFile.own == r {
				w.queueFile.withdraw()
			}
			return true, err
		}
		w.queueFile.post(r)
	}
	if w.blocked.Load() == nil {
		w.blocked.Store(new(time.Now()))
	}
	if patience := 2 * w.limit; min(time.Since(arrived), time.Since(*w.blocked.Load())) > patience {
		return true, fault.New(fault.Unavailable,
			"another process has held the write lock on %s for over %v; if it is frozen, resume or end it", w.at, patience)
	}
	return false, nil
}

// release lets the next writer in. The caller's transaction has ended.
func (w *writer) release() {
	w.queueFile.withdraw()
	if w.life.Err() == nil && !w.draining && (w.urgent || w.logPages >= w.logDue) {
		w.maintaining.Go(w.maintainLog)
	} else {
		w.writerQueue.leave()
	}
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
	if w.unflushed == (d == volatile) {
		return nil
	}
	pragma := `PRAGMA synchronous=FULL`
	if d == volatile {
		pragma = `PRAGMA synchronous=NORMAL`
	}
	err := w.conn.Exec(pragma)
	if err == nil {
		w.unflushed = d == volatile
	}
	return err
}

func (c *conn) begin() error {
	err := c.query(`BEGIN IMMEDIATE`).exec()
	if err == nil && c != c.writer.conn {
		_ = c.makeRoom() // for what the game's autocommit statements have added, which never reach finish
	}
	return err
}

// finish runs fn in the open write transaction, and commits it or rolls it back.
func (c *conn) finish(ctx context.Context, fn func(*conn) error) error {
	c.SetInterrupt(ctx)
	if err := c.beforeCommit(fn); err != nil {
		c.failed(err)
		return failure(ctx, errors.Join(err, c.rollback()))
	}
	// An interrupt could be reported after the commit has happened.
	uninterrupted := context.Background()
	c.SetInterrupt(uninterrupted)
	err := c.query(`COMMIT`).exec()
	if err == nil {
		return nil
	}
	c.failed(err)
	err = errors.Join(err, c.rollback())
	if errors.Is(err, sqlite3.IOERR) {
		if gone := c.writer.openFiles.check(); gone != nil {
			return fault.Wrap(fault.OutcomeUnknown, gone, "")
		}
		return fault.Wrap(fault.OutcomeUnknown, err, "the disk failed during a commit")
	}
	return failure(uninterrupted, err)
}

// beforeCommit does all that comes before a commit.
func (c *conn) beforeCommit(fn func(*conn) error) (err error) {
	defer catchMemory(&err)
	if err := fn(c); err != nil {
		return err
	}
	return c.makeRoom()
}

// failed tells the writer, if c has one, of a statement's error.
func (c *conn) failed(err error) {
	if err != nil && c.writer != nil {
		c.writer.failed(err)
	}
}

// close waits for the writer that is past the writers' queue. Those that still wait then find the store closed.
// It fails if a file has gone from its path.
func (w *writer) close() error {
	w.stop()
	// Entering fails only when its context ends. Once the present writer has left, no more tending starts.
	_ = w.writerQueue.enter(context.Background(), math.MinInt64)
	w.writerQueue.leave()
	w.maintaining.Wait()
	_ = w.writerQueue.enter(context.Background(), math.MinInt64)
	defer w.writerQueue.leave()
	gone := w.openFiles.check()
	if w.urgent = gone != nil; w.urgent {
		w.checkpoint() // SQLite folds the log on closing only if the file has not moved
	}
	c := w.conn
	w.conn = nil
	return errors.Join(gone, c.close(), w.queueFile.file.Close())
}
