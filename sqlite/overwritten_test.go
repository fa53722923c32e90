package sqlite

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

func TestNothingIsAcknowledgedOnceTheFileIsOverwritten(t *testing.T) {
	source, spare := tempPath(t), tempPath(t)
	open(t, source, long)
	require.NoError(t, Backup(t.Context(), source, spare))
	backup, err := os.ReadFile(spare)
	require.NoError(t, err)

	for name, content := range map[string][]byte{"nothing": nil, "an export": []byte(`{"type":"header","format":2}`), "a backup": backup} {
		t.Run(name, func(t *testing.T) {
			path := tempPath(t)
			require.NoError(t, open(t, path, long).Close())
			s, err := engine.Open(t.Context(), File(path), engine.Config{Lease: long})
			require.NoError(t, err)
			l := openLane(t, s.(*store))
			l.apply(put("k/a", 0, []byte("1")))
			require.NoError(t, os.WriteFile(path, content, 0o600))

			_, load := s.Load(t.Context(), []engine.Query{{Key: "k/a"}})
			for i, err := range []error{l.try(put("k/a", 1, []byte("2"))), load, s.Close()} {
				assert.ErrorIs(t, err, fault.Unavailable, i)
				assert.ErrorContains(t, err, "overwritten", i)
			}
		})
	}
}

func TestTheStoresOwnWritesAreNotTakenForOverwriting(t *testing.T) {
	path := tempPath(t)
	s, other := open(t, path, long), open(t, path, long)
	l := openLane(t, s)
	for version, statement := range []string{`CREATE TABLE ledger AS SELECT zeroblob(1e6)`, `DROP TABLE ledger`, `VACUUM`} {
		c, err := dial(t.Context(), location(path), readWrite)
		require.NoError(t, err)
		require.NoError(t, c.BusyTimeout(long))
		require.NoError(t, c.Exec(statement+`; PRAGMA wal_checkpoint(TRUNCATE)`))
		require.NoError(t, c.close())
		require.NoError(t, l.try(put("k/a", int64(version), []byte("1"))))
		require.NoError(t, other.writer.openFiles.check())
	}
}
