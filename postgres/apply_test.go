package postgres

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/internal/testing/testbed/faultproxy"
)

// routes are the ways to reach a plain server.
var routes = map[string]func(testing.TB) string{"direct": testbed.Postgres, "pgbouncer": testbed.PgBouncer}

func TestABatchIsOneRoundTrip(t *testing.T) {
	for name, route := range routes {
		t.Run(name, func(t *testing.T) {
			proxy, dbURL := testbed.Proxy(t, route(t))
			w := newWriter(t, URL(dbURL))
			a, b := create("k/a", kilobyte), create("k/b", kilobyte)
			w.apply(a, b)
			w.apply(save(a, kilobyte), create("k/c", kilobyte)) // prepares the statements
			before := proxy.RoundTrips()
			w.apply(save(b, kilobyte), create("k/d", kilobyte))
			assert.EqualValues(t, 1, proxy.RoundTrips()-before)
		})
	}
}

// onEachHead runs a PL/pgSQL body for each head that changes.
func onEachHead(t *testing.T, c *pgx.Conn, body string) {
	run(t, c, `CREATE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN `+body+`; RETURN NEW; END $$;
		CREATE TRIGGER watch AFTER INSERT OR UPDATE ON custody_heads FOR EACH ROW EXECUTE FUNCTION watch()`)
}

func TestCommitsAreDurableWhateverTheDefaults(t *testing.T) {
	for given, want := range map[string]string{"off": "on", "remote_apply": "remote_apply"} {
		for name, route := range routes {
			t.Run(given+"/"+name, func(t *testing.T) {
				dbURL := route(t)
				c := dial(t, dbURL)
				database := scalar[string](t, c, "SELECT current_database()")
				run(t, c, fmt.Sprintf(`ALTER DATABASE %[1]s SET synchronous_commit = %[2]s;
					ALTER DATABASE %[1]s SET default_transaction_isolation = serializable;
					CREATE TABLE seen (at serial, how text)`, database, given))
				// The pooler's connection predates those defaults.
				_, _ = c.Exec(t.Context(), "SELECT pg_terminate_backend(pg_backend_pid())")
				c = dial(t, dbURL)
				w := newWriter(t, URL(dbURL))
				onEachHead(t, c, `INSERT INTO seen (how)
					SELECT current_setting('synchronous_commit') || ', ' || current_setting('transaction_isolation')`)
				w.apply(create("k/a", kilobyte))
				_, err := w.begin(engine.TxOptions{}).Commit(t.Context(), w.batch(create("k/b", kilobyte)))
				require.NoError(t, err)
				assert.Equal(t, []string{want + ", read committed", want + ", serializable"},
					scalar[[]string](t, c, "SELECT array_agg(how ORDER BY at) FROM seen"))

				tx, err := w.Begin(t.Context(), engine.TxOptions{Autocommit: true})
				if name == "pgbouncer" && given == "off" {
					require.ErrorContains(t, err, "set synchronous_commit to on")
					return
				}
				require.NoError(t, err)
				var level string
				require.NoError(t, tx.QueryRowContext(t.Context(), "SHOW synchronous_commit").Scan(&level))
				assert.Equal(t, want, level)
				require.NoError(t, tx.Rollback())
			})
		}
	}
}

// statistic closes w, which makes its backends report, and then sums a column over the heads and the parts.
func statistic(t *testing.T, w *writer, c *pgx.Conn, view, column string) int64 {
	require.NoError(t, w.Close())
	require.Eventually(t, func() bool {
		return scalar[bool](t, c, `SELECT count(*) = 1 FROM pg_stat_activity
			WHERE datname = current_database() AND backend_type = 'client backend'`)
	}, time.Minute, 10*time.Millisecond)
	return scalar[int64](t, c, "SELECT sum("+column+")::int8 FROM "+view+" WHERE relname IN ('custody_heads', 'custody_parts')")
}

func TestPlansMadeOnSmallTablesStayLookups(t *testing.T) {
	for _, size := range []int{0, 1, 30} {
		t.Run(fmt.Sprint(size), func(t *testing.T) { testGrowth(t, size) })
	}
}

func testGrowth(t *testing.T, analyzedAt int) {
	const rounds, records = 8, 20000
	dbURL := testbed.Postgres(t)
	w, c := newWriter(t, URL(dbURL)), dial(t, dbURL)
	run(t, c, "ALTER TABLE custody_heads SET (autovacuum_enabled = off); ALTER TABLE custody_parts SET (autovacuum_enabled = off)")
	populate(w, analyzedAt)
	run(t, c, "VACUUM ANALYZE custody_heads, custody_parts")
	everything := func() {
		ctx, a := t.Context(), create("k/a", kilobyte)
		w.apply(a)
		b := save(a, kilobyte)
		b.Parts = append(b.Parts, record.Part{Name: "gone"}, record.Part{Name: "new", Data: kilobyte})
		batch := w.batch(b, engine.Op{Key: "k/absent"})
		batch.Groups[0].Alerts = []engine.Alert{{ID: 1, Key: a.Key, Reason: engine.Mail}}
		_, err := w.Apply(ctx, batch)
		require.NoError(t, err)
		_, err = w.Load(ctx, []engine.Query{{Key: a.Key, Parts: true, Mail: true}})
		require.NoError(t, err)
		_, err = w.Scan(ctx, engine.Range{Prefix: "k/", Parts: true, Limit: 10})
		require.NoError(t, err)
		tx := w.begin(engine.TxOptions{})
		_, err = tx.Lock(ctx, []record.Key{a.Key}, engine.Pin)
		require.NoError(t, err)
		_, err = tx.ExecContext(ctx, "SELECT custody_assert($1)", leaseText(a.Key, testToken))
		require.NoError(t, err)
		verdict, err := tx.Commit(ctx, w.batch(engine.Op{Key: a.Key, Mode: engine.Purge, Version: 2, Token: testToken}))
		require.NoError(t, err)
		require.Equal(t, engine.Applied, verdict)
	}
	for range rounds {
		everything()
	}
	run(t, c, fmt.Sprintf(`INSERT INTO custody_heads (key, bucket, version) SELECT 'x/' || i, i %% 64, 1 FROM generate_series(1, %d) i;
		INSERT INTO custody_parts SELECT i %% 64, 'x/' || i, 'bag', '' FROM generate_series(1, %[1]d) i`, records))
	everything()
	assert.Less(t, statistic(t, w, c, "pg_stat_user_tables", "seq_tup_read"), int64(records/10))
	assert.Less(t, statistic(t, w, c, "pg_stat_user_indexes", "idx_tup_read"), int64(records/10))
}

