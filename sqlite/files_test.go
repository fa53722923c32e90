//go:build unix

package sqlite

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

func TestNothingIsAcknowledgedOnceAFileHasGone(t *testing.T) {
	for name, mishap := range map[string]func(path, spare string) error{
		"deleted":       func(path, _ string) error { return os.Remove(path) },
		"moved":         func(path, _ string) error { return os.Rename(path, path+".old") },
		"replaced":      func(path, spare string) error { return os.Rename(spare, path) },
		"folder moved":  func(path, spare string) error { return os.Rename(filepath.Dir(path), spare+".d") },
		"log deleted":   func(path, _ string) error { return os.Remove(path + "-wal") },
		"index deleted": func(path, _ string) error { return os.Remove(path + "-shm") },
	} {
		t.Run(name, func(t *testing.T) {
			path, spare := tempPath(t), tempPath(t)
			require.NoError(t, open(t, spare, long).Close())
			s, err := engine.Open(t.Context(), File(path), engine.Config{Lease: long})
			require.NoError(t, err)
			l := openLane(t, s.(*store))
			l.apply(put("k/a", 0, []byte("1")))
			require.NoError(t, mishap(path, spare))

			_, beat := s.Beat(t.Context(), engine.Beat{Holder: 1, Lease: long})
			_, load := s.Load(t.Context(), []engine.Query{{Key: "k/a"}})
			_, census := s.Census(t.Context())
			errs := []error{l.try(put("k/a", 1, []byte("2"))), beat, load, census}
			for _, o := range []engine.TxOptions{{}, {ReadOnly: true}, {Autocommit: true}} {
				tx, err := s.Begin(t.Context(), o)
				if errs = append(errs, err); err == nil {
					_ = tx.Rollback()
				}
			}
			for i, err := range append(errs, s.Close()) {
				assert.ErrorIs(t, err, fault.Unavailable, i)
				assert.ErrorContains(t, err, "deleted, moved or replaced", i)
			}
		})
	}
}

func TestACommitIsInDoubtIfItsFileWentMeanwhile(t *testing.T) {
	path := tempPath(t)
	s := open(t, path, long)
	l := openLane(t, s)
	run(t, s, `CREATE TABLE ledger (entry)`)

	tx := begin(t, s, engine.TxOptions{}, `INSERT INTO ledger VALUES (1)`)
	require.NoError(t, os.Rename(path, path+".old"))
	_, err := tx.Commit(t.Context(), l.batch())
	assert.ErrorIs(t, err, fault.OutcomeUnknown)
	assert.ErrorContains(t, err, "deleted, moved or replaced")
	require.NoError(t, os.Rename(path+".old", path))
	committed, _, err := s.Resolve(t.Context(), l.id, l.seq)
	require.NoError(t, err)
	assert.True(t, committed)

	tx = begin(t, s, engine.TxOptions{Autocommit: true})
	require.NoError(t, os.Rename(path, path+".old"))
	_, err = tx.ExecContext(t.Context(), `INSERT INTO ledger VALUES (2)`)
	assert.ErrorIs(t, err, fault.OutcomeUnknown)
	require.NoError(t, os.Rename(path+".old", path))
}

func TestASessionWaitsForItsFileToBePutBack(t *testing.T) {
	type player struct{ Gold int }
	path := tempPath(t)
	s, err := custody.Open(t.Context(), File(path), custody.Options{
		Retry: custody.RetryPolicy{MaxAttempts: 2}, Logger: slog.New(slog.DiscardHandler),
	})
	require.NoError(t, err)
	players, err := custody.NewKind(s, "player", custody.KindOptions[player]{})
	require.NoError(t, err)
	_, err = players.Create(t.Context(), "ada", player{})
	require.NoError(t, err)
	ada, err := players.Claim(t.Context(), "ada")
	require.NoError(t, err)
	require.NoError(t, ada.Update(t.Context(), func(p *player) error { p.Gold = 5; return nil }))

	require.NoError(t, os.Rename(path, path+".old"))
	assert.ErrorContains(t, s.Health(t.Context()), path)
	brief, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	assert.Error(t, ada.Save(brief))

	require.NoError(t, os.Rename(path+".old", path))
	require.NoError(t, ada.Save(t.Context()))
	stored, err := players.Get(t.Context(), "ada")
	require.NoError(t, err)
	assert.Equal(t, 5, stored.Value.Gold)
	assert.NoError(t, s.Close())
}

