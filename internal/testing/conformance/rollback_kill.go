package conformance

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"runtime"
	"time"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/dump"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/rollback"
)

// dieAt returns an observer that ends its goroutine, with no chance to tidy up, at the first progress in a phase.
func dieAt(phase rollback.Phase) rollback.Observer {
	return func(p rollback.Progress) {
		if p.Phase == phase && p.Done > 0 {
			runtime.Goexit()
		}
	}
}

// killed runs a rollback until it dies in a phase, and returns its ID.
func (o roller) killed(r rollback.Request, phase rollback.Phase) string {
	o.w.Helper()
	plan, dead := o.plan(r), make(chan error, 1)
	go func() {
		defer close(dead)
		dead <- cmp.Or(errOf(o.Run(o.w.ctx, plan, dieAt(phase))), errGame)
	}()
	o.w.NoError(await(o.w, dead))
	return must(o.UnderWay(o.w.ctx))(o.w)[0].ID
}

// rollingBack requires the refusal that a rollback causes.
func (w *world) rollingBack(err error) {
	w.Helper()
	w.Equal("$rollback", w.details(err, custody.ErrHeld).Holder)
	w.ErrorContains(err, "rolling it back")
}

func rollbackHoldsUntilItIsResumedOrAbandoned(w *world) {
	s, o, tool := w.withHistory("a"), w.roller(), w.tool()
	ada := s.join("ada", 100)
	s.create("bob", 100)
	s.create("cy", 100)
	before := w.now()
	s.tx(func(ctx context.Context) error { return cmp.Or(credit(ctx, ada, -10), s.creditFree(ctx, "bob", 10)) })
	w.earn(ada, 1)
	bob, points := s.stored("bob"), s.points("bob")

	id := o.killed(ofPlayer("ada", before), rollback.Holding)
	w.rollingBack(errOf(s.players.Claim(w.ctx, "ada")))
	w.rollingBack(errOf(s.players.ClaimOrCreate(w.ctx, "bob", player{})))
	w.rollingBack(errOf(s.players.Get(w.ctx, "bob")))
	w.rollingBack(errOf(s.players.Put(w.ctx, bob)))
	w.rollingBack(s.Tx(w.ctx, func(ctx context.Context) error { return errOf(s.gifts.Send(ctx, "bob", "1")) }))
	w.rollingBack(s.players.Erase(w.ctx, "bob"))
	summary := must(admin.New(tool).Summary(w.ctx, "player", "bob"))(w)
	w.Equal("$rollback", summary.Holder.Name)
	w.NoError(s.claim("cy").Release(w.ctx))
	w.ErrorIs(errOf(o.Run(w.ctx, o.plan(ofPlayer("cy", before)), nil)), custody.ErrBusy)

	w.Equal(rollback.Abandoned, must(w.roller().Abandon(w.ctx, id, nil))(w).Phase)
	w.Equal([]int{91, 110}, s.golds("ada", "bob"))
	w.Equal(points, s.points("bob"))
	w.Empty(must(tool.History.Settings(w.ctx))(w).Holds)

	// The first runner is only slow, and wakes after another has finished. The horizon passes the time meanwhile.
	var taken error
	_, err := o.Run(w.ctx, o.plan(ofPlayer("ada", before)), func(p rollback.Progress) {
		if under := must(o.UnderWay(w.ctx))(w); p.Done > 0 && len(under) > 0 {
			w.NoError(s.SetHistorySettings(w.ctx, custody.HistorySettings{Keep: time.Millisecond, Interval: time.Millisecond}))
			must(tool.PruneHistory(w.ctx))(w)
			taken = errOf(w.roller().Resume(w.ctx, under[0].ID, nil))
		}
	})
	w.NoError(taken)
	w.Error(err)
	w.Equal([]int{100, 100}, s.golds("ada", "bob"))
	w.Empty(must(o.UnderWay(w.ctx))(w))
	w.Empty(must(tool.History.Settings(w.ctx))(w).Holds)
}

