package conformance

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/record"
)

var asideCases = []func(*world){
	slowTxDelaysNoEarlierUpdate,
	txThatWaitsForASessionDelaysNoUpdateOfAnother,
	slowTxWithSQLCommitsThoughTheGameKeepsUpdating,
	txCommitsOnlyAfterTheSaveThatWentAside,
	failedTxLeavesTheSessionToTheSaveThatWentAside,
	txCarriesWhatASaveAsideFailedToStore,
	txWithSQLNeverWaitsForASaveAside,
	noSaveGoesAsideWhileATxWaitsToCommit,
	txThatHasSQLitesWriterIsNotRunAgainForASave,
	closeSeizesNoSessionThatATxIsCommitting,
	closeSeizesASessionOnlyAfterItsSaveAside,
	savesAsideRaceTxsAndLoseNothing,
	hungTxWithSQLDelaysNoUpdateOnceItHasLostTheWriter,
}

const aliceKey record.Key = "player/alice"

func autosavesSoon(o *custody.Options) { o.Autosave = 2 * moment }

// slowTx is a Tx that gives a session 100 gold, and whose first run then waits.
type slowTx struct {
	result <-chan error
	goOn   func()
	runs   int // read it after the result
}

// stall starts a slowTx that has taken alice with an unsaved update, and returns her gold without the Tx's.
// An autosave may get to an update first, so it tries until one has not. The Tx ends with what last returns.
func (s *server) stall(alice *session, arm func(), last func(context.Context) error) (*slowTx, int) {
	w := s.w
	for {
		w.earn(alice, 1)
		gold, unsaved, open := w.view(alice).Gold, make(chan bool, 1), make(chan struct{})
		tx := &slowTx{goOn: sync.OnceFunc(func() { close(open) })}
		w.Cleanup(tx.goOn)
		tx.result = start(func() error {
			return s.Tx(w.ctx, func(ctx context.Context) error {
				if err := credit(ctx, alice, 100); err != nil {
					return err
				}
				if tx.runs++; tx.runs == 1 {
					arm()
					stored, err := s.players.Get(w.ctx, "alice")
					if unsaved <- err == nil && stored.Value.Gold != gold; err != nil || stored.Value.Gold == gold {
						return cmp.Or(err, errGame)
					}
					<-open
				}
				return last(ctx)
			})
		})
		if await(w, unsaved) {
			return tx, gold
		}
		w.ErrorIs(await(w, tx.result), errGame)
		s.heal()
	}
}

func succeed(context.Context) error { return nil }

func (s *server) untilStored(id string, gold int) {
	s.w.Helper()
	s.w.until("the update is saved", func() bool { return s.stored(id).Value.Gold == gold })
}

func slowTxDelaysNoEarlierUpdate(w *world) {
	a := w.open("a", autosavesSoon)
	alice := a.join("alice", 0)
	tx, gold := a.stall(alice, func() {}, succeed)
	a.untilStored("alice", gold)
	tx.goOn()
	w.NoError(await(w, tx.result))
	w.Equal(1, tx.runs)
	w.Equal(gold+100, a.stored("alice").Value.Gold)
}

func txThatWaitsForASessionDelaysNoUpdateOfAnother(w *world) {
	a := w.open("a", autosavesSoon, func(o *custody.Options) { o.MaxWait = never })
	alice, bob := a.join("alice", 0), a.join("bob", 0)
	busy, open := make(chan struct{}), make(chan struct{})
	updated := start(func() error {
		return bob.Update(w.ctx, func(*player) error { close(busy); <-open; return nil })
	})
	free := sync.OnceFunc(func() { close(open) })
	defer free()
	await(w, busy)
	w.earn(alice, 5)
	traded := start(func() error { return a.trade(alice, bob, 2) })
	a.untilStored("alice", 5)
	free()
	w.NoError(cmp.Or(await(w, updated), await(w, traded)))
	w.Equal([]int{3, 2}, []int{a.stored("alice").Value.Gold, a.stored("bob").Value.Gold})
}

func slowTxWithSQLCommitsThoughTheGameKeepsUpdating(w *world) {
	a := w.withLedger("a", autosavesSoon, func(o *custody.Options) { o.Retry.MaxAttempts = 1 })
	alice := a.join("alice", 0)
	playing, stop := context.WithCancel(w.ctx)
	defer stop()
	earned := 0
	played := start(func() error {
		for ; playing.Err() == nil; time.Sleep(time.Millisecond) {
			if err := alice.Update(w.ctx, add(1)); err != nil {
				return err
			}
			earned++
		}
		return nil
	})
	w.earn(alice, 1)
	runs := 0
	a.tx(func(ctx context.Context) error {
		err := cmp.Or(credit(ctx, alice, 1_000_000), a.book(ctx, "sword"))
		if err == nil {
			runs++
			time.Sleep(10 * moment)
		}
		return err
	})
	stop()
	w.NoError(cmp.Or(await(w, played), alice.Save(w.ctx)))
	w.Equal(1_000_001+earned, a.stored("alice").Value.Gold)
	w.Equal([]string{"sword"}, w.entries())
	w.LessOrEqual(runs, 2)
}