func TestAMovedFileTakesItsCommitsAlongAndSparesItsSuccessor(t *testing.T) {
	path, spare := tempPath(t), tempPath(t)
	successor := open(t, spare, long)
	openLane(t, successor).apply(put("k/b", 0, []byte("1")))
	require.NoError(t, successor.Close())
	s, err := engine.Open(t.Context(), File(path), engine.Config{Lease: long})
	require.NoError(t, err)
	openLane(t, s.(*store)).apply(put("k/a", 0, []byte("1")))

	require.NoError(t, os.Rename(path, path+".old"))
	for range 2 { // first with nothing at the path
		_, err = engine.Open(t.Context(), File(path), engine.Config{Lease: long})
		assert.ErrorIs(t, err, fault.Config)
		assert.ErrorContains(t, err, "stop it first")
		_ = os.Rename(spare, path)
	}
	assert.Error(t, s.Close())

	assert.EqualValues(t, 1, version(t, open(t, path+".old", long), "k/a"))
	successor = open(t, path, long)
	assert.EqualValues(t, 0, version(t, successor, "k/a"))
	assert.EqualValues(t, 1, version(t, successor, "k/b"))
}

func TestAStoreWhoseFilesWereAllDeletedLeavesANewOneAlone(t *testing.T) {
	path := tempPath(t)
	old, err := engine.Open(t.Context(), File(path), engine.Config{Lease: long})
	require.NoError(t, err)
	for _, suffix := range []string{"", "-wal", "-shm", "-queue"} {
		require.NoError(t, os.Remove(path+suffix))
	}
	openLane(t, open(t, path, long)).apply(put("k/a", 0, []byte("1")))
	assert.Error(t, old.Close())
	assert.EqualValues(t, 1, version(t, open(t, path, long), "k/a"))
}

func TestALinkThatPointsElsewhereIsAMove(t *testing.T) {
	first, second, link := tempPath(t), tempPath(t), tempPath(t)
	require.NoError(t, open(t, first, long).Close())
	require.NoError(t, open(t, second, long).Close())
	point := func(to string) {
		_ = os.Remove(link)
		require.NoError(t, os.Symlink(to, link))
	}
	point(first)
	l := openLane(t, open(t, link, long))
	point(second)
	assert.ErrorIs(t, l.try(put("k/a", 0, []byte("1"))), fault.Unavailable)
	point(first)
	l.apply(put("k/a", 0, []byte("1")))
}

func TestEveryFileHasTheModeOfTheDatabase(t *testing.T) {
	for _, mode := range []os.FileMode{0o600, 0o660} {
		path, backup := filepath.Join(t.TempDir(), "my game+1.db"), tempPath(t)
		modes := func(want os.FileMode, suffixes ...string) {
			t.Helper()
			for _, suffix := range suffixes {
				info, err := os.Stat(path + suffix)
				require.NoError(t, err)
				assert.Equal(t, want, info.Mode().Perm(), suffix)
			}
		}
		require.NoError(t, open(t, path, long).Close())
		require.NoError(t, os.Chmod(path, mode))

		c, err := dial(t.Context(), location(path), readWrite)
		require.NoError(t, err)
		require.NoError(t, c.Exec(`CREATE TABLE guilds (name)`))
		modes(mode, "-wal")
		require.NoError(t, Backup(t.Context(), path, backup))
		modes(mode, "-shm")
		require.NoError(t, c.close())
		info, err := os.Stat(backup)
		require.NoError(t, err)
		assert.Equal(t, mode, info.Mode().Perm())

		s := open(t, path, long)
		modes(mode, "", "-wal", "-shm", "-queue")
		require.NoError(t, os.Chmod(path, 0o640))
		openLane(t, s)
		modes(0o640, "", "-wal", "-shm", "-queue")
	}
}
