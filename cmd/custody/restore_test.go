package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRestore(t *testing.T) {
	t.Parallel()
	s := onSQLite(t)
	read := func(name string) string {
		data, err := os.ReadFile(filepath.Join(s.folder, name))
		require.NoError(t, err)
		return string(data)
	}
	g := s.game()
	g.create("early")
	s.ok("backup", "backup.db")
	g.create("late")
	s.fails(exitRefused, "stop every game server", "restore", "backup.db", "--yes")
	database, log := read("game.db"), read("game.db-wal")
	require.NoError(t, g.store.Close())
	s.put("game.db", database) // as a crash leaves them
	s.put("game.db-wal", log)

	backup := read("backup.db")
	s.put("cut.db", backup[:len(backup)/2])
	s.put("empty.db", "")
	s.fails(exitUsage, "is damaged", "restore", "cut.db", "--yes")
	s.fails(exitUsage, "holds no Custody store", "restore", "empty.db", "--yes")
	s.fails(exitUsage, "is the store itself", "restore", "game.db", "--yes")
	s.fails(exitUsage, "pass --yes", "restore", "backup.db")

	replaced := decoded[map[string]string](s, "restore", "backup.db", "--yes")[0]["replaced"]
	s.exits(exitNotFound, "get", "player", "late")
	s.get("early")
	s.ok("get", "player", "late", "--db", filepath.Join(replaced, "game.db"))

	require.NoError(t, os.Remove(s.db))
	s.put("game.db-wal", log)
	s.ok("restore", "backup.db")
	s.exits(exitNotFound, "get", "player", "late")
	assert.Contains(t, s.ok("check"), "sound")

	s.put("game.db", "this is no longer a database, and it is long enough to show that")
	s.ok("restore", "backup.db", "--yes")
	s.get("early")
	assert.Equal(t, backup, read("backup.db"))
}
