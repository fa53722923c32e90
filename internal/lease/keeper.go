// Package lease decides who may write a record: heartbeats, claims, handoff, and the signals between holders.
package lease

import (
	"context"
	"log/slog"
	"time"

	"github.com/custody/custody/internal/background"
	"github.com/custody/custody/internal/batch"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/retry"
	"github.com/custody/custody/internal/write"
)

// MinLease is the shortest lease that a holder may ask for.
const MinLease = 20 * time.Millisecond

// CheckHolder validates a holder's name and lease.
func CheckHolder(name string, lease time.Duration) error {
	if lease < MinLease {
		return fault.New(fault.Invalid, "a lease of %v is below the least, %v", lease, MinLease)
	}
	return record.CheckID("the server name", name)
}

// Config tunes a Keeper.
type Config struct {
	Server                string
	Lease, Grace, MaxWait time.Duration
	Timeout               time.Duration // for one round trip
	Poll                  time.Duration // how often to look at a record that is being handed over
	Hearing               func() int64  // as in engine.Traits
	Retry                 *retry.Policy
	Logger                *slog.Logger
}

// Keeper keeps this process's lease, which keeps its receipts alive and lets it see others expire.
// It claims records for this process and for remote holders.
type Keeper struct {
	ID int64 // this process as a holder

	config     Config
	db         engine.Leases
	loader     *batch.Loader
	committer  *write.Committer
	background *background.Group
	beats      beats
	topics     topics
	holders    holderNames
}

// NewKeeper returns a keeper that can only look at holders until it is started. Its work ends with tasks.
func NewKeeper(db engine.Leases, loader *batch.Loader, tasks *background.Group, c Config) *Keeper {
	k := &Keeper{ID: record.Random(), config: c, db: db, loader: loader, background: tasks}
	k.beats.init()
	k.topics.init()
	return k
}

// Start takes the lease and keeps it from then on.
func (k *Keeper) Start(ctx context.Context, committer *write.Committer) error {
	k.committer = committer
	if err := k.config.Retry.Do(ctx, func() error { return k.beat(ctx) }); err != nil {
		return err
	}
	<-k.beats.interrupted // the first beat finds no row, and nothing was held
	k.background.Go(k.keepBeating)
	k.background.Go(k.keepListening)
	k.background.Go(k.keepNotifying)
	k.background.Go(k.keepSweeping)
	return nil
}

// Retire ends a holder's lease, so that whatever it still holds can be taken at once.
func (k *Keeper) Retire(ctx context.Context, holder int64) error {
	return k.call(ctx, func(ctx context.Context) error { return k.db.Retire(ctx, holder) })
}

// Holders returns the row of every holder.
func (k *Keeper) Holders(ctx context.Context) (rows []engine.Holder, err error) {
	err = k.call(ctx, func(ctx context.Context) error {
		rows, err = k.db.Holders(ctx)
		return err
	})
	return rows, err
}

// call makes one round trip to the database.
func (k *Keeper) call(ctx context.Context, call func(context.Context) error) error {
	return retry.Within(ctx, k.config.Timeout, call)
}
