package core

import (
	"time"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

// The functions here build the Op for each kind of change to the record whose head is at.
// Every change raises the version. A claim, and a write by anyone but the holder, replaces the token.

func op(mode engine.Mode, key record.Key, at record.Head) engine.Op {
	next := at
	next.Version++
	next.Changed = time.Now().UnixMicro()
	return engine.Op{Key: key, Mode: mode, Version: at.Version, Token: at.Token, Next: next}
}

// Check requires that the record is still as it was read, or still missing.
func Check(key record.Key, at record.Head) engine.Op {
	return engine.Op{Key: key, Mode: engine.Check, Version: at.Version, Token: at.Token, Next: at}
}

// Save is the holder's write.
func Save(key record.Key, at record.Head, schema int32, parts []record.Part) engine.Op {
	o := op(engine.Save, key, at)
	o.Next.Schema, o.Parts = schema, parts
	return o
}

// Release is the holder's last write. The token stays, to show that nobody has had the record since.
func Release(key record.Key, at record.Head, schema int32, parts []record.Part) engine.Op {
	o := Save(key, at, schema, parts)
	o.Mode, o.Next.Holder = engine.Write, 0
	return o
}

// Put creates or writes a record that nobody holds, or takes one from its holder.
func Put(key record.Key, at record.Head, schema int32, parts []record.Part) engine.Op {
	o := Release(key, at, schema, parts)
	o.Next.Token, o.Next.Deleted = unleasedToken(), false
	if at.Deleted {
		o.Next.Born = o.Next.Version
	}
	return o
}

// Delete leaves a tombstone, so that the version never restarts.
func Delete(key record.Key, at record.Head) engine.Op {
	o := Put(key, at, 0, nil)
	o.Next.Deleted = true
	return o
}

// Purge removes a record of a reserved kind, leaving nothing.
func Purge(key record.Key, at record.Head) engine.Op {
	return engine.Op{Key: key, Mode: engine.Purge, Version: at.Version, Token: at.Token}
}

// Evict returns the alert that tells a holder that its record was taken.
func Evict(key record.Key) engine.Alert {
	return engine.Alert{ID: record.Random(), Key: key, Reason: engine.Lost}
}
