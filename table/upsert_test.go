package table

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/postgres"
)

func slots(n int, version int64) []item {
	rows := make([]item, n)
	for i := range rows {
		rows[i] = item{"alice", i, "sword", version}
	}
	return rows
}

func TestPolicies(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.Zero(must(f.items.UpsertAll(f.ctx, nil))(f))
		old := slots(3, 5)
		f.Equal(Result{Applied: 3}, must(f.items.UpsertAll(f.ctx, old))(f))
		batch := []item{{"bob", 0, "new", 1}, {"alice", 2, "equal", 5}, {"alice", 1, "newer", 6}, {"alice", 0, "older", 4}}

		result, err := f.items.UpsertAll(f.ctx, batch)
		f.refused(err, custody.ErrConflict, "2 of 4 rows are stale")
		f.Equal(Result{Stale: []int{1, 3}}, result)
		f.holds(old...)

		f.Equal(Result{Applied: 2, Stale: []int{1, 3}}, must(f.items.UpsertAll(f.ctx, batch, SkipStale))(f))
		f.holds(old[0], batch[2], old[2], batch[0])
	})
}

func TestSwallowedFailureUndoesOnlyItsBatch(t *testing.T) {
	onBoth(t, func(f *fixture) {
		kept := item{"alice", 1, "sword", 2}
		f.NoError(f.store.Tx(f.ctx, func(ctx context.Context) error {
			f.NoError(f.items.Upsert(ctx, kept))
			f.ErrorIs(errOf(f.items.UpsertAll(ctx, slots(3, 1))), custody.ErrConflict)
			result, err := f.items.UpsertAll(ctx, append(slots(3, 3), item{"bob", 0, "cursed", 1}), SkipStale)
			f.refused(err, custody.ErrCheck, "not_cursed")
			f.Zero(result)
			return nil
		}))
		f.holds(kept)
	})
}

func TestDuplicateKeys(t *testing.T) {
	onBoth(t, func(f *fixture) {
		batch := []item{{"alice", 1, "old", 1}, {"alice", 1, "newest", 3}, {"alice", 1, "newer", 2}}
		f.Equal(Result{Applied: 1, Superseded: []int{0, 2}}, must(f.items.UpsertAll(f.ctx, batch))(f))
		twins := []item{{"alice", 1, "first", 4}, {"alice", 1, "second", 4}}
		f.ErrorIs(errOf(f.items.UpsertAll(f.ctx, twins)), custody.ErrConflict)
		f.holds(batch[1])
		f.Equal(Result{Applied: 1, Stale: []int{1}}, must(f.items.UpsertAll(f.ctx, twins, SkipStale))(f))
		f.holds(twins[0])
	})
}

func TestRandomBatchesMatchAModel(t *testing.T) {
	defer func(limit int) { maxStatementBytes = limit }(maxStatementBytes)
	maxStatementBytes = 500 // so that batches span statements
	onBoth(t, func(f *fixture) {
		random, model := rand.New(rand.NewPCG(1, 2)), map[int]item{}
		for round := range 25 {
			batch, best := make([]item, random.IntN(40)), map[int]int{}
			for i := range batch {
				row := item{"alice", random.IntN(25), fmt.Sprint(round, i), int64(1 + round + random.IntN(6))}
				if at, ok := best[row.Slot]; !ok || batch[at].Version < row.Version {
					best[row.Slot] = i
				}
				batch[i] = row
			}
			var want Result
			for i, row := range batch {
				switch {
				case row.Version < batch[best[row.Slot]].Version:
					want.Superseded = append(want.Superseded, i)
				case row.Version <= model[row.Slot].Version:
					want.Stale = append(want.Stale, i)
				default:
					model[row.Slot] = row
					want.Applied++
				}
			}
			given := slices.Clone(batch)
			f.Equal(want, must(f.items.UpsertAll(f.ctx, batch, SkipStale))(f))
			f.Equal(given, batch, "the caller's slice")
		}
		var want []item
		for slot := range 25 {
			want = append(want, model[slot])
		}
		f.holds(want...)
	})
}

func TestManyRowsTakeNoMoreRoundTrips(t *testing.T) {
	proxy, url := testbed.Proxy(t, testbed.Postgres(t))
	f := newFixture(t, postgres.URL(url), true)
	for version := range int64(8) { // enough for PostgreSQL to settle on a plan for one row
		must(f.items.UpsertAll(f.ctx, slots(1, version+1)))(f)
	}
	const rows = 70000 // more than a statement can have placeholders
	before := proxy.RoundTrips()
	f.Equal(Result{Applied: rows - 1, Stale: []int{0}}, must(f.items.UpsertAll(f.ctx, slots(rows, 1), SkipStale))(f))
	f.Equal([]int{1}, query[int](f, `SELECT count(DISTINCT cmin::text) FROM items WHERE slot > 0`), "statements that wrote")
	f.Less(proxy.RoundTrips()-before, int64(rows/100))
}

func TestCrossingBatchesDoNotDeadlock(t *testing.T) {
	onBoth(t, func(f *fixture) {
		var g errgroup.Group
		for writer := range int64(2) {
			g.Go(func() (err error) {
				for round := int64(1); round <= 8 && err == nil; round++ {
					rows := slots(400, 2*round+writer)
					if writer == 1 {
						slices.Reverse(rows)
					}
					// At this level, only a deadlock could cause a retry.
					err = f.store.Tx(f.ctx, func(ctx context.Context) error {
						return errOf(f.items.UpsertAll(ctx, rows, SkipStale))
					}, custody.ReadCommitted(), custody.Name("save"))
				}
				return err
			})
		}
		f.NoError(g.Wait())
		f.Zero(f.store.Stats().Operations["save"].Retries)
		f.holds(slots(400, 17)...)
	})
}

func TestExecChecksTheCount(t *testing.T) {
	onBoth(t, func(f *fixture) {
		must(f.items.UpsertAll(f.ctx, slots(3, 1)))(f)
		const raise = `UPDATE items SET version = version + 1 WHERE slot < $1`
		f.NoError(f.store.Tx(f.ctx, func(ctx context.Context) error {
			applied, err := Exec(ctx, f.store, Expect{Rows: 3, Message: "saving 100% of the bag"}, raise, 2)
			f.refused(err, custody.ErrConflict, "saving 100% of the bag: changed 2 rows for 3 supplied")
			f.Zero(applied)
			for _, policy := range []Policy{Fail, SkipStale} {
				f.refused(errOf(Exec(ctx, f.store, Expect{1, policy, "too many"}, raise, 2)), custody.ErrInvalid, "too many")
			}
			return nil
		}))
		f.holds(slots(3, 1)...)
		f.Equal(3, must(Exec(f.ctx, f.store, Expect{Rows: 3}, raise, 3))(f))
		f.Equal(0, must(Exec(f.ctx, f.store, Expect{}, raise, 0))(f))
		f.Equal(1, must(Exec(f.ctx, f.store, Expect{Rows: 3, Policy: SkipStale}, raise, 1))(f))
		f.holds(append(slots(1, 3), slots(3, 2)[1:]...)...)
		f.Equal(int64(4), f.store.Stats().Operations["table.TestExecChecksTheCount.func1"].Count, "one Tx and three calls of Exec")
	})
}
