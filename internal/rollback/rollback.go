// Package rollback returns records to their restore points without duplicating or losing what they have traded.
//
// A rollback freezes the keys that it reaches, writes its entry in the log, restores each key that the entry lists, and
// only then frees any. Its state is one record, which each of its commits writes or checks. So a store has one rollback
// at a time, any process can resume it, and the process that ran it before can then change nothing.
//
// Text in its results comes from players, so the caller must escape it. Its types marshal as the command line's JSON.
package rollback

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/history"
	"github.com/custody/custody/internal/record"
)

const (
	batchKeys  = 256     // in one commit
	batchBytes = 4 << 20 // of values, after which a commit or a read takes no more
	mailboxes  = 8       // listed at once
)

// Rollbacks plans and runs the rollbacks of one store. Plan, BeforeDeletion and UnderWay work on a read-only core.
type Rollbacks struct{ core *core.Core }

// New returns the rollbacks of a store. The core stays the caller's to close.
func New(c *core.Core) *Rollbacks { return &Rollbacks{c} }

// Request asks for a rollback of one record, with everyone it has reached, or of All.
type Request struct {
	Kind  string    `json:"kind,omitzero"`
	ID    string    `json:"id,omitzero"`
	All   bool      `json:"all,omitzero"`
	To    time.Time `json:"to"`
	Keep  []string  `json:"keep,omitempty"` // top-level fields that stay as they are, in records that exist before and after
	Alone bool      `json:"alone,omitzero"` // restore only the one record, which duplicates what it has traded
	Force bool      `json:"force,omitzero"` // go ahead in spite of obstacles
	admin.By
	// Name, if set, becomes the rollback's ID. A store runs at most one rollback of each name.
	Name string `json:"name,omitzero"`
	// Seen, if set, is what the operator agreed to. A rollback that would do anything else is refused with ErrChanged.
	Seen Digest `json:"seen,omitzero"`
}

func (r *Request) check() error {
	switch {
	case r.All && (r.Kind != "" || r.ID != "" || r.Alone):
		return fault.New(fault.Invalid, "a rollback is of one record or of all, not both")
	case r.To.IsZero():
		return fault.New(fault.Invalid, "a rollback needs a time to go back to")
	case r.To.After(time.Now()):
		return fault.New(fault.Invalid, "%s has not come yet", r.To.Format(time.RFC3339))
	case r.Name == leftOver || record.CheckText("", r.Name, record.MaxName) != nil:
		return fault.New(fault.Invalid, "%.64q cannot name a rollback", r.Name)
	case r.All:
		return nil
	}
	_, err := record.KeyOf(r.Kind, r.ID)
	return err
}

// Phase is what a rollback is doing.
type Phase string

// The phases, in order. Abandoning can follow only Holding.
const (
	Planning   Phase = "planning"
	Holding    Phase = "holding"   // taking its records; nothing has changed, so it can be abandoned
	Restoring  Phase = "restoring" // it is in the log, and can only be finished
	Releasing  Phase = "releasing"
	Abandoning Phase = "abandoning"
	Finished   Phase = "finished"
	Abandoned  Phase = "abandoned"
)

// Progress counts the records, letters and Once keys of a phase. Total is 0 if it is not known.
type Progress struct {
	Phase Phase `json:"phase"`
	Done  int   `json:"done"`
	Total int   `json:"total"`
}

// Observer is told of progress, from one goroutine at a time. It may be nil.
type Observer func(Progress)

func (o Observer) tell(p Progress) {
	if o != nil {
		o(p)
	}
}

// BeforeDeletion returns the time to which a rollback undeletes a record, or fault.Exists if it is not deleted.
// If a new record has the ID of a deleted one, that error gives the time.
func (b *Rollbacks) BeforeDeletion(ctx context.Context, kind, id string) (time.Time, error) {
	key, err := record.KeyOf(kind, id)
	if err != nil {
		return time.Time{}, err
	}
	for s, err := range b.core.History.States(ctx, key) {
		switch {
		case err != nil:
		case s.Erased:
			err = errErased
		case s.Exists() && s.Ended == 0:
			err = b.notDeleted(ctx, key, s.Born)
		case s.Exists() && !s.Gap:
			return history.Time(s.Ended - 1), nil
		case !s.Gap:
			continue
		}
		return time.Time{}, record.About(cmp.Or[error](err, errNoValue), key)
	}
	return time.Time{}, record.About(errNoValue, key)
}

// notDeleted returns why a record that exists cannot be undeleted. A login after a mistaken deletion often creates it anew.
func (b *Rollbacks) notDeleted(ctx context.Context, key record.Key, born int64) error {
	for s, err := range b.core.History.States(ctx, key) {
		if err != nil {
			return err
		} else if s.Erased || s.Gap {
			break
		} else if s.Exists() && s.Born < born {
			return fault.New(fault.Exists, "it was deleted, and a new record has its ID; to replace that with the old one, roll it back to %s",
				history.Time(s.Ended-1).Format(time.RFC3339Nano))
		}
	}
	return fault.New(fault.Exists, "it is not deleted")
}

var (
	errErased  = fault.New(fault.NotFound, "it has been erased, which nothing can undo")
	errNoValue = fault.New(fault.NotFound, "history has no value of it")
)

// load reads records, retrying transient faults.
func (b *Rollbacks) load(ctx context.Context, parts bool, keys ...record.Key) (all []record.Record, err error) {
	queries := make([]engine.Query, len(keys))
	for i, key := range keys {
		queries[i] = engine.Query{Key: key, Parts: parts}
	}
	err = b.core.Retry.Do(ctx, func() error {
		all, err = b.core.LoadAll(ctx, queries...)
		return err
	})
	return all, err
}

// each returns what fn makes of each item, calling it for up to limit of them at once.
func each[In, Out any](ctx context.Context, limit int, items []In, fn func(context.Context, In) (Out, error)) ([]Out, error) {
	results := make([]Out, len(items))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(limit)
	for i, item := range items {
		g.Go(func() (err error) {
			results[i], err = fn(ctx, item)
			return err
		})
	}
	return results, g.Wait()
}
