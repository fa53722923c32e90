package postgres

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/testing/testbed"
)

func TestCitusUpgradeDistributesHistory(t *testing.T) {
	dbURL := testbed.Citus(t)
	format1, err := migrations.ReadFile("migrations/00001_tables.sql")
	require.NoError(t, err)
	testbed.Execute(t, dbURL, string(format1))
	testbed.Execute(t, dbURL, strings.Join([]string{
		"CREATE TABLE custody_migrations (id serial PRIMARY KEY, version_id int8 NOT NULL, is_applied bool NOT NULL, tstamp timestamp DEFAULT now())",
		"INSERT INTO custody_migrations (version_id, is_applied) VALUES (0, true), (1, true)",
		"SELECT create_distributed_table('custody_heads', 'bucket', shard_count => 4, colocate_with => 'none')",
		"SELECT create_distributed_table('custody_parts', 'bucket', colocate_with => 'custody_heads')",
		"SELECT create_distributed_table('custody_lanes', 'bucket', colocate_with => 'custody_heads')",
	}, ";"))
	e, err := source{dsn: dbURL}.open(t.Context(), engine.Config{})
	require.NoError(t, err)
	require.NoError(t, e.Close())
	require.True(t, scalar[bool](t, dial(t, dbURL), `SELECT count(*) = 2 AND count(DISTINCT colocationid) = 1 FROM pg_dist_partition
		WHERE logicalrelid IN ('custody_heads'::regclass, 'custody_history'::regclass)`))
}
