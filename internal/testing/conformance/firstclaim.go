package conformance

import (
	"fmt"

	"github.com/custody/custody"
)

var firstClaimCases = []func(*world){
	claimOrCreateIsOneCommitAndNeverOverwrites,
	claimOrCreateRacedByTwoServersCreatesOnce,
	claimOrCreateOverATombstoneGetsNoOldMail,
}

func claimOrCreateIsOneCommitAndNeverOverwrites(w *world) {
	a, b := w.open("a"), w.open("b")
	picky := newKind(a, "player", custody.KindOptions[player]{Validate: func(*player) error { return errGame }})
	w.ErrorIs(errOf(picky.ClaimOrCreate(w.ctx, "alice", player{})), errGame)
	w.ErrorIs(errOf(a.players.Get(w.ctx, "alice")), custody.ErrNotFound)

	a.trap(loseReply, "player/alice")
	alice := must(a.players.ClaimOrCreate(w.ctx, "alice", player{Gold: 10}))(w)
	r := a.stored("alice")
	w.Equal([]any{int64(1), "a", 10}, []any{r.Version, r.Holder, r.Value.Gold})
	w.earn(alice, 1)

	w.NoError(must(b.players.ClaimOrCreate(w.ctx, "alice", player{Gold: 99}))(w).Release(w.ctx))
	w.Equal(11, a.stored("alice").Value.Gold)
}

func claimOrCreateRacedByTwoServersCreatesOnce(w *world) {
	a, b := w.open("a"), w.open("b")
	// Validate runs between the load that finds nothing and the commit.
	var winner *custody.Session[player]
	late := newKind(a, "player", custody.KindOptions[player]{Validate: func(*player) error {
		if winner == nil {
			winner = must(b.players.ClaimOrCreate(w.ctx, "alice", player{Gold: 10}))(w)
			w.earn(winner, 1)
		}
		return nil
	}})
	alice := must(late.ClaimOrCreate(w.ctx, "alice", player{Gold: 99}))(w)
	<-winner.Done()
	w.ErrorIs(winner.Err(), custody.ErrHandedOff)
	w.NoError(alice.View(w.ctx, func(p *player) { w.Equal(11, p.Gold) }))

	w.NoError(inParallel(20, func(i int) error {
		s, err := []*server{a, b}[i%2].players.ClaimOrCreate(w.ctx, fmt.Sprint(i/2), player{Gold: i})
		if err == nil {
			err = s.Release(w.ctx)
		}
		return err
	}))
}

func claimOrCreateOverATombstoneGetsNoOldMail(w *world) {
	a := w.open("a")
	a.orphan("alice", func() {})
	alice := must(a.players.ClaimOrCreate(w.ctx, "alice", player{Gold: 10}))(w)
	w.Empty(a.waiting("alice"))
	w.Empty(must(a.players.Mailboxes(w.ctx, "alice"))(w))
	w.earn(alice, 1)
	w.NoError(alice.Release(w.ctx))
	w.Equal(11, a.stored("alice").Value.Gold)
}
