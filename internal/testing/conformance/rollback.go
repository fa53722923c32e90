package conformance

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/rollback"
)

var rollbackCases = []func(*world){
	rollbackUndoesWhoeverARecordReachedAndCanBeUndone,
	rollbackReturnsLettersAndUndoesOnceKeys,
	rollbackRecallsTheLettersOfARecordThatItRemoves,
	rollbackUndeletes,
	rollbackNeedsForceForWhatItCannotUndo,
	rollbackKeepsFieldsOrGoesAlone,
	rollbackSwapsUniqueValuesAndNamesAClash,
	rollbackFollowsATradeMadeAfterItsPlan,
	rollbackRefusesBadRequests,
	rollbackHoldsUntilItIsResumedOrAbandoned,
	rollbackIsNeverSeenHalfDone,
	rollbackKeepsAValueThatItWillGiveBack,
	rollbackConservesRandomHistories,
}

// roller plans and runs rollbacks.
type roller struct {
	*rollback.Rollbacks
	w *world
}

func (w *world) roller() roller { return roller{rollback.New(w.tool()), w} }

// now returns a time after every commit so far, and before any later one.
func (w *world) now() time.Time {
	time.Sleep(time.Millisecond)
	defer time.Sleep(time.Millisecond)
	return time.Now()
}

// ofPlayer asks for the rollback of a player, or of all if id is empty.
func ofPlayer(id string, to time.Time) rollback.Request {
	r := rollback.Request{All: id == "", ID: id, To: to, By: admin.By{Actor: "gm", Reason: "exploit"}}
	if !r.All {
		r.Kind = "player"
	}
	return r
}

func (o roller) plan(r rollback.Request) *rollback.Plan {
	o.w.Helper()
	return must(o.Plan(o.w.ctx, r, nil))(o.w)
}

func (o roller) roll(r rollback.Request) rollback.Result {
	o.w.Helper()
	result := must(o.Run(o.w.ctx, o.plan(r), nil))(o.w)
	o.w.Equal(rollback.Finished, result.Phase)
	return result
}

func effects(members []rollback.Member) (all []string) {
	for _, m := range members {
		name, _, _, isLetter := m.Key.Letter()
		if !isLetter {
			name = m.Key
		}
		all = append(all, fmt.Sprint(name, " ", m.Effect))
	}
	return all
}

// pay moves gold between two free records.
func (s *server) pay(from, to string, gold int) {
	s.w.Helper()
	s.tx(func(ctx context.Context) error {
		return cmp.Or(s.creditFree(ctx, from, -gold), s.creditFree(ctx, to, gold))
	})
}

// post moves gold from a free record into a letter, and returns the letter's ID.
func (s *server) post(from, to string, gold int) (id string) {
	s.w.Helper()
	s.tx(func(ctx context.Context) (err error) {
		id, err = s.gifts.Send(ctx, to, fmt.Sprint(gold))
		return cmp.Or(err, s.creditFree(ctx, from, -gold))
	})
	return id
}

// cash moves the gold in a letter to a free record.
func (s *server) cash(to, letter, into string) {
	s.w.Helper()
	s.tx(func(ctx context.Context) error {
		var gold int
		text, err := s.gifts.Take(ctx, to, letter)
		if err == nil {
			_, err = fmt.Sscan(text, &gold)
		}
		return cmp.Or(err, s.creditFree(ctx, into, gold))
	})
}

func (s *server) golds(ids ...string) (gold []int) {
	s.w.Helper()
	for _, id := range ids {
		gold = append(gold, s.stored(id).Value.Gold)
	}
	return gold
}

func (s *server) letterIDs(to string) (ids []string) {
	s.w.Helper()
	for _, l := range must(collect(s.gifts.List(s.w.ctx, to)))(s.w) {
		ids = append(ids, l.ID)
	}
	return ids
}

func (s *server) rename(id, name string) error {
	r := s.stored(id)
	r.Value.Name = name
	return errOf(s.players.Put(s.w.ctx, r))
}

func (s *server) purchase(key, id string, gold int) error {
	return errOf(custody.Once(s.w.ctx, s.Store, key, "", func(ctx context.Context) (int, error) { return gold, s.creditFree(ctx, id, gold) }))
}

