package core

import (
	"context"
	"errors"
	"time"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

// Prune removes the records of a reserved kind that are older than age, and returns how many it removed.
func (c *Core) Prune(ctx context.Context, kind string, age time.Duration) (removed int, err error) {
	if age < 0 {
		return 0, fault.New(fault.Invalid, "the age is negative")
	}
	r := engine.Range{Prefix: record.NewKey(kind, ""), Before: max(time.Now().UnixMicro()-age.Microseconds(), 1)}
	return c.purge(ctx, "Prune", r, nil)
}

// purge removes a range of reserved records with their history, or those of them that only accepts, if that is set.
func (c *Core) purge(ctx context.Context, name string, r engine.Range, only func(record.Record) bool) (removed int, err error) {
	r.Limit = 500
	for done := false; !done && err == nil; {
		err = c.Retry.Do(ctx, func() error {
			page, err := c.Page(ctx, r)
			if done = len(page.Records) == 0 && err == nil; len(page.Records) == 0 {
				return err
			}
			var steps []write.Step
			for _, old := range page.Records {
				if only == nil || only(old) {
					steps = append(steps, write.Purge(old.Key, write.StateOf(old)))
				}
			}
			if len(steps) > 0 {
				err = c.CommitSteps(ctx, write.Cause{Name: name, Past: write.Forgotten}, steps...)
			}
			if errors.Is(err, write.ErrStale) {
				return nil // another server is pruning too: read the page again
			} else if err == nil {
				removed, r.After = removed+len(steps), page.Last()
			}
			return err
		})
	}
	return removed, err
}
