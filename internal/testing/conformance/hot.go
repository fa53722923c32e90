package conformance

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/record"
)

// Transactions that queue for one record may share a commit. None of them should be able to tell.
var hotCases = []func(*world){
	queuedEditsFormOneHistory,
	queuedEditsSurviveEachOthersFailures,
	badRecordFailsNoOtherEditOfAHotOne,
	sharedCommitInDoubtBarsEverySession,
	queuedEditSeesTheLettersOfEarlierOnes,
	oneOfManyQueuedPutsWins,
	displacedSessionCannotPayItsOwnHotRecord,
	claimOfAHotRecordLocksFirst,
	slowTxOnAHotRecordCommitsWithinFourRuns,
}

// rush runs n transactions that each add a coin to "bank" and then call fn with its value. The first keeps the record
// until the others have queued behind it.
func (s *server) rush(n int, fn func(ctx context.Context, i int, bank *player) error) []error {
	errs, has := make([]error, n), make(chan struct{})
	wait := sync.OnceFunc(func() { close(has); time.Sleep(moment / 2) })
	_ = inParallel(n, func(i int) error {
		if i > 0 {
			<-has
		}
		errs[i] = s.Tx(s.w.ctx, func(ctx context.Context) error {
			bank, err := s.players.Edit(ctx, "bank")
			if i == 0 {
				wait()
			}
			if err != nil {
				return err
			}
			bank.Gold++
			return fn(ctx, i, bank)
		})
		return nil
	})
	return errs
}

func queuedEditsFormOneHistory(w *world) {
	const n = 20
	a := w.open("a", defaults)
	a.create("bank", 0)
	sessions := a.crowd(n, 0)
	for round, m := range []mishap{loseReply, loseCommit, refuse} {
		a.trap(m, "player/bank")
		w.NoError(errors.Join(a.rush(n, func(ctx context.Context, i int, bank *player) error {
			p, err := sessions[i].Edit(ctx)
			if err == nil {
				p.Gold = bank.Gold
			}
			return err
		})...))
		var want, places []int
		for i, s := range sessions {
			w.Equal(w.view(s), a.stored(s.ID()).Value)
			want, places = append(want, round*n+i+1), append(places, w.view(s).Gold)
		}
		w.ElementsMatch(want, places)
	}
	w.Equal(3*n, a.stored("bank").Value.Gold)
}

func queuedEditsSurviveEachOthersFailures(w *world) {
	a := w.open("a", defaults)
	a.create("bank", 0)
	sessions := a.crowd(20, 0)
	outcomes := []error{nil, errGame, custody.ErrLost, custody.ErrInvalid}
	for i := 2; i < len(sessions); i += len(outcomes) {
		w.displace(nth(i))
	}
	errs := a.rush(len(sessions), func(ctx context.Context, i int, _ *player) error {
		return cmp.Or(credit(ctx, sessions[i], []int{1, 1, 1, -1}[i%4]), []error{nil, errGame, nil, nil}[i%4])
	})
	for i, err := range errs {
		w.ErrorIs(err, outcomes[i%4], "Tx %d", i)
		w.Equal(err == nil, a.stored(nth(i)).Value.Gold == 1)
	}
	w.Equal(5, a.stored("bank").Value.Gold)
}

func badRecordFailsNoOtherEditOfAHotOne(w *world) {
	a := w.open("a")
	a.create("bank", 0)
	sessions := a.crowd(2, 0)
	a.poison.Store(new(record.NewKey("player", nth(1))))
	for range 3 {
		errs := a.rush(2, func(ctx context.Context, i int, _ *player) error { return credit(ctx, sessions[i], 1) })
		w.NoError(errs[0])
		w.ErrorIs(errs[1], custody.ErrDatabase)
	}
	w.Equal(3, a.stored("bank").Value.Gold)
}

func sharedCommitInDoubtBarsEverySession(w *world) {
	a := w.open("a")
	a.create("bank", 0)
	sessions := a.crowd(5, 0)
	a.failResolves.Store(true)
	lost := a.trap(loseReply, "player/bank")
	rush := start(func() error {
		return errors.Join(a.rush(len(sessions), func(ctx context.Context, i int, _ *player) error { return credit(ctx, sessions[i], 1) })...)
	})
	await(w, lost.caught)
	for _, s := range sessions {
		if a.stored(s.ID()).Value.Gold == 1 {
			w.ErrorIs(s.Update(w.ctx, add(100)), custody.ErrUnavailable)
		}
	}
	a.heal()
	w.NoError(await(w, rush))
	w.Equal(len(sessions), a.stored("bank").Value.Gold)
}

