package conformance

import (
	"cmp"
	"context"
	"encoding/json"
	"sync/atomic"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/search"
)

var buildCases = []func(*world){
	indexIsMaintainedByAServerThatNeverHeardOfIt,
	indexCatchesACommitThatWasInFlight,
	indexMakesATxWithSQLRunAgain,
	indexBuildNeverWritesAnOldValue,
	indexBuildIsSeenByATxWithAnOlderSnapshot,
	indexIsBuiltBesideLivePlay,
	indexBuildResumesAndHidesUntilDone,
	indexKeepsBothDefinitionsDuringADeploy,
	indexThatIsDroppedAnswersNothing,
	indexNeverOmitsARecordThatAwaitsMigration,
	indexIgnoresMigrationsThatLeaveItsKeysAlone,
}

// operator returns the indexes as the command line sees them.
func (w *world) operator() *search.Searcher {
	c := must(core.Open(w.ctx, w.db, core.Config{Server: "operator", Lease: patience, MaxWait: patience}))(w)
	w.Cleanup(func() { _ = c.Close() })
	return search.New(c)
}

func (s *server) startGoldIndex(ctx context.Context) <-chan error {
	return start(func() error { return errOf(custody.NewIndex(ctx, s.players, "gold", paths("$.Gold"))) })
}

func indexIsMaintainedByAServerThatNeverHeardOfIt(w *world) {
	a, busy, idle := w.open("a"), w.open("busy"), w.open("idle")
	busy.create("first", 1)
	gold := a.byGold()
	busy.create("second", 2) // on a lane that was open
	idle.create("third", 3)  // on a new one
	w.Equal([]string{"first", "second", "third"}, found(w, gold, custody.Query{}))
}

func indexCatchesACommitThatWasInFlight(w *world) {
	a, b := w.open("a", func(o *custody.Options) { o.MaxWait = 10 * moment }), w.open("b", shortLease)
	s := b.join("p", 1)
	w.earn(s, 1)
	b.hideSignals.Store(true)
	t := b.trap(holdCommit, "player/p")
	saved := start(func() error { return s.Save(w.ctx) })
	await(w, t.caught)
	gold := a.byGold()
	t.release()
	w.NoError(await(w, saved))
	w.NoError(s.Err())
	w.Equal([]string{"p"}, found(w, gold, equal(2)))
}

func indexMakesATxWithSQLRunAgain(w *world) {
	a, b := w.open("a"), w.withLedger("b")
	gold := a.byGold()
	b.tx(func(ctx context.Context) error {
		return cmp.Or(b.book(ctx, "signup"), errOf(b.players.Create(ctx, "p", player{Gold: 7})))
	})
	w.Equal([]string{"signup"}, w.entries())
	w.Equal([]string{"p"}, found(w, gold, equal(7)))
}

func indexBuildNeverWritesAnOldValue(w *world) {
	a, b := w.open("a"), w.open("b")
	s := b.join("p", 1)
	t := a.trap(holdCommit, "player/p")
	built := a.startGoldIndex(w.ctx)
	await(w, t.caught)
	w.earn(s, 1)
	w.NoError(s.Save(w.ctx))
	t.release()
	w.NoError(await(w, built))
	w.Empty(found(w, a.byGold(), equal(1)))
	w.NoError(s.Err())
}

func indexBuildIsSeenByATxWithAnOlderSnapshot(w *world) {
	if w.onSQLite() {
		w.Skip("a transaction keeps the build from writing")
	}
	a, b := w.open("a"), w.withLedger("b")
	b.create("p", 1)
	fill := a.trap(holdCommit, "player/p")
	built := a.startGoldIndex(w.ctx)
	await(w, fill.caught)
	b.create("q", 0) // b hears of the index
	finish := a.trap(holdCommit, record.IndexesKey)
	b.tx(func(ctx context.Context) error {
		err := b.book(ctx, "wage")
		fill.release()
		await(w, finish.caught)
		return cmp.Or(err, b.creditFree(ctx, "p", 1))
	})
	finish.release()
	w.NoError(await(w, built))
	w.Empty(found(w, a.byGold(), equal(1)))
}

func indexIsBuiltBesideLivePlay(w *world) {
	a, b := w.open("a"), w.open("b")
	sessions := b.crowd(8, 0)
	var stop atomic.Bool
	defer stop.Store(true)
	played := start(func() error {
		return inParallel(len(sessions), func(i int) (err error) {
			for n := 0; err == nil && !stop.Load(); n++ {
				err = cmp.Or(sessions[i].Update(w.ctx, func(p *player) error {
					p.Gold, p.Items = n, []string{"kept", nth(n)}
					return nil
				}), sessions[i].Save(w.ctx))
			}
			return err
		})
	})
	items := declare(w, a.players, "items", paths("$.Items[*]"))
	gold := a.byGold()
	stop.Store(true)
	w.NoError(await(w, played))
	w.Len(found(w, items, equal("kept")), len(sessions))
	w.Len(found(w, gold, custody.Query{}), len(sessions))
}

