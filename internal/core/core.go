// Package core opens a store and joins its layers: the committer, the lease keeper and reads. It works on bytes and
// for any holder. The typed API, the server and the command line all stand on it, and reach the database only through it.
package core

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/custody/custody/internal/background"
	"github.com/custody/custody/internal/batch"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/history"
	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/testhook"
	"github.com/custody/custody/internal/write"
)

// Core is an open store.
type Core struct {
	Config
	*write.Committer
	*lease.Keeper
	engine.Inspector
	History    *history.Reader
	Traits     engine.Traits
	Hooks      testhook.Hooks
	Background *background.Group // work that ends when the core closes
	Finishing  *background.Group // work that is stopped first, and may use the whole core to come to a good end

	db       engine.Engine
	loader   *batch.Loader
	past     *batch.History
	refusals refusalBook
}

// Open opens the database and starts to keep this process's lease.
func Open(ctx context.Context, db engine.Database, config Config) (*Core, error) {
	if err := config.complete(); err != nil {
		return nil, err
	}
	e, err := config.openEngine(ctx, db)
	if err != nil {
		return nil, err
	}
	c := &Core{Config: config, Inspector: e, Traits: e.Traits(), Hooks: testhook.From(ctx), db: e}
	c.Background, c.Finishing = background.NewGroup(), background.NewGroup()
	c.loader, c.past = batch.NewLoader(e, c.Timeout()), batch.NewHistory(e, c.Timeout())
	c.Keeper = lease.NewKeeper(e, c.loader, c.Background, lease.Config{
		Server: c.Server, Lease: c.Lease, Grace: c.Grace, MaxWait: c.MaxWait, Timeout: c.Timeout(), Poll: c.Traits.Poll,
		Hearing: c.Traits.Hearing, Retry: &c.Retry, Logger: c.Logger,
	})
	c.Committer = write.New(e, c.loader, c.Keeper, write.Config{
		Holder: c.ID, Server: c.Server, Timeout: c.Timeout(), MaxWait: c.MaxWait, Retry: &c.Retry, OnBatch: c.OnBatch,
		OnResolved: c.Hooks.Resolved, Logger: c.Logger,
	})
	c.History = history.NewReader(c, c.past)
	c.FollowHistory(history.Defaults())
	if !c.ReadOnly {
		if err = c.startHistory(ctx); err == nil {
			err = c.Start(ctx, c.Committer)
		}
		if err == nil {
			_, _ = c.ReloadIndexes(ctx) // otherwise the first commit does it
		}
		if err != nil {
			c.stop()
			_ = e.Close()
			return nil, err
		}
	}
	return c, nil
}

// openEngine retries while the database answers that it cannot serve yet, as one does that is waking or full.
// An address at which nothing answers is more likely a mistake, so it is reported at once.
func (c *Config) openEngine(ctx context.Context, db engine.Database) (e engine.Engine, err error) {
	spent := c.Retry.Do(ctx, func() error {
		e, err = engine.Open(ctx, db, engine.Config{Lease: c.Lease, Stall: c.StallLimit(), Existing: c.Existing, ReadOnly: c.ReadOnly})
		if answer := (interface{ SQLState() string })(nil); errors.As(err, &answer) {
			return err
		}
		return nil
	})
	return e, cmp.Or(spent, err)
}

func (c *Core) stop() {
	c.Finishing.Stop()
	c.Background.Stop()
	c.storeLastRefusals()
	c.Committer.Close()
	c.loader.Close()
	c.past.Close()
}

// Close gives up this process's lease, so that whatever it still holds can be taken at once.
func (c *Core) Close() error {
	c.stop()
	if !c.ReadOnly {
		// Should this fail, the lease expires instead.
		if err := c.Retire(context.Background(), c.ID); err != nil {
			c.Logger.Warn("custody: the lease could not be given up", slog.Any("error", err))
		}
	}
	return c.db.Close()
}

// Timeout is how long one round trip may take.
func (c *Core) Timeout() time.Duration { return min(max(c.Lease/2, 2*time.Second), 5*time.Second) }

// BeginSQL starts a transaction that cannot change records: a read-only one, or one whose statements commit by themselves.
func (c *Core) BeginSQL(ctx context.Context, o engine.TxOptions) (engine.Statements, error) {
	return c.db.Begin(ctx, o)
}

// Classify is as engine.SQL describes it.
func (c *Core) Classify(err error) error { return c.db.Classify(err) }

// Pool describes the connections that the game's SQL draws on.
func (c *Core) Pool() engine.PoolStats { return c.db.Pool() }
