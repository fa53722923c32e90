package sqlite

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/ncruces/go-sqlite3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

func names(t *testing.T, folder string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(folder)
	require.NoError(t, err)
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}

// plainly runs SQL as another program would.
func plainly(t *testing.T, path, sql string) {
	t.Helper()
	c, err := sqlite3.Open(location(path).uri(create))
	require.NoError(t, err)
	require.NoError(t, c.Exec(sql))
	require.NoError(t, c.Close())
}

func TestAnyPathNamesItsOwnFile(t *testing.T) {
	paths := []string{"my game.db", "#1 100%25 & %zz.db", "é🐉;'+=.db"}
	if runtime.GOOS != "windows" {
		paths = append(paths, "a?mode=memory", "file:game.db", `back\slash`)
	}
	for _, path := range paths {
		t.Run(path, func(t *testing.T) {
			folder := t.TempDir()
			t.Chdir(folder)
			s := open(t, path, long)
			t.Chdir(os.TempDir())
			openLane(t, s).apply(put("k/a", 0, []byte("1")))
			assert.EqualValues(t, 1, version(t, s, "k/a"))
			assert.Equal(t, 1, scalar[int](t, s, `SELECT count(*) FROM custody_heads`))
			require.NoError(t, s.Close())
			assert.Equal(t, []string{path, path + "-queue"}, names(t, folder))
		})
	}
}

func TestOpenNamesWhatIsWrongWithAPath(t *testing.T) {
	folder := t.TempDir()
	notes, text := filepath.Join(folder, "notes.txt"), strings.Repeat("not a database\n", 100)
	require.NoError(t, os.WriteFile(notes, []byte(text), 0o600))
	for path, want := range map[string]string{
		"":                                     "is empty",
		":memory:":                             "cannot live in :memory:",
		folder:                                 "is a folder",
		notes:                                  "is not a SQLite database",
		filepath.Join(folder, "no", "game.db"): filepath.Join(folder, "no") + " does not exist",
		filepath.Join(folder, "a\x00b"):        "the path",
	} {
		_, err := engine.Open(t.Context(), File(path), engine.Config{})
		assert.ErrorIs(t, err, fault.Config, path)
		assert.ErrorContains(t, err, want)
	}
	assert.Equal(t, []string{"notes.txt"}, names(t, folder))
	after, err := os.ReadFile(notes)
	require.NoError(t, err)
	assert.Equal(t, text, string(after))
}

func TestExistingLeavesNoTrace(t *testing.T) {
	path := tempPath(t)
	_, err := engine.Open(t.Context(), File(path), engine.Config{Existing: true})
	require.ErrorIs(t, err, fault.Config)
	assert.Empty(t, names(t, filepath.Dir(path)))

	plainly(t, path, `CREATE TABLE guilds (name); INSERT INTO guilds VALUES ('red')`)
	before, err := os.ReadFile(path)
	require.NoError(t, err)
	_, err = engine.Open(t.Context(), File(path), engine.Config{Existing: true})
	require.ErrorContains(t, err, "holds no Custody store")
	after, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, before, after)
	assert.Equal(t, []string{"game.db"}, names(t, filepath.Dir(path)))

	assert.Equal(t, "red", scalar[string](t, open(t, path, long), `SELECT name FROM guilds`))
}

func TestANewerFormatIsRefused(t *testing.T) {
	path := tempPath(t)
	s := open(t, path, long)
	assert.Equal(t, engine.Format, scalar[int](t, s, `SELECT max(version_id) FROM custody_migrations`))
	run(t, s, `INSERT INTO custody_migrations (version_id, is_applied) VALUES (99, 1)`)
	_, err := engine.Open(t.Context(), File(path), engine.Config{})
	assert.ErrorIs(t, err, fault.Schema)
	assert.ErrorContains(t, err, "has format 99")
	_, err = engine.Open(t.Context(), File(path), engine.Config{Existing: true})
	assert.ErrorIs(t, err, fault.Schema)
}

func TestCommitsAreFlushed(t *testing.T) {
	const normal, full = 1, 2
	s := open(t, tempPath(t), long)
	assert.Equal(t, "wal", scalar[string](t, s, `PRAGMA journal_mode`))
	for _, d := range []durability{durable, volatile, durable} {
		var level int
		require.NoError(t, s.writer.write(t.Context(), inOrder, d, func(c *conn) error {
			_, err := c.query(`SELECT * FROM pragma_synchronous`).row(func(s *sqlite3.Stmt) { level = s.ColumnInt(0) })
			return err
		}))
		assert.Equal(t, map[durability]int{durable: full, volatile: normal}[d], level)
	}
	var level int
	require.NoError(t, begin(t, s, engine.TxOptions{}).QueryRowContext(t.Context(), `PRAGMA synchronous`).Scan(&level))
	assert.Equal(t, full, level)
}

