package postgres

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// Distribute spreads a store over the workers of a Citus cluster, creating the store if need be. db must name the
// coordinator. It does nothing to a store that is already distributed, and changes nothing if it fails.
//
// It refuses, with custody.ErrConfig, while a live server has the store open.
func Distribute(ctx context.Context, db custody.Database) error {
	src, ok := db.(source)
	if !ok {
		return fault.New(fault.Config, "only a store on PostgreSQL can be distributed")
	}
	return src.distribute(ctx, 0)
}

// A batch costs much for each shard in it, so there are no more than a rebalance needs to share them out.
const (
	shardsPerWorker = 4
	leastShards     = 8
)

// distribute makes so many shards, or with 0 as many as suit the cluster.
func (src source) distribute(ctx context.Context, shards int) error {
	s, err := src.open(ctx, engine.Config{})
	if err != nil {
		return err
	}
	defer s.Close()
	return s.admin.with(ctx, func(conn connection) error { return createShards(ctx, conn, shards) })
}

func createShards(ctx context.Context, conn connection, shards int) error {
	if installed, err := hasCitus(ctx, conn); err != nil {
		return err
	} else if !installed {
		return fault.New(fault.Config, "the database has no Citus; run CREATE EXTENSION citus on every node and add the workers")
	}
	// Holders and signals stay on the coordinator, where a heartbeat or a poll asks one node.
	_, err := conn.Exec(ctx, `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0;
		LOCK custody_migrations IN EXCLUSIVE MODE`)
	if err != nil {
		return err
	}
	if done, err := distributed(ctx, conn); err != nil || done {
		return err
	}
	var live string
	err = conn.QueryRow(ctx, `SELECT coalesce(string_agg(name, ', '), '') FROM custody_holders
		WHERE clock_timestamp() - beat < lease / 1000 * `+microsecond).Scan(&live)
	if err != nil {
		return err
	}
	if live != "" {
		return fault.New(fault.Config, "stop the servers that have the store open before distributing it: %.500s", live)
	}
	if shards == 0 {
		var workers int
		err = conn.QueryRow(ctx, "SELECT count(*) FROM pg_dist_node WHERE isactive AND shouldhaveshards AND noderole = 'primary'").Scan(&workers)
		if err != nil {
			return err
		}
		shards = min(max(shardsPerWorker*workers, leastShards), record.Buckets)
	}
	return conn.PgConn().Exec(ctx, fmt.Sprintf(`LOCK custody_heads, custody_entries, custody_parts, custody_history, custody_lanes;
		SELECT create_distributed_table('custody_heads', 'bucket', shard_count => %d, colocate_with => 'none');
		SELECT create_distributed_table('custody_parts', 'bucket', colocate_with => 'custody_heads');
		SELECT create_distributed_table('custody_history', 'bucket', colocate_with => 'custody_heads');
		SELECT create_distributed_table('custody_lanes', 'bucket', colocate_with => 'custody_heads');
		SELECT create_distributed_table('custody_entries', 'bucket', colocate_with => 'custody_heads');
		SELECT truncate_local_data_after_distributing_table(t)
			FROM unnest('{custody_heads, custody_entries, custody_parts, custody_history, custody_lanes}'::regclass[]) t;
		COMMIT`, shards)).Close()
}

func hasCitus(ctx context.Context, conn connection) (installed bool, err error) {
	err = conn.QueryRow(ctx, "SELECT to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL").Scan(&installed)
	return installed, err
}

// distributed reports whether the store's tables are spread over Citus.
func distributed(ctx context.Context, conn connection) (yes bool, err error) {
	if installed, err := hasCitus(ctx, conn); err != nil || !installed {
		return false, err
	}
	err = conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_dist_partition
		WHERE logicalrelid = to_regclass('custody_heads') AND partmethod = 'h')`).Scan(&yes)
	return yes, err
}

// freezeWait bounds how long a snapshot holds up writers while it waits for their open transactions.
const freezeWait = 2 * time.Second

const (
	placementsSQL = `SELECT string_agg(placementid || '@' || groupid, ' ' ORDER BY placementid)
		FROM pg_dist_placement JOIN pg_dist_shard USING (shardid) WHERE logicalrelid = 'custody_heads'::regclass`
	// A lock with no process belongs to a prepared transaction. Other schemas may hold other stores.
	settledSQL = `SELECT coalesce(bool_and(success AND result = '0'), true) FROM run_command_on_workers($$
		SELECT count(*) FROM pg_locks l JOIN pg_database d ON d.oid = l.database
		WHERE d.datname = current_database() AND l.pid IS NULL AND l.relation::regclass::text LIKE '%custody_heads%'
		AND (pg_identify_object('pg_class'::regclass, l.relation, 0)).schema = $$
		|| quote_literal((pg_identify_object('pg_class'::regclass, 'custody_heads'::regclass, 0)).schema))`
)

// freezeWorkers is freeze on Citus, whose nodes share no snapshot. It stops all writes for a moment, and has each worker
// take its own snapshot meanwhile. A shard that moves afterwards would seem empty in its new place.
func (s *store) freezeWorkers(ctx context.Context, conn connection, start []statement) (func(context.Context) error, error) {
	placements := func(ctx context.Context) (all string, err error) {
		err = s.records.read(ctx, statement{sql: placementsSQL, each: func(r row) { all = string(r[0]) }})
		return all, err
	}
	before, err := placements(ctx)
	if err != nil {
		return nil, err
	}
	err = s.records.withOwn(ctx, func(gate connection) error {
		var settled bool
		err := gate.send(ctx, s.records.opening(gate, []statement{
			s.records.waiting(freezeWait),
			{sql: "LOCK custody_heads IN SHARE MODE", unnamed: true},
			{sql: settledSQL, each: func(r row) { settled = r.bool(0) }},
		})...)
		if err != nil {
			return err
		}
		if !settled {
			return fault.New(fault.Unavailable, "no snapshot can be had while a worker is down or a commit is half done")
		}
		touch := statement{sql: "SELECT count(*) FROM custody_heads WHERE key = ''"}
		if err := conn.send(ctx, slices.Concat(start, onWorkers(conn), []statement{touch})...); err != nil {
			return err
		}
		return gate.send(ctx, commit) // which shows that the lock was held throughout
	})
	return func(ctx context.Context) error {
		now, err := placements(ctx)
		if err == nil && now != before {
			return fault.New(fault.Unavailable, "a shard moved during the snapshot")
		}
		return err
	}, err
}

// unsupported reports whether err may be Citus refusing a statement that was written for a single node.
func unsupported(err error) bool {
	state := sqlState(err)
	return state == "0A000" || state == internalError
}
