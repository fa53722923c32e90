//go:build unix

package torture

import (
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"
)

var (
	errUnsupported                     error
	stopSignal, contSignal, quitSignal os.Signal = unix.SIGSTOP, unix.SIGCONT, unix.SIGQUIT
)

// now reads a clock that every process shares and that is never set.
func now() int64 {
	var t unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &t); err != nil {
		panic(err)
	}
	return t.Nano()
}

// openDescriptors counts the process's sockets and regular files.
func openDescriptors() (n int) {
	for fd := range 1024 {
		var s unix.Stat_t
		if unix.Fstat(fd, &s) == nil && (s.Mode&unix.S_IFMT == unix.S_IFSOCK || s.Mode&unix.S_IFMT == unix.S_IFREG) {
			n++
		}
	}
	return n
}

var refusedWrites = make(chan os.Signal, 1)

func watchFileLimit() { signal.Notify(refusedWrites, unix.SIGXFSZ) }

// limitFiles makes the kernel refuse, for d, this process's writes past size in any file. It reports whether any was.
func limitFiles(size uint64, d time.Duration) (struck bool, err error) {
	var old unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_FSIZE, &old); err != nil {
		return false, err
	}
	select {
	case <-refusedWrites:
	default:
	}
	if err := unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: old.Max}); err != nil {
		return false, err
	}
	time.Sleep(d)
	return len(refusedWrites) > 0, unix.Setrlimit(unix.RLIMIT_FSIZE, &old)
}
