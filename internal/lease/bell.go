package lease

import (
	"context"
	"time"
)

// Bell says when to read a holder's signals. While notifications are heard, it rings only for one of those or for a
// heartbeat that found signals, so a holder without any costs the database nothing. Otherwise it rings at each poll.
type Bell struct {
	k       *Keeper
	woken   <-chan struct{}
	unwatch func()
	tick    *time.Ticker
	hearing int64 // when the signals were last read
}

// NewBell returns a bell for one goroutine. It does not ring for signals that were left earlier.
func (k *Keeper) NewBell(holder int64, lease time.Duration) *Bell {
	b := &Bell{k: k, tick: time.NewTicker(min(k.config.Poll, BeatInterval(lease)))}
	b.woken, b.unwatch = k.Watch(holder)
	b.hearing = k.hearing()
	return b
}

func (k *Keeper) hearing() int64 {
	if k.config.Hearing == nil || !k.Healthy() {
		return 0
	}
	return k.config.Hearing()
}

// Wait reports true when the bell rings, or false if ctx or until ends first. until may be nil.
func (b *Bell) Wait(ctx context.Context, until <-chan struct{}) bool {
	for {
		select {
		case <-ctx.Done():
			return false
		case <-until:
			return false
		case <-b.woken:
			b.hearing = b.k.hearing()
			return true
		case <-b.tick.C:
			if before := b.hearing; before == 0 || before != b.k.hearing() {
				b.hearing = b.k.hearing()
				return true
			}
		}
	}
}

// Stop ends the bell.
func (b *Bell) Stop() {
	b.unwatch()
	b.tick.Stop()
}
