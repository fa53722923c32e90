package txn

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/custody/custody/internal/batch"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// Tx is one attempt at a transaction. Its methods may be called only under Join or Do.
type Tx struct {
	ctx    context.Context // the outermost caller's
	runner *Runner
	*plan
	use    use
	failed error // once set, the attempt cannot commit

	guards          []Guard
	unguarded       []Guard // key locks that it gave up waiting for
	watchdog        watchdog
	secured         bool // guards is what the attempt has, and the watchdog cannot change that
	highest         record.Key
	members         []member
	records         map[record.Key]*Record
	addressees      map[record.Key]record.Head // records that it has looked at only for their mail
	alerts          []engine.Alert
	recipients      []int64 // holders that it may leave signals for
	leading, riding *convoy
	database
}

// Member is a session's part in one attempt.
type Member interface {
	// Keep returns a function that undoes whatever is staged after this call.
	Keep() (restore func(), err error)
	// Reset undoes everything staged.
	Reset()
	// Head returns the head of the record, marked as deleted if the transaction deletes it.
	Head() record.Head
	// Encode works out what has changed. It is the last method to call the game's code, and leaves the session alone.
	Encode() error
	// Stage returns the op that commits the session, or checks it if it has nothing to save.
	Stage() (engine.Op, error)
	// Verify ends the session, and returns why, unless it still has the record whose head this is.
	Verify(record.Head) error
	// Doubt makes the session refuse calls until it is unlocked.
	Doubt()
	// Settle publishes what was staged if err is nil, and ends the session if the outcome will never be known.
	Settle(err error)
}

type member struct {
	Member
	guard Guard
}

func (r *Runner) newTx(ctx context.Context, p *plan) *Tx {
	t := &Tx{ctx: ctx, runner: r, plan: p}
	t.use.idle.L, t.use.busy = &t.use.mu, true
	return t
}

// Member returns the session's part in this attempt. On first use it takes the guard and calls join.
func (t *Tx) Member(ctx context.Context, g Guard, join func() Member) (Member, error) {
	for _, m := range t.members {
		if m.guard == g {
			return m.Member, nil
		}
	}
	if err := t.hasRoom(); err != nil {
		return nil, err
	}
	if err := t.take(ctx, g); err != nil {
		return nil, err
	}
	m := join()
	t.members = append(t.members, member{m, g})
	return m, nil
}

func (t *Tx) hasRoom() error {
	if len(t.members)+len(t.records) >= record.MaxTxRecords {
		return fault.New(fault.Invalid, "a Tx may use at most %d records, sessions and letters", record.MaxTxRecords)
	}
	return nil
}

// fail notes an error that the function must not be able to swallow, and returns it.
func (t *Tx) fail(err error) error {
	if t.failed == nil && fault.Transient(err) {
		t.failed = err
	}
	return err
}

// attempt runs the function once and commits. It returns errRestart, batch.ErrStale or a transient fault to be run again.
func (t *Tx) attempt(ctx context.Context, fn func(context.Context, *Tx) error) error {
	inDoubt := false
	defer func() {
		_ = t.secure()
		_ = t.rollback()
		if !inDoubt {
			t.unlock()
		}
	}()
	if err := t.prepare(ctx); err != nil {
		return err
	}
	err := t.call(ctx, func(ctx context.Context) error { return fn(ctx, t) })
	if t.rehearse && t.failed == nil && !fault.Transient(err) {
		t.rehearse = false
		return cmp.Or(t.secure(), error(errRestart))
	}
	if err == nil && t.failed == nil {
		err = t.encode()
	}
	if stalled := t.secure(); stalled != nil {
		return stalled
	}
	var g engine.Group
	if err == nil && t.failed == nil {
		g, err = t.stage()
	}
	switch {
	case t.kind == single:
		return t.explainSingle(ctx, err)
	case err != nil || t.failed != nil:
		return t.explain(ctx, err)
	case t.kind == reading:
		return nil
	}
	err = t.conclude(ctx, g)
	if inDoubt = err != nil && fault.CodeOf(err) == fault.OutcomeUnknown; err == nil {
		for _, m := range t.members {
			m.Settle(nil)
		}
	}
	return err
}

