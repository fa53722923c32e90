package testbed_test

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/internal/testing/testbed/pgserver"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

func connect(t testing.TB, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func execute(t testing.TB, conn *pgx.Conn, sql string) {
	t.Helper()
	_, err := conn.Exec(t.Context(), sql)
	require.NoError(t, err)
}

func value[T any](t testing.TB, conn *pgx.Conn, sql string) (v T) {
	t.Helper()
	require.NoError(t, conn.QueryRow(t.Context(), sql, pgx.QueryExecModeExec).Scan(&v))
	return v
}

const (
	createItems = "CREATE TABLE items (name text)"
	listItems   = "SELECT ARRAY(SELECT name FROM items ORDER BY name)"
)

func TestPostgresGivesSeparateDatabasesAndDropsThem(t *testing.T) {
	var inner string
	execute(t, connect(t, testbed.Postgres(t)), createItems)
	t.Run("second", func(t *testing.T) {
		inner = testbed.Postgres(t)
		execute(t, connect(t, inner), createItems)
	})
	_, err := pgx.Connect(t.Context(), inner)
	require.ErrorContains(t, err, "does not exist")
	goleak.VerifyNone(t, goleak.IgnoreAnyFunction(pgserver.Goroutine))
}

func TestPostgresAsksForThePassword(t *testing.T) {
	cfg, err := pgx.ParseConfig(testbed.Postgres(t))
	require.NoError(t, err)
	cfg.Password = "mistyped"
	_, err = pgx.ConnectConfig(t.Context(), cfg)
	require.ErrorContains(t, err, "password authentication failed")
}

func TestPostgresDoesNotSortByBytes(t *testing.T) {
	conn := connect(t, testbed.Postgres(t))
	if !value[bool](t, conn, "SELECT EXISTS (SELECT FROM pg_collation WHERE collname = 'en-x-icu')") {
		t.Skip("install a PostgreSQL that was built with ICU")
	}
	require.True(t, value[bool](t, conn, "SELECT 'a' < 'B'"))
}

func TestPgBouncerSharesABackendBetweenTransactions(t *testing.T) {
	url := testbed.PgBouncer(t)
	const pid = "SELECT pg_backend_pid()"
	require.Equal(t, value[int](t, connect(t, url), pid), value[int](t, connect(t, url), pid))
}

// verdict records how a helper would have ended a test.
type verdict struct {
	testing.TB
	text string
}

func (v *verdict) Skip(args ...any)  { v.text = "skip: " + fmt.Sprint(args...) }
func (v *verdict) Fatal(args ...any) { v.text = "fail: " + fmt.Sprint(args...) }

func TestAMissingProgramSkipsButFailsCI(t *testing.T) {
	for ci, want := range map[string]string{"": "skip", "true": "fail"} {
		t.Setenv("CI", ci)
		v := &verdict{TB: t}
		testbed.Need(v, "custody-absent", "install it")
		require.Equal(t, want+": custody-absent: program not found: install it", v.text)
	}
}

func BenchmarkPostgres(b *testing.B) {
	testbed.Postgres(b)
	for b.Loop() {
		testbed.Postgres(b)
	}
}
