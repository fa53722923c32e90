// Package engines runs a test on each kind of database.
package engines

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/postgres"
	"github.com/custody/custody/sqlite"
)

// Each runs a test on an empty store of SQLite, of PostgreSQL and of [testbed.Citus], in parallel with other tests.
func Each(t *testing.T, test func(*testing.T, engine.Database)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(t, sqlite.File(filepath.Join(t.TempDir(), "game.db"))) })
	t.Run("postgres", func(t *testing.T) { test(t, postgres.URL(testbed.Postgres(t))) })
	t.Run("citus", func(t *testing.T) {
		db := postgres.URL(testbed.Citus(t))
		require.NoError(t, postgres.Distribute(t.Context(), db))
		test(t, db)
	})
}
