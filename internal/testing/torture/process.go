package torture

import (
	"bytes"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync/atomic"
	"time"
)

// process is a worker as the harness sees it.
type process struct {
	number   int64
	cmd      *exec.Cmd
	commands *gob.Encoder
	replies  chan bool
	exited   chan struct{} // closed once all that it logged is in the history
	killed   atomic.Bool
	patience time.Duration // for a reply
	driver   *os.Process   // of a worker in another language; it exits with the worker
}

// spawn starts a worker, and returns once it is playing. If the worker fails, so does the round.
func (r *round) spawn(ctx context.Context, o orders, record func(*entry)) (*process, error) {
	o.Number, o.Round, o.Updates = r.spawned.next(), r.number, r.Updates
	text, err := json.Marshal(o)
	program, programErr := os.Executable()
	if err = errors.Join(err, programErr); err != nil {
		return nil, err
	}
	cmd := exec.Command(program)
	// A race must end the worker before a kill can hide it.
	cmd.Env = append(os.Environ(), workerVariable+"="+string(text), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	p := &process{number: o.Number, cmd: cmd, commands: gob.NewEncoder(in), replies: make(chan bool, 1), exited: make(chan struct{})}
	p.patience = patience + 2*r.Slack
	if err := launch(cmd, p.exited); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.exited)
		readErr := p.read(out, record)
		if err := errors.Join(readErr, cmd.Wait()); complaints.Len() > 0 || readErr != nil || err != nil && !p.killed.Load() {
			r.fail(violation("worker %d failed: %v\n%s", p.number, err, &complaints))
		}
	}()
	if _, err := p.await(ctx); err != nil {
		p.kill()
		return nil, err
	}
	return p, nil
}

// read passes on what the worker logs, until it exits. An entry that a kill cut short was never acted on.
func (p *process) read(out io.Reader, record func(*entry)) error {
	for entries := gob.NewDecoder(batched{out}); ; {
		e := new(entry)
		switch err := entries.Decode(e); {
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			return nil
		case err != nil:
			return errors.Join(err, p.cmd.Process.Kill())
		case e.Name == noteDriver:
			p.driver, _ = os.FindProcess(int(e.Op)) // on Unix it cannot fail
		case e.Name == noteReply:
			p.replies <- e.Outcome == acknowledged
		default:
			record(e)
		}
	}
}

// batched lets a pipe fill between reads, which costs far less than waking for each entry.
type batched struct{ io.Reader }

func (b batched) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if n < len(p) {
		time.Sleep(2 * time.Millisecond)
	}
	return n, err
}

// ask sends a command, and returns whether it had an effect.
func (p *process) ask(ctx context.Context, c command) (bool, error) {
	_ = p.commands.Encode(c) // it fails only if the worker has exited, which await reports
	return p.await(ctx)
}

func (p *process) await(ctx context.Context) (bool, error) {
	select {
	case struck := <-p.replies:
		return struck, nil
	case <-p.exited:
		return false, errExited
	case <-ctx.Done():
		return false, context.Cause(ctx)
	case <-time.After(p.patience):
		// The runtime prints every goroutine on this signal, and the round fails with that.
		_ = p.cmd.Process.Signal(quitSignal)
		<-p.exited
		return false, violation("worker %d hangs", p.number)
	}
}

var errExited = errors.New("the worker has exited")

// close has the worker close its store and exit.
func (p *process) close(ctx context.Context) error {
	if _, err := p.ask(ctx, command{Verb: doClose}); !errors.Is(err, errExited) {
		return err
	}
	return nil
}

// signal signals the worker and then its driver.
func (p *process) signal(s os.Signal) error {
	err := p.cmd.Process.Signal(s)
	if p.driver != nil {
		err = errors.Join(err, p.driver.Signal(s))
	}
	return err
}

func (p *process) kill() {
	p.killed.Store(true)
	_ = p.signal(os.Kill) // it fails only if the worker has exited
	<-p.exited
}
