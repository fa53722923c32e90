package torture

import (
	"os/exec"
	"runtime"
	"syscall"
)

// launch starts a program that dies with the harness. The kernel ties that to the thread that started it,
// so the thread is kept until exited is closed.
func launch(cmd *exec.Cmd, exited <-chan struct{}) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	started := make(chan error)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			<-exited
		}
	}()
	return <-started
}
