package txn

import (
	"context"
	"slices"

	"github.com/custody/custody/internal/guard"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

// Record is a record that no session of the transaction holds: as it was read, and as the transaction has left it.
// The commit requires that it is still as it was read.
type Record struct {
	Key record.Key
	State
	// Draft, if set, is a value that the function may be changing in place.
	Draft Draft

	stored  record.Record
	before  *guard.Tally // what it held as stored, once counted
	counted bool
	fresh   bool // the key is new, so it was never read
	relied  bool // the function was told that nobody holds it
}

// State is a record within a transaction. Parts is replaced, never changed in place.
type State struct {
	record.Head
	Parts  []record.Part
	Holds  *guard.Tally // what a value that was put or sent holds
	purged bool
}

// Draft is a typed value over a Record.
type Draft interface {
	// Flush writes the draft's changes to the record.
	Flush() error
	// Holdings returns what the draft holds, or nil if its type has no holdings.
	Holdings() *guard.Tally
	// Reload makes the draft what the record is now.
	Reload() error
	// Keep returns a function that puts the draft back as it is now.
	Keep() (restore func(), err error)
}

// Intent says what a transaction means to do with a record.
type Intent uint8

const (
	// Create is for a caller that goes on only if the record does not exist, so it does not matter who holds it.
	Create Intent = iota
	// Read refuses a held record with fault.Held.
	Read
	// Write is Read, after queuing behind this process's other writers of the record.
	Write
)

// Record returns the record at key, which need not exist.
func (t *Tx) Record(ctx context.Context, key record.Key, intent Intent) (*Record, error) {
	r, err := t.read(ctx, key, intent)
	// An expired holder may still come back and write, so even relying on its record takes the record over.
	if err == nil && intent != Create && r.Holder != 0 {
		r.Write(r.Schema, nil)
	}
	return r, err
}

// Expect returns the record at key, to be written, or fault.Conflict unless it exists with this version and [record.Stamp].
func (t *Tx) Expect(ctx context.Context, key record.Key, version int64, stamp string) (*Record, error) {
	r, err := t.read(ctx, key, Write)
	if err == nil {
		err = r.Flush()
	}
	switch {
	case err != nil:
		return nil, err
	case !r.Exists():
		return nil, fault.New(fault.Conflict, "the record does not exist")
	case r.Version != version:
		return nil, fault.New(fault.Conflict, "the write is based on version %d, and the record is at %d", version, r.Version)
	case stamp == "":
		return nil, fault.New(fault.Conflict, "the snapshot has no stamp; send Stamp along with ID and Version")
	case record.Stamp(r.Token) != stamp:
		return nil, fault.New(fault.Conflict, "the write is not based on a snapshot of the record as it is stored")
	}
	return r, nil
}

func (t *Tx) read(ctx context.Context, key record.Key, intent Intent) (*Record, error) {
	if intent != Read {
		if err := t.take(ctx, keyLatch{t.runner, key}); err != nil {
			return nil, err
		}
	}
	r, known := t.records[key]
	if !known {
		if err := t.hasRoom(); err != nil {
			return nil, err
		}
		stored, err := t.load(ctx, key)
		if err == nil {
			err = stored.Readable()
		}
		if err != nil {
			return nil, t.fail(err)
		}
		if seen, mailed := t.addressees.Heads[key]; mailed && seen.Born != stored.Born {
			t.failed = errRestart // its mail was that of an earlier record
			return nil, t.failed
		}
		r = newRecord(stored)
	}
	if intent != Create {
		if err := t.runner.core.Vacant(ctx, r.Head); err != nil {
			return nil, t.fail(err)
		}
		r.relied = true
	}
	if t.track(r); intent == Read {
		return r, r.Flush()
	}
	return r, nil
}

// load reads a record from the shared commit that has it, or else from the database.
func (t *Tx) load(ctx context.Context, key record.Key) (record.Record, error) {
	if g := (keyLatch{t.runner, key}); t.db == nil && slices.Contains(t.latches, Latch(g)) {
		if c := g.shared(); c != nil {
			if image, open := c.peek(); open && t.following == nil && !t.alone {
				t.following = c
				return image, nil
			}
			if err := c.await(ctx); err != nil {
				return record.Record{}, err
			}
		}
		if !t.usesSQL && t.following == nil && g.contended() {
			if err := t.lock(ctx, []record.Key{key}); err != nil {
				return record.Record{}, err
			}
		}
	}
	return t.runner.core.Load(ctx, engine.Query{Key: key, Parts: true})
}

func newRecord(stored record.Record) *Record {
	return &Record{Key: stored.Key, State: State{Head: stored.Head, Parts: stored.Parts}, stored: stored}
}

func (t *Tx) track(r *Record) {
	if t.records == nil {
		t.records = map[record.Key]*Record{}
	}
	t.records[r.Key] = r
}

// Flush brings the record up to date with its draft.
func (r *Record) Flush() error {
	if r.Draft == nil || !r.Exists() {
		return nil
	}
	return record.About(r.Draft.Flush(), r.Key)
}

// Write stages changes, creating the record if it does not exist.
func (r *Record) Write(schema int32, changes []record.Part) {
	r.State = State{Head: r.Written(schema), Parts: record.Patch(r.Parts, changes), Holds: r.Holds}
}

// Delete stages a tombstone.
func (r *Record) Delete() { r.State = State{Head: r.Tombstone()} }

// Purge stages the removal of a record of a reserved kind.
func (r *Record) Purge() { r.State = State{purged: true} }

func (r *Record) step() write.Step {
	at := write.StateOf(r.stored)
	switch {
	case r.Same(at.Head):
		return write.Check(r.Key, at)
	case r.purged:
		return write.Purge(r.Key, at)
	case r.Deleted:
		return write.Replace(r.Key, at, r.Head, nil)
	}
	return write.Replace(r.Key, at, r.Head, record.Diff(r.stored.Parts, r.Parts))
}

// Existing is Record for a caller that needs the record to exist.
func (t *Tx) Existing(ctx context.Context, key record.Key, intent Intent) (*Record, error) {
	r, err := t.Record(ctx, key, intent)
	if err == nil && !r.Exists() {
		return nil, fault.New(fault.NotFound, "")
	}
	return r, err
}
