package conformance

import (
	"context"
	"errors"
	"slices"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/record"
)

var batchCases = []func(*world){
	queuedCommitsShareABatch,
	badRecordFailsNoOtherInItsBatch,
	lostReplyOfAMixedBatchIsResolvedForEach,
	overloadWaitsAndDropsNothing,
	abandonedLoadsAreNotSent,
}

// saveTogether queues a save of each session behind a jam, calls meanwhile, lets them go and returns their results.
func (s *server) saveTogether(sessions []*session, meanwhile func()) []error {
	w := s.w
	w.Helper()
	s.jam()
	errs := make([]error, len(sessions))
	saves := start(func() error {
		return inParallel(len(sessions), func(i int) error {
			errs[i] = sessions[i].Save(w.ctx)
			return nil
		})
	})
	silent(w, saves)
	jammed := s.traps()
	meanwhile()
	for _, t := range jammed {
		t.release()
	}
	w.NoError(await(w, saves))
	return errs
}

// busyCrowd is a crowd in which everyone has one unsaved coin.
func (s *server) busyCrowd(n int) []*session {
	sessions := s.crowd(n, 0)
	for _, held := range sessions {
		s.w.earn(held, 1)
	}
	return sessions
}

// displace gives a held record another token behind its session's back.
func (w *world) displace(id string) {
	w.Helper()
	r := w.raw(record.NewKey("player", id))
	r.Version, r.Token, r.Holder = r.Version+1, record.Random(), 0
	w.rewind(r)
}

// savedFrom checks that the players from the nth on have their coin, and the ones before do not.
func (s *server) savedFrom(n int) {
	s.w.Helper()
	for i, r := range must(collect(s.players.List(s.w.ctx, custody.ListOptions{Prefix: "p"})))(s.w) {
		s.w.Equal(i >= n, r.Value.Gold == 1, r.ID)
	}
}

func queuedCommitsShareABatch(w *world) {
	const n = 200
	a := w.open("a")
	sessions := a.busyCrowd(n)
	commits := a.commits.Load()
	w.NoError(errors.Join(a.saveTogether(sessions, func() {})...))
	w.Less(a.commits.Load()-commits, int64(n/2))
	a.savedFrom(0)
}

func badRecordFailsNoOtherInItsBatch(w *world) {
	a := w.open("a")
	sessions := a.busyCrowd(30)
	errs := a.saveTogether(sessions, func() {
		w.displace(nth(0))
		a.poison.Store(new(record.NewKey("player", nth(1))))
	})
	w.ErrorIs(errs[0], custody.ErrLost)
	w.Equal(nth(1), w.details(errs[1], custody.ErrDatabase).ID)
	w.NoError(errors.Join(errs[2:]...))
	a.savedFrom(2)
	a.heal()
	w.NoError(sessions[1].Save(w.ctx))
	a.savedFrom(1)
}

func lostReplyOfAMixedBatchIsResolvedForEach(w *world) {
	a := w.open("a")
	var lost *trap
	errs := a.saveTogether(a.busyCrowd(30), func() {
		w.displace(nth(0))
		lost = a.trap(loseReply, record.NewKey("player", nth(0)))
	})
	w.ErrorIs(errs[0], custody.ErrLost)
	await(w, lost.caught)
	w.NoError(errors.Join(errs[1:]...))
	a.savedFrom(1)
}

func overloadWaitsAndDropsNothing(w *world) {
	const n = 1000
	a := w.open("a")
	a.jam()
	hasty, cancel := context.WithCancel(w.ctx)
	create := func(ctx context.Context, prefix string, errs []error) <-chan error {
		return start(func() error {
			return inParallel(len(errs), func(i int) error {
				_, errs[i] = a.players.Create(ctx, prefix+nth(i), player{})
				return nil
			})
		})
	}
	waited, gaveUp := make([]error, n), make([]error, n/10)
	waiting, leaving := create(w.ctx, "waited", waited), create(hasty, "gave up", gaveUp)
	silent(w, leaving)
	cancel()
	w.NoError(await(w, leaving))
	w.allAre(custody.ErrCanceled, gaveUp...)
	silent(w, waiting)
	a.heal()
	w.NoError(await(w, waiting))
	w.Equal(slices.Repeat([]error{nil}, n), waited)
	w.Len(a.ids(custody.ListOptions{Prefix: "waited"}), n)
	w.Empty(a.ids(custody.ListOptions{Prefix: "gave up"}))
}

func abandonedLoadsAreNotSent(w *world) {
	const n = 3000
	a := w.open("a")
	a.create("alice", 0)
	for range 8 { // more than a store has in flight
		a.trap(holdLoad, "")
	}
	ctx, cancel := context.WithCancel(w.ctx)
	gets := start(func() error { return inParallel(n, func(int) error { return errOf(a.players.Get(ctx, "alice")) }) })
	silent(w, gets)
	cancel()
	w.ErrorIs(await(w, gets), custody.ErrCanceled)
	loads := a.loads.Load()
	a.heal()
	a.stored("alice")
	w.Less(a.loads.Load()-loads, int64(10))
}
