package lease

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/retry"
)

// handoff is a claimant's wait for holders to let go.
type handoff struct {
	k        *Keeper
	stop     <-chan struct{}
	deadline time.Time
	held     *fault.Error  // who was last seen holding the record
	faulted  bool          // the step began with a transient fault, so it ends as soon as the database answers
	request  engine.Signal // outstanding, if its ID is set
}

// await asks the holder of r to hand over, and returns errLookAgain once the record may have become free.
func (h *handoff) await(ctx context.Context, r record.Record, held error) error {
	k := h.k
	if h.held == nil {
		h.deadline = time.Now().Add(k.config.Grace + 2*k.config.Lease + k.config.MaxWait)
	}
	errors.As(held, &h.held)
	released, unwatch := k.Watch(r.Token)
	defer unwatch()
	// The request names the token, so it can never evict a later holder.
	if h.request.Token != r.Token {
		h.request = engine.Signal{ID: record.Random(), Holder: r.Holder, Key: r.Key, Token: r.Token, Reason: engine.Wanted}
	}
	pause := retry.NewPause(2*time.Millisecond, min(k.config.Poll, BeatInterval(k.config.Lease)))
	var asked time.Time
	for {
		if time.Since(asked) > k.config.Lease { // a request is not durable
			if err := k.call(ctx, func(ctx context.Context) error { return k.db.Post(ctx, h.request) }); err != nil {
				return err
			}
			k.topics.wake(r.Holder)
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
		now, err := k.loader.One(ctx, engine.Query{Key: r.Key})
		if err != nil {
			return err
		}
		if now.Token != r.Token || now.Holder == 0 {
			h.request = engine.Signal{}
			return errLookAgain
		}
		if err := k.Vacant(ctx, now.Head); fault.CodeOf(err) != fault.Held {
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
		_ = h.k.Dismiss(h.k.background.Context(), h.request)
	}
	if h.k.background.Go(dismiss) {
		select { // a caller whose ctx has ended does not wait out an outage
		case <-done:
		case <-time.After(100 * time.Millisecond):
		}
	}
}
