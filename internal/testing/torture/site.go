package torture

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/testing/testbed/pgserver"
	"github.com/custody/custody/postgres"
	"github.com/custody/custody/sqlite"
)

// site is the database of a run.
type site struct {
	address string // a path or a URL
	faults  []Fault
	closers []func() error

	// Only the faults, which come one at a time, change these during a round.
	server, standby *pgserver.Server
	cuts            []span // when the standby may have lacked what the primary showed
}

func isURL(address string) bool { return strings.Contains(address, "://") }

func database(address string) custody.Database {
	if isURL(address) {
		return postgres.URL(address)
	}
	return sqlite.File(address)
}

func openSite(ctx context.Context, c Config) (*site, error) {
	s := &site{address: c.URL, faults: slices.Clone(c.Faults)}
	var err error
	switch {
	case c.URL != "" && c.Engine == Postgres:
		err = checkLoopback(c.URL)
	case c.URL != "":
		err = fmt.Errorf("a URL cannot be used with the engine %q", c.Engine)
	case c.Engine == SQLite:
		err = s.makeFile()
	case c.Engine == Postgres || c.Engine == PgBouncer || c.Engine == Standby:
		err = s.startServer(ctx, c)
	default:
		err = fmt.Errorf("there is no engine %q; choose %s, %s, %s or %s", c.Engine, SQLite, Postgres, PgBouncer, Standby)
	}
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

// checkLoopback refuses a URL through which the harness, or its proxies, could reach another machine.
func checkLoopback(address string) error {
	parsed, err := url.Parse(address)
	config, configErr := pgconn.ParseConfig(address)
	if err != nil || configErr != nil || !isURL(address) {
		return errors.New("the URL is not a PostgreSQL URL")
	}
	hosts := []string{parsed.Hostname(), config.Host}
	for _, fallback := range config.Fallbacks {
		hosts = append(hosts, fallback.Host)
	}
	for _, host := range hosts {
		if ip, _ := netip.ParseAddr(host); !ip.IsLoopback() {
			return fmt.Errorf("the host %q is not a loopback address", host)
		}
	}
	return nil
}

func (s *site) makeFile() error {
	dir, err := os.MkdirTemp("", "custody-torture-")
	if err == nil {
		s.address = filepath.Join(dir, "game.db")
		s.closers = append(s.closers, func() error { return os.RemoveAll(dir) })
	}
	return err
}

func (s *site) startServer(ctx context.Context, c Config) error {
	// A small log keeps recovery short, so that more of the run is spent working.
	server, err := pgserver.Start(ctx, pgserver.Config{Settings: map[string]string{"max_connections": "400", "max_wal_size": "64MB"}})
	if err != nil {
		return err
	}
	s.server, s.closers = server, append(s.closers, server.Close)
	s.faults = append(s.faults,
		Fault{"crash PostgreSQL", func(ctx context.Context, _ *rand.Rand) error { return s.server.Restart(ctx) }},
		Fault{"terminate backends", func(ctx context.Context, _ *rand.Rand) error {
			_, err := s.server.TerminateBackends(ctx)
			return err
		}})
	if s.address, err = server.NewDatabase(ctx); err != nil || c.Engine == Postgres {
		return err
	}
	if c.Engine == Standby {
		return s.addStandby(ctx, c)
	}
	pooler, err := server.StartPgBouncer(ctx)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, pooler.Close, pooler.KeepUp(c.Log))
	s.faults = append(s.faults, Fault{"crash PgBouncer", func(context.Context, *rand.Rand) error {
		pooler.Kill()
		return nil
	}})
	s.address, err = pooler.Rewrite(s.address)
	return err
}

func (s *site) close() (err error) {
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	return err
}
