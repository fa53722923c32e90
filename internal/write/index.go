package write

import (
	"context"
	"errors"
	"slices"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/index"
	"github.com/custody/custody/internal/record"
)

// maxDerivations ends a commit whose indexes or unique values keep changing under it.
const maxDerivations = 100

// knownIndexes is the definitions as this process last read them.
type knownIndexes struct {
	*index.Set
	epoch int64 // of the database then; after a failover, a version can stand for other definitions
}

// Indexes returns the definitions as this process last read them. A commit that is derived from outdated ones is refused
// by the database, and derived again.
func (c *Committer) Indexes() *index.Set { return c.indexes.Load().Set }

// ReloadIndexes reads the definitions, without retrying.
func (c *Committer) ReloadIndexes(ctx context.Context) (*index.Set, error) {
	for {
		known, epoch := c.indexes.Load(), c.holders.Epoch()
		r, err := c.loader.One(ctx, engine.Query{Key: record.IndexesKey})
		next := &knownIndexes{known.Set, epoch}
		if err == nil && !r.Same(known.Head) {
			if r, err = c.loader.One(ctx, engine.Query{Key: record.IndexesKey, Parts: true}); err == nil {
				next.Set, err = index.ParseSet(r)
			}
		}
		if err != nil {
			return nil, err
		}
		if *next == *known || c.indexes.CompareAndSwap(known, next) || c.Indexes().Same(next.Head) {
			return next.Set, nil
		}
	}
}

// Define replaces the definitions, and adds or removes the marks that say which indexes are complete.
func Define(old *index.Set, all []*index.Index) (Step, error) {
	parts, err := index.Parts(all)
	s := Replace(record.IndexesKey, State{Head: old.Head}, old.Written(0), parts)
	for _, ix := range all {
		was := old.ByID(ix.ID)
		if complete := ix.Built && !ix.Dropped; complete != (was != nil && was.Built) {
			s.entries = append(s.entries, engine.Entry{Index: ix.ID, Value: index.Complete, Remove: !complete})
		}
	}
	return s, err
}

// Filling asks for the entries that a stored record should have in one index.
type Filling struct {
	Index int64
	// Right is the highest schema number at which the record is known to have the same keys as it has stored.
	Right int32
	// Clashed is set by Commit if another record owns one of its unique values. The entries are added all the same.
	Clashed bool
}

// Fill adds a record's entries if it is still as it was loaded. It leaves the head alone, so a holder notices nothing.
func Fill(r record.Record, f *Filling) Step {
	s := Check(r.Key, StateOf(r))
	s.filling = f
	return s
}

// derivation is what the indexes add to one attempt at a commit.
type derivation struct {
	*index.Set
	request   *Request
	indexed   bool // the commit depends on the definitions
	transfers []transfer
	owners    bool // it has steps on owner records, which its caller knows nothing of
}

// commitIndexed derives entries for the steps and commits them. It starts again if the definitions, or the owner of a
// unique value, have changed meanwhile: neither is a reason to tell the caller that its records are stale.
func (c *Committer) commitIndexed(ctx context.Context, r Request, steps []*Step) error {
	for range maxDerivations {
		d := derivation{request: &r}
		all, err := c.derive(ctx, &d, steps)
		if err != nil {
			return err
		}
		attempt := r
		if d.owners && r.Watcher != nil {
			attempt.Watcher = ownersWatcher{r.Watcher}
		}
		switch err = c.commitOnce(ctx, attempt, all, &d); {
		case errors.Is(err, engine.ErrOutdated):
			if err := c.catchUp(ctx, d.Set); err != nil {
				return err
			}
			if r.In != nil { // it has been rolled back
				return &Refusal{Name: r.Changes[0].Cause.Name, Why: "the store's indexes had changed"}
			}
		case errors.Is(err, ErrStale) && d.owners && r.In == nil:
			if err := c.verify(ctx, &r, steps); err != nil {
				return err
			}
		default:
			return err
		}
	}
	return fault.New(fault.Unavailable, "the indexes or their unique values had changed on each of %d tries", maxDerivations)
}

// ownersWatcher keeps a Watcher from taking a change of owner for a change to its own records.
type ownersWatcher struct{ Watcher }

func (w ownersWatcher) Settle(err error) {
	if errors.Is(err, ErrStale) {
		err = fault.New(fault.Unavailable, "the commit did not happen")
	}
	w.Watcher.Settle(err)
}

// verify returns a Refusal unless every step's record is still as it was read.
func (c *Committer) verify(ctx context.Context, r *Request, steps []*Step) error {
	queries := make([]engine.Query, len(steps))
	for i, s := range steps {
		queries[i].Key = s.Key
	}
	now, err := c.loader.Load(ctx, queries...)
	for i := range now {
		if err := r.refuseChanged(steps[i], now[i]); err != nil {
			return err
		}
	}
	return err
}

func (r *Request) refuseChanged(s *Step, now record.Record) error {
	if now.Same(s.Before.Head) {
		return nil
	}
	return &Refusal{Name: r.Changes[0].Cause.Name, Key: s.Key, Why: difference(s.Before.Head, now.Head)}
}

