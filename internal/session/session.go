// Package session keeps held records in memory: updates, autosave, handoff and release.
package session

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/custody/custody/internal/background"
	"github.com/custody/custody/internal/catalog"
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
	doc    atomic.Pointer[schema.Doc[T]] // the published value
}

// Claim takes custody of a record. With wait, it asks a live holder to hand over.
func Claim[T any](ctx context.Context, m *Manager, sc *schema.Schema[T], d *catalog.Declaration, key record.Key, wait bool) (*Session[T], error) {
	s := &Session[T]{schema: sc}
	h := &s.Hold
	h.Lease, h.m, h.schema, h.wheelSlot = lease.Lease{Key: key, Token: record.Random()}, m, sc.Number(), rand.IntN(wheelSlots)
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
	r, err := m.core.Claim(ctx, lease.Claim{
		Lease: h.Lease, Holder: m.core.ID, Wait: wait, Stop: m.closing, Accept: accept, Cause: write.Cause{Name: "Claim"},
	})
	if err != nil {
		return nil, err
	}
	claimed = true
	s.doc.Store(&doc)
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

// View calls fn with the published value.
func (s *Session[T]) View(fn func(*T)) error {
	if err := s.barred.Load(); err != nil {
		return err
	}
	value := s.doc.Load().Value
	if !s.m.core.Hooks.Rehearse {
		fn(value)
		return nil
	}
	copied := s.schema.Clone(value)
	if fn(copied); s.schema.Equal(value, copied) {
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
	h := &s.Hold
	if err := h.acquire(ctx, h.edit, wait); err != nil {
		return err
	}
	defer func() { <-h.edit }()
	if err := h.admitUpdate(); err != nil {
		return err
	}
	old := s.doc.Load()
	draft := s.schema.Clone(old.Value)
	if err := fn(draft); err != nil {
		return err
	}
	next, changes, err := s.schema.Next(*old, draft)
	if err == nil {
		err = h.m.core.Indexes().CheckUpdate(h.Key, changes)
	}
	if err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.refusalLocked(); err != nil || next.Value == old.Value {
		return err
	}
	if s.doc.Store(&next); len(changes) == 0 {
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
		err := h.fault(fault.Unavailable, "changes have gone unsaved for more than "+limit.String())
		if h.trouble != nil {
			err.Err = errors.New(h.trouble.Error()) // its code is not this call's
		}
		return err
	}
	return nil
}
