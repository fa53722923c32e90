// Package driver talks to the small program that stands for a game in each client's language.
// clients/README.md describes its commands.
package driver

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"sync"
	"sync/atomic"

	"github.com/custody/custody/internal/fault"
)

// Thrown is the code of an exception of the driver's own.
const Thrown fault.Code = "thrown"

// Account is the value of an account, a veteran or a parcel.
type Account struct {
	Stamp        int64
	Purse, Stash int64
	Bag, Worn    []int64
}

// Command is one line to a driver.
type Command struct {
	ID int64  `json:"id"`
	Op string `json:"op"`
	In int64  `json:"in,omitzero"`

	URLs       []string `json:"urls,omitzero"`
	Token      string   `json:"token,omitzero"`
	Name       string   `json:"name,omitzero"`
	LeaseMs    int64    `json:"leaseMs,omitzero"`
	AutosaveMs int64    `json:"autosaveMs,omitzero"`
	GraceMs    int64    `json:"graceMs,omitzero"`
	PatienceMs int64    `json:"patienceMs,omitzero"`
	CA         string   `json:"ca,omitzero"`

	Kind     string   `json:"kind,omitzero"`
	Record   string   `json:"record,omitzero"`
	Value    *Account `json:"value,omitzero"`
	Keep     bool     `json:"keep,omitzero"`
	Snapshot int64    `json:"snapshot,omitzero"`
	Wait     bool     `json:"wait,omitzero"`
	Session  int64    `json:"session,omitzero"`
	Stamp    int64    `json:"stamp,omitzero"`
	Sessions []int64  `json:"sessions,omitzero"`
	Key      string   `json:"key,omitzero"`
	Of       int64    `json:"of,omitzero"`
	Letter   string   `json:"letter,omitzero"`
	Amount   int64    `json:"amount,omitzero"`
	Result   int64    `json:"result,omitzero"`
	Code     bool     `json:"code,omitzero"`
	Detach   bool     `json:"detach,omitzero"`
	Field    string   `json:"field,omitzero"`
	JSON     string   `json:"json,omitzero"`
}

// Line is a reply or an event.
type Line struct {
	ID      int64
	Event   string
	Error   fault.Code
	Message string
	Value   *Account
	Values  json.RawMessage
	IDs     []string
	Result  int64
}

// Err returns the line's failure, or nil.
func (l Line) Err() error {
	if l.Error == "" {
		return nil
	}
	return &fault.Error{Code: l.Error, Detail: l.Message}
}

// Driver is a running program.
type Driver struct {
	cmd        *exec.Cmd
	in         io.WriteCloser
	complaints bytes.Buffer
	exited     chan struct{}
	err        error // why it exited
	ids        atomic.Int64
	writing    sync.Mutex

	mu    sync.Mutex
	calls map[int64]*Call
}

// Start runs a program.
func Start(command []string) (*Driver, error) {
	d := &Driver{cmd: exec.Command(command[0], command[1:]...), exited: make(chan struct{}), calls: map[int64]*Call{}}
	d.cmd.Stderr = &d.complaints
	in, inErr := d.cmd.StdinPipe()
	out, outErr := d.cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, d.cmd.Start()); err != nil {
		return nil, err
	}
	d.in = in
	go d.read(out)
	return d, nil
}

// PID returns the ID of the program's process.
func (d *Driver) PID() int { return d.cmd.Process.Pid }

func (d *Driver) read(out io.Reader) {
	defer close(d.exited)
	for lines := json.NewDecoder(out); ; {
		var l Line
		if err := lines.Decode(&l); errors.Is(err, io.EOF) {
			d.err = d.cmd.Wait()
			return
		} else if err != nil {
			d.err = errors.Join(err, d.cmd.Process.Kill(), d.cmd.Wait())
			return
		}
		d.deliver(l)
	}
}

func (d *Driver) deliver(l Line) {
	d.mu.Lock()
	defer d.mu.Unlock()
	c := d.calls[l.ID]
	switch {
	case c == nil:
		return
	case l.Event != "":
		select {
		case c.Events <- l:
		default: // nobody is listening
		}
		c.ended = c.ended || l.Event == "ended"
	default:
		c.reply = l
		close(c.Done)
		c.answered, c.ended = true, c.ended || c.op != "claim" || l.Error != ""
	}
	if c.answered && c.ended {
		delete(d.calls, l.ID)
	}
}

// Stop ends the program's input, and waits for it to exit. The error has whatever it complained of.
func (d *Driver) Stop() error {
	_ = d.in.Close() // it fails only if the program has exited
	<-d.exited
	if d.err != nil {
		return fmt.Errorf("the driver failed: %w\n%s", d.err, &d.complaints)
	}
	return nil
}

// Call is a command that has been sent.
type Call struct {
	ID     int64
	Events chan Line
	Done   chan struct{} // closed once it has its reply

	driver          *Driver
	op              string
	reply           Line
	answered, ended bool
}

// Send starts a command.
func (d *Driver) Send(c Command) *Call {
	c.ID = d.ids.Add(1)
	call := &Call{ID: c.ID, Events: make(chan Line, 256), Done: make(chan struct{}), driver: d, op: c.Op}
	if c.Op != "return" && c.Op != "throw" && !c.Detach {
		d.mu.Lock()
		d.calls[c.ID] = call
		d.mu.Unlock()
	}
	d.writing.Lock()
	defer d.writing.Unlock()
	_ = json.NewEncoder(d.in).Encode(c) // it fails only if the program has exited, which Wait reports
	return call
}

// Do carries out a command.
func (d *Driver) Do(c Command) (Line, error) { return d.Send(c).Wait() }

// Wait returns the call's reply.
func (c *Call) Wait() (Line, error) {
	select {
	case <-c.Done:
		return c.reply, c.reply.Err()
	case <-c.driver.exited:
		return Line{}, fmt.Errorf("the driver exited during %s: %v\n%s", c.op, c.driver.err, &c.driver.complaints)
	}
}

// Running waits until the function of a tx runs, or runs again. It reports false once the tx has ended.
func (c *Call) Running() bool {
	select {
	case <-c.Events:
		return true
	case <-c.Done:
	case <-c.driver.exited:
	}
	return false
}

// Send starts a command inside the function of a tx.
func (c *Call) Send(command Command) *Call {
	command.In = c.ID
	return c.driver.Send(command)
}

// Do carries out a command inside the function of a tx. If the tx fails first, that is the error.
func (c *Call) Do(command Command) (Line, error) {
	inner := c.Send(command)
	select {
	case <-inner.Done:
	case <-c.driver.exited:
	case <-c.Done:
		if _, err := c.Wait(); err != nil {
			return Line{}, err
		}
	}
	return inner.Wait()
}
