package txn

import (
	"slices"

	"github.com/custody/custody/internal/write"
)

// sqlUse is the most that the game has done with SQL in an attempt.
type sqlUse uint8

const (
	noSQL    sqlUse = iota
	ranRead         // which inside a Tx can write all the same
	ranWrite        // even if its savepoint was undone
)

// querier returns what the function of a Read or a Write gets.
func (t *Tx) querier(k kind) querier {
	if k == reading {
		t.sqlUse = max(t.sqlUse, ranRead)
	} else {
		t.sqlUse = ranWrite
	}
	return querier{t.db, t}
}

// endLastLease writes a free record that the transaction relied on while its SQL wrote, if the record's last lease could
// still pass as unclaimed. The SQL may have changed that player's rows, which a late flush would then overwrite.
func (t *Tx) endLastLease(r *Record) {
	if t.sqlUse == noSQL || !r.relied || !r.Exists() || !r.Same(r.stored.Head) || !r.MayBeLeased() {
		return
	}
	if t.sqlUse == ranRead {
		if t.sqlUse = noSQL; !t.db.MayHaveWritten(t.ctx) {
			return
		}
		t.sqlUse = ranWrite
	}
	r.Write(r.Schema, nil)
}

// sqlWrote reports whether the game's SQL may have written in a transaction whose steps write too.
func (t *Tx) sqlWrote(steps []write.Step) bool {
	return t.sqlUse == ranWrite || t.sqlUse == ranRead &&
		slices.ContainsFunc(steps, func(s write.Step) bool { return s.Writes() }) && t.db.MayHaveWritten(t.ctx)
}
