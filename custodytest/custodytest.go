// Package custodytest gives a game's tests real stores, and faults to inject into them.
//
// Its stores are stricter than those of [custody.Open]. Each function given to Tx, Once or Write runs at least twice before it commits,
// which exposes side effects, and a function given to View that changes the value fails the test.
//
// Nothing is left to the clock. A lease runs out only by [Server.Expire], autosave is off unless Options.Autosave
// or Options.MaxUnsaved is set, and retries hardly pause unless Options.Retry says otherwise.
package custodytest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/custody/custody"
	"github.com/custody/custody/sqlite"
)

// Open returns a store on an empty database. Both go when the test ends.
func Open(t testing.TB) *custody.Store {
	t.Helper()
	return NewCluster(t).Open(custody.Options{}).Store
}

// Cluster is a database that several servers share. It is safe for concurrent use, and so are its servers.
type Cluster struct {
	t           testing.TB
	db          custody.Database
	opened      atomic.Int64
	connections sync.Map // *connection by holder ID
}

// NewCluster returns a cluster on an empty SQLite file, which is removed when the test ends.
func NewCluster(t testing.TB) *Cluster {
	return NewClusterOn(t, sqlite.File(filepath.Join(t.TempDir(), "custody.db")))
}

// NewClusterOn returns a cluster on a database of the caller's. What the test stores there stays.
func NewClusterOn(t testing.TB, db custody.Database) *Cluster {
	t.Helper()
	if db == nil {
		t.Fatal("custodytest: the database is nil; use NewCluster, sqlite.File or postgres.URL")
	}
	return &Cluster{t: t, db: db}
}

// Server is a store whose connection to the database the test controls.
type Server struct {
	*custody.Store
	conn *connection
}

// Open starts a server, which is restored and closed when the test ends. Unless the options say otherwise,
// servers are named server-1, server-2 and so on, and log to the test's output.
func (c *Cluster) Open(o custody.Options) *Server {
	c.t.Helper()
	o.Server = cmp.Or(o.Server, fmt.Sprint("server-", c.opened.Add(1)))
	o.Logger = cmp.Or(o.Logger, slog.New(slog.NewTextHandler(c.t.Output(), nil)).With("server", o.Server))
	o.Autosave = cmp.Or(o.Autosave, 365*24*time.Hour)
	o.Retry.MinDelay = cmp.Or(o.Retry.MinDelay, 10*time.Microsecond)
	o.Retry.MaxDelay = cmp.Or(o.Retry.MaxDelay, 200*time.Microsecond)

	conn := newConnection(c)
	store, err := conn.open(o)
	if err != nil {
		c.t.Fatalf("custodytest: %v", err)
	}
	c.t.Cleanup(func() {
		if conn.loss.Swap(nil) != nil {
			c.t.Errorf("custodytest: %s was to lose a reply, but committed nothing afterwards", o.Server)
		}
		if conn.isClosed() {
			return // the test has had the result of Close
		}
		conn.restore()
		if err := store.Close(); err != nil && !errors.Is(err, custody.ErrLost) {
			c.t.Errorf("custodytest: closing %s: %v", o.Server, err)
		}
	})
	return &Server{Store: store, conn: conn}
}

// CutOff makes the database unreachable for this server until Restore. Its open transactions are lost, calls that need
// the database return custody.ErrUnavailable, and its sessions carry on in memory. It keeps its records until Expire.
func (s *Server) CutOff() {
	s.conn.cut()
	s.conn.awaitIdle()
}

// Expire lets the other servers take this one's records at once, without a handoff, until Restore.
// After CutOff and Expire, the server looks to the others as if it had crashed.
func (s *Server) Expire() { s.conn.expired.Store(true) }

// Restore undoes CutOff and Expire. When it returns, the server knows the outcome of each commit,
// and each session that was taken meanwhile has ended with custody.ErrLost.
func (s *Server) Restore() { s.conn.restore() }

// LoseNextReply lets this server's next commit land and drops the database's reply. The store then reads its receipt,
// so the call still succeeds. The test fails if no commit follows; a Write with custody.Autocommit is not one.
func (s *Server) LoseNextReply() { s.conn.loss.Store(new(func() {})) }

// LoseNextOutcome is LoseNextReply, but at that commit it also cuts the server off and cancels the context that it
// returns. A call under that context commits, and returns custody.ErrOutcomeUnknown.
func (s *Server) LoseNextOutcome(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	s.conn.loss.Store(new(func() {
		s.conn.cut()
		cancel()
	}))
	return ctx
}
