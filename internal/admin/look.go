package admin

import (
	"context"
	"fmt"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// Found is a record, or what is left of one.
type Found struct {
	Summary
	// Gone is Deleted or Erased, or empty if the record exists or a rollback holds it. Once history has expired, a record
	// that the game erased cannot be told from a deleted one.
	Gone Action
	Life string // changes when the record is deleted, brought back or created anew
}

func lifeOf(h record.Head) string { return fmt.Sprintf("%d-%t", h.Born, h.Deleted) }

// Look is Summary for a record that may be deleted. It returns fault.NotFound for an ID that was never used.
func (a *Admin) Look(ctx context.Context, kind, id string) (Found, error) {
	key, err := record.KeyOf(kind, id)
	if err != nil {
		return Found{}, err
	}
	r, err := a.load(ctx, engine.Query{Key: key})
	if err != nil {
		return Found{}, err
	} else if r.Version == 0 {
		return Found{}, record.About(fault.New(fault.NotFound, ""), key)
	}
	return a.found(ctx, r, map[int64]*Server{})
}

// found describes a head. servers is as for summarize.
func (a *Admin) found(ctx context.Context, r record.Record, servers map[int64]*Server) (f Found, err error) {
	f.Life = lifeOf(r.Head)
	if f.Summary, err = a.summarize(ctx, r, servers); err == nil && r.Deleted && !r.Frozen() {
		f.Gone, err = a.removal(ctx, r)
	}
	return f, err
}

// removal says what left a tombstone.
func (a *Admin) removal(ctx context.Context, r record.Record) (Action, error) {
	for p, err := range a.core.History.Since(ctx, r.Key, r.Changed) {
		if err != nil || p.Erased {
			return Erased, err
		}
		return Deleted, nil
	}
	if r.Born == r.Version { // an erasure ends by writing one tombstone over another
		kind, id := r.Key.Split()
		for e, err := range a.Audit(ctx, AuditFilter{Kind: kind, ID: id}) {
			if err != nil || e.Action == Erased {
				return Erased, err
			}
			break
		}
	}
	return Deleted, nil
}
