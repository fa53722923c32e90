package engine

import (
	"errors"

	"github.com/custody/custody/internal/record"
)

// Mode is what an Op does to its head.
type Mode uint8

const (
	// Check changes nothing. It excludes Save, Write and Purge, but not another Check.
	Check Mode = iota
	// Save stores Next and Parts. Next keeps the token and the holder, so it passes a Pin.
	Save
	// Write stores Next and Parts. If Next is deleted, it removes every part instead.
	Write
	// Purge removes the head and every part, leaving no tombstone.
	Purge
)

// Op is a condition on one head and a change to its record.
type Op struct {
	Key  record.Key
	Mode Mode
	// Version and Token are what the head must hold. Zeros mean that the key must have no head.
	Version, Token int64
	Next           record.Head
	Parts          []record.Part // each name at most once
	Entries        []Entry       // each at most once; a Check may have them too, and a Purge may not
	Keep           *Keep         // may be nil
}

// Alert leaves a Signal for whoever held Key just before the group applied, if anyone did. It locks nothing.
type Alert struct {
	ID     int64 // the signal's
	Key    record.Key
	Reason Reason
}

// Group applies whole, if every condition in it holds, or not at all. Its Ops are in key order, each key once.
type Group struct {
	Ops    []Op
	Alerts []Alert
	// Indexed says that the group was derived from this version of the definitions of the indexes. See ErrOutdated.
	Indexed     bool
	Definitions int64
	Log         *Note // its entry in the log, if it has one
}

// Lane names a receipt row. One writer uses it, for one batch at a time.
type Lane struct {
	ID     int64
	Bucket int16 // for Apply on a sharded engine, a bucket in a shard of the batch's keys; otherwise, and for Tx.Commit, 0
}

// Batch is independent groups that share one commit. A key that one group changes is in no other group's Ops.
type Batch struct {
	Lane   Lane
	Seq    int64 // must be above the lane's, which the commit sets to it
	Groups []Group
	// Wait makes a batch of one group wait a short while for locks, in key order, before it reports Locked.
	Wait bool
}

// Verdict is what became of a group.
type Verdict uint8

const (
	// Applied means that the group is durable.
	Applied Verdict = iota
	// Locked means that another transaction has one of the group's heads. Trying again may succeed.
	Locked
	// Stale means that a condition failed.
	Stale
)

// ErrFenced means that a lane's row is missing or already past a batch. From Apply or Commit, it means that this
// attempt changed nothing. From Resolve, it means that nobody can know what an earlier attempt did.
var ErrFenced = errors.New("the writer's receipt is gone")
