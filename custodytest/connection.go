package custodytest

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/custody/custody/internal/testing/faulty"
)

// connection is the state of one server's way to the database.
// Heartbeats pass a cut, so that neither the lease nor the store's return to health waits for a timer.
type connection struct {
	cluster *Cluster
	holder  atomic.Int64
	expired atomic.Bool
	loss    atomic.Pointer[func()] // if set, the next commit calls it and loses its reply

	mu      sync.Mutex
	changed sync.Cond
	up      context.Context // ends with a cut
	sever   context.CancelFunc
	calls   int // in flight
	polls   int // for signals, begun so far
	doubts  int // lost replies that the store has not settled
	wake    func(topic int64)
	closed  bool
}

func newConnection(c *Cluster) *connection {
	conn := &connection{cluster: c}
	conn.changed.L = &conn.mu
	conn.up, conn.sever = context.WithCancel(context.Background())
	return conn
}

// update changes the connection's state and wakes whoever waits for it.
func (conn *connection) update(change func()) {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	change()
	conn.changed.Broadcast()
}

func (conn *connection) cut() { conn.update(func() { conn.sever() }) }

func (conn *connection) awaitIdle() {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	for conn.calls > 0 && conn.up.Err() != nil {
		conn.changed.Wait()
	}
}

func (conn *connection) isClosed() bool {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	return conn.closed
}

func (conn *connection) restore() {
	conn.expired.Store(false)
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if conn.up.Err() != nil {
		conn.up, conn.sever = context.WithCancel(context.Background())
	}
	for conn.doubts > 0 && conn.up.Err() == nil && !conn.closed {
		conn.changed.Wait()
	}
	// When a second poll begins, the store has obeyed what the first one found.
	for done := conn.polls + 2; conn.polls < done && !conn.closed; conn.changed.Wait() {
		if conn.wake != nil {
			conn.wake(conn.holder.Load())
		}
	}
}

// current returns a context that ends when the connection is next cut, or has ended if it is cut now.
func (conn *connection) current() (up context.Context) {
	conn.update(func() { up = conn.up })
	return up
}

// send makes a round trip, unless the connection is cut.
func (conn *connection) send(call func() error) error {
	conn.update(func() { conn.calls++ })
	defer conn.update(func() { conn.calls-- })
	if conn.current().Err() != nil {
		return faulty.CutOff()
	}
	return call()
}

// reply returns the error, if any, that takes the place of a commit's reply.
func (conn *connection) reply() error {
	lose := conn.loss.Swap(nil)
	if lose == nil {
		return nil
	}
	conn.update(func() { conn.doubts++ })
	(*lose)()
	return faulty.ReplyLost()
}
