package conformance

import (
	"cmp"
	"context"
	"slices"

	"github.com/custody/custody"
)

var takeoverCases = []func(*world){
	crashLosesOnlyWhatWasInMemory,
	noWriteOfADisplacedHolderLands,
	displacedHolderIsToldPromptly,
	expiredHolderCarriesOnIfNobodyCame,
	writeToAnExpiredHoldersRecordIsATakeover,
	takeoverYieldsToASaveThatLandsFirst,
	restartUnderTheOldNameRevivesNoClaim,
	depositSurvivesACrashAtEachStep,
	memoryIsNeverSavedOverARewoundRecord,
	repeatedVersionIsToldApartByItsToken,
	rewoundLetterIsNotCredited,
}

func crashLosesOnlyWhatWasInMemory(w *world) {
	a, b := w.open("a", shortLease), w.open("b")
	alice := a.join("alice", 0)
	w.earn(alice, 1)
	w.NoError(alice.Save(w.ctx))
	w.earn(alice, 10)
	a.down.Store(true)
	w.Equal(1, w.view(b.claim("alice")).Gold)
}

func noWriteOfADisplacedHolderLands(w *world) {
	a, b := w.open("a", shortLease), w.open("b", watchful)
	a.create("bank", 0)
	runs := 0
	writes := []func(*session) error{
		func(s *session) error { return s.Save(w.ctx) },
		func(s *session) error { return s.Release(w.ctx) },
		func(s *session) error { return s.Delete(w.ctx) },
		func(s *session) error {
			return a.Tx(w.ctx, func(ctx context.Context) error {
				runs++
				return cmp.Or(credit(ctx, s, -1), a.creditFree(ctx, "bank", 1))
			})
		},
	}
	sessions := a.crowd(len(writes)+1, 5)
	a.hideSignals.Store(true)
	a.expire()
	for i, s := range sessions {
		w.NoError(must(b.players.TryClaim(w.ctx, s.ID()))(w).Release(w.ctx))
		before := b.stored(s.ID())
		if i < len(writes) {
			_ = s.Update(w.ctx, add(100)) // it fails if the session has found out already
			w.ErrorIs(writes[i](s), custody.ErrLost, "write %d", i)
		} else {
			w.ErrorIs(a.Tx(w.ctx, func(ctx context.Context) error { return credit(ctx, s, 0) }), custody.ErrLost, "a Tx that only reads")
		}
		a.ended(s, custody.ErrLost)
		w.Equal(before, b.stored(s.ID()))
	}
	w.Equal(1, runs)
	w.Zero(b.stored("bank").Value.Gold)
}

func displacedHolderIsToldPromptly(w *world) {
	a, b := w.open("a", shortLease), w.open("b", watchful)
	alice := a.join("alice", 0)
	a.expire()
	must(b.players.TryClaim(w.ctx, "alice"))(w)
	a.told(alice)
	w.ErrorIs(alice.Release(w.ctx), custody.ErrLost)
}

func expiredHolderCarriesOnIfNobodyCame(w *world) {
	a, b := w.open("a", shortLease), w.open("b", watchful)
	alice := a.join("alice", 0)
	a.expire()
	w.Equal("a", b.stored("alice").Holder, "a plain read takes nothing")
	w.earn(alice, 1)
	w.NoError(alice.Save(w.ctx))
	a.heal()
	w.until("the lease is live again", func() bool { return !a.row().Expired })
	w.earn(alice, 1)
	w.NoError(alice.Release(w.ctx))
	w.Equal(2, b.stored("alice").Value.Gold)
}

func writeToAnExpiredHoldersRecordIsATakeover(w *world) {
	a, b := w.open("a", shortLease), w.open("b", watchful)
	sessions := a.crowd(4, 1)
	for _, s := range sessions {
		w.earn(s, 100)
	}
	a.expire()
	must(b.players.Put(w.ctx, b.stored(nth(0))))(w)
	b.tx(func(ctx context.Context) error { return b.creditFree(ctx, nth(1), 0) })
	b.tx(func(ctx context.Context) error { return errOf(b.players.Get(ctx, nth(2))) })
	w.NoError(b.players.Delete(w.ctx, b.stored(nth(3))))
	for _, s := range sessions {
		a.told(s)
	}
	left := must(collect(b.players.List(w.ctx, custody.ListOptions{})))(w)
	w.Len(left, 3)
	for _, r := range left {
		w.Equal(1, r.Value.Gold)
		w.Empty(r.Holder)
	}
}

