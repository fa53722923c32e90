package custodytest

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

// link is one server's connection: first the Database that it opens, and then the Engine that it uses.
// Heartbeats pass a cut, so that neither the lease nor the store's return to health waits for a timer.
type link struct {
	engine.Engine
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

func newLink(c *Cluster) *link {
	l := &link{cluster: c}
	l.changed.L = &l.mu
	l.up, l.sever = context.WithCancel(context.Background())
	return l
}

func errCutOff() error { return fault.New(fault.Unavailable, "the test has cut this server off") }

// update changes the link's state and wakes whoever waits for it.
func (l *link) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	l.changed.Broadcast()
}

func (l *link) cut() { l.update(func() { l.sever() }) }

func (l *link) awaitIdle() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.calls > 0 && l.up.Err() != nil {
		l.changed.Wait()
	}
}

func (l *link) isClosed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.closed
}

func (l *link) restore() {
	l.expired.Store(false)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.up.Err() != nil {
		l.up, l.sever = context.WithCancel(context.Background())
	}
	for l.doubts > 0 && l.up.Err() == nil && !l.closed {
		l.changed.Wait()
	}
	// When a second poll begins, the store has obeyed what the first one found.
	for done := l.polls + 2; l.polls < done && !l.closed; l.changed.Wait() {
		if l.wake != nil {
			l.wake(l.holder.Load())
		}
	}
}

// connection returns a context that ends when the link is next cut, or has ended if it is cut now.
func (l *link) connection() (up context.Context) {
	l.update(func() { up = l.up })
	return up
}

// send makes a round trip, unless the link is cut.
func (l *link) send(call func() error) error {
	l.update(func() { l.calls++ })
	defer l.update(func() { l.calls-- })
	if l.connection().Err() != nil {
		return errCutOff()
	}
	return call()
}

// ask is send for a round trip that has a result.
func ask[R any](l *link, call func() (R, error)) (result R, err error) {
	err = l.send(func() error {
		result, err = call()
		return err
	})
	return result, err
}

// reply returns the error, if any, that takes the place of a commit's reply.
func (l *link) reply() error {
	lose := l.loss.Swap(nil)
	if lose == nil {
		return nil
	}
	l.update(func() { l.doubts++ })
	(*lose)()
	return fault.Wrap(fault.OutcomeUnknown, errReplyLost, "")
}
