package conformance

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/custody/custody"
)

var onceCases = []func(*world){
	repeatReturnsTheFirstResult,
	keyIsBoundToItsRequest,
	failedOnceStoresNothing,
	concurrentRepeatsCommitOnce,
	repeatedPurchaseDoesNotReportMissingFunds,
	overtakenOncePublishesNothing,
	repeatSettlesAnUnknownOutcome,
	onceJoinsTheOuterTx,
	keysStayUntilPruned,
}

// grant adds gold to a session once for the key, and returns the balance.
func (s *server) grant(ctx context.Context, held *session, key string, gold int) (int, error) {
	return custody.Once(ctx, s.Store, key, gold, func(ctx context.Context) (int, error) {
		p, err := held.Edit(ctx)
		if err != nil {
			return 0, err
		}
		p.Gold += gold
		return p.Gold, nil
	})
}

// buy spends 10 of alice's gold once, calling first before it reads her record, and returns the seller's name.
func (s *server) buy(name string, first func()) (string, error) {
	return custody.Once(s.w.ctx, s.Store, "order", "sword", func(ctx context.Context) (string, error) {
		first()
		p, err := s.players.Edit(ctx, "alice")
		if err != nil || p.Gold < 10 {
			return "", cmp.Or(err, errGame)
		}
		p.Gold -= 10
		return name, nil
	})
}

func repeatReturnsTheFirstResult(w *world) {
	a := w.open("a")
	alice := a.join("alice", 0)
	w.Equal(5, must(a.grant(w.ctx, alice, "order", 5))(w))
	w.earn(alice, 1)
	w.Equal(5, must(a.grant(w.ctx, alice, "order", 5))(w))
	w.NoError(a.Close())

	b := w.open("b")
	before := b.stored("alice")
	w.Equal(5, must(b.grant(w.ctx, nil, "order", 5))(w), "the function does not run")
	w.Equal(before, b.stored("alice"))
	w.Equal(6, before.Value.Gold)

	runs := 0
	for range 2 {
		w.Nil(must(custody.Once(w.ctx, b.Store, "no result", nil, func(context.Context) (*player, error) { runs++; return nil, nil }))(w))
	}
	w.Equal(1, runs)
}

func keyIsBoundToItsRequest(w *world) {
	type order struct{ Item, For string }
	a := w.open("a")
	once := func(request any) error {
		return errOf(custody.Once(w.ctx, a.Store, "order", request, func(context.Context) (int, error) { return 1, nil }))
	}
	w.NoError(once(map[string]order{"a": {"sword", "alice"}, "b": {}, "c": {}, "d": {}}))
	for range 5 {
		w.NoError(once(map[string]*order{"d": {}, "c": {}, "b": {}, "a": {"sword", "alice"}}))
	}
	err := once(map[string]order{"a": {"sword", "bob"}, "b": {}, "c": {}, "d": {}})
	w.Equal("order", w.details(err, custody.ErrKeyReused).ID)
	w.ErrorIs(errOf(custody.Once(w.ctx, a.Store, "order", nil, func(context.Context) (int, error) { return 1, nil })), custody.ErrKeyReused)
}

func failedOnceStoresNothing(w *world) {
	a := w.open("a")
	alice := a.join("alice", 0)
	attempt := func(result float64, err error) error {
		got, err := custody.Once(w.ctx, a.Store, "order", "another request", func(ctx context.Context) (float64, error) {
			return result, cmp.Or(credit(ctx, alice, 100), err)
		})
		w.Zero(got)
		return err
	}
	w.ErrorIs(attempt(1, errGame), errGame)
	w.ErrorIs(attempt(math.NaN(), nil), custody.ErrInvalid)
	w.ErrorIs(errOf(a.grant(w.ctx, alice, "order", -1)), custody.ErrInvalid)
	w.Equal(5, must(a.grant(w.ctx, alice, "order", 5))(w))
}

func concurrentRepeatsCommitOnce(w *world) {
	servers := []*server{w.open("a", defaults), w.open("b", defaults)}
	servers[0].create("alice", 100)
	results := make([]string, 20)
	w.NoError(inParallel(len(results), func(i int) (err error) {
		results[i], err = servers[i%2].buy(nth(i), func() {})
		return err
	}))
	for _, result := range results {
		w.Equal(results[0], result)
	}
	w.Equal(90, servers[0].stored("alice").Value.Gold)
}

func repeatedPurchaseDoesNotReportMissingFunds(w *world) {
	a, b := w.open("a"), w.open("b")
	a.create("alice", 10)
	w.Equal("b", must(a.buy("a", func() { must(b.buy("b", func() {}))(w) }))(w))
	w.Zero(a.stored("alice").Value.Gold)
}

func overtakenOncePublishesNothing(w *world) {
	a, b := w.open("a"), w.open("b")
	alice, bob := a.join("alice", 0), b.join("bob", 100)
	slow := a.trap(holdCommit, "player/alice")
	var balance int
	first := start(func() (err error) {
		balance, err = a.grant(w.ctx, alice, "prize", 5)
		return err
	})
	await(w, slow.caught)
	must(b.grant(w.ctx, bob, "prize", 5))(w)
	slow.release()
	w.NoError(await(w, first))
	w.Equal(105, balance)
	w.Zero(w.view(alice).Gold)
	w.NoError(alice.Release(w.ctx))
	w.Zero(a.stored("alice").Value.Gold)
}

func repeatSettlesAnUnknownOutcome(w *world) {
	a, b := w.open("a", impatient), w.open("b")
	a.create("alice", 100)
	a.failResolves.Store(true)
	a.trap(loseReply, "player/alice")
	w.ErrorIs(errOf(a.buy("first", func() {})), custody.ErrOutcomeUnknown)
	w.Equal("first", must(b.buy("second", func() {}))(w))
	w.Equal("first", must(a.buy("third", func() {}))(w))
	w.Equal(90, b.stored("alice").Value.Gold)
}

func onceJoinsTheOuterTx(w *world) {
	a := w.open("a")
	alice := a.join("alice", 0)
	twice := func(ctx context.Context) error {
		w.Equal(5, must(a.grant(ctx, alice, "order", 5))(w))
		w.Equal(5, must(a.grant(ctx, alice, "order", 5))(w))
		return nil
	}
	w.ErrorIs(a.Tx(w.ctx, func(ctx context.Context) error { return cmp.Or(twice(ctx), errGame) }), errGame)
	w.Zero(w.view(alice).Gold)
	a.tx(twice)
	w.Equal(5, a.stored("alice").Value.Gold)
}

func keysStayUntilPruned(w *world) {
	const n = 600
	a := w.open("a")
	alice := a.join("alice", 0)
	a.send("alice", "rose")
	must(a.grant(w.ctx, alice, "order", 5))(w)
	w.NoError(inParallel(n, func(i int) error {
		return errOf(custody.Once(w.ctx, a.Store, nth(i), nil, func(context.Context) (int, error) { return i, nil }))
	}))
	w.ErrorIs(errOf(a.PruneOnce(w.ctx, -time.Hour)), custody.ErrInvalid)
	w.Zero(must(a.PruneOnce(w.ctx, time.Hour))(w))
	w.Zero(must(a.PruneOnce(w.ctx, math.MaxInt64))(w))
	w.Equal(5, must(a.grant(w.ctx, alice, "order", 5))(w))

	w.Equal(n+1, must(a.PruneOnce(w.ctx, 0))(w))
	w.NotContains(w.census().Kinds, "$once")
	w.Equal(10, must(a.grant(w.ctx, alice, "order", 5))(w))
	w.Equal([]string{"rose"}, a.waiting("alice"))
}
