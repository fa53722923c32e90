package conformance

import (
	"cmp"
	"context"
	"errors"

	"github.com/custody/custody"
)

var txCases = []func(*world){
	txCommitsWholeOrNotAtAll,
	purchaseWithoutFundsChangesNothing,
	txSavesASessionWhole,
	memoryChangesOnlyAfterTheCommit,
	txSeesItsOwnWrites,
	valueNeedsToBeValidOnlyAtTheCommit,
	createMayFailOnASessionOfTheSameTx,
	txMayTryARecordBeforeItsSession,
	releaseAndDeleteTakeEffectWithTheCommit,
	savepointUndoesOnlyItself,
	savepointRestoresRecordsMailAndFates,
	onlyTheOutermostTxRetries,
	swallowedFaultStillRerunsTheTx,
	recordOnlyTxBeginsNoDatabaseTransaction,
	callsKnowTheirScope,
	finishedContextIsRefused,
	concurrentUseOfATxIsRefused,
	strayOuterContextDoesNotWaitForever,
	txMayUseAThousandRecordsAndNoMore,
	runawayNestingIsRefused,
}

func txCommitsWholeOrNotAtAll(w *world) {
	a := w.open("a")
	alice, doomed := a.join("alice", 10), a.create("doomed", 0)
	a.create("bank", 0)
	everything := func(ctx context.Context) error {
		return cmp.Or(
			credit(ctx, alice, -3), a.creditFree(ctx, "bank", 3), errOf(a.players.Create(ctx, "new", player{})),
			a.players.Delete(ctx, doomed), errOf(a.gifts.Send(ctx, "bank", "receipt")),
		)
	}
	before := must(collect(a.players.List(w.ctx, custody.ListOptions{})))(w)
	w.ErrorIs(a.Tx(w.ctx, func(ctx context.Context) error { return cmp.Or(everything(ctx), errGame) }), errGame)
	w.PanicsWithValue("oops", func() {
		_ = a.Tx(w.ctx, func(ctx context.Context) error { w.NoError(everything(ctx)); panic("oops") })
	})
	w.Equal(before, must(collect(a.players.List(w.ctx, custody.ListOptions{})))(w))
	w.Equal(10, w.view(alice).Gold)
	w.Empty(a.waiting("bank"))

	a.tx(everything)
	w.Equal([]string{"alice", "bank", "new"}, a.ids(custody.ListOptions{}))
	w.Equal([]int{7, 7, 3}, []int{w.view(alice).Gold, a.stored("alice").Value.Gold, a.stored("bank").Value.Gold})
	w.Equal([]string{"receipt"}, a.waiting("bank"))
}

func purchaseWithoutFundsChangesNothing(w *world) {
	a := w.open("a")
	alice := a.join("alice", 5)
	shop := a.create("shop", 0)
	err := a.Tx(w.ctx, func(ctx context.Context) error {
		p, err := alice.Edit(ctx)
		if err != nil {
			return err
		}
		p.Gold, p.Items = p.Gold-10, append(p.Items, "sword")
		return a.creditFree(ctx, "shop", 10)
	})
	w.Equal("alice", w.details(err, custody.ErrInvalid).ID)
	w.NoError(alice.Release(w.ctx))
	w.Equal(player{Name: "alice", Gold: 5}, a.stored("alice").Value)
	w.Equal(shop, a.stored("shop"))
}

