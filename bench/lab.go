package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/custody/custody/internal/testing/testbed/faultproxy"
	"github.com/custody/custody/internal/testing/testbed/pgserver"
)

// serverSettings hold for every side. They put off checkpoints, so that none falls in a short row.
var serverSettings = map[string]string{
	"fsync":              "on",
	"synchronous_commit": "on",
	"shared_buffers":     "1GB",
	"max_wal_size":       "8GB",
	"min_wal_size":       "2GB",
	"checkpoint_timeout": "15min",
	"max_connections":    "500",
}

// A lab is the PostgreSQL server and the folder of one run.
type lab struct {
	config
	server *pgserver.Server
	admin  *pgx.Conn
	dir    string
	sites  []*site // those of the row that is running
	made   int
}

// A site is where one side of a row keeps its data: a schema of its own.
type site struct {
	*lab
	schema, url string
	pooled      bool // url leads to PgBouncer
	closers     []func() error
}

func openLab(ctx context.Context, c config) (l *lab, err error) {
	l = &lab{config: c}
	if l.server, err = pgserver.Start(ctx, pgserver.Config{Settings: serverSettings}); err != nil {
		return nil, err
	}
	if l.admin, err = pgx.Connect(ctx, l.server.URL("postgres")); err == nil {
		l.dir, err = os.MkdirTemp("", "custody-bench-")
	}
	if err != nil {
		return nil, errors.Join(err, l.server.Close())
	}
	return l, nil
}

func (l *lab) close() error {
	return errors.Join(l.admin.Close(context.Background()), l.server.Close(), os.RemoveAll(l.dir))
}

func (l *lab) walPosition(ctx context.Context) (bytes int64, err error) {
	err = l.admin.QueryRow(ctx, `SELECT (pg_current_wal_insert_lsn() - '0/0')::int8`).Scan(&bytes)
	return bytes, err
}

func (l *lab) newSite(ctx context.Context) (*site, error) {
	l.made++
	s := &site{lab: l, schema: fmt.Sprint("side", l.made)}
	s.url = l.server.URL("postgres") + "&search_path=" + s.schema
	l.sites = append(l.sites, s)
	_, err := l.admin.Exec(ctx, "CREATE SCHEMA "+s.schema)
	return s, err
}

// clear removes every site, and leaves the next row no dirty pages and nothing to vacuum.
func (l *lab) clear(ctx context.Context) (err error) {
	for _, s := range l.sites {
		for _, closer := range slices.Backward(s.closers) {
			err = errors.Join(err, closer())
		}
		_, failure := l.admin.Exec(ctx, "DROP SCHEMA "+s.schema+" CASCADE")
		err = errors.Join(err, failure)
	}
	l.sites = nil
	_, failure := l.admin.Exec(ctx, "CHECKPOINT")
	return errors.Join(err, failure)
}

func (s *site) onClose(fn func() error) { s.closers = append(s.closers, fn) }

// exec runs statements in the site's schema.
func (s *site) exec(ctx context.Context, statements string) error {
	_, err := s.admin.Exec(ctx, "SET LOCAL search_path = "+s.schema+"; "+statements)
	return err
}

// behindProxy sends whatever connects to the site from now on through a proxy.
func (s *site) behindProxy() (proxy *faultproxy.Proxy, err error) {
	if proxy, s.url, err = faultproxy.StartURL(s.url); err != nil {
		return nil, err
	}
	s.onClose(func() error { proxy.Close(); return nil })
	return proxy, nil
}

// behindPgBouncer does the same with a pooler. That passes on no search_path, so the role gets it for the time being.
func (s *site) behindPgBouncer(ctx context.Context) error {
	bouncer, err := s.server.StartPgBouncer(ctx)
	if err != nil {
		return err
	}
	s.url, s.pooled = bouncer.URL("postgres"), true
	s.onClose(bouncer.Close)
	s.onClose(func() error { return s.exec(context.Background(), "ALTER ROLE CURRENT_USER RESET search_path") })
	return s.exec(ctx, "ALTER ROLE CURRENT_USER SET search_path FROM CURRENT")
}
