package sqlite

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"

	"github.com/custody/custody/internal/fault"
)

// The places in SQLite's header that tell an open database from what was written over it.
const (
	fixedBytes = 20 // the signature, the page size and the journal mode, none of which can change while the file is open
	cookieAt   = 40 // the schema cookie, which only rises, and starts again in a backup
)

// header notices a database that was written over in place, which leaves the file's identity as it was.
type header struct {
	mu          sync.Mutex
	seen        fs.FileInfo // the file when start was read
	start       [cookieAt + 4]byte
	overwritten bool
}

// check fails for good once the file has had a header that SQLite cannot have written. It reads only a file that has changed.
func (h *header) check(name string, info fs.FileInfo) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.overwritten && (h.seen == nil || h.seen.Size() != info.Size() || !h.seen.ModTime().Equal(info.ModTime())) {
		if err := h.read(name, info); err != nil {
			return fault.Wrap(fault.Unavailable, err, "cannot read the SQLite file")
		}
	}
	if h.overwritten {
		return fault.New(fault.Unavailable,
			"%s was overwritten while the store was open; stop every process that uses the store, and restore a backup to a new path", name)
	}
	return nil
}

func (h *header) read(name string, info fs.FileInfo) error {
	// The driver's locks belong to its own descriptors, so closing this one releases none.
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if opened, err := file.Stat(); err != nil || fileNumber(opened) != fileNumber(info) {
		return err // a file that has just been replaced may still be put back
	}
	before := h.start
	var start [len(before)]byte
	if _, err := file.ReadAt(start[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	h.overwritten = h.seen != nil && (!bytes.Equal(start[:fixedBytes], before[:fixedBytes]) ||
		binary.BigEndian.Uint32(start[cookieAt:]) < binary.BigEndian.Uint32(before[cookieAt:]))
	h.seen, h.start = info, start
	return nil
}
