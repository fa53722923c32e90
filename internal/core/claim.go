package core

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/custody/custody/internal/batch"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/retry"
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
	// With, if set, returns ops to commit together with the claim's own. If they can be stale, Accept must notice.
	With func(claim engine.Op) []engine.Op
}

// Claim takes custody and returns the record with its new head. Repeating a claim that is current changes nothing.
// It waits for a holder until ctx ends, or for Grace, two leases and MaxWait together; then it returns fault.Held.
func (c *Core) Claim(ctx context.Context, claim Claim) (r record.Record, err error) {
	h := handoff{c: c, stop: claim.Stop}
	defer h.withdraw()
	for stale, again := 0, true; again; {
		// Each step has the whole retry policy, so that two faults in a long wait do not count as one outage.
		retried := false
		err = c.Retry.Do(ctx, func() error {
			h.faulted, retried = retried, true
			if r, err = c.tryClaim(ctx, &claim, stale >= OptimisticTries); claim.Wait && fault.CodeOf(err) == fault.Held {
				return h.await(ctx, r, err)
			}
			return err
		})
		if errors.Is(err, batch.ErrStale) {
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
func (c *Core) tryClaim(ctx context.Context, claim *Claim, lock bool) (record.Record, error) {
	write := c.Writer.Commit
	if lock {
		life, cancel := context.WithTimeout(ctx, 2*c.MaxWait)
		defer cancel()
		tx, err := c.Writer.Begin(life, true)
		if err != nil {
			return record.Record{}, err
		}
		defer tx.Rollback() //nolint:errcheck // the claim's own error says more
		if _, err := c.Lock(ctx, tx, []record.Key{claim.Key}, engine.Exclusive); err != nil {
			return record.Record{}, err
		}
		write = tx.Commit
	}
	r, err := c.Load(ctx, engine.Query{Key: claim.Key, Parts: true, Mail: true})
	if err != nil {
		return r, err
	}
	if !r.Exists() {
		return r, cmp.Or[error](c.Confirm(ctx, r), fault.New(fault.NotFound, ""))
	}
	if err := claim.Accept(r); err != nil {
		return r, cmp.Or(c.Confirm(ctx, r), err)
	}
	if r.Token == claim.Token && r.Holder == claim.Holder {
		return r, c.Confirm(ctx, r)
	}
	if err := c.Vacant(ctx, r.Head); err != nil {
		return r, err
	}
	o := op(engine.Write, r.Key, r.Head)
	o.Next.Token, o.Next.Holder = claim.Token, claim.Holder
	g := engine.Group{Ops: []engine.Op{o}}
	if claim.With != nil {
		g.Ops = append(g.Ops, claim.With(o)...)
		SortOps(g.Ops)
	}
	if r.Holder != 0 {
		g.Alerts = []engine.Alert{Evict(r.Key)}
	}
	var watcher batch.Watcher
	if claim.Holder == c.ID {
		watcher = abandoned{c, claim.Lease}
	}
	if err := write(ctx, g, watcher); err != nil {
		return r, err
	}
	if r.Holder != 0 {
		c.Announce(r.Holder)
	}
	r.Head = o.Next
	return r, nil
}

// SortOps puts ops in the order that a group needs.
func SortOps(ops []engine.Op) {
	slices.SortFunc(ops, func(a, b engine.Op) int { return cmp.Compare(a.Key, b.Key) })
}

// abandoned releases a claim that lands after its caller has gone.
type abandoned struct {
	c     *Core
	lease Lease
}

func (abandoned) Doubt() {}

func (a abandoned) Settle(err error) {
	if err == nil || fault.CodeOf(err) == fault.OutcomeUnknown {
		a.c.Disown(a.lease)
	}
}

// handoff is a claimant's wait for holders to let go.
type handoff struct {
	c        *Core
	stop     <-chan struct{}
	deadline time.Time
	held     *fault.Error  // who was last seen holding the record
	faulted  bool          // the step began with a transient fault, so it ends as soon as the database answers
	request  engine.Signal // outstanding, if its ID is set
}

// await asks the holder of r to hand over, and returns errLookAgain once the record may have become free.
func (h *handoff) await(ctx context.Context, r record.Record, held error) error {
	c := h.c
	if h.held == nil {
		h.deadline = time.Now().Add(c.Grace + 2*c.Lease + c.MaxWait)
	}
	errors.As(held, &h.held)
	released, unwatch := c.Watch(r.Token)
	defer unwatch()
	// The request names the token, so it can never evict a later holder.
	if h.request.Token != r.Token {
		h.request = engine.Signal{ID: record.Random(), Holder: r.Holder, Key: r.Key, Token: r.Token, Reason: engine.Wanted}
	}
	pause := retry.NewPause(2*time.Millisecond, min(c.Traits.Poll, BeatInterval(c.Lease)))
	var asked time.Time
	for {
		if time.Since(asked) > c.Lease { // a request is not durable
			if err := c.Call(ctx, func(ctx context.Context) error { return c.Engine.Post(ctx, h.request) }); err != nil {
				return err
			}
			c.bells.ring(r.Holder)
			asked = time.Now()
		}
		select {
		case <-released:
			h.request = engine.Signal{} // the holder has read it, and dismisses it
			return errLookAgain
		case <-time.After(pause.Next()):
		case <-ctx.Done():
			return fault.Context(ctx)
		case <-h.stop:
			return fault.Closed()
		}
		if time.Now().After(h.deadline) {
			return h.gaveUp(nil)
		}
		now, err := c.Load(ctx, engine.Query{Key: r.Key})
		if err != nil {
			return err
		}
		if now.Token != r.Token || now.Holder == 0 {
			h.request = engine.Signal{}
			return errLookAgain
		}
		if err := c.Vacant(ctx, now.Head); fault.CodeOf(err) != fault.Held {
			return cmp.Or(err, errLookAgain)
		}
		if h.faulted {
			h.faulted = false
			return errLookAgain
		}
	}
}

func (h *handoff) gaveUp(cause error) error {
	err := fault.Wrap(fault.Held, cause, "it has not handed the record over")
	err.Holder = h.held.Holder
	return err
}

// withdraw takes back a request that the holder may not have seen yet.
func (h *handoff) withdraw() {
	if h.request.ID == 0 {
		return
	}
	done := make(chan struct{})
	dismiss := func() {
		defer close(done)
		_ = h.c.Dismiss(h.c.Background.Context(), h.request)
	}
	if h.c.Background.Go(dismiss) {
		select { // a caller whose ctx has ended does not wait out an outage
		case <-done:
		case <-time.After(100 * time.Millisecond):
		}
	}
}
