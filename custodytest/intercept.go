package custodytest

import (
	"context"
	"slices"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/testhook"
	"github.com/custody/custody/internal/testing/faulty"
)

// open opens a store that reaches the cluster's database through conn.
func (conn *connection) open(o custody.Options) (*custody.Store, error) {
	// Not the test's context, which has ended if a clean-up function is the caller.
	ctx := testhook.With(context.Background(), testhook.Hooks{
		Rehearse: true,
		Misused:  func(err error) { conn.cluster.t.Errorf("custodytest: %v", err) },
		Resolved: func() { conn.update(func() { conn.doubts = max(conn.doubts-1, 0) }) }, // a reply can be lost for real too
	})
	return custody.Open(ctx, faulty.Database{Database: conn.cluster.db, Intercept: conn.intercept, Connection: conn.current}, o)
}

func (conn *connection) intercept(ctx context.Context, c *faulty.Call) error {
	send := func() error { return c.Send(ctx) }
	switch c.Method {
	case faulty.Close:
		conn.expired.Store(true) // a server that closes while it is cut off leaves its row behind
		conn.update(func() { conn.closed = true })
		return send()
	case faulty.Beat:
		if conn.holder.CompareAndSwap(0, c.Beat.Holder) {
			conn.cluster.connections.Store(c.Beat.Holder, conn)
		}
		return send()
	case faulty.Listen:
		conn.update(func() { conn.wake = c.Wake })
		return send()
	case faulty.Begin:
		return send() // it may wait for a lock, and a cut ends that wait by itself
	case faulty.Sweep:
		return nil // it goes by the clock, and could take the receipts of a server that a debugger has paused
	case faulty.Signals:
		conn.update(func() { conn.polls++ })
	}
	return conn.send(func() error {
		if err := send(); err != nil {
			return err
		}
		conn.cluster.showLeases(c.Holders)
		if slices.Contains(c.Verdicts, engine.Applied) {
			return conn.reply()
		}
		return nil
	})
}

// showLeases makes holders show their leases as the test has set them. Their rows, and so their receipts, stay as they are.
func (c *Cluster) showLeases(holders []engine.Holder) {
	for i, h := range holders {
		if conn, ok := c.connections.Load(h.ID); ok {
			holders[i].Expired, holders[i].Age = conn.(*connection).expired.Load(), 0
		}
	}
}