// derive gives each step its entries, and returns the steps together with those on owner records.
func (c *Committer) derive(ctx context.Context, d *derivation, steps []*Step) (all []*Step, err error) {
	known := c.indexes.Load()
	if d.Set = known.Set; known.epoch != c.holders.Epoch() {
		if d.Set, err = c.ReloadIndexes(ctx); err != nil {
			return nil, err
		}
	}
	if err := c.checkAddressees(ctx, d); err != nil {
		return nil, err
	}
	for _, s := range steps {
		if s.Key.Reserved() || !s.Writes() && s.filling == nil {
			continue
		}
		kind, _ := s.Key.Split()
		d.indexed, s.entries = true, nil
		switch indexes := d.Of(kind); {
		case s.filling != nil:
			d.fill(s)
		case len(indexes) > 0:
			if err := c.deriveStep(ctx, d, s, indexes); err != nil {
				return nil, record.About(err, s.Key)
			}
		}
	}
	if len(d.transfers) == 0 {
		return steps, nil
	}
	d.owners = true
	return c.withOwners(ctx, d, steps)
}

func (d *derivation) fill(s *Step) {
	ix := d.ByID(s.filling.Index)
	if ix == nil {
		return
	}
	for _, value := range ix.EntriesOf(s.Before.loaded) {
		d.change(s, ix, value, false)
	}
	if s.Before.Schema < ix.Schema {
		s.entries = append(s.entries, engine.Entry{Index: ix.ID, Value: index.Behind(s.Before.Schema), Remove: s.filling.Right >= ix.Schema})
	}
	if ix.Built && !ix.Misses(s.Before.Schema, s.Before.loaded) {
		s.entries = append(s.entries, engine.Entry{Index: ix.ID, Value: index.Ahead, Remove: true, Late: true})
	}
}

func (d *derivation) change(s *Step, ix *index.Index, value string, remove bool) {
	// A database transaction that began before the build ended may have a snapshot that lacks the build's entries.
	late := !ix.Built || d.request.In != nil && d.request.In.indexes != d.Set
	s.entries = append(s.entries, engine.Entry{Index: ix.ID, Value: value, Remove: remove, Late: remove && late})
	if ix.Unique && value != index.Unfit {
		d.transfers = append(d.transfers, transfer{key: ix.OwnerKey(value), index: ix, value: value, step: s, gives: remove})
	}
}

// deriveStep works out a step's entries, and the keys that its holder keeps for the next.
func (c *Committer) deriveStep(ctx context.Context, d *derivation, s *Step, indexes []*index.Index) error {
	before, loaded, keys := &s.Before, s.Before.loaded, s.Before.keys
	for _, ix := range indexes {
		s.markBehind(ix)
		changed := before.Exists() && !s.After.Exists() || s.After.Exists() && ix.Reads(s.Parts)
		at := slices.IndexFunc(keys, func(k index.Keys) bool { return k.Index == ix.ID })
		if at < 0 && changed && before.Exists() && len(loaded) == 0 {
			r, err := c.loader.One(ctx, engine.Query{Key: s.Key, Parts: true})
			if err == nil {
				err = d.request.refuseChanged(s, r)
			}
			if err != nil {
				return err
			}
			loaded = r.Parts
		}
		if at < 0 && (changed || s.After.Holder != 0 && len(loaded) > 0) {
			at, keys = len(keys), append(slices.Clip(keys), ix.Keys(loaded))
		}
		if !changed {
			s.markAhead(ix, !before.Exists())
			continue
		}
		if ix.Unique && s.shared {
			return fault.New(fault.Conflict, "changes to a unique value cannot share a commit") // each then commits alone
		}
		next := index.Keys{Index: ix.ID}
		if s.After.Exists() {
			var unfit error
			if next, unfit = ix.Advance(keys[at], s.Parts); unfit != nil && !d.request.Accepted {
				return unfit
			}
		}
		had, has := ix.Entries(keys[at]), ix.Entries(next)
		s.markAhead(ix, before.Schema != s.After.Schema && len(had) > 0 && len(has) == 0)
		d.replace(s, ix, had, has)
		keys = slices.Clone(keys)
		keys[at] = next
	}
	s.After.keys = keys
	return nil
}

// replace changes a record's entries from one sorted list to another.
func (d *derivation) replace(s *Step, ix *index.Index, old, next []string) {
	for len(old)+len(next) > 0 {
		switch {
		case len(next) == 0 || len(old) > 0 && old[0] < next[0]:
			d.change(s, ix, old[0], true)
			old = old[1:]
		case len(old) == 0 || next[0] < old[0]:
			d.change(s, ix, next[0], false)
			next = next[1:]
		default:
			old, next = old[1:], next[1:]
		}
	}
}

// markBehind marks a record that is written at an older schema number than the index's, since its writer cannot tell
// what the migrations will make of it.
func (s *Step) markBehind(ix *index.Index) {
	before, after := &s.Before, &s.After
	moved := before.Exists() != after.Exists() || before.Schema != after.Schema
	if moved && before.Exists() && before.Schema < ix.Schema {
		s.entries = append(s.entries, engine.Entry{Index: ix.ID, Value: index.Behind(before.Schema), Remove: true, Late: true})
	}
	if (moved || len(s.Parts) > 0) && after.Exists() && after.Schema < ix.Schema {
		s.entries = append(s.entries, engine.Entry{Index: ix.ID, Value: index.Behind(after.Schema)})
	}
}

// markAhead marks a record that is written at a newer schema number than any server has declared the index for, if it is
// keyless: created without the indexed fields, or deprived of its keys in the write that migrates it.
func (s *Step) markAhead(ix *index.Index, keyless bool) {
	switch {
	case len(ix.Users) == 0: // no deploy will declare an operator's index again
	case s.After.Exists() && s.After.Schema > ix.Schema && keyless:
		s.entries = append(s.entries, engine.Entry{Index: ix.ID, Value: index.Ahead})
	case !s.After.Exists() && s.Before.Exists() && s.Before.Schema > ix.Schema:
		s.entries = append(s.entries, engine.Entry{Index: ix.ID, Value: index.Ahead, Remove: true, Late: true})
	}
}
