package postgres

import (
	"sync"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

// clauses is the set of SQL clauses that a batch needs.
type clauses uint32

const (
	checks   clauses = 1 << iota // locks a head in mode Check
	saves                        // in mode Save
	writes                       // in mode Write or Purge
	updates                      // stores a head
	purges                       // removes a head
	clears                       // removes all of a record's parts
	rewrites                     // replaces a part that is known to be there
	puts                         // stores any other part
	removes                      // removes a part
	creates                      // creates a head
	adds                         // stores a part of a new head
	alerts                       // leaves a signal
	waits                        // waits for locks
	addsEntries
	removesEntries
	forgets    // removes history
	keeps      // adds rows to history
	keepsAgain // adds rows that may be there already, which takes longer
	keepsWhole // copies all of a record's parts there
)

// target is the columns that start every list: the group's index in the batch, and the record.
type target struct{ group, key, bucket array }

func (t *target) add(group int, key record.Key, bucket int16) {
	t.group.int4(int32(group))
	t.key.text(string(key))
	t.bucket.int2(bucket)
}

type opList struct {
	target
	mode, oldVersion, oldToken                       array
	version, token, holder, changed, schema, deleted array
	born, point, logged, saveID                      array
}

func (l *opList) columns() []*array {
	return []*array{&l.group, &l.key, &l.bucket, &l.mode, &l.oldVersion, &l.oldToken,
		&l.version, &l.token, &l.holder, &l.changed, &l.schema, &l.deleted, &l.born, &l.point, &l.logged, &l.saveID}
}

type partList struct {
	target
	name, data array
}

func (l *partList) columns() []*array {
	return []*array{&l.group, &l.key, &l.bucket, &l.name, &l.data}
}

type alertList struct {
	target
	id, reason array
}

func (l *alertList) columns() []*array {
	return []*array{&l.group, &l.key, &l.bucket, &l.id, &l.reason}
}

// The columns of each list, in SQL.
var (
	targetColumns = []string{"g int4", "key text", "bucket int2"}
	opColumns     = []string{"mode int2", "old_version int8", "old_token int8",
		"version int8", "token int8", "holder int8", "changed int8", "schema int4", "deleted bool", "born int8",
		"point int8", "logged bool", "save_id int8"}
	partColumns  = []string{"name text", "data bytea"}
	alertColumns = []string{"id int8", "reason int2"}
)

// change is a batch laid out in columns.
type change struct {
	needs                         clauses
	ops, creates                  opList
	unused                        target // the keys that must have no head
	rewrites, puts, removes, adds partList
	alerts                        alertList
	entries                       entryChanges
	history                       historyChange
}

var changes = sync.Pool{New: func() any { return new(change) }}

// maxKept is the largest buffer worth keeping for the next batch.
const maxKept = 4 << 20

// release gives c's buffers to a later batch.
func (c *change) release() {
	c.needs = 0
	for _, list := range [...][]*array{c.ops.columns(), c.rewrites.columns(), c.puts.columns(), c.removes.columns(),
		c.creates.columns(), c.adds.columns(), c.alerts.columns(), c.history.columns(),
		c.entries.added.columns(), c.entries.removed.columns(), c.entries.late.columns(), {&c.unused.group, &c.unused.key, &c.unused.bucket}} {
		for _, a := range list {
			if a.reset(); cap(a.buf) > maxKept {
				a.buf = nil
			}
		}
	}
	changes.Put(c)
}

func newChange() *change { return changes.Get().(*change) }

func (l *opList) addOp(group int, op *engine.Op, bucket int16) {
	l.add(group, op.Key, bucket)
	l.mode.int2(int16(op.Mode))
	l.oldVersion.int8(op.Version)
	l.oldToken.int8(op.Token)
	l.version.int8(op.Next.Version)
	l.token.int8(op.Next.Token)
	l.holder.int8(op.Next.Holder)
	l.changed.int8(op.Next.Changed)
	l.schema.int4(op.Next.Schema)
	l.deleted.bool(op.Next.Deleted)
	l.born.int8(op.Next.Born)
	l.point.int8(op.Next.Point)
	l.logged.bool(op.Next.Logged)
	l.saveID.int8(op.Next.SaveID)
}

func (l *partList) addPart(group int, key record.Key, bucket int16, p *record.Part) {
	l.add(group, key, bucket)
	l.name.text(p.Name)
	l.data.bytea(p.Data)
}

// isCreate reports whether op writes a key that must be unused.
func isCreate(op *engine.Op) bool { return op.Mode == engine.Write && op.Version == 0 && op.Token == 0 }

// addCreate is addOp for such an op, at less than half the cost: the head is inserted as it is to be, not reserved first.
func (c *change) addCreate(group int, op *engine.Op) {
	bucket := op.Key.Bucket()
	c.needs |= creates
	c.creates.addOp(group, op, bucket)
	c.addEntries(group, op, bucket)
	c.addKeep(group, op)
	for i := range op.Parts {
		if p := &op.Parts[i]; p.Data != nil && !op.Next.Deleted {
			c.needs |= adds
			c.adds.addPart(group, op.Key, bucket, p)
		}
	}
}

func (c *change) addOp(group int, op *engine.Op) {
	bucket := op.Key.Bucket()
	c.ops.addOp(group, op, bucket)
	c.addEntries(group, op, bucket)
	c.addKeep(group, op)
	if op.Version == 0 {
		c.unused.add(group, op.Key, bucket)
	}
	switch op.Mode {
	case engine.Check:
		c.needs |= checks
		return
	case engine.Purge:
		c.needs |= writes | purges | clears
		return
	case engine.Save:
		c.needs |= saves | updates
	case engine.Write:
		c.needs |= writes | updates
	}
	if op.Next.Deleted {
		c.needs |= clears
		return
	}
	for i := range op.Parts {
		p := &op.Parts[i]
		list, piece := &c.puts, puts
		if p.Data == nil {
			list, piece = &c.removes, removes
		} else if p.Stored {
			list, piece = &c.rewrites, rewrites
		}
		c.needs |= piece
		list.addPart(group, op.Key, bucket, p)
	}
}

func (c *change) addAlert(group int, a engine.Alert) {
	c.needs |= alerts
	c.alerts.add(group, a.Key, a.Key.Bucket())
	c.alerts.id.int8(a.ID)
	c.alerts.reason.int2(int16(a.Reason))
}
