package conformance

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// link lies between one store and the real engine, and fails on demand.
type link struct {
	db engine.Database

	down  atomic.Bool // cuts the store off: every call fails, except statements in a transaction that has begun
	mute  atomic.Bool // fails heartbeats only
	deaf  atomic.Bool // drops notifications, so that the store has to poll
	blind atomic.Bool // hides signals: the store hears of no claimant, takeover or letter
	vague atomic.Bool // fails every attempt to learn the outcome of a commit

	poison atomic.Pointer[record.Key] // fails every batch that names this key, as the database would for a bad row

	commits atomic.Int64 // calls of Apply and Commit
	parts   atomic.Int64 // sent in them
	scanned atomic.Int64 // records that scans have returned
	loads   atomic.Int64 // records asked for
	begins  atomic.Int64
	beats   atomic.Int64 // that were stored
	missed  atomic.Int64 // beats that were not
	polls   atomic.Int64 // answered requests for signals
	holder  atomic.Int64 // the store's ID as a holder

	mu    sync.Mutex
	armed []*trap
	all   []*trap
}

// mishap is what a trap does to the call that it catches.
type mishap uint8

const (
	holdCommit  mishap = iota // the commit is sent on release
	holdReply                 // the commit is sent, and its reply delivered on release
	loseReply                 // the commit is sent, and its outcome reported as unknown
	loseCommit                // the commit is not sent, and its outcome reported as unknown
	refuse                    // the commit is not sent, and reported as a transient fault
	delayCommit               // as loseCommit, but it reaches the database on release; for commits without SQL only
	holdLoad                  // a load is answered by the database, and the answer delivered on release
)

// trap strikes once.
type trap struct {
	mishap  mishap
	key     record.Key
	caught  chan struct{} // closed when it has struck, and a commit that is sent at once has been answered
	landed  chan error    // receives the database's answer to a delayed commit
	open    chan struct{}
	release func()
}

// trap arms a mishap for the next commit or load that names key, such as "player/alice", or for any if key is empty.
func (l *link) trap(m mishap, key record.Key) *trap {
	t := &trap{mishap: m, key: key, caught: make(chan struct{}), landed: make(chan error, 1), open: make(chan struct{})}
	t.release = sync.OnceFunc(func() { close(t.open) })
	l.mu.Lock()
	defer l.mu.Unlock()
	l.armed, l.all = append(l.armed, t), append(l.all, t)
	return t
}

// traps returns every trap that was ever armed.
func (l *link) traps() []*trap {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.all)
}

// heal ends every fault.
func (l *link) heal() {
	for _, broken := range []*atomic.Bool{&l.down, &l.mute, &l.deaf, &l.blind, &l.vague} {
		broken.Store(false)
	}
	l.poison.Store(nil)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, t := range l.all {
		t.release()
	}
	l.armed = nil
}

// spring disarms and returns the oldest trap for a call, if there is one.
func (l *link) spring(load bool, names func(record.Key) bool) *trap {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, t := range l.armed {
		if (t.mishap == holdLoad) == load && (t.key == "" || names(t.key)) {
			l.armed = slices.Delete(l.armed, i, i+1)
			return t
		}
	}
	return nil
}

func (t *trap) hold() {
	close(t.caught)
	<-t.open
}

func errCut() error  { return fault.New(fault.Unavailable, "the link is down") }
func errLost() error { return fault.New(fault.OutcomeUnknown, "the link broke during a commit") }

// pass makes a call unless the link is down.
func pass[V any](l *link, call func() (V, error)) (v V, err error) {
	if l.down.Load() {
		return v, errCut()
	}
	return call()
}

// carry takes a commit over the link. drop is called in place of send if the commit never arrives.
func carry[V any](ctx context.Context, l *link, b engine.Batch, send func(context.Context, engine.Batch) (V, error), drop func()) (v V, err error) {
	l.commits.Add(1)
	if l.down.Load() {
		drop()
		return v, errCut()
	}
	var keys []record.Key
	for _, g := range b.Groups {
		for _, op := range g.Ops {
			keys = append(keys, op.Key)
			l.parts.Add(int64(len(op.Parts)))
		}
	}
	if bad := l.poison.Load(); bad != nil && slices.Contains(keys, *bad) {
		drop()
		return v, fault.New(fault.Database, "a row was refused")
	}
	t := l.spring(false, func(key record.Key) bool { return slices.Contains(keys, key) })
	if t == nil {
		return send(ctx, b)
	}
	switch t.mishap {
	case holdCommit:
		t.hold()
		return send(context.WithoutCancel(ctx), b)
	case holdReply:
		defer t.hold()
		return send(ctx, b)
	case loseReply:
		_, _ = send(ctx, b)
	case delayCommit:
		b.Groups = slices.Clone(b.Groups)
		go func() {
			<-t.open
			t.landed <- errOf(send(context.WithoutCancel(ctx), b))
		}()
	default:
		drop()
	}
	close(t.caught)
	if t.mishap == refuse {
		return v, errCut()
	}
	return v, errLost()
}

