package conformance

import (
	"cmp"
	"context"
	"time"

	"github.com/custody/custody"
)

var sessionCases = []func(*world){
	updateIsInMemoryUntilSaved,
	concurrentUpdatesAndSavesLoseNothing,
	autosaveStoresChangesAndOnlyChanges,
	saveCoversAnUpdateMadeDuringAnEarlierSave,
	failedSaveKeepsItsChanges,
	gameLoopDoesNotWaitForASave,
	onlyUpdateWaitsForATx,
	releaseSavesAndFreesInOneCommit,
	releaseGoesOnAfterItsContextEnds,
	noUpdateSlipsBehindTheFinalSave,
	endedSessionReturnsItsErr,
	deleteEndsTheSession,
	leaseIsAValueThatMarshalsAsText,
	refusedClaimLeavesTheRecordFree,
	claimIsNeverBasedOnAnOldLoad,
	abandonedClaimIsReleased,
	oneOfManyTryClaimsWins,
	txAndSaveTakeTurns,
}

func updateIsInMemoryUntilSaved(w *world) {
	a := w.open("a")
	created := a.create("alice", 1)
	alice := a.claim("alice")
	w.Equal("alice", alice.ID())
	w.NoError(alice.Err())
	w.earn(alice, 2)
	w.Equal(3, w.view(alice).Gold)
	claimed := a.stored("alice")
	w.Equal(1, claimed.Value.Gold)
	w.Equal(created.Version+1, claimed.Version)
	w.NoError(alice.Save(w.ctx))
	saved := a.stored("alice")
	w.Equal(3, saved.Value.Gold)
	w.Equal(claimed.Version+1, saved.Version)
}

func eagerAutosave(o *custody.Options) { o.Autosave, o.MaxUnsaved = time.Millisecond, never }

func concurrentUpdatesAndSavesLoseNothing(w *world) {
	a := w.open("a", defaults, eagerAutosave)
	alice := a.join("alice", 0)
	w.NoError(inParallel(9, func(i int) (err error) {
		for n := 0; n < 10 && err == nil; n++ {
			switch i % 3 {
			case 0:
				err = cmp.Or(alice.Update(w.ctx, add(1)), alice.View(w.ctx, func(p *player) { _ = *p }))
			case 1:
				err = cmp.Or(alice.Update(w.ctx, add(1)), alice.Save(w.ctx))
			case 2:
				err = a.Tx(w.ctx, func(ctx context.Context) error { return credit(ctx, alice, 1) })
			}
		}
		return err
	}))
	w.NoError(alice.Release(w.ctx))
	w.Equal(90, a.stored("alice").Value.Gold)
}

func autosaveStoresChangesAndOnlyChanges(w *world) {
	a := w.open("a", eagerAutosave)
	alice := a.join("alice", 0)
	a.join("idle", 0)
	idle := a.stored("idle")
	a.trap(refuse, "player/alice")
	for gold := 1; gold <= 3; gold++ {
		w.earn(alice, 1)
		w.until("the change is saved", func() bool { return a.stored("alice").Value.Gold == gold })
	}
	silent(w, a.trap(refuse, "").caught)
	w.Equal(idle, a.stored("idle"))
}

func saveCoversAnUpdateMadeDuringAnEarlierSave(w *world) {
	a := w.open("a")
	alice := a.join("alice", 0)
	w.earn(alice, 1)
	slow := a.trap(holdCommit, "player/alice")
	first := start(func() error { return alice.Save(w.ctx) })
	await(w, slow.caught)
	idle := start(func() error { return alice.Save(w.ctx) })
	silent(w, idle) // it has nothing new, but the earlier update is not durable yet
	w.earn(alice, 2)
	second := start(func() error { return alice.Save(w.ctx) })
	slow.release()
	w.NoError(cmp.Or(await(w, first), await(w, idle), await(w, second)))
	w.Equal(3, a.stored("alice").Value.Gold)
}

func failedSaveKeepsItsChanges(w *world) {
	a := w.open("a", impatient)
	alice := a.join("alice", 0)
	w.earn(alice, 1)
	a.down.Store(true)
	w.ErrorIs(alice.Save(w.ctx), custody.ErrUnavailable)
	w.ErrorIs(a.Tx(w.ctx, func(ctx context.Context) error { return credit(ctx, alice, 10) }), custody.ErrUnavailable)
	w.NoError(alice.Update(w.ctx, func(p *player) error { p.Name = "Alice"; return nil }))
	a.heal()
	w.NoError(alice.Save(w.ctx))
	w.Equal(player{Name: "Alice", Gold: 1}, a.stored("alice").Value)
}

func gameLoopDoesNotWaitForASave(w *world) {
	a := w.open("a")
	alice := a.join("alice", 0)
	w.earn(alice, 1)
	slow := a.trap(holdCommit, "player/alice")
	save := start(func() error { return alice.Save(w.ctx) })
	await(w, slow.caught)
	w.NoError(alice.TryUpdate(w.ctx, add(1)))
	w.earn(alice, 1)
	w.Equal(3, w.view(alice).Gold)
	slow.release()
	w.NoError(await(w, save))
}

