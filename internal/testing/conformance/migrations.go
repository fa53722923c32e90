package conformance

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/record"
)

var migrationCases = []func(*world){
	migrationsRunOnLoadAndAreStoredWithTheNextWrite,
	migrationsRunInOrderFromTheStoredNumber,
	renamingAPartThatARecordLacksIsHarmless,
	migrationSurvivesAFailedWrite,
	unknownPartsPassThroughAnOlderServer,
	newerSchemaIsRefusedBeforeAnyHandoff,
	dataThatWouldBeDroppedIsRefused,
	holderThatUpgradesDuringAHandoffIsNotOverwritten,
	listGoesOnPastARecordThatDoesNotFit,
	migrateRewritesAKindBesideLiveServers,
	migrateLosesNoConcurrentWrite,
}

type migration = func(parts map[string]json.RawMessage) error

// player2 is player after its gold became coins.
type player2 struct {
	Name  string
	Coins int
	Items []string
}

// goldToCoins gives ten coins for each piece of gold, so running it twice would show.
func goldToCoins(parts map[string]json.RawMessage) error {
	var gold int
	if err := json.Unmarshal(parts["Gold"], &gold); err != nil || gold == 13 {
		return cmp.Or(err, errGame)
	}
	delete(parts, "Gold")
	var err error
	parts["Coins"], err = json.Marshal(10 * gold)
	return err
}

func (s *server) upgraded(more ...migration) *custody.Kind[player2] {
	return newKind(s, "player", custody.KindOptions[player2]{Migrations: append([]migration{goldToCoins}, more...)})
}

func rename(p *player2) error { p.Name = "renamed"; return nil }

func migrationsRunOnLoadAndAreStoredWithTheNextWrite(w *world) {
	a := w.open("a")
	players := a.upgraded()
	claim := func(id string) *custody.Session[player2] { return must(players.Claim(w.ctx, id))(w) }
	inTx := func(edit func(context.Context) (*player2, error)) error {
		return a.Tx(w.ctx, func(ctx context.Context) error { return rename(must(edit(ctx))(w)) })
	}
	for i, write := range []func(id string) error{
		func(id string) error {
			r := must(players.Get(w.ctx, id))(w)
			return cmp.Or(rename(&r.Value), errOf(players.Put(w.ctx, r)))
		},
		func(id string) error {
			return inTx(func(ctx context.Context) (*player2, error) { return players.Edit(ctx, id) })
		},
		func(id string) error { return inTx(claim(id).Edit) },
		func(id string) error { s := claim(id); return cmp.Or(s.Update(w.ctx, rename), s.Save(w.ctx)) },
		func(id string) error { s := claim(id); return cmp.Or(s.Update(w.ctx, rename), s.Release(w.ctx)) },
	} {
		id := nth(i)
		a.create(id, 2)
		w.Equal(20, must(players.Get(w.ctx, id))(w).Value.Coins)
		w.NoError(claim(id).Release(w.ctx))
		w.Equal(2, a.stored(id).Value.Gold, "an older server can still load what was only read")

		w.NoError(write(id))
		w.Equal(map[string]string{"Name": `"renamed"`, "Coins": "20", "Items": "null"}, w.partsOf(record.NewKey("player", id)), "write %d", i)
		w.Equal(20, must(players.Get(w.ctx, id))(w).Value.Coins)
	}
}

func migrationsRunInOrderFromTheStoredNumber(w *world) {
	a := w.open("a")
	addDigit := func(parts map[string]json.RawMessage) error { parts["Coins"] = append(parts["Coins"], '7'); return nil }
	a.create("oldest", 1)
	must(a.upgraded().Create(w.ctx, "newer", player2{Coins: 1}))(w)
	players := a.upgraded(addDigit)
	must(players.Create(w.ctx, "current", player2{Coins: 1}))(w)
	for id, coins := range map[string]int{"oldest": 107, "newer": 17, "current": 1} {
		w.Equal(coins, must(players.Get(w.ctx, id))(w).Value.Coins)
	}
}

