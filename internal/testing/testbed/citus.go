package testbed

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

// Citus returns the URL of an empty schema on the coordinator that CUSTODY_TEST_CITUS names, and drops the schema
// after the test. Without that variable the test is skipped, also in CI, which has no Citus.
func Citus(t testing.TB) string {
	t.Helper()
	coordinator := os.Getenv("CUSTODY_TEST_CITUS")
	if coordinator == "" {
		t.Skip("set CUSTODY_TEST_CITUS to the URL of a Citus coordinator with two workers")
	}
	u, err := url.Parse(coordinator)
	require.NoError(t, err)
	schema := fmt.Sprintf("test_%x", rand.Uint64())
	q := u.Query()
	q.Set("search_path", schema)
	u.RawQuery = q.Encode()
	Execute(t, coordinator, "CREATE SCHEMA "+schema)
	t.Cleanup(func() { Execute(t, coordinator, "DROP SCHEMA "+schema+" CASCADE") })
	return u.String()
}

// Execute runs SQL on a new connection, even during cleanup.
func Execute(t testing.TB, dbURL, sql string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	c, err := pgx.Connect(ctx, dbURL)
	require.NoError(t, err)
	defer c.Close(ctx)
	_, err = c.Exec(ctx, sql)
	require.NoError(t, err)
}
