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

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/testing/conformance"
	"github.com/custody/custody/internal/testing/enginetest"
	"github.com/custody/custody/internal/testing/testbed"
)

func direct(t *testing.T) engine.Database { return URL(testbed.Postgres(t)) }

func byBucket(t *testing.T) engine.Database { return source{dsn: testbed.Postgres(t), byBucket: true} }

// recycled lends the cases of a suite a few databases, emptied after each use. Creating one costs more than most cases.
func recycled(suite *testing.T, create func(testing.TB) string, byBucket bool) func(*testing.T) engine.Database {
	suite.Parallel()
	free := make(chan string, 4)
	for range cap(free) {
		free <- create(suite)
	}
	return func(t *testing.T) engine.Database {
		select {
		case dbURL := <-free:
			t.Cleanup(func() {
				execute(t, dbURL, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
				free <- dbURL
			})
			return source{dsn: dbURL, byBucket: byBucket}
		default:
			return source{dsn: create(t), byBucket: byBucket}
		}
	}
}

// execute runs SQL on a new connection, even during cleanup.
func execute(t testing.TB, dbURL, sql string) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	c, err := pgx.Connect(ctx, dbURL)
	require.NoError(t, err)
	defer c.Close(ctx)
	_, err = c.Exec(ctx, sql)
	require.NoError(t, err)
}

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
	execute(t, coordinator, "CREATE SCHEMA "+schema)
	t.Cleanup(func() { execute(t, coordinator, "DROP SCHEMA "+schema+" CASCADE") })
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
	return engine.Open(ctx, d.Database, c)
}

func citus(t *testing.T) engine.Database { return distributing{URL(citusSchema(t))} }

func TestStorePgBouncer(t *testing.T) { conformance.Run(t, recycled(t, testbed.PgBouncer, false)) }
func TestStoreByBucket(t *testing.T)  { conformance.Run(t, recycled(t, testbed.Postgres, true)) }
func TestCitusStore(t *testing.T)     { conformance.Run(t, citus) }

func TestEngine(t *testing.T)          { enginetest.Run(t, recycled(t, testbed.Postgres, false)) }
func TestEnginePgBouncer(t *testing.T) { enginetest.Run(t, recycled(t, testbed.PgBouncer, false)) }
func TestEngineByBucket(t *testing.T)  { enginetest.Run(t, recycled(t, testbed.Postgres, true)) }
func TestCitusEngine(t *testing.T)     { enginetest.Run(t, citus) }
