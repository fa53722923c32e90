package txn

import (
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// watchdog has an attempt's latches for as long as the game's code can run, and gives them up if that stalls.
// An attempt that loses a session fails. One that loses only key locks goes on, and risks a conflict.
type watchdog struct {
	mu       sync.Mutex
	timer    *time.Timer // runs while held is not empty
	held     []Latch
	pinned   record.Key // one of the heads that Assert has locked
	pinTimer *time.Timer
	lapsed   bool   // it has given latches up
	cancel   func() // ends the database transaction
	err      error  // why the attempt cannot commit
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
		w.timer = time.AfterFunc(t.runner.core.StallLimit(), t.evict)
	default:
		w.timer = time.AfterFunc(min(lockPatience, t.runner.core.StallLimit()), t.passKeys)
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
		w.timer = time.AfterFunc(t.runner.core.StallLimit()-lockPatience, t.evict)
	}
}

// watchPin notes that the attempt has locked the head at key, which keeps its session from being released.
func (t *Tx) watchPin(key record.Key) {
	w := &t.watchdog
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pinTimer == nil {
		w.pinned, w.pinTimer = key, time.AfterFunc(t.runner.core.StallLimit(), t.evict)
	}
}

// evict gives up every latch and pin.
func (t *Tx) evict() {
	w := &t.watchdog
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, g := range w.held {
		if _, isKey := g.(keyLatch); !isKey {
			t.stallLocked(g.Key())
		}
		g.Unlock()
	}
	if w.pinned != "" {
		t.stallLocked(w.pinned)
	}
	w.held, w.lapsed = nil, true
}

// stallLocked fails the attempt for having kept the session at key.
func (t *Tx) stallLocked(key record.Key) {
	w, c := &t.watchdog, t.runner.core
	if w.err != nil {
		return
	}
	err := fault.New(fault.Timeout, "the Tx was rolled back after keeping a session for %v, which is the limit (Lease and MaxWait together)",
		c.StallLimit())
	err.Kind, err.ID = key.Split()
	if w.err = err; w.cancel != nil {
		w.cancel()
	}
	go c.Logger.Warn("custody: a Tx stalled, and its sessions were taken back", slog.Any("error", err))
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
	if w.pinTimer != nil {
		w.pinTimer.Stop()
	}
	if w.lapsed && !t.secured {
		t.latches, t.overtaken = slices.Clone(w.held), true
	}
	w.held, w.pinned, t.secured = nil, "", true
	return w.err
}