func (l *link) Open(ctx context.Context, c engine.Config) (engine.Engine, error) {
	e, err := l.db.Open(ctx, c)
	if err != nil {
		return nil, err
	}
	return linked{e, l}, nil
}

// linked is an engine as seen over a link.
type linked struct {
	engine.Engine
	l *link
}

func (e linked) Apply(ctx context.Context, b engine.Batch) ([]engine.Verdict, error) {
	return carry(ctx, e.l, b, e.Engine.Apply, func() {})
}

func (e linked) Load(ctx context.Context, queries []engine.Query) ([]record.Record, error) {
	e.l.loads.Add(int64(len(queries)))
	return pass(e.l, func() ([]record.Record, error) {
		if t := e.l.spring(true, func(key record.Key) bool {
			return slices.ContainsFunc(queries, func(q engine.Query) bool { return q.Key == key })
		}); t != nil {
			defer t.hold()
		}
		return e.Engine.Load(ctx, queries)
	})
}

func (e linked) Scan(ctx context.Context, r engine.Range) (engine.Page, error) {
	page, err := pass(e.l, func() (engine.Page, error) { return e.Engine.Scan(ctx, r) })
	e.l.scanned.Add(int64(len(page.Records)))
	return page, err
}

func (e linked) OpenLane(ctx context.Context, lane engine.Lane, holder int64) error {
	if e.l.down.Load() {
		return errCut()
	}
	return e.Engine.OpenLane(ctx, lane, holder)
}

func (e linked) Resolve(ctx context.Context, lane engine.Lane, seq int64) (bool, []int, error) {
	if e.l.down.Load() || e.l.vague.Load() {
		return false, nil, errCut()
	}
	return e.Engine.Resolve(ctx, lane, seq)
}

func (e linked) Beat(ctx context.Context, b engine.Beat) (engine.Pulse, error) {
	if e.l.down.Load() || e.l.mute.Load() {
		e.l.missed.Add(1)
		return engine.Pulse{}, errCut()
	}
	e.l.holder.Store(b.Holder)
	pulse, err := e.Engine.Beat(ctx, b)
	if err == nil {
		e.l.beats.Add(1)
	}
	return pulse, err
}

func (e linked) Holders(ctx context.Context, ids ...int64) ([]engine.Holder, error) {
	return pass(e.l, func() ([]engine.Holder, error) { return e.Engine.Holders(ctx, ids...) })
}

func (e linked) Retire(ctx context.Context, holder int64) error {
	if e.l.down.Load() {
		return errCut()
	}
	return e.Engine.Retire(ctx, holder)
}

func (e linked) Post(ctx context.Context, s engine.Signal) error {
	if e.l.down.Load() {
		return errCut()
	}
	return e.Engine.Post(ctx, s)
}

func (e linked) Dismiss(ctx context.Context, signals []engine.Signal) error {
	if e.l.down.Load() {
		return errCut()
	}
	return e.Engine.Dismiss(ctx, signals)
}

func (e linked) Signals(ctx context.Context, holder int64, limit int) ([]engine.Signal, error) {
	signals, err := pass(e.l, func() ([]engine.Signal, error) { return e.Engine.Signals(ctx, holder, limit) })
	if err == nil {
		e.l.polls.Add(1)
	}
	if e.l.blind.Load() {
		signals = nil
	}
	return signals, err
}

func (e linked) Listen(ctx context.Context, wake func(int64)) error {
	return e.Engine.Listen(ctx, func(topic int64) {
		if !e.l.deaf.Load() && !e.l.down.Load() {
			wake(topic)
		}
	})
}

func (e linked) Begin(ctx context.Context, o engine.TxOptions) (engine.Tx, error) {
	e.l.begins.Add(1)
	tx, err := pass(e.l, func() (engine.Tx, error) { return e.Engine.Begin(ctx, o) })
	if err != nil {
		return nil, err
	}
	return linkedTx{tx, e.l}, nil
}

type linkedTx struct {
	engine.Tx
	l *link
}

func (tx linkedTx) Commit(ctx context.Context, b engine.Batch) (engine.Verdict, error) {
	return carry(ctx, tx.l, b, tx.Tx.Commit, func() { _ = tx.Rollback() })
}
