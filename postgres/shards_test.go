package postgres

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/testing/testbed"
)

func TestCitusServersFollowASplitOfTheirShards(t *testing.T) {
	const n = 64
	dbURL, ctx := testbed.Citus(t), t.Context()
	db := distributing{URL(dbURL)}
	// Each server's first call after the split is of another sort.
	calls := []func(*custody.Store, *custody.Kind[fleetPlayer], *custody.Session[fleetPlayer]) error{
		func(_ *custody.Store, players *custody.Kind[fleetPlayer], s *custody.Session[fleetPlayer]) error {
			_, err := players.Get(ctx, s.ID())
			return err
		},
		func(_ *custody.Store, _ *custody.Kind[fleetPlayer], s *custody.Session[fleetPlayer]) error {
			if err := s.Update(ctx, func(p *fleetPlayer) error { p.Gold++; return nil }); err != nil {
				return err
			}
			return s.Save(ctx)
		},
		func(store *custody.Store, _ *custody.Kind[fleetPlayer], s *custody.Session[fleetPlayer]) error {
			return store.Tx(ctx, func(ctx context.Context) error { return store.Assert(ctx, s.Lease()) })
		},
	}
	var runs []func()
	for c, call := range calls {
		store, players := openServer(t, db, custody.Options{})
		sessions := make([]*custody.Session[fleetPlayer], n)
		together(n, func(i int) {
			var err error
			sessions[i], err = players.ClaimOrCreate(ctx, fmt.Sprint(c, "-", i), fleetPlayer{})
			assert.NoError(t, err)
		})
		runs = append(runs, func() {
			together(n, func(i int) { assert.NoError(t, call(store, players, sessions[i]), "call %d", c) })
		})
	}
	conn := dial(t, dbURL)
	for range 4 {
		run(t, conn, `SELECT citus_split_shard_by_split_points(shardid, ARRAY[((shardminvalue::int8 + shardmaxvalue::int8) / 2)::text],
			ARRAY(SELECT nodeid FROM pg_dist_node WHERE shouldhaveshards ORDER BY nodeid LIMIT 2), 'block_writes')
			FROM pg_dist_shard WHERE logicalrelid = 'custody_heads'::regclass ORDER BY shardid LIMIT 1`)
	}
	require.Equal(t, 8, scalar[int](t, conn, "SELECT count(*) FROM pg_dist_shard WHERE logicalrelid = 'custody_heads'::regclass"))
	for _, run := range runs {
		run()
	}
	assert.Equal(t, n, scalar[int](t, conn, "SELECT count(*) FROM custody_parts WHERE key LIKE 'player/1-%' AND name = 'Gold' AND data = '1'"))
}
