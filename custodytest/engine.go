package custodytest

import (
	"context"
	"errors"
	"slices"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

var errReplyLost = errors.New("the test has dropped the reply")

func (l *link) Open(ctx context.Context, c engine.Config) (_ engine.Engine, err error) {
	if l.Engine, err = l.cluster.db.Open(ctx, c); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *link) Close() error {
	l.expired.Store(true) // a server that closes while it is cut off leaves its row behind
	l.update(func() { l.closed = true })
	return l.Engine.Close()
}

func (l *link) Traits() engine.Traits {
	traits := l.Engine.Traits()
	traits.Rehearse = true
	traits.Misused = func(err error) { l.cluster.t.Errorf("custodytest: %v", err) }
	traits.Resolved = func() { l.update(func() { l.doubts = max(l.doubts-1, 0) }) } // a reply can be lost for real too
	return traits
}

func (l *link) Beat(ctx context.Context, b engine.Beat) (engine.Pulse, error) {
	if l.holder.CompareAndSwap(0, b.Holder) {
		l.cluster.links.Store(b.Holder, l)
	}
	return l.Engine.Beat(ctx, b)
}

// Holders shows the cluster's leases as the test has set them. Their rows, and so their receipts, stay as they are.
func (l *link) Holders(ctx context.Context, ids ...int64) ([]engine.Holder, error) {
	holders, err := ask(l, func() ([]engine.Holder, error) { return l.Engine.Holders(ctx, ids...) })
	for i, h := range holders {
		if other, ok := l.cluster.links.Load(h.ID); ok {
			holders[i].Expired, holders[i].Age = other.(*link).expired.Load(), 0
		}
	}
	return holders, err
}

func (l *link) Apply(ctx context.Context, b engine.Batch) ([]engine.Verdict, error) {
	return ask(l, func() ([]engine.Verdict, error) {
		verdicts, err := l.Engine.Apply(ctx, b)
		if err == nil && slices.Contains(verdicts, engine.Applied) {
			err = l.reply()
		}
		return verdicts, err
	})
}

func (l *link) Listen(ctx context.Context, wake func(topic int64)) error {
	l.update(func() { l.wake = wake })
	return l.Engine.Listen(ctx, wake)
}

func (l *link) Signals(ctx context.Context, holder int64, limit int) ([]engine.Signal, error) {
	l.update(func() { l.polls++ })
	return ask(l, func() ([]engine.Signal, error) { return l.Engine.Signals(ctx, holder, limit) })
}

func (l *link) Load(ctx context.Context, queries []engine.Query) ([]record.Record, error) {
	return ask(l, func() ([]record.Record, error) { return l.Engine.Load(ctx, queries) })
}

func (l *link) Scan(ctx context.Context, r engine.Range) (engine.Page, error) {
	return ask(l, func() (engine.Page, error) { return l.Engine.Scan(ctx, r) })
}

func (l *link) Resolve(ctx context.Context, lane engine.Lane, seq int64) (committed bool, refused []int, err error) {
	err = l.send(func() error {
		committed, refused, err = l.Engine.Resolve(ctx, lane, seq)
		return err
	})
	return committed, refused, err
}

func (l *link) OpenLane(ctx context.Context, lane engine.Lane, holder int64) error {
	return l.send(func() error { return l.Engine.OpenLane(ctx, lane, holder) })
}

func (l *link) Retire(ctx context.Context, holder int64) error {
	return l.send(func() error { return l.Engine.Retire(ctx, holder) })
}

func (l *link) Post(ctx context.Context, s engine.Signal) error {
	return l.send(func() error { return l.Engine.Post(ctx, s) })
}

func (l *link) Dismiss(ctx context.Context, signals []engine.Signal) error {
	return l.send(func() error { return l.Engine.Dismiss(ctx, signals) })
}

// Sweep does nothing: it goes by the clock, and could take the receipts of a server that a debugger has paused.
func (l *link) Sweep(context.Context, int64) error { return nil }
