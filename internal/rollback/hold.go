package rollback

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

// hold freezes a batch of members, unless they are idle, and leaves each with its head. Free keys are taken in one
// commit. A record that a server holds, or that keeps changing, is claimed as a login would claim it.
func (r *run) hold(ctx context.Context, batch []*member) error {
	for tries := range lease.MaxConflicts {
		if err := r.refresh(ctx, batch); err != nil {
			return err
		}
		batch = slices.DeleteFunc(slices.Clone(batch), func(m *member) bool { return m.now.Frozen() || m.idle() })
		if len(batch) == 0 {
			return nil
		}
		var steps []write.Step
		var claims []record.Key
		for _, m := range batch {
			if key := m.to.Key; m.now.Holder != 0 || tries >= lease.OptimisticTries && m.now.Exists() && !key.Reserved() {
				claims = append(claims, key)
			} else {
				steps = append(steps, write.Freeze(record.Record{Key: key, Head: m.now}, max(time.Now().UnixMicro(), m.to.Ended)))
			}
		}
		if _, err := each(ctx, batchKeys, claims, r.claim); err != nil {
			return err
		}
		// This follows the claims even if it has no steps, so that a failover cannot lose one unnoticed.
		err := r.advance(ctx, len(batch), untracked, steps...)
		if errors.Is(err, write.ErrStale) {
			err = r.advance(ctx, len(claims), untracked)
		}
		if err != nil {
			return err
		}
	}
	return fault.New(fault.Busy, "what the rollback must hold had changed on each of %d tries", lease.MaxConflicts)
}

// claim freezes a record by handoff. It does nothing if the record has been deleted or frozen meanwhile.
func (r *run) claim(ctx context.Context, key record.Key) (struct{}, error) {
	claimed, err := r.core.Claim(ctx, lease.Claim{
		Lease: lease.Lease{Key: key, Token: record.Random()}, Holder: record.RollbackHolder, Wait: true, Cause: write.Cause{Name: "Claim"},
		Accept: func(record.Record) error { return r.stillOurs(ctx) },
		With:   func() []write.Step { return []write.Step{write.Check(stateKey, r.stored)} },
	})
	if claimed.Frozen() || fault.CodeOf(err) == fault.NotFound {
		err = nil
	}
	return struct{}{}, record.About(err, key)
}

// release frees everything that is frozen, and ends the rollback in the given phase.
func (r *run) release(ctx context.Context, end Phase) error {
	for page := frozen; ; {
		var steps []write.Step
		page.Limit = batchKeys
		err := r.core.Retry.Do(ctx, func() error {
			found, err := r.core.Page(ctx, page)
			for _, head := range found.Records {
				steps = append(steps, write.Thaw(head))
			}
			return err
		})
		switch {
		case err != nil:
			return err
		case len(steps) > 0:
			page.After = steps[len(steps)-1].Key
			if err := ignoreStale(r.advance(ctx, len(steps), untracked, steps...)); err != nil {
				return err
			}
		case page.After != "":
			page.After = "" // only a whole pass that finds nothing ends it
		default:
			if err := r.core.ReleaseHorizon(ctx, r.horizonHold()); err != nil {
				return err
			}
			return r.enter(ctx, end)
		}
	}
}

func (r *run) horizonHold() string { return operation + " " + r.ID }
