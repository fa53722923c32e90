package custody_test

import (
	"context"
	"errors"
	"math"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/custodytest"
)

type (
	spot struct {
		custody.Unknown
		X, Y float64
		Path string `json:"-"`
	}
	Stable struct{ Horse, Hay int }
	Purse  struct{ Gold, Gems int }
	rover  struct {
		At spot
		Purse
		*Stable
		Bag   []*plainSword
		Hand  *plainSword
		Note  string
		Tiles [50_000]int32
		Ticks int `json:"-"`
	}
)

func roverAt(r *rover) *spot { return &r.At }

func set[F any](v F) func(*F) error { return func(f *F) error { *f = v; return nil } }

func TestFieldsUpdatesAndTransactionsSeeEachOther(t *testing.T) {
	ctx, store := t.Context(), custodytest.Open(t)
	kind := plainKind[rover](store)
	s := holdNew(t, kind, rover{})
	at, gold := sure(custody.NewField(kind, roverAt)), sure(custody.NewField(kind, func(r *rover) *int { return &r.Gold }))

	require.NoError(t, at.Update(ctx, s, set(spot{X: 1})))
	require.NoError(t, gold.TryUpdate(ctx, s, set(5)))
	require.NoError(t, sure(custody.NewField(kind, roverAt)).Update(ctx, s, func(p *spot) error { p.X++; return nil }))
	require.NoError(t, change(t, s, func(r *rover) { r.At.Y = r.At.X + float64(r.Gold) }))
	require.NoError(t, gold.Update(ctx, s, set(6)))
	require.NoError(t, store.Tx(ctx, func(inTx context.Context) error {
		sure(s.Edit(inTx)).Gold *= 2
		assert.ErrorIs(t, gold.Update(inTx, s, set(0)), custody.ErrTxScope)
		assert.ErrorIs(t, gold.TryUpdate(ctx, s, set(0)), custody.ErrBusy)
		assert.Equal(t, 6, sure(gold.Get(ctx, s)), "Get neither waits nor sees the Tx")
		return nil
	}))
	assert.Equal(t, 12, sure(gold.Get(ctx, s)))
	assert.ErrorIs(t, gold.Update(ctx, s, func(n *int) error { *n = 0; return assert.AnError }), assert.AnError)
	assert.ErrorContains(t, at.Update(ctx, s, set(spot{X: math.NaN()})), "At.X")
	require.NoError(t, at.Update(ctx, s, func(p *spot) error { p.X++; return nil }))

	require.NoError(t, s.Release(ctx))
	stored := sure(kind.Get(ctx, "ada")).Value
	assert.Equal(t, []any{spot{X: 3, Y: 7}, 12}, []any{stored.At, stored.Gold})
	_, err := at.Get(ctx, s)
	assert.ErrorIs(t, err, custody.ErrReleased)
	assert.ErrorIs(t, gold.Update(ctx, s, set(0)), custody.ErrReleased)
}

func TestNewFieldRefusesWhatIsNoTopLevelField(t *testing.T) {
	kind := plainKind[rover](custodytest.Open(t))
	errs := []error{
		errorOf(custody.NewField(kind, func(r *rover) *float64 { return &r.At.X })),
		errorOf(custody.NewField(kind, func(r *rover) *Purse { return &r.Purse })),
		errorOf(custody.NewField(kind, func(r *rover) *plainSword { return r.Hand })),
		errorOf(custody.NewField(kind, func(r *rover) *int { return &r.Hand.Dmg })),
		errorOf(custody.NewField(kind, func(r *rover) *rover { return r })),
		errorOf(custody.NewField(kind, func(*rover) *int { return new(int) })),
		errorOf(custody.NewField[rover, int](kind, nil)),
	}
	for i, err := range errs {
		assert.ErrorIs(t, err, custody.ErrInvalid, i)
		assert.ErrorContains(t, err, "top-level field", i)
	}
}

func errorOf[V any](_ V, err error) error { return err }

func TestFieldOfAnEmbeddedPointer(t *testing.T) {
	ctx, kind := t.Context(), plainKind[rover](custodytest.Open(t))
	s, hay := holdNew(t, kind, rover{}), sure(custody.NewField(kind, func(r *rover) *int { return &r.Hay }))
	require.NoError(t, hay.Update(ctx, s, set(0)))
	assert.Zero(t, sure(hay.Get(ctx, s)))
	assert.Nil(t, viewOf(t, s).Stable)
	for n := 1; n < 3; n++ {
		require.NoError(t, hay.Update(ctx, s, set(n)))
		require.NoError(t, s.Save(ctx))
		assert.Equal(t, &Stable{Hay: n}, sure(kind.Get(ctx, "ada")).Value.Stable)
		assert.Equal(t, &Stable{Hay: n}, viewOf(t, s).Stable)
	}
}

