package postgres

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/url"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/testing/testbed"
)

func edited(t *testing.T, dbURL string, change func(*url.URL)) string {
	u, err := url.Parse(dbURL)
	require.NoError(t, err)
	change(u)
	return u.String()
}

func openError(t *testing.T, db engine.Database) error {
	t.Helper()
	_, err := engine.Open(t.Context(), db, engine.Config{})
	require.Error(t, err)
	return err
}

func TestOpenRefusesBadLogins(t *testing.T) {
	for route, dbURL := range map[string]string{"direct": testbed.Postgres(t), "pgbouncer": testbed.PgBouncer(t)} {
		err := openError(t, URL(edited(t, dbURL, func(u *url.URL) { u.User = url.UserPassword(u.User.Username(), "hunter2") })))
		assert.ErrorIs(t, err, fault.Config, route)
		assert.ErrorContains(t, err, "authentication failed", route)
		assert.NotContains(t, err.Error(), "hunter2", route)

		err = openError(t, URL(edited(t, dbURL, func(u *url.URL) { u.Path = "/absent" })))
		assert.ErrorIs(t, err, fault.Config, route)
		assert.ErrorContains(t, err, "absent", route)
	}
}

func TestOpenKeepsThePasswordOutOfParseErrors(t *testing.T) {
	for _, dsn := range []string{
		"postgres://game:hunter2%zz@127.0.0.1/db",
		"postgres://game:hunter2/x@127.0.0.1/db",
		"postgres://game:hunter2@127.0.0.1/db?sslmode=maybe",
		"postgres://game:hunter2@127.0.0.1/db?pool_max_conns=many",
		"host=127.0.0.1 password = hunter2 port=x",
		"host=127.0.0.1 password='hunter2",
		"host=127.0.0.1 password=a hunter2",
	} {
		_, err := source{dsn: dsn}.config()
		require.ErrorIs(t, err, fault.Config, dsn)
		assert.NotContains(t, fmt.Sprintf("%v %+v", err, URL(dsn)), "hunter2")
	}
}

func TestOpenOfAnUnreachableServerIsTransient(t *testing.T) {
	proxy, dbURL := testbed.Proxy(t, testbed.Postgres(t))
	proxy.Cut()
	assert.True(t, fault.Transient(openError(t, URL(dbURL))))
}

func TestOpenRefusesANewerFormat(t *testing.T) {
	dbURL := testbed.Postgres(t)
	newWriter(t, URL(dbURL))
	run(t, dial(t, dbURL), "INSERT INTO custody_migrations (version_id, is_applied) VALUES (99, true)")
	err := openError(t, URL(dbURL))
	assert.ErrorIs(t, err, fault.Schema)
	assert.ErrorContains(t, err, "format 99")
}

func TestOpenRefusesANarrowEncoding(t *testing.T) {
	dbURL, name := testbed.Postgres(t), fmt.Sprintf("latin_%x", rand.Uint64())
	run(t, dial(t, dbURL), "CREATE DATABASE "+name+" TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C' LOCALE_PROVIDER libc")
	err := openError(t, URL(edited(t, dbURL, func(u *url.URL) { u.Path = "/" + name })))
	assert.ErrorIs(t, err, fault.Config)
	assert.ErrorContains(t, err, "LATIN1")
}

func TestOnlyCreatingAStoreNeedsDDLRights(t *testing.T) {
	dbURL, role := testbed.Postgres(t), fmt.Sprintf("game_%x", rand.Uint64())
	c := dial(t, dbURL)
	run(t, c, "CREATE ROLE "+role+" LOGIN PASSWORD 'secret'")
	limited := URL(edited(t, dbURL, func(u *url.URL) { u.User = url.UserPassword(role, "secret") }))
	err := openError(t, limited)
	assert.ErrorIs(t, err, fault.Config)
	assert.ErrorContains(t, err, "permission denied")

	newWriter(t, URL(dbURL))
	run(t, c, "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO "+role)
	newWriter(t, limited).apply(create("k/a", kilobyte))
}

func TestPoolStaysTheCallers(t *testing.T) {
	for name, connect := range map[string]func(context.Context, string) (*pgxpool.Pool, error){
		"New": pgxpool.New,
		"New2": func(ctx context.Context, dsn string) (*pgxpool.Pool, error) {
			return pgxpool.New2(ctx, dsn, pgxpool.Options{})
		},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := connect(t.Context(), testbed.Postgres(t)+"&pool_max_conns=1")
			require.NoError(t, err)
			defer p.Close()
			w := newWriter(t, Pool(p))
			tx := w.begin(engine.TxOptions{})
			w.apply(create("k/a", kilobyte)) // although the pool is exhausted
			verdict, err := tx.Commit(t.Context(), w.batch(create("k/b", kilobyte)))
			require.NoError(t, err)
			require.Equal(t, engine.Applied, verdict)
			require.NoError(t, w.Close())

			var changed int
			require.NoError(t, p.QueryRow(t.Context(), "SELECT count(*) FROM pg_settings WHERE source = 'session'").Scan(&changed))
			assert.Zero(t, changed)
		})
	}
}

func TestAPoolThatPgBouncerCannotServeIsToldWhatToSet(t *testing.T) {
	p, err := pgxpool.New(t.Context(), testbed.PgBouncer(t))
	require.NoError(t, err)
	defer p.Close()
	w := newWriter(t, Pool(p))
	a, b := w.begin(engine.TxOptions{}), w.begin(engine.TxOptions{})
	require.NoError(t, a.Rollback())
	require.NoError(t, b.Rollback())
	for i := 0; i < 50 && err == nil; i++ {
		tx := w.begin(engine.TxOptions{})
		_, err = tx.ExecContext(t.Context(), "SELECT $1::int", i)
		require.NoError(t, tx.Rollback())
	}
	if err == nil {
		t.Skip("this PgBouncer tracks prepared statements")
	}
	assert.ErrorIs(t, w.Classify(err), fault.Config)
	assert.ErrorContains(t, w.Classify(err), "default_query_exec_mode=cache_describe")
}