// stallBehindASave is stall, and returns once m has struck the save that went aside.
func (s *server) stallBehindASave(alice *session, m mishap, last func(context.Context) error) (*slowTx, int, *trap) {
	var save *trap
	for {
		tx, gold := s.stall(alice, func() { save = s.trap(m, aliceKey) }, last)
		select {
		case <-save.caught:
			return tx, gold, save
		case <-time.After(50 * moment): // the save was on its way before the trap was set
		}
		s.heal()
		tx.goOn()
		_ = await(s.w, tx.result) // either way, the session can be used again
	}
}

func txCommitsOnlyAfterTheSaveThatWentAside(w *world) {
	a := w.open("a", autosavesSoon)
	alice := a.join("alice", 0)
	tx, gold, save := a.stallBehindASave(alice, holdCommit, succeed)
	tx.goOn()
	silent(w, tx.result)
	save.release()
	w.NoError(await(w, tx.result))
	w.NoError(alice.Err())
	w.Equal(gold+100, a.stored("alice").Value.Gold)
}

func failedTxLeavesTheSessionToTheSaveThatWentAside(w *world) {
	a := w.open("a", autosavesSoon)
	alice := a.join("alice", 0)
	tx, gold, save := a.stallBehindASave(alice, holdCommit, func(context.Context) error { return errGame })
	tx.goOn()
	w.ErrorIs(await(w, tx.result), errGame)
	w.earn(alice, 10)
	saved := start(func() error { return alice.Save(w.ctx) })
	silent(w, saved)
	save.release()
	w.NoError(await(w, saved))
	w.Equal(gold+10, a.stored("alice").Value.Gold)
}

func txCarriesWhatASaveAsideFailedToStore(w *world) {
	a := w.open("a", autosavesSoon, func(o *custody.Options) { o.Retry.MaxAttempts = 1 })
	alice := a.join("alice", 0)
	w.NoError(alice.Update(w.ctx, func(p *player) error { p.Items = []string{"sword"}; return nil }))
	tx, gold, _ := a.stallBehindASave(alice, refuse, succeed)
	tx.goOn()
	w.NoError(await(w, tx.result))
	w.Equal(player{Name: "alice", Gold: gold + 100, Items: []string{"sword"}}, a.stored("alice").Value)
}

func txWithSQLNeverWaitsForASaveAside(w *world) {
	a := w.withLedger("a", autosavesSoon)
	alice := a.join("alice", 0)
	var booked atomic.Int32
	tx, gold, save := a.stallBehindASave(alice, holdCommit, func(ctx context.Context) error {
		defer booked.Add(1)
		return cmp.Or(errOf(alice.Edit(ctx)), a.exec(ctx, `INSERT INTO ledger (entry) VALUES ('sword') ON CONFLICT DO NOTHING`))
	})
	before := booked.Load()
	tx.goOn()
	w.until("the Tx has run its SQL", func() bool { return booked.Load() > before })
	// Another server needs the row, and on SQLite the writer, that the first run had.
	w.NoError(w.open("b").exec(w.ctx, `INSERT INTO ledger (entry) VALUES ('sword') ON CONFLICT DO NOTHING`))
	save.release()
	w.NoError(await(w, tx.result))
	w.Equal(gold+100, a.stored("alice").Value.Gold)
}

func noSaveGoesAsideWhileATxWaitsToCommit(w *world) {
	a := w.open("a", autosavesSoon)
	alice, bob := a.join("alice", 0), a.join("bob", 0)
	tx, _, save := a.stallBehindASave(alice, holdCommit, func(ctx context.Context) error {
		_ = bob.TryUpdate(w.ctx, add(1)) // a second run has him already
		return credit(ctx, bob, 100)
	})
	next := a.trap(holdCommit, "player/bob")
	tx.goOn()
	time.Sleep(6 * moment) // bob's autosave comes due
	save.release()
	time.Sleep(moment)
	next.release()
	w.NoError(cmp.Or(await(w, tx.result), bob.Save(w.ctx)))
	w.Equal(w.view(bob), a.stored("bob").Value)
}

