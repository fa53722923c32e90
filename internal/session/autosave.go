package session

import (
	"context"
	"log/slog"
	"maps"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/write"
)

const (
	// wheelSlots is how many steps an autosave period has. A session keeps one for life, which spreads the load
	// even when a game loop changes every session at once.
	wheelSlots = 1 << wheelBits
	wheelBits  = 6
	// slotSessions fill a slot. A batch costs the database far more than a save in it, so few sessions use few slots.
	slotSessions = 256
)

// wheel holds the sessions that have unsaved changes. Its cost does not depend on how many do not.
type wheel struct {
	mu     sync.Mutex
	slots  [wheelSlots]map[*Hold]struct{}
	seated [wheelSlots]int // sessions, changed or not
}

// seat gives h the first slot with room, or else the emptiest. Reversing the bits keeps those in use evenly apart.
func (w *wheel) seat(h *Hold) {
	w.mu.Lock()
	defer w.mu.Unlock()
	h.wheelSlot = 0
	for i := uint8(1); i < wheelSlots && w.seated[h.wheelSlot] >= slotSessions; i++ {
		if slot := int(bits.Reverse8(i) >> (8 - wheelBits)); w.seated[slot] < w.seated[h.wheelSlot] {
			h.wheelSlot = slot
		}
	}
	w.seated[h.wheelSlot]++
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
	w.seated[h.wheelSlot]--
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

// period is the time between a session's autosaves.
func (m *Manager) period() time.Duration { return min(m.core.Autosave, m.core.MaxUnsaved/2) }

func (m *Manager) keepSaving() {
	ctx := m.background.Context()
	step := max(m.period()/wheelSlots, 1)
	tick := time.NewTicker(max(step, time.Millisecond))
	defer tick.Stop()
	// Each server starts at a random step, so that those which start together do not save together.
	phase := rand.Int64N(wheelSlots)
	start, done := time.Now(), phase
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		if !m.core.Healthy() {
			continue // the slots that an outage passes over are all due when it ends
		}
		due := phase + int64(time.Since(start)/step)
		for done = max(done, due-wheelSlots); done < due; done++ {
			m.saveTogether(m.wheel.take(int(done % wheelSlots)))
		}
	}
}

func (m *Manager) saveTogether(due map[*Hold]struct{}) {
	for holds := range slices.Chunk(slices.Collect(maps.Keys(due)), slotSessions) {
		cohort := write.NewCohort(len(holds))
		for _, h := range holds {
			m.autosaves.push(func(ctx context.Context) { h.autosave(cohort.Join(ctx)) })
		}
	}
}

// autosave waits its turn behind a quick Tx or a slow save, and leaves the session on the wheel if it fails.
func (h *Hold) autosave(ctx context.Context, skip func()) {
	defer skip()
	h.mu.Lock()
	clean := len(h.dirty) == 0
	h.queued = !clean
	h.mu.Unlock()
	if len(h.slot) > 0 {
		skip()
	}
	if clean || !h.awaitSlotSavingAside(ctx) {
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
