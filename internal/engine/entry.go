package engine

import (
	"context"
	"math"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// Entry is a change to one of a record's entries in an index. Adding one that is there, or removing one that is not,
// does nothing.
type Entry struct {
	Index  int64
	Value  string // any bytes; entries sort by them, and then by the record's key
	Remove bool
	// Late, with Remove, says that a Check may have added the entry, and so without changing the head.
	// The removal then must not rely on a snapshot from before the head was locked.
	Late bool
}

// ErrOutdated means that a batch changed nothing, because its lane requires newer definitions of the indexes.
var ErrOutdated error = fault.New(fault.Unavailable, "the store's indexes have changed")

// Definitions returns the oldest version of the definitions that any of the batch's groups was derived from.
func (b *Batch) Definitions() int64 {
	oldest := int64(math.MaxInt64)
	for i := range b.Groups {
		if g := &b.Groups[i]; g.Indexed {
			oldest = min(oldest, g.Definitions)
		}
	}
	return oldest
}

// Indexes is the upkeep of indexes. Entries are written by Apply and read by Seek.
type Indexes interface {
	// Require makes every lane refuse groups that were derived from definitions older than this version of the record
	// at record.IndexesKey. When it returns, each such group has either committed and is visible, or never will.
	// A lane that is opened later requires the version that is stored then.
	Require(ctx context.Context, version int64) error
	// RemoveEntries removes some of an index's entries, and reports whether any may be left.
	RemoveEntries(ctx context.Context, index int64) (more bool, err error)
}

// Seek selects the entries of one index whose values are at least From and below To. Neither is empty.
type Seek struct {
	Index      int64
	From, To   string
	Descending bool
	Want       Want
	After      Position // for Keys and Whole: if its Key is set, only entries that come after it
	Limit      int      // for Keys and Whole: the most hits; for Ladder: the distance between them
}

// Want is what a Seek returns.
type Want uint8

const (
	// Keys is a page of entries.
	Keys Want = iota
	// Whole is a page of entries with their records, which also ends with the record that takes it past PageBytes.
	// Unless the engine is sharded, entries and records are of one moment.
	Whole
	// Count is the number of entries.
	Count
	// Ladder is the Value and the Rank of every Limit-th entry, and the number of entries.
	Ladder
)

// Position is the place of an entry in its index.
type Position struct {
	Value string
	Key   record.Key
}

// Hit is an entry that a Seek found.
type Hit struct {
	Position
	Record record.Record // for Whole
	Rank   int64         // for Ladder: one more than the number of entries whose values come before Value
}

// Found is the answer to a Seek.
type Found struct {
	Hits  []Hit
	More  bool // false only if no entry follows the page
	Count int64
}
