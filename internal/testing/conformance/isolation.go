package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/custody/custody"
)

var isolationCases = []func(*world){
	fiftyIncrementsMakeFifty,
	readOnlyTxSeesOneMoment,
	notFoundIsAReadToo,
	writeSkewIsPrevented,
	readInAFailedSavepointStillCounts,
	errorFromAStaleReadIsNotReturned,
	claimDuringATxFailsItsEdit,
	overtakenTxLocksFirst,
	sessionsInOppositeOrdersDoNotDeadlock,
	txWithLocksDoesNotWaitForASession,
	bulkSavesAndTradesCross,
}

func fiftyIncrementsMakeFifty(w *world) {
	servers := []*server{w.open("a", defaults), w.open("b", defaults), w.open("c", defaults)}
	servers[0].create("bank", 0)
	w.NoError(inParallel(50, func(i int) error {
		s := servers[i%3]
		return s.Tx(w.ctx, func(ctx context.Context) error {
			if i%2 == 0 {
				return s.creditFree(ctx, "bank", 1)
			}
			r, err := s.players.Get(ctx, "bank")
			if err != nil {
				return err
			}
			r.Value.Gold++
			return errOf(s.players.Put(ctx, r))
		})
	}))
	w.Equal(50, servers[0].stored("bank").Value.Gold)
}

// interloper returns a function that, on its first call only, commits fn on a server of its own.
func (w *world) interloper(fn func(ctx context.Context, s *server) error) func() {
	s, done := w.open("interloper"), false
	return func() {
		if !done {
			done = true
			s.tx(func(ctx context.Context) error { return fn(ctx, s) })
		}
	}
}

// transfer moves a coin from "left" to "right".
func transfer(ctx context.Context, s *server) error {
	return cmp.Or(s.creditFree(ctx, "left", -1), s.creditFree(ctx, "right", 1))
}

// total reads "left", calls between, reads "right" and returns their gold.
func (s *server) total(ctx context.Context, between func()) (int, error) {
	left, err := s.players.Get(ctx, "left")
	if err != nil {
		return 0, err
	}
	between()
	right, err := s.players.Get(ctx, "right")
	return left.Value.Gold + right.Value.Gold, err
}

func readOnlyTxSeesOneMoment(w *world) {
	a := w.open("a")
	a.create("left", 1)
	a.create("right", 0)
	move := w.interloper(transfer)
	var seen []int
	a.tx(func(ctx context.Context) error {
		gold, err := a.total(ctx, move)
		seen = append(seen, gold)
		return err
	})
	w.Equal([]int{2, 1}, seen, "the run that saw the coin twice was not the last")
}

func notFoundIsAReadToo(w *world) {
	a := w.open("a")
	a.create("bank", 0)
	for reward, id := range []string{"read only", "with a write"} {
		create := w.interloper(func(ctx context.Context, s *server) error { return errOf(s.players.Create(ctx, id, player{})) })
		found := false
		a.tx(func(ctx context.Context) error {
			_, err := a.players.Get(ctx, id)
			create()
			if found = err == nil; !errors.Is(err, custody.ErrNotFound) {
				return err
			}
			return a.creditFree(ctx, "bank", reward)
		})
		w.True(found, id)
	}
	w.Zero(a.stored("bank").Value.Gold)
}

func writeSkewIsPrevented(w *world) {
	a := w.open("a", defaults)
	a.create("left", 1)
	a.create("right", 1)
	spendRight := w.interloper(func(ctx context.Context, s *server) error { return s.creditFree(ctx, "right", -1) })
	w.ErrorIs(a.Tx(w.ctx, func(ctx context.Context) error {
		gold, err := a.total(ctx, func() {})
		if err != nil || gold < 2 {
			return cmp.Or(err, errGame)
		}
		spendRight()
		return a.creditFree(ctx, "left", -1)
	}), errGame)
	w.Equal(1, a.stored("left").Value.Gold)
}

func readInAFailedSavepointStillCounts(w *world) {
	a := w.open("a")
	a.create("left", 1)
	a.create("right", 0)
	alice := a.join("alice", 0)
	move := w.interloper(transfer)
	a.tx(func(ctx context.Context) error {
		var left custody.Record[player]
		err := a.Tx(ctx, func(ctx context.Context) (err error) {
			left, err = a.players.Get(ctx, "left")
			return cmp.Or(err, errGame)
		})
		w.ErrorIs(err, errGame)
		move()
		return credit(ctx, alice, left.Value.Gold)
	})
	w.Zero(w.view(alice).Gold)
}

func errorFromAStaleReadIsNotReturned(w *world) {
	a := w.open("a")
	a.create("left", 1)
	a.create("right", 0)
	move := w.interloper(transfer)
	a.tx(func(ctx context.Context) error {
		gold, err := a.total(ctx, move)
		if err == nil && gold != 1 {
			err = fmt.Errorf("the audit found %d coins", gold)
		}
		return err
	})
}

