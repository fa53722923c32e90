package postgres

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"

	"github.com/custody/custody/internal/fault"
)

// overrun lets a heartbeat that can get no other connection end a turn that would cost the lease.
// It cancels the statement and keeps the connection, whose place in a full database another server could take.
type overrun struct {
	after time.Duration // how long a turn is left alone

	mu    sync.Mutex // held while a cancellation is on its way, so that it cannot hit the next turn
	turns map[*pgconn.PgConn]turn
}

// turn is one caller's use of a connection.
type turn struct {
	due      time.Time // of the next cancellation
	canceled bool      // one has been sent
}

// during runs the work of a turn, and reports whether a cancellation was sent meanwhile.
func (o *overrun) during(conn *pgconn.PgConn, work func()) (canceled bool) {
	o.mu.Lock()
	if o.turns == nil {
		o.turns = map[*pgconn.PgConn]turn{}
	}
	o.turns[conn] = turn{due: time.Now().Add(o.after)}
	o.mu.Unlock()
	defer func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		canceled = o.turns[conn].canceled
		delete(o.turns, conn)
	}()
	work()
	return
}

// watch cancels overdue turns until ctx ends. It repeats itself, because PostgreSQL ignores a cancellation between two statements.
func (o *overrun) watch(ctx context.Context, every time.Duration) {
	for tick := time.Tick(every); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		if !o.mu.TryLock() { // another heartbeat is at it
			continue
		}
		for conn, t := range o.turns {
			if ctx.Err() != nil || !time.Now().After(t.due) {
				continue
			}
			o.turns[conn] = turn{due: time.Now().Add(every), canceled: true}
			// The turn cannot end meanwhile. A request that was left when ctx ended could still hit the next one.
			bounded, stop := context.WithTimeout(context.WithoutCancel(ctx), connectShare*every)
			_ = conn.CancelRequest(bounded) // a later tick tries again
			stop()
			break // one connection is enough
		}
		o.mu.Unlock()
	}
}

// canceler makes the end of a context cancel a statement that does not finish at once. The connection is closed,
// as pgx would have it, only if the database then stays silent for as long as connecting may take.
func (l *line) canceler(conn *pgconn.PgConn) ctxwatch.Handler {
	return &contextEnd{conn: conn, line: l}
}

// contextEnd cancels only on a connection that is known to be direct, and closes any other. To hang up on a cancel
// request, as it does at the deadline, crashes PgBouncer 1.18. pgx's own handler also hangs up when the statement
// ends first, and a request that is still on its way then hits the next statement.
type contextEnd struct {
	conn   *pgconn.PgConn
	line   *line
	settle func() // returns when no cancellation is on its way; nil if none was planned
}

func (e *contextEnd) HandleCancel(context.Context) {
	if s, ok := e.conn.CustomData()[connInfoKey].(*connInfo); !ok || s.pooled {
		_ = e.conn.Conn().SetDeadline(time.Now()) // if it is closed, the statement has ended too
		return
	}
	deadline, done := time.Now().Add(e.line.setUp), make(chan struct{})
	_ = e.conn.Conn().SetDeadline(deadline)
	request := time.AfterFunc(e.line.patience, func() {
		defer close(done)
		bounded, stop := context.WithDeadline(context.Background(), deadline)
		defer stop()
		_ = e.conn.CancelRequest(bounded) // the deadline ends the statement otherwise
	})
	e.settle = func() {
		if !request.Stop() {
			<-done
		}
	}
}

func (e *contextEnd) HandleUnwatchAfterCancel() {
	if e.settle != nil {
		e.settle()
		e.settle = nil
	}
	_ = e.conn.Conn().SetDeadline(time.Time{}) // if it is closed, nothing follows
}

// explainCancel names the cause in the fault of a turn to which a cancellation was sent.
func explainCancel(err error) error {
	if sqlState(err) != queryCanceled {
		return err
	}
	return fault.Wrap(fault.CodeOf(err), errors.Unwrap(err), "PostgreSQL has no connection to spare, and a heartbeat needed this one")
}
