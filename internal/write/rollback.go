package write

import (
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/history"
	"github.com/custody/custody/internal/index"
	"github.com/custody/custody/internal/record"
)

// Freeze gives a free key to the rollback. Commit it, and Thaw, as Imported: they change only the holder and the token,
// so an abandoned rollback leaves nothing in history. A key without a head gets a tombstone, dated at.
func Freeze(r record.Record, at int64) Step {
	next := r.Head
	if r.Version == 0 {
		next = record.Head{Version: 1, Deleted: true, Changed: at}
	}
	next.Holder, next.Token = record.RollbackHolder, -record.Random()
	return step(engine.Write, ifVacant, r.Key, State{Head: r.Head}, next, nil)
}

// Thaw frees a frozen key. Letters and Once keys leave no tombstones.
func Thaw(r record.Record) Step {
	if vacated(r.Key, r.Head) {
		return step(engine.Purge, asRollback, r.Key, State{Head: r.Head}, record.Head{}, nil)
	}
	next := r.Head
	next.Holder, next.Token = 0, -record.Random()
	return step(engine.Write, asRollback, r.Key, State{Head: r.Head}, next, nil)
}

// vacated reports whether a frozen head stands for a key that has none.
func vacated(key record.Key, h record.Head) bool { return key.Reserved() && !h.Exists() }

// restored returns the head of a frozen key that has gone back to a point.
func restored(key record.Key, now record.Head, to history.Point) record.Head {
	next := now.Tombstone()
	if to.Exists() {
		next = now.Written(to.Schema)
		next.Born = to.Born // so that it receives the letters that it did then
		if _, _, _, isLetter := key.Letter(); isLetter {
			next.Version = to.Version // which says whom it is for
		}
	}
	next.Holder = record.RollbackHolder
	return next
}

// Restore returns a frozen key, which was loaded with its parts, to a point that has these. Commit it as Restored.
func Restore(now record.Record, to history.Point, parts []record.Part) Step {
	if to.Exists() {
		parts = record.Diff(now.Parts, parts)
	}
	return step(engine.Write, asRollback, now.Key, StateOf(now), restored(now.Key, now.Head, to), parts)
}

// RestoredMember returns what the log says of a frozen key that Restore will return to a point.
func RestoredMember(now record.Head, to history.Point) history.Member {
	m := history.Member{Key: to.Key, Restored: to.Ended}
	if !vacated(to.Key, now) {
		m.Before = now.Version
	}
	if next := restored(to.Key, now, to); !vacated(to.Key, next) {
		m.After = next.Version
	}
	return m
}

// frozenOwner returns the step on an owner record that the rollback has frozen for the record which gets the value back.
// That record takes it at once, since another that still has it is about to give it up.
func frozenOwner(r record.Record, transfers []transfer) *Step {
	for _, t := range transfers {
		if !t.gives {
			next := r.Written(0)
			next.Holder = record.RollbackHolder
			return new(step(engine.Write, asRollback, r.Key, StateOf(r), next, index.OwnerParts(t.step.Key)))
		}
	}
	return new(Check(r.Key, StateOf(r)))
}

// Suspend makes a step on a reserved record also stop the queries of an index, or let them go on.
func (s *Step) Suspend(id int64, suspended bool) {
	s.entries = append(s.entries, engine.Entry{Index: id, Value: index.Suspended, Remove: !suspended})
}

// keepRestored is keepHistory for one part of a rollback. It keeps a point whatever the settings say, so that the
// rollback can be undone whole.
func (c *Committer) keepRestored(g *engine.Group, cause *Cause, steps []*Step) (err error) {
	origin := history.Origin{Commit: cause.Rollback.ID, Name: cause.Name, Server: c.config.Server}
	for i, s := range steps {
		if !s.isMember() {
			continue
		}
		if vacated(s.Key, s.Before.Head) {
			s = &Step{Key: s.Key, After: s.After}
		}
		s.After.Changed = cause.Rollback.At
		if g.Ops[i].Keep, err = s.keep(Kept, true, 1, origin); err != nil {
			return err
		}
		g.Ops[i].Next = s.After.Head
	}
	return nil
}
