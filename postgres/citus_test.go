package postgres

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/internal/testing/testbed/faultproxy"
)

func TestDistributeNeedsCitus(t *testing.T) {
	err := Distribute(t.Context(), direct(t))
	assert.ErrorIs(t, err, fault.Config)
	assert.ErrorContains(t, err, "CREATE EXTENSION citus")
}

func TestCitusDistributesAStoreThatIsOpen(t *testing.T) {
	dbURL, ctx := testbed.Citus(t), t.Context()
	db := URL(dbURL)
	ops := populate(newWriter(t, db), 200)
	calls := []func(*writer) error{
		func(w *writer) error {
			verdicts, err := w.Apply(ctx, w.batch(save(ops[0], kilobyte), save(ops[1], kilobyte)))
			assert.NotContains(t, verdicts, engine.Stale)
			if err == nil {
				ops[0], ops[1] = save(ops[0], kilobyte), save(ops[1], kilobyte)
			}
			return err
		},
		func(w *writer) error {
			_, err := w.Apply(ctx, w.batch(create(record.Key(fmt.Sprint("k/", w.seq)), kilobyte)))
			return err
		},
		func(w *writer) error {
			_, err := w.Scan(ctx, engine.Range{Prefix: "player/", Limit: 5})
			return err
		},
		func(w *writer) error {
			tx := w.begin(engine.TxOptions{})
			defer tx.Rollback() //nolint:errcheck // only the lock matters
			_, err := tx.Lock(ctx, []record.Key{ops[0].Key}, engine.Pin)
			return err
		},
		func(w *writer) error {
			_, err := w.begin(engine.TxOptions{}).Commit(ctx, w.batch(engine.Op{Key: ops[9].Key, Version: 1, Token: testToken}))
			return err
		},
		func(w *writer) error { return w.OpenLane(ctx, w.lane, 1) },
		func(w *writer) error { return w.Retire(ctx, 2) },
	}
	// Each call is the first that its engine makes after the change.
	writers := make([]*writer, len(calls))
	for i, call := range calls {
		writers[i] = newWriter(t, db)
		require.NoError(t, call(writers[i]))
	}
	loader := newWriter(t, db)
	_, err := loader.Beat(ctx, engine.Beat{Holder: 9, Name: "zone-3", Lease: time.Hour})
	require.NoError(t, err)
	require.ErrorContains(t, Distribute(ctx, db), "zone-3")
	require.NoError(t, loader.Retire(ctx, 9))
	require.NoError(t, Distribute(ctx, db))
	require.NoError(t, Distribute(ctx, db))

	_, err = loader.Load(ctx, []engine.Query{{Key: ops[0].Key}})
	require.True(t, fault.Transient(err), "%v", err)
	_, err = loader.Load(ctx, []engine.Query{{Key: ops[0].Key}})
	assert.ErrorContains(t, err, "open it again")
	for i, call := range calls {
		if err := call(writers[i]); err != nil {
			assert.True(t, fault.Transient(err), "call %d: %v", i, err)
			assert.NoError(t, call(writers[i]), "call %d", i)
		}
	}

	w := newWriter(t, db)
	assert.True(t, w.Traits().Sharded())
	page, err := w.Scan(ctx, engine.Range{Prefix: "player/", Parts: true, Limit: 1000})
	require.NoError(t, err)
	require.Len(t, page.Records, len(ops))
	assert.Equal(t, kilobyte, page.Records[len(ops)-1].Parts[0].Data)
	assert.Greater(t, scalar[int](t, dial(t, dbURL),
		"SELECT count(DISTINCT nodeport) FROM citus_shards WHERE table_name = 'custody_heads'::regclass"), 1)
}

