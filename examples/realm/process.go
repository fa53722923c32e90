package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"os"
	"os/exec"
	"os/signal"
	"sync/atomic"
	"syscall"
)

// A zone runs as a copy of this program, which these variables tell what to be.
const (
	zoneVariable   = "REALM_ZONE"
	fileVariable   = "REALM_FILE"
	urlVariable    = "REALM_URL"
	schemaVariable = "REALM_SCHEMA"
)

// pipes are a zone's standard input and output, which stand in for a network.
type pipes struct {
	io.Reader
	io.WriteCloser
}

// serve is the whole life of a zone's process. It ends when its input does, so it cannot outlive the parent.
func serve(name string) error {
	signal.Ignore(os.Interrupt, syscall.SIGPIPE) // Ctrl-C is the parent's to handle
	db := database{file: os.Getenv(fileVariable), url: os.Getenv(urlVariable), schema: os.Getenv(schemaVariable)}
	return db.use(context.Background(), name, func(w *world) error {
		server := rpc.NewServer()
		if err := server.RegisterName("Zone", &zone{world: w, name: name}); err != nil {
			return err
		}
		server.ServeConn(pipes{os.Stdin, os.Stdout})
		return nil
	})
}

// process is the parent's handle on a zone. Calls may come from any goroutine; the rest from one.
type process struct {
	name   string
	db     database
	cmd    *exec.Cmd // nil while it is not running
	client atomic.Pointer[rpc.Client]
}

// start runs the zone, which is killed if ctx ends.
func (p *process) start(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = append(os.Environ(),
		zoneVariable+"="+p.name, fileVariable+"="+p.db.file, urlVariable+"="+p.db.url, schemaVariable+"="+p.db.schema)
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	p.cmd = cmd
	p.client.Store(rpc.NewClient(pipes{out, in}))
	return nil
}

// call sends a request. A zone that is down, or dies before it answers, counts as having dropped it.
func (p *process) call(r Request) (reply Reply, err error) {
	err = p.client.Load().Call("Zone.Do", r, &reply)
	if _, answered := errors.AsType[rpc.ServerError](err); answered {
		return Reply{}, fmt.Errorf("%s: %s by %s: %w", p.name, r.Action, r.Player, err)
	}
	if err != nil {
		return Reply{Outcome: dropped}, nil
	}
	return reply, nil
}

// kill ends the zone with no chance to save anything.
func (p *process) kill() error {
	err := p.cmd.Process.Kill()
	_ = p.stop() // it can only say that the process was killed
	return err
}

// stop lets the zone save and release its players, and waits for it to exit.
func (p *process) stop() error {
	if p.cmd == nil {
		return nil
	}
	_ = p.client.Load().Close()
	err := p.cmd.Wait()
	if p.cmd = nil; err != nil {
		return fmt.Errorf("%s: %w", p.name, err)
	}
	return nil
}
