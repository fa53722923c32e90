package session

import (
	"context"
	"errors"

	"github.com/custody/custody/internal/batch"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// Save makes every earlier update durable.
func (h *Hold) Save(ctx context.Context) error {
	return h.m.core.Retry.Do(ctx, func() error {
		if err := h.acquire(ctx, h.slot, true); err != nil {
			return err
		}
		return h.write(ctx, false)
	})
}

// opLocked returns the op that stores changes on top of what is unsaved, and releases if told to.
func (h *Hold) opLocked(changes []record.Part, release bool) engine.Op {
	changes = record.Merge(h.dirty, changes)
	schema := h.head.Schema
	if len(changes) > 0 {
		schema, changes = h.schema, record.Merge(h.upgrade, changes)
	}
	switch {
	case release:
		return core.Release(h.Key, h.head, schema, changes)
	case len(changes) == 0:
		return core.Check(h.Key, h.head)
	}
	return core.Save(h.Key, h.head, schema, changes)
}

// storedLocked notes that op is durable.
func (h *Hold) storedLocked(op *engine.Op) {
	h.head, h.trouble = op.Next, nil
	if op.Next.Schema == h.schema {
		h.upgrade = nil
	}
}

// flight is a save or a release on its way to the database.
type flight struct {
	h       *Hold
	op      [1]engine.Op
	changes []record.Part
	slot    chan struct{} // to give back, if any
}

// write commits what is unsaved. The caller has slot, which is given back when the outcome is known.
func (h *Hold) write(ctx context.Context, release bool) error {
	var err error
	h.mu.Lock()
	switch {
	case h.ended != nil:
		err = h.ended
	case h.seized:
		err = fault.Closed()
	case len(h.dirty) > 0 || release:
		f := h.flightLocked(release, h.slot)
		h.mu.Unlock()
		return f.send(ctx)
	}
	h.mu.Unlock()
	<-h.slot
	return err
}

func (h *Hold) flightLocked(release bool, slot chan struct{}) *flight {
	f := &flight{h: h, op: [1]engine.Op{h.opLocked(nil, release)}, changes: h.dirty, slot: slot}
	h.dirty, h.dirtyAt, h.flightAt, h.sending = nil, 0, h.dirtyAt, true
	return f
}

func (f *flight) send(ctx context.Context) error {
	h := f.h
	err := h.m.core.Writer.Commit(ctx, engine.Group{Ops: f.op[:]}, f)
	if err != nil && fault.CodeOf(err) == fault.OutcomeUnknown {
		return err
	}
	if f.Settle(err); errors.Is(err, batch.ErrStale) {
		return h.Err()
	}
	return err
}

// Doubt does nothing: whichever way a save went, the value in memory is right.
func (*flight) Doubt() {}

func (f *flight) Settle(err error) {
	h := f.h
	if f.slot != nil {
		defer func() { <-f.slot }()
	}
	switch {
	case err == nil:
		h.mu.Lock()
		h.storedLocked(&f.op[0])
		h.flightAt, h.sending = 0, false
		closing := h.closing
		h.mu.Unlock()
		if f.op[0].Next.Holder == 0 {
			h.end(closing)
		}
	case errors.Is(err, batch.ErrStale):
		h.lose(displaced)
	case fault.CodeOf(err) == fault.OutcomeUnknown:
		h.loseTrack()
	default:
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.trouble, h.sending = err, false; h.ended == nil && len(f.changes) > 0 {
			h.dirty, h.dirtyAt, h.flightAt = record.Merge(f.changes, h.dirty), h.flightAt, 0
			h.scheduleLocked()
		}
	}
}
