package postgres

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/table"
)

func TestTheFirstSchemaHoldsTheStore(t *testing.T) {
	dbURL, ctx := testbed.Postgres(t), t.Context()
	_, live := openPlayers(t, URL(dbURL))
	_, err := live.Create(ctx, "alice", player{})
	require.NoError(t, err)

	staging := URL(dbURL + "&search_path=staging,public")
	err = openError(t, staging)
	assert.ErrorIs(t, err, fault.Config)
	assert.ErrorContains(t, err, `"staging"`, "PostgreSQL passes over a schema that is missing")

	testbed.Execute(t, dbURL, "CREATE SCHEMA staging")
	_, err = engine.Open(ctx, staging, engine.Config{Existing: true})
	assert.ErrorContains(t, err, "holds no Custody store")
	_, staged := openPlayers(t, staging)
	_, err = staged.Get(ctx, "alice")
	assert.ErrorIs(t, err, custody.ErrNotFound)
	join(t, staged, "bob")
	assert.Equal(t, 1, scalar[int](t, dial(t, dbURL), "SELECT count(*) FROM public.custody_heads WHERE key LIKE 'player/%'"))

	testbed.Execute(t, dbURL, `CREATE SCHEMA "Odd, ""one"""`)
	_, odd := openPlayers(t, URL(dbURL+"&search_path=%22Odd,%20%22%22one%22%22%22,public"))
	join(t, odd, "alice")
}

func TestAStoreThatIsDroppedDoesNotGiveWayToTheNextSchemas(t *testing.T) {
	dbURL := testbed.Postgres(t)
	newWriter(t, URL(dbURL)).apply(create("k/a", kilobyte))
	testbed.Execute(t, dbURL, "CREATE SCHEMA staging")
	w := newWriter(t, URL(dbURL+"&search_path=staging,public"))
	testbed.Execute(t, dbURL, "DROP SCHEMA staging CASCADE")
	_, err := w.Load(t.Context(), []engine.Query{{Key: "k/a"}})
	assert.Error(t, err)
	_, err = w.Census(t.Context())
	assert.Error(t, err)
}

func TestARolesOwnSchemaDoesNotHideAStoreInSilence(t *testing.T) {
	dbURL := testbed.Postgres(t)
	newWriter(t, URL(dbURL))
	role, roleURL := newRole(t, dbURL)
	testbed.Execute(t, dbURL, "CREATE SCHEMA AUTHORIZATION "+role+"; GRANT ALL ON ALL TABLES IN SCHEMA public TO "+role)
	err := openError(t, URL(roleURL))
	assert.ErrorIs(t, err, fault.Config)
	assert.ErrorContains(t, err, "search_path")
	newWriter(t, URL(roleURL+"&search_path=public"))
	newWriter(t, URL(roleURL+"&search_path="+role))
	newWriter(t, URL(roleURL))
}

// oddDefaults gives a database every default that changes how values are spelled. A pooler has yet to connect to it.
func oddDefaults(t *testing.T, create func(testing.TB) string) string {
	dbURL := create(t)
	c := dial(t, testbed.Postgres(t))
	config, err := pgxpool.ParseConfig(dbURL)
	require.NoError(t, err)
	for _, s := range []string{"client_encoding = 'LATIN1'", "array_nulls = off", "extra_float_digits = -3", "DateStyle = 'SQL, DMY'",
		"bytea_output = 'escape'", "TimeZone = 'Asia/Kathmandu'", "IntervalStyle = 'sql_standard'",
		"default_transaction_isolation = 'serializable'"} {
		run(t, c, "ALTER DATABASE "+config.ConnConfig.Database+" SET "+s)
	}
	return dbURL
}

func TestDefaultsOfTheDatabaseChangeNothing(t *testing.T) {
	borrow := func(t *testing.T, dbURL string) custody.Database {
		p, err := pgxpool.New(t.Context(), dbURL+"&default_query_exec_mode=cache_describe&pool_max_conns=1")
		require.NoError(t, err)
		t.Cleanup(func() {
			defer p.Close()
			var encoding string
			require.NoError(t, p.QueryRow(context.Background(), "SHOW client_encoding").Scan(&encoding))
			assert.Equal(t, "LATIN1", encoding, "the caller's pool is as it was")
		})
		return Pool(p)
	}
	for route, create := range map[string]func(testing.TB) string{"direct": testbed.Postgres, "pgbouncer": testbed.PgBouncer} {
		t.Run(route+"/URL", func(t *testing.T) { testDefaults(t, URL(oddDefaults(t, create))) })
		t.Run(route+"/Pool", func(t *testing.T) { testDefaults(t, borrow(t, oddDefaults(t, create))) })
	}
	t.Run("text results", func(t *testing.T) {
		testDefaults(t, URL(oddDefaults(t, testbed.Postgres)+"&default_query_exec_mode=exec"))
	})
}

