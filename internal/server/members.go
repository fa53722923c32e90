package server

import (
	"context"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/txn"
	pb "github.com/custody/custody/proto/custody/v1"
)

// join adds a member to a transaction.
func join(ctx context.Context, tx *txn.Tx, key record.Key, m txn.Member) error {
	_, err := tx.Member(ctx, unguarded(key), func() txn.Member { return m })
	return err
}

// unguarded is the guard of a member that has no memory in this process to protect.
type unguarded record.Key

func (u unguarded) Key() record.Key                   { return record.Key(u) }
func (unguarded) Acquire(context.Context, bool) error { return nil }
func (unguarded) Unlock()                             {}

// stateless has the methods of txn.Member that concern savepoints and memory, of which a remote transaction has neither.
type stateless struct{}

func (stateless) Keep() (func(), error) { return func() {}, nil }
func (stateless) Encode() error         { return nil }
func (stateless) Reset()                {}
func (stateless) Doubt()                {}
func (stateless) Settle(error)          {}

// receiptMember creates a transaction's receipt without reading it first.
type receiptMember struct {
	stateless
	receipt receipt
	outcome *pb.Outcome
}

func (*receiptMember) Head() record.Head { return record.Head{} }

func (m *receiptMember) Stage() (engine.Op, error) { return m.receipt.op(m.outcome) }

func (*receiptMember) Verify(stored record.Head) error {
	if stored.Exists() {
		return errRepeated
	}
	return nil
}

// heldMember is a step under a lease.
type heldMember struct {
	stateless
	service *service
	step    *step
	epoch   int64
	op      engine.Op
	parts   []partSize // after op
}

// prepare builds the op, for a record that is known to be as the step expects.
func (m *heldMember) prepare(at shape) (err error) {
	key, w, changes := m.step.Key, m.step.write, m.step.changes
	switch {
	case w == nil:
		m.op = core.Check(key, at.Head)
		return nil
	case w.Delete:
		m.op = core.Delete(key, at.Head)
		return nil
	}
	schema := at.Schema
	if w.Schema != nil {
		schema = *w.Schema
	}
	if err := record.CheckSchema(at.Schema, schema); err != nil {
		return err
	}
	if m.parts, err = at.after(changes); w.Release {
		m.op = core.Release(key, at.Head, schema, changes)
	} else {
		m.op = core.Save(key, at.Head, schema, changes)
	}
	return err
}

func (m *heldMember) Head() record.Head { return m.op.Next }

func (m *heldMember) Stage() (engine.Op, error) { return m.op, nil }

func (m *heldMember) Verify(stored record.Head) error {
	err, version := m.step.Check(stored, false), m.step.on.Version
	switch {
	case err != nil:
	case stored.Version < version:
		err = fault.New(fault.Lost, "the write is based on version %d, and the database has gone back to %d", version, stored.Version)
	case stored.Version > version:
		err = fault.New(fault.Conflict, "the write is based on version %d, and the record is at %d", version, stored.Version)
	}
	return record.About(err, m.step.Key)
}

func (m *heldMember) Settle(err error) {
	switch s := m.service; {
	case err != nil || m.op.Mode == engine.Check:
	case m.op.Next.Holder == 0:
		s.shapes.drop(m.step.Key)
		s.core.Announce(m.step.Token)
	default:
		s.shapes.put(m.step.Key, m.epoch, shape{Head: m.op.Next, parts: m.parts})
	}
}
