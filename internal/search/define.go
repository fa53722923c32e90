// Package search declares, builds, drops, queries and verifies indexes. It works on bytes, for the typed API, the server
// and the command line.
package search

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/index"
	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

// Searcher works on the indexes of one open store.
type Searcher struct {
	core    *core.Core
	ladders ladders
	shared  sharedReads
	tidying sync.Once
}

// New returns a searcher. It does no I/O.
func New(c *core.Core) *Searcher { return &Searcher{core: c} }

// Migrate returns the parts that a record has once it is brought to its kind's schema number.
type Migrate func(context.Context, record.Record) ([]record.Part, error)

// Declaration is a definition and who declares it.
type Declaration struct {
	index.Definition
	// Migrate is set by a game server. Its declaration may replace another of the same name, which stays until no live
	// server uses it. Anyone else's is refused if the name is taken.
	Migrate Migrate
	// Progress, if set, is told how many records the build has passed.
	Progress func(records int64)
}

// Declare stores a definition unless it is there, and returns once the index is built. After an error, calling it again
// resumes the build. An index that the records cannot fit is dropped again.
func (s *Searcher) Declare(ctx context.Context, d Declaration) (*Index, error) {
	wanted, err := index.New(d.Definition)
	if err != nil {
		return nil, err
	}
	var id int64
	set, err := s.redefine(ctx, func(all []*index.Index) ([]*index.Index, error) {
		i := slices.IndexFunc(all, func(ix *index.Index) bool { return !ix.Dropped && ix.Same(wanted) })
		if i < 0 {
			if err := admit(all, wanted, d.Migrate != nil); err != nil {
				return nil, err
			}
			fresh := *wanted
			i, all = len(all), append(all, &fresh)
		}
		ix := all[i]
		id, ix.Schema = ix.ID, max(ix.Schema, d.Schema)
		if d.Migrate != nil && !slices.Contains(ix.Users, s.core.ID) {
			live, err := s.liveHolders(ctx)
			ix.Users = append(slices.DeleteFunc(slices.Clone(ix.Users), func(user int64) bool { return !live[user] }), s.core.ID)
			return all, err
		}
		return all, nil
	})
	if err != nil {
		return nil, err
	}
	x := &Index{Index: set.ByID(id), s: s, schema: d.Schema, migrate: d.Migrate}
	if x.Index == nil {
		return nil, errDropped(wanted)
	}
	if err := x.build(ctx, d.Progress); err != nil {
		return nil, err
	}
	if d.Migrate == nil {
		return x, nil
	}
	s.tidying.Do(func() { s.core.Background.Go(s.keepTidy) })
	// A record that awaits a migration does not own its future value, so uniqueness could not be promised.
	if err := x.vet(ctx); err != nil && (x.Unique || fault.CodeOf(err) != fault.Schema) {
		return nil, err
	}
	return x, nil
}

func admit(all []*index.Index, wanted *index.Index, mayReplace bool) error {
	others := 0
	for _, ix := range all {
		if ix.Dropped || ix.Kind != wanted.Kind {
			continue
		}
		if others++; ix.Name == wanted.Name && !mayReplace {
			return ix.Error(fault.Exists, "has another definition; drop it first, or choose another name")
		}
	}
	if others >= index.MaxIndexes {
		return fault.New(fault.Invalid, "a kind may have at most %d indexes", index.MaxIndexes)
	}
	return nil
}

func errDropped(ix *index.Index) error {
	return ix.Error(fault.Schema, "has been dropped; declare it again")
}

// Definitions reads the store's indexes. It retries transient faults.
func (s *Searcher) Definitions(ctx context.Context) (set *index.Set, err error) {
	err = s.core.Retry.Do(ctx, func() error {
		set, err = s.core.ReloadIndexes(ctx)
		return err
	})
	return set, err
}

// redefine stores what change makes of copies of the definitions, and returns them as they are then. change may run again.
func (s *Searcher) redefine(ctx context.Context, change func([]*index.Index) ([]*index.Index, error)) (set *index.Set, err error) {
	attempt := func() error {
		if set, err = s.core.ReloadIndexes(ctx); err != nil {
			return err
		}
		all := make([]*index.Index, len(set.All))
		for i, ix := range set.All {
			all[i] = new(*ix)
		}
		if all, err = change(all); err != nil {
			return err
		}
		step, err := write.Define(set, all)
		if old, _ := index.Parts(set.All); err == nil && len(record.Diff(old, step.Parts)) == 0 {
			return s.core.Confirm(ctx, record.Record{Key: record.IndexesKey, Head: set.Head})
		} else if err == nil {
			err = s.core.CommitSteps(ctx, write.Cause{Name: "Index"}, step)
		}
		if err == nil {
			set, err = s.core.ReloadIndexes(ctx)
		}
		return err
	}
	for {
		if err := s.core.Retry.Do(ctx, attempt); !errors.Is(err, write.ErrStale) {
			return set, err
		}
	}
}