// apart returns a key whose bucket is on another worker than bucket 0, where a test's lane is.
func apart(t *testing.T, dbURL string) record.Key {
	c := dial(t, dbURL)
	for i := 0; ; i++ {
		key := record.Key(fmt.Sprint("k/", i))
		if scalar[bool](t, c, fmt.Sprintf(`SELECT count(DISTINCT groupid) = 2 FROM pg_dist_placement WHERE shardid IN (
			SELECT get_shard_id_for_distribution_column('custody_heads', b) FROM unnest('{0, %d}'::int2[]) b)`, key.Bucket())) {
			return key
		}
		require.Less(t, i, 1000, "the cluster needs two workers")
	}
}

func TestCitusFailsACommitWhosePinWasLost(t *testing.T) {
	dbURL := testbed.Citus(t)
	w, key := newWriter(t, distributing{URL(dbURL)}), apart(t, dbURL)
	held := create(key, kilobyte)
	w.apply(held)
	tx := w.begin(engine.TxOptions{ReadCommitted: true})
	_, err := tx.Lock(t.Context(), []record.Key{key}, engine.Pin)
	require.NoError(t, err)
	var session int64
	require.NoError(t, tx.QueryRowContext(t.Context(), "SELECT citus_backend_gpid()").Scan(&session))
	run(t, dial(t, dbURL), fmt.Sprintf(`SELECT run_command_on_workers($$ SELECT count(pg_terminate_backend(pid, 60000))
		FROM pg_stat_activity WHERE application_name = 'citus_internal gpid=%d' AND backend_xid IS NOT NULL $$)`, session))
	w.apply(release(held))

	_, err = tx.Commit(t.Context(), w.batch())
	require.Error(t, err)
	committed, _, err := w.Resolve(t.Context(), w.lane, w.seq)
	require.NoError(t, err)
	assert.False(t, committed)
}

func TestCitusCommitsNothingOnAWorkerIfTheCoordinatorRefuses(t *testing.T) {
	dbURL, ctx := testbed.Citus(t), t.Context()
	proxy, proxied := testbed.Proxy(t, dbURL)
	winner, loser := newWriter(t, distributing{URL(dbURL)}), newWriter(t, URL(proxied))
	run(t, dial(t, dbURL), "CREATE TABLE rota (n int)")
	first, second := winner.begin(engine.TxOptions{}), loser.begin(engine.TxOptions{})
	for _, tx := range []engine.Tx{first, second} {
		_, err := tx.ExecContext(ctx, "INSERT INTO rota SELECT count(*) FROM rota")
		require.NoError(t, err)
	}
	// The receipt is the only write on any worker, and the conflict shows only at the coordinator's own commit.
	stall, result := proxy.Stall(faultproxy.Contains("COMMIT\x00")), make(chan error, 1)
	go func() {
		_, err := second.Commit(ctx, loser.batch())
		result <- err
	}()
	<-stall.Caught()
	_, err := first.Commit(ctx, winner.batch())
	stall.Release()
	require.NoError(t, err)
	err = <-result
	require.True(t, fault.Transient(err), "%v", err)
	committed, _, err := loser.Resolve(ctx, loser.lane, loser.seq)
	require.NoError(t, err)
	assert.False(t, committed)
}

// moveShard returns SQL that moves a bucket's shard to another worker.
func moveShard(bucket int, mode string) string {
	return fmt.Sprintf(`SELECT citus_move_shard_placement(p.shardid, p.nodename, p.nodeport, n.nodename, n.nodeport, '%s')
		FROM pg_dist_shard_placement p, pg_dist_node n
		WHERE n.shouldhaveshards AND (n.nodename, n.nodeport) <> (p.nodename, p.nodeport)
			AND p.shardid = get_shard_id_for_distribution_column('custody_heads', %d::int2) LIMIT 1`, mode, bucket)
}

