package conformance

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/engine"
)

var handoffCases = []func(*world){
	handoffCarriesUnsavedUpdates,
	handoffNeedsNoNotification,
	claimGivesANewSessionInTheSameStore,
	wantedGivesTheGameTimeToWrite,
	graceEnds,
	handoffWaitsForATx,
	claimWaitsForAStalledFinalSave,
	releaseInATxAcceptsAHandoffUnderWay,
	requestLeavesTheHeadAlone,
	canceledClaimWithdrawsItsRequest,
	claimGivesUpOnAHolderThatNeverAnswers,
	oldRequestDoesNotEvictTheNextHolder,
	claimOfADeletedRecordEndsInNotFound,
	unknownTokenIsReleasedOnRequest,
	competingClaimsLoseNoUpdate,
}

func handoffCarriesUnsavedUpdates(w *world) {
	a, b := w.open("a"), w.open("b")
	alice := a.join("alice", 0)
	w.earn(alice, 5)
	w.Equal(5, w.view(b.claim("alice")).Gold)
	a.ended(alice, custody.ErrHandedOff)
	await(w, alice.Wanted())
	w.NoError(alice.Release(w.ctx))
	w.Equal("b", a.stored("alice").Holder)
}

func handoffNeedsNoNotification(w *world) {
	a, b := w.open("a"), w.open("b")
	a.dropNotifications.Store(true)
	b.dropNotifications.Store(true)
	w.earn(a.join("alice", 0), 5)
	w.Equal(5, w.view(b.claim("alice")).Gold)
}

func claimGivesANewSessionInTheSameStore(w *world) {
	a := w.open("a")
	first := a.join("alice", 0)
	w.earn(first, 5)
	second := a.claim("alice")
	a.ended(first, custody.ErrHandedOff)
	w.earn(second, 1)
	w.NoError(second.Save(w.ctx))
	w.Equal(6, a.stored("alice").Value.Gold)
}

func wantedGivesTheGameTimeToWrite(w *world) {
	a, b := w.open("a"), w.open("b")
	alice := a.join("alice", 0)
	wanted := alice.Wanted()
	silent(w, wanted)
	claim, claimed := b.startClaim("alice")
	await(w, wanted)
	silent(w, claim)
	w.earn(alice, 5)
	w.NoError(alice.Release(w.ctx))
	w.Equal(5, w.view(claimed()).Gold)
}

func graceEnds(w *world) {
	a, b := w.open("a", func(o *custody.Options) { o.Grace = moment }), w.open("b")
	alice, bob := a.join("alice", 0), a.join("bob", 0)
	for _, s := range []*session{alice, bob} {
		s.Wanted()
		w.earn(s, 5)
	}
	w.Equal(5, w.view(b.claim("alice")).Gold)
	a.ended(alice, custody.ErrHandedOff)
	w.NoError(a.Close())
	w.ErrorIs(bob.Err(), custody.ErrReleased)
	w.Equal(5, b.stored("bob").Value.Gold)
}

func handoffWaitsForATx(w *world) {
	a, b := w.open("a"), w.open("b")
	commit := a.occupy(a.join("alice", 0), 5)
	claim, claimed := b.startClaim("alice")
	silent(w, claim)
	commit()
	w.Equal(5, w.view(claimed()).Gold)
}

func claimWaitsForAStalledFinalSave(w *world) {
	a, b := w.open("a"), w.open("b")
	w.earn(a.join("alice", 0), 5)
	final := a.trap(holdCommit, "player/alice")
	claim, claimed := b.startClaim("alice")
	await(w, final.caught)
	w.ErrorIs(errOf(b.players.TryClaim(w.ctx, "alice")), custody.ErrHeld)
	silent(w, claim)
	final.release()
	w.Equal(5, w.view(claimed()).Gold)
}

func releaseInATxAcceptsAHandoffUnderWay(w *world) {
	a, b := w.open("a"), w.open("b")
	alice := a.join("alice", 0)
	final := a.trap(holdCommit, "player/alice")
	_, claimed := b.startClaim("alice")
	await(w, final.caught)
	release := start(func() error { return a.Tx(w.ctx, alice.Release) })
	silent(w, release)
	final.release()
	w.NoError(await(w, release))
	claimed()
}

