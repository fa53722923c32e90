package session

import (
	"context"
	"errors"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

// Save makes every earlier update durable.
func (h *Hold) Save(ctx context.Context) error {
	return h.m.core.Retry.Do(ctx, func() error {
		if err := h.acquire(ctx, h.slot, true); err != nil {
			return err
		}
		return h.save(ctx, false)
	})
}

// unwritableLocked returns why no write of the session may start, or nil.
func (h *Hold) unwritableLocked() error {
	if h.phase == seized {
		return fault.Closed()
	}
	return h.endedLocked()
}

// stepLocked returns the step that stores changes on top of what is unsaved, and releases if told to.
func (h *Hold) stepLocked(changes []record.Part, release bool) write.Step {
	changes = record.Merge(h.dirty, changes)
	schema := h.stored.Schema
	if len(changes) > 0 {
		schema, changes = h.schema, record.Merge(h.upgrade, changes)
	}
	switch {
	case release:
		return write.Release(h.Key, h.stored, schema, changes)
	case len(changes) == 0:
		return write.Check(h.Key, h.stored)
	}
	return write.Save(h.Key, h.stored, schema, changes)
}

// storedLocked notes that step is durable.
func (h *Hold) storedLocked(step *write.Step) {
	h.stored, h.trouble = step.After, nil
	if step.After.Schema == h.schema {
		h.upgrade = nil
	}
}

// flight is a save or a release on its way to the database.
type flight struct {
	h       *Hold
	step    [1]write.Step
	changes []record.Part
	slot    chan struct{} // to give back, if any; under h.mu
	noWait  bool          // it fails with fault.Busy if the record is locked
	landed  chan struct{} // of a save aside; closed when the outcome is known
}

// save commits what is unsaved. The caller has slot, which is given back when the outcome is known.
func (h *Hold) save(ctx context.Context, release bool) error {
	h.mu.Lock()
	err := h.unwritableLocked()
	if err == nil && (len(h.dirty) > 0 || release) {
		f := h.flightLocked(release, h.slot)
		f.noWait = release && len(f.changes) > 0
		h.mu.Unlock()
		return f.send(ctx)
	}
	h.mu.Unlock()
	<-h.slot
	return err
}

func (h *Hold) flightLocked(release bool, slot chan struct{}) *flight {
	f := &flight{h: h, step: [1]write.Step{h.stepLocked(nil, release)}, changes: h.dirty, slot: slot}
	h.dirty, h.dirtyAt, h.flightAt = nil, 0, h.dirtyAt
	h.setActivityLocked(sending)
	return f
}

func (f *flight) send(ctx context.Context) error {
	h := f.h
	change := write.Change{Steps: f.step[:], Cause: write.Cause{Name: "Save"}}
	err := h.m.core.Commit(ctx, write.Request{Changes: []write.Change{change}, Watcher: f, Accepted: true, NoWait: f.noWait})
	if err != nil && fault.CodeOf(err) == fault.OutcomeUnknown {
		h.mu.Lock()
		defer h.mu.Unlock()
		if cause := errors.Unwrap(err); h.activity == sending && fault.Transient(cause) {
			h.trouble = cause
		}
		return err
	}
	if f.Settle(err); errors.Is(err, write.ErrStale) || errors.Is(err, write.ErrClash) {
		return h.Err()
	}
	return err
}

// Doubt does nothing: whichever way a save went, the value in memory is right.
func (*flight) Doubt() {}

func (f *flight) Settle(err error) {
	h := f.h
	defer f.land()
	switch {
	case err == nil:
		h.mu.Lock()
		h.storedLocked(&f.step[0])
		h.setActivityLocked(idle)
		h.flightAt = 0
		reason := h.reason
		h.mu.Unlock()
		if f.step[0].After.Holder == 0 {
			h.end(reason)
		}
	case errors.Is(err, write.ErrStale):
		h.lose(displaced)
	case errors.Is(err, write.ErrClash):
		h.lose(err.Error())
	case fault.CodeOf(err) == fault.OutcomeUnknown:
		h.loseTrack()
	default:
		h.mu.Lock()
		defer h.mu.Unlock()
		h.setActivityLocked(idle)
		if h.trouble = err; h.phase != ended && len(f.changes) > 0 {
			h.dirty, h.dirtyAt, h.flightAt = record.Merge(f.changes, h.dirty), h.flightAt, 0
			h.scheduleLocked()
		}
	}
}

// land lets the session's next write start.
func (f *flight) land() {
	h := f.h
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.tx.aside == f {
		h.tx.aside = nil
	}
	if f.landed != nil {
		close(f.landed)
	}
	if f.slot != nil {
		<-f.slot
	}
}