func renamingAPartThatARecordLacksIsHarmless(w *world) {
	type original struct{ Name string }
	a := w.open("a")
	must(newKind(a, "player", custody.KindOptions[original]{}).Create(w.ctx, "alice", original{"alice"}))(w)
	players := newKind(a, "player", custody.KindOptions[player2]{Migrations: []migration{func(parts map[string]json.RawMessage) error {
		parts["Coins"] = parts["Gold"]
		delete(parts, "Gold")
		return nil
	}}})
	w.Equal(player2{Name: "alice"}, must(players.Get(w.ctx, "alice"))(w).Value)
}

func migrationSurvivesAFailedWrite(w *world) {
	a := w.open("a")
	a.create("alice", 2)
	alice := must(a.upgraded().Claim(w.ctx, "alice"))(w)
	a.tx(func(ctx context.Context) error { return errOf(alice.Edit(ctx)) })
	a.trap(loseCommit, "player/alice")
	for range 2 {
		w.NoError(alice.Update(w.ctx, func(p *player2) error { p.Coins++; return nil }))
		w.NoError(alice.Save(w.ctx))
	}
	w.NoError(cmp.Or(alice.Update(w.ctx, rename), alice.Release(w.ctx)))
	w.Equal(map[string]string{"Name": `"renamed"`, "Coins": "22", "Items": "null"}, w.partsOf("player/alice"))
}

func unknownPartsPassThroughAnOlderServer(w *world) {
	type withPets struct {
		Gold int
		Pets map[string]int
	}
	older := w.open("older")
	newer := newKind(w.open("newer"), "player", custody.KindOptions[withPets]{})
	older.create("alice", 0)
	first := must(newer.Claim(w.ctx, "alice"))(w)
	w.NoError(first.Update(w.ctx, func(p *withPets) error { p.Pets = map[string]int{"cat": 3}; return nil }))

	alice := older.claim("alice")
	w.earn(alice, 1)
	w.NoError(alice.Release(w.ctx))
	older.tx(func(ctx context.Context) error { return older.creditFree(ctx, "alice", 1) })
	r := older.stored("alice")
	r.Value.Gold++
	must(older.players.Put(w.ctx, r))(w)
	w.Equal(map[string]string{"Name": `"alice"`, "Gold": "3", "Items": "null", "Pets": `{"cat":3}`}, w.partsOf("player/alice"))
}

// refusedAsSchema checks that no way of loading alice works, that the error has each of the words, and that nothing changes.
func refusedAsSchema[T any](s *server, k *custody.Kind[T], words ...string) {
	w := s.w
	w.Helper()
	before := w.raw("player/alice")
	errs := []error{errOf(k.Get(w.ctx, "alice")), errOf(k.Claim(w.ctx, "alice")), errOf(k.TryClaim(w.ctx, "alice"))}
	if before.Holder == 0 {
		errs = append(errs, s.Tx(w.ctx, func(ctx context.Context) error { return errOf(k.Edit(ctx, "alice")) }))
	}
	for _, err := range errs {
		w.Equal("alice", w.details(err, custody.ErrSchema).ID)
		for _, word := range words {
			w.ErrorContains(err, word)
		}
	}
	w.Equal(before, w.raw("player/alice"))
}

func newerSchemaIsRefusedBeforeAnyHandoff(w *world) {
	older, newer := w.open("older"), w.open("newer")
	alice := claimNew(newer.upgraded(), w, "alice", player2{Coins: 1})
	refusedAsSchema(older, older.players, "schema 1", "deploy")
	silent(w, alice.Done())
	w.NoError(alice.Release(w.ctx))
	refusedAsSchema(older, older.players, "schema 1", "deploy")
}

