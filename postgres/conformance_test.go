package postgres

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/conformance"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/engine/enginetest"
	"github.com/custody/custody/internal/testbed"
)

func direct(t *testing.T) engine.Database  { return URL(testbed.Postgres(t)) }
func bounced(t *testing.T) engine.Database { return URL(testbed.PgBouncer(t)) }

func byBucket(t *testing.T) engine.Database { return source{dsn: testbed.Postgres(t), byBucket: true} }

// citusSchema returns the URL of an empty schema on the coordinator that CUSTODY_TEST_CITUS names.
func citusSchema(t testing.TB) string {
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
	c := dial(t, u.String())
	run(t, c, "CREATE SCHEMA "+schema)
	t.Cleanup(func() {
		c, err := pgx.Connect(context.Background(), coordinator) // the first may have lost a worker
		require.NoError(t, err)
		defer c.Close(context.Background())
		_, err = c.Exec(context.Background(), "DROP SCHEMA "+schema+" CASCADE")
		require.NoError(t, err)
	})
	return u.String()
}

// distributing is a database whose store is distributed from the moment that it is created.
// It has few shards, which are slow to create.
type distributing struct{ engine.Database }

func (d distributing) Open(ctx context.Context, c engine.Config) (engine.Engine, error) {
	if !c.Existing {
		if err := d.Database.(source).distribute(ctx, 4); err != nil {
			return nil, err
		}
	}
	return d.Database.Open(ctx, c)
}

func citus(t *testing.T) engine.Database { return distributing{URL(citusSchema(t))} }

func TestStorePgBouncer(t *testing.T) { conformance.Run(t, bounced) }
func TestStoreByBucket(t *testing.T)  { conformance.Run(t, byBucket) }
func TestCitusStore(t *testing.T)     { conformance.Run(t, citus) }

func TestEngine(t *testing.T)          { enginetest.Run(t, direct) }
func TestEnginePgBouncer(t *testing.T) { enginetest.Run(t, bounced) }
func TestEngineByBucket(t *testing.T)  { enginetest.Run(t, byBucket) }
func TestCitusEngine(t *testing.T)     { enginetest.Run(t, citus) }
