package conformance

import (
	"cmp"
	"context"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

var replyCases = []func(*world){
	grantWithALostReplyHappensOnce,
	everyKindOfWriteResolvesItsDoubt,
	lostReplyIsResolvedAfterOthersHaveWritten,
	oldAttemptCannotLandOnceItIsRetried,
	delayedAutosaveNeverLands,
	txInDoubtBarsItsSessions,
	saveInDoubtDoesNotStopTheGame,
	doubtIsReportedAfterMaxWait,
	callsBehindASaveInDoubtNameItsCause,
	missingReceiptMeansUnknown,
}

func grantWithALostReplyHappensOnce(w *world) {
	a := w.open("a")
	alice := a.join("alice", 0)
	a.create("bank", 0)
	lost, runs := a.trap(loseReply, "player/alice"), 0
	a.tx(func(ctx context.Context) error {
		runs++
		return cmp.Or(credit(ctx, alice, 100), a.creditFree(ctx, "bank", 100))
	})
	await(w, lost.caught)
	w.Equal(1, runs)
	w.Equal([]int{100, 100, 100}, []int{w.view(alice).Gold, a.stored("alice").Value.Gold, a.stored("bank").Value.Gold})
}

func everyKindOfWriteResolvesItsDoubt(w *world) {
	a := w.open("a")
	for i, m := range []mishap{loseReply, loseCommit, refuse} {
		id := nth(i)
		var r custody.Record[player]
		var s *session
		var letter string
		claim := func() { s = must(a.players.TryClaim(w.ctx, id))(w) }
		for _, write := range []func(){
			func() { r = a.create(id, 1) },
			func() { r = must(a.players.Put(w.ctx, r))(w) },
			func() { w.NoError(a.players.Delete(w.ctx, r)) },
			func() { a.create(id, 1) },
			claim,
			func() { w.earn(s, 1); w.NoError(s.Save(w.ctx)) },
			func() { w.earn(s, 1); w.NoError(s.Save(w.ctx), "no conflict with its own earlier save") },
			func() { letter = a.send(id, "coin"); w.Len(a.waiting(id), 1) },
			func() { w.NoError(a.redeem(s, letter)) },
			func() { w.Equal(5, must(a.grant(w.ctx, s, id, 1))(w)) },
			func() { w.earn(s, 1); w.NoError(s.Release(w.ctx)); w.Equal(6, a.stored(id).Value.Gold) },
			claim,
			func() { w.NoError(s.Delete(w.ctx)) },
		} {
			t := a.trap(m, "")
			write()
			await(w, t.caught)
		}
		w.EqualValues(12, w.raw(record.NewKey("player", id)).Version, "each write to the record landed once")
	}
}

func lostReplyIsResolvedAfterOthersHaveWritten(w *world) {
	a, b := w.open("a"), w.open("b")
	a.create("bank", 0)
	for i, m := range []mishap{loseReply, loseCommit} {
		a.failResolves.Store(true)
		lost := a.trap(m, "player/bank")
		tx := start(func() error {
			return a.Tx(w.ctx, func(ctx context.Context) error { return a.creditFree(ctx, "bank", 100) })
		})
		await(w, lost.caught)
		b.tx(func(ctx context.Context) error { return b.creditFree(ctx, "bank", 1) })
		a.create(nth(i), 0) // nor does the server's own later commit hide the answer
		a.heal()
		w.NoError(await(w, tx))
		w.Equal(101*(i+1), b.stored("bank").Value.Gold)
	}
}

// The retry posts a letter with another ID, so only the receipt can stop the first attempt.
func oldAttemptCannotLandOnceItIsRetried(w *world) {
	a := w.open("a")
	a.create("alice", 0)
	delayed, retry := a.trap(delayCommit, ""), a.trap(holdCommit, "")
	send := start(func() error {
		return a.Tx(w.ctx, func(ctx context.Context) error { return errOf(a.gifts.Send(ctx, "alice", "rose")) })
	})
	await(w, retry.caught)
	delayed.release()
	w.ErrorIs(await(w, delayed.landed), engine.ErrFenced)
	retry.release()
	w.NoError(await(w, send))
	w.Equal([]string{"rose"}, a.waiting("alice"))
}

func delayedAutosaveNeverLands(w *world) {
	a := w.open("a", eagerAutosave)
	for i, release := range []bool{false, true} {
		s := a.join(nth(i), 0)
		delayed := a.trap(delayCommit, "")
		w.earn(s, 1)
		await(w, delayed.caught)
		w.earn(s, 1)
		w.NoError(s.Save(w.ctx))
		if release {
			w.NoError(s.Release(w.ctx))
		}
		before := a.stored(s.ID())
		delayed.release()
		w.ErrorIs(await(w, delayed.landed), engine.ErrFenced)
		w.Equal(before, a.stored(s.ID()))
		w.Equal(2, before.Value.Gold)
	}
}

func txInDoubtBarsItsSessions(w *world) {
	a := w.open("a")
	alice, bob, bystander := a.join("alice", 10), a.join("bob", 0), a.join("bystander", 0)
	for _, m := range []mishap{loseReply, loseCommit} { // so only the first trade happens
		a.failResolves.Store(true)
		lost := a.trap(m, "player/alice")
		ctx, cancel := context.WithCancel(w.ctx)
		tx := start(func() error {
			return a.Tx(ctx, func(ctx context.Context) error { return cmp.Or(credit(ctx, alice, -3), credit(ctx, bob, 3)) })
		})
		await(w, lost.caught)
		w.ErrorIs(alice.Update(w.ctx, add(100)), custody.ErrUnavailable, "while the Tx still waits")
		cancel()
		w.False(w.details(await(w, tx), custody.ErrOutcomeUnknown).Retryable)
		for _, s := range []*session{alice, bob} {
			w.allAre(custody.ErrUnavailable, s.View(w.ctx, func(*player) {}), s.Update(w.ctx, add(100)), s.TryUpdate(w.ctx, add(100)))
			w.NoError(s.Err())
		}
		w.earn(bystander, 1)
		w.NoError(bystander.Save(w.ctx))

		a.heal()
		w.NoError(cmp.Or(alice.Save(w.ctx), bob.Save(w.ctx)))
		w.Equal([]int{7, 3}, []int{w.view(alice).Gold, w.view(bob).Gold})
		w.Equal([]int{7, 3}, []int{a.stored("alice").Value.Gold, a.stored("bob").Value.Gold})
	}
}

func saveInDoubtDoesNotStopTheGame(w *world) {
	a := w.open("a")
	for i, m := range []mishap{loseReply, loseCommit} {
		s := a.join(nth(i), 0)
		w.earn(s, 1)
		a.failResolves.Store(true)
		lost := a.trap(m, "")
		ctx, cancel := context.WithCancel(w.ctx)
		save := start(func() error { return s.Save(ctx) })
		await(w, lost.caught)
		cancel()
		w.ErrorIs(await(w, save), custody.ErrOutcomeUnknown)
		w.NoError(s.TryUpdate(w.ctx, func(p *player) error { p.Name = "renamed"; return nil }))
		a.heal()
		w.NoError(s.Save(w.ctx))
		w.Equal(player{Name: "renamed", Gold: 1}, a.stored(s.ID()).Value)
	}
}

func doubtIsReportedAfterMaxWait(w *world) {
	a := w.open("a", impatient)
	a.failResolves.Store(true)
	a.trap(loseReply, "player/alice")
	r, err := a.players.Create(context.Background(), "alice", player{})
	w.ErrorIs(err, custody.ErrOutcomeUnknown)
	w.Zero(r)
}

func callsBehindASaveInDoubtNameItsCause(w *world) {
	a := w.open("a", impatient)
	alice := a.join("alice", 0)
	w.earn(alice, 1)
	a.failResolves.Store(true)
	a.trap(loseReply, "player/alice")
	w.ErrorIs(alice.Save(w.ctx), custody.ErrOutcomeUnknown)
	const cause = "the test has cut this server off"
	err := alice.Save(w.ctx)
	w.Equal(custody.ErrBusy, w.details(err, custody.ErrBusy).Code)
	w.ErrorContains(err, "an earlier write")
	w.ErrorContains(err, cause)
	w.ErrorContains(a.Close(), cause)
}

func missingReceiptMeansUnknown(w *world) {
	a := w.open("a")
	alice := a.join("alice", 0)
	a.create("bank", 0)
	a.failResolves.Store(true)
	lost := a.trap(loseReply, "player/bank")
	tx := start(func() error {
		return a.Tx(w.ctx, func(ctx context.Context) error {
			return cmp.Or(credit(ctx, alice, 100), a.creditFree(ctx, "bank", 100))
		})
	})
	await(w, lost.caught)
	w.NoError(w.engine.Retire(w.ctx, a.holder.Load()))
	a.heal()
	w.ErrorIs(await(w, tx), custody.ErrOutcomeUnknown)
	a.ended(alice, custody.ErrLost)
	w.Equal(100, a.stored("bank").Value.Gold)
	w.Equal(100, w.view(a.claim("alice")).Gold, "the server carries on with new receipts")
}
