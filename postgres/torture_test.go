package postgres_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/internal/testing/torture"
	"github.com/custody/custody/postgres"
)

// TestCitusTorture moves shards under load. If CUSTODY_TEST_CITUS_CRASH is a shell command that crashes a worker and
// starts it again, that is a fault too.
func TestCitusTorture(t *testing.T) {
	dbURL := testbed.Citus(t)
	require.NoError(t, postgres.Distribute(t.Context(), postgres.URL(dbURL)))
	faults := []torture.Fault{{Name: "move and rebalance shards", Inject: func(ctx context.Context, r *rand.Rand) error {
		c, err := pgx.Connect(ctx, dbURL)
		if err != nil {
			return err
		}
		defer c.Close(ctx)
		if _, err = c.Exec(ctx, postgres.MoveShard(r.IntN(64), "force_logical")); err == nil {
			_, err = c.Exec(ctx, `SELECT rebalance_table_shards('custody_heads', threshold => 0,
				shard_transfer_mode => 'force_logical', rebalance_strategy => 'by_shard_count')`)
		}
		return err
	}}}
	if crash := os.Getenv("CUSTODY_TEST_CITUS_CRASH"); crash != "" {
		faults = append(faults, torture.Fault{Name: "crash a worker", Inject: func(ctx context.Context, _ *rand.Rand) error {
			if out, err := exec.CommandContext(ctx, "sh", "-c", crash).CombinedOutput(); err != nil {
				return fmt.Errorf("%w: %s", err, out)
			}
			return nil
		}})
	}
	report, err := torture.Run(t.Context(), torture.Config{
		URL: dbURL, Sharded: true, Faults: faults, Duration: 5 * time.Minute, Lease: 2 * time.Second, Gap: time.Second,
		Slack: time.Minute, Log: t.Output(),
	})
	t.Log(report)
	require.NoError(t, err)
}