func TestCitusSnapshotSeesOneMomentOrFails(t *testing.T) {
	dbURL, ctx := testbed.Citus(t), t.Context()
	w := newWriter(t, distributing{URL(dbURL)})
	ops := populate(w, 20)
	slices.SortFunc(ops, func(a, b engine.Op) int { return cmp.Compare(a.Key, b.Key) })
	var (
		stop atomic.Bool
		wg   sync.WaitGroup
	)
	wg.Go(func() { // saves all the records in one group, again and again
		for !stop.Load() {
			b := w.batch(ops[0])
			b.Groups[0].Ops = nil
			for _, op := range ops {
				b.Groups[0].Ops = append(b.Groups[0].Ops, save(op, kilobyte))
			}
			if verdicts, err := w.Apply(ctx, b); assert.NoError(t, err) && verdicts[0] == engine.Applied {
				ops = b.Groups[0].Ops
			}
		}
	})
	versions := func(s engine.Scanner) (seen []int64, err error) {
		page, err := s.Scan(ctx, engine.Range{Parts: true, Limit: 100})
		for _, r := range page.Records {
			seen = append(seen, r.Version)
		}
		return seen, err
	}
	moments := map[int64]bool{}
	for len(moments) < 20 && !t.Failed() {
		assert.NoError(t, w.Snapshot(ctx, func(s engine.Scanner) error {
			seen, err := versions(s)
			if assert.Len(t, seen, 20) && assert.Len(t, slices.Compact(seen), 1) {
				moments[seen[0]] = true
			}
			return err
		}))
	}
	stop.Store(true)
	wg.Wait()

	err := w.Snapshot(ctx, func(s engine.Scanner) error {
		run(t, dial(t, dbURL), moveShard(0, "block_writes"))
		_, err := versions(s)
		return err
	})
	assert.ErrorContains(t, err, "a shard moved")
}

func TestCitusSnapshotMindsTheHalfDoneCommitsOfItsOwnStoreOnly(t *testing.T) {
	dbURL, ctx := testbed.Citus(t), t.Context()
	stuck, neighbor := newWriter(t, distributing{URL(dbURL)}), newWriter(t, distributing{URL(testbed.Citus(t))})
	var shard, address string
	require.NoError(t, dial(t, dbURL).QueryRow(ctx, `SELECT current_schema() || '.custody_heads_' || shardid, nodename || ':' || nodeport
		FROM pg_dist_shard JOIN pg_dist_shard_placement USING (shardid)
		WHERE logicalrelid = 'custody_heads'::regclass LIMIT 1`).Scan(&shard, &address))
	worker, err := url.Parse(dbURL)
	require.NoError(t, err)
	worker.Host = address
	run(t, dial(t, worker.String()), "BEGIN; SELECT count(*) FROM "+shard+"; PREPARE TRANSACTION 'half done'")
	defer testbed.Execute(t, worker.String(), "ROLLBACK PREPARED 'half done'")

	nothing := func(engine.Scanner) error { return nil }
	assert.ErrorContains(t, stuck.Snapshot(ctx, nothing), "half done")
	assert.NoError(t, neighbor.Snapshot(ctx, nothing))
}

func TestResolveWaitsForEveryBucket(t *testing.T) {
	w := newWriter(t, byBucket(t))
	s := w.Engine.(*store)
	w.apply()
	// This stands for a part of the commit that is still prepared on another worker.
	tx := w.begin(engine.TxOptions{})
	_, err := tx.ExecContext(t.Context(), "SELECT pg_advisory_xact_lock_shared($1)", w.lane.ID)
	require.NoError(t, err)
	require.Error(t, s.remember(&lockedBatch{Batch: engine.Batch{Lane: w.lane}, others: []bucketScope{oneBucket(5)}}, inDoubt{assert.AnError}))

	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, _, err = w.Resolve(ctx, w.lane, w.seq)
	require.ErrorIs(t, err, fault.Timeout)
	require.NoError(t, tx.Rollback())
	committed, _, err := w.Resolve(t.Context(), w.lane, w.seq)
	require.NoError(t, err)
	assert.True(t, committed)
}
