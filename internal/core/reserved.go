package core

import (
	"context"
	"errors"
	"time"

	"github.com/custody/custody/internal/batch"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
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
			var g engine.Group
			for _, rec := range page.Records {
				g.Ops = append(g.Ops, Purge(rec.Key, rec.Head))
			}
			if err = c.Writer.Commit(ctx, g, nil); errors.Is(err, batch.ErrStale) {
				return nil // another server is pruning too: read the page again
			} else if err == nil {
				removed, r.After = removed+len(page.Records), page.Last()
			}
			return err
		})
	}
	return removed, err
}