// ask starts a claim that its holder cannot hear, and returns once the request is stored.
func (s *server) ask(ctx context.Context, holder *server, id string) <-chan error {
	s.w.Helper()
	holder.hideSignals.Store(true)
	claim := start(func() error { return errOf(s.players.Claim(ctx, id)) })
	s.w.until("the request is stored", func() bool { return len(holder.signals()) > 0 })
	return claim
}

func (s *server) signals() []engine.Signal {
	s.w.Helper()
	return must(s.w.engine.Signals(s.w.ctx, s.holder.Load(), 10))(s.w)
}

func requestLeavesTheHeadAlone(w *world) {
	a, b := w.open("a"), w.open("b")
	alice := a.join("alice", 0)
	before := w.raw("player/alice")
	claim := b.ask(w.ctx, a, "alice")
	w.Equal(before, w.raw("player/alice"))
	w.earn(alice, 5)
	w.NoError(cmp.Or(alice.Save(w.ctx), alice.Release(w.ctx), await(w, claim)))
}

func canceledClaimWithdrawsItsRequest(w *world) {
	a, b := w.open("a"), w.open("b")
	alice := a.join("alice", 0)
	ctx, cancel := context.WithCancel(w.ctx)
	claim := b.ask(ctx, a, "alice")
	cancel()
	err := await(w, claim)
	w.Equal("a", w.details(err, custody.ErrHeld).Holder)
	w.ErrorIs(err, context.Canceled)
	w.until("the request is gone", func() bool { return len(a.signals()) == 0 })
	w.NoError(alice.Err())
}

func claimGivesUpOnAHolderThatNeverAnswers(w *world) {
	a, b := w.open("a"), w.open("b", shortLease, func(o *custody.Options) { o.Grace, o.MaxWait = moment, moment })
	a.join("alice", 0)
	a.hideSignals.Store(true)
	w.Equal("a", w.details(errOf(b.players.Claim(context.Background(), "alice")), custody.ErrHeld).Holder)
}

func oldRequestDoesNotEvictTheNextHolder(w *world) {
	a, b := w.open("a"), w.open("b")
	first := a.join("alice", 0)
	ctx, cancel := context.WithCancel(w.ctx)
	claim := b.ask(ctx, a, "alice")
	b.down.Store(true) // so the request cannot be withdrawn
	cancel()
	w.Error(await(w, claim))
	w.NoError(first.Release(w.ctx))
	second := a.claim("alice")
	w.Len(a.signals(), 1)
	a.heal()
	w.until("the request is read", func() bool { return len(a.signals()) == 0 })
	silent(w, second.Done())
	w.earn(second, 1)
	w.NoError(second.Save(w.ctx))
}

func claimOfADeletedRecordEndsInNotFound(w *world) {
	a, b := w.open("a"), w.open("b")
	alice := a.join("alice", 0)
	wanted := alice.Wanted()
	claim, _ := b.startClaim("alice")
	await(w, wanted)
	w.NoError(alice.Delete(w.ctx))
	w.ErrorIs(await(w, claim), custody.ErrNotFound)
}

func unknownTokenIsReleasedOnRequest(w *world) {
	a, b := w.open("a"), w.open("b")
	alice := a.join("alice", 3)
	held := w.raw("player/alice")
	w.NoError(alice.Release(w.ctx))
	w.rewind(held)
	w.Equal(3, w.view(b.claim("alice")).Gold)
}

func competingClaimsLoseNoUpdate(w *world) {
	servers := []*server{w.open("a", defaults), w.open("b", defaults), w.open("c", defaults)}
	servers[0].create("alice", 0)
	var accepted atomic.Int64
	w.NoError(inParallel(6, func(i int) error {
		for range 5 {
			s, err := servers[i%3].players.Claim(w.ctx, "alice")
			for n := 0; n < 200 && err == nil; n++ {
				if err = s.Update(w.ctx, add(1)); err == nil {
					accepted.Add(1)
				}
			}
			if err != nil && !errors.Is(err, custody.ErrHandedOff) {
				return err
			}
		}
		return nil
	}))
	w.Positive(accepted.Load())
	w.EqualValues(accepted.Load(), w.view(servers[0].claim("alice")).Gold)
}
