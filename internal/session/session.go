// Package session keeps held records in memory: updates, autosave, handoff and release.
package session

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/custody/custody/internal/background"
	"github.com/custody/custody/internal/catalog"
	"github.com/custody/custody/internal/codec"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/schema"
	"github.com/custody/custody/internal/write"
)

// Session is a held record and its value.
type Session[T any] struct {
	Hold
	schema *schema.Schema[T]
	state  atomic.Pointer[schema.State[T]] // the published value, which the game never sees
}

// Claim takes custody of a record. With wait, it asks a live holder to hand over.
// If there is no record and initial is not nil, it creates one with that value.
func Claim[T any](
	ctx context.Context, m *Manager, sc *schema.Schema[T], d *catalog.Declaration, key record.Key, wait bool, initial *T,
) (*Session[T], error) {
	s := &Session[T]{schema: sc}
	h := &s.Hold
	h.Lease, h.m, h.schema = lease.Lease{Key: key, Token: record.Random()}, m, sc.Number()
	h.slot, h.edit, h.done = make(chan struct{}, 1), make(chan struct{}, 1), make(chan struct{})
	// The token is known before the claim is sent, so that a request for it is never taken for a stray one.
	if !m.register(h) {
		return nil, fault.Closed()
	}
	claimed := false
	defer func() {
		if !claimed {
			h.end(h.fault(fault.Released, ""))
		}
	}()
	var doc schema.Doc[T]
	var upgrade []record.Part
	accept := func(r record.Record) (err error) {
		if doc, upgrade, err = sc.Decode(r.Schema, r.Parts); err != nil {
			return err
		}
		if err = sc.Validate(doc.Value); err != nil {
			return err
		}
		return d.Claim(ctx, r.Head, wait)
	}
	var create func() (int32, []record.Part, error)
	if initial != nil {
		create = func() (int32, []record.Part, error) {
			_, parts, err := sc.Next(schema.Doc[T]{}, initial)
			return sc.Number(), record.Patch(nil, parts), err
		}
	}
	r, err := m.core.Claim(ctx, lease.Claim{
		Lease: h.Lease, Holder: m.core.ID, Wait: wait, Stop: m.closing, Accept: accept, Create: create, Cause: write.Cause{Name: "Claim"},
	})
	if err != nil {
		return nil, err
	}
	claimed = true
	s.state.Store(schema.NewState(doc))
	if r.HasMail {
		background.Nudge(h.mailChan())
	} else {
		m.recheckMail(h)
	}
	h.mu.Lock()
	h.stored, h.upgrade = r.State, upgrade
	h.phase = max(h.phase, live)
	asked := h.asked
	h.mu.Unlock()
	if asked != "" {
		h.startRelease(asked)
	}
	return s, nil
}

// View calls fn with a copy of the published value, and refuses a change to it, which would otherwise vanish unnoticed.
func (s *Session[T]) View(fn func(*T)) error {
	if err := s.barred.Load(); err != nil {
		return err
	}
	value := s.state.Load().Doc().Value
	copied := s.schema.Clone(value)
	if fn(copied); s.schema.StoresAlike(value, copied) {
		return nil
	}
	err := s.fault(fault.Invalid, "the function given to View changed the value; use Update")
	if report := s.m.core.Hooks.Misused; report != nil {
		report(err)
	}
	return err
}

// Update runs fn on a copy of the value, and publishes the copy if fn returns nil and it can be stored.
func (s *Session[T]) Update(ctx context.Context, wait bool, fn func(*T) error) error {
	return s.change(ctx, wait, func(old *schema.State[T]) (*schema.State[T], []record.Part, error) {
		return s.schema.Update(old, fn)
	})
}

// GetField returns a copy of one field of the published value.
func GetField[T, F any](s *Session[T], f *codec.Field[T, F]) (v F, err error) {
	if err := s.barred.Load(); err != nil {
		return v, err
	}
	return schema.GetField(s.state.Load(), f), nil
}

// UpdateField is Update for one field.
func UpdateField[T, F any](ctx context.Context, s *Session[T], f *codec.Field[T, F], wait bool, fn func(*F) error) error {
	return s.change(ctx, wait, func(old *schema.State[T]) (*schema.State[T], []record.Part, error) {
		return schema.UpdateField(s.schema, old, f, fn)
	})
}

// change publishes the state that advance returns, and schedules the saving of its parts. Every update comes through here.
func (s *Session[T]) change(ctx context.Context, wait bool, advance func(*schema.State[T]) (*schema.State[T], []record.Part, error)) error {
	h := &s.Hold
	if err := h.acquire(ctx, h.edit, wait); err != nil {
		return err
	}
	defer func() { <-h.edit }()
	if err := h.admitUpdate(); err != nil {
		return err
	}
	old := s.state.Load()
	next, changes, err := advance(old)
	if err == nil {
		err = h.m.core.Indexes().CheckUpdate(h.Key, changes)
	}
	if err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.refusalLocked(); err != nil || next == old {
		return err
	}
	if s.state.Store(next); len(changes) == 0 {
		return nil // only transient fields changed
	}
	if h.dirty = record.Merge(h.dirty, changes); h.dirtyAt == 0 {
		h.dirtyAt = now()
	}
	h.scheduleLocked()
	return nil
}

func (h *Hold) admitUpdate() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.refusalLocked(); err != nil {
		return err
	}
	if oldest, limit := h.oldestLocked(), h.m.core.MaxUnsaved; oldest != 0 && time.Duration(now()-oldest) > limit {
		return h.troubledLocked(fault.Unavailable, "changes have gone unsaved for more than "+limit.String())
	}
	return nil
}