func txSavesASessionWhole(w *world) {
	a := w.open("a")
	alice, bob, carol := a.join("alice", 10), a.join("bob", 0), a.join("carol", 0)
	w.NoError(alice.Update(w.ctx, func(p *player) error { p.Items = []string{"loot"}; return nil }))
	w.earn(bob, 1)
	w.earn(carol, 1)
	a.tx(func(ctx context.Context) error { return cmp.Or(credit(ctx, alice, -3), credit(ctx, bob, 0)) })
	w.Equal(player{Name: "alice", Gold: 7, Items: []string{"loot"}}, a.stored("alice").Value)
	w.Equal(1, a.stored("bob").Value.Gold, "touched, though not changed")
	w.Zero(a.stored("carol").Value.Gold)

	w.ErrorIs(a.Tx(w.ctx, func(ctx context.Context) error { return cmp.Or(credit(ctx, carol, 5), errGame) }), errGame)
	w.NoError(carol.Save(w.ctx))
	w.Equal(1, a.stored("carol").Value.Gold, "a failed Tx leaves unsaved updates to be saved")
}

func memoryChangesOnlyAfterTheCommit(w *world) {
	a := w.open("a")
	alice, bob := a.join("alice", 10), a.join("bob", 0)
	slow := a.trap(holdCommit, "player/alice")
	trade := start(func() error { return a.trade(alice, bob, 3) })
	await(w, slow.caught)
	w.Equal([]int{10, 0}, []int{w.view(alice).Gold, w.view(bob).Gold})
	slow.release()
	w.NoError(await(w, trade))
	w.Equal([]int{7, 3}, []int{w.view(alice).Gold, w.view(bob).Gold})
}

func txSeesItsOwnWrites(w *world) {
	a := w.open("a")
	alice := a.join("alice", 0)
	var last custody.Record[player]
	a.tx(func(ctx context.Context) error {
		w.Same(must(alice.Edit(ctx))(w), must(alice.Edit(ctx))(w))
		must(a.players.Create(ctx, "bob", player{Gold: 1}))(w)
		w.ErrorIs(errOf(a.players.Create(ctx, "bob", player{})), custody.ErrExists)
		draft := must(a.players.Edit(ctx, "bob"))(w)
		w.Same(draft, must(a.players.Edit(ctx, "bob"))(w))
		draft.Gold++
		r := must(a.players.Get(ctx, "bob"))(w)
		w.Equal(2, r.Value.Gold)
		r.Value.Gold++
		put := must(a.players.Put(ctx, r))(w)
		w.Equal(3, draft.Gold)
		w.ErrorIs(errOf(a.players.Put(ctx, r)), custody.ErrConflict)
		w.NoError(a.players.Delete(ctx, put))
		w.ErrorIs(errOf(a.players.Get(ctx, "bob")), custody.ErrNotFound)
		w.ErrorIs(errOf(a.players.Edit(ctx, "bob")), custody.ErrNotFound)
		last = must(a.players.Create(ctx, "bob", player{Gold: 9}))(w)
		w.ErrorIs(errOf(a.players.Get(w.ctx, "bob")), custody.ErrNotFound, "nobody else sees them")
		return nil
	})
	w.Equal(last, a.stored("bob"))
}

func valueNeedsToBeValidOnlyAtTheCommit(w *world) {
	a := w.open("a")
	alice := a.join("alice", 0)
	a.create("bank", 0)
	a.tx(func(ctx context.Context) error { return cmp.Or(credit(ctx, alice, -5), credit(ctx, alice, 6)) })
	a.tx(func(ctx context.Context) error {
		return cmp.Or(a.creditFree(ctx, "bank", -5), a.creditFree(ctx, "bank", 6))
	})
	w.Equal([]int{1, 1}, []int{a.stored("alice").Value.Gold, a.stored("bank").Value.Gold})
}

func createMayFailOnASessionOfTheSameTx(w *world) {
	a := w.open("a")
	alice := a.join("alice", 0)
	a.tx(func(ctx context.Context) error {
		if _, err := a.players.Create(ctx, "alice", player{}); !errors.Is(err, custody.ErrExists) {
			return cmp.Or(err, errGame)
		}
		return credit(ctx, alice, 1)
	})
	w.Equal(1, a.stored("alice").Value.Gold)
}

