package txn

import (
	"context"

	"github.com/custody/custody/internal/guard"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/history"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

// Tx is one attempt at a transaction. Its methods may be called only under Join or Do.
type Tx struct {
	ctx    context.Context // the outermost caller's
	runner *Runner
	*plan
	use    use
	failed error // once set, the attempt cannot commit

	latches            []Latch
	unlatched          []Latch // key locks that it gave up waiting for
	watchdog           watchdog
	secured            bool // latches is what the attempt has, and the watchdog cannot change that
	highest            record.Key
	members            []member
	records            map[record.Key]*Record
	addressees         write.Addressees    // records that it has looked at only for their mail
	declared           []guard.Declaration // its mints and burns
	assets             history.Assets      // what it moves, once it has balanced
	change             write.Change        // once it is staged: the steps of the members, in order, and then those of the records
	leading, following *sharedCommit
	afterCommit        map[any]func(context.Context)
	database
}

func (r *Runner) newTx(ctx context.Context, p *plan) *Tx {
	t := &Tx{ctx: ctx, runner: r, plan: p}
	t.use.idle.L, t.use.busy = &t.use.mu, true
	return t
}

func (t *Tx) hasRoom() error { return record.CheckTxRecords(len(t.members) + len(t.records) + 1) }

// fail notes an error that the function must not be able to swallow, and returns it.
func (t *Tx) fail(err error) error {
	if t.failed == nil && fault.Transient(err) {
		t.failed = err
	}
	return err
}

// attempt runs the function once and commits. It returns errRestart, write.ErrStale or a transient fault to be run again.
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
	if err == nil && t.failed == nil {
		err = t.encode()
	}
	if stalled := t.secure(); stalled != nil {
		return stalled
	}
	// Only a run that would commit is rehearsed: a second run must not succeed where a game's store would fail.
	if t.rehearse && err == nil && t.failed == nil {
		t.rehearse = false
		return errRestart
	}
	if err == nil && t.failed == nil {
		err = t.stage(ctx)
	}
	switch {
	case t.kind == single:
		return t.explainSingle(ctx, err)
	case err != nil || t.failed != nil:
		return t.explain(ctx, err)
	case t.kind == reading:
		return nil
	}
	err = t.conclude(ctx)
	if inDoubt = err != nil && fault.CodeOf(err) == fault.OutcomeUnknown; err == nil {
		t.settleMembers(nil)
	}
	return err
}
