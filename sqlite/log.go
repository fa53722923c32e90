package sqlite

import (
	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"
)

// gatheringVFS names the file system of the connection that applies batches. SQLite writes its log with two system
// calls a page, which is most of the work of a batch. This one joins the writes of a commit.
const gatheringVFS = "custody-gather"

func init() { vfs.Register(gatheringVFS, gatherer{vfs.Find("os").(vfs.VFSFilename)}) }

type gatherer struct{ vfs.VFSFilename }

func (g gatherer) OpenFilename(name *vfs.Filename, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	f, flags, err := g.VFSFilename.OpenFilename(name, flags)
	if err == nil && flags&vfs.OPEN_WAL != 0 {
		f = &logFile{File: f}
	}
	return f, flags, err
}

// logFile is a write-ahead log that can hold back adjacent writes until any other use of the file.
type logFile struct {
	vfs.File
	gathering bool
	pending   []byte
	offset    int64 // of pending
}

const gatherBytes = 256 << 10

// commit commits, gathering its writes. That is safe only with synchronous=FULL, where SQLite calls
// Sync before it shows its pages to others or gives up the lock. Whatever a failed commit left behind is dropped.
func (c *conn) commit() error {
	handle, _ := c.FileControl("main", sqlite3.FCNTL_JOURNAL_POINTER)
	if log, ok := handle.(*logFile); ok && !c.lax {
		log.gathering = true
		defer func() { log.gathering, log.pending = false, log.pending[:0] }()
	}
	return c.query(`COMMIT`).exec()
}

func (f *logFile) WriteAt(p []byte, offset int64) (int, error) {
	if !f.gathering {
		return f.File.WriteAt(p, offset)
	}
	if offset != f.offset+int64(len(f.pending)) || len(f.pending) >= gatherBytes {
		if err := f.flush(); err != nil {
			return 0, err
		}
		f.offset = offset
	}
	f.pending = append(f.pending, p...)
	return len(p), nil
}

func (f *logFile) flush() error {
	if len(f.pending) == 0 {
		return nil
	}
	_, err := f.File.WriteAt(f.pending, f.offset)
	f.pending = f.pending[:0]
	return err
}

func (f *logFile) ReadAt(p []byte, offset int64) (int, error) {
	if err := f.flush(); err != nil {
		return 0, err
	}
	return f.File.ReadAt(p, offset)
}

func (f *logFile) Sync(flags vfs.SyncFlag) error {
	if err := f.flush(); err != nil {
		return err
	}
	return f.File.Sync(flags)
}

func (f *logFile) Size() (int64, error) {
	if err := f.flush(); err != nil {
		return 0, err
	}
	return f.File.Size()
}

func (f *logFile) Truncate(size int64) error {
	if err := f.flush(); err != nil {
		return err
	}
	return f.File.Truncate(size)
}
