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
	r := engine.Range{Prefix: record.NewKey(kind, ""), Before: max(time.Now().UnixMicro()-age.Microseconds(), 1), Limit: 500}
	for done := false; !done && err == nil; {
		err = c.Retry.Do(ctx, func() error {
			page, err := c.Page(ctx, r)
			if done = len(page.Records) == 0 && err == nil; len(page.Records) == 0 {
				return err
			}
			steps := make([]write.Step, len(page.Records))
			for i, old := range page.Records {
				steps[i] = write.Purge(old.Key, write.StateOf(old))
			}
			if err = c.CommitSteps(ctx, write.Cause{Name: "Prune", Past: write.Forgotten}, steps...); errors.Is(err, write.ErrStale) {
				return nil // another server is pruning too: read the page again
			} else if err == nil {
				removed, r.After = removed+len(page.Records), page.Last()
			}
			return err
		})
	}
	return removed, err
}
