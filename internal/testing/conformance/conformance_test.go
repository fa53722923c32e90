package conformance

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/postgres"
	"github.com/custody/custody/sqlite"
)

func TestMain(m *testing.M) {
	if place := os.Getenv(victimEnv); place != "" {
		panic(writeUntilKilled(place))
	}
	os.Exit(testbed.Main(m))
}

func sqlitePath(t *testing.T) string { return filepath.Join(t.TempDir(), "game.db") }

func onSQLite(t *testing.T) custody.Database   { return sqlite.File(sqlitePath(t)) }
func onPostgres(t *testing.T) custody.Database { return postgres.URL(testbed.Postgres(t)) }

func TestSQLite(t *testing.T) {
	t.Parallel()
	Run(t, onSQLite)
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	Run(t, onPostgres)
}
