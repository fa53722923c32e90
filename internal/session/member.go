package session

import (
	"context"

	"github.com/custody/custody/internal/guard"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/schema"
	"github.com/custody/custody/internal/txn"
	"github.com/custody/custody/internal/write"
)

// latch is a session as a transaction locks it.
type latch struct{ h *Hold }

func (g latch) Key() record.Key { return g.h.Key }

func (g latch) Acquire(ctx context.Context, wait bool) error {
	h := g.h
	// slot comes first, so that updates do not wait for a save that the Tx is waiting for.
	if err := h.acquire(ctx, h.slot, wait); err != nil {
		return err
	}
	h.mu.Lock()
	h.tx.open = true
	h.mu.Unlock()
	err := h.acquire(ctx, h.edit, wait)
	h.mu.Lock()
	if err != nil {
		defer h.mu.Unlock()
		h.leaveSlotLocked()
		return err
	}
	err = h.refusalLocked()
	h.mu.Unlock()
	if err != nil {
		g.Unlock()
	}
	return err
}

func (g latch) Unlock() {
	h := g.h
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.phase == ended {
		h.barred.Store(h.reason)
	} else {
		h.barred.Store(nil)
	}
	<-h.edit
	h.leaveSlotLocked()
}

// fate is what a transaction does with a session's custody.
type fate uint8

const (
	keep fate = iota
	release
	remove
)

// member is a session's part in one attempt at a transaction. Nothing reaches the session before the commit.
type member[T any] struct {
	s       *Session[T]
	draft   *T           // nil until Edit
	kept    *T           // draft at the last savepoint
	before  *guard.Tally // what the value held when it was first handed out
	fate    fate
	next    schema.Doc[T]
	changes []record.Part // from the published value to next
}

func (s *Session[T]) join(ctx context.Context, t *txn.Tx) (*member[T], error) {
	m, err := t.Member(ctx, latch{&s.Hold}, func() txn.Member {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.tx.user = t
		return &member[T]{s: s}
	})
	if err != nil {
		return nil, err
	}
	return m.(*member[T]), nil
}

// Edit returns the transaction's copy of the value.
func (s *Session[T]) Edit(ctx context.Context, t *txn.Tx) (*T, error) {
	m, err := s.join(ctx, t)
	if err != nil {
		return nil, err
	}
	if m.fate == remove {
		return nil, fault.New(fault.NotFound, "this Tx has deleted it")
	}
	m.handOut()
	return m.draft, nil
}

// handOut makes the draft, if there is none. Its holdings include earlier updates, so loot is no part of a trade.
func (m *member[T]) handOut() {
	if m.draft != nil {
		return
	}
	s := m.s
	m.kept = s.state.Load().Doc().Value
	draft := s.schema.Clone(m.kept)
	if s.schema.Tally != nil {
		m.before = s.schema.Tally(draft)
	}
	m.draft = draft
}

func (m *member[T]) Holdings() (before, after *guard.Tally) {
	if m.before != nil && m.fate != remove {
		after = m.s.schema.Tally(m.draft)
	}
	return m.before, after
}

// ReleaseIn releases the session when the transaction commits. A session that has been released needs nothing more.
func (s *Session[T]) ReleaseIn(ctx context.Context, t *txn.Tx) error {
	m, err := s.join(ctx, t)
	switch code := fault.CodeOf(err); {
	case err == nil:
		m.fate = max(m.fate, release)
	case code != fault.Released && code != fault.HandedOff:
	case s.Err() != nil:
		return nil
	default: // its release is under way, and may yet find it lost
		return t.Await(func() error { return s.Release(ctx) })
	}
	return err
}

// DeleteIn deletes the record, and ends the session, when the transaction commits.
func (s *Session[T]) DeleteIn(ctx context.Context, t *txn.Tx) error {
	m, err := s.join(ctx, t)
	if err == nil {
		err = t.NoMail(ctx, s.Key)
	}
	if err != nil {
		return err
	}
	if s.schema.Tally != nil && t.Guarded() {
		m.handOut()
	}
	m.fate = remove
	return nil
}

func (m *member[T]) Keep() (func(), error) {
	restore, fate := m.Reset, m.fate
	if m.draft != nil {
		var err error
		if restore, err = m.s.schema.Keep(&m.kept, m.draft); err != nil {
			return nil, err
		}
	}
	return func() {
		restore()
		m.fate = fate
	}, nil
}

func (m *member[T]) Reset() {
	if m.fate = keep; m.draft != nil {
		m.s.schema.Assign(m.draft, m.s.state.Load().Doc().Value)
	}
}

func (m *member[T]) Encode() (err error) {
	if m.draft != nil && m.fate != remove {
		m.next, m.changes, err = m.s.schema.Next(*m.s.state.Load().Doc(), m.draft)
	}
	return err
}

func (m *member[T]) Seal() <-chan struct{} { return m.s.seal() }

func (m *member[T]) Stage() (write.Step, error) {
	s := m.s
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.unwritableLocked(); err != nil {
		return write.Step{}, err
	}
	s.tx.open = false
	if s.setActivityLocked(sending); m.fate == remove {
		return write.Delete(s.Key, s.stored), nil
	}
	return s.stepLocked(m.changes, m.fate == release), nil
}

func (m *member[T]) Head() record.Head {
	m.s.mu.Lock()
	defer m.s.mu.Unlock()
	head := m.s.stored.Head
	head.Deleted = m.fate == remove
	return head
}

func (m *member[T]) Verify(stored record.Head) error { return m.s.verify(stored) }

func (m *member[T]) Doubt() { m.s.doubt() }

func (m *member[T]) Settle(step *write.Step, err error) {
	s := m.s
	if err != nil {
		if fault.CodeOf(err) == fault.OutcomeUnknown {
			s.loseTrack()
		}
		return
	}
	if m.next.Value != nil {
		s.state.Store(schema.NewState(m.next))
	}
	s.mu.Lock()
	s.storedLocked(step)
	s.dirty, s.dirtyAt = nil, 0
	s.mu.Unlock()
	switch m.fate {
	case release:
		s.end(s.fault(fault.Released, ""))
	case remove:
		s.end(s.fault(fault.Released, "the record was deleted"))
	}
}
