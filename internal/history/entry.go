// Package history defines restore points, the log of commits and their settings, and reads them.
// Package write derives them from each commit. Times are in Unix microseconds.
package history

import (
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// Point is a stored state that is kept. It is written when the state ends, so that a record at rest costs nothing.
type Point struct {
	Key     record.Key `json:"-"`
	Version int64      `json:"v,omitzero"` // 0 if the key had no head
	Began   int64      `json:"t,omitzero"` // 0 if the key had no head
	Ended   int64      `json:"-"`          // 0 for the current state; otherwise it names the point among those of its key
	Schema  int32      `json:"schema,omitzero"`
	Born    int64      `json:"born,omitzero"`
	Deleted bool       `json:"deleted,omitzero"`
	Held    bool       `json:"held,omitzero"`

	// The rest describes the write that ended the state.
	Next int64 `json:"next,omitzero"` // the version that it left, or 0 if it left no head
	Origin
	// Gap says that it kept no history. Until the next point, the record may have been in commits that nothing lists.
	Gap bool `json:"gap,omitzero"`
	// Erased says that it erased the record. This point has no value, and there is none before it.
	Erased bool `json:"erased,omitzero"`
}

// Origin says where a write came from.
type Origin struct {
	Commit string `json:"commit,omitzero"` // its ID in the log, if it was logged
	Name   string `json:"op,omitzero"`
	Server string `json:"by,omitzero"`
}

// Exists reports whether the point has a value.
func (p Point) Exists() bool { return p.Version > 0 && !p.Deleted && !p.Erased }

// Commit is an entry of the log.
type Commit struct {
	ID           string        `json:"-"` // IDs sort by time
	At           int64         `json:"-"`
	Members      []Member      `json:"members"`      // in key order
	Transactions []Transaction `json:"transactions"` // several if they shared the commit; they can only be undone together
}

// Member is a record, a letter or a Once key that a commit wrote. Its point before the commit ended at the commit's time.
type Member struct {
	Key       record.Key `json:"key"`
	Before    int64      `json:"from,omitzero"` // 0 if the key had no head
	After     int64      `json:"to,omitzero"`   // 0 if the commit left none
	NoHistory bool       `json:"no_history,omitzero"`
	Restored  int64      `json:"restored,omitzero"` // in a rollback, when the point that it went back to had ended
}

// Transaction is one of those in a commit.
type Transaction struct {
	Name   string       `json:"op,omitzero"`
	Server string       `json:"by,omitzero"`
	Actor  string       `json:"actor,omitzero"` // set if an operator was behind it
	Reason string       `json:"reason,omitzero"`
	SQL    bool         `json:"sql,omitzero"`  // the game's SQL may have written
	Keys   []record.Key `json:"keys,omitzero"` // the members that it wrote, if it shared the commit
	Assets Assets       `json:"assets,omitzero"`
}

// Assets is what a transaction moved, minted and burned.
type Assets struct {
	Moved  []Move   `json:"moved,omitempty"`
	Minted []Supply `json:"minted,omitempty"`
	Burned []Supply `json:"burned,omitempty"`
}

// IsZero reports whether there is nothing to log.
func (a Assets) IsZero() bool { return len(a.Moved)+len(a.Minted)+len(a.Burned) == 0 }

// Move is how much of an asset a member gained, or lost if it is negative.
type Move struct {
	Asset  string     `json:"asset"`
	Key    record.Key `json:"key"`
	Amount int64      `json:"amount"`
}

// Supply is a mint or a burn.
type Supply struct {
	Asset  string `json:"asset"`
	Amount int64  `json:"amount"`
	Reason string `json:"reason,omitzero"`
}

// logPrefix starts the key of a commit's note. No head has such a key.
const logPrefix record.Key = "$log/"

// timeDigits is the length of the time with which a commit's ID starts.
const timeDigits = 14

func timePrefix(at int64) string {
	const leadingOne = 1 << (4 * timeDigits) // pads it with zeros
	return strconv.FormatInt(leadingOne|min(max(at, 0), leadingOne-1), 16)[1:]
}

// NewCommitID returns an ID for a commit at this time.
func NewCommitID(at int64) string { return timePrefix(at) + strconv.FormatInt(record.Random()>>15, 36) }

// Encode returns the data of the point's note.
func (p *Point) Encode() ([]byte, error) { return json.Marshal(p, jsontext.AllowInvalidUTF8(true)) }

// Note returns the commit as it is stored.
func (c *Commit) Note() (*engine.Note, error) {
	data, err := json.Marshal(c, jsontext.AllowInvalidUTF8(true))
	return &engine.Note{Key: logPrefix + record.Key(c.ID), At: c.At, Data: data}, err
}

func decodePoint(n engine.Note) (Point, error) {
	p := Point{Key: n.Key, Ended: n.At}
	err := json.Unmarshal(n.Data, &p)
	return p, damaged(err, n.Key)
}

func decodeCommit(n engine.Note) (Commit, error) {
	c := Commit{ID: string(n.Key[len(logPrefix):]), At: n.At}
	err := json.Unmarshal(n.Data, &c)
	return c, damaged(err, n.Key)
}

func damaged(err error, key record.Key) error {
	if err == nil {
		return nil
	}
	return fault.Wrap(fault.Database, err, "the history of %.300q is damaged", key)
}
