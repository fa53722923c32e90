package session

import (
	"context"
	"time"

	"github.com/custody/custody/internal/txn"
)

// txPatience is how long an autosave that is due waits for a Tx, whose commit would make it needless.
const txPatience = 100 * time.Millisecond

// txUse is what a session knows of the Tx that has its slot. A save aside stores the updates that came before that Tx,
// while the Tx is still running.
type txUse struct {
	open   bool          // it has not begun to commit
	sealed bool          // it is about to, so no save may go aside
	user   *txn.Tx       // nil until its function asks for the session
	aside  *flight       // until that has landed
	landed chan struct{} // of the last save aside
}

// awaitSlotSavingAside is awaitSlot for an autosave, which a slow Tx must not hold up.
func (h *Hold) awaitSlotSavingAside(ctx context.Context) bool {
	select {
	case h.slot <- struct{}{}:
		return true
	default:
	}
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	h.m.background.Go(func() { h.keepSavingAside(waiting) })
	return h.awaitSlot(ctx)
}

// keepSavingAside saves aside whenever the oldest change has waited a whole period, until ctx ends.
func (h *Hold) keepSavingAside(ctx context.Context) {
	period := h.m.period()
	patience := min(txPatience, period)
	for pause := patience; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		h.mu.Lock()
		pause = max(period-time.Duration(now()-h.dirtyAt), 0)
		if pause == 0 {
			if pause = patience; h.saveAsideLocked() {
				pause = period
			}
		}
		h.mu.Unlock()
	}
}

// saveAsideLocked reports whether it has started a save aside.
func (h *Hold) saveAsideLocked() bool {
	tx := &h.tx
	if !tx.open || tx.sealed || tx.aside != nil || h.phase >= seized || len(h.dirty) == 0 || tx.user != nil && tx.user.BlocksWrites() {
		return false
	}
	f := h.flightLocked(false, nil)
	f.landed = make(chan struct{})
	tx.aside, tx.landed = f, f.landed
	return h.m.background.Go(func() { _ = f.send(h.m.background.Context()) }) // after a failure, the changes are unsaved again
}

// SaveAside implements txn.Saver.
func (g latch) SaveAside() <-chan struct{} {
	g.h.mu.Lock()
	defer g.h.mu.Unlock()
	g.h.saveAsideLocked()
	return g.h.tx.landed
}

func (h *Hold) seal() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.tx.sealed = true
	return h.tx.landed
}

// leaveSlotLocked ends a Tx's use of slot, which passes to a save aside that is still in flight.
func (h *Hold) leaveSlotLocked() {
	aside := h.tx.aside
	if h.tx = (txUse{}); aside != nil {
		aside.slot = h.slot
		return
	}
	if h.phase != seized { // the write in flight is then not the transaction's
		h.setActivityLocked(idle)
	}
	<-h.slot
}