func TestFieldKeepsTransientAndUnknownMembers(t *testing.T) {
	type newer struct{ At struct{ X, Z float64 } }
	ctx, store := t.Context(), custodytest.Open(t)
	sure(plainKind[newer](store).Create(ctx, "ada", newer{struct{ X, Z float64 }{1, 9}}))
	kind := plainKind[rover](store)
	s := sure(kind.Claim(ctx, "ada"))
	at, ticks := sure(custody.NewField(kind, roverAt)), sure(custody.NewField(kind, func(r *rover) *int { return &r.Ticks }))
	version := sure(kind.Get(ctx, "ada")).Version

	require.NoError(t, ticks.Update(ctx, s, set(3)))
	require.NoError(t, at.Update(ctx, s, func(p *spot) error { p.Path = "north"; return nil }))
	require.NoError(t, s.Save(ctx))
	assert.Equal(t, version, sure(kind.Get(ctx, "ada")).Version, "nothing was saved")

	require.NoError(t, at.Update(ctx, s, func(p *spot) error { p.X++; return nil }))
	require.NoError(t, s.Save(ctx))
	assert.Equal(t, []any{3, "north"}, []any{viewOf(t, s).Ticks, viewOf(t, s).At.Path})
	type both struct{ At struct{ X, Y, Z float64 } }
	assert.Equal(t, struct{ X, Y, Z float64 }{2, 0, 9}, sure(plainKind[both](store).Get(ctx, "ada")).Value.At)
}

func TestFieldSharesNothingWithTheGame(t *testing.T) {
	ctx, kind := t.Context(), plainKind[rover](custodytest.Open(t))
	s := holdNew(t, kind, rover{Hand: &plainSword{1}})
	bag := sure(custody.NewField(kind, func(r *rover) *[]*plainSword { return &r.Bag }))
	sword := viewOf(t, s).Hand
	err := bag.Update(ctx, s, set([]*plainSword{sword, sword}))
	assert.ErrorIs(t, err, custody.ErrInvalid)
	assert.Regexp(t, `Bag\[1\].*Bag\[0\]`, err)

	require.NoError(t, bag.Update(ctx, s, set([]*plainSword{sword})))
	sword.Dmg = 2
	kept := sure(bag.Get(ctx, s))
	kept[0].Dmg += 2
	assert.Equal(t, []*plainSword{{1}}, viewOf(t, s).Bag)
	require.NoError(t, errors.Join(bag.Update(ctx, s, set(kept)), s.Save(ctx)))
	stored := sure(kind.Get(ctx, "ada")).Value
	assert.Equal(t, [2]int{3, 1}, [2]int{stored.Bag[0].Dmg, stored.Hand.Dmg})
}

func TestFieldObeysValidateAndTheSizeLimit(t *testing.T) {
	type player struct {
		Gold, Debt int
		A, B       string
	}
	ctx := t.Context()
	kind := sure(custody.NewKind(custodytest.Open(t), "player", custody.KindOptions[player]{Validate: func(p *player) error {
		if p.Debt == 13 {
			panic("unlucky")
		}
		if p.Debt > p.Gold {
			return assert.AnError
		}
		return nil
	}}))
	s := holdNew(t, kind, player{A: strings.Repeat("a", 1<<20)})
	gold, debt := sure(custody.NewField(kind, func(p *player) *int { return &p.Gold })), sure(custody.NewField(kind, func(p *player) *int { return &p.Debt }))
	require.NoError(t, gold.Update(ctx, s, set(5)))
	assert.ErrorIs(t, debt.Update(ctx, s, set(6)), assert.AnError)
	require.NoError(t, gold.Update(ctx, s, set(4)), "the refused debt is forgotten")
	assert.Panics(t, func() { _ = debt.Update(ctx, s, set(13)) })
	require.NoError(t, gold.Update(ctx, s, set(3)))
	require.NoError(t, change(t, s, func(p *player) { p.Debt = 3 }))
	assert.ErrorIs(t, gold.Update(ctx, s, set(2)), assert.AnError)

	b := sure(custody.NewField(kind, func(p *player) *string { return &p.B }))
	assert.ErrorIs(t, b.Update(ctx, s, set(strings.Repeat("b", 15<<20))), custody.ErrInvalid)
}

func TestFieldCopiesNothingOfTheRest(t *testing.T) {
	ctx := t.Context()
	kind := sure(custody.NewKind(custodytest.Open(t), "player", custody.KindOptions[rover]{Validate: func(*rover) error { return nil }}))
	s, at := holdNew(t, kind, rover{Bag: make([]*plainSword, 20_000)}), sure(custody.NewField(kind, roverAt))
	step := func() {
		orDie(at.Update(ctx, s, func(p *spot) error { p.X++; return nil }))
		sure(at.Get(ctx, s))
	}
	step()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range 1000 {
		step()
	}
	runtime.ReadMemStats(&after)
	assert.Less(t, (after.TotalAlloc-before.TotalAlloc)/1000, uint64(20_000), "bytes for each step, in a record of 360,000")
}

func TestConcurrentFieldUpdatesAllCount(t *testing.T) {
	ctx, kind := t.Context(), plainKind[Purse](realStore(t))
	s, gold := holdNew(t, kind, Purse{}), sure(custody.NewField(kind, func(p *Purse) *int { return &p.Gold }))
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			for range 100 {
				assert.NoError(t, gold.Update(ctx, s, func(n *int) error { *n++; return nil }))
				seen := viewOf(t, s)
				assert.Greater(t, seen.Gold, seen.Gems)
				assert.NoError(t, change(t, s, func(p *Purse) { p.Gems++ }))
			}
		})
	}
	all.Wait()
	require.NoError(t, s.Save(ctx))
	assert.Equal(t, Purse{400, 400}, sure(kind.Get(ctx, "ada")).Value)
}
