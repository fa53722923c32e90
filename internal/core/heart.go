package core

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/custody/custody/internal/background"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/retry"
)

// heart is the state of this process's lease.
type heart struct {
	now     chan struct{} // asks for a beat ahead of time
	shaken  chan struct{}
	healthy atomic.Bool
	epoch   atomic.Int64
	witness witness // belongs to the goroutine that beats

	mu     sync.Mutex
	beaten chan struct{} // closed when the next beat to start has ended
}

func (h *heart) init() {
	h.now, h.shaken, h.beaten = make(chan struct{}, 1), make(chan struct{}, 1), make(chan struct{})
}

// Healthy reports whether the last heartbeat reached the database.
func (c *Core) Healthy() bool { return c.heart.healthy.Load() }

// Shaken receives after an outage, an expiry, a restart or a failover: whenever signals may have been lost,
// or the database may have gone back in time.
func (c *Core) Shaken() <-chan struct{} { return c.heart.shaken }

// Epoch changes when the database has restarted or failed over.
func (c *Core) Epoch() int64 { return c.heart.epoch.Load() }

// BeatInterval is how often a holder with this lease should beat.
func BeatInterval(lease time.Duration) time.Duration { return min(lease/5, time.Second) }

// Beat renews any holder's lease. Pass broken if its previous beat failed.
func (c *Core) Beat(ctx context.Context, holder int64, name string, lease time.Duration, broken bool) (engine.Pulse, error) {
	return c.sendBeat(ctx, engine.Beat{Holder: holder, Name: name, Lease: lease}, broken)
}

func (c *Core) sendBeat(ctx context.Context, b engine.Beat, broken bool) (p engine.Pulse, err error) {
	if !broken {
		b.Gap = 3 * BeatInterval(b.Lease)
	}
	// The slack bounds the wait for a dead holder whose lease is too short to watch on a slow database.
	b.Slack = 3 * b.Gap
	err = c.Call(ctx, func(ctx context.Context) error {
		p, err = c.Engine.Beat(ctx, b)
		return err
	})
	return p, err
}

func (c *Core) beat(ctx context.Context) error {
	h := &c.heart
	wasHealthy := h.healthy.Load()
	b := engine.Beat{Holder: c.ID, Name: c.Server, Lease: c.Lease, Watches: h.witness.watches(time.Now())}
	pulse, err := c.sendBeat(ctx, b, !wasHealthy)
	h.healthy.Store(err == nil)
	if err != nil {
		if wasHealthy && ctx.Err() == nil {
			c.Logger.Warn("custody: the database is unreachable; sessions carry on in memory", slog.Any("error", err))
		}
		return err
	}
	h.witness.note(time.Now(), pulse, !wasHealthy)
	if restarted := h.epoch.Swap(pulse.Epoch) != pulse.Epoch; restarted || !wasHealthy || pulse.Lapsed {
		background.Nudge(h.shaken)
	}
	return nil
}

func (c *Core) keepBeating() {
	ctx, h := c.Background.Context(), &c.heart
	interval := h.witness.interval(c.Lease)
	tick := time.NewTicker(interval)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		case <-h.now:
		}
		h.mu.Lock()
		beaten := h.beaten
		h.beaten = make(chan struct{})
		h.mu.Unlock()
		if wasHealthy := c.Healthy(); c.beat(ctx) == nil && !wasHealthy {
			c.Logger.Info("custody: the database is reachable again")
		}
		close(beaten)
		if next := h.witness.interval(c.Lease); next != interval {
			interval = next
			tick.Reset(interval)
		}
	}
}

// beatNow asks for a beat, and waits a moment for it. The wait is short because on SQLite the caller may hold the writer.
func (c *Core) beatNow(ctx context.Context) {
	c.heart.mu.Lock()
	beaten := c.heart.beaten
	c.heart.mu.Unlock()
	background.Nudge(c.heart.now)
	select {
	case <-beaten:
	case <-ctx.Done():
	case <-time.After(100 * time.Millisecond):
	}
}

// keepSweeping removes what dead servers left. It keeps their rows for 100 of their own leases, because a server
// that was only cut off needs its receipts when it returns.
func (c *Core) keepSweeping() {
	ctx := c.Background.Context()
	pause := retry.NewPause(c.Lease, 10*c.Lease)
	for pause.Sleep(ctx) {
		err := c.Call(ctx, func(ctx context.Context) error { return c.Engine.Sweep(ctx, 100) })
		if err != nil && ctx.Err() == nil && c.Healthy() {
			c.Logger.Warn("custody: housekeeping failed", slog.Any("error", err))
		}
	}
}
