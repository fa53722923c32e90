package sqlite

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

// Restore makes the store at path a copy of a backup, which it verifies first. It refuses while a process has that store open.
//
// It deletes nothing. A database at path, and any log left there, move to a new folder beside it, whose path Restore
// returns, also with an error. That is "" if there was nothing to move.
func Restore(ctx context.Context, backup, path string) (replaced string, err error) {
	replaced, err = restore(ctx, backup, path)
	return replaced, fault.During(err, "Restore", "", "")
}

func restore(ctx context.Context, backup, path string) (replaced string, err error) {
	from, err := locate(backup, true)
	if err != nil {
		return "", err
	}
	if real, err := filepath.EvalSymlinks(path); err == nil && path != "" {
		path = real
	}
	to, err := locate(path, false)
	if err != nil {
		return "", err
	}
	source, _ := os.Stat(string(from))
	old, missing := os.Stat(string(to))
	if os.SameFile(source, old) {
		return "", fault.New(fault.Config, "%s is the store itself; name the backup", from)
	}
	if err := from.checkUsers(); err != nil {
		return "", err
	}
	folder, err := os.MkdirTemp(filepath.Dir(string(to)), ".custody-restore-")
	if err != nil {
		return "", fault.Wrap(fault.Config, err, "cannot write beside %s", to)
	}
	defer os.RemoveAll(folder)
	draft := location(filepath.Join(folder, "copy"))
	if err = copyBackup(ctx, from, draft); err == nil {
		err = draft.verify(ctx, from)
	}
	if errors.Is(err, sqlite3.CORRUPT) {
		return "", damagedBackup(from, err.Error())
	} else if err != nil {
		return "", from.refusal(ctx, err)
	}
	if err := to.checkClosed(ctx); err != nil {
		return "", err
	}
	if replaced, err = to.setAside(); err != nil {
		return replaced, fault.Wrap(fault.Unavailable, err, "cannot move %s aside", to)
	}
	like := from
	if missing == nil {
		like = location(filepath.Join(replaced, filepath.Base(string(to))))
	}
	if err := publish(like, draft, to); err != nil {
		return replaced, fault.Wrap(fault.Unavailable, err, "cannot write %s", to)
	}
	if missing != nil { // a backup is often kept read-only
		err = os.Chmod(string(to), source.Mode().Perm()|0o200)
	}
	return replaced, err
}

// copyBackup needs only to read a backup, unless it has a log, as a store's own file may.
func copyBackup(ctx context.Context, from, to location) error {
	real, err := filepath.EvalSymlinks(string(from))
	if err != nil {
		return err
	}
	for _, suffix := range []string{logSuffix, "-journal"} {
		if _, err := os.Lstat(real + suffix); err == nil {
			return copyPages(ctx, from, readWrite, to)
		}
	}
	if err := copyPages(ctx, from, immutable, to); err != nil {
		return err
	}
	// SQLite fills a short last page with zeros, which its own check cannot tell from data.
	source, err := os.Stat(real)
	if err != nil {
		return err
	}
	copied, err := os.Stat(string(to))
	if err == nil && source.Size() > 0 && source.Size() < copied.Size() {
		return damagedBackup(from, "it was cut short")
	}
	return err
}

func damagedBackup(at location, finding string) error {
	return fault.New(fault.Invalid, "%s is damaged, so nothing was restored: %.200s", at, finding)
}

// verify refuses a copy of a backup that is damaged, or holds no store that this build can open.
func (at location) verify(ctx context.Context, backup location) error {
	c, err := dial(ctx, at, readWrite)
	if err != nil {
		return err
	}
	defer c.close()
	return c.view(ctx, func(c *conn) error {
		var finding string
		_, err := c.query(`PRAGMA integrity_check(1)`).row(func(s *sqlite3.Stmt) { finding = s.ColumnText(0) })
		if errors.Is(err, sqlite3.CORRUPT) {
			finding = err.Error()
		} else if err != nil {
			return err
		}
		if finding != "ok" {
			return damagedBackup(backup, finding)
		}
		format, err := c.format()
		if err == nil {
			_, err = engine.Config{Existing: true, ReadOnly: true}.NeedsMigration(string(backup), format)
		}
		return err
	})
}

// checkClosed refuses a database that any process has open. It changes nothing in one, and passes one that is damaged.
func (at location) checkClosed(ctx context.Context) error {
	if err := at.checkUsers(); err != nil {
		return err
	}
	if info, err := os.Stat(string(at)); err != nil || info.Size() == 0 {
		return nil //nolint:nilerr // there is no database, and opening an empty file would delete its log
	}
	c, err := dial(ctx, at, readWrite)
	if err == nil {
		defer c.close()
		_, err = c.Config(sqlite3.DBCONFIG_NO_CKPT_ON_CLOSE, true)
	}
	if err == nil {
		err = c.Exec(`PRAGMA busy_timeout=0; PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK`)
	}
	switch {
	case errors.Is(err, sqlite3.BUSY):
		return fault.New(fault.Held, "%s is open in a process, so nothing was restored; stop every game server and custody serve first", at)
	case err == nil, errors.Is(err, sqlite3.NOTADB), errors.Is(err, sqlite3.CORRUPT):
		return nil
	}
	return at.refusal(ctx, err)
}

// setAside moves the database and its logs to a new folder. The database goes first, so that it never opens without its log.
func (at location) setAside() (folder string, err error) {
	for _, suffix := range []string{"", logSuffix, "-journal", indexSuffix} {
		name := string(at) + suffix
		if _, err := os.Lstat(name); err != nil {
			continue
		}
		if folder == "" {
			pattern := filepath.Base(string(at)) + ".replaced-" + time.Now().Format(time.DateOnly) + "-"
			if folder, err = os.MkdirTemp(filepath.Dir(name), pattern); err != nil {
				return "", err
			}
		}
		if err := os.Rename(name, filepath.Join(folder, filepath.Base(name))); err != nil {
			return folder, err
		}
	}
	return folder, nil
}
