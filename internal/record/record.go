// Package record defines what is stored: keys, heads and parts, their limits, and the kinds that Custody reserves.
package record

import "time"

// Head is the small row that guards a record. The zero Head stands for a key that has none.
type Head struct {
	Version int64 // raised by every change; at least 1 in a stored head
	Token   int64 // random; replaced by each claim and each write to a free record
	Holder  int64 // 0 if the record is free
	Changed int64 // when it was last written, in Unix microseconds
	Born    int64 // the version at which it was created over a tombstone, or 0
	Point   int64 // when its latest restore point ended, or 0 if its last write kept no history
	SaveID  int64 // of the remote holder's save that was its last write, or 0
	Schema  int32
	Deleted bool
	Logged  bool // its last write created it or is in the log, which makes this state a restore point
}

// Exists reports whether the head belongs to a record, and not to a tombstone or an unused key.
func (h Head) Exists() bool { return h.Version > 0 && !h.Deleted }

// Receives reports whether a letter to this key is for this record, and not for an earlier one that was deleted.
// A letter's version is that of its recipient as the sender saw it, so no race can pass it on to a later record.
func (h Head) Receives(letter Head) bool { return letter.Version >= h.Born }

// Same reports whether two heads show the same state of a record.
func (h Head) Same(o Head) bool { return h.Version == o.Version && h.Token == o.Token }

// MayBeLeased reports whether some lease, current or released, may name the token. A claim's token is positive, and any
// other write's negative. Format 1 made every token positive, so its records count until they are next written.
func (h Head) MayBeLeased() bool { return h.Token > 0 }

// Saved returns the head after its holder's write.
func (h Head) Saved(schema int32) Head {
	h.Version, h.Changed, h.Schema, h.SaveID = h.Version+1, time.Now().UnixMicro(), schema, 0
	return h
}

// Written returns the head after anyone else's write, which leaves the record free and in existence.
func (h Head) Written(schema int32) Head {
	next := h.Saved(schema)
	next.Token, next.Holder, next.Deleted = -Random(), 0, false
	if h.Deleted {
		next.Born = next.Version
	}
	return next
}

// Tombstone returns the head after a deletion.
func (h Head) Tombstone() Head {
	next := h.Written(0)
	next.Deleted = true
	return next
}

// Part is one top-level field of a record, as JSON.
type Part struct {
	Name string
	Data []byte // in an Op, nil removes the part
	// Stored, in an Op, promises that the record has this part at the expected version, which makes the write cheaper.
	Stored bool
}

// Record is a head and its parts, read in one snapshot. Parts come in any order, and belong to the caller.
type Record struct {
	Key Key
	Head
	Parts   []Part
	HasMail bool
}

// Size returns the bytes of data in parts.
func Size(parts []Part) int {
	n := 0
	for i := range parts {
		n += len(parts[i].Data)
	}
	return n
}