func claimDuringATxFailsItsEdit(w *world) {
	a, b := w.open("a"), w.open("b")
	a.create("alice", 0)
	var alice *session
	w.ErrorIs(a.Tx(w.ctx, func(ctx context.Context) error {
		err := a.creditFree(ctx, "alice", 5)
		if alice == nil {
			alice = b.claim("alice")
		}
		return err
	}), custody.ErrHeld)
	w.earn(alice, 1)
	w.NoError(alice.Release(w.ctx))
	w.Equal(1, a.stored("alice").Value.Gold)
}

// overtake commits a rival's write to a free record, unless a lock keeps it waiting. The result comes later.
func (s *server) overtake(id string) <-chan error {
	committed := make(chan struct{})
	result := start(func() error {
		defer close(committed)
		return s.Tx(s.w.ctx, func(ctx context.Context) error { return s.creditFree(ctx, id, 1) })
	})
	select {
	case <-committed:
	case <-time.After(3 * moment):
	}
	return result
}

func overtakenTxLocksFirst(w *world) {
	const hot = 6
	a, rival := w.open("a", defaults), w.open("rival", defaults)
	for i := range hot {
		a.create(nth(i), 0)
	}
	var rivals []<-chan error
	a.tx(func(ctx context.Context) error {
		for i := range hot {
			if err := a.creditFree(ctx, nth(i), 1000); err != nil {
				return err
			}
		}
		rivals = append(rivals, rival.overtake(nth(len(rivals)%hot)))
		return nil
	})
	w.Less(len(rivals), 10, "runs")
	for _, result := range rivals {
		w.NoError(await(w, result))
	}
	gold := 0
	for i := range hot {
		gold += a.stored(nth(i)).Value.Gold
	}
	w.Equal(hot*1000+len(rivals), gold)
}

func sessionsInOppositeOrdersDoNotDeadlock(w *world) {
	a := w.open("a", defaults)
	sessions := a.crowd(2, 0)
	has := []chan struct{}{make(chan struct{}), make(chan struct{})}
	w.NoError(inParallel(2, func(i int) error {
		first := true
		return a.Tx(w.ctx, func(ctx context.Context) error {
			err := credit(ctx, sessions[i], 1)
			if first {
				first = false
				close(has[i])
				<-has[1-i]
			}
			return cmp.Or(err, credit(ctx, sessions[1-i], 10))
		})
	}))
	w.Equal([]int{11, 11}, []int{w.view(sessions[0]).Gold, w.view(sessions[1]).Gold})
}

// One Tx has locked "bank" and wants the session. The other has the session, and needs "bank" or SQLite's writer to commit.
func txWithLocksDoesNotWaitForASession(w *world) {
	a, rival := w.open("a", defaults), w.open("rival", defaults)
	a.create("bank", 0)
	zoe := a.join("zoe", 0)
	var other <-chan error
	overtaken := 0
	a.tx(func(ctx context.Context) error {
		if _, err := a.players.Get(ctx, "bank"); err != nil {
			return err
		}
		if a.begins.Load() == 0 {
			overtaken++
			rival.tx(func(ctx context.Context) error { return rival.creditFree(ctx, "bank", 1) })
			return nil
		}
		if other == nil {
			has := make(chan error, 100)
			other = start(func() error {
				return a.Tx(w.ctx, func(ctx context.Context) error {
					has <- credit(ctx, zoe, 1)
					return a.creditFree(ctx, "bank", 100)
				})
			})
			w.NoError(await(w, has))
			w.ErrorIs(credit(ctx, zoe, 10), custody.ErrBusy, "it must let go and start over")
		}
		return credit(ctx, zoe, 10)
	})
	w.NoError(await(w, other))
	w.Equal([]int{11, 100 + overtaken}, []int{w.view(zoe).Gold, a.stored("bank").Value.Gold})
}

func bulkSavesAndTradesCross(w *world) {
	const n, rounds = 8, 5
	a, b := w.open("a", defaults, eagerAutosave), w.open("b", defaults)
	sessions := a.crowd(n, 100)
	a.create("left", 100)
	a.create("right", 100)
	jobs := []func(i int) error{
		func(i int) error { return cmp.Or(sessions[i].Update(w.ctx, add(1)), sessions[i].Save(w.ctx)) },
		func(i int) error { return a.trade(sessions[i], sessions[n-1-i], 1) },
		func(i int) error {
			return a.Tx(w.ctx, func(ctx context.Context) error {
				return cmp.Or(a.creditFree(ctx, "right", -1), credit(ctx, sessions[i], 1), a.creditFree(ctx, "left", 1), credit(ctx, sessions[(i+3)%n], -1))
			})
		},
		func(int) error { return b.Tx(w.ctx, func(ctx context.Context) error { return transfer(ctx, b) }) },
	}
	w.NoError(inParallel(n*len(jobs), func(i int) (err error) {
		for round := 0; round < rounds && err == nil; round++ {
			err = jobs[i/n](i % n)
		}
		return err
	}))
	for _, s := range sessions {
		w.Equal(100+rounds, b.stored(s.ID()).Value.Gold)
	}
	w.Equal([]int{100, 100}, []int{b.stored("left").Value.Gold, b.stored("right").Value.Gold})
}