func rollbackIsNeverSeenHalfDone(w *world) {
	const crowd = 300 // more than one commit restores
	s, o := w.withHistory("a"), w.roller()
	names := s.uniqueNames()
	pets := newKind(s, "pet", custody.KindOptions[player]{})
	// Each takes the next one's name, so that values change hands between the rollback's commits.
	name := func(shift, gold int) {
		s.tx(func(ctx context.Context) error {
			for i := range crowd {
				id, v := fmt.Sprintf("p%03d", i), player{Name: fmt.Sprint((i + shift) % crowd), Gold: gold}
				if p, err := s.players.Edit(ctx, id); err == nil {
					*p = v
				} else if _, err := s.players.Create(ctx, id, v); err != nil {
					return err
				}
			}
			return nil
		})
	}
	name(0, 1)
	s.create("outsider", 0)
	taken := s.post("p000", "p299", 1)
	before := w.now()
	name(1, 2)
	s.cash("p299", taken, "p299")
	s.post("p000", "outsider", 1)
	w.NoError(s.purchase("order-1", "p000", 5))
	must(pets.Create(w.ctx, "rex", player{}))(w)
	outsider := s.claim("outsider")
	w.NoError(outsider.Release(w.ctx))

	id := o.killed(ofPlayer("", before), rollback.Restoring)
	w.rollingBack(errOf(s.players.Get(w.ctx, "p000")))
	w.rollingBack(errOf(s.players.Get(w.ctx, "p299")))
	w.rollingBack(errOf(s.players.At(w.ctx, "p000", time.Now())))
	w.rollingBack(errOf(collect(s.players.List(w.ctx, custody.ListOptions{}))))
	w.rollingBack(errOf(collect(pets.List(w.ctx, custody.ListOptions{}))))
	w.rollingBack(errOf(pets.Create(w.ctx, "rex", player{})))
	w.rollingBack(errOf(collect(s.gifts.List(w.ctx, "p299"))))
	w.rollingBack(errOf(collect(s.gifts.List(w.ctx, "outsider"))))
	w.rollingBack(errOf(custody.Once(w.ctx, s.Store, "order-1", "", func(context.Context) (int, error) { return 0, nil })))
	w.rollingBack(errOf(names.Count(w.ctx, custody.Query{})))
	w.rollingBack(errOf(names.Get(w.ctx, "0")))
	if tool := w.tool(); !tool.Traits.Sharded() { // which exports only while no server runs
		w.rollingBack(errOf(dump.Export(w.ctx, tool, io.Discard, func() {})))
	}
	w.ErrorIs(errOf(o.Abandon(w.ctx, id, nil)), custody.ErrConflict)

	dead := make(chan error, 1)
	go func() {
		defer close(dead)
		dead <- cmp.Or(errOf(o.Resume(w.ctx, id, dieAt(rollback.Releasing))), errGame)
	}()
	w.NoError(await(w, dead))
	w.Equal(rollback.Finished, must(w.roller().Resume(w.ctx, id, nil))(w).Phase)
	for i, r := range must(collect(s.players.List(w.ctx, custody.ListOptions{Prefix: "p"})))(w) {
		w.Equal(player{Name: fmt.Sprint(i), Gold: min(i, 1)}, r.Value)
		w.Equal(r.ID, must(names.Get(w.ctx, r.Value.Name))(w).ID)
	}
	w.EqualValues(crowd+1, must(names.Count(w.ctx, custody.Query{}))(w))
	w.Equal([][]string{{taken}, nil}, [][]string{s.letterIDs("p299"), s.letterIDs("outsider")})
	w.Empty(must(collect(pets.List(w.ctx, custody.ListOptions{})))(w))
}

func rollbackKeepsAValueThatItWillGiveBack(w *world) {
	s, o := w.withHistory("a"), w.roller()
	s.uniqueNames()
	s.create("ada", 1)
	s.create("bob", 1)
	s.create("cy", 1)
	letter := s.post("bob", "cy", 1)
	before := w.now()
	w.NoError(s.rename("ada", "x"))
	s.cash("cy", letter, "ada")
	cy := s.claim("cy")

	refusals := 0
	must(o.Run(w.ctx, o.plan(ofPlayer("ada", before)), func(p rollback.Progress) {
		if p.Phase == rollback.Restoring && p.Done == 0 {
			w.True(record.IsRollingBack(s.rename("bob", "ada")))
			w.rollingBack(s.Tx(w.ctx, func(ctx context.Context) error { return errOf(s.gifts.Take(ctx, "cy", letter)) }))
			refusals++
		}
	}))(w)
	w.Equal(1, refusals)
	await(w, cy.Mail())
	w.Equal([]string{letter}, s.letterIDs("cy"))
	w.Equal("ada", s.stored("ada").Value.Name)
}