func takeoverYieldsToASaveThatLandsFirst(w *world) {
	a, b := w.open("a", shortLease), w.open("b", watchful)
	alice := a.join("alice", 0)
	a.expire()
	slow := b.trap(holdCommit, "player/alice")
	_, claimed := b.startClaim("alice")
	await(w, slow.caught)
	w.earn(alice, 5)
	w.NoError(alice.Save(w.ctx))
	slow.release()
	w.Equal(5, w.view(claimed()).Gold, "the save was acknowledged")
}

func restartUnderTheOldNameRevivesNoClaim(w *world) {
	old := w.open("a", shortLease)
	alice := old.join("alice", 1)
	old.down.Store(true)
	restarted, b := w.open("a"), w.open("b", watchful)
	restarted.hideSignals.Store(true) // so it cannot be what frees the record
	w.Equal(1, w.view(b.claim("alice")).Gold)
	old.heal()
	old.ended(alice, custody.ErrLost)
}

func depositSurvivesACrashAtEachStep(w *world) {
	b := w.open("b", watchful)
	for i, crash := range []struct {
		step int
		how  mishap
	}{{0, loseCommit}, {0, loseReply}, {1, loseCommit}, {1, loseReply}, {2, loseCommit}, {2, loseReply}} {
		id, stash := nth(i), "stash of "+nth(i)
		must(b.players.Create(w.ctx, id, player{Items: []string{"sword"}}))(w)
		b.create(stash, 0)
		a := w.open("a", shortLease)
		var s *session
		steps := []func() error{
			func() (err error) { s, err = a.players.Claim(w.ctx, id); return err },
			func() error { return a.deposit(s, stash) },
			func() error { return s.Release(w.ctx) },
		}
		for _, step := range steps[:crash.step] {
			w.NoError(step())
		}
		a.failResolves.Store(true)
		fatal := a.trap(crash.how, "")
		zombie := start(steps[crash.step])
		await(w, fatal.caught)
		a.down.Store(true)

		copies := func() []string { return slices.Concat(b.stored(id).Value.Items, b.stored(stash).Value.Items) }
		next := b.claim(id)
		w.Equal([]string{"sword"}, copies(), "%+v", crash)
		w.NoError(b.deposit(next, stash))
		a.heal()
		_ = await(w, zombie) // its result depends on the step; the copies must not
		w.NoError(a.Close())
		w.Equal([]string{"sword"}, copies(), "%+v, after the server came back to life", crash)
	}
}

func memoryIsNeverSavedOverARewoundRecord(w *world) {
	a, b := w.open("a"), w.open("b")
	alice := a.join("alice", 1)
	earlier := w.raw("player/alice")
	w.earn(alice, 10)
	w.NoError(alice.Save(w.ctx))
	w.earn(alice, 100)
	w.rewind(earlier)
	w.ErrorIs(alice.Save(w.ctx), custody.ErrLost)
	w.until("the claim is given up", func() bool { return b.stored("alice").Holder == "" })
	w.Equal(1, b.stored("alice").Value.Gold)
}

func repeatedVersionIsToldApartByItsToken(w *world) {
	a, b := w.open("a"), w.open("b")
	a.create("alice", 0)
	free := w.raw("player/alice")
	forgotten := must(a.players.Put(w.ctx, a.stored("alice")))(w)
	w.rewind(free)
	w.Equal(forgotten.Version, must(b.players.Put(w.ctx, b.stored("alice")))(w).Version)
	w.ErrorIs(errOf(a.players.Put(w.ctx, forgotten)), custody.ErrConflict)

	free = w.raw("player/alice")
	first := a.claim("alice")
	w.earn(first, 100)
	w.rewind(free)
	second := b.claim("alice")
	w.ErrorIs(first.Save(w.ctx), custody.ErrLost)
	w.earn(second, 1)
	w.NoError(second.Save(w.ctx))
	w.Equal(1, b.stored("alice").Value.Gold)
}

func rewoundLetterIsNotCredited(w *world) {
	a := w.open("a")
	alice := a.join("alice", 0)
	id := a.send("alice", "coin")
	letter := w.raw(letterKey("alice", id))
	slow := a.trap(holdCommit, "player/alice")
	take := start(func() error { return a.redeem(alice, id) })
	await(w, slow.caught)
	letter.Version, letter.Parts = 0, nil
	w.rewind(letter)
	slow.release()
	w.ErrorIs(await(w, take), custody.ErrNotFound)
	w.Zero(w.view(alice).Gold)
	w.Zero(a.stored("alice").Value.Gold)
}