func onlyUpdateWaitsForATx(w *world) {
	a := w.open("a")
	alice := a.join("alice", 1)
	commit := a.occupy(alice, 10)
	w.Equal(1, w.view(alice).Gold)
	w.True(w.details(alice.TryUpdate(w.ctx, add(1)), custody.ErrBusy).Retryable)
	w.ErrorIs(alice.Update(w.soon(), add(1)), custody.ErrTimeout)
	update := start(func() error { return alice.Update(w.ctx, func(p *player) error { p.Gold *= 2; return nil }) })
	silent(w, update)
	commit()
	w.NoError(await(w, update))
	w.Equal(22, w.view(alice).Gold)
}

func releaseSavesAndFreesInOneCommit(w *world) {
	a := w.open("a")
	alice := a.join("alice", 0)
	w.earn(alice, 5)
	claimed, commits := a.stored("alice"), a.commits.Load()
	w.NoError(alice.Release(w.ctx))
	await(w, alice.Done())
	released := a.stored("alice")
	w.Equal(5, released.Value.Gold)
	w.Empty(released.Holder)
	w.Equal(claimed.Version+1, released.Version)
	w.Equal(commits+1, a.commits.Load())

	next := a.claim("alice")
	w.NoError(alice.Release(w.ctx))
	a.tx(alice.Release)
	w.earn(next, 1)
	w.NoError(next.Save(w.ctx), "a repeated release leaves the next holder alone")
}

func releaseGoesOnAfterItsContextEnds(w *world) {
	a := w.open("a")
	alice := a.join("alice", 0)
	w.earn(alice, 5)
	a.down.Store(true)
	canceled, cancel := context.WithCancel(w.ctx)
	cancel()
	err := alice.Release(canceled)
	w.ErrorIs(err, custody.ErrOutcomeUnknown)
	w.ErrorIs(err, context.Canceled)
	silent(w, alice.Done())
	a.heal()
	await(w, alice.Done())
	w.ErrorIs(alice.Err(), custody.ErrReleased)
	w.Equal(5, a.stored("alice").Value.Gold)
	w.Empty(a.stored("alice").Holder)
}

func noUpdateSlipsBehindTheFinalSave(w *world) {
	a := w.open("a")
	alice := a.join("alice", 0)
	w.earn(alice, 1)
	final := a.trap(holdCommit, "player/alice")
	var release <-chan error
	w.ErrorIs(alice.Update(w.ctx, func(p *player) error {
		p.Gold += 10
		release = start(func() error { return alice.Release(w.ctx) })
		await(w, final.caught)
		return nil
	}), custody.ErrReleased, "an update that began before the release")
	w.ErrorIs(alice.Update(w.ctx, add(100)), custody.ErrReleased)
	w.ErrorIs(alice.TryUpdate(w.ctx, add(100)), custody.ErrReleased)
	final.release()
	w.NoError(await(w, release))
	w.Equal(1, a.stored("alice").Value.Gold)
}

// awaitEnd waits for a session to end. It measures time in the server's own heartbeats and polls, which a busy machine
// slows down too, and allows as many as five short leases hold.
func (s *server) awaitEnd(held *session) {
	s.w.Helper()
	const allowed = 25
	beats := func() int64 { return s.beats.Load() + s.missed.Load() }
	lastBeat, lastPoll := beats()+allowed, s.polls.Load()+allowed
	s.w.until("the session ends", func() bool { return held.Err() != nil || beats() > lastBeat && s.polls.Load() > lastPoll })
	s.w.Error(held.Err(), "the session goes on after %d heartbeats and polls", allowed)
	await(s.w, held.Done())
}

// told checks that the first poll to begin after a takeover ends the session.
func (s *server) told(held *session) {
	s.w.Helper()
	acted := s.polls.Load() + 3 // one may be under way, and the third shows that the second has been acted on
	s.w.until("the server polls", func() bool { return held.Err() != nil || s.polls.Load() >= acted })
	s.w.ErrorIs(held.Err(), custody.ErrLost, "the session has outlived a poll")
	s.ended(held, custody.ErrLost)
}

// ended waits for a session to end, and checks that every call then gives the reason.
func (s *server) ended(held *session, reason error) {
	w := s.w
	w.Helper()
	s.awaitEnd(held)
	untouched := func(*player) error { w.Fail("the function of an ended session ran"); return nil }
	for i, err := range []error{
		held.Err(), held.View(w.ctx, func(p *player) { _ = untouched(p) }), held.Update(w.ctx, untouched), held.TryUpdate(w.ctx, untouched),
		held.Save(w.ctx), held.Delete(w.ctx), s.Tx(w.ctx, func(ctx context.Context) error { return credit(ctx, held, 1) }),
	} {
		e := w.details(err, reason)
		w.Equal(held.ID(), e.ID, "call %d", i)
		w.False(e.Retryable, "call %d", i)
	}
}