func txMayTryARecordBeforeItsSession(w *world) {
	a, rival := w.open("a"), w.open("rival")
	alice := a.join("alice", 0)
	a.create("bank", 0)
	runs := 0
	a.tx(func(ctx context.Context) error {
		w.ErrorIs(a.creditFree(ctx, "alice", 1), custody.ErrHeld)
		err := cmp.Or(credit(ctx, alice, 1), a.creditFree(ctx, "bank", 1))
		// Conflicts make the Tx take its locks first, and a fault makes it do so again.
		if a.begins.Load() == 0 {
			rival.tx(func(ctx context.Context) error { return rival.creditFree(ctx, "bank", 1) })
		} else if runs++; runs == 1 {
			a.trap(refuse, "player/alice")
		}
		return err
	})
	w.Equal(1, a.stored("alice").Value.Gold)
}

func releaseAndDeleteTakeEffectWithTheCommit(w *world) {
	a := w.open("a")
	alice, bob := a.join("alice", 0), a.join("bob", 0)
	w.earn(alice, 1)
	leave := func(ctx context.Context) error {
		err := cmp.Or(alice.Release(ctx), credit(ctx, alice, 10), bob.Delete(ctx))
		w.ErrorIs(errOf(bob.Edit(ctx)), custody.ErrNotFound)
		return cmp.Or(err, alice.Err(), bob.Err())
	}
	w.ErrorIs(a.Tx(w.ctx, func(ctx context.Context) error { return cmp.Or(leave(ctx), errGame) }), errGame)
	w.earn(alice, 1)
	w.earn(bob, 1)
	a.tx(leave)
	a.ended(alice, custody.ErrReleased)
	a.ended(bob, custody.ErrReleased)
	w.Equal([]string{"alice"}, a.ids(custody.ListOptions{}))
	w.Equal(12, a.stored("alice").Value.Gold)
	w.Empty(a.stored("alice").Holder)
}

func savepointUndoesOnlyItself(w *world) {
	a := w.open("a")
	alice, bob := a.join("alice", 0), a.join("bob", 0)
	a.create("bank", 0)
	pay := func(ctx context.Context, gold int) error {
		return cmp.Or(credit(ctx, alice, gold), a.creditFree(ctx, "bank", gold))
	}
	a.tx(func(ctx context.Context) error {
		w.NoError(pay(ctx, 1))
		held, free := must(alice.Edit(ctx))(w), must(a.players.Edit(ctx, "bank"))(w)
		w.ErrorIs(a.Tx(ctx, func(ctx context.Context) error {
			w.NoError(a.Tx(ctx, func(ctx context.Context) error { return pay(ctx, 1000) }))
			return cmp.Or(pay(ctx, 1000), credit(ctx, bob, 1000), errGame)
		}), errGame)
		w.Panics(func() { _ = a.Tx(ctx, func(ctx context.Context) error { w.NoError(pay(ctx, 1000)); panic("oops") }) })
		w.NoError(a.Tx(ctx, func(ctx context.Context) error { return pay(ctx, 10) }))
		held.Gold += 100
		free.Gold += 100
		return nil
	})
	w.Equal([]int{111, 111, 0}, []int{a.stored("alice").Value.Gold, a.stored("bank").Value.Gold, w.view(bob).Gold})
}

func savepointRestoresRecordsMailAndFates(w *world) {
	a := w.open("a")
	alice, bob := a.join("alice", 0), a.join("bob", 0)
	kept, changed := a.create("kept", 1), a.create("changed", 1)
	letter := a.send("alice", "old")
	a.tx(func(ctx context.Context) error {
		must(a.gifts.Send(ctx, "alice", "outer"))(w)
		w.ErrorIs(a.Tx(ctx, func(ctx context.Context) error {
			return cmp.Or(
				errOf(a.players.Create(ctx, "new", player{})), a.players.Delete(ctx, kept), errOf(a.players.Put(ctx, changed)),
				errOf(a.gifts.Take(ctx, "alice", letter)), errOf(a.gifts.Send(ctx, "alice", "inner")),
				errOf(a.grant(ctx, alice, "key", 5)), alice.Release(ctx), bob.Delete(ctx), errGame,
			)
		}), errGame)
		w.Equal(kept, must(a.players.Get(ctx, "kept"))(w))
		return nil
	})
	w.Equal([]string{"alice", "bob", "changed", "kept"}, a.ids(custody.ListOptions{}))
	w.Equal(changed, a.stored("changed"))
	w.Equal([]string{"old", "outer"}, a.waiting("alice"))
	w.NoError(cmp.Or(alice.Err(), bob.Err()))
	w.Equal(1, must(a.grant(w.ctx, alice, "key", 1))(w))
}

