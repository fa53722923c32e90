//go:build unix

package sqlite

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/custody/custody/internal/fault"
)

func fileNumber(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

// copyOwner gives a file the group and the owner of another, as far as this process may.
func copyOwner(name string, from fs.FileInfo) {
	owner := from.Sys().(*syscall.Stat_t)
	_ = os.Lchown(name, -1, int(owner.Gid))
	_ = os.Lchown(name, int(owner.Uid), -1)
}

func diskFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// sign says in the queue file which files are in use, for as long as it stays open.
func (b *queueFile) sign(id identity) {
	_ = unix.Flock(int(b.file.Fd()), unix.LOCK_SH)
	signature, _ := binary.Append(nil, binary.LittleEndian, id) // it fails only for a type of no fixed size
	_, _ = b.file.WriteAt(signature, signatureAt)
}

// checkUsers refuses a path at which a running store has opened other files than are there at present.
// SQLite finds a log by its name, so two databases would share one, and both would be damaged.
func (at location) checkUsers() error {
	real, err := filepath.EvalSymlinks(string(at))
	if err != nil {
		real = string(at)
	}
	queue, err := os.OpenFile(real+queueSuffix, os.O_RDWR, 0)
	if err != nil {
		return nil //nolint:nilerr // no store has used the path, or opening it will say what is wrong
	}
	defer queue.Close()
	var used identity
	signature := make([]byte, binary.Size(used))
	if err := unix.Flock(int(queue.Fd()), unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
		_, _ = queue.WriteAt(signature, signatureAt) // whoever signed has gone
		return nil
	}
	_ = unix.Flock(int(queue.Fd()), unix.LOCK_SH) // waits for a process that is erasing the signature
	_, _ = queue.ReadAt(signature, signatureAt)
	_, _ = binary.Decode(signature, binary.LittleEndian, &used)
	for i, name := range newOpenFiles(at, real).names {
		if info, err := os.Stat(name); used[i] != 0 && (err != nil || fileNumber(info) != used[i]) {
			return fault.New(fault.Config, "%s was deleted, moved or replaced, and a process still has the old file open; stop it first", name)
		}
	}
	return nil
}
