package session

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

// Hold is the part of a session that does not depend on its type: the claim, what is unsaved, and how it ends.
//
// Two semaphores order its users. Whoever writes to the database has slot, until the outcome is known, so there is one
// write in flight. Whoever changes the value has edit. A save takes slot, an update takes edit, a Tx takes both.
// Until a Tx begins to commit, its slot can also cover a save aside.
type Hold struct {
	lease.Lease
	m         *Manager
	schema    int32
	wheelSlot int

	slot, edit chan struct{}
	done       chan struct{}
	barred     atomic.Pointer[fault.Error] // why every call fails: the session has ended, or a Tx is in doubt

	mu       sync.Mutex
	stored   write.State   // as last stored; zero until the claim lands
	upgrade  []record.Part // what migrations changed; goes with the next write but does not cause one
	dirty    []record.Part // changed, and not yet in flight
	dirtyAt  moment        // of the first change in dirty
	flightAt moment        // of the first change in the write in flight
	phase    phase
	activity activity
	tx       txUse
	reason   *fault.Error // from releasing on: what Err is, or will be after the release
	unsaved  unsaved
	queued   bool  // it is on the autosave wheel
	trouble  error // why the last write failed, or is in doubt
	asked    fault.Code
	grace    *time.Timer
	// These are made on first use, so wanted shows whether the game has called Wanted.
	wanted, doubted, mail chan struct{}
}

// moment is monotonic time. Zero means never.
type moment int64

var epoch = time.Now()

func now() moment { return moment(time.Since(epoch)) + 1 }

func (h *Hold) fault(code fault.Code, detail string) *fault.Error {
	err := fault.New(code, "%s", detail)
	err.Kind, err.ID = h.Key.Split()
	return err
}

// Done is closed when the session has ended.
func (h *Hold) Done() <-chan struct{} { return h.done }

// Err says why the session ended, or is nil.
func (h *Hold) Err() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.endedLocked()
}

// Mail receives when letters may be waiting.
func (h *Hold) Mail() <-chan struct{} { return h.mailChan() }

func (h *Hold) mailChan() chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.mail == nil {
		h.mail = make(chan struct{}, 1)
	}
	return h.mail
}

// refusalLocked returns why the session takes no change now, or nil.
func (h *Hold) refusalLocked() error {
	if err := h.barred.Load(); err != nil {
		return err
	}
	if h.phase >= releasing {
		return h.reason
	}
	return nil
}

// acquire takes one of the semaphores. It waits for at most MaxWait, and not at all for a session that is barred.
func (h *Hold) acquire(ctx context.Context, sem chan struct{}, wait bool) error {
	select {
	case sem <- struct{}{}:
		return nil
	default:
	}
	h.mu.Lock()
	barred := h.barred.Load()
	if h.doubted == nil && wait {
		h.doubted = make(chan struct{})
	}
	doubted := h.doubted
	h.mu.Unlock()
	if barred != nil {
		return barred
	}
	if !wait {
		return h.fault(fault.Busy, "a Tx or another update has the session")
	}
	select {
	case sem <- struct{}{}:
		return nil
	case <-h.done:
		return h.Err()
	case <-doubted:
		return h.inDoubt()
	case <-ctx.Done():
		return fault.Context(ctx)
	case <-time.After(h.m.core.MaxWait):
		return h.stillBusy()
	}
}

// stillBusy returns the error of a call that has waited MaxWait for its turn.
func (h *Hold) stillBusy() *fault.Error {
	h.mu.Lock()
	defer h.mu.Unlock()
	inUse := "the session has been in use for " + h.m.core.MaxWait.String()
	if h.activity == sending {
		return h.troubledLocked(fault.Busy, inUse+"; an earlier write waits for the database")
	}
	return h.fault(fault.Busy, inUse+"; inside a Tx, pass the context that its function was given")
}

// troubledLocked returns a fault that tells of the last write's trouble, if it had any, and does not take on its code.
func (h *Hold) troubledLocked(code fault.Code, detail string) *fault.Error {
	err := h.fault(code, detail)
	if h.trouble != nil {
		err.Err = errors.New(h.trouble.Error())
	}
	return err
}

// awaitSlot takes slot for background work, however long that takes. It reports false if the session or ctx ends first.
func (h *Hold) awaitSlot(ctx context.Context) bool {
	select {
	case h.slot <- struct{}{}:
		return true
	case <-h.done:
	case <-ctx.Done():
	}
	return false
}

func (h *Hold) inDoubt() *fault.Error {
	return h.fault(fault.Unavailable, "a Tx on the session may have committed, and the database has not yet said whether it did")
}

// doubt bars the session until the Tx that has it lets go.
func (h *Hold) doubt() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.barred.CompareAndSwap(nil, h.inDoubt())
	if h.doubted != nil {
		close(h.doubted)
		h.doubted = nil
	}
}

// oldestLocked returns when the oldest unsaved change was made.
func (h *Hold) oldestLocked() moment {
	if h.flightAt != 0 {
		return h.flightAt
	}
	return h.dirtyAt
}

// end finishes the session. The first reason stands.
func (h *Hold) end(reason *fault.Error) { h.endDropping(reason, droppedWithClaim) }

// endDropping is end, and says how any unsaved changes are lost.
func (h *Hold) endDropping(reason *fault.Error, how unsaved) {
	h.mu.Lock()
	if h.phase == ended {
		h.mu.Unlock()
		return
	}
	dropped := h.oldestLocked() != 0
	if h.phase, h.reason = ended, reason; dropped {
		h.unsaved = how
	}
	h.barred.Store(reason)
	h.dirty, h.upgrade, h.dirtyAt, h.flightAt = nil, nil, 0, 0
	if h.grace != nil {
		h.grace.Stop()
	}
	asked := h.asked
	h.mu.Unlock()
	if dropped {
		h.m.core.Logger.Warn("custody: a session ended with unsaved changes", slog.Any("error", reason))
	}
	h.m.forget(h)
	close(h.done)
	if asked == fault.HandedOff {
		h.m.core.Announce(h.Token)
	}
}

// lose ends a session that can no longer write. Its memory is never saved over what the database has,
// and if the claim still stands there, it is given up.
func (h *Hold) lose(why string) {
	h.end(h.fault(fault.Lost, why))
	h.m.core.Disown(h.Lease)
}

// loseTrack ends a session whose last write may or may not be stored.
func (h *Hold) loseTrack() {
	h.mu.Lock()
	h.activity = untracked
	h.mu.Unlock()
	h.lose("whether its last write was stored can no longer be known")
}

const displaced = "someone else has taken the record, or the database has gone back in time"

// verify ends the session, and returns why, unless stored is its head. The caller has slot.
func (h *Hold) verify(stored record.Head) error {
	h.mu.Lock()
	same := h.stored.Same(stored)
	h.mu.Unlock()
	if same {
		return nil
	}
	h.lose(displaced)
	return h.Err()
}
