package recipes_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/custodytest"
	"github.com/custody/custody/internal/testing/doctest"
)

func TestRecipesMatchTheManual(t *testing.T) {
	doctest.Same(t, "../../docs/recipes.md",
		"game_test.go",
		"login_test.go",
		"tick_test.go",
		"zone_test.go",
		"trade_test.go",
		"auction_test.go",
		"purchase_test.go",
		"erase_test.go",
	)
}

// recipeScene is the recipes' game on two servers of the test kit, with ada in the east and bob in the west.
type recipeScene struct {
	server     *custodytest.Server // east's
	east, west *Game
	ada, bob   *custody.Session[Hero]
}

func newRecipeScene(t *testing.T) recipeScene {
	cluster := custodytest.NewCluster(t)
	s := recipeScene{server: cluster.Open(custody.Options{})}
	s.east, s.west = NewGame(s.server.Store), NewGame(cluster.Open(custody.Options{}).Store)
	s.ada, s.bob = sure(s.east.Login(t.Context(), "ada", "Ada")), sure(s.west.Login(t.Context(), "bob", "Bob"))
	return s
}

// crashAt makes east die at its next commit, which lands without its caller hearing of it.
func (s recipeScene) crashAt(t *testing.T, call func(context.Context) error) {
	t.Helper()
	require.ErrorIs(t, call(s.server.LoseNextOutcome(t.Context())), custody.ErrOutcomeUnknown)
	s.server.Expire()
}

// inWest claims a hero in the west.
func (s recipeScene) inWest(t *testing.T, account string) *custody.Session[Hero] {
	return sure(s.west.heroes.Claim(t.Context(), account))
}

// wealth returns a hero's gold and items once every parcel is collected.
func (s recipeScene) wealth(t *testing.T, account string) string {
	orDie(s.west.Collect(t.Context(), s.inWest(t, account)))
	h := sure(s.west.heroes.Get(t.Context(), account)).Value
	return fmt.Sprint(h.Gold, h.Items)
}

// race runs two calls at once, and returns the error of each.
func (recipeScene) race(a, b func() error) (errA, errB error) {
	other := make(chan error)
	go func() { other <- b() }()
	errA = a()
	return errA, <-other
}

func TestRecipeLoginRaces(t *testing.T) {
	s, ctx := newRecipeScene(t), t.Context()
	login := func(g *Game, account, name string) func() error {
		return func() error {
			_, err := g.Login(ctx, account, name)
			return err
		}
	}
	for n := range 10 {
		id := fmt.Sprint(n)
		a, b := s.race(login(s.east, "a"+id, "Zed"+id), login(s.west, "b"+id, "ZED"+id))
		require.NotEqual(t, a == nil, b == nil, "one account gets the name: %v, %v", a, b)
		require.ErrorIs(t, errors.Join(a, b), ErrNameTaken)

		require.NoError(t, errors.Join(s.race(login(s.east, "c"+id, "One"+id), login(s.west, "c"+id, "Two"+id))))
	}
	names := 0
	for name, err := range s.west.names.List(ctx, custody.ListOptions{}) {
		require.NoError(t, err)
		require.Equal(t, name.ID, nameID(sure(s.west.heroes.Get(ctx, name.Value.Account)).Value.Name))
		names++
	}
	assert.Equal(t, 22, names)
}

func TestRecipeLoginAfterACrash(t *testing.T) {
	s := newRecipeScene(t)
	s.crashAt(t, func(ctx context.Context) error {
		_, err := s.east.Login(ctx, "eve", "Eve")
		return err
	})
	_, err := s.west.Login(t.Context(), "eve", "Eve")
	require.NoError(t, err)
}

// idleSpy receives on idle each time that the tick loop is about to wait.
type idleSpy struct {
	context.Context
	idle chan struct{}
}

func (s idleSpy) Done() <-chan struct{} {
	s.idle <- struct{}{}
	return nil
}

func TestRecipeTickLoopWritesWhatABusySessionMissed(t *testing.T) {
	s, ctx := newRecipeScene(t), t.Context()
	spy, ticks, result := idleSpy{ctx, make(chan struct{})}, make(chan time.Time), make(chan error, 1)
	go func() { result <- Run(spy, s.ada, ticks, func(at *Point) { at.X = 7 }) }()
	<-spy.idle
	require.NoError(t, s.ada.Update(ctx, func(*Hero) error {
		ticks <- time.Now()
		<-spy.idle
		return nil
	}))
	s.inWest(t, "ada")
	require.NoError(t, <-result)
	assert.Equal(t, Point{X: 7}, sure(s.west.heroes.Get(ctx, "ada")).Value.At)
}

func TestRecipeTickLoopEndsWhenDisplaced(t *testing.T) {
	s := newRecipeScene(t)
	ticks, result := make(chan time.Time), make(chan error, 1)
	go func() { result <- Run(t.Context(), s.ada, ticks, func(at *Point) { at.X++ }) }()
	s.server.CutOff()
	s.server.Expire()
	s.inWest(t, "ada")
	ticks <- time.Now()
	s.server.Restore()
	require.ErrorIs(t, <-result, custody.ErrLost)
	assert.Zero(t, sure(s.west.heroes.Get(t.Context(), "ada")).Value.At)
}