func TestSavesAreHeapOnly(t *testing.T) {
	const records, rounds = 100, 30
	dbURL := testbed.Postgres(t)
	w := newWriter(t, URL(dbURL))
	ops := populate(w, records)
	for range rounds {
		for i := range ops {
			ops[i] = save(ops[i], kilobyte)
		}
		w.apply(ops...)
	}
	// A page that is too full sheds rows until the rest fit twice.
	assert.Less(t, statistic(t, w, dial(t, dbURL), "pg_stat_user_tables", "n_tup_upd - n_tup_hot_upd"), int64(records*rounds/5))
}

func TestALostReplyIsUnknownUntilResolved(t *testing.T) {
	for name, route := range routes {
		t.Run(name, func(t *testing.T) {
			proxy, dbURL := testbed.Proxy(t, route(t))
			w := newWriter(t, URL(dbURL))
			proxy.DropReply(faultproxy.Contains("k/lost"))
			_, err := w.Apply(t.Context(), w.batch(create("k/lost", kilobyte), engine.Op{Key: "k/stale", Version: 7}))
			require.ErrorIs(t, err, fault.OutcomeUnknown)
			committed, refused, err := w.Resolve(t.Context(), w.lane, w.seq)
			require.NoError(t, err)
			assert.True(t, committed)
			assert.Equal(t, []int{1}, refused)

			tx := w.begin(engine.TxOptions{})
			late := proxy.HoldRequest(faultproxy.Contains("COMMIT\x00"))
			_, err = tx.Commit(t.Context(), w.batch(create("k/late", kilobyte)))
			require.ErrorIs(t, err, fault.OutcomeUnknown)
			late.Release()
			committed, _, err = w.Resolve(t.Context(), w.lane, w.seq)
			require.NoError(t, err)
			assert.True(t, committed)
		})
	}
}

func TestOnlyAnOrdinaryErrorIsDefinite(t *testing.T) {
	dbURL := testbed.Postgres(t)
	w := newWriter(t, URL(dbURL))
	onEachHead(t, dial(t, dbURL), `IF NEW.key = 'k/fatal' THEN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60); END IF`)
	var incompressible strings.Builder
	for range 1000 {
		fmt.Fprintf(&incompressible, "%x", record.Random())
	}
	for key, want := range map[record.Key]fault.Code{
		"k/\x00": fault.Invalid, record.Key(incompressible.String()): fault.Invalid, "k/fatal": fault.OutcomeUnknown,
	} {
		_, err := w.Apply(t.Context(), w.batch(create(key, kilobyte)))
		assert.Equal(t, want, fault.CodeOf(err), "%v", err)
	}
	w.apply(create("k/a", kilobyte))
}

func TestBeatSkipsALockedHolder(t *testing.T) {
	dbURL := testbed.Postgres(t)
	w, c := newWriter(t, URL(dbURL)), dial(t, dbURL)
	beat := func(holder int64, lease time.Duration) bool {
		_, err := w.Beat(t.Context(), engine.Beat{Holder: holder, Lease: lease, Gap: time.Hour})
		require.NoError(t, err)
		holders, err := w.Holders(t.Context(), 1)
		require.NoError(t, err)
		return holders[0].Expired
	}
	beat(1, time.Microsecond)
	run(t, c, "BEGIN; SELECT FROM custody_holders FOR UPDATE")
	beat(2, time.Hour)
	assert.False(t, beat(2, time.Hour))
	run(t, c, "ROLLBACK")
	assert.True(t, beat(2, time.Hour))
}

func TestListenHearsNotify(t *testing.T) {
	w := newWriter(t, direct(t))
	heard, ended := make(chan int64, 1<<16), make(chan error)
	go func() { ended <- w.Listen(t.Context(), func(topic int64) { heard <- topic }) }()
	require.Eventually(t, func() bool {
		return assert.NoError(t, w.Notify(t.Context(), []int64{-7})) && len(heard) > 0
	}, time.Minute, 10*time.Millisecond)
	assert.EqualValues(t, -7, <-heard)
	require.NoError(t, w.Close())
	assert.ErrorIs(t, <-ended, fault.Unavailable)
}
