// Package core is Custody's protocol, on bytes and for any holder: leases, claims, handoff, takeover and the
// conditions of each kind of write. The typed API, the server and the command line all stand on it.
package core

import (
	"context"
	"iter"
	"log/slog"
	"time"

	"github.com/custody/custody/internal/background"
	"github.com/custody/custody/internal/batch"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/retry"
)

// Core is an open store. It is itself a holder, which keeps its receipts alive and lets it see others expire.
type Core struct {
	Config
	ID         int64 // this process as a holder
	Engine     engine.Engine
	Traits     engine.Traits
	Writer     *batch.Writer
	Loader     *batch.Loader
	Background *background.Group // work that ends when the core closes

	heart   heart
	bells   bells
	holders holderNames
}

// Open opens the database and starts to keep this process's lease.
func Open(ctx context.Context, db engine.Database, config Config) (*Core, error) {
	if db == nil {
		return nil, fault.New(fault.Invalid, "the database is nil; use sqlite.File or postgres.URL")
	}
	if err := config.complete(); err != nil {
		return nil, err
	}
	e, err := db.Open(ctx, engine.Config{Lease: config.Lease, Existing: config.Existing, ReadOnly: config.ReadOnly})
	if err != nil {
		return nil, err
	}
	c := &Core{Config: config, ID: record.Random(), Engine: e, Traits: e.Traits(), Background: background.NewGroup()}
	c.heart.init()
	c.bells.init()
	if !config.ReadOnly {
		if err := c.Retry.Do(ctx, func() error { return c.beat(ctx) }); err != nil {
			_ = e.Close()
			return nil, err
		}
		<-c.heart.shaken // the first beat finds no row, and nothing was held
		c.Background.Go(c.keepBeating)
		c.Background.Go(c.keepListening)
		c.Background.Go(c.keepNotifying)
		c.Background.Go(c.keepSweeping)
	}
	c.Loader = batch.NewLoader(e, c.Timeout())
	c.Writer = batch.NewWriter(e, batch.Config{Holder: c.ID, Timeout: c.Timeout(), Patience: c.MaxWait, OnBatch: c.OnBatch})
	return c, nil
}

// Close gives up this process's lease, so that whatever it still holds can be taken at once.
func (c *Core) Close() error {
	c.Background.Stop()
	c.Writer.Close()
	c.Loader.Close()
	if !c.ReadOnly {
		// Should this fail, the lease expires instead.
		err := c.Call(context.Background(), func(ctx context.Context) error { return c.Engine.Retire(ctx, c.ID) })
		if err != nil {
			c.Logger.Warn("custody: the lease could not be given up", slog.Any("error", err))
		}
	}
	return c.Engine.Close()
}

// Timeout is how long one round trip may take.
func (c *Core) Timeout() time.Duration { return min(max(c.Lease/2, 2*time.Second), 5*time.Second) }

// Call makes one round trip to the engine, under Timeout.
func (c *Core) Call(ctx context.Context, call func(context.Context) error) error {
	return retry.Within(ctx, c.Timeout(), call)
}

// Locker is a database transaction.
type Locker interface {
	Lock(context.Context, []record.Key, engine.Lock) ([]record.Head, error)
}

// Lock locks heads in a transaction, waiting at most MaxWait. After an error, the transaction must be rolled back.
func (c *Core) Lock(ctx context.Context, tx Locker, keys []record.Key, l engine.Lock) ([]record.Head, error) {
	bounded, cancel := context.WithTimeout(ctx, c.MaxWait)
	defer cancel()
	heads, err := tx.Lock(bounded, keys, l)
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		err = fault.New(fault.Busy, "another transaction has kept a record locked for %v", c.MaxWait)
	}
	return heads, err
}

// Load reads one record, without retrying.
func (c *Core) Load(ctx context.Context, q engine.Query) (record.Record, error) {
	records, err := c.LoadAll(ctx, q)
	if err != nil {
		return record.Record{}, err
	}
	return records[0], nil
}

// Get reads one whole record, held or not. It retries transient faults.
func (c *Core) Get(ctx context.Context, key record.Key) (r record.Record, err error) {
	err = c.Retry.Do(ctx, func() error {
		r, err = c.Load(ctx, engine.Query{Key: key, Parts: true})
		return err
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
		page, err = c.Engine.Scan(ctx, r)
		return err
	})
	return page, err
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
