// Package sqlite keeps a Custody store in one SQLite file. It needs no cgo and no server.
//
// Several processes on one machine may share the file, which must be on a local disk. They write one at a time,
// heartbeats first and then in order of arrival. A transaction that runs the game's SQL keeps every other writer
// waiting, so it is rolled back after half the lease, or after a second if that is longer.
//
// Reads of records never wait. Once SQLite's log has reached 32 MiB, the game's new SQL reads wait for its open ones,
// so that the log can start again. They wait at most 1 s, or 10 s once the log has reached 64 MiB. A read that takes
// longer than that, a backup or an export lets the log grow until it ends.
// A log that fills the disk is emptied, and the store carries on.
//
// Beside the file lie SQLite's own -wal and -shm files, and a -queue file that holds no data. All have the file's
// permissions. Copy a store that is in use with [Backup]. If the file, its -wal or its -shm is deleted, moved or replaced
// while the store is open, that is an outage: calls fail with custody.ErrUnavailable until it is put back.
//
// In the game's SQL, foreign keys are enforced, and both $1 and ? are placeholders. A time.Time is stored as UTC
// text that sorts in time order. It scans back from an expression, or from a column whose type mentions DATE or TIMESTAMP.
// A row, and the arguments of a statement, may hold up to 32 MiB, and a statement may use 256 MiB of memory.
// Past that, it fails with an error.
package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

// File returns the database in the file at path, which is a plain path and not a URI.
// Opening it creates the file, but not its folder. The file may hold the game's own tables too.
func File(path string) custody.Database { return file(path) }

type file string

// The sizes of the pools of read-only connections. They are apart so that no kind of read can starve another.
const (
	recordReaders = 4
	leaseReaders  = 2
	gameReaders   = 16
)

// store is an open file.
type store struct {
	at      location
	writer  *writer
	records *pool
	leases  *pool

	gameReads, gameWrites *sql.DB
	waits, waited         atomic.Int64 // of the game's transactions, for the writer

	life  context.Context // ends with Close
	stop  context.CancelFunc
	close func() error
}

// Driver implements [custody.Database].
func (file) Driver() string { return "sqlite" }

func (f file) Open(ctx context.Context, c engine.Config) (engine.Engine, error) {
	at, err := locate(string(f), c.Existing)
	if err != nil {
		return nil, err
	}
	if err := at.checkUsers(); err != nil {
		return nil, err
	}
	if err := prepare(ctx, at, c); err != nil {
		return nil, at.refusal(ctx, err)
	}
	w, err := openWriter(ctx, at, max(c.Lease/2, time.Second))
	if err != nil {
		return nil, at.refusal(ctx, err)
	}
	s := &store{
		at:         at,
		writer:     w,
		records:    newPool(at, w.openFiles, recordReaders),
		leases:     newPool(at, w.openFiles, leaseReaders),
		gameReads:  sql.OpenDB(connector{at: at}),
		gameWrites: sql.OpenDB(connector{at: at, writer: w}),
	}
	s.gameReads.SetMaxOpenConns(gameReaders)
	s.gameReads.SetMaxIdleConns(gameReaders)
	s.life, s.stop = context.WithCancel(context.Background())
	s.close = sync.OnceValue(func() error {
		s.stop()
		s.records.close()
		s.leases.close()
		// The writer closes last, because the last connection folds the log into the file.
		err := errors.Join(s.gameReads.Close(), s.gameWrites.Close(), w.close())
		if err != nil {
			return fault.Wrap(cmp.Or(fault.CodeOf(err), fault.Database), err, "closing %s", at)
		}
		return nil
	})
	return s, nil
}

func (s *store) Traits() engine.Traits {
	return engine.Traits{Dialect: engine.SQLite, Lanes: 1, Poll: 25 * time.Millisecond, SoleWriter: s.writer.limit}
}

func (s *store) Close() error { return s.close() }