func rollbackUndoesWhoeverARecordReachedAndCanBeUndone(w *world) {
	s, o := w.withHistory("a"), w.roller()
	ada, bob := s.join("ada", 100), s.join("bob", 100)
	for _, id := range []string{"cy", "di", "ed"} {
		s.create(id, 100)
	}
	s.pay("di", "cy", 1) // before cy is reached, so it stands
	before := w.now()
	w.earn(ada, 1000)
	w.NoError(s.trade(ada, bob, 500))
	s.tx(func(ctx context.Context) error { return cmp.Or(credit(ctx, bob, -50), s.creditFree(ctx, "cy", 50)) })
	s.tx(func(ctx context.Context) error {
		return cmp.Or(errOf(s.players.Get(ctx, "cy")), s.creditFree(ctx, "ed", 7))
	})
	w.earn(bob, 5)
	di, ed, during := s.claim("di"), s.stored("ed"), w.now()

	plan := o.plan(ofPlayer("ada", before))
	w.Equal([]string{"player/ada reverts", "player/bob reverts", "player/cy reverts"}, effects(plan.Records))
	w.Equal([]string{"", plan.Commits[0].ID, plan.Commits[1].ID}, []string{plan.Records[0].Via, plan.Records[1].Via, plan.Records[2].Via})
	w.True(plan.Records[1].Online)
	w.NoError(ada.Err(), "a plan disturbs nobody")

	result := must(o.Run(w.ctx, plan, nil))(w)
	w.Equal([]int{100, 100, 101}, s.golds("ada", "bob", "cy"))
	await(w, bob.Done())
	w.ErrorIs(bob.Err(), custody.ErrHandedOff)
	w.NoError(di.Save(w.ctx))
	w.Equal(ed, s.stored("ed"))
	w.Equal(result.Commit, s.points("cy")[0].Commit)
	entries := must(collect(admin.New(w.tool()).Audit(w.ctx, admin.AuditFilter{Kind: "player", ID: "ada"})))(w)
	w.Equal([]string{"rollback", "exploit", result.Commit}, []string{string(entries[0].Action), entries[0].Reason, entries[0].Commit})

	undo := o.roll(ofPlayer("cy", during))
	w.Equal([]string{result.Commit}, undo.Plan.Reinstates)
	w.Equal([]int{600, 555, 151}, s.golds("ada", "bob", "cy"))
	w.Empty(must(o.UnderWay(w.ctx))(w))
}

func rollbackReturnsLettersAndUndoesOnceKeys(w *world) {
	s, o := w.withHistory("a"), w.roller()
	for _, id := range []string{"ada", "bob", "cy", "di"} {
		s.create(id, 100)
	}
	old := s.post("bob", "ada", 10)
	before := w.now()
	s.cash("ada", old, "ada")
	sent := s.post("ada", "cy", 20)
	s.cash("cy", s.post("ada", "cy", 1), "cy")
	stays := s.post("di", "ada", 30)
	w.NoError(s.purchase("order-1", "ada", 5))
	during := w.now()

	plan := o.roll(ofPlayer("ada", before)).Plan
	w.Equal([]string{"player/ada reverts", "player/cy reverts"}, effects(plan.Records))
	w.ElementsMatch([]string{"player/ada returns", "player/cy vanishes"}, effects(plan.Letters))
	w.Equal([]string{"$once/order-1 vanishes"}, effects(plan.Once))
	w.Equal([]int{100, 90, 100, 70}, s.golds("ada", "bob", "cy", "di"))
	w.Equal([]string{old, stays}, s.letterIDs("ada"))
	w.Empty(s.letterIDs("cy"))

	w.NoError(s.purchase("order-1", "bob", 9))
	w.Equal([]int{99}, s.golds("bob"), "the key can be used again")
	o.roll(ofPlayer("ada", during))
	w.NoError(s.purchase("order-1", "ada", 5))
	w.Equal([]int{94, 90, 101}, s.golds("ada", "bob", "cy"), "its first use is back, and its second is undone")
	w.Equal([][]string{{stays}, {sent}}, [][]string{s.letterIDs("ada"), s.letterIDs("cy")})
}

