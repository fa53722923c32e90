package pgserver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Goroutine names the function that waits for each running program, for
// goleak.IgnoreAnyFunction.
const Goroutine = "github.com/custody/custody/internal/testing/testbed/pgserver.supervise"

const (
	loopback = "127.0.0.1"
	logFile  = "log"
)

// workdir is a temporary directory, in which programs run as its owner.
type workdir struct {
	path  string
	owner *account // nil for the current user
}

type account struct{ uid, gid int }

func newWorkdir() (*workdir, error) {
	path, err := os.MkdirTemp("", "custody-pg-")
	if err != nil {
		return nil, err
	}
	d := &workdir{path: path}
	if d.owner, err = unprivileged(); err == nil {
		err = d.own(path)
	}
	if err != nil {
		return nil, errors.Join(err, d.remove())
	}
	return d, nil
}

func (d *workdir) join(name string) string { return filepath.Join(d.path, name) }

func (d *workdir) remove() error { return os.RemoveAll(d.path) }

func (d *workdir) own(path string) error {
	if d.owner == nil {
		return nil
	}
	return os.Chown(path, d.owner.uid, d.owner.gid)
}

func (d *workdir) write(name, text string) error {
	if err := os.WriteFile(d.join(name), []byte(text), 0o600); err != nil {
		return err
	}
	return d.own(d.join(name))
}

func (d *workdir) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = d.path
	// PG* variables describe the developer's own server, and readiness is read
	// from messages in English.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PG") })
	cmd.Env = append(cmd.Env, "LC_ALL=C")
	cmd.SysProcAttr = procAttr(d.owner)
	return cmd
}

// run runs a program to its end.
func (d *workdir) run(ctx context.Context, program string, args ...string) error {
	var output bytes.Buffer
	cmd := d.command(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	p, err := spawn(cmd)
	if err != nil {
		return err
	}
	<-p.done
	if p.err != nil {
		return fmt.Errorf("%s: %w\n%s", program, errors.Join(p.err, ctx.Err()), &output)
	}
	return nil
}

// start starts a daemon and waits until it logs ready. Connecting would be no
// proof, since another program may have taken the port.
func (d *workdir) start(ctx context.Context, ready, program string, args ...string) (*process, error) {
	log, err := os.OpenFile(d.join(logFile), os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	offset, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	cmd := d.command(context.WithoutCancel(ctx), program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	p, err := spawn(cmd)
	if err != nil {
		return nil, err
	}
	var output []byte
	err = poll(ctx, func() (ok bool, err error) {
		exited := p.exited()
		output, err = io.ReadAll(io.NewSectionReader(log, offset, 1<<20))
		if exited {
			return false, errors.Join(errors.New("exited"), p.err)
		}
		return bytes.Contains(output, []byte(ready)), err
	})
	if err != nil {
		p.kill()
		return nil, fmt.Errorf("%s did not start: %w\n%s", program, err, output)
	}
	return p, nil
}

type process struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error // set before done closes
}

func spawn(cmd *exec.Cmd) (*process, error) {
	p := &process{cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go supervise(p, started)
	return p, <-started
}

func supervise(p *process, started chan<- error) {
	// Linux signals the child when the thread that forked it ends, so that
	// thread has to outlive the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(p.done)
	err := p.cmd.Start()
	started <- err
	if err == nil {
		p.err = p.cmd.Wait()
	}
}

func (p *process) exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has exited
	<-p.done
}

// onFreePort calls start with a free port, and again with another if it lost
// a race for the first. The ports lie below the ephemeral range, so that no
// outgoing connection takes one while its server is down.
func onFreePort(start func(port int) error) (port int, err error) {
	for range 20 {
		port = 15000 + rand.IntN(17000)
		if err = checkPort(port); err != nil {
			continue
		}
		if err = start(port); err == nil || !strings.Contains(err.Error(), "Address already in use") {
			break
		}
	}
	return port, err
}

func checkPort(port int) error {
	listener, err := net.Listen("tcp", loopback+":"+strconv.Itoa(port))
	if err != nil {
		return err
	}
	return listener.Close()
}

func poll(ctx context.Context, check func() (bool, error)) error {
	for {
		if ok, err := check(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
}
