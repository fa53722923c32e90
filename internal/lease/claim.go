package lease

import (
	"cmp"
	"context"
	"errors"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

const (
	// OptimisticTries is the conflicts after which a claim or a transaction locks its records before it reads them.
	OptimisticTries = 2
	// MaxConflicts ends a claim or a transaction that even locking does not help.
	MaxConflicts = 100
)

// errLookAgain ends one step of a claim's wait.
var errLookAgain = errors.New("the record may be free")

// Claim asks for custody of a record.
type Claim struct {
	Lease        // the record, and a fresh token that the holder already knows as its own
	Holder int64 // who is to hold it
	Wait   bool  // ask a live holder to hand over, and wait
	Stop   <-chan struct{}
	// Accept may refuse the record as it was loaded. It runs before any holder is asked, and before each attempt;
	// a successful claim is of the record that it saw last.
	Accept func(record.Record) error
	// Create, if set, returns the record to store with the claim if there is none. Accept then sees that record.
	// It may run several times, and also for a claim that ends up with someone else's record.
	Create func() (schema int32, parts []record.Part, err error)
	// With, if set, returns steps to commit together with the claim's own. If they can be stale, Accept must notice.
	With  func() []write.Step
	Cause write.Cause
}

// Claimed is a record with the head that its claim gave it.
type Claimed struct {
	record.Record
	State write.State // on which the holder's first write builds
}

// Claim takes custody of a record. Repeating a claim that is current changes nothing.
// It waits for a holder until ctx ends, or for Grace, two leases and MaxWait together; then it returns fault.Held.
func (k *Keeper) Claim(ctx context.Context, claim Claim) (r Claimed, err error) {
	h := handoff{k: k, stop: claim.Stop}
	defer h.withdraw()
	for stale, again := 0, true; again; {
		// Each step has the whole retry policy, so that two faults in a long wait do not count as one outage.
		retried := false
		err = k.config.Retry.Do(ctx, func() error {
			h.faulted, retried = retried, true
			if r, err = k.tryClaim(ctx, &claim, stale >= OptimisticTries); claim.Wait && fault.CodeOf(err) == fault.Held && !r.Frozen() {
				return h.await(ctx, r.Record, err)
			}
			return err
		})
		if errors.Is(err, write.ErrStale) {
			if stale++; stale > MaxConflicts {
				return r, fault.New(fault.Busy, "the record had changed on each of %d tries", stale)
			}
		} else {
			again, stale = errors.Is(err, errLookAgain), 0
		}
	}
	if code := fault.CodeOf(err); h.held != nil && (code == fault.Timeout || code == fault.Canceled) {
		err = h.gaveUp(err)
	}
	return r, err
}

// tryClaim claims against the version of one consistent load. With lock, nobody can write the record in between.
func (k *Keeper) tryClaim(ctx context.Context, claim *Claim, lock bool) (r Claimed, err error) {
	var request write.Request
	if lock {
		life, cancel := context.WithTimeout(ctx, 2*k.config.MaxWait)
		defer cancel()
		if request.In, err = k.committer.Begin(life, true); err != nil {
			return r, err
		}
		defer request.In.Rollback() //nolint:errcheck // the claim's own error says more
		if _, err := k.committer.Lock(ctx, request.In, []record.Key{claim.Key}, engine.Exclusive); err != nil {
			return r, err
		}
	}
	if r.Record, err = k.loader.One(ctx, engine.Query{Key: claim.Key, Parts: true, Mail: true}); err != nil {
		return r, err
	}
	if err := r.Readable(); err != nil {
		return r, err
	}
	stored := r.Record
	r.State = write.StateOf(stored)
	step, err := claim.step(&r)
	if err != nil || stored.Token == claim.Token && stored.Holder == claim.Holder {
		return r, cmp.Or(k.committer.Confirm(ctx, stored), err)
	}
	steps := []write.Step{step}
	if claim.With != nil {
		steps = append(steps, claim.With()...)
	}
	if request.Changes = []write.Change{{Steps: steps, Cause: claim.Cause}}; claim.Holder == k.ID {
		request.Watcher = abandoned{k, claim.Lease}
	}
	if err := k.committer.Commit(ctx, request); err != nil {
		return r, err
	}
	r.Head, r.State = steps[0].After.Head, steps[0].After
	return r, nil
}

// step returns the step that claims the loaded r, unless Accept refuses. If the step creates the record, r becomes that.
func (c *Claim) step(r *Claimed) (write.Step, error) {
	if r.Exists() {
		return write.Claim(r.Key, r.State, c.Holder, c.Token), c.Accept(r.Record)
	}
	if c.Create == nil {
		return write.Step{}, fault.New(fault.NotFound, "")
	}
	schema, parts, err := c.Create()
	if err != nil {
		return write.Step{}, err
	}
	step := write.CreateClaimed(r.Key, r.State, c.Holder, c.Token, schema, parts)
	// Letters that wait beside a tombstone were for the deleted record.
	r.Record = record.Record{Key: r.Key, Head: step.After.Head, Parts: parts, HasMail: r.HasMail && !r.Deleted}
	return step, c.Accept(r.Record)
}

// abandoned releases a claim that lands after its caller has gone.
type abandoned struct {
	k     *Keeper
	lease Lease
}

func (abandoned) Doubt() {}

func (a abandoned) Settle(err error) {
	if err == nil || fault.CodeOf(err) == fault.OutcomeUnknown {
		a.k.Disown(a.lease)
	}
}
