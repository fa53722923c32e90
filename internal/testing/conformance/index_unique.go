package conformance

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/custody/custody"
)

var uniqueCases = []func(*world){
	indexKeepsNamesUnique,
	indexGivesARacedNameToOneRecord,
	indexLetsTwoSessionsSwapNames,
	indexClashNeverCostsASessionItsProgress,
	indexLookupIsValidatedAtTheCommit,
	indexOverDuplicatesIsRefusedAndListsThem,
	indexIsUniqueOnlyOnceHoldersHaveSaved,
	indexLetsAnExpiredHolderSaveWhatItAccepted,
}

var uniqueName = custody.IndexOptions{Paths: []string{"$.Name"}, Unique: true, Fold: true}

func (s *server) byName() *custody.Index[player] { return declare(s.w, s.players, "name", uniqueName) }

func named(name string) func(*player) error {
	return func(p *player) error { p.Name = name; return nil }
}

func renameIn(ctx context.Context, s *session, name string) error {
	p, err := s.Edit(ctx)
	if err == nil {
		p.Name = name
	}
	return err
}

func indexKeepsNamesUnique(w *world) {
	a := w.open("a")
	names := a.byName()
	r := must(a.players.Create(w.ctx, "1", player{Name: "Zoë Straße"}))(w)
	for _, same := range []string{"Zoë Straße", "ZOE\u0308 STRASSE", "Ｚoë straße"} {
		clash := w.details(errOf(a.players.Create(w.ctx, "2", player{Name: same})), custody.ErrExists)
		w.Equal([]string{"name", "2"}, []string{clash.Constraint, clash.ID})
		w.Equal("1", must(names.Get(w.ctx, same))(w).ID)
	}
	w.Empty(w.details(errOf(a.players.Create(w.ctx, "1", r.Value)), custody.ErrExists).Constraint)
	w.ErrorIs(errOf(a.players.Get(w.ctx, "2")), custody.ErrNotFound)
	must(a.players.Create(w.ctx, "blank", player{}))(w)
	must(a.players.Create(w.ctx, "blank too", player{}))(w)
	w.ErrorIs(errOf(names.Get(w.ctx, "")), custody.ErrNotFound)

	r.Value.Name = "Ann"
	r = must(a.players.Put(w.ctx, r))(w)
	must(a.players.Create(w.ctx, "2", player{Name: "zoë straße"}))(w)
	w.NoError(a.players.Delete(w.ctx, r))
	w.ErrorIs(errOf(names.Owner(w.ctx, "ann")), custody.ErrNotFound)
	w.ErrorIs(a.Tx(w.ctx, func(ctx context.Context) error {
		return cmp.Or(errOf(a.players.Create(ctx, "3", player{Name: "ann"})), errOf(a.players.Create(ctx, "4", player{Name: "ANN"})))
	}), custody.ErrExists)
	a.create("ann", 0)
}

func indexGivesARacedNameToOneRecord(w *world) {
	servers := []*server{w.open("a"), w.open("b")}
	servers[0].byName()
	var won atomic.Int64
	w.NoError(inParallel(12, func(i int) error {
		_, err := servers[i%2].players.Create(w.ctx, nth(i), player{Name: "ann"})
		if err == nil {
			won.Add(1)
		} else if errors.Is(err, custody.ErrExists) {
			return nil
		}
		return err
	}))
	w.EqualValues(1, won.Load())
}

func indexLetsTwoSessionsSwapNames(w *world) {
	a := w.open("a")
	names := a.byName()
	ann, bob := a.join("ann", 0), a.join("bob", 0)
	a.tx(func(ctx context.Context) error { return cmp.Or(renameIn(ctx, ann, "bob"), renameIn(ctx, bob, "ann")) })
	w.Equal("bob", must(names.Owner(w.ctx, "ann"))(w))
	w.Equal("ann", must(names.Get(w.ctx, "bob"))(w).ID)
}