func rollbackRecallsTheLettersOfARecordThatItRemoves(w *world) {
	s, o := w.withHistory("a"), w.roller()
	first := s.create("ada", 1)
	s.create("bob", 100)
	s.create("cy", 100)
	before := w.now()
	w.NoError(s.players.Delete(w.ctx, first))
	s.create("ada", 2)
	s.post("bob", "ada", 10)
	second := w.now()
	s.create("mule", 0)
	s.post("cy", "mule", 10)

	w.Equal([]string{"player/cy reverts", "player/mule vanishes"}, effects(o.roll(ofPlayer("mule", second)).Plan.Records))
	w.ErrorIs(errOf(s.players.Get(w.ctx, "mule")), custody.ErrNotFound)
	o.roll(ofPlayer("ada", before))
	w.Equal([]int{1, 100, 100}, s.golds("ada", "bob", "cy"))
	w.Empty(s.letterIDs("ada"), "the letter was for her namesake")
	o.roll(ofPlayer("ada", second))
	w.Equal([]int{2, 90}, s.golds("ada", "bob"))
	w.Len(s.letterIDs("ada"), 1)
}

func rollbackUndeletes(w *world) {
	s, o := w.withHistory("a"), w.roller()
	s.create("ada", 100)
	s.create("bob", 100)
	letter := s.post("bob", "ada", 10)
	w.ErrorIs(errOf(o.BeforeDeletion(w.ctx, "player", "ada")), custody.ErrExists)
	s.tx(func(ctx context.Context) error {
		ada, err := s.players.Get(ctx, "ada")
		return cmp.Or(err, s.gifts.Discard(ctx, "ada", letter), s.players.Delete(ctx, ada))
	})
	plan := o.roll(ofPlayer("ada", must(o.BeforeDeletion(w.ctx, "player", "ada"))(w))).Plan
	w.Equal([]string{"player/ada returns"}, effects(plan.Records))
	w.Equal(player{Name: "ada", Gold: 100}, s.stored("ada").Value)
	s.cash("ada", letter, "ada")

	w.NoError(s.players.Erase(w.ctx, "ada"))
	w.ErrorContains(errOf(o.BeforeDeletion(w.ctx, "player", "ada")), "erased")
	w.ErrorIs(errOf(o.BeforeDeletion(w.ctx, "player", "nobody")), custody.ErrNotFound)
}

func rollbackNeedsForceForWhatItCannotUndo(w *world) {
	s, o := w.withHistory("a"), w.roller()
	zones := newKind(s, "zone", custody.KindOptions[player]{NoHistory: true})
	must(zones.Create(w.ctx, "z", player{}))(w)
	for _, id := range []string{"ada", "bob", "cy", "di"} {
		s.create(id, 100)
	}
	orphan := s.post("cy", "di", 3)
	before := w.now()
	s.cash("di", orphan, "ada")
	w.NoError(s.players.Delete(w.ctx, s.stored("di")))
	s.pay("ada", "bob", 10)
	s.pay("ada", "cy", 10)
	w.NoError(s.players.Erase(w.ctx, "bob"))
	s.tx(func(ctx context.Context) error {
		zone, err := zones.Edit(ctx, "z")
		if err == nil {
			zone.Gold++
		}
		return cmp.Or(err, s.creditFree(ctx, "ada", -1), s.Write(ctx, func(ctx context.Context, q custody.Querier) error {
			return errOf(q.ExecContext(ctx, "CREATE TABLE receipts (id bigint)"))
		}))
	})
	blind := w.open("b")
	must(custody.NewKind(blind.Store, "unused", custody.KindOptions[player]{}))(w)
	w.NoError(blind.SetHistorySettings(w.ctx, custody.HistorySettings{Except: []string{"player"}}))
	blind.tx(func(ctx context.Context) error { return blind.creditFree(ctx, "cy", 1) })

	request := ofPlayer("ada", before)
	plan := o.plan(request)
	w.Equal([]rollback.Obstacle{
		{Cause: rollback.Erased, Key: "player/bob"}, {Cause: rollback.Gap, Key: "player/cy"}, {Cause: rollback.NoHistory, Key: "zone/z"},
		{Cause: rollback.SQL, Commit: plan.Commits[3].ID},
		{Cause: rollback.Stranded, Key: record.Key("player/di").Mailbox("gifts") + record.Key(orphan)},
	}, plan.Obstacles)
	w.ErrorIs(errOf(o.Run(w.ctx, plan, nil)), custody.ErrConflict)
	w.Equal([]int{82}, s.golds("ada"))
	w.ErrorContains(errOf(o.Plan(w.ctx, ofPlayer("bob", before), nil)), "erased")

	request = ofPlayer("", before)
	request.Force = true
	o.roll(request)
	w.Equal([]int{100, 97, 100}, s.golds("ada", "cy", "di"))
	w.ErrorIs(errOf(s.players.Get(w.ctx, "bob")), custody.ErrNotFound, "erased stays erased")
	w.Equal(1, must(zones.Get(w.ctx, "z"))(w).Value.Gold)
}