func dataThatWouldBeDroppedIsRefused(w *world) {
	type full struct {
		Gold int
		Bag  struct{ Size, Weight int }
	}
	type trimmed struct {
		Gold int
		Bag  struct{ Size int }
	}
	type bagless struct{ Gold int }
	a, b := w.open("a"), w.open("b")
	alice := claimNew(newKind(a, "player", custody.KindOptions[full]{}), w, "alice", full{})
	after := func(m migration) *custody.Kind[bagless] {
		return newKind(b, "player", custody.KindOptions[bagless]{Migrations: []migration{m}})
	}
	for range 2 { // held, and then free
		refusedAsSchema(b, newKind(b, "player", custody.KindOptions[trimmed]{}), "Weight", "migration")
		refusedAsSchema(b, after(func(parts map[string]json.RawMessage) error {
			parts["Sack"] = parts["Bag"]
			return nil
		}), "Sack", "deletes the part")
		refusedAsSchema(b, after(func(map[string]json.RawMessage) error { return errGame }), "migration 1", errGame.Error())
		refusedAsSchema(b, after(func(parts map[string]json.RawMessage) error {
			delete(parts, "Bag")
			parts["Gold"] = json.RawMessage("{")
			return nil
		}), "Gold")
		w.NoError(alice.Release(w.ctx))
		w.ErrorIs(alice.Err(), custody.ErrReleased, "it was never asked to hand over")
	}
}

func holderThatUpgradesDuringAHandoffIsNotOverwritten(w *world) {
	older, newer := w.open("older"), w.open("newer")
	older.create("alice", 2)
	alice := must(newer.upgraded().Claim(w.ctx, "alice"))(w)
	w.NoError(alice.Update(w.ctx, rename))
	w.ErrorIs(errOf(older.players.Claim(w.ctx, "alice")), custody.ErrSchema)
	w.NoError(alice.Save(w.ctx), "her session was not ended in vain")
	r := must(newer.upgraded().Get(w.ctx, "alice"))(w)
	w.Equal(player2{Name: "renamed", Coins: 20}, r.Value)
	w.NotEqual("older", r.Holder)
}

func listGoesOnPastARecordThatDoesNotFit(w *world) {
	a := w.open("a")
	a.create("a", 0)
	must(a.upgraded().Create(w.ctx, "b", player2{}))(w)
	a.create("c", 0)
	errs := map[string]error{}
	for r, err := range a.players.List(w.ctx, custody.ListOptions{}) {
		errs[r.ID] = err
	}
	w.Len(errs, 3)
	w.NoError(cmp.Or(errs["a"], errs["c"]))
	w.ErrorIs(errs["b"], custody.ErrSchema)
}

func migrateRewritesAKindBesideLiveServers(w *world) {
	const n = 100
	older, newer := w.open("older"), w.open("newer")
	w.NoError(inParallel(n, func(i int) error { return errOf(older.players.Create(w.ctx, nth(i), player{Gold: i})) }))
	live := older.join("live", 1)
	w.earn(live, 1)
	players := newer.upgraded()

	result, err := players.Migrate(w.ctx)
	w.Equal(custody.MigrateResult{Migrated: n - 1, Held: 1, Failed: 1}, result)
	w.Equal(nth(13), w.details(err, custody.ErrSchema).ID)
	w.Equal(map[string]string{"Name": `""`, "Coins": "70", "Items": "null"}, w.partsOf(record.NewKey("player", nth(7))))

	w.NoError(live.Err())
	w.NoError(live.Release(w.ctx))
	older.tx(func(ctx context.Context) error { return older.creditFree(ctx, nth(13), 1) })
	w.Equal(custody.MigrateResult{Migrated: 2}, must(players.Migrate(w.ctx))(w))
	w.Equal("20", w.partsOf("player/live")["Coins"])
	w.Zero(must(players.Migrate(w.ctx))(w))
}

func migrateLosesNoConcurrentWrite(w *world) {
	older, newer := w.open("older"), w.open("newer")
	older.create("alice", 1)
	players := newer.upgraded()
	slow := newer.trap(holdCommit, "player/alice")
	migrate := start(func() error { return errOf(players.Migrate(w.ctx)) })
	await(w, slow.caught)
	older.tx(func(ctx context.Context) error { return older.creditFree(ctx, "alice", 1) })
	slow.release()
	w.NoError(await(w, migrate))
	w.Equal("20", w.partsOf("player/alice")["Coins"])
}
