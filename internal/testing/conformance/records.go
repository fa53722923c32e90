package conformance

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/custody/custody"
)

var recordCases = []func(*world){
	recordIsASnapshotWithAVersion,
	oneOfManyCreatorsWins,
	staleZeroOrMissingVersionIsRefused,
	versionSurvivesDeletion,
	putThatIsOvertakenInFlightIsRefused,
	heldRecordRefusesOtherWriters,
	adminCannotBringAStashedItemBack,
	validateGuardsEveryWrite,
	badRecordCanBeMended,
	listIsInByteOrderAndFiltered,
	listIsStreamed,
	anyTextIsAnID,
	badIDsAndNamesAreRefused,
}

func recordIsASnapshotWithAVersion(w *world) {
	a, b := w.open("a"), w.open("b")
	w.ErrorIs(errOf(a.players.Get(w.ctx, "alice")), custody.ErrNotFound)
	created := a.create("alice", 1)
	w.Equal("alice", created.ID)
	w.Equal(created, b.stored("alice"))
	w.ErrorIs(errOf(b.players.Create(w.ctx, "alice", player{})), custody.ErrExists)

	created.Value.Gold = 2
	put := must(b.players.Put(w.ctx, created))(w)
	w.Equal(created.Version+1, put.Version)
	w.Equal(player{Name: "alice", Gold: 2}, put.Value)
	w.Equal(put, a.stored("alice"))

	w.NoError(a.players.Delete(w.ctx, put))
	w.ErrorIs(errOf(b.players.Get(w.ctx, "alice")), custody.ErrNotFound)
	w.ErrorIs(errOf(b.players.Claim(w.ctx, "alice")), custody.ErrNotFound)
}

func oneOfManyCreatorsWins(w *world) {
	servers := []*server{w.open("a", defaults), w.open("b", defaults)}
	errs := make([]error, 16)
	w.NoError(inParallel(len(errs), func(i int) error {
		_, errs[i] = servers[i%2].players.Create(w.ctx, "alice", player{Gold: i})
		return nil
	}))
	winner := servers[0].stored("alice").Value.Gold
	w.NoError(errs[winner])
	for _, err := range slices.Delete(errs, winner, winner+1) {
		w.ErrorIs(err, custody.ErrExists)
	}
}

func staleZeroOrMissingVersionIsRefused(w *world) {
	a := w.open("a")
	stale := a.create("alice", 1)
	current := must(a.players.Put(w.ctx, stale))(w)
	bob := must(a.players.Put(w.ctx, a.create("bob", 1)))(w)
	zero, bumped, renamed, missing := current, stale, bob, current
	zero.Version, bumped.Version, renamed.ID, missing.ID = 0, current.Version, "alice", "nobody"
	for name, r := range map[string]custody.Record[player]{
		"stale": stale, "zero": zero, "stale with its version raised": bumped, "another record's": renamed, "missing": missing,
		"made by hand": {ID: "alice", Version: current.Version}, "blank": {ID: "alice"}, "blank and missing": {ID: "nobody"},
	} {
		r.Value.Gold = 99
		for _, write := range []func(context.Context) error{
			func(ctx context.Context) error { return errOf(a.players.Put(ctx, r)) },
			func(ctx context.Context) error { return a.players.Delete(ctx, r) },
		} {
			w.False(w.details(write(w.ctx), custody.ErrConflict).Retryable, name)
			runs := 0
			w.ErrorIs(a.Tx(w.ctx, func(ctx context.Context) error { runs++; return write(ctx) }), custody.ErrConflict, name)
			w.Equal(1, runs, name)
		}
	}
	w.Equal([]custody.Record[player]{current, bob}, must(collect(a.players.List(w.ctx, custody.ListOptions{})))(w))
}

func versionSurvivesDeletion(w *world) {
	a := w.open("a")
	first := must(a.players.Create(w.ctx, "alice", player{Items: []string{"sword"}}))(w)
	w.NoError(a.players.Delete(w.ctx, first))
	w.ErrorIs(errOf(a.players.Put(w.ctx, first)), custody.ErrConflict)
	second := a.create("alice", 2)
	w.Equal(first.Version+2, second.Version)
	w.ErrorIs(errOf(a.players.Put(w.ctx, first)), custody.ErrConflict)
	w.ErrorIs(a.players.Delete(w.ctx, first), custody.ErrConflict)
	w.Equal(player{Name: "alice", Gold: 2}, a.stored("alice").Value)
}

func putThatIsOvertakenInFlightIsRefused(w *world) {
	a, b := w.open("a"), w.open("b")
	r := a.create("alice", 1)
	slow := a.trap(holdCommit, "player/alice")
	put := start(func() error { return errOf(a.players.Put(w.ctx, r)) })
	await(w, slow.caught)
	b.tx(func(ctx context.Context) error { return b.creditFree(ctx, "alice", 5) })
	slow.release()
	w.ErrorIs(await(w, put), custody.ErrConflict)
	w.Equal(6, b.stored("alice").Value.Gold)
}

