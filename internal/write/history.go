package write

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/history"
	"github.com/custody/custody/internal/record"
)

// Past is how a change treats the history of what it writes. Changes that share a commit must agree on it.
type Past uint8

const (
	// Kept is as the store's settings say.
	Kept Past = iota
	// Imported keeps the times that the steps give, and writes no history.
	Imported
	// Forgotten removes the history of each key that is written, and of the letters to it.
	Forgotten
	// Erased is Forgotten, and leaves a mark on each record.
	Erased
	// Announced is Imported, and writes Cause.Rollback to the log.
	Announced
	// Restored writes the history of a part of Cause.Rollback, of which it needs only the ID and the time.
	Restored
)

// historyRules say which writes keep history.
type historyRules struct {
	settings atomic.Pointer[history.Settings]
	excepted sync.Map // the kinds that this process has declared without history
}

// FollowHistory makes later commits follow the settings.
func (c *Committer) FollowHistory(s history.Settings) { c.rules.settings.Store(&s) }

// KeepNoHistory makes this process keep no history of a kind, or of the letters to it.
func (c *Committer) KeepNoHistory(kind string) { c.rules.excepted.Store(kind, true) }

func (r *historyRules) cover(s *history.Settings, key record.Key) bool {
	if to, _, _, ok := key.Letter(); ok {
		key = to
	}
	kind, _ := key.Split()
	_, excepted := r.excepted.Load(kind)
	return !excepted && s.Covers(kind)
}

// isMember reports whether the step writes something that can have history.
func (s *Step) isMember() bool { return s.Writes() && s.Key.HasHistory() }

// logged reports whether the change belongs in the log. One that writes only the game's own tables does not.
func (c *Change) logged() bool {
	members, once := 0, false
	for i := range c.Steps {
		if s := &c.Steps[i]; s.isMember() {
			kind, _ := s.Key.Split()
			members, once = members+1, once || kind == record.OnceKind
		}
	}
	return members > 1 || members == 1 && (once || c.Cause.SQL || c.Cause.Actor != "" || !c.Cause.Assets.IsZero())
}

// keepHistory gives the commit one time, and adds to g the restore points that it ends and its entry in the log.
func (c *Committer) keepHistory(g *engine.Group, changes []Change, steps []*Step) (err error) {
	cause, settings := &changes[0].Cause, c.rules.settings.Load()
	switch cause.Past {
	case Imported:
		return nil
	case Announced:
		g.Log, err = cause.Rollback.Note()
		return err
	case Restored:
		return c.keepRestored(g, cause, steps)
	}
	// Clocks differ. A time after each member's last change puts a commit on one side of any moment for all of them.
	at := time.Now().UnixMicro()
	for _, s := range steps {
		if s.isMember() {
			at = max(at, s.Before.Changed+1)
		}
	}
	origin := history.Origin{Name: cause.Name, Server: cmp.Or(cause.Server, c.config.Server)}
	entry := history.Commit{At: at}
	if !settings.Off && cause.Past != Forgotten && slices.ContainsFunc(changes, func(c Change) bool { return c.logged() }) {
		origin.Commit = history.NewCommitID(at)
	}
	for i, s := range steps {
		if !s.isMember() {
			continue
		}
		covered := c.rules.cover(settings, s.Key)
		s.After.Changed = at
		if g.Ops[i].Keep, err = s.keep(cause.Past, covered, settings.Interval.Microseconds(), origin); err != nil {
			return err
		}
		if g.Ops[i].Next = s.After.Head; origin.Commit != "" {
			entry.Members = append(entry.Members, history.Member{Key: s.Key, Before: s.Before.Version, After: s.After.Version, NoHistory: !covered})
		}
	}
	shareOutcome(changes, steps)
	if entry.ID = origin.Commit; entry.ID == "" {
		return nil
	}
	for i := range changes {
		entry.Transactions = append(entry.Transactions, changes[i].transaction(c.config.Server, len(changes) > 1))
	}
	g.Log, err = entry.Note()
	return err
}

func (c *Change) transaction(server string, shared bool) history.Transaction {
	t := history.Transaction{
		Name: c.Cause.Name, Server: cmp.Or(c.Cause.Server, server), Actor: c.Cause.Actor, Reason: c.Cause.Reason,
		SQL: c.Cause.SQL, Assets: c.Cause.Assets,
	}
	for i := range c.Steps {
		if shared && c.Steps[i].isMember() {
			t.Keys = append(t.Keys, c.Steps[i].Key)
		}
	}
	return t
}

// shareOutcome completes the steps that were merged into one and leave their record as it does.
func shareOutcome(changes []Change, steps []*Step) {
	if len(changes) == 1 {
		return
	}
	for _, c := range changes {
		for i := range c.Steps {
			s := &c.Steps[i]
			at, _ := slices.BinarySearchFunc(steps, s.Key, func(s *Step, k record.Key) int { return cmp.Compare(s.Key, k) })
			if merged := steps[at]; merged != s && s.After.Same(merged.After.Head) {
				s.After = merged.After
			}
		}
	}
}

// keep completes what s.After says of history, and returns what the step adds to it, or nil.
func (s *Step) keep(past Past, covered bool, interval int64, origin history.Origin) (*engine.Keep, error) {
	before, after := &s.Before, &s.After
	after.Point, after.Logged, after.copied = 0, false, nil
	k := engine.Keep{At: after.Changed}
	point := history.PointOf(before.Head)
	switch {
	case past == Forgotten || past == Erased && s.Key.Reserved():
		return &engine.Keep{Forget: true}, nil
	case past == Erased:
		k.Forget, point = true, history.Point{Erased: true}
	case !covered && before.Point == 0:
		return nil, nil
	case !covered: // earlier points must not depend on parts that will change unseen
		k.Whole, point.Gap = true, true
	case origin.Commit != "" || s.endsPoint(interval):
		// A first state is kept too, or a rollback to a time just after it would delete the record.
		after.Point, after.Logged = k.At, origin.Commit != "" || !before.Exists()
		if k.Whole = before.Exists() && !after.Exists(); !k.Whole {
			k.Parts = s.copyAside()
		}
	default:
		after.Point, after.copied = before.Point, before.copied
		if parts := s.copyAside(); len(parts) > 0 {
			return &engine.Keep{At: before.Point, Parts: parts}, nil
		}
		return nil, nil
	}
	point.Next, point.Origin = after.Version, origin
	note, err := point.Encode()
	k.Note = note
	return &k, err
}

// endsPoint reports whether the state before the step is a restore point even if the commit is not logged.
func (s *Step) endsPoint(interval int64) bool {
	before, after := &s.Before, &s.After
	claims := after.Holder != 0 && after.Token != before.Token
	return before.Point == 0 || before.Logged || claims || !before.Exists() || !after.Exists() ||
		before.Changed/interval != after.Changed/interval
}

// copyAside returns the parts that the step may be the first to write since the latest point, and notes them in s.After.
func (s *Step) copyAside() (names []string) {
	if !s.Before.Exists() {
		return nil
	}
	for i := range s.Parts {
		if name := s.Parts[i].Name; !slices.Contains(s.After.copied, name) {
			names = append(names, name)
		}
	}
	if len(names) > 0 {
		s.After.copied = slices.Concat(s.After.copied, names)
	}
	return names
}
