package conformance

import (
	"context"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/rollback"
)

var fenceCases = []func(*world){
	fenceStopsALetterThatIsOnItsWayToAnErasedRecord,
	fenceStopsALetterWhoseRecipientWasReadBeforeAnErasure,
	fenceSparesALetterToSomeoneElse,
	fenceErasesALetterThatIsTakenMeanwhile,
	fenceKeepsEraseFromOvertakingALetterThatReturns,
	fenceAboveTheStoredIndexesStopsNoSave,
	fenceEndsAnExpiredSessionThatWouldRepeatAUniqueValue,
	fenceTellsAServerThatReturnsOfANewUniqueIndex,
}

func fenceStopsALetterThatIsOnItsWayToAnErasedRecord(w *world) {
	a, b, tool := w.open("a"), w.open("b"), w.tool()
	b.create("alice", 0)
	t := a.trap(holdCommit, "")
	sent := start(func() error {
		return a.Tx(w.ctx, func(ctx context.Context) error { return errOf(a.gifts.Send(ctx, "alice", "secret")) })
	})
	await(w, t.caught)
	w.NoError(b.players.Erase(w.ctx, "alice"))
	t.release()
	w.ErrorIs(await(w, sent), custody.ErrNotFound)
	w.NotContains(w.everything(tool), "secret")
}

func fenceStopsALetterWhoseRecipientWasReadBeforeAnErasure(w *world) {
	a, tool := w.open("a"), w.tool()
	a.create("alice", 0)
	w.ErrorIs(a.Tx(w.ctx, func(ctx context.Context) error {
		if _, err := a.gifts.Send(ctx, "alice", "secret"); err != nil {
			return err
		}
		return a.players.Erase(w.ctx, "alice")
	}), custody.ErrNotFound)
	w.NotContains(w.everything(tool), "secret")
}

func fenceSparesALetterToSomeoneElse(w *world) {
	a, b := w.open("a"), w.open("b")
	b.create("alice", 0)
	b.create("bob", 0)
	runs := 0
	a.tx(func(ctx context.Context) error {
		runs++
		if _, err := a.gifts.Send(ctx, "bob", "kept"); err != nil {
			return err
		}
		return b.players.Erase(w.ctx, "alice")
	})
	w.Equal(1, runs)
	w.Equal([]string{"kept"}, a.waiting("bob"))
}

func fenceErasesALetterThatIsTakenMeanwhile(w *world) {
	a, b, tool := w.open("a"), w.open("b"), w.tool()
	a.create("alice", 0)
	var id string
	a.tx(func(ctx context.Context) (err error) {
		id, err = a.gifts.Send(ctx, "alice", "secret")
		return err
	})
	claim, erasure := b.trap(holdReply, "player/alice"), b.trap(holdReply, "player/alice")
	claim.release()
	erased := start(func() error { return b.players.Erase(w.ctx, "alice") })
	await(w, erasure.caught)
	a.tx(func(ctx context.Context) error { return a.gifts.Discard(ctx, "alice", id) })
	erasure.release()
	w.NoError(await(w, erased))
	w.NotContains(w.everything(tool), "secret")
}

func fenceKeepsEraseFromOvertakingALetterThatReturns(w *world) {
	s, o := w.withHistory("a"), w.roller()
	for _, id := range []string{"ada", "cy", "di"} {
		s.create(id, 100)
	}
	letter := s.post("cy", "di", 3)
	before := w.now()
	s.cash("di", letter, "ada")
	id := o.killed(ofPlayer("ada", before), rollback.Restoring)
	w.rollingBack(s.players.Erase(w.ctx, "di"))
	must(w.roller().Resume(w.ctx, id, nil))(w)
	w.NoError(s.players.Erase(w.ctx, "di"))
	w.Zero(w.census().Kinds["$mail"].Records)
}

// A failover can lose a change to the indexes just before the new primary is asked to require it.
func fenceAboveTheStoredIndexesStopsNoSave(w *world) {
	a := w.open("a", defaults)
	s := a.join("ann", 0)
	w.earn(s, 5)
	w.NoError(w.engine.Require(w.ctx, 2))
	w.NoError(s.Save(w.ctx))
	w.Equal(5, a.stored("ann").Value.Gold)
}

func fenceEndsAnExpiredSessionThatWouldRepeatAUniqueValue(w *world) {
	a, b := w.open("a", watchful), w.open("b", shortLease)
	s := b.join("ann", 0)
	w.NoError(s.Update(w.ctx, named("cat")))
	b.hideSignals.Store(true)
	b.expire()
	names := a.byName()
	a.create("cat", 0)
	b.heal()
	w.ErrorContains(w.details(s.Save(w.ctx), custody.ErrLost), `is unique, and "cat" has`)
	w.Equal([]string{"cat"}, found(w, names, equal("cat")))
	w.Equal("ann", w.view(a.claim("ann")).Name)
}

func fenceTellsAServerThatReturnsOfANewUniqueIndex(w *world) {
	a, b := w.open("a", watchful), w.open("b", shortLease)
	s := b.join("ann", 0)
	b.expire()
	a.byName()
	b.heal()
	renames := 0
	w.until("a rename in memory is refused", func() bool {
		renames++
		return s.Update(w.ctx, named(nth(renames))) != nil
	})
	w.NoError(s.Save(w.ctx))
}
