package pgserver

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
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
max_client_conn = 500
server_login_retry = 1
; Rotating the server connections exposes any reliance on session state.
server_round_robin = 1
`

// PgBouncer is a pooler in transaction mode in front of all the databases of
// one server.
type PgBouncer struct {
	endpoint
	dir  *workdir
	proc *process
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
	b := &PgBouncer{endpoint: endpoint{password: s.password}, dir: dir}
	b.port, err = onFreePort(func(port int) error {
		err := errors.Join(
			dir.write("users", fmt.Sprintf("%q %q\n", superuser, s.password)),
			dir.write("pgbouncer.ini", fmt.Sprintf(bouncerConf, loopback, s.port, port)))
		if err == nil {
			b.proc, err = dir.start(ctx, "process up", program, "pgbouncer.ini")
		}
		return err
	})
	if err != nil {
		return nil, errors.Join(err, dir.remove())
	}
	return b, nil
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
	b.proc.kill()
	return b.dir.remove()
}
