package postgres

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/custody/custody/internal/fault"
)

// reclaimTries is how often the line asks for a place that it has freed. A backend keeps its place until it has exited.
const reclaimTries = 20

// reclaimer gets the line a place in a full database from this server's connections that the line cannot borrow.
// Without one the server would lose its lease, and its unsaved updates.
type reclaimer struct {
	from []*pgxpool.Pool
	// until is when the game's SQL may take a place again, if the line has got none before.
	until atomic.Pointer[time.Time]
	since atomic.Pointer[time.Time] // when the line was first refused
	after time.Duration             // how long the game's transactions are waited for

	mu   sync.Mutex   // held while sockets are closed, so that none has gone back to its pool
	busy map[*tx]bool // the game's transactions, and whether the socket of each has been closed
}

// enter lets cut close the socket of t, until leave.
func (r *reclaimer) enter(t *tx) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.busy == nil {
		r.busy = map[*tx]bool{}
	}
	r.busy[t] = false
}

// leave reports whether the socket of t has been closed.
func (r *reclaimer) leave(t *tx) (closed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	closed = r.busy[t]
	delete(r.busy, t)
	return closed
}

// cut closes the sockets of the game's transactions, and reports whether there are any.
func (r *reclaimer) cut() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for t := range r.busy {
		r.busy[t] = true
		_ = t.socket.Close() // it may be closed already
	}
	return len(r.busy) > 0
}

// served notes that the line has a connection.
func (r *reclaimer) served() {
	r.until.Store(nil)
	r.since.Store(nil)
}

// reclaim is for a line that the database has refused with cause. It closes idle connections now, and others on their return,
// or before that if the lease is at risk. A transaction takes that for a failure of the network.
func (l *line) reclaim(ctx context.Context, cause error) (*pgxpool.Conn, error) {
	r := &l.reclaimer
	r.until.Store(new(time.Now().Add(2 * l.setUp)))
	freed := false
	for _, p := range r.from {
		freed = freed || p.Stat().IdleConns() > 0
		p.Reset()
	}
	if now := time.Now(); !r.since.CompareAndSwap(nil, &now) && now.Sub(*r.since.Load()) > r.after {
		freed = r.cut() || freed
	}
	for try := 0; freed && try < reclaimTries && sqlState(cause) == tooManyConnections; try++ {
		time.Sleep(borrowPoll)
		var c *pgxpool.Conn
		if c, cause = l.pool.Acquire(ctx); cause == nil {
			return c, nil
		}
	}
	return nil, cause
}

// admit refuses the game's SQL while the line needs the next free place.
func (r *reclaimer) admit() error {
	if until := r.until.Load(); until != nil && time.Now().Before(*until) {
		return fault.New(fault.Unavailable, "PostgreSQL has no connection to spare, and saves and heartbeats need the next one")
	}
	return nil
}