func txThatHasSQLitesWriterIsNotRunAgainForASave(w *world) {
	if !w.onSQLite() {
		return
	}
	a := w.withLedger("a", autosavesSoon)
	alice := a.join("alice", 0)
	w.earn(alice, 1)
	runs := 0
	a.tx(func(ctx context.Context) error {
		err := cmp.Or(a.book(ctx, "sword"), credit(ctx, alice, 100))
		if err == nil {
			runs++
			time.Sleep(6 * moment)
		}
		return err
	})
	w.Equal(1, runs)
}

func closeSeizesNoSessionThatATxIsCommitting(w *world) {
	a := w.open("a", impatient)
	alice := a.join("alice", 0)
	commit := a.trap(holdCommit, aliceKey)
	result := start(func() error {
		return a.Tx(w.ctx, func(ctx context.Context) error { return credit(ctx, alice, 100) })
	})
	await(w, commit.caught)
	closed := start(a.Close)
	await(w, alice.Done())
	commit.release()
	w.ErrorIs(alice.Err(), custody.ErrLost)
	_, _ = await(w, result), await(w, closed) // either may find the store closed
	w.Equal(100, w.open("b").stored("alice").Value.Gold)
}

func closeSeizesASessionOnlyAfterItsSaveAside(w *world) {
	a := w.withLedger("a", autosavesSoon, func(o *custody.Options) { o.MaxWait = 20 * moment })
	alice := a.join("alice", 0)
	tx, gold, save := a.stallBehindASave(alice, holdReply, succeed)
	closed := start(a.Close)
	w.until("Close has interrupted the game's SQL", func() bool {
		return a.Read(w.ctx, func(ctx context.Context, q custody.Querier) error {
			time.Sleep(moment)
			return errOf(countEntries(ctx, q))
		}) != nil
	})
	save.release()
	w.NoError(await(w, closed))
	w.ErrorIs(alice.Err(), custody.ErrReleased)
	tx.goOn()
	w.Error(await(w, tx.result))
	w.Equal(gold, w.open("b").stored("alice").Value.Gold)
}

func savesAsideRaceTxsAndLoseNothing(w *world) {
	a := w.withLedger("a", func(o *custody.Options) { o.Autosave = time.Millisecond })
	sessions := []*session{a.join("alice", 0), a.join("bob", 0), a.join("carol", 0)}
	var earned atomic.Int64
	play := func() error {
		from, to := sessions[rand.N(len(sessions))], sessions[rand.N(len(sessions))]
		if err := cmp.Or(from.Update(w.ctx, add(1)), to.Update(w.ctx, add(1))); err != nil {
			return err
		}
		earned.Add(2)
		if rand.N(2) == 0 {
			a.trap([]mishap{refuse, loseReply, loseCommit}[rand.N(3)], "")
		}
		withSQL, result := rand.N(4) == 0, []error{nil, nil, errGame}[rand.N(3)]
		return a.Tx(w.ctx, func(ctx context.Context) error {
			err := cmp.Or(credit(ctx, from, 1), credit(ctx, to, 1))
			if err == nil && withSQL {
				err = a.Assert(ctx, from.Lease())
			}
			time.Sleep(rand.N(5 * time.Millisecond))
			return cmp.Or(err, result)
		})
	}
	var players []<-chan error
	for range 3 {
		players = append(players, start(func() error {
			for range 60 {
				if err := play(); err == nil {
					earned.Add(2)
				} else if !errors.Is(err, errGame) && !errors.Is(err, custody.ErrUnavailable) {
					return err
				}
			}
			return nil
		}))
	}
	for _, played := range players {
		w.NoError(await(w, played))
	}
	a.heal()
	w.NoError(a.Close())
	b := w.open("b")
	w.EqualValues(earned.Load(), b.stored("alice").Value.Gold+b.stored("bob").Value.Gold+b.stored("carol").Value.Gold)
}

func hungTxWithSQLDelaysNoUpdateOnceItHasLostTheWriter(w *world) {
	a := w.withLedger("a", autosavesSoon, func(o *custody.Options) { o.Lease, o.MaxWait = 2*time.Second, never })
	alice := a.join("alice", 0)
	hung, wake := context.WithCancel(w.ctx)
	defer wake()
	w.earn(alice, 1)
	result := start(func() error {
		return a.Tx(w.ctx, func(ctx context.Context) error {
			err := cmp.Or(credit(ctx, alice, 100), a.book(ctx, "sword"))
			<-hung.Done()
			return cmp.Or(err, errGame)
		})
	})
	a.untilStored("alice", 1)
	wake()
	w.Error(await(w, result))
}
