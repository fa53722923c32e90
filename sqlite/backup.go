package sqlite

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/custody/custody/internal/fault"
)

// Backup copies the SQLite file at path, the game's tables included, to a new file at destination.
// Processes may go on writing meanwhile: the copy shows one moment, and appears only once it is whole and durable.
// Backup never replaces a file (custody.ErrExists), and never creates the source.
func Backup(ctx context.Context, path, destination string) error {
	return fault.During(backup(ctx, path, destination), "Backup", "", "")
}

func backup(ctx context.Context, path, destination string) error {
	from, err := locate(path, true)
	if err != nil {
		return err
	}
	if err := from.checkUsers(); err != nil {
		return err
	}
	to, err := locate(destination, false)
	if err != nil {
		return err
	}
	// SQLite would replay a leftover log or journal over the copy.
	for _, name := range []location{to, to + logSuffix, to + "-journal"} {
		if _, err := os.Lstat(string(name)); err == nil {
			return fileInTheWay(name)
		}
	}

	folder, err := os.MkdirTemp(filepath.Dir(string(to)), ".custody-backup-")
	if err != nil {
		return fault.Wrap(fault.Config, err, "cannot write beside %s", to)
	}
	defer os.RemoveAll(folder)
	draft := location(filepath.Join(folder, "copy"))
	if err := copyPages(ctx, from, readWrite, draft); err != nil {
		return from.refusal(ctx, err)
	}
	if err := publish(from, draft, to); errors.Is(err, fs.ErrExist) {
		return fileInTheWay(to)
	} else if err != nil {
		return fault.Wrap(fault.Unavailable, err, "cannot write %s", to)
	}
	return nil
}

func fileInTheWay(name location) error {
	return fault.New(fault.Exists, "%s is in the way; a backup never replaces a file", name)
}

func copyPages(ctx context.Context, from location, a access, to location) error {
	const pagesPerStep = 1024
	c, err := dial(ctx, from, a)
	if err != nil {
		return err
	}
	defer c.close()
	// Without an open read, the copy would start again after each write. Closing the connection ends the read.
	c.SetInterrupt(ctx)
	if err := c.Exec(`BEGIN DEFERRED; SELECT count(*) FROM sqlite_schema`); err != nil {
		return err
	}
	c.shareAccess()
	copying, err := c.BackupInit("main", to.uri(create))
	if err != nil {
		return err
	}
	for done := false; !done && err == nil; {
		done, err = copying.Step(pagesPerStep)
	}
	return errors.Join(err, copying.Close())
}

// publish moves the draft, which SQLite has flushed, to a name that nothing else has, with the source's permissions and owner.
func publish(source, draft, to location) error {
	info, err := os.Stat(string(source))
	if err != nil {
		return err
	}
	copyOwner(string(draft), info)
	if err := os.Chmod(string(draft), info.Mode().Perm()); err != nil {
		return err
	}
	// Renaming alone would replace a file that has appeared since the check.
	reserved, err := os.OpenFile(string(to), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(reserved.Close(), os.Rename(string(draft), string(to))); err != nil {
		return errors.Join(err, os.Remove(string(to)))
	}
	if folder, err := os.Open(filepath.Dir(string(to))); err == nil {
		defer folder.Close()
		_ = folder.Sync() // not every system can flush a folder
	}
	return nil
}
