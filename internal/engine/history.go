package engine

import (
	"context"

	"github.com/custody/custody/internal/record"
)

// History is rows under a key, a time and a name. A row is never changed: a second write of one is ignored.
// The row without a name is a Note. The others hold what the key's parts were before a write replaced them.
const (
	// PartRow starts the name of a row that holds a part. Its data is empty if the record had no such part.
	PartRow = "."
	// WholeRow names an empty row that says that every part was copied at its time.
	WholeRow = "*"
)

// Note is a row of history whose data the engine does not look into. It describes a restore point or a logged commit.
type Note struct {
	Key    record.Key
	At     int64
	Data   []byte
	Bucket int16 // set by OldestNotes, for PruneNotes
}

// Keep is what an Op adds to its record's history. It happens before the Op's own changes.
type Keep struct {
	Forget bool     // first remove all history of the key, and of the letters to it
	At     int64    // the time of the rows
	Note   []byte   // may be nil
	Parts  []string // to copy aside
	Whole  bool     // copy every part aside, and add a WholeRow
}

// NoteRange selects notes in the order of their keys and times.
type NoteRange struct {
	Key           record.Key // if set, only the notes of this record
	After, Before record.Key // otherwise, those of the keys between these
	From, To      int64      // both inclusive
	Descending    bool
	Limit         int
}

// Moment is a key at a time.
type Moment struct {
	Key record.Key
	At  int64
}

// PastRow is a row of history, or a part as it is stored, whose At is then math.MaxInt64.
type PastRow struct {
	Name string
	At   int64
	Data []byte
}

// History reads and prunes history. A store of format 1 has none.
type History interface {
	// Notes returns the start of each range. It is the whole range if it is shorter than the limit.
	Notes(ctx context.Context, ranges []NoteRange) ([][]Note, error)
	// Logs returns the Group.Log that each key names, or a zero Note.
	Logs(ctx context.Context, keys []record.Key) ([]Note, error)
	// Past returns for each moment, from one snapshot, the key's first row of each name at or after the time,
	// and the stored parts that have none.
	Past(ctx context.Context, moments []Moment) ([][]PastRow, error)
	// Sizes returns for each moment the bytes of data in the key's stored parts, and in its first row of each name at or
	// after the time. That bounds what Load and Past return, and none of the data is read.
	Sizes(ctx context.Context, moments []Moment) ([]int64, error)
	// OldestNotes returns the oldest notes before a time, without their data.
	OldestNotes(ctx context.Context, before int64, limit int) ([]Note, error)
	// PruneNotes removes the rows of each note's key up to and including its time.
	PruneNotes(ctx context.Context, notes []Note) error
	// HistoryBytes returns the disk space that history takes.
	HistoryBytes(ctx context.Context) (int64, error)
}