func testDefaults(t *testing.T, db custody.Database) {
	ctx := t.Context()
	store, players := openPlayers(t, db)
	gifts, err := custody.NewMailbox[int](players, "gifts")
	require.NoError(t, err)
	zoe := join(t, players, "zoë")
	require.NoError(t, store.Tx(ctx, func(ctx context.Context) error {
		err := write(ctx, store, `CREATE TABLE things (name text PRIMARY KEY, note text, ratios float8[], seen timestamptz,
			local timestamp, icon bytea, version int8)`)
		_, sendErr := gifts.Send(ctx, "zoë", 5)
		return cmp.Or(err, sendErr, store.Assert(ctx, zoe.Lease()))
	}))
	letters := 0
	for _, err := range gifts.List(ctx, "zoë") {
		require.NoError(t, err)
		letters++
	}
	assert.Equal(t, 1, letters)
	require.NoError(t, newWriter(t, db).Snapshot(ctx, func(s engine.Scanner) error {
		page, err := s.Scan(ctx, engine.Range{Prefix: "player/", Limit: 9})
		assert.Equal(t, record.Key("player/zoë"), page.Records[0].Key)
		return err
	}))

	type thing struct {
		Name        string `db:"name,key"`
		Note        *string
		Ratios      []float64
		Seen, Local time.Time
		Icon        []byte
		Version     int64 `db:"version,version"`
	}
	things, err := table.New[thing](store, "things")
	require.NoError(t, err)
	at := time.Date(2026, 2, 3, 4, 5, 6, 0, time.UTC)
	want := thing{Name: "é", Ratios: []float64{math.Pi}, Seen: at, Local: at, Icon: []byte{0, 200}, Version: 1}
	other := want
	other.Name = "🗡"
	_, err = things.UpsertAll(ctx, []thing{want, other}, table.Fail)
	require.NoError(t, err)
	got, err := things.Get(ctx, "é")
	require.NoError(t, err)
	got.Seen = got.Seen.UTC()
	assert.Equal(t, want, got)

	require.NoError(t, store.Write(ctx, func(ctx context.Context, q custody.Querier) error {
		length, err := custody.QueryScalar[int](ctx, q, "SELECT length($1::text)", "zoë")
		assert.Equal(t, 3, length)
		return err
	}, custody.Autocommit()))
}

func TestTheGamesOwnEncodingMisfilesNothing(t *testing.T) {
	w, ctx := newWriter(t, direct(t)), t.Context()
	tx := w.begin(engine.TxOptions{})
	_, err := tx.ExecContext(ctx, "SET LOCAL client_encoding = 'LATIN1'")
	require.NoError(t, err)
	_, err = tx.Commit(ctx, w.batch(create("k/zoë", kilobyte)))
	require.NoError(t, err)
	records, err := w.Load(ctx, []engine.Query{{Key: "k/zoë"}})
	require.NoError(t, err)
	assert.True(t, records[0].Exists())
}

// refusing returns the URL of a pooler that refuses every login.
func refusing(t *testing.T, code, message string) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			c, err := listener.Accept()
			if err != nil {
				return
			}
			pooler := pgproto3.NewBackend(c, c)
			_, _ = pooler.ReceiveStartupMessage()
			pooler.Send(&pgproto3.ErrorResponse{Severity: "FATAL", Code: code, Message: message})
			_, _ = pooler.Flush(), c.Close()
		}
	}()
	return fmt.Sprintf("postgres://game@%s/game?sslmode=disable", listener.Addr())
}

func TestARefusedLoginIsRetriedUnlessItsCauseLasts(t *testing.T) {
	for _, c := range []struct {
		code, message string
		want          fault.Code
	}{
		{"XX000", "Couldn't connect to compute node", fault.Unavailable},
		{"XX000", "Max client connections reached", fault.Unavailable},
		{"58000", "the pool is starting", fault.Unavailable},
		{"57014", "canceling authentication due to timeout", fault.Unavailable},
		{"53300", "too many connections", fault.Unavailable},
		{"XX000", "Tenant or user not found", fault.Config},
		{"XX000", "password authentication failed for user 'game'", fault.Config},
		{"28000", "no pg_hba.conf entry", fault.Config},
		{"42704", "unrecognized configuration parameter", fault.Config},
		{"22023", "invalid value for parameter", fault.Config},
	} {
		err := openError(t, URL(refusing(t, c.code, c.message)))
		assert.Equal(t, c.want, fault.CodeOf(err), c.message)
		assert.ErrorContains(t, err, c.message)
	}
}
