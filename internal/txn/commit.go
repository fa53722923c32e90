package txn

import (
	"cmp"
	"context"
	"errors"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

// encode runs the game's marshalers, Validate and Assets on what the function has changed.
func (t *Tx) encode() error {
	for _, m := range t.members {
		if err := m.Encode(); err != nil {
			return record.About(err, m.latch.Key())
		}
	}
	for _, r := range t.records {
		if err := r.Flush(); err != nil {
			return err
		}
	}
	return t.balance()
}

// stage gathers the change to commit.
func (t *Tx) stage(ctx context.Context) error {
	if err := t.seal(ctx); err != nil {
		return err
	}
	steps := make([]write.Step, 0, len(t.members)+len(t.records))
	for _, m := range t.members {
		step, err := m.Stage()
		if err != nil {
			return record.About(err, m.latch.Key())
		}
		steps = append(steps, step)
	}
	for _, r := range t.records {
		t.endLastLease(r)
		steps = append(steps, r.step())
	}
	t.change = write.Change{Steps: steps, Cause: write.Cause{Name: t.Name, Server: t.Server, SQL: t.sqlWrote(steps), Assets: t.assets}}
	t.change.Addressees = t.addressees
	return nil
}

// conclude commits what was staged, or validates it if there is nothing to commit.
func (t *Tx) conclude(ctx context.Context) error {
	joined, err := t.follow(ctx)
	switch {
	case joined || err != nil:
	case t.needsCommit():
		err = t.commit(ctx)
	default:
		return t.confirmReads(ctx, true)
	}
	if errors.Is(err, write.ErrStale) && len(t.members) > 0 {
		return cmp.Or(t.validate(ctx, true), err)
	}
	return err
}

// needsCommit reports false if reading the heads again is enough to show that the transaction saw one moment.
func (t *Tx) needsCommit() bool {
	steps := t.change.Steps
	for i := range steps {
		if steps[i].Writes() {
			return true
		}
	}
	// Across shards, only a lock shows a commit that has reached one node and not yet another.
	return t.db != nil || t.runner.core.Traits.Sharded() && len(steps) > 0
}

func (t *Tx) commit(ctx context.Context) error {
	request := write.Request{Changes: t.lead(), Watcher: (*watcher)(t), In: t.writer, Accepted: t.Accepted}
	// One transaction's locked record must not keep those that share its commit waiting.
	request.NoWait = t.leading != nil && len(t.leading.keys) > 0
	err := t.runner.core.Commit(ctx, request)
	if t.leading != nil && fault.CodeOf(err) != fault.OutcomeUnknown {
		t.leading.finish(err)
		return t.rerunAfter(t.leading)
	}
	return err
}

// watcher finishes an attempt whose caller left before the outcome was known.
type watcher Tx

func (w *watcher) Doubt() {
	for _, m := range w.members {
		m.Doubt()
	}
	if w.leading != nil && w.ctx.Err() == nil { // a leader that merely stopped waiting puts no follower in doubt
		w.leading.doubt()
	}
}

func (w *watcher) Settle(err error) {
	(*Tx)(w).settleMembers(err)
	if w.leading != nil {
		w.leading.finish(err)
	}
	(*Tx)(w).unlock()
}
