package sqlite

import (
	"context"
	"errors"
	"time"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/util/vfsutil"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/custody/custody/internal/fault"
)

const (
	// logBytes is the size at which the log is folded into the file and started again.
	logBytes = 32 << 20
	// readerWait is how long a checkpoint keeps writers waiting for older readers to finish.
	readerWait = 250 * time.Millisecond
	// longestRead is the age up to which the game's reads are waited for, and so the longest that new ones wait.
	longestRead = 10 * time.Second
	// firstPause is how long new reads wait at the first try, so that one slow report does not hold up the rest.
	firstPause = time.Second
	// shortageLife is how long the log is kept small after it has filled the disk.
	shortageLife = time.Hour
)

// logState is what a writer knows of SQLite's log, which starts again only at a moment when no reader uses it.
type logState struct {
	pageBytes int
	logPages  int  // in the log at the last commit
	logStep   int  // logBytes in pages
	logDue    int  // the value of logPages that calls for a checkpoint
	urgent    bool // a write has failed, so the log is to be emptied and its space given back
	draining  bool // a checkpoint is waiting for the game's reads

	shortStep  int // replaces logStep until shortUntil
	shortUntil time.Time
}

func (l *logState) step() int {
	if time.Now().Before(l.shortUntil) {
		return l.shortStep
	}
	return l.logStep
}

// logged notes the length of the log after a commit.
func (l *logState) logged(pages int) {
	if pages < l.logPages {
		l.logDue = l.step()
	}
	l.logPages = pages
}

// failed notes the error of a statement. The log may be what has filled the disk, or reached a quota.
func (l *logState) failed(err error) {
	const leastStep = 128
	if errors.Is(err, sqlite3.FULL) || errors.Is(err, sqlite3.IOERR) {
		l.urgent = true
	}
	if errors.Is(err, sqlite3.FULL) && l.logPages > leastStep {
		l.shortStep, l.shortUntil = min(l.logPages/2, l.logStep), time.Now().Add(shortageLife)
	}
}

// makeRoom grows the file to the size that c sees, so that folding the log into it needs no space from a full disk.
func (c *conn) makeRoom() error {
	var size int64
	_, err := c.query(`PRAGMA page_count`).row(func(s *sqlite3.Stmt) { size = s.ColumnInt64(0) * int64(c.writer.pageBytes) })
	if err != nil {
		return err
	}
	file, err := c.FileControl("main", sqlite3.FCNTL_FILE_POINTER)
	if err != nil {
		return err
	}
	if f, ok := vfsutil.UnwrapFile[vfs.FileSizeHint](file.(vfs.File)); ok && diskFull(f.SizeHint(size)) {
		return sqlite3.ExtendedErrorCode(sqlite3.FULL)
	}
	return nil
}

// maintainLog starts the log again, and then leaves the writers' queue. If the game's reads are in the way, writers go on while
// new reads wait in every process and the open ones finish. Any other obstacle lets the log grow by a step.
func (w *writer) maintainLog() {
	defer w.writerQueue.leave()
	if !w.checkpoint() {
		return
	}
	patience := longestRead
	if !w.urgent && w.logPages < 2*w.step() {
		patience = firstPause
	}
	w.draining = true
	defer func() { w.draining = false }()
	defer w.queueFile.clear(readsPaused)
	w.queueFile.raise(readsPaused)
	defer w.queueFile.keep(readsPaused, patience)()
	ctx, cancel := context.WithTimeout(w.life, patience)
	defer cancel()
	for again := true; again; again = ctx.Err() == nil && w.checkpoint() {
		w.writerQueue.leave()
		_ = w.queueFile.await(ctx, readOpen)
		_ = w.writerQueue.enter(context.Background(), rankNow(leaseFirst)) // it fails only when its context ends
	}
}

// checkpoint folds the log into the file, and reports whether one of the game's long reads prevented that.
func (w *writer) checkpoint() (beingRead bool) {
	defer w.queueFile.withdraw()
	mode := sqlite3.CHECKPOINT_RESTART
	if w.urgent {
		mode = sqlite3.CHECKPOINT_TRUNCATE
	}
	w.logDue = w.logPages + w.step()
	for start := time.Now(); time.Since(start) < readerWait; time.Sleep(lockPoll) {
		w.queueFile.reserve()
		_, _, err := w.conn.WALCheckpoint("main", mode)
		if err == nil {
			w.logPages, w.logDue = 0, w.step()
		}
		if !errors.Is(err, sqlite3.BUSY) {
			break
		}
		if w.queueFile.shows(readOpen) {
			return true
		}
	}
	w.urgent = false
	return false
}

// admitRead waits until one of the game's reads may begin.
func (w *writer) admitRead(ctx context.Context) error {
	if w.queueFile.shows(readsPaused) {
		bounded, cancel := context.WithTimeout(ctx, longestRead)
		defer cancel()
		if w.queueFile.await(bounded, readsPaused) != nil && ctx.Err() != nil {
			return fault.Context(ctx)
		}
	}
	return nil
}