func heldRecordRefusesOtherWriters(w *world) {
	a, b := w.open("a"), w.open("b")
	alice := a.join("alice", 1)
	w.earn(alice, 1)
	for _, s := range []*server{a, b} {
		r := s.stored("alice")
		w.Equal("a", r.Holder)
		w.Equal(1, r.Value.Gold, "as last saved")
		for _, err := range []error{
			errOf(s.players.Put(w.ctx, r)), s.players.Delete(w.ctx, r), errOf(s.players.TryClaim(w.ctx, "alice")),
			s.Tx(w.ctx, func(ctx context.Context) error { return errOf(s.players.Get(ctx, "alice")) }),
			s.Tx(w.ctx, func(ctx context.Context) error { return s.creditFree(ctx, "alice", 1) }),
		} {
			w.Equal("a", w.details(err, custody.ErrHeld).Holder)
		}
		w.ErrorIs(errOf(s.players.Create(w.ctx, "alice", player{})), custody.ErrExists)
	}
	silent(w, alice.Done())
	w.NoError(alice.Save(w.ctx))
}

func adminCannotBringAStashedItemBack(w *world) {
	game, admin := w.open("game"), w.open("admin")
	must(game.players.Create(w.ctx, "alice", player{Items: []string{"sword"}}))(w)
	game.create("stash", 0)
	alice := game.claim("alice")
	seen := admin.stored("alice")
	w.NoError(game.deposit(alice, "stash"))
	seen.Value.Gold = 100
	w.ErrorIs(errOf(admin.players.Put(w.ctx, seen)), custody.ErrHeld)
	w.NoError(alice.Release(w.ctx))
	w.ErrorIs(errOf(admin.players.Put(w.ctx, seen)), custody.ErrConflict)
	w.Empty(admin.stored("alice").Value.Items)
	w.Equal([]string{"sword"}, admin.stored("stash").Value.Items)
}

// deposit moves a session's items to a free record.
func (s *server) deposit(from *session, to string) error {
	return s.Tx(s.w.ctx, func(ctx context.Context) error {
		p, err := from.Edit(ctx)
		if err != nil {
			return err
		}
		stash, err := s.players.Edit(ctx, to)
		if err == nil {
			stash.Items, p.Items = append(stash.Items, p.Items...), nil
		}
		return err
	})
}

func validateGuardsEveryWrite(w *world) {
	a := w.open("a")
	alice, bob := a.join("alice", 1), a.create("bob", 1)
	bob.Value.Gold = -1
	for _, err := range []error{
		errOf(a.players.Create(w.ctx, "carol", player{Gold: -1})), errOf(a.players.Put(w.ctx, bob)),
		alice.Update(w.ctx, add(-2)), alice.TryUpdate(w.ctx, add(-2)),
		a.Tx(w.ctx, func(ctx context.Context) error { return credit(ctx, alice, -2) }),
		a.Tx(w.ctx, func(ctx context.Context) error { return a.creditFree(ctx, "bob", -2) }),
	} {
		w.ErrorIs(err, custody.ErrInvalid)
		w.ErrorContains(err, "gold is negative")
	}
	w.NoError(alice.Release(w.ctx))
	w.Equal(1, a.stored("alice").Value.Gold)
	w.Equal(1, a.stored("bob").Value.Gold)
	w.ErrorIs(errOf(a.players.Get(w.ctx, "carol")), custody.ErrNotFound)
}

func badRecordCanBeMended(w *world) {
	a := w.open("a")
	must(newKind(a, "player", custody.KindOptions[player]{}).Create(w.ctx, "alice", player{Gold: -5}))(w)
	w.Equal(-5, a.stored("alice").Value.Gold)
	a.tx(func(ctx context.Context) error { return a.creditFree(ctx, "alice", 5) })
	w.Zero(w.view(a.claim("alice")).Gold)
}

// ids lists the IDs of the players.
func (s *server) ids(o custody.ListOptions) (ids []string) {
	s.w.Helper()
	for _, r := range must(collect(s.players.List(s.w.ctx, o)))(s.w) {
		ids = append(ids, r.ID)
	}
	return ids
}

