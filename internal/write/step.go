package write

import (
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

// Step is a change's condition on one record, and what it does to the record.
// Every step but Check raises the version. A claim, and a write by anyone but the holder, replaces the token.
type Step struct {
	Key    record.Key
	Before State // the record must still be so
	// After is the record as the step leaves it. Commit completes it in place, so keep it only after a commit.
	After State
	// Parts are the parts that change, each name once. Nil data removes one. Commit does not change them.
	Parts []record.Part

	mode    engine.Mode
	right   right
	shared  bool // it stands for the steps of several changes
	entries []engine.Entry
	filling *Filling
}

// right is what entitles a step to write a record that has a holder.
type right uint8

const (
	ifVacant   right = iota // the holder must have expired, and is then told that it has lost the record
	asHolder                // the step is the holder's own
	asRollback              // the step is a rollback's, which has frozen the record
	byForce                 // the holder is told, alive or not
)

func step(mode engine.Mode, r right, key record.Key, at State, next record.Head, parts []record.Part) Step {
	return Step{Key: key, Before: at, After: State{Head: next}, Parts: parts, mode: mode, right: r}
}

// Check requires that the record is still as it was read, or still missing.
func Check(key record.Key, at State) Step {
	return Step{Key: key, Before: at, After: at, mode: engine.Check}
}

// Save is the holder's write.
func Save(key record.Key, at State, schema int32, parts []record.Part) Step {
	return step(engine.Save, asHolder, key, at, at.Saved(schema), parts)
}

// Release is the holder's last write. The token stays, to show that nobody has had the record since.
func Release(key record.Key, at State, schema int32, parts []record.Part) Step {
	next := at.Saved(schema)
	next.Holder = 0
	return step(engine.Write, asHolder, key, at, next, parts)
}

// Delete is the holder's deletion. It leaves a tombstone, so that the version never restarts.
func Delete(key record.Key, at State) Step {
	return step(engine.Write, asHolder, key, at, at.Tombstone(), nil)
}

// Claim gives a record to a holder, under a fresh token.
func Claim(key record.Key, at State, holder, token int64) Step {
	next := at.Saved(at.Schema)
	next.Holder, next.Token = holder, token
	return step(engine.Write, ifVacant, key, at, next, nil)
}

// CreateClaimed stores a record under a key that has none, or only a tombstone, and gives it to a holder.
func CreateClaimed(key record.Key, at State, holder, token int64, schema int32, parts []record.Part) Step {
	next := at.Written(schema)
	next.Holder, next.Token = holder, token
	return Replace(key, at, next, parts)
}

// Seize frees a record at once, even from a live holder.
func Seize(key record.Key, at State) Step {
	return step(engine.Write, byForce, key, at, at.Written(at.Schema), nil)
}

// Create stores a record under a key that has no head.
func Create(key record.Key, schema int32, parts []record.Part) Step {
	return Replace(key, State{}, record.Head{}.Written(schema), parts)
}

// Replace writes, creates or deletes a record that no live server holds. next comes from Head.Written or Head.Tombstone.
func Replace(key record.Key, at State, next record.Head, parts []record.Part) Step {
	return step(engine.Write, ifVacant, key, at, next, parts)
}

// Purge removes a record of a reserved kind, leaving nothing.
func Purge(key record.Key, at State) Step {
	return step(engine.Purge, ifVacant, key, at, record.Head{}, nil)
}

// Writes reports whether the step is more than a condition.
func (s *Step) Writes() bool { return s.mode != engine.Check }

// takesOver reports whether the step ends someone else's claim.
func (s *Step) takesOver() bool {
	return s.Writes() && s.Before.Holder != 0 && s.right != asHolder && s.right != asRollback
}
