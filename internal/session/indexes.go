package session

import (
	"context"
	"slices"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/index"
)

// heedIndexes takes the signals about indexes out of a list. It dismisses them, in the background, only once no session
// has an unsaved change that the new definitions would refuse. Until then they come again.
func (m *Manager) heedIndexes(signals []engine.Signal) []engine.Signal {
	other := func(s engine.Signal) bool { return s.Reason != engine.Redefined }
	redefined := slices.DeleteFunc(slices.Clone(signals), other)
	if len(redefined) > 0 && m.heeding.CompareAndSwap(false, true) {
		m.background.Go(func() {
			defer m.heeding.Store(false)
			ctx := m.background.Context()
			indexes, err := m.core.ReloadIndexes(ctx)
			for _, h := range m.all() {
				if err == nil {
					err = h.saveBefore(ctx, indexes)
				}
			}
			if err == nil {
				_ = m.core.Dismiss(ctx, redefined...)
			}
		})
	}
	return slices.DeleteFunc(signals, func(s engine.Signal) bool { return !other(s) })
}

// saveBefore saves the session if it has accepted an update that these indexes refuse.
func (h *Hold) saveBefore(ctx context.Context, indexes *index.Set) error {
	if kind, _ := h.Key.Split(); len(indexes.Of(kind)) == 0 || !h.awaitSlot(ctx) {
		return ctx.Err()
	}
	err := h.acquire(ctx, h.edit, true) // an update that is running may have seen the old definitions
	if err == nil {
		h.mu.Lock()
		dirty := h.dirty
		h.mu.Unlock()
		<-h.edit
		if indexes.CheckUpdate(h.Key, dirty) != nil {
			return h.save(ctx, false)
		}
	}
	<-h.slot
	return err
}