func queuedEditSeesTheLettersOfEarlierOnes(w *world) {
	const n = 10
	a := w.open("a", defaults)
	a.create("bank", 0)
	unseen := make([]int, n)
	w.NoError(errors.Join(a.rush(n, func(ctx context.Context, i int, bank *player) error {
		_, sendErr := a.gifts.Send(ctx, "bank", "receipt")
		receipts, err := collect(a.gifts.List(ctx, "bank"))
		unseen[i] = bank.Gold - len(receipts)
		return cmp.Or(sendErr, err)
	})...))
	w.Equal(slices.Repeat([]int{0}, n), unseen, "a Tx saw a coin without the letter that was committed with it")
}

func oneOfManyQueuedPutsWins(w *world) {
	a := w.open("a", defaults)
	r := a.create("bank", 0)
	a.trap(loseCommit, "player/bank")
	errs := make([]error, 20)
	w.NoError(inParallel(len(errs), func(i int) error {
		mine := r
		mine.Value.Gold = i
		_, errs[i] = a.players.Put(w.ctx, mine)
		return nil
	}))
	w.oneWinner(errs, custody.ErrConflict)
	w.NoError(errs[a.stored("bank").Value.Gold])
}

func displacedSessionCannotPayItsOwnHotRecord(w *world) {
	a := w.open("a")
	old := a.join("bank", 10)
	w.displace("bank")
	errs := a.rush(2, func(ctx context.Context, i int, _ *player) error {
		if i > 0 {
			return nil
		}
		return credit(ctx, old, -1)
	})
	w.ErrorIs(errs[0], custody.ErrLost)
	w.NoError(errs[1])
	w.Equal(11, a.stored("bank").Value.Gold)
}

// Validate runs between a claim's load and its commit, so a write from there overtakes every claim that has no lock.
func claimOfAHotRecordLocksFirst(w *world) {
	a, b := w.open("a", defaults), w.open("b", defaults)
	b.create("bank", 0)
	var writes []<-chan error
	overtaken := newKind(a, "player", custody.KindOptions[player]{Validate: func(*player) error {
		done := make(chan struct{})
		writes = append(writes, start(func() error {
			defer close(done)
			return b.Tx(w.ctx, func(ctx context.Context) error { return b.creditFree(ctx, "bank", 1) })
		}))
		select {
		case <-done:
		case <-time.After(5 * moment):
		}
		return nil
	}})
	held := must(overtaken.TryClaim(w.ctx, "bank"))(w)
	landed := 0
	for _, write := range writes {
		if err := await(w, write); err == nil {
			landed++
		} else {
			w.ErrorIs(err, custody.ErrHeld)
		}
	}
	w.LessOrEqual(len(writes), 3)
	w.Equal(landed, w.view(held).Gold)
}

// The slow Tx outlasts the second after which a record's lock passes to the next in line.
func slowTxOnAHotRecordCommitsWithinFourRuns(w *world) {
	const writers = 1000
	a := w.open("a", defaults)
	a.create("bank", 0)
	var stop atomic.Bool
	var coins atomic.Int64
	others := start(func() error {
		return inParallel(writers, func(int) error {
			for !stop.Load() {
				if err := a.Tx(w.ctx, func(ctx context.Context) error { return a.creditFree(ctx, "bank", 1) }); err != nil {
					return err
				}
				coins.Add(1)
			}
			return nil
		})
	})
	w.until("the record is hot", func() bool { return coins.Load() > 2*writers })
	runs := 0
	err := a.Tx(w.ctx, func(ctx context.Context) error {
		if runs++; runs > 4 {
			return errGame
		}
		err := a.creditFree(ctx, "bank", 1)
		time.Sleep(12 * moment)
		return err
	})
	stop.Store(true)
	w.NoError(await(w, others))
	w.NoError(err)
	w.EqualValues(coins.Load()+1, a.stored("bank").Value.Gold)
}