func listIsInByteOrderAndFiltered(w *world) {
	a := w.open("a")
	for _, id := range []string{"b", "é", "a_b", "B", "a%", "ab", "a", "a/b"} {
		a.create(id, 0)
	}
	w.NoError(a.players.Delete(w.ctx, a.create("aa", 0)))
	for _, neighbour := range []string{"play", "player.", "player0"} {
		must(newKind(a, neighbour, custody.KindOptions[player]{}).Create(w.ctx, "a", player{}))(w)
	}
	w.Equal([]string{"B", "a", "a%", "a/b", "a_b", "ab", "b", "é"}, a.ids(custody.ListOptions{}))
	w.Equal([]string{"a", "a%", "a/b", "a_b", "ab"}, a.ids(custody.ListOptions{Prefix: "a"}))
	w.Equal([]string{"a%"}, a.ids(custody.ListOptions{Prefix: "a%"}))
	w.Equal([]string{"a_b"}, a.ids(custody.ListOptions{Prefix: "a_"}))
	w.Equal([]string{"b", "é"}, a.ids(custody.ListOptions{After: "ab"}))
	w.Equal([]string{"a_b", "ab"}, a.ids(custody.ListOptions{Prefix: "a", After: "a/b"}))
	w.Equal([]string{"b"}, a.ids(custody.ListOptions{Prefix: "b", After: "a"}))
	w.Empty(a.ids(custody.ListOptions{Prefix: "a", After: "c"}))
	a.claim("b")
	w.Equal([]custody.Record[player]{a.stored("b")}, must(collect(a.players.List(w.ctx, custody.ListOptions{Prefix: "b"})))(w))
}

func listIsStreamed(w *world) {
	const n = 400
	a := w.open("a")
	w.NoError(inParallel(n, func(i int) error { return errOf(a.players.Create(w.ctx, nth(i), player{Gold: i})) }))
	list := a.players.List(w.ctx, custody.ListOptions{})
	for r, err := range list {
		w.NoError(err)
		must(a.players.Put(w.ctx, r))(w) // the list holds nothing that a write needs
		break
	}
	w.Less(a.scanned.Load(), int64(n/2))
	all := must(collect(list))(w)
	w.Len(all, n)
	for i, r := range all {
		w.Equal(i, r.Value.Gold)
	}
}

func anyTextIsAnID(w *world) {
	a := w.open("a")
	ids := []string{
		strings.Repeat("x", 256), strings.Repeat("\U0010FFFF", 64), " ", "a", "a ", "A", "é", "e\u0301", "1", "01", "1.0", "NULL",
		"/", "a/gifts", "$mail/1", `'; DROP TABLE custody_heads; --`, `{"a",\}`, "\n\x01",
	}
	w.NoError(inParallel(len(ids), func(i int) error {
		if _, err := a.players.Create(w.ctx, ids[i], player{}); err != nil {
			return err
		}
		s, err := a.players.Claim(w.ctx, ids[i])
		if err != nil {
			return err
		}
		return a.Tx(w.ctx, func(ctx context.Context) error {
			return cmp.Or(credit(ctx, s, i), errOf(a.gifts.Send(ctx, s.ID(), ids[i])), s.Release(ctx))
		})
	}))
	for i, id := range ids {
		w.Equal(i, a.stored(id).Value.Gold)
		w.Equal([]string{id}, a.waiting(id))
		w.Contains(a.ids(custody.ListOptions{Prefix: id}), id)
	}
	w.Equal(slices.Sorted(slices.Values(ids)), a.ids(custody.ListOptions{}))
}

func badIDsAndNamesAreRefused(w *world) {
	a := w.open("a")
	for cause, id := range map[string]string{"empty": "", "256": strings.Repeat("x", 257), "NUL": "a\x00b", "UTF-8": "a\xff"} {
		for _, err := range []error{
			errOf(a.players.Create(w.ctx, id, player{})), errOf(a.players.Get(w.ctx, id)), errOf(a.players.Claim(w.ctx, id)),
			errOf(a.players.Put(w.ctx, custody.Record[player]{ID: id})), errOf(collect(a.gifts.List(w.ctx, id))),
			a.Tx(w.ctx, func(ctx context.Context) error { return a.creditFree(ctx, id, 1) }),
			a.Tx(w.ctx, func(ctx context.Context) error { return errOf(a.gifts.Send(ctx, id, "")) }),
			a.Tx(w.ctx, func(ctx context.Context) error { return errOf(a.gifts.Take(ctx, "alice", id)) }),
			errOf(custody.Once(w.ctx, a.Store, id, nil, func(context.Context) (int, error) { return 0, nil })),
		} {
			w.ErrorIs(err, custody.ErrInvalid)
			w.ErrorContains(err, cause)
		}
	}
	for _, o := range []custody.ListOptions{{Prefix: "\x00"}, {After: "\xff"}} {
		w.ErrorIs(errOf(collect(a.players.List(w.ctx, o))), custody.ErrInvalid)
	}
	for _, name := range []string{"", "$mail", "a/b", "a\x00", strings.Repeat("x", 65)} {
		w.ErrorIs(errOf(custody.NewKind(a.Store, name, custody.KindOptions[player]{})), custody.ErrInvalid)
		w.ErrorIs(errOf(custody.NewMailbox[string](a.players, name)), custody.ErrInvalid)
	}
	w.Zero(a.commits.Load())
}
