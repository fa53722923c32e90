package write

import (
	"context"
	"errors"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/index"
	"github.com/custody/custody/internal/record"
)

// Addressees are the records whose mail a change uses. It has no step on them, because their saves must not disturb it.
// So an erasure outdates the definitions of the indexes instead, and a commit that finds them changed looks again.
type Addressees struct {
	Heads   map[record.Key]record.Head
	Indexes *index.Set // as they were known before the first head was read
}

// Outdate makes sure that the stored definitions have a later version than set, by storing them again unchanged.
func (c *Committer) Outdate(ctx context.Context, set *index.Set) error {
	step, err := Define(set, set.All)
	if err == nil {
		err = c.CommitSteps(ctx, Cause{Name: "Index"}, step)
	}
	if errors.Is(err, ErrStale) {
		return nil
	}
	return err
}

// catchUp reads the definitions after the database has refused these as outdated.
func (c *Committer) catchUp(ctx context.Context, refused *index.Set) error {
	set, err := c.ReloadIndexes(ctx)
	if err == nil && set.Same(refused.Head) { // the lanes require a version that a failover has lost
		if err = c.Outdate(ctx, set); err == nil {
			_, err = c.ReloadIndexes(ctx)
		}
	}
	if err != nil && fault.CodeOf(err) == fault.OutcomeUnknown { // which is not the outcome of the caller's commit
		return fault.New(fault.Unavailable, "the store's indexes had changed")
	}
	return err
}

// checkAddressees makes a commit with mail depend on the definitions, and refuses it if it could follow an erasure.
func (c *Committer) checkAddressees(ctx context.Context, d *derivation) error {
	for i := range d.request.Changes {
		change := &d.request.Changes[i]
		read := change.Addressees
		if d.indexed = d.indexed || len(read.Heads) > 0; len(read.Heads) == 0 || read.Indexes == d.Set {
			continue
		}
		var queries []engine.Query
		for key := range read.Heads {
			queries = append(queries, engine.Query{Key: key})
		}
		now, err := c.loader.Load(ctx, queries...)
		if err != nil {
			return err
		}
		for _, r := range now {
			if !r.Exists() || r.Born != read.Heads[r.Key].Born {
				return &Refusal{Name: change.Cause.Name, Key: r.Key, Why: "it has been deleted"}
			}
		}
	}
	return nil
}
