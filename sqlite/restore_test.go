//go:build unix

package sqlite

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// backupWithText returns a backup whose last page is the end of a long text.
func backupWithText(t *testing.T) string {
	path, backup := tempPath(t), tempPath(t)
	run(t, open(t, path, time.Minute), `CREATE TABLE notes (text)`, `INSERT INTO notes VALUES (hex(zeroblob(50000)))`)
	require.NoError(t, Backup(t.Context(), path, backup))
	return backup
}

func TestRestoreOnlyReadsTheBackup(t *testing.T) {
	t.Parallel()
	backup, path := backupWithText(t), tempPath(t)
	folder, past := filepath.Dir(backup), time.Unix(1e9, 0)
	require.NoError(t, os.Chtimes(folder, past, past)) // shows a write by root, whom permissions do not stop
	require.NoError(t, os.Chmod(backup, 0o400))
	require.NoError(t, os.Chmod(folder, 0o500))
	defer os.Chmod(folder, 0o700) //nolint:errcheck // the clean-up reports it

	_, err := Restore(t.Context(), backup, path)
	require.NoError(t, err)
	info, err := os.Stat(folder)
	require.NoError(t, err)
	assert.Equal(t, past, info.ModTime())
	assert.Equal(t, 100000, scalar[int](t, open(t, path, time.Minute), `SELECT length(text) FROM notes`))
}

func TestRestoreRefusesABackupThatLacksItsLastBytes(t *testing.T) {
	t.Parallel()
	backup, path := backupWithText(t), tempPath(t)
	info, err := os.Stat(backup)
	require.NoError(t, err)
	require.NoError(t, os.Truncate(backup, info.Size()-100))
	_, err = Restore(t.Context(), backup, path)
	require.ErrorContains(t, err, "is damaged")
	assert.NoFileExists(t, path)
}