func indexClashNeverCostsASessionItsProgress(w *world) {
	a, b := w.open("a"), w.open("b")
	a.byName()
	s := a.join("ann", 0)
	w.earn(s, 5)
	w.Equal("name", w.details(s.Update(w.ctx, named("cat")), custody.ErrInvalid).Constraint)
	// The name is free when the commit is derived, and taken when it arrives.
	t := a.trap(holdCommit, "player/ann")
	result := start(func() error { return a.Tx(w.ctx, func(ctx context.Context) error { return renameIn(ctx, s, "cat") }) })
	await(w, t.caught)
	b.create("cat", 0)
	t.release()
	clash := w.details(await(w, result), custody.ErrExists)
	w.Equal([]string{"name", "ann"}, []string{clash.Constraint, clash.ID})
	w.NoError(s.Save(w.ctx))
	w.Equal(player{Name: "ann", Gold: 5}, a.stored("ann").Value)
}

func indexLookupIsValidatedAtTheCommit(w *world) {
	a, b := w.open("a"), w.open("b")
	names := a.byName()
	a.create("judge", 0)
	for _, c := range []struct {
		meanwhile func()
		want      []string
	}{
		{func() { b.create("cat", 0) }, []string{"", "cat"}},
		{func() { w.NoError(b.players.Delete(w.ctx, b.stored("cat"))) }, []string{"cat", ""}},
	} {
		var seen []string
		a.tx(func(ctx context.Context) error {
			owner, err := names.Owner(ctx, "cat")
			if err != nil && !errors.Is(err, custody.ErrNotFound) {
				return err
			}
			if seen = append(seen, owner); len(seen) == 1 {
				c.meanwhile()
			}
			return a.creditFree(ctx, "judge", 1)
		})
		w.Equal(c.want, seen)
	}
	a.tx(func(ctx context.Context) error { // a lookup and a claim of one value
		w.ErrorIs(errOf(names.Get(ctx, "dog")), custody.ErrNotFound)
		return errOf(a.players.Create(ctx, "dog", player{Name: "dog"}))
	})
}

func indexOverDuplicatesIsRefusedAndListsThem(w *world) {
	a := w.open("a")
	a.create("ann", 0)
	twin := must(a.players.Create(w.ctx, "twin", player{Name: "ANN"}))(w)
	refusal := w.details(errOf(custody.NewIndex(w.ctx, a.players, "name", uniqueName)), custody.ErrExists)
	w.ErrorContains(refusal, `"ann" is in ["ann" "twin"]`)
	third := must(a.players.Create(w.ctx, "third", player{Name: "Ann"}))(w) // the refused index is gone
	w.Zero(w.census().Kinds["$unique"].Records)
	w.NoError(cmp.Or(a.players.Delete(w.ctx, twin), a.players.Delete(w.ctx, third)))
	w.Equal("ann", must(a.byName().Owner(w.ctx, "ANN"))(w))
}

func indexIsUniqueOnlyOnceHoldersHaveSaved(w *world) {
	a, b := w.open("a"), w.open("b")
	s, other := b.join("ann", 0), b.join("bob", 0)
	w.NoError(s.Update(w.ctx, named("cat")))
	w.earn(other, 1)
	b.hideSignals.Store(true)
	declared := start(func() error { return errOf(custody.NewIndex(w.ctx, a.players, "name", uniqueName)) })
	silent(w, declared)
	b.heal()
	w.NoError(await(w, declared))
	a.byName()
	w.ErrorIs(errOf(a.players.Create(w.ctx, "thief", player{Name: "cat"})), custody.ErrExists)
	w.ErrorIs(s.Update(w.ctx, named("dog")), custody.ErrInvalid)
	w.Zero(a.stored("bob").Value.Gold, "a session with no such change is left alone")
}

func indexLetsAnExpiredHolderSaveWhatItAccepted(w *world) {
	a, b := w.open("a", watchful), w.open("b", shortLease)
	s := b.join("ann", 0)
	w.NoError(s.Update(w.ctx, named("cat")))
	w.earn(s, 5)
	b.hideSignals.Store(true)
	b.expire()
	names := must(custody.NewIndex(w.ctx, a.players, "name", uniqueName))(w)
	b.heal()
	w.NoError(s.Save(w.ctx))
	w.Equal(5, a.stored("ann").Value.Gold)
	w.Equal("ann", must(names.Owner(w.ctx, "cat"))(w))
}
