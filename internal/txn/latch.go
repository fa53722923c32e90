package txn

import (
	"context"
	"slices"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// Latch is a lock within this process that a transaction keeps until its outcome is known. Latches compare with ==.
type Latch interface {
	Key() record.Key
	// Acquire waits a bounded time for the latch. Without wait, it returns fault.Busy instead.
	Acquire(ctx context.Context, wait bool) error
	Unlock()
}

// take acquires a latch. It may wait only in key order, and never while it has anything in the database;
// otherwise two transactions could wait for each other. If it may not, the transaction starts over with the latch in its plan.
func (t *Tx) take(ctx context.Context, g Latch) error {
	if slices.Contains(t.latches, g) || slices.Contains(t.unlatched, g) {
		return nil
	}
	wait := t.db == nil && g.Key() > t.highest
	err := g.Acquire(ctx, wait)
	switch {
	case err == nil:
		return t.hold(g)
	case err == errGoOn: //nolint:errorlint // Acquire returns it bare
		t.unlatched = append(t.unlatched, g)
		return nil
	case !wait && fault.CodeOf(err) == fault.Busy:
		t.takeFirst(append(slices.Clone(t.latches), g)...)
		t.failed = errRestart
		return errRestart
	}
	return err
}

// Await runs a wait for another write. If the transaction has something in the database that the write may need,
// or the write's outcome stays unknown, it returns a transient fault instead.
func (t *Tx) Await(wait func() error) error {
	if t.db == nil {
		if err := wait(); fault.CodeOf(err) != fault.OutcomeUnknown {
			return err
		}
	}
	return t.fail(fault.New(fault.Unavailable, "another write of the record is under way"))
}

func (t *Tx) unlock() {
	for _, g := range t.latches {
		g.Unlock()
	}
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
			t.unlatched = append(t.unlatched, g)
		case ctx.Err() != nil || fault.CodeOf(err) == fault.Busy:
			return record.About(err, g.Key())
		}
	}
	if err := t.saveSessions(ctx); err != nil {
		return err
	}
	if len(t.lockKeys) > 0 {
		if !t.mayFollow() {
			return t.lock(ctx, t.lockKeys)
		}
		t.late = true // until it joins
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
