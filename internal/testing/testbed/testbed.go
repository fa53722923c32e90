// Package testbed gives tests real PostgreSQL databases, poolers and faulty
// networks, and cleans them up. A test that lacks a program is skipped with a
// note on what to install; with CI=true it fails.
package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/testing/testbed/faultproxy"
	"github.com/custody/custody/internal/testing/testbed/pgserver"
)

const (
	startTimeout = 3 * time.Minute
	dropTimeout  = 5 * time.Second
)

// shared holds the programs that all the tests of a binary use.
var shared struct {
	sync.Mutex
	managed bool // Main is running, and will stop them
	server  *pgserver.Server
	bouncer *pgserver.PgBouncer
}

// Main runs the tests and then stops whatever [Postgres] and [PgBouncer]
// started. A package that uses either needs
//
//	func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }
func Main(m *testing.M) int {
	shared.managed = true
	code := m.Run()
	var err error
	if shared.bouncer != nil {
		err = shared.bouncer.Close()
	}
	if shared.server != nil {
		err = errors.Join(err, shared.server.Close())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "testbed:", err)
		return 1
	}
	return code
}

// Postgres returns the URL of an empty database, which is dropped after the
// test. Its server is shared and has fsync off; a test that crashes a server or
// changes its settings needs [Server].
func Postgres(t testing.TB) string {
	t.Helper()
	server := sharedServer(t)
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	url, err := server.NewDatabase(ctx)
	require.NoError(t, err)
	t.Cleanup(func() {
		// A drop waits for every backend, even one that another test has
		// stalled. It only frees space early, so it may fail.
		ctx, cancel := context.WithTimeout(context.Background(), dropTimeout)
		defer cancel()
		if err := server.DropDatabase(ctx, url); err != nil {
			t.Log("testbed:", err)
		}
	})
	return url
}

// PgBouncer is [Postgres] through a pooler in transaction mode.
func PgBouncer(t testing.TB) string {
	t.Helper()
	url, err := sharedBouncer(t).Rewrite(Postgres(t))
	require.NoError(t, err)
	return url
}

// Server starts a server for this test alone.
func Server(t testing.TB, cfg pgserver.Config) *pgserver.Server {
	t.Helper()
	server := startServer(t, cfg)
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	return server
}

// Proxy starts a proxy for this test, and returns the URL that reaches the
// database at url through it.
func Proxy(t testing.TB, url string) (*faultproxy.Proxy, string) {
	t.Helper()
	proxy, proxied, err := faultproxy.StartURL(url)
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	return proxy, proxied
}

// Need returns the path of a program on PATH. hint says how to install it.
func Need(t testing.TB, program, hint string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Check(t, fmt.Errorf("%s: %w: %s", program, pgserver.ErrMissing, hint))
	}
	return path
}

// Check fails the test on an error, except that outside CI it skips on
// [pgserver.ErrMissing].
func Check(t testing.TB, err error) {
	t.Helper()
	switch {
	case errors.Is(err, pgserver.ErrMissing) && os.Getenv("CI") != "true":
		t.Skip(err)
	case err != nil:
		t.Fatal(err)
	}
}

func startServer(t testing.TB, cfg pgserver.Config) *pgserver.Server {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	server, err := pgserver.Start(ctx, cfg)
	Check(t, err)
	return server
}

func sharedServer(t testing.TB) *pgserver.Server {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	require.True(t, shared.managed, "this package's TestMain must call testbed.Main")
	if shared.server == nil {
		shared.server = startServer(t, pgserver.Config{Settings: map[string]string{
			"fsync":            "off",
			"full_page_writes": "off",
		}})
	}
	return shared.server
}

func sharedBouncer(t testing.TB) *pgserver.PgBouncer {
	t.Helper()
	server := sharedServer(t)
	shared.Lock()
	defer shared.Unlock()
	if shared.bouncer == nil {
		ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
		defer cancel()
		bouncer, err := server.StartPgBouncer(ctx)
		Check(t, err)
		shared.bouncer = bouncer
	}
	return shared.bouncer
}