func rollbackKeepsFieldsOrGoesAlone(w *world) {
	s, o := w.withHistory("a"), w.roller()
	s.create("ada", 100)
	s.create("bob", 100)
	request := ofPlayer("ada", w.now())
	s.pay("ada", "bob", 10)
	w.NoError(s.rename("ada", "Ada II"))

	request.Alone, request.Keep = true, []string{"name"}
	w.ErrorContains(errOf(o.Plan(w.ctx, request, nil)), `field "name"`)
	request.Keep = []string{"Name"}
	plan := o.roll(request).Plan
	w.Equal([]record.Key{"player/ada", "player/bob"}, plan.Commits[0].Keys)
	w.Equal(player{Name: "Ada II", Gold: 100}, s.stored("ada").Value)
	w.Equal([]int{110}, s.golds("bob"))
}

func (s *server) uniqueNames() *custody.Index[player] {
	return must(custody.NewIndex(s.w.ctx, s.players, "name", custody.IndexOptions{Paths: []string{"$.Name"}, Unique: true}))(s.w)
}

func rollbackSwapsUniqueValuesAndNamesAClash(w *world) {
	s, o := w.withHistory("a"), w.roller()
	names := s.uniqueNames()
	s.create("ada", 100)
	s.create("bob", 100)
	before := w.now()
	s.pay("ada", "bob", 10)
	w.NoError(cmp.Or(s.rename("ada", "x"), s.rename("bob", "ada"), s.rename("ada", "y")))
	must(s.players.Create(w.ctx, "cy", player{Name: "bob"}))(w)

	request := ofPlayer("ada", before)
	request.Force = true
	plan := o.plan(request)
	w.Equal([]rollback.Clash{{Key: "player/bob", Index: "name", Value: `"bob"`, Owner: "player/cy"}}, plan.Clashes)
	w.ErrorIs(errOf(o.Run(w.ctx, plan, nil)), custody.ErrExists)

	w.NoError(s.rename("cy", "cy"))
	o.roll(request)
	for _, id := range []string{"ada", "bob", "cy"} {
		w.Equal(id, must(names.Get(w.ctx, id))(w).ID)
	}
	w.ErrorIs(s.rename("cy", "ada"), custody.ErrExists)
	w.NoError(s.rename("cy", "y"))
}

func rollbackFollowsATradeMadeAfterItsPlan(w *world) {
	s, o := w.withHistory("a"), w.roller()
	for _, id := range []string{"ada", "bob", "cy", "di"} {
		s.create(id, 100)
	}
	before := w.now()
	s.pay("ada", "bob", 10)
	plan := o.plan(ofPlayer("ada", before))
	s.pay("bob", "cy", 10)
	w.Len(must(o.Run(w.ctx, plan, nil))(w).Plan.Records, 3)
	w.Equal([]int{100, 100, 100}, s.golds("ada", "bob", "cy"))

	before = w.now()
	s.pay("ada", "bob", 10)
	plan = o.plan(ofPlayer("ada", before))
	s.pay("bob", "di", 10)
	w.NoError(s.players.Erase(w.ctx, "di"))
	result, err := o.Run(w.ctx, plan, nil)
	w.ErrorIs(err, custody.ErrConflict, "nobody agreed to force it")
	w.Equal(rollback.Abandoned, result.Phase)
	w.Equal([]int{90, 100}, s.golds("ada", "bob"))
}

func rollbackRefusesBadRequests(w *world) {
	s, o := w.withHistory("a"), w.roller()
	s.create("ada", 1)
	for _, to := range []time.Time{{}, time.Now().Add(time.Hour), time.Now().AddDate(-20, 0, 0)} {
		w.ErrorIs(errOf(o.Plan(w.ctx, ofPlayer("ada", to), nil)), custody.ErrInvalid)
	}
	w.ErrorIs(errOf(o.Plan(w.ctx, ofPlayer("nobody", w.now()), nil)), custody.ErrNotFound)
	w.ErrorIs(errOf(o.Resume(w.ctx, "", nil)), custody.ErrNotFound)
	w.Empty(o.roll(ofPlayer("ada", w.now())).Commit, "nothing has happened since")
}
