package postgres

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/testing/faulty"
)

// idsIn returns n IDs of players whose buckets suit.
func idsIn(n int, suits func(bucket int16) bool) (ids []string) {
	for i := 0; len(ids) < n; i++ {
		if id := fmt.Sprint(i); suits(record.NewKey("player", id).Bucket()) {
			ids = append(ids, id)
		}
	}
	return ids
}

func pay(ctx context.Context, store *custody.Store, players *custody.Kind[fleetPlayer], ids ...string) error {
	return store.Tx(ctx, func(ctx context.Context) error {
		for _, id := range ids {
			p, err := players.Edit(ctx, id)
			if err != nil {
				return err
			}
			p.Gold++
		}
		return nil
	})
}

func together(n int, fn func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { fn(i) })
	}
	wg.Wait()
}

func TestTradesAcrossBucketsShareACommit(t *testing.T) {
	const trades = 32
	ctx := t.Context()
	store, players := openServer(t, byBucket(t), custody.Options{})
	left, right := idsIn(trades, func(b int16) bool { return b < 32 }), idsIn(trades, func(b int16) bool { return b >= 32 })
	ids := slices.Concat(left, right)
	together(len(ids), func(i int) {
		_, err := players.Create(ctx, ids[i], fleetPlayer{})
		assert.NoError(t, err)
	})
	before := store.Stats().Batches.Count
	together(trades, func(i int) { assert.NoError(t, pay(ctx, store, players, left[i], right[i])) })
	assert.Less(t, int(store.Stats().Batches.Count-before), trades)
}

func TestAWorkerThatIsDownFailsOnlyItsOwnRecords(t *testing.T) {
	const each = 24
	ctx := t.Context()
	var down atomic.Bool
	lost := func(bucket int16) bool { return bucket%2 == 0 }
	db := faulty.Database{Database: byBucket(t), Intercept: func(ctx context.Context, c *faulty.Call) error {
		hit := slices.ContainsFunc(c.Queries, func(q engine.Query) bool { return lost(q.Key.Bucket()) })
		for _, g := range c.Batch.Groups {
			hit = hit || lost(c.Batch.Lane.Bucket) || slices.ContainsFunc(g.Ops, func(op engine.Op) bool { return lost(op.Key.Bucket()) })
		}
		if hit && down.Load() {
			return fault.New(fault.Unavailable, "the worker is down")
		}
		return c.Send(ctx)
	}}
	store, players := openServer(t, db, custody.Options{Retry: custody.RetryPolicy{MaxAttempts: 1}})
	var ids []string // two that are lost, two that are not, and so on
	for gone, i := idsIn(each, lost), 0; i < each; i += 2 {
		ids = slices.Concat(ids, gone[i:i+2], idsIn(each, func(b int16) bool { return !lost(b) })[i:i+2])
	}
	sessions := make([]*custody.Session[fleetPlayer], len(ids))
	together(len(ids), func(i int) {
		_, err := players.Create(ctx, ids[i], fleetPlayer{})
		assert.NoError(t, err)
		sessions[i], err = players.Claim(ctx, ids[i])
		assert.NoError(t, err)
	})
	judge := func(i int, err error) {
		if i%4 < 2 {
			assert.ErrorIs(t, err, custody.ErrUnavailable)
		} else {
			assert.NoError(t, err)
		}
	}
	down.Store(true)
	defer down.Store(false)
	together(len(ids), func(i int) {
		_, err := players.Get(ctx, ids[i])
		judge(i, err)
	})
	together(each, func(pair int) {
		judge(2*pair, store.Tx(ctx, func(ctx context.Context) error {
			for _, s := range sessions[2*pair : 2*pair+2] {
				p, err := s.Edit(ctx)
				if err != nil {
					return err
				}
				p.Gold++
			}
			return nil
		}))
	})
}
