package sqlite

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/windows"
)

// Windows lets nobody delete, move or replace a file that SQLite has open, and files take their access from their folder.

func fileNumber(fs.FileInfo) uint64 { return 0 }
func copyOwner(string, fs.FileInfo) {}
func (*queueFile) sign(identity)    {}
func (location) checkUsers() error  { return nil }

func diskFull(err error) bool { return errors.Is(err, windows.ERROR_DISK_FULL) }
