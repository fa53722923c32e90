package pgserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

const bouncerConf = `[databases]
* = host=%[1]s port=%[2]d

[pgbouncer]
listen_addr = %[1]s
listen_port = %[3]d
unix_socket_dir =
auth_type = md5
auth_file = users
pool_mode = transaction
max_client_conn = 5000
server_login_retry = 1
; Rotating the server connections exposes any reliance on session state.
server_round_robin = 1
`

// PgBouncer is a pooler in transaction mode in front of all the databases of
// one server.
type PgBouncer struct {
	endpoint
	dir     *workdir
	program string
	proc    atomic.Pointer[process]
	killed  atomic.Bool
}

// StartPgBouncer starts a pooler for s. ctx bounds only the start. The error is
// [ErrMissing] if PgBouncer is not installed.
func (s *Server) StartPgBouncer(ctx context.Context) (*PgBouncer, error) {
	program, err := findPgBouncer()
	if err != nil {
		return nil, err
	}
	dir, err := newWorkdir()
	if err != nil {
		return nil, err
	}
	b := &PgBouncer{endpoint: endpoint{password: s.password}, dir: dir, program: program}
	b.port, err = onFreePort(func(port int) error {
		err := errors.Join(
			dir.write("users", fmt.Sprintf("%q %q\n", superuser, s.password)),
			dir.write("pgbouncer.ini", fmt.Sprintf(bouncerConf, loopback, s.port, port)))
		if err == nil {
			err = b.start(ctx)
		}
		return err
	})
	if err != nil {
		return nil, errors.Join(err, dir.remove())
	}
	return b, nil
}

func (b *PgBouncer) start(ctx context.Context) error {
	p, err := b.dir.start(ctx, "process up", b.program, "pgbouncer.ini")
	if err == nil {
		b.proc.Store(p)
	}
	return err
}

// KeepUp starts the pooler again whenever it exits, until stop is called. Version 1.18 can exit by itself while
// queries are being canceled, so the end of its log then goes to report.
func (b *PgBouncer) KeepUp(report io.Writer) (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	var restarts errgroup.Group
	restarts.Go(func() error {
		for {
			select {
			case <-ctx.Done():
				return nil
			case <-b.proc.Load().done:
			}
			if !b.killed.Swap(false) {
				log, err := os.ReadFile(b.dir.join(logFile))
				fmt.Fprintf(report, "PgBouncer exited: %v\n%s", errors.Join(b.proc.Load().err, err), log[max(len(log)-1000, 0):])
			}
			if err := b.start(ctx); err != nil && ctx.Err() == nil {
				return err
			}
		}
	})
	return func() error {
		cancel()
		return restarts.Wait()
	}
}

// Kill ends the pooler abruptly.
func (b *PgBouncer) Kill() {
	b.killed.Store(true)
	b.proc.Load().kill()
}

// Rewrite turns a URL from [Server.NewDatabase] into one that goes through b.
func (b *PgBouncer) Rewrite(dbURL string) (string, error) {
	u, err := url.Parse(dbURL)
	if err != nil {
		return "", err
	}
	return b.URL(strings.TrimPrefix(u.Path, "/")), nil
}

// Close stops the pooler. It may be called more than once.
func (b *PgBouncer) Close() error {
	b.Kill()
	return b.dir.remove()
}