func indexBuildResumesAndHidesUntilDone(w *world) {
	a, b := w.open("a"), w.open("b")
	const n = 1100 // more than one page
	for from := 0; from < n; from += n / 2 {
		b.tx(func(ctx context.Context) (err error) {
			for i := from; i < from+n/2 && err == nil; i++ {
				_, err = b.players.Create(ctx, nth(i), player{Gold: i})
			}
			return err
		})
	}
	t := a.trap(holdCommit, record.NewKey("player", nth(n-1)))
	ctx, crash := context.WithCancel(w.ctx)
	built := a.startGoldIndex(ctx)
	await(w, t.caught)
	w.ErrorContains(w.details(errOf(w.operator().Open(w.ctx, "player", "gold")), custody.ErrBusy), "has passed 1024 records")
	crash()
	w.Error(await(w, built))
	a.down.Store(true)
	scanned := b.scanned.Load()
	w.EqualValues(n, must(b.byGold().Count(w.ctx, custody.Query{}))(w))
	w.Less(b.scanned.Load()-scanned, int64(n/2))
}

func indexKeepsBothDefinitionsDuringADeploy(w *world) {
	old, next := w.open("old"), w.open("next", watchful)
	byName := declare(w, old.players, "main", uniqueName)
	byGold := declare(w, next.players, "main", paths("$.Gold"))
	declare(w, old.players, "main", uniqueName) // as an old server does when it restarts
	old.create("ann", 2)
	next.create("bob", 1)
	w.Equal([]string{"ann", "bob"}, found(w, byName, custody.Query{}))
	w.Equal([]string{"bob", "ann"}, found(w, byGold, custody.Query{}))
	w.NoError(old.Close())
	operator := w.operator()
	w.until("the old definition is gone", func() bool { return len(must(operator.Definitions(w.ctx))(w).All) == 1 })
	must(next.players.Create(w.ctx, "twin", player{Name: "ann"}))(w)
	w.Len(found(w, byGold, custody.Query{}), 3)
}

func indexThatIsDroppedAnswersNothing(w *world) {
	a := w.open("a")
	names, s, operator := a.byName(), a.join("ann", 0), w.operator()
	w.Equal("a", w.details(operator.Drop(w.ctx, "player", "name", false), custody.ErrHeld).Holder)
	w.NoError(operator.Drop(w.ctx, "player", "name", true))
	w.ErrorContains(w.details(errOf(collect(names.Find(w.ctx, custody.Query{}))), custody.ErrSchema), "dropped")
	w.ErrorIs(errOf(names.Get(w.ctx, "ann")), custody.ErrSchema)
	w.ErrorIs(errOf(names.Count(w.ctx, custody.Query{})), custody.ErrSchema)
	w.ErrorIs(errOf(names.Rank(w.ctx, "ann", custody.Query{})), custody.ErrSchema)
	w.NoError(cmp.Or(s.Update(w.ctx, named("cat")), s.Save(w.ctx)))
	w.Zero(w.census().Kinds["$unique"].Records)
	w.ErrorIs(operator.Drop(w.ctx, "player", "name", true), custody.ErrNotFound)
}

func indexNeverOmitsARecordThatAwaitsMigration(w *world) {
	old, next := w.open("old"), w.open("next")
	old.create("before", 1)
	players := next.upgraded()
	coins := declare(w, players, "coins", paths("$.Coins"))
	mustMigrate := func(want ...string) {
		w.Helper()
		w.ErrorContains(w.details(errOf(collect(coins.Find(w.ctx, custody.Query{}))), custody.ErrSchema), "run Migrate")
		must(players.Migrate(w.ctx))(w)
		w.Equal(want, found(w, coins, custody.Query{From: 10}))
	}
	mustMigrate("before")
	old.create("after", 2)
	mustMigrate("before", "after")
}

func indexIgnoresMigrationsThatLeaveItsKeysAlone(w *world) {
	old, next := w.open("old"), w.open("next")
	gold := old.byGold()
	old.create("before", 1)
	names := declare(w, next.upgraded(), "name", uniqueName)
	old.create("after", 2)
	w.Equal([]string{"after", "before"}, found(w, names, custody.Query{}))
	w.Equal("after", must(names.Get(w.ctx, "AFTER"))(w).ID)

	// This migration changes the values under a path that stays the same.
	timesTen := func(parts map[string]json.RawMessage) error { parts["Gold"] = append(parts["Gold"], '0'); return nil }
	tenfold := declare(w, newKind(next, "player", custody.KindOptions[player]{Migrations: []migration{timesTen}}), "gold", paths("$.Gold"))
	w.ErrorIs(errOf(tenfold.Count(w.ctx, custody.Query{})), custody.ErrSchema)
	w.Equal([]string{"before", "after"}, found(w, gold, custody.Query{}), "the old server's view is still right")
}
