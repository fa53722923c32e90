package sqlite

import (
	"context"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/ncruces/go-sqlite3"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

// location is the absolute path of a database file.
type location string

// locate checks what SQLite would report only as "unable to open database file".
func locate(path string, mustExist bool) (location, error) {
	switch path {
	case "":
		return "", fault.New(fault.Config, "the path of the SQLite file is empty")
	case ":memory:":
		return "", fault.New(fault.Config, "a store cannot live in :memory:; give the path of a file, or use package custodytest in tests")
	}
	abs, err := filepath.Abs(path)
	if err != nil {
		return "", fault.Wrap(fault.Config, err, "cannot resolve the path %q", path)
	}
	info, err := os.Stat(abs)
	switch {
	case err == nil && !info.Mode().IsRegular():
		return "", fault.New(fault.Config, "%s is a folder or a device, not a file", abs)
	case errors.Is(err, fs.ErrNotExist):
		if _, err := os.Stat(filepath.Dir(abs)); err != nil {
			return "", fault.New(fault.Config, "the folder %s does not exist", filepath.Dir(abs))
		}
		if mustExist {
			return "", fault.New(fault.Config, "the file %s does not exist", abs)
		}
	case err != nil:
		return "", fault.Wrap(fault.Config, err, "cannot use the path %q", path)
	}
	return location(abs), nil
}

// access is how a connection opens its file, as the query of a URI.
type access string

const (
	readOnly  access = "mode=ro"
	readWrite access = "mode=rw"
	create    access = "mode=rwc"
	immutable access = "mode=ro&immutable=1" // takes no lock, and neither reads nor makes a log
)

func (at location) uri(a access) string {
	path := url.URL{Path: filepath.ToSlash(string(at))}
	uri := "file:" + path.EscapedPath() + "?" + string(a)
	if a == create {
		return uri
	}
	// The driver gives a log the permissions of this file. SQLite does not read a plus as a space.
	return uri + "&modeof=" + strings.ReplaceAll(url.QueryEscape(string(at)), "+", "%20")
}

// refusal explains why the file could not be opened.
func (at location) refusal(ctx context.Context, err error) error {
	switch {
	case errors.Is(err, sqlite3.NOTADB):
		return fault.Wrap(fault.Config, err, "%s is not a SQLite database", at)
	case errors.Is(err, sqlite3.CANTOPEN), errors.Is(err, sqlite3.READONLY), errors.Is(err, fs.ErrPermission):
		return fault.Wrap(fault.Config, err, "cannot open %s; the file and its folder must be writable", at)
	}
	return failure(ctx, err)
}

// prepare leaves the file in WAL mode and in this build's format. It changes no file that it refuses.
func prepare(ctx context.Context, at location, config engine.Config) error {
	mode := create
	if _, err := os.Stat(string(at)); err == nil || config.Existing {
		mode = readWrite
	}
	c, err := dial(ctx, at, mode)
	if err != nil {
		return err
	}
	defer c.close()
	c.SetInterrupt(ctx)

	format, err := c.format()
	if err != nil {
		return err
	}
	c.shareAccess()
	outdated, err := config.NeedsMigration(string(at), format)
	if err != nil {
		return err
	}

	// A save costs about what the pages that it touches weigh, so a new file gets small ones.
	// SQLite does not wait for the lock that a change of journal needs, since waiting could deadlock.
	_, err = backoff.Retry(ctx, func() (struct{}, error) {
		err := c.Exec(`PRAGMA page_size=2048; PRAGMA journal_mode=WAL`)
		if err != nil && !errors.Is(err, sqlite3.BUSY) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(5*time.Millisecond)), backoff.WithMaxElapsedTime(busyTimeout))
	if err != nil || !outdated {
		return err
	}
	return migrate(ctx, at)
}

// format returns the stored format, or 0 if the file holds no store.
func (c *conn) format() (format int64, err error) {
	found, err := c.query(`SELECT 1 FROM sqlite_schema WHERE name = 'custody_migrations'`).row(nil)
	if found {
		_, err = c.query(`SELECT max(version_id) FROM custody_migrations`).row(func(s *sqlite3.Stmt) {
			format = s.ColumnInt64(0)
		})
	}
	return format, err
}
