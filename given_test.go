package custody_test

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/custodytest"
	"github.com/custody/custody/sqlite"
)

// onRealAndKit runs a test on a store as a game opens it, and on the test kit's.
func onRealAndKit(t *testing.T, test func(*testing.T, *custody.Store)) {
	t.Run("real", func(t *testing.T) { test(t, realStore(t)) })
	t.Run("kit", func(t *testing.T) { test(t, custodytest.Open(t)) })
}

func realStore(t *testing.T) *custody.Store {
	store := sure(custody.Open(t.Context(), sqlite.File(filepath.Join(t.TempDir(), "game.db")), custody.Options{}))
	t.Cleanup(func() { assert.NoError(t, store.Close()) })
	return store
}

type miner struct {
	Bag   map[string]int
	Tools []string
}

func newMiner() miner { return miner{map[string]int{"ore": 1}, []string{"pick"}} }

func viewOf[T any](t *testing.T, s *custody.Session[T]) (v T) {
	require.NoError(t, s.View(t.Context(), func(p *T) { v = *p }))
	return v
}

func TestValueKeptFromAnyCallIsTheGamesOwn(t *testing.T) {
	onRealAndKit(t, func(t *testing.T, store *custody.Store) {
		ctx := t.Context()
		var validated *miner
		kind := sure(custody.NewKind(store, "miner", custody.KindOptions[miner]{Validate: func(m *miner) error { validated = m; return nil }}))
		for name, keep := range map[string]func(*custody.Session[miner]) miner{
			"View":     func(s *custody.Session[miner]) miner { return viewOf(t, s) },
			"Get":      func(s *custody.Session[miner]) miner { return sure(kind.Get(ctx, s.ID())).Value },
			"Validate": func(*custody.Session[miner]) miner { return *validated },
			"Update": func(s *custody.Session[miner]) (kept miner) {
				orDie(change(t, s, func(m *miner) { kept = *m }))
				return kept
			},
			"Edit": func(s *custody.Session[miner]) (kept miner) {
				orDie(store.Tx(ctx, func(ctx context.Context) error { kept = *sure(s.Edit(ctx)); return nil }))
				return kept
			},
		} {
			t.Run(name, func(t *testing.T) {
				sure(kind.Create(ctx, name, newMiner()))
				s := sure(kind.Claim(ctx, name))
				kept := keep(s)
				kept.Bag["ore"], kept.Tools[0] = 5, "drill"
				assert.Equal(t, newMiner(), viewOf(t, s))
				require.NoError(t, change(t, s, func(m *miner) { *m = kept }))
				require.NoError(t, s.Save(ctx))
				assert.Equal(t, miner{map[string]int{"ore": 5}, []string{"drill"}}, sure(kind.Get(ctx, name)).Value)
			})
		}
	})
}

func TestChangeInViewIsRefusedOnARealStore(t *testing.T) {
	s := holdNew(t, plainKind[miner](realStore(t)), newMiner())
	assert.ErrorIs(t, s.View(t.Context(), func(m *miner) { m.Bag["ore"] = 9 }), custody.ErrInvalid)
	assert.Equal(t, newMiner(), viewOf(t, s))
}

func TestValueKeptFromViewRacesWithNothing(t *testing.T) {
	s := holdNew(t, plainKind[miner](realStore(t)), newMiner())
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			for range 200 {
				viewOf(t, s).Bag["ore"]++
				assert.NoError(t, change(t, s, func(m *miner) { m.Tools[0] += "!" }))
			}
		})
	}
	all.Wait()
	assert.Equal(t, 1, viewOf(t, s).Bag["ore"])
}

func TestWhatValidateChangesHasNoEffect(t *testing.T) {
	onRealAndKit(t, func(t *testing.T, store *custody.Store) {
		ctx, given := t.Context(), newMiner()
		kind := sure(custody.NewKind(store, "miner", custody.KindOptions[miner]{Validate: func(m *miner) error { m.Bag["ore"]++; return nil }}))
		require.NoError(t, store.Tx(ctx, func(ctx context.Context) error {
			sure(kind.Create(ctx, "ada", given))
			sure(kind.Edit(ctx, "ada")).Tools[0] = "drill"
			_, err := kind.Get(ctx, "ada")
			return err
		}))
		assert.Equal(t, newMiner(), given)
		assert.Equal(t, 1, viewOf(t, sure(kind.Claim(ctx, "ada"))).Bag["ore"])
	})
}

func TestUndoneSavepointLeavesOtherFieldsInPlace(t *testing.T) {
	onRealAndKit(t, func(t *testing.T, store *custody.Store) {
		s := holdNew(t, plainKind[miner](store), newMiner())
		require.NoError(t, store.Tx(t.Context(), func(ctx context.Context) error {
			m := sure(s.Edit(ctx))
			bag := m.Bag
			assert.Error(t, store.Tx(ctx, func(context.Context) error { m.Tools = nil; return assert.AnError }))
			bag["ore"] = 5
			return nil
		}))
		assert.Equal(t, miner{map[string]int{"ore": 5}, []string{"pick"}}, viewOf(t, s))
	})
}

// A game's store runs a function once, so the kit's second run must not make up for the first.
func TestTxThatFailsOnItsFirstRunFails(t *testing.T) {
	onRealAndKit(t, func(t *testing.T, store *custody.Store) {
		s := holdNew(t, plainKind[miner](store), newMiner())
		for want, slip := range map[error]func(*miner) error{
			errors.ErrUnsupported: func(*miner) error { return errors.ErrUnsupported },
			custody.ErrInvalid:    func(m *miner) error { m.Tools[0] = "\xff"; return nil },
		} {
			runs := 0
			assert.ErrorIs(t, store.Tx(t.Context(), func(ctx context.Context) error {
				if runs++; runs == 1 {
					return slip(sure(s.Edit(ctx)))
				}
				return nil
			}), want)
		}
	})
}
