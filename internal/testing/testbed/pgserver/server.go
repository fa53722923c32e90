// Package pgserver runs throwaway PostgreSQL servers and PgBouncers from the
// programs installed on this machine.
//
// They listen on loopback only and ask for a random password. Under root they
// run as nobody. On Linux they die with the process that started them.
//
// Each running program keeps one goroutine, in [Goroutine].
package pgserver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
)

const superuser = "postgres"

// Config describes a server. The zero value is a durable one.
type Config struct {
	// Settings are added to postgresql.conf. A standby inherits them.
	Settings map[string]string
}

// Server is a PostgreSQL server with its own data directory. Its methods are
// safe for concurrent use.
type Server struct {
	endpoint
	bin  string
	dir  *workdir
	name atomic.Int64 // numbers databases and standbys

	mu   sync.Mutex
	proc *process
}

// endpoint is where a server or a PgBouncer accepts clients.
type endpoint struct {
	port     int
	password string
}

// Addr returns host:port.
func (e *endpoint) Addr() string { return loopback + ":" + strconv.Itoa(e.port) }

// URL returns the superuser's URL for a database. It always has a query
// string, so further parameters can be appended with "&".
func (e *endpoint) URL(db string) string {
	u := url.URL{
		Scheme:   "postgres",
		User:     url.UserPassword(superuser, e.password),
		Host:     e.Addr(),
		Path:     "/" + db,
		RawQuery: "sslmode=disable",
	}
	return u.String()
}

// Start creates a server and returns once it accepts connections. ctx bounds
// only the start. The error is [ErrMissing] if PostgreSQL is not installed.
func Start(ctx context.Context, cfg Config) (*Server, error) {
	bin, err := findPostgres()
	if err != nil {
		return nil, err
	}
	return create(ctx, bin, rand.Text(), func(s *Server) error { return s.initdb(ctx, cfg) })
}

// create starts a server on the data directory that fill makes.
func create(ctx context.Context, bin, password string, fill func(*Server) error) (*Server, error) {
	dir, err := newWorkdir()
	if err != nil {
		return nil, err
	}
	s := &Server{endpoint: endpoint{password: password}, bin: bin, dir: dir}
	if err = fill(s); err == nil {
		s.port, err = onFreePort(func(port int) error { return s.launch(ctx, port) })
	}
	if err != nil {
		return nil, errors.Join(err, dir.remove())
	}
	return s, nil
}

func (s *Server) initdb(ctx context.Context, cfg Config) error {
	if err := s.dir.write("password", s.password); err != nil {
		return err
	}
	// Tests open thousands of connections, and SCRAM is slow by design.
	args := []string{
		"--pgdata=data", "--username=" + superuser, "--pwfile=password", "--auth=md5",
		"--encoding=UTF8", "--locale=C", "--no-sync",
	}
	// A linguistic collation, as in production, exposes SQL that assumes byte
	// order. Not every build has ICU.
	icu := append(slices.Clone(args), "--locale-provider=icu", "--icu-locale=en-US")
	if s.run(ctx, "initdb", icu...) != nil {
		if err := s.run(ctx, "initdb", args...); err != nil {
			return err
		}
	}
	settings := map[string]string{
		"listen_addresses":        loopback,
		"unix_socket_directories": "",
		"max_connections":         "300",
		// A standby that has lost its primary would otherwise idle for 5 s.
		"wal_retrieve_retry_interval": "100ms",
	}
	maps.Copy(settings, cfg.Settings)
	return s.dir.write("data/postgresql.conf", confText(settings))
}

func confText(settings map[string]string) string {
	escape := strings.NewReplacer(`\`, `\\`, `'`, `''`, "\n", `\n`)
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		fmt.Fprintf(&text, "%s = '%s'\n", name, escape.Replace(settings[name]))
	}
	return text.String()
}

// run runs one of PostgreSQL's programs to its end.
func (s *Server) run(ctx context.Context, program string, args ...string) error {
	return s.dir.run(ctx, filepath.Join(s.bin, program), args...)
}

func (s *Server) launch(ctx context.Context, port int) error {
	proc, err := s.dir.start(ctx, "database system is ready to accept",
		filepath.Join(s.bin, "postgres"), "-D", "data", "-p", strconv.Itoa(port))
	if err == nil {
		s.proc = proc
	}
	return err
}

// Crash stops the server in immediate mode: there is no checkpoint, and the
// next start recovers from the log. It does nothing to a stopped server.
func (s *Server) Crash() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.crash()
}

func (s *Server) crash() error {
	if s.proc.exited() {
		return nil
	}
	err := s.run(context.Background(), "pg_ctl", "stop", "--pgdata=data", "--mode=immediate", "--no-wait")
	if err != nil {
		s.proc.kill()
	}
	<-s.proc.done
	return err
}

// Restart crashes the server if it is running, starts it on the same port, and
// returns once it accepts connections.
func (s *Server) Restart(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.crash(); err != nil {
		return err
	}
	return s.launch(ctx, s.port)
}

// Close stops the server and deletes its data. Standbys and PgBouncers made
// from it must be closed separately. Close may be called more than once.
func (s *Server) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Join(s.crash(), s.dir.remove())
}

// Log returns what the server has logged, over all its restarts.
func (s *Server) Log() (string, error) {
	text, err := os.ReadFile(s.dir.join(logFile))
	return string(text), err
}

// NewDatabase creates an empty database and returns its URL.
func (s *Server) NewDatabase(ctx context.Context) (string, error) {
	// The random part keeps names apart on a promoted standby.
	name := fmt.Sprintf("test_%d_%s", s.name.Add(1), strings.ToLower(rand.Text()[:6]))
	if err := s.exec(ctx, "CREATE DATABASE "+name+" TEMPLATE template0"); err != nil {
		return "", err
	}
	return s.URL(name), nil
}

// DropDatabase deletes the database at a URL from [Server.NewDatabase], and
// disconnects its clients.
func (s *Server) DropDatabase(ctx context.Context, dbURL string) error {
	cfg, err := pgx.ParseConfig(dbURL)
	if err != nil {
		return err
	}
	return s.exec(ctx, "DROP DATABASE "+pgx.Identifier{cfg.Database}.Sanitize()+" WITH (FORCE)")
}

// TerminateBackends tells the backend of every client, in every database, to
// exit. It returns their number without waiting for them to do so.
func (s *Server) TerminateBackends(ctx context.Context) (n int, err error) {
	err = s.admin(ctx, func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, `
			SELECT count(*) FILTER (WHERE pg_terminate_backend(pid)) FROM pg_stat_activity
			WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()`).Scan(&n)
	})
	return n, err
}

func (s *Server) exec(ctx context.Context, statements ...string) error {
	return s.admin(ctx, func(conn *pgx.Conn) error {
		for _, sql := range statements {
			if _, err := conn.Exec(ctx, sql); err != nil {
				return fmt.Errorf("%s: %w", sql, err)
			}
		}
		return nil
	})
}

// admin connects anew for each call, so nothing is left to be broken by a
// crash or counted by a leak check.
func (s *Server) admin(ctx context.Context, fn func(*pgx.Conn) error) error {
	conn, err := pgx.Connect(ctx, s.URL("postgres"))
	if err != nil {
		return err
	}
	return errors.Join(fn(conn), conn.Close(ctx))
}
