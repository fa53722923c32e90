package core

import (
	"cmp"
	"context"
	"iter"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/retry"
)

// Load reads one record, without retrying.
func (c *Core) Load(ctx context.Context, q engine.Query) (record.Record, error) {
	return c.loader.One(ctx, q)
}

// LoadAll reads records in one round trip, without retrying.
func (c *Core) LoadAll(ctx context.Context, queries ...engine.Query) ([]record.Record, error) {
	return c.loader.Load(ctx, queries...)
}

// Get reads one whole record, held or not. It retries transient faults.
func (c *Core) Get(ctx context.Context, key record.Key) (r record.Record, err error) {
	err = c.Retry.Do(ctx, func() error {
		r, err = c.Load(ctx, engine.Query{Key: key, Parts: true})
		return cmp.Or(err, r.Readable())
	})
	if err == nil && !r.Exists() {
		err = fault.New(fault.NotFound, "")
	}
	return r, err
}

// Page reads one page of a range, without retrying.
func (c *Core) Page(ctx context.Context, r engine.Range) (page engine.Page, err error) {
	if c.Background.Context().Err() != nil {
		return page, fault.Closed()
	}
	// A filtered page may pass over many rows, so it gets longer than a round trip.
	err = retry.Within(ctx, c.Timeout()+c.MaxWait, func(ctx context.Context) error {
		page, err = c.db.Scan(ctx, r)
		return err
	})
	if err != nil || r.Tombstones {
		return page, err
	}
	// Of what a rollback has frozen, only the heads of the game's records may be listed.
	for _, found := range page.Records {
		if found.Frozen() && (r.Parts || found.Key.Reserved()) {
			return engine.Page{}, found.Refusal()
		}
	}
	return page, nil
}

// Scan streams a range in key order, retrying transient faults. It holds nothing in the database between pages.
func (c *Core) Scan(ctx context.Context, r engine.Range) iter.Seq2[record.Record, error] {
	return c.scan(ctx, r, c.Page)
}

// Pager reads one page of a range.
type Pager func(context.Context, engine.Range) (engine.Page, error)

func (c *Core) scan(ctx context.Context, r engine.Range, read Pager) iter.Seq2[record.Record, error] {
	return Pages(r, func(r engine.Range) (page engine.Page, err error) {
		err = c.Retry.Do(ctx, func() error {
			page, err = read(ctx, r)
			return err
		})
		return page, err
	})
}

// Pages streams a range through a function that reads one page. Pages start small, for callers that stop early.
func Pages(r engine.Range, read func(engine.Range) (engine.Page, error)) iter.Seq2[record.Record, error] {
	return func(yield func(record.Record, error) bool) {
		r := r
		for r.Limit = 64; ; r.Limit = min(4*r.Limit, 1024) {
			page, err := read(r)
			if err != nil {
				yield(record.Record{}, err)
				return
			}
			for _, rec := range page.Records {
				if !yield(rec, nil) {
					return
				}
			}
			if !page.More {
				return
			}
			r.After = page.Last()
		}
	}
}

// KindRange returns the records of a kind whose IDs start with prefix and sort above after.
func KindRange(kind, prefix, after string) (engine.Range, error) {
	if err := record.CheckText("the prefix", prefix, record.MaxID); err != nil {
		return engine.Range{}, err
	}
	if err := record.CheckText("the ID to list after", after, record.MaxID); err != nil {
		return engine.Range{}, err
	}
	return engine.Range{Prefix: record.NewKey(kind, prefix), After: record.NewKey(kind, after)}, nil
}
