package session

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/custody/custody/internal/fault"
)

// wheelSlots is how many steps an autosave period has. Each session has a random one, which spreads the load
// even when a game loop changes every session at once.
const wheelSlots = 64

// wheel holds the sessions that have unsaved changes. Its cost does not depend on how many do not.
type wheel struct {
	mu    sync.Mutex
	slots [wheelSlots]map[*Hold]struct{}
}

func (w *wheel) add(h *Hold) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.slots[h.wheelSlot] == nil {
		w.slots[h.wheelSlot] = map[*Hold]struct{}{}
	}
	w.slots[h.wheelSlot][h] = struct{}{}
}

func (w *wheel) remove(h *Hold) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.slots[h.wheelSlot], h)
}

func (w *wheel) take(slot int) map[*Hold]struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	due := w.slots[slot]
	w.slots[slot] = nil
	return due
}

func (h *Hold) scheduleLocked() {
	if !h.queued {
		h.queued = true
		h.m.wheel.add(h)
	}
}

func (m *Manager) keepSaving() {
	ctx := m.background.Context()
	step := max(min(m.core.Autosave, m.core.MaxUnsaved/2)/wheelSlots, 1)
	tick := time.NewTicker(max(step, time.Millisecond))
	defer tick.Stop()
	start, done := time.Now(), int64(0)
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		if !m.core.Healthy() {
			continue // the slots that an outage passes over are all due when it ends
		}
		due := int64(time.Since(start) / step)
		for done = max(done, due-wheelSlots); done < due; done++ {
			for h := range m.wheel.take(int(done % wheelSlots)) {
				m.autosaves.push(h)
			}
		}
	}
}

// autosave waits its turn behind a Tx or a slow save, and leaves the session on the wheel if it fails.
func (h *Hold) autosave(ctx context.Context) {
	h.mu.Lock()
	clean := len(h.dirty) == 0
	h.queued = !clean
	h.mu.Unlock()
	if clean || !h.awaitSlot(ctx) {
		return
	}
	h.mu.Lock()
	h.queued = false
	h.mu.Unlock()
	err := h.save(ctx, false)
	if code := fault.CodeOf(err); code != "" && code != fault.Unavailable && code != fault.OutcomeUnknown && h.Err() == nil && ctx.Err() == nil {
		kind, id := h.Key.Split()
		h.m.core.Logger.Warn("custody: an autosave failed and will be tried again",
			slog.String("kind", kind), slog.String("id", id), slog.Any("error", err))
	}
}