// conclude commits what was staged, or validates it if there is nothing to commit.
func (t *Tx) conclude(ctx context.Context, g engine.Group) error {
	rode, err := t.ride(ctx, g)
	switch {
	case rode || err != nil:
	case t.needsCommit(g):
		err = t.commit(ctx, g)
	default:
		return t.confirmReads(ctx, true)
	}
	if errors.Is(err, batch.ErrStale) && len(t.members) > 0 {
		return cmp.Or(t.validate(ctx, true), err)
	}
	return err
}

// prepare takes what the plan says to take first.
func (t *Tx) prepare(ctx context.Context) error {
	for _, g := range t.first {
		// If a session has ended, the function hears of it when it asks for the session.
		switch err := g.Acquire(ctx, true); {
		case err == nil:
			if err := t.hold(g); err != nil {
				return err
			}
		case err == errGoOn: //nolint:errorlint // Acquire returns it bare
			t.unguarded = append(t.unguarded, g)
		case ctx.Err() != nil || fault.CodeOf(err) == fault.Busy:
			return record.About(err, g.Key())
		}
	}
	if len(t.lockKeys) > 0 {
		if !t.mayRide() {
			return t.lock(ctx, t.lockKeys)
		}
		t.late = true // until it boards
	}
	if t.beginFirst {
		return t.begin(ctx, true)
	}
	return nil
}

// lock keeps other servers from the records at keys until the attempt ends.
func (t *Tx) lock(ctx context.Context, keys []record.Key) error {
	if err := t.begin(ctx, t.usesSQL); err != nil {
		return err
	}
	_, err := t.runner.core.Lock(ctx, t.db, keys, engine.Exclusive)
	if err != nil {
		t.failed = err
	}
	return err
}

// encode runs the game's marshalers and Validate on what the function has changed.
func (t *Tx) encode() error {
	for _, m := range t.members {
		if err := m.Encode(); err != nil {
			return record.About(err, m.guard.Key())
		}
	}
	for _, r := range t.records {
		if err := r.Flush(); err != nil {
			return err
		}
	}
	return nil
}

// stage gathers the group to commit.
func (t *Tx) stage() (engine.Group, error) {
	g := engine.Group{Ops: make([]engine.Op, 0, len(t.members)+len(t.records)), Alerts: t.alerts}
	for _, m := range t.members {
		op, err := m.Stage()
		if err != nil {
			return g, record.About(err, m.guard.Key())
		}
		g.Ops = append(g.Ops, op)
	}
	for _, r := range t.records {
		t.endLastLease(r)
		op := r.op()
		if op.Mode == engine.Check && slices.ContainsFunc(g.Ops[:len(t.members)], func(m engine.Op) bool {
			return m.Key == op.Key && m.Version == op.Version && m.Token == op.Token
		}) {
			continue // a session's op has the same condition
		}
		if g.Ops = append(g.Ops, op); op.Mode != engine.Check && r.stored.Holder != 0 {
			g.Alerts, t.recipients = append(g.Alerts, core.Evict(r.Key)), append(t.recipients, r.stored.Holder)
		}
	}
	core.SortOps(g.Ops)
	size := 0
	for i := range g.Ops {
		size += record.Size(g.Ops[i].Parts)
	}
	if size > record.MaxTxSize {
		return g, fault.New(fault.Invalid, "the Tx would write %d bytes; the limit is %d", size, record.MaxTxSize)
	}
	return g, nil
}