func endedSessionReturnsItsErr(w *world) {
	a := w.open("a")
	alice := a.join("alice", 0)
	w.NoError(alice.Release(w.ctx))
	a.ended(alice, custody.ErrReleased)
}

func deleteEndsTheSession(w *world) {
	a := w.open("a")
	alice := a.join("alice", 0)
	w.earn(alice, 1)
	w.NoError(alice.Delete(w.ctx))
	a.ended(alice, custody.ErrReleased)
	w.ErrorIs(errOf(a.players.Get(w.ctx, "alice")), custody.ErrNotFound)
	w.Equal(9, w.view(a.join("alice", 9)).Gold)
}

func leaseIsAValueThatMarshalsAsText(w *world) {
	a := w.open("a")
	alice := a.join("a.b/é", 0)
	lease := alice.Lease()
	w.earn(alice, 1)
	w.NoError(alice.Save(w.ctx))
	w.True(lease == alice.Lease())
	var parsed custody.Lease
	w.NoError(parsed.UnmarshalText(must(lease.MarshalText())(w)))
	w.True(lease == parsed)
	w.False(lease == a.claim("a.b/é").Lease())
	w.ErrorIs(parsed.UnmarshalText([]byte(lease.String()+"z")), custody.ErrInvalid)
}

func refusedClaimLeavesTheRecordFree(w *world) {
	type misfit struct{ Gold string }
	a, b := w.open("a"), w.open("b")
	a.create("alice", 1)
	before := w.raw("player/alice")
	picky := newKind(a, "player", custody.KindOptions[player]{Validate: func(*player) error { return errGame }})
	panicky := newKind(a, "player", custody.KindOptions[player]{Validate: func(*player) error { panic("oops") }})
	w.ErrorIs(errOf(picky.Claim(w.ctx, "alice")), custody.ErrInvalid)
	w.ErrorIs(errOf(newKind(a, "player", custody.KindOptions[misfit]{}).Claim(w.ctx, "alice")), custody.ErrSchema)
	w.Panics(func() { _, _ = panicky.Claim(w.ctx, "alice") })
	w.Equal(before, w.raw("player/alice"))
	w.Equal(1, w.view(must(b.players.TryClaim(w.ctx, "alice"))(w)).Gold)
	w.NoError(a.Close())
}

func claimIsNeverBasedOnAnOldLoad(w *world) {
	a, b := w.open("a"), w.open("b")
	a.create("alice", 0)
	slow := a.trap(holdCommit, "player/alice")
	_, claimed := a.startClaim("alice")
	await(w, slow.caught)
	visit := b.claim("alice")
	w.earn(visit, 5)
	w.NoError(visit.Release(w.ctx))
	slow.release()
	w.Equal(5, w.view(claimed()).Gold)
}

func abandonedClaimIsReleased(w *world) {
	a := w.open("a")
	created := a.create("alice", 0)
	slow := a.trap(holdReply, "player/alice")
	ctx, cancel := context.WithCancel(w.ctx)
	claim := start(func() error { return errOf(a.players.Claim(ctx, "alice")) })
	await(w, slow.caught)
	cancel()
	w.ErrorIs(await(w, claim), context.Canceled)
	w.Equal("a", a.stored("alice").Holder)
	slow.release()
	w.until("the record is free", func() bool { return a.stored("alice").Holder == "" })
	w.Equal(created.Value, a.stored("alice").Value)
}

func oneOfManyTryClaimsWins(w *world) {
	servers := []*server{w.open("a", defaults), w.open("b", defaults)}
	servers[0].create("alice", 0)
	errs := make([]error, 16)
	w.NoError(inParallel(len(errs), func(i int) error {
		_, errs[i] = servers[i%2].players.TryClaim(w.ctx, "alice")
		return nil
	}))
	w.oneWinner(errs, custody.ErrHeld)
}

// oneWinner checks that exactly one of errs is nil, and that the others match code.
func (w *world) oneWinner(errs []error, code error) {
	w.Helper()
	winners := 0
	for _, err := range errs {
		if err == nil {
			winners++
		} else {
			w.ErrorIs(err, code)
		}
	}
	w.Equal(1, winners)
}

func txAndSaveTakeTurns(w *world) {
	a := w.open("a", eagerAutosave)
	alice := a.join("alice", 0)
	autosave := a.trap(holdReply, "player/alice")
	w.earn(alice, 1)
	await(w, autosave.caught)
	tx := start(func() error { return a.Tx(w.ctx, func(ctx context.Context) error { return credit(ctx, alice, 10) }) })
	silent(w, tx)
	w.NoError(alice.TryUpdate(w.ctx, add(100)), "a Tx that waits for a save does not have the session yet")
	autosave.release()
	w.NoError(await(w, tx))
	w.NoError(alice.Err())
	w.Equal(111, a.stored("alice").Value.Gold)
}