func onlyTheOutermostTxRetries(w *world) {
	a, b := w.open("a"), w.open("b")
	a.create("bank", 0)
	a.trap(refuse, "player/bank")
	outer, inner := 0, 0
	a.tx(func(ctx context.Context) error {
		outer++
		return a.Tx(ctx, func(ctx context.Context) error {
			err := a.creditFree(ctx, "bank", 1)
			if inner++; inner == 2 {
				b.tx(func(ctx context.Context) error { return b.creditFree(ctx, "bank", 10) })
			}
			return err
		})
	})
	w.Equal([]int{3, 3}, []int{outer, inner}, "a fault, a conflict and a commit")
	w.Equal(11, a.stored("bank").Value.Gold)
}

func swallowedFaultStillRerunsTheTx(w *world) {
	a := w.open("a")
	alice := a.join("alice", 1)
	a.create("bank", 0)
	a.down.Store(true)
	a.tx(func(ctx context.Context) error {
		defer a.heal()
		_ = credit(ctx, alice, -1)
		_ = a.creditFree(ctx, "bank", 1)
		return nil
	})
	w.Equal([]int{0, 1}, []int{a.stored("alice").Value.Gold, a.stored("bank").Value.Gold})
}

func recordOnlyTxBeginsNoDatabaseTransaction(w *world) {
	a := w.open("a")
	alice := a.join("alice", 0)
	a.create("bank", 0)
	commits := a.commits.Load()
	a.tx(func(ctx context.Context) error {
		return cmp.Or(a.creditFree(ctx, "bank", 1), errOf(a.gifts.Send(ctx, "bank", "")), errOf(a.grant(ctx, alice, "key", 1)))
	})
	w.Zero(a.begins.Load())
	w.Equal(commits+1, a.commits.Load())
}

// outsideOnly makes each call that works only outside a Tx.
func (s *server) outsideOnly(ctx context.Context, held *session) []error {
	return []error{
		errOf(s.players.Claim(ctx, "bank")), errOf(s.players.TryClaim(ctx, "bank")), errOf(s.players.Migrate(ctx)),
		errOf(collect(s.players.List(ctx, custody.ListOptions{}))), errOf(s.PruneOnce(ctx, 0)),
		held.View(ctx, func(*player) {}), held.Update(ctx, add(1)), held.TryUpdate(ctx, add(1)), held.Save(ctx),
	}
}

// insideOnly makes each call that works only inside a Tx.
func (s *server) insideOnly(ctx context.Context, held *session) []error {
	return []error{
		credit(ctx, held, 1), s.creditFree(ctx, "bank", 1), errOf(s.gifts.Send(ctx, "bank", "")), errOf(s.gifts.Take(ctx, "bank", "1")),
	}
}

func (w *world) allAre(code error, errs ...error) {
	w.Helper()
	for i, err := range errs {
		w.ErrorIs(err, code, "call %d", i)
	}
}

