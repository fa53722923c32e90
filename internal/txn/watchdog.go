package txn

import (
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/custody/custody/internal/fault"
)

// StallLimit is how long the game's code may keep what others need. It is longer than MaxWait, so that a call that
// waits for its own Tx fails first, and shorter than a claimant's wait.
func (r *Runner) StallLimit() time.Duration { return r.core.Lease + r.core.MaxWait }

// watchdog has an attempt's latches for as long as the game's code can run, and gives them up if that stalls.
// An attempt that loses a session fails. One that loses only key locks goes on, and risks a conflict.
type watchdog struct {
	mu     sync.Mutex
	timer  *time.Timer // runs while held is not empty
	held   []Latch
	lapsed bool   // it has given latches up
	cancel func() // ends the database transaction
	err    error  // why the attempt cannot commit
}

// hold notes a latch that the attempt has acquired.
func (t *Tx) hold(g Latch) error {
	w := &t.watchdog
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil {
		g.Unlock()
		return w.err
	}
	key, isKey := g.(keyLatch)
	if isKey && t.overtaken {
		key.insist()
	}
	switch {
	case len(w.held) > 0:
	case t.overtaken:
		w.timer = time.AfterFunc(t.runner.StallLimit(), t.evict)
	default:
		w.timer = time.AfterFunc(min(lockPatience, t.runner.StallLimit()), t.passKeys)
	}
	w.held = append(w.held, g)
	t.latches, t.highest = append(t.latches, g), max(t.highest, g.Key())
	return nil
}

// passKeys gives up the key locks of a slow attempt. Like evict, it runs beside the attempt's own goroutine, so it
// touches only the watchdog.
func (t *Tx) passKeys() {
	w := &t.watchdog
	w.mu.Lock()
	defer w.mu.Unlock()
	w.held = slices.DeleteFunc(w.held, func(g Latch) bool {
		_, isKey := g.(keyLatch)
		if isKey {
			w.lapsed = true
			g.Unlock()
		}
		return isKey
	})
	if len(w.held) > 0 {
		w.timer = time.AfterFunc(t.runner.StallLimit()-lockPatience, t.evict)
	}
}

// evict gives up every latch.
func (t *Tx) evict() {
	w := &t.watchdog
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, g := range w.held {
		if _, isKey := g.(keyLatch); !isKey && w.err == nil {
			err := fault.New(fault.Timeout, "the Tx was rolled back after keeping a session for %v, which is the limit (Lease and MaxWait together)",
				t.runner.StallLimit())
			err.Kind, err.ID = g.Key().Split()
			if w.err = err; w.cancel != nil {
				w.cancel()
			}
			go t.runner.core.Logger.Warn("custody: a Tx stalled, and its sessions were taken back", slog.Any("error", err))
		}
		g.Unlock()
	}
	w.held, w.lapsed = nil, true
}

// stalled returns an error if the attempt has lost its sessions.
func (w *watchdog) stalled() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

// onStall sets the function that ends the database transaction.
func (w *watchdog) onStall(cancel func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.cancel = cancel; w.err != nil {
		cancel()
	}
}

// secure takes the latches back from the watchdog, once the game's code has run. It fails if the sessions are gone.
// Only after it may the attempt change a session or unlock a latch.
func (t *Tx) secure() error {
	w := &t.watchdog
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
	}
	if w.lapsed && !t.secured {
		t.latches, t.overtaken = slices.Clone(w.held), true
	}
	w.held, t.secured = nil, true
	return w.err
}
