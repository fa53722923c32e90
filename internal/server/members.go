package server

import (
	"context"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/txn"
	"github.com/custody/custody/internal/write"
	pb "github.com/custody/custody/proto/custody/v1"
)

// join adds a member to a transaction.
func join(ctx context.Context, tx *txn.Tx, key record.Key, m txn.Member) error {
	_, err := tx.Member(ctx, unlatched(key), func() txn.Member { return m })
	return err
}

// unlatched is the latch of a member that has no memory in this process to protect.
type unlatched record.Key

func (u unlatched) Key() record.Key                   { return record.Key(u) }
func (unlatched) Acquire(context.Context, bool) error { return nil }
func (unlatched) Unlock()                             {}

// stateless has the methods of txn.Member that concern savepoints and memory, of which a remote transaction has neither.
type stateless struct{}

func (stateless) Keep() (func(), error)     { return func() {}, nil }
func (stateless) Encode() error             { return nil }
func (stateless) Reset()                    {}
func (stateless) Seal() <-chan struct{}     { return nil }
func (stateless) Doubt()                    {}
func (stateless) Settle(*write.Step, error) {}

// receiptMember creates a transaction's receipt without reading it first.
type receiptMember struct {
	stateless
	receipt receipt
	stores  bool // the outcome does not follow from the request
	outcome *pb.Outcome
}

func (*receiptMember) Head() record.Head { return record.Head{} }

func (m *receiptMember) Stage() (write.Step, error) { return m.receipt.step(m.outcome) }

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
	staged  write.Step
}

// prepare builds what is staged, for a record that is known to be as the step expects.
func (m *heldMember) prepare(at write.State) error {
	key, w, changes := m.step.Key, m.step.write, m.step.changes
	switch {
	case w == nil:
		m.staged = write.Check(key, at)
		return nil
	case w.Delete:
		m.staged = write.Delete(key, at)
		return nil
	}
	schema := at.Schema
	if w.Schema != nil {
		schema = *w.Schema
	}
	if err := record.CheckSchema(at.Schema, schema); err != nil {
		return err
	}
	if w.Release {
		m.staged = write.Release(key, at, schema, changes)
	} else {
		m.staged = write.Save(key, at, schema, changes)
		m.staged.After.SaveID = m.step.saveID
	}
	return nil
}

func (m *heldMember) Head() record.Head { return m.staged.After.Head }

func (m *heldMember) Stage() (write.Step, error) { return m.staged, nil }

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

func (m *heldMember) Settle(done *write.Step, err error) {
	switch s := m.service; {
	case err != nil || !done.Writes():
	case done.After.Holder == 0:
		s.states.drop(m.step.Key)
		s.core.Announce(m.step.Token)
	default:
		s.states.put(m.step.Key, m.epoch, done.After)
	}
}
