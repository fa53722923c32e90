package core

import (
	"bytes"
	"slices"
	"time"

	"github.com/custody/custody/internal/engine"
)

// The functions here build the Op for each kind of change to the record whose head is at.
// Every change raises the version. A claim, and a write by anyone but the holder, replaces the token.

func op(mode engine.Mode, key engine.Key, at engine.Head) engine.Op {
	next := at
	next.Version++
	next.Changed = time.Now().UnixMicro()
	return engine.Op{Key: key, Mode: mode, Version: at.Version, Token: at.Token, Next: next}
}

// Check requires that the record is still as it was read, or still missing.
func Check(key engine.Key, at engine.Head) engine.Op {
	return engine.Op{Key: key, Mode: engine.Check, Version: at.Version, Token: at.Token, Next: at}
}

// Save is the holder's write.
func Save(key engine.Key, at engine.Head, schema int32, parts []engine.Part) engine.Op {
	o := op(engine.Save, key, at)
	o.Next.Schema, o.Parts = schema, parts
	return o
}

// Release is the holder's last write. The token stays, to show that nobody has had the record since.
func Release(key engine.Key, at engine.Head, schema int32, parts []engine.Part) engine.Op {
	o := Save(key, at, schema, parts)
	o.Mode, o.Next.Holder = engine.Write, 0
	return o
}

// Put creates or writes a record that nobody holds, or takes one from its holder.
func Put(key engine.Key, at engine.Head, schema int32, parts []engine.Part) engine.Op {
	o := Release(key, at, schema, parts)
	o.Next.Token, o.Next.Deleted = unleasedToken(), false
	if at.Deleted {
		o.Next.Born = o.Next.Version
	}
	return o
}

// Delete leaves a tombstone, so that the version never restarts.
func Delete(key engine.Key, at engine.Head) engine.Op {
	o := Put(key, at, 0, nil)
	o.Next.Deleted = true
	return o
}

// Purge removes a record of a reserved kind, leaving nothing.
func Purge(key engine.Key, at engine.Head) engine.Op {
	return engine.Op{Key: key, Mode: engine.Purge, Version: at.Version, Token: at.Token}
}

// Evict returns the alert that tells a holder that its record was taken.
func Evict(key engine.Key) engine.Alert {
	return engine.Alert{ID: engine.Random(), Key: key, Reason: engine.Lost}
}

func indexOf(parts []engine.Part, name string) int {
	return slices.IndexFunc(parts, func(p engine.Part) bool { return p.Name == name })
}

// Merge returns the changes of older followed by those of newer. It changes neither, and may return either.
func Merge(older, newer []engine.Part) []engine.Part {
	if len(older) == 0 {
		return newer
	}
	if len(newer) == 0 {
		return older
	}
	merged := slices.Clone(older)
	for _, p := range newer {
		if i := indexOf(merged, p.Name); i >= 0 {
			merged[i].Data = p.Data // Stored describes the database, which older has not reached
		} else {
			merged = append(merged, p)
		}
	}
	return merged
}

// Patch returns a record's parts after changes.
func Patch(parts, changes []engine.Part) []engine.Part {
	return slices.DeleteFunc(slices.Clone(Merge(parts, changes)), func(p engine.Part) bool { return p.Data == nil })
}

// Diff returns the changes that turn the stored parts into the wanted ones.
func Diff(stored, wanted []engine.Part) []engine.Part {
	var changes []engine.Part
	for _, p := range wanted {
		if i := indexOf(stored, p.Name); i < 0 || !bytes.Equal(stored[i].Data, p.Data) {
			changes = append(changes, engine.Part{Name: p.Name, Data: p.Data, Stored: i >= 0})
		}
	}
	for _, p := range stored {
		if indexOf(wanted, p.Name) < 0 {
			changes = append(changes, engine.Part{Name: p.Name})
		}
	}
	return changes
}

// PartData returns the data of the named part, or nil.
func PartData(parts []engine.Part, name string) []byte {
	if i := indexOf(parts, name); i >= 0 {
		return parts[i].Data
	}
	return nil
}