func TestVerifyFindsEachFault(t *testing.T) {
	for damage, want := range map[string]string{
		`DELETE FROM custody_heads`:                                     "has parts but no live head",
		`UPDATE custody_heads SET deleted = 1`:                          "has parts but no live head",
		`UPDATE custody_heads SET version = 0`:                          "has a version below 1",
		`UPDATE custody_heads SET bucket = 99`:                          "the head of",
		`UPDATE custody_parts SET bucket = 99`:                          "a part of",
		`INSERT INTO custody_signals VALUES (1, 1, 'k/a', 99, 1, 1, 2)`: "a signal about",
	} {
		s := open(t, tempPath(t), long)
		openLane(t, s).apply(put("k/a", 0, []byte("1")))
		run(t, s, damage)
		faults, err := s.Verify(t.Context(), 10)
		require.NoError(t, err)
		require.Len(t, faults, 1, damage)
		assert.Contains(t, faults[0], want)
		assert.Contains(t, faults[0], "k/a")
	}
}

func TestVerifyFindsADamagedPage(t *testing.T) {
	path := tempPath(t)
	s := open(t, path, long)
	openLane(t, s).apply(put("k/a", 0, []byte("1")))
	offset := scalar[int64](t, s, `SELECT (rootpage - 1) * page_size FROM sqlite_schema, pragma_page_size WHERE name = 'custody_parts'`)
	require.NoError(t, s.Close())
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = f.WriteAt([]byte("garbage garbage"), offset)
	require.NoError(t, err)
	require.NoError(t, f.Close())

	faults, err := open(t, path, long).Verify(t.Context(), 10)
	require.NoError(t, err)
	require.NotEmpty(t, faults)
	assert.Contains(t, faults[0], "damage")
}

func TestBackupCopiesOneMomentWhileWritesGoOn(t *testing.T) {
	path, to := tempPath(t), filepath.Join(t.TempDir(), "copy #1 50%.db")
	s := open(t, path, long)
	run(t, s, `CREATE TABLE guilds AS SELECT zeroblob(6 << 20) AS banner`) // several steps' worth
	l := openLane(t, s)
	l.apply(put("k/a", 0, []byte("1")), put("k/b", 0, []byte("1")))

	done := make(chan error)
	go func() { done <- Backup(t.Context(), path, to) }()
	for v, copying := int64(1), true; copying; v++ {
		l.apply(put("k/a", v, []byte("1")), put("k/b", v, []byte("1")))
		select {
		case err := <-done:
			require.NoError(t, err)
			copying = false
		default:
		}
	}
	assert.Equal(t, []string{filepath.Base(to)}, names(t, filepath.Dir(to)))

	copied := open(t, to, long)
	assert.Positive(t, version(t, copied, "k/a"))
	assert.Equal(t, version(t, copied, "k/a"), version(t, copied, "k/b"))
	assert.Equal(t, 6<<20, scalar[int](t, copied, `SELECT length(banner) FROM guilds`))
	faults, err := copied.Verify(t.Context(), 1)
	require.NoError(t, err)
	assert.Empty(t, faults)
}

func TestAFailedBackupChangesNothing(t *testing.T) {
	path, folder := tempPath(t), t.TempDir()
	open(t, path, long)
	in := func(name string) string { return filepath.Join(folder, name) }
	for _, name := range []string{"old.db", "crashed.db-wal"} {
		require.NoError(t, os.WriteFile(in(name), []byte("precious, and not a database"), 0o600))
	}
	canceled, cancel := context.WithCancel(t.Context())
	cancel()

	assert.ErrorIs(t, Backup(t.Context(), path, in("old.db")), fault.Exists)
	assert.ErrorIs(t, Backup(t.Context(), path, in("crashed.db")), fault.Exists)
	assert.ErrorIs(t, Backup(t.Context(), path, path), fault.Exists)
	assert.ErrorIs(t, Backup(t.Context(), path, in("no/new.db")), fault.Config)
	assert.ErrorIs(t, Backup(t.Context(), in("missing.db"), in("new.db")), fault.Config)
	assert.ErrorIs(t, Backup(t.Context(), in("old.db"), in("new.db")), fault.Config)
	assert.ErrorIs(t, Backup(canceled, path, in("new.db")), fault.Canceled)

	assert.Equal(t, []string{"crashed.db-wal", "old.db"}, names(t, folder))
	old, err := os.ReadFile(in("old.db"))
	require.NoError(t, err)
	assert.Equal(t, "precious, and not a database", string(old))
}
