package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/custody/custody/internal/commit"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

var errLetGo = errors.New("the holder has let go")

// Release asks the holder of a record to save it and let go, and waits as a claim does. It reports whether the record
// was held, and returns fault.Held if it still is. A server that claims the record meanwhile is left alone.
// A record whose holder has expired is taken over and freed.
func (a *Admin) Release(ctx context.Context, kind, id string) (wasHeld bool, err error) {
	key, err := core.RecordKey(kind, id)
	if err != nil {
		return false, err
	}
	var token int64
	lease, _, err := a.claim(ctx, key, func(r engine.Record) error {
		if r.Holder == 0 || wasHeld && r.Token != token {
			return errLetGo
		}
		wasHeld, token = true, r.Token
		return nil
	})
	if errors.Is(err, errLetGo) {
		return wasHeld, nil
	}
	if err == nil {
		if err = a.core.Surrender(context.WithoutCancel(ctx), lease); err != nil {
			a.core.Disown(lease)
		}
	}
	return wasHeld, core.About(err, key)
}

// Loss says what Fence would lose, in sentences for the operator. It is "" for a free record.
func (r Record) Loss() string {
	if r.Holder == nil {
		return ""
	}
	loss := fmt.Sprintf("Whatever its holder has changed in memory since it last saved or claimed the record, at %s (%v ago), will be lost. "+
		"Committed transactions are kept.", r.Changed.Format(time.RFC3339), max(time.Since(r.Changed), 0).Round(time.Second))
	if r.Holder.State == Live {
		loss += " The holder is alive, so a release that is not forced may lose nothing."
	}
	return loss
}

// Fence frees a record at once, so that no later write of its holder lands. claim is the Record.Claim that the operator
// saw, along with Record.Loss. If that claim has ended, Fence changes nothing and returns fault.Conflict.
func (a *Admin) Fence(ctx context.Context, kind, id, claim string, by By) (Entry, error) {
	key, err := core.RecordKey(kind, id)
	if err == nil {
		err = by.check()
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
			gone := fault.New(fault.Conflict, "the holder that you saw has let go already")
			return Entry{}, core.About(cmp.Or[error](a.core.Confirm(ctx, r), gone), key)
		}
		e := Entry{Action: Fenced, By: by, Forced: true, Schema: r.Schema}
		if e.Holder, err = a.core.HolderName(ctx, r.Holder); err != nil {
			return Entry{}, err
		}
		// A stale commit means that the holder has saved meanwhile.
		if err := a.commit(ctx, core.Put(key, r.Head, r.Schema, nil), &e, core.Evict(key)); !errors.Is(err, commit.ErrStale) {
			a.core.Announce(r.Holder)
			return e, core.About(err, key)
		}
	}
}