// amend changes one index, if it is still there.
func (s *Searcher) amend(ctx context.Context, id int64, change func(*index.Index)) (*index.Set, error) {
	return s.redefine(ctx, func(all []*index.Index) ([]*index.Index, error) {
		for _, ix := range all {
			if ix.ID == id && !ix.Dropped {
				change(ix)
			}
		}
		return all, nil
	})
}

func (s *Searcher) liveHolders(ctx context.Context) (map[int64]bool, error) {
	holders, err := s.core.Holders(ctx)
	live := map[int64]bool{}
	for _, h := range holders {
		live[h.ID] = !h.Expired
	}
	return live, err
}

// Drop removes every index of this name, with its entries. Unless forced, it returns fault.Held while a live server has
// declared one. After an error, calling it again finishes the work.
func (s *Searcher) Drop(ctx context.Context, kind, name string, force bool) error {
	found := false
	set, err := s.redefine(ctx, func(all []*index.Index) ([]*index.Index, error) {
		live, err := s.liveHolders(ctx)
		for _, ix := range all {
			if ix.Kind != kind || ix.Name != name || err != nil {
				continue
			}
			if i := slices.IndexFunc(ix.Users, func(user int64) bool { return live[user] }); i >= 0 && !force && !ix.Dropped {
				held := ix.Error(fault.Held, "is in use, and that server's queries would fail")
				held.Holder, _ = s.core.HolderName(ctx, ix.Users[i]) // the refusal stands without it
				return nil, held
			}
			found, ix.Dropped = true, true
		}
		return all, err
	})
	if err != nil {
		return err
	} else if !found {
		return errNoIndex(kind, name)
	}
	return s.purge(ctx, set)
}

func errNoIndex(kind, name string) error {
	return fault.New(fault.NotFound, "the kind %.64q has no index %.64q", kind, name)
}

// purge removes what is left of the dropped indexes.
func (s *Searcher) purge(ctx context.Context, set *index.Set) error {
	for _, ix := range set.All {
		if !ix.Dropped {
			continue
		}
		if err := s.core.Require(ctx, set.Version); err != nil {
			return err
		}
		// Holders would otherwise refuse updates on its behalf until their next commit.
		if err := s.tellHolders(ctx, ix); err != nil && fault.CodeOf(err) != fault.Busy {
			return err
		}
		err := errors.Join(s.core.RemoveEntries(ctx, ix.ID), s.purgeRange(ctx, ix.Owners()), s.purgeRange(ctx, progressKey(ix)))
		if err == nil {
			_, err = s.redefine(ctx, func(all []*index.Index) ([]*index.Index, error) {
				return slices.DeleteFunc(all, func(other *index.Index) bool { return other.ID == ix.ID }), nil
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Searcher) purgeRange(ctx context.Context, prefix record.Key) (err error) {
	r := engine.Range{Prefix: prefix, Limit: 500}
	for more := true; more && err == nil; {
		err = s.core.Retry.Do(ctx, func() error {
			page, err := s.core.Page(ctx, r)
			if more = len(page.Records) > 0; !more {
				return err
			}
			steps := make([]write.Step, len(page.Records))
			for i, old := range page.Records {
				steps[i] = write.Purge(old.Key, write.StateOf(old))
			}
			if err = s.core.CommitSteps(ctx, write.Cause{Name: "Index"}, steps...); err == nil {
				r.After = page.Last()
			} else if errors.Is(err, write.ErrStale) {
				return nil // another server is at it too
			}
			return err
		})
	}
	return err
}

// keepTidy drops each index that a deploy has replaced, once no live server uses it.
// It reads nothing while this process knows of only one index for each name.
func (s *Searcher) keepTidy() {
	ctx := s.core.Background.Context()
	tick := time.NewTicker(lease.BeatInterval(s.core.Lease))
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		known := s.core.Indexes().All
		if !slices.ContainsFunc(known, func(ix *index.Index) bool { return ix.Dropped || s.replaced(known, ix) }) {
			continue
		}
		set, err := s.redefine(ctx, func(all []*index.Index) ([]*index.Index, error) {
			live, err := s.liveHolders(ctx)
			for _, ix := range all {
				if s.replaced(all, ix) && !slices.ContainsFunc(ix.Users, func(user int64) bool { return live[user] }) {
					ix.Dropped = true
				}
			}
			return all, err
		})
		if err == nil {
			err = s.purge(ctx, set)
		}
		if err != nil && ctx.Err() == nil && s.core.Healthy() {
			s.core.Logger.Warn("custody: an index that is no longer used could not be removed", slog.Any("error", err))
		}
	}
}

// replaced reports whether this process uses another built index of the same name.
func (s *Searcher) replaced(all []*index.Index, ix *index.Index) bool {
	return !slices.Contains(ix.Users, s.core.ID) && slices.ContainsFunc(all, func(mine *index.Index) bool {
		return mine.Kind == ix.Kind && mine.Name == ix.Name && mine.Built && !mine.Dropped && slices.Contains(mine.Users, s.core.ID)
	})
}
