package conformance

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/testbed"
	"github.com/custody/custody/postgres"
	"github.com/custody/custody/sqlite"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

func onSQLite(t *testing.T) custody.Database {
	return sqlite.File(filepath.Join(t.TempDir(), "game.db"))
}

func onPostgres(t *testing.T) custody.Database { return postgres.URL(testbed.Postgres(t)) }

func TestSQLite(t *testing.T)   { Run(t, onSQLite) }
func TestPostgres(t *testing.T) { Run(t, onPostgres) }
