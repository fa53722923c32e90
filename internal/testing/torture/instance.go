package torture

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
)

const instances = 2

// BuildServer builds the custody command in dir, for Config.Serve. It must run within the module.
func BuildServer(ctx context.Context, dir string) (path string, err error) {
	path = filepath.Join(dir, "custody")
	if out, err := exec.CommandContext(ctx, "go", "build", "-o", path, "github.com/custody/custody/cmd/custody").CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the server: %w\n%s", err, out)
	}
	return path, nil
}

// instance is a place for one process of custody serve at a time. The harness keeps its port open and relays to
// the process, so that no other program can get the port while the process is dead.
type instance struct {
	*round
	link
	r    *rand.Rand
	door *relay
	kill func()
}

func (r *round) startInstances() error {
	for range instances {
		l, err := r.newLink()
		if err != nil {
			return err
		}
		door, err := startRelay()
		if err != nil {
			return err
		}
		in := &instance{round: r, link: l, r: r.stream(), door: door, kill: func() {}}
		r.instances, r.closers = append(r.instances, in), append(r.closers, func() { _ = door.Close(); in.kill() })
		if err := in.start(); err != nil {
			return err
		}
	}
	return nil
}

func (in *instance) start() error {
	cmd := exec.Command(in.Serve, "serve", "--json", "--listen", "127.0.0.1:0", "--log-level", "warn")
	cmd.Env = []string{"CUSTODY_DB=" + in.url}
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	out, err := cmd.StdoutPipe()
	exited := make(chan struct{})
	if err == nil {
		err = launch(cmd, exited)
	}
	if err != nil {
		return err
	}
	var serving struct{ URL, Token string }
	if err := json.NewDecoder(out).Decode(&serving); err != nil {
		defer close(exited)
		_ = cmd.Process.Kill() // it has most likely exited
		return fmt.Errorf("custody serve did not start: %w\n%s", errors.Join(err, cmd.Wait()), &complaints)
	}
	if serving.Token != "" { // only the first start on a database shows one
		in.token = serving.Token
	}
	in.door.target.Store(new(strings.TrimPrefix(serving.URL, "http://")))
	go func() {
		defer close(exited)
		// The HTTP server survives a handler's panic.
		if err := cmd.Wait(); in.door.target.Swap(nil) != nil || strings.Contains(complaints.String(), "panic") {
			in.fail(violation("custody serve failed: %v\n%s", err, &complaints))
		}
	}()
	in.kill = func() {
		in.door.target.Store(nil)
		_ = cmd.Process.Kill() // it fails only if the process has exited
		<-exited
	}
	return nil
}

func (in *instance) injections() []injection {
	all := []injection{{"kill -9 custody serve", 5, func(context.Context) (bool, error) {
		in.kill()
		return true, eventually(in.start) // the database may be down just now
	}}}
	if in.proxy != nil {
		all = append(all, in.link.injections(in.r, in.Lease)...)
	}
	return all
}
