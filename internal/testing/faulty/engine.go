package faulty

import (
	"cmp"
	"context"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

// wrapper is the engine of a Database.
type wrapper struct {
	engine.Engine
	db Database
}

// intercept hands a call to the test. send leaves its result in result, which counts only if the call succeeds.
func intercept[R any](ctx context.Context, w *wrapper, c *Call, result *R, send func(context.Context) (R, error)) (R, error) {
	c.Send = func(ctx context.Context) (err error) {
		*result, err = send(ctx)
		return err
	}
	if err := w.db.Intercept(ctx, c); err != nil {
		var none R
		return none, err
	}
	return *result, nil
}

// call is intercept for a method whose arguments and results the test does not see.
func (w *wrapper) call(ctx context.Context, m Method, send func(context.Context) error) error {
	return w.db.Intercept(ctx, &Call{Method: m, Send: send})
}

func (w *wrapper) Traits() engine.Traits {
	traits := w.Engine.Traits()
	traits.Poll = cmp.Or(w.db.Poll, traits.Poll)
	return traits
}

func (w *wrapper) Load(ctx context.Context, queries []engine.Query) ([]record.Record, error) {
	c := &Call{Method: Load, Queries: queries}
	return intercept(ctx, w, c, new([]record.Record), func(ctx context.Context) ([]record.Record, error) {
		return w.Engine.Load(ctx, c.Queries)
	})
}

func (w *wrapper) Scan(ctx context.Context, r engine.Range) (engine.Page, error) {
	c := &Call{Method: Scan}
	return intercept(ctx, w, c, &c.Page, func(ctx context.Context) (engine.Page, error) { return w.Engine.Scan(ctx, r) })
}

func (w *wrapper) Seek(ctx context.Context, seeks ...engine.Seek) ([]engine.Found, error) {
	c := &Call{Method: Seek}
	return intercept(ctx, w, c, &c.Found, func(ctx context.Context) ([]engine.Found, error) { return w.Engine.Seek(ctx, seeks...) })
}

func (w *wrapper) Apply(ctx context.Context, b engine.Batch) ([]engine.Verdict, error) {
	c := &Call{Method: Apply, Batch: b}
	return intercept(ctx, w, c, &c.Verdicts, func(ctx context.Context) ([]engine.Verdict, error) {
		return w.Engine.Apply(ctx, c.Batch)
	})
}

func (w *wrapper) OpenLane(ctx context.Context, lane engine.Lane, holder int64) error {
	return w.call(ctx, OpenLane, func(ctx context.Context) error { return w.Engine.OpenLane(ctx, lane, holder) })
}

func (w *wrapper) Resolve(ctx context.Context, lane engine.Lane, seq int64) (committed bool, refused []int, err error) {
	err = w.call(ctx, Resolve, func(ctx context.Context) (err error) {
		committed, refused, err = w.Engine.Resolve(ctx, lane, seq)
		return err
	})
	return committed, refused, err
}

func (w *wrapper) Beat(ctx context.Context, b engine.Beat) (engine.Pulse, error) {
	c := &Call{Method: Beat, Beat: b}
	return intercept(ctx, w, c, new(engine.Pulse), func(ctx context.Context) (engine.Pulse, error) { return w.Engine.Beat(ctx, c.Beat) })
}

func (w *wrapper) Holders(ctx context.Context, ids ...int64) ([]engine.Holder, error) {
	c := &Call{Method: Holders}
	return intercept(ctx, w, c, &c.Holders, func(ctx context.Context) ([]engine.Holder, error) { return w.Engine.Holders(ctx, ids...) })
}

func (w *wrapper) Retire(ctx context.Context, holder int64) error {
	return w.call(ctx, Retire, func(ctx context.Context) error { return w.Engine.Retire(ctx, holder) })
}

func (w *wrapper) Sweep(ctx context.Context, leases int64) error {
	return w.call(ctx, Sweep, func(ctx context.Context) error { return w.Engine.Sweep(ctx, leases) })
}

func (w *wrapper) Post(ctx context.Context, s engine.Signal) error {
	return w.call(ctx, Post, func(ctx context.Context) error { return w.Engine.Post(ctx, s) })
}

func (w *wrapper) Signals(ctx context.Context, holder int64, limit int) ([]engine.Signal, error) {
	c := &Call{Method: Signals}
	return intercept(ctx, w, c, &c.Signals, func(ctx context.Context) ([]engine.Signal, error) {
		return w.Engine.Signals(ctx, holder, limit)
	})
}

func (w *wrapper) Dismiss(ctx context.Context, signals []engine.Signal) error {
	return w.call(ctx, Dismiss, func(ctx context.Context) error { return w.Engine.Dismiss(ctx, signals) })
}

func (w *wrapper) Listen(ctx context.Context, wake func(topic int64)) error {
	c := &Call{Method: Listen, Wake: wake}
	c.Send = func(ctx context.Context) error { return w.Engine.Listen(ctx, c.Wake) }
	return w.db.Intercept(ctx, c)
}

func (w *wrapper) Census(ctx context.Context) (engine.Census, error) {
	return intercept(ctx, w, &Call{Method: Census}, new(engine.Census), w.Engine.Census)
}

func (w *wrapper) Close() error {
	return w.call(context.Background(), Close, func(context.Context) error { return w.Engine.Close() })
}

func (w *wrapper) Begin(ctx context.Context, o engine.TxOptions) (engine.Tx, error) {
	return intercept(ctx, w, &Call{Method: Begin}, new(engine.Tx), func(ctx context.Context) (tx engine.Tx, err error) {
		if w.db.Connection == nil {
			tx, err = w.Engine.Begin(ctx, o)
		} else {
			tx, err = beginBreakable(ctx, w.db.Connection(), w.Engine, o)
		}
		return interceptedTx{tx, w}, err
	})
}

// interceptedTx is a transaction whose commit goes through Intercept.
type interceptedTx struct {
	engine.Tx
	w *wrapper
}

func (t interceptedTx) Commit(ctx context.Context, b engine.Batch) (engine.Verdict, error) {
	defer t.Rollback() //nolint:errcheck // it does nothing after a commit, and the commit's error says more
	c := &Call{Method: Commit, Batch: b}
	verdicts, err := intercept(ctx, t.w, c, &c.Verdicts, func(ctx context.Context) ([]engine.Verdict, error) {
		verdict, err := t.Tx.Commit(ctx, c.Batch)
		return []engine.Verdict{verdict}, err
	})
	if err != nil {
		return 0, err
	}
	return verdicts[0], nil
}
