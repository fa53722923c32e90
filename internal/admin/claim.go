package admin

import (
	"context"
	"time"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

// claimed is an operator's custody of a record.
type claimed struct {
	lease    lease.Lease
	record   lease.Claimed
	holder   string // the last server that was seen to hold the record
	takeover *Entry // set if that server expired and never handed over
}

// claim takes custody by handoff, or from a holder that has expired. Such a takeover loses what the holder had not
// saved, so its audit entry commits with the claim. Whatever the error, no part was changed and no claim remains.
func (a *Admin) claim(ctx context.Context, key record.Key, by By, accept func(record.Record) error) (claimed, error) {
	c := claimed{lease: lease.Lease{Key: key, Token: record.Random()}}
	if err := by.Check(); err != nil {
		return c, err
	}
	var audit []write.Step
	// A claim succeeds on the record that it looked at last, so it is a takeover if that record had a holder.
	look := func(r record.Record) (err error) {
		if r.Token == c.lease.Token { // an earlier try has landed
			return nil
		}
		if err := accept(r); err != nil {
			return err
		}
		c.takeover, audit = nil, nil
		if r.Holder == 0 || r.Holder == a.core.ID {
			return nil
		}
		if c.holder, err = a.core.HolderName(ctx, r.Holder); err != nil {
			return err
		}
		c.takeover = &Entry{Action: TakenOver, By: by, Holder: c.holder, Takeover: true, Schema: r.Schema}
		audit, err = c.takeover.complete(key, r.Version+1, time.Now().UnixMicro(), endClaimRequest(claimName(r.Head)))
		return err
	}
	var err error
	c.record, err = a.core.Claim(ctx, lease.Claim{
		Lease: c.lease, Holder: a.core.ID, Wait: true, Accept: look, With: func() []write.Step { return audit },
		Cause: write.Cause{Name: "Claim"},
	})
	if fault.CodeOf(err) == fault.OutcomeUnknown { // the core gives that claim back if it landed
		err = fault.New(fault.Unavailable, "the record could not be claimed, and no part of it was changed")
	}
	return c, err
}
