package conformance

import (
	"errors"
	"time"

	"github.com/custody/custody"
)

var outageCases = []func(*world){
	sessionSurvivesABriefCutButNotATakeover,
	lossIsFoundAfterAnOutageWithoutASignal,
	maxUnsavedBoundsWhatAnOutageCanLose,
	everySessionSavesWhenTheDatabaseReturns,
	outageRobsNoHealthyHolder,
	callsWaitOutABriefOutage,
}

// cutOff takes the database away, and returns once the server has missed a heartbeat.
func (s *server) cutOff() {
	s.w.Helper()
	s.down.Store(true)
	missed := s.missed.Load()
	s.w.until("a heartbeat fails", func() bool { return s.missed.Load() > missed })
}

func sessionSurvivesABriefCutButNotATakeover(w *world) {
	a, b := w.open("a", shortLease), w.open("b", watchful)
	alice := a.join("alice", 0)
	a.cutOff()
	w.earn(alice, 1)
	a.heal()
	a.awaitBeats(2)
	w.NoError(alice.Save(w.ctx))

	a.cutOff()
	w.Equal(1, w.view(b.claim("alice")).Gold)
	w.NoError(alice.Err())
	a.heal()
	a.ended(alice, custody.ErrLost)
}

func lossIsFoundAfterAnOutageWithoutASignal(w *world) {
	a, b := w.open("a", shortLease), w.open("b", watchful)
	alice, bob := a.join("alice", 0), a.join("bob", 0)
	a.awaitBeats(3) // new sessions are checked once anyway
	a.hideSignals.Store(true)
	a.cutOff()
	b.claim("alice")
	a.down.Store(false)
	a.ended(alice, custody.ErrLost)
	w.NoError(bob.Err())
}

func maxUnsavedBoundsWhatAnOutageCanLose(w *world) {
	const limit = 2 * moment
	a := w.open("a", shortLease, func(o *custody.Options) { o.MaxUnsaved = limit })
	alice, idle := a.join("alice", 0), a.join("idle", 0)
	a.cutOff()
	began, accepted := time.Now(), 0
	var err error
	w.until("updates are refused", func() bool {
		if err = alice.TryUpdate(w.ctx, add(1)); err == nil {
			accepted++
		}
		return err != nil
	})
	w.GreaterOrEqual(time.Since(began), limit)
	w.True(w.details(err, custody.ErrUnavailable).Retryable)
	w.ErrorIs(alice.Update(w.ctx, add(1)), custody.ErrUnavailable)
	w.Equal(accepted, w.view(alice).Gold)
	w.earn(idle, 1) // its own changes are young

	a.heal()
	w.until("updates are accepted", func() bool { return alice.TryUpdate(w.ctx, add(0)) == nil })
	w.Equal(accepted, a.stored("alice").Value.Gold)
}

func everySessionSavesWhenTheDatabaseReturns(w *world) {
	const n, updates = 50, 100
	a := w.open("a", shortLease, eagerAutosave)
	sessions := a.crowd(n, 0)
	a.cutOff()
	for range updates {
		for _, s := range sessions {
			w.NoError(s.TryUpdate(w.ctx, add(1)))
		}
	}
	parts := a.parts.Load()
	a.heal()
	for _, s := range sessions {
		w.until("the session is saved", func() bool { return a.stored(s.ID()).Value.Gold == updates })
		w.NoError(s.Err())
	}
	w.LessOrEqual(a.parts.Load()-parts, int64(2*n), "updates were merged, not queued")
}

func outageRobsNoHealthyHolder(w *world) {
	const lease = time.Second
	a, b := w.open("a", func(o *custody.Options) { o.Lease = lease }), w.open("b", watchful)
	alice := a.join("alice", 0)
	w.earn(alice, 5)
	b.cutOff()
	a.awaitBeats(2)
	a.cutOff()
	w.until("the outage has outlasted the lease", func() bool { return a.row().Age > lease })

	back := time.Now()
	b.heal()
	b.awaitBeats(2)
	_, err := b.players.TryClaim(w.ctx, "alice")
	if !errors.Is(err, custody.ErrHeld) {
		w.NoError(err)
		w.GreaterOrEqual(time.Since(back), lease, "the holder had no full lease in which to return")
		return
	}
	a.heal()
	w.NoError(alice.Release(w.ctx))
	w.Equal(5, b.stored("alice").Value.Gold)
}

func callsWaitOutABriefOutage(w *world) {
	a := w.open("a")
	alice, bob := a.join("alice", 1), a.join("bob", 0)
	a.create("carol", 0)
	w.earn(alice, 1)
	a.down.Store(true)
	calls := []<-chan error{
		start(func() error { return alice.Save(w.ctx) }),
		start(func() error { return a.trade(alice, bob, 2) }),
		start(func() error { return errOf(a.players.Get(w.ctx, "carol")) }),
		start(func() error { return errOf(a.players.Claim(w.ctx, "carol")) }),
		start(func() error { return errOf(a.players.Create(w.ctx, "dave", player{})) }),
		start(func() error { return errOf(collect(a.players.List(w.ctx, custody.ListOptions{}))) }),
	}
	w.ErrorIs(errOf(a.players.Get(w.soon(), "carol")), custody.ErrTimeout)
	a.heal()
	for _, call := range calls {
		w.NoError(await(w, call))
	}
	w.Equal([]int{0, 2}, []int{a.stored("alice").Value.Gold, a.stored("bob").Value.Gold})
}
