package postgres

import (
	"context"
	"testing"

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
				testbed.Execute(t, dbURL, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
				free <- dbURL
			})
			return source{dsn: dbURL, byBucket: byBucket}
		default:
			return source{dsn: create(t), byBucket: byBucket}
		}
	}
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

func citus(t *testing.T) engine.Database { return distributing{URL(testbed.Citus(t))} }

func TestStorePgBouncer(t *testing.T) { conformance.Run(t, recycled(t, testbed.PgBouncer, false)) }
func TestStoreByBucket(t *testing.T)  { conformance.Run(t, recycled(t, testbed.Postgres, true)) }
func TestCitusStore(t *testing.T)     { conformance.Run(t, citus) }

func TestEngine(t *testing.T)          { enginetest.Run(t, recycled(t, testbed.Postgres, false)) }
func TestEnginePgBouncer(t *testing.T) { enginetest.Run(t, recycled(t, testbed.PgBouncer, false)) }
func TestEngineByBucket(t *testing.T)  { enginetest.Run(t, recycled(t, testbed.Postgres, true)) }
func TestCitusEngine(t *testing.T)     { enginetest.Run(t, citus) }