func TestRecipeZoneTransferAfterACrash(t *testing.T) {
	s, ctx := newRecipeScene(t), t.Context()
	_, err := s.west.Arrive(ctx, "ada", "mines")
	require.ErrorIs(t, err, ErrNotAllowed)
	require.ErrorIs(t, s.east.Depart(ctx, s.ada, "mines", 101), ErrNotAllowed)

	s.crashAt(t, func(ctx context.Context) error { return s.east.Depart(ctx, s.ada, "mines", 10) })
	_, err = s.west.Arrive(ctx, "ada", "mines")
	require.NoError(t, err)
	s.server.Restore()
	<-s.ada.Done()
	require.Error(t, s.east.Depart(ctx, s.ada, "mines", 10))
	assert.Equal(t, "90 [sword]", s.wealth(t, "ada"))
}

func TestRecipeOfferRepeatedAfterACrash(t *testing.T) {
	s, ctx := newRecipeScene(t), t.Context()
	s.crashAt(t, func(ctx context.Context) error {
		_, err := s.east.Propose(ctx, s.ada, "1", "bob", "sword", 30)
		return err
	})
	letter := sure(s.west.Propose(ctx, s.inWest(t, "ada"), "1", "bob", "sword", 30))
	require.ErrorIs(t, s.west.Cancel(ctx, "eve", "bob", letter), ErrNotAllowed)
	require.NoError(t, s.west.Accept(ctx, s.bob, letter))
	require.ErrorIs(t, s.west.Accept(ctx, s.bob, letter), custody.ErrNotFound)
	assert.Equal(t, "130 []", s.wealth(t, "ada"))
	assert.Equal(t, "70 [sword sword]", s.wealth(t, "bob"))
}

func TestRecipeAcceptRacesCancel(t *testing.T) {
	s, ctx := newRecipeScene(t), t.Context()
	letter := sure(s.east.Propose(ctx, s.ada, "1", "bob", "sword", 30))
	accept, cancel := s.race(
		func() error { return s.west.Accept(ctx, s.bob, letter) },
		func() error { return s.east.Cancel(ctx, "ada", "bob", letter) })
	require.NotEqual(t, accept == nil, cancel == nil, "one wins: %v, %v", accept, cancel)
	want := "100 [sword], 100 [sword]"
	if accept == nil {
		want = "130 [], 70 [sword sword]"
	}
	assert.Equal(t, want, s.wealth(t, "ada")+", "+s.wealth(t, "bob"))
}

func TestRecipeAuctionSettledAgainAfterACrash(t *testing.T) {
	s, ctx, now := newRecipeScene(t), t.Context(), time.Now()
	ends := now.Add(time.Hour)
	require.NoError(t, s.east.Consign(ctx, s.ada, "lot", "sword", ends))
	require.NoError(t, s.east.Settle(ctx, "lot", now))
	require.NoError(t, s.west.Bid(ctx, s.bob, "lot", 20, now))
	require.ErrorIs(t, s.west.Bid(ctx, s.bob, "lot", 20, now), ErrNotAllowed)
	require.ErrorIs(t, s.west.Bid(ctx, s.bob, "lot", 999, now), ErrNotAllowed)
	require.NoError(t, s.west.Bid(ctx, s.bob, "lot", 25, now))

	s.crashAt(t, func(ctx context.Context) error { return s.east.Settle(ctx, "lot", ends) })
	require.NoError(t, s.west.Settle(ctx, "lot", ends))
	require.ErrorIs(t, s.west.Bid(ctx, s.bob, "lot", 30, now), ErrNotAllowed)
	require.ErrorIs(t, s.west.Consign(ctx, s.inWest(t, "ada"), "lot", "sword", ends), custody.ErrExists)
	assert.Equal(t, "125 []", s.wealth(t, "ada"))
	assert.Equal(t, "75 [sword sword]", s.wealth(t, "bob"))
}

func TestRecipePurchaseRedeliveredAfterACrash(t *testing.T) {
	s, order := newRecipeScene(t), Order{ID: "1", Account: "ada", Gold: 500}
	s.crashAt(t, func(ctx context.Context) error {
		_, err := s.east.Fulfil(ctx, order)
		return err
	})
	sure(s.west.Fulfil(t.Context(), order))
	order.Gold++
	_, err := s.west.Fulfil(t.Context(), order)
	require.ErrorIs(t, err, custody.ErrKeyReused)
	assert.Equal(t, "600 [sword]", s.wealth(t, "ada"))
}

func TestRecipeEraseResumesAndBlocksNoAuction(t *testing.T) {
	s, ctx, now := newRecipeScene(t), t.Context(), time.Now()
	eve := sure(s.west.Login(ctx, "eve", "Eve"))
	require.NoError(t, s.west.Consign(ctx, eve, "lot", "sword", now.Add(time.Hour)))
	require.NoError(t, s.east.Bid(ctx, s.ada, "lot", 20, now))
	sure(s.west.Propose(ctx, s.bob, "1", "ada", "sword", 30))
	sure(s.west.Fulfil(ctx, Order{ID: "1", Account: "ada", Gold: 500}))
	require.ErrorIs(t, s.east.deleteHero(ctx, s.ada), custody.ErrHasMail)

	s.crashAt(t, func(ctx context.Context) error { return s.east.emptyMail(ctx, "ada") })
	require.NoError(t, s.west.Erase(ctx, "ada"))
	require.NoError(t, s.west.Erase(ctx, "ada"))

	_, err := s.west.heroes.Get(ctx, "ada")
	require.ErrorIs(t, err, custody.ErrNotFound)
	sure(s.west.Login(ctx, "another", "Ada"))
	require.NoError(t, s.west.Bid(ctx, s.bob, "lot", 25, now))
	assert.Equal(t, "75 [sword]", s.wealth(t, "bob"))
}