// needsCommit reports false if reading the heads again is enough to show that the transaction saw one moment.
func (t *Tx) needsCommit(g engine.Group) bool {
	writes := slices.ContainsFunc(g.Ops, func(op engine.Op) bool { return op.Mode != engine.Check })
	// Across shards, only a lock shows a commit that has reached one node and not yet another.
	return writes || t.db != nil || t.runner.core.Traits.Sharded && len(g.Ops) > 0
}

func (t *Tx) commit(ctx context.Context, g engine.Group) (err error) {
	g = t.lead(g)
	for i := 1; i < len(g.Ops); i++ {
		if g.Ops[i].Key == g.Ops[i-1].Key {
			err = batch.ErrStale // a session, and the same record by another way: the session has lost it
		}
	}
	switch {
	case err != nil:
	case t.writer != nil:
		err = t.writer.Commit(ctx, g, (*watcher)(t))
	case t.leading != nil && len(g.Ops) > 1: // one member's locked record must not keep the others waiting
		err = t.runner.core.Writer.TryCommit(ctx, g, (*watcher)(t))
	default:
		err = t.runner.core.Writer.Commit(ctx, g, (*watcher)(t))
	}
	if err == nil {
		t.announce()
	}
	if t.leading != nil && fault.CodeOf(err) != fault.OutcomeUnknown {
		t.leading.finish(err)
		return t.rerunAfter(t.leading)
	}
	return err
}

// announce wakes the holders that the commit left signals for.
func (t *Tx) announce() {
	for _, holder := range t.recipients {
		t.runner.core.Announce(holder)
	}
	// An alert finds the holder in the transaction's snapshot, which under the game's SQL may be old.
	if t.usesSQL && len(t.alerts) > 0 {
		t.runner.core.AlertAgain(t.alerts)
	}
}

// watcher finishes an attempt whose caller left before the outcome was known.
type watcher Tx

func (w *watcher) Doubt() {
	for _, m := range w.members {
		m.Doubt()
	}
	if w.leading != nil && w.ctx.Err() == nil { // a leader that merely stopped waiting puts no rider in doubt
		w.leading.doubt()
	}
}

func (w *watcher) Settle(err error) {
	for _, m := range w.members {
		m.Settle(err)
	}
	if w.leading != nil {
		w.leading.finish(err)
	}
	(*Tx)(w).unlock()
}

// validate reads the heads again. It returns fault.Lost for a displaced session, or batch.ErrStale for a changed record.
func (t *Tx) validate(ctx context.Context, sessions bool) error {
	members := t.members
	if !sessions {
		members = nil
	}
	queries := make([]engine.Query, 0, len(members)+len(t.records))
	for _, m := range members {
		queries = append(queries, engine.Query{Key: m.guard.Key()})
	}
	for key, r := range t.records {
		if !r.fresh {
			queries = append(queries, engine.Query{Key: key})
		}
	}
	if len(queries) == 0 {
		return nil
	}
	now, err := t.runner.core.Loader.Load(ctx, queries...)
	if err != nil {
		return err
	}
	for i, m := range members {
		if lost := m.Verify(now[i].Head); lost != nil && err == nil {
			err = lost
		}
	}
	for _, r := range now[len(members):] {
		if err == nil && !r.Same(t.records[r.Key].stored.Head) {
			err = batch.ErrStale
		}
	}
	return err
}

// explain returns the result of an attempt that failed before its commit. err is the function's, and may be nil.
func (t *Tx) explain(ctx context.Context, err error) error {
	if t.failed != nil {
		return t.failed
	}
	err = t.classify(ctx, err)
	if fault.Transient(err) || ctx.Err() != nil || fault.CodeOf(err) == fault.Lost {
		return err
	}
	// The function may have failed only because it read records at different moments.
	stale := t.alight(ctx)
	switch {
	case stale != nil:
	case t.runner.core.Replicated() && mayMeanDone(err):
		stale = t.confirmReads(ctx, false)
	case !t.Own:
		stale = t.validate(ctx, false)
	}
	if stale != nil {
		return stale
	}
	return t.lose(ctx, err)
}