func callsKnowTheirScope(w *world) {
	a, b := w.open("a"), w.open("b")
	alice := a.join("alice", 0)
	a.create("bank", 0)
	w.allAre(custody.ErrTxScope, a.insideOnly(w.ctx, alice)...)
	a.tx(func(ctx context.Context) error {
		w.allAre(custody.ErrTxScope, a.outsideOnly(ctx, alice)...)
		return nil
	})
	b.tx(func(ofAnotherStore context.Context) error {
		w.allAre(custody.ErrTxScope, a.insideOnly(ofAnotherStore, alice)...)
		w.allAre(custody.ErrTxScope, errOf(a.players.Create(ofAnotherStore, "new", player{})), alice.Release(ofAnotherStore))
		return nil
	})
	w.Zero(w.view(alice).Gold)
}

func finishedContextIsRefused(w *world) {
	a := w.open("a")
	alice, bank := a.join("alice", 0), a.create("bank", 0)
	var finished context.Context
	keep := func(ctx context.Context) error { finished = ctx; return nil }
	refused := func() {
		w.allAre(custody.ErrTxScope, a.insideOnly(finished, alice)...)
		w.allAre(custody.ErrTxScope, a.outsideOnly(finished, alice)...)
		w.allAre(custody.ErrTxScope,
			errOf(a.players.Get(finished, "bank")), errOf(a.players.Put(finished, bank)), errOf(collect(a.gifts.List(finished, "bank"))),
			a.Tx(finished, keep), alice.Release(finished), alice.Delete(finished))
	}
	a.tx(keep)
	refused()
	a.tx(func(ctx context.Context) error {
		w.NoError(a.Tx(ctx, keep))
		refused()
		return nil
	})
	w.Equal(bank, a.stored("bank"))
	w.Zero(w.view(alice).Gold)
}

func concurrentUseOfATxIsRefused(w *world) {
	a := w.open("a")
	alice := a.join("alice", 0)
	a.create("bank", 0)
	slow := a.trap(holdLoad, "player/bank")
	a.tx(func(ctx context.Context) error {
		other := start(func() error { return a.creditFree(ctx, "bank", 1) })
		await(w, slow.caught)
		w.ErrorIs(credit(ctx, alice, 1), custody.ErrTxScope)
		slow.release()
		return await(w, other)
	})
	w.Zero(w.view(alice).Gold)
}

func strayOuterContextDoesNotWaitForever(w *world) {
	a := w.open("a", impatient)
	alice := a.join("alice", 0)
	a.tx(func(ctx context.Context) error {
		w.NoError(credit(ctx, alice, 1))
		errs := []error{
			alice.Update(w.ctx, add(10)), alice.Save(w.ctx),
			a.Tx(w.ctx, func(ctx context.Context) error { return credit(ctx, alice, 10) }),
		}
		w.allAre(custody.ErrBusy, errs...)
		w.ErrorContains(errs[0], "pass the context")
		return nil
	})
	w.Equal(1, a.stored("alice").Value.Gold)
}

func txMayUseAThousandRecordsAndNoMore(w *world) {
	a := w.open("a")
	alice := a.join("alice", 0)
	a.tx(func(ctx context.Context) error {
		for i := range 1000 {
			if _, err := a.players.Create(ctx, nth(i), player{}); err != nil {
				return err
			}
		}
		errs := []error{errOf(a.players.Create(ctx, "more", player{})), credit(ctx, alice, 1), errOf(a.gifts.Send(ctx, "alice", ""))}
		w.allAre(custody.ErrInvalid, errs...)
		w.ErrorContains(errs[0], "1000")
		return a.creditFree(ctx, nth(0), 1)
	})
	w.EqualValues(1001, w.census().Kinds["player"].Records)
}

func runawayNestingIsRefused(w *world) {
	a := w.open("a")
	alice := a.join("alice", 0)
	var nest func(context.Context) error
	nest = func(ctx context.Context) error { return cmp.Or(credit(ctx, alice, 1), a.Tx(ctx, nest)) }
	w.ErrorIs(a.Tx(w.ctx, nest), custody.ErrInvalid)
	w.Zero(w.view(alice).Gold)
}
