package sqlite

import (
	"errors"
	"io/fs"
	"os"
	"sync/atomic"

	"github.com/custody/custody/internal/fault"
)

// The suffixes of the files that lie beside a database.
const (
	logSuffix   = "-wal"
	indexSuffix = "-shm"
	queueSuffix = "-queue"
)

// identity tells apart the database, its log and the log's index from other files that take their names.
type identity [3]uint64

// openFiles are those that a store has open. The system lets it go on using them after they have been deleted.
type openFiles struct {
	names  [len(identity{})]string
	opened identity
	real   string        // the database's path with links resolved
	mode   atomic.Uint32 // of the database, as last given to the others
	header header
}

func newOpenFiles(at location, real string) *openFiles {
	return &openFiles{real: real, names: [...]string{string(at), real + logSuffix, real + indexSuffix}}
}

// remember notes which files have the names at present. A connection must have read the database.
func (f *openFiles) remember() error {
	for i, name := range f.names {
		info, err := os.Stat(name)
		if err != nil {
			return err
		}
		f.opened[i] = fileNumber(info)
	}
	return f.check()
}

// check fails unless each file is still at its path, and the database has not been overwritten.
// It also passes on a change of the database's permissions.
func (f *openFiles) check() error {
	for i, name := range f.names {
		info, err := os.Stat(name)
		switch {
		case errors.Is(err, fs.ErrNotExist), err == nil && fileNumber(info) != f.opened[i]:
			return fault.New(fault.Unavailable,
				"%s was deleted, moved or replaced while the store was open; put it back, or stop every process that uses the store", name)
		case err != nil:
			return fault.Wrap(fault.Unavailable, err, "cannot find the SQLite file")
		case i == 0:
			if f.mode.Swap(uint32(info.Mode())) != uint32(info.Mode()) {
				shareAccess(f.real, info)
			}
			if err := f.header.check(name, info); err != nil {
				return err
			}
		}
	}
	return nil
}

// shareAccess corrects the permissions of the index that c's first read may have created.
func (c *conn) shareAccess() {
	path := c.Filename("main").String()
	if info, err := os.Stat(path); err == nil {
		shareAccess(path, info)
	}
}

// shareAccess gives the files beside a database its permissions and owner, where this process may change them.
func shareAccess(path string, database fs.FileInfo) {
	for _, name := range []string{path + logSuffix, path + indexSuffix, path + queueSuffix} {
		if info, err := os.Lstat(name); err == nil && info.Mode().IsRegular() {
			copyOwner(name, database)
			_ = os.Chmod(name, database.Mode().Perm())
		}
	}
}
