// Package core is Custody's protocol, on bytes and for any holder: leases, claims, handoff, takeover and the
// conditions of each kind of write. The typed API, the server and the command line all stand on it.
package core

import (
	"context"
	"iter"
	"log/slog"
	"time"

	"github.com/custody/custody/internal/commit"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

// Core is an open store. It is itself a holder, which keeps its receipts alive and lets it see others expire.
type Core struct {
	Config
	ID     int64 // this process as a holder
	Engine engine.Engine
	Traits engine.Traits
	Writer *commit.Writer
	Loader *commit.Loader
	Crew   *commit.Crew // work that ends when the core closes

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
	c := &Core{Config: config, ID: engine.Random(), Engine: e, Traits: e.Traits(), Crew: commit.NewCrew()}
	c.heart.init()
	c.bells.init()
	if !config.ReadOnly {
		if err := c.Retry.Do(ctx, func() error { return c.beat(ctx) }); err != nil {
			_ = e.Close()
			return nil, err
		}
		<-c.heart.shaken // the first beat finds no row, and nothing was held
		c.Crew.Go(c.keepBeating)
		c.Crew.Go(c.keepListening)
		c.Crew.Go(c.keepNotifying)
		c.Crew.Go(c.keepSweeping)
	}
	c.Loader = commit.NewLoader(e, c.Timeout())
	c.Writer = commit.NewWriter(e, commit.Config{Holder: c.ID, Timeout: c.Timeout(), Patience: c.MaxWait, OnBatch: c.OnBatch})
	return c, nil
}

// Close gives up this process's lease, so that whatever it still holds can be taken at once.
func (c *Core) Close() error {
	c.Crew.Stop()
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
	return commit.Within(ctx, c.Timeout(), call)
}

// Locker is a database transaction.
type Locker interface {
	Lock(context.Context, []engine.Key, engine.Lock) ([]engine.Head, error)
}

// Lock locks heads in a transaction, waiting at most MaxWait. After an error, the transaction must be rolled back.
func (c *Core) Lock(ctx context.Context, tx Locker, keys []engine.Key, l engine.Lock) ([]engine.Head, error) {
	bounded, cancel := context.WithTimeout(ctx, c.MaxWait)
	defer cancel()
	heads, err := tx.Lock(bounded, keys, l)
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		err = fault.New(fault.Busy, "another transaction has kept a record locked for %v", c.MaxWait)
	}
	return heads, err
}

// Load reads one record, without retrying.
func (c *Core) Load(ctx context.Context, q engine.Query) (engine.Record, error) {
	records, err := c.LoadAll(ctx, q)
	if err != nil {
		return engine.Record{}, err
	}
	return records[0], nil
}

// Get reads one whole record, held or not. It retries transient faults.
func (c *Core) Get(ctx context.Context, key engine.Key) (r engine.Record, err error) {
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
	if c.Crew.Context().Err() != nil {
		return page, fault.Closed()
	}
	// A filtered page may pass over many rows, so it gets longer than a round trip.
	err = commit.Within(ctx, c.Timeout()+c.MaxWait, func(ctx context.Context) error {
		page, err = c.Engine.Scan(ctx, r)
		return err
	})
	return page, err
}

// Scan streams a range in key order, retrying transient faults. It holds nothing in the database between pages.
func (c *Core) Scan(ctx context.Context, r engine.Range) iter.Seq2[engine.Record, error] {
	return c.scan(ctx, r, c.Page)
}

// Pager reads one page of a range.
type Pager func(context.Context, engine.Range) (engine.Page, error)

func (c *Core) scan(ctx context.Context, r engine.Range, read Pager) iter.Seq2[engine.Record, error] {
	return Pages(r, func(r engine.Range) (page engine.Page, err error) {
		err = c.Retry.Do(ctx, func() error {
			page, err = read(ctx, r)
			return err
		})
		return page, err
	})
}

// Pages streams a range through a function that reads one page. Pages start small, for callers that stop early.
func Pages(r engine.Range, read func(engine.Range) (engine.Page, error)) iter.Seq2[engine.Record, error] {
	return func(yield func(engine.Record, error) bool) {
		r := r
		for r.Limit = 64; ; r.Limit = min(4*r.Limit, 1024) {
			page, err := read(r)
			if err != nil {
				yield(engine.Record{}, err)
				return
			}
			for _, record := range page.Records {
				if !yield(record, nil) {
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
