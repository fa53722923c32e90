package lease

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

// beats is the state of this process's lease.
type beats struct {
	now         chan struct{} // asks for a beat ahead of time
	interrupted chan struct{}
	healthy     atomic.Bool
	epoch       atomic.Int64
	witness     witness // belongs to the goroutine that beats

	mu     sync.Mutex
	beaten chan struct{} // closed when the next beat to start has ended
}

func (h *beats) init() {
	h.now, h.interrupted, h.beaten = make(chan struct{}, 1), make(chan struct{}, 1), make(chan struct{})
}

// Healthy reports whether the last heartbeat reached the database.
func (k *Keeper) Healthy() bool { return k.beats.healthy.Load() }

// Interrupted receives after an outage, an expiry, a restart or a failover: whenever signals may have been lost,
// or the database may have gone back in time.
func (k *Keeper) Interrupted() <-chan struct{} { return k.beats.interrupted }

// Epoch changes when the database has restarted or failed over.
func (k *Keeper) Epoch() int64 { return k.beats.epoch.Load() }

// BeatInterval is how often a holder with this lease should beat.
func BeatInterval(lease time.Duration) time.Duration { return min(lease/5, time.Second) }

// Beat renews any holder's lease. Pass broken if its previous beat failed.
func (k *Keeper) Beat(ctx context.Context, holder int64, name string, lease time.Duration, broken bool) (engine.Pulse, error) {
	return k.sendBeat(ctx, engine.Beat{Holder: holder, Name: name, Lease: lease}, broken)
}

func (k *Keeper) sendBeat(ctx context.Context, b engine.Beat, broken bool) (p engine.Pulse, err error) {
	if !broken {
		b.Gap = 3 * BeatInterval(b.Lease)
	}
	// The slack bounds the wait for a dead holder whose lease is too short to watch on a slow database.
	b.Slack = 3 * b.Gap
	err = k.call(ctx, func(ctx context.Context) error {
		p, err = k.db.Beat(ctx, b)
		return err
	})
	if p.Signalled {
		k.topics.wake(b.Holder)
	}
	return p, err
}

func (k *Keeper) beat(ctx context.Context) error {
	h := &k.beats
	wasHealthy := h.healthy.Load()
	b := engine.Beat{Holder: k.ID, Name: k.config.Server, Lease: k.config.Lease, Watches: h.witness.watches(time.Now())}
	pulse, err := k.sendBeat(ctx, b, !wasHealthy)
	h.healthy.Store(err == nil)
	if err != nil {
		if wasHealthy && ctx.Err() == nil {
			k.config.Logger.Warn("custody: the database is unreachable; sessions carry on in memory", slog.Any("error", err))
		}
		return err
	}
	h.witness.note(time.Now(), pulse, !wasHealthy)
	if restarted := h.epoch.Swap(pulse.Epoch) != pulse.Epoch; restarted || !wasHealthy || pulse.Lapsed {
		background.Nudge(h.interrupted)
	}
	return nil
}

func (k *Keeper) keepBeating() {
	ctx, h := k.background.Context(), &k.beats
	interval := h.witness.interval(k.config.Lease)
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
		if wasHealthy := k.Healthy(); k.beat(ctx) == nil && !wasHealthy {
			k.config.Logger.Info("custody: the database is reachable again")
		}
		close(beaten)
		if next := h.witness.interval(k.config.Lease); next != interval {
			interval = next
			tick.Reset(interval)
		}
	}
}

// beatNow asks for a beat, and waits a moment for it. The wait is short because on SQLite the caller may hold the writer.
func (k *Keeper) beatNow(ctx context.Context) {
	k.beats.mu.Lock()
	beaten := k.beats.beaten
	k.beats.mu.Unlock()
	background.Nudge(k.beats.now)
	select {
	case <-beaten:
	case <-ctx.Done():
	case <-time.After(100 * time.Millisecond):
	}
}

// keepSweeping removes what dead servers left. It keeps their rows for 100 of their own leases, because a server
// that was only cut off needs its receipts when it returns.
func (k *Keeper) keepSweeping() {
	ctx := k.background.Context()
	pause := retry.NewPause(k.config.Lease, 10*k.config.Lease)
	for pause.Sleep(ctx) {
		err := k.call(ctx, func(ctx context.Context) error { return k.db.Sweep(ctx, 100) })
		if err != nil && ctx.Err() == nil && k.Healthy() {
			k.config.Logger.Warn("custody: housekeeping failed", slog.Any("error", err))
		}
	}
}
