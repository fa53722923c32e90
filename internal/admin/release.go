package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

// Ending is how the claim that a release was about has ended.
type Ending string

// The endings.
const (
	WasFree    Ending = "free"        // there was no claim
	HandedOver Ending = "handed_over" // the holder let go itself
	Seized     Ending = "seized"      // an operator took the record over or fenced the holder, which lost what was unsaved
	Superseded Ending = "superseded"  // someone has claimed or written the record since, so its head no longer tells how
)

// SupersededText explains Superseded to the operator.
const SupersededText = "That session has ended, and the record has been claimed or written since. " +
	"If its server had stopped answering, its unsaved changes are gone. Any newer session was left alone."

var errEnded = errors.New("the claim has ended")

// Release asks the holder of a record to save it and let go, and waits as a claim does. claim is the Record.Claim that
// the operator saw, or "" for the current one; any other claim is left alone. It returns fault.Held if the claim goes on.
// A record whose holder has expired is taken over and freed. The audit entry is set for Seized alone,
// though a handoff is audited too if it has a reason.
func (a *Admin) Release(ctx context.Context, kind, id, claim string, by By) (Ending, *Entry, error) {
	key, err := record.KeyOf(kind, id)
	if err != nil {
		return "", nil, err
	}
	var ending Ending
	var asked, seen record.Record // when the claim was last current, and at the last look
	c, err := a.claim(ctx, key, by, func(r record.Record) error {
		seen = r
		switch claim = cmp.Or(claim, claimName(r.Head)); {
		case claim == "":
			ending = WasFree
		case claim != tokenName(r.Token):
			ending = Superseded
		case r.Holder == 0:
			ending = HandedOver
		default:
			asked = r
			return nil
		}
		return errEnded
	})
	switch {
	case err == nil:
		// The takeover has happened, so it is reported even if the record must be freed in the background.
		if a.core.Surrender(context.WithoutCancel(ctx), c.lease) != nil {
			a.core.Disown(c.lease)
		}
		return Seized, c.takeover, nil
	case !errors.Is(err, errEnded):
		return "", nil, record.About(err, key)
	case ending == Superseded:
		if entry, err := a.committedEntry(ctx, key, endClaimRequest(claim)); entry != nil {
			return Seized, entry, nil
		} else if err != nil {
			return ending, nil, err
		}
	}
	if asked.Holder == 0 || by.Reason == "" {
		return ending, nil, nil
	}
	return ending, nil, a.noteRelease(ctx, asked, seen.Version, by)
}

// noteRelease puts the reason why a holder was asked to let go in the audit log. The holder's own commit cannot carry it.
func (a *Admin) noteRelease(ctx context.Context, asked record.Record, version int64, by By) (err error) {
	ctx = context.WithoutCancel(ctx)
	e := Entry{Action: Released, By: by, Schema: asked.Schema}
	var steps []write.Step
	if e.Holder, err = a.core.HolderName(ctx, asked.Holder); err == nil {
		steps, err = e.complete(asked.Key, version, time.Now().UnixMicro(), newRequest(string(Released), claimName(asked.Head)))
	}
	if err == nil {
		err = a.core.Retry.Do(ctx, func() error { return a.core.CommitSteps(ctx, by.cause(Released), steps...) })
	}
	if err != nil {
		return fault.Wrap(cmp.Or(fault.CodeOf(err), fault.Database), err, "the session has ended, but the audit log may lack its entry")
	}
	return nil
}

// Loss says what Fence would lose, in sentences for the operator. It is "" for a free record.
func (r Record) Loss() string {
	if r.Holder == nil {
		return ""
	}
	return fmt.Sprintf("Whatever its holder has changed in memory since its last save will be lost. "+
		"It had last saved or claimed the record at %s. Committed transactions are kept.", r.Changed.Format(time.RFC3339))
}

// Fence frees a record at once, so that no later write of its holder lands. claim is the Record.Claim that the operator
// saw, along with Record.Loss. If that claim has ended, Fence changes nothing and returns fault.Conflict, unless
// the same actor has fenced it: then the result is that entry, marked as Repeated.
func (a *Admin) Fence(ctx context.Context, kind, id, claim string, by By) (Entry, error) {
	key, err := record.KeyOf(kind, id)
	if err == nil {
		err = by.Check()
	}
	if err != nil {
		return Entry{}, err
	}
	for {
		r, err := a.existing(ctx, engine.Query{Key: key})
		if err != nil {
			return Entry{}, err
		}
		if r.Holder == 0 || claimName(r.Head) != claim {
			e, err := a.committedEntry(ctx, key, endClaimRequest(claim))
			if e != nil && e.Action == Fenced && e.Actor == by.Actor {
				return *e, nil
			}
			gone := fault.New(fault.Conflict, "the holder that you saw has let go already, or has lost the record")
			return Entry{}, record.About(cmp.Or[error](err, a.core.Confirm(ctx, r), gone), key)
		}
		e := Entry{Action: Fenced, By: by, Forced: true, Schema: r.Schema}
		if e.Holder, err = a.core.HolderName(ctx, r.Holder); err != nil {
			return Entry{}, err
		}
		// A stale commit means that the holder has saved meanwhile.
		if err := a.commit(ctx, write.Seize(key, write.StateOf(r)), &e, endClaimRequest(claim)); !errors.Is(err, write.ErrStale) {
			return e, record.About(err, key)
		}
	}
}
