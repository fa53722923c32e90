package txn

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"slices"
	"strconv"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/retry"
)

func (t *Tx) savepoint(ctx context.Context, verb string, level int) error {
	return retry.Within(ctx, t.runner.core.Timeout(), func(ctx context.Context) error {
		_, err := t.db.ExecContext(ctx, verb+" custody_"+strconv.Itoa(level))
		return t.classify(ctx, err)
	})
}

// nest runs fn in a savepoint: if it fails or panics, what it staged and the SQL that it ran are undone.
func (r *Runner) nest(ctx context.Context, need kind, withSQL bool, fn func(context.Context, *Tx) error) (err error) {
	t, err := r.enter(ctx, need)
	if err != nil {
		return err
	}
	defer t.leave()
	if t.depth >= maxDepth {
		return fault.New(fault.Invalid, "transactions may nest at most %d deep", maxDepth)
	}
	if err := t.outsideNative(); err != nil {
		return err
	}
	if withSQL {
		if err := t.begin(ctx, true); err != nil {
			return err
		}
	}
	restore, err := t.keepRecords()
	if err != nil {
		return err
	}
	if t.db != nil {
		if err := t.savepoint(ctx, "SAVEPOINT", t.depth+1); err != nil {
			return t.abort(ctx, err)
		}
	}
	t.depth++
	kept := false
	defer func() {
		defer func() { t.depth-- }()
		if !kept {
			t.restore(func() {
				restore()
				err = t.undo(ctx, err)
			})
		}
	}()
	err = t.classify(ctx, t.call(ctx, func(ctx context.Context) error { return fn(ctx, t) }))
	if err == nil && t.failed == nil && t.db != nil {
		err = t.savepoint(ctx, "RELEASE SAVEPOINT", t.depth)
	}
	kept = err == nil && t.failed == nil
	return err
}

// restore returns to a savepoint. If a marshaler or a driver's tracer panics halfway, the attempt cannot commit.
func (t *Tx) restore(steps func()) {
	returned := false
	defer func() {
		if !returned {
			t.failed = fault.New(fault.Invalid, "a marshaler or a tracer panicked while a savepoint was being undone")
		}
	}()
	steps()
	returned = true
}

// undo rolls the database back to the innermost savepoint, after cause, and returns what the savepoint's caller gets.
func (t *Tx) undo(ctx context.Context, cause error) error {
	// Only the outermost transaction can retry.
	if _ = t.fail(cause); t.failed != nil {
		return t.failed
	}
	if t.db == nil {
		return cause
	}
	for _, verb := range []string{"ROLLBACK TO SAVEPOINT", "RELEASE SAVEPOINT"} {
		if err := t.savepoint(t.ctx, verb, t.depth); err != nil {
			return t.abort(ctx, cmp.Or(cause, err))
		}
	}
	return cause
}

// abort fails the whole attempt, because a savepoint could not be set or returned to after cause.
func (t *Tx) abort(ctx context.Context, cause error) error {
	t.failed = t.lose(ctx, cause)
	switch {
	case fault.CodeOf(t.failed) != "":
	case ctx.Err() != nil:
		t.failed = fault.Wrap(fault.Context(ctx).Code, errors.Join(ctx.Err(), cause), "")
	case errors.Is(cause, driver.ErrBadConn):
		t.failed = fault.Wrap(fault.Unavailable, cause, "the transaction lost its connection")
	default:
		t.failed = fault.Wrap(fault.Database, cause, "the Tx could not return to its savepoint")
	}
	return t.failed
}

// keepRecords returns a function that undoes whatever is staged after this call. Reads stay, to be validated.
func (t *Tx) keepRecords() (restore func(), err error) {
	type kept struct {
		state State
		draft func()
	}
	records := make(map[*Record]kept, len(t.records))
	for _, r := range t.records {
		k := kept{state: r.State}
		if r.Draft != nil {
			if k.draft, err = r.Draft.Keep(); err != nil {
				return nil, record.About(err, r.Key)
			}
		}
		records[r] = k
	}
	members := make([]func(), len(t.members))
	for i, m := range t.members {
		if members[i], err = m.Keep(); err != nil {
			return nil, record.About(err, m.latch.Key())
		}
	}
	declared := slices.Clip(t.declared)
	return func() {
		t.declared = declared
		for i, m := range t.members {
			if i < len(members) {
				members[i]()
			} else {
				m.Reset()
			}
		}
		for key, r := range t.records {
			k, wasKept := records[r]
			switch {
			case wasKept:
				r.State = k.state
			case r.fresh:
				delete(t.records, key)
			default:
				r.State = newRecord(r.stored).State
			}
			if k.draft != nil {
				k.draft()
			} else if r.Draft != nil && r.Exists() {
				if err := r.Draft.Reload(); err != nil {
					t.failed = err
				}
			}
		}
	}, nil
}
