package formats

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/ncruces/go-sqlite3/driver"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/postgres"
	"github.com/custody/custody/sqlite"
)

// oldStore is a store of format 1, with the statements that a server of that format sends.
type oldStore struct {
	custody.Database
	*testing.T
	sql   *sql.DB
	token string

	beat     func(id int64, name string) error // with a lease of an hour
	openLane string                            // takes an ID, a bucket and a holder
	receipt  string                            // which every commit must write; takes an ID, a bucket and a sequence number
	post     func() error
}

func fixture(t *testing.T, name string) []byte {
	data, err := os.ReadFile(filepath.Join("testdata", "1", name))
	require.NoError(t, err)
	return data
}

func (o *oldStore) connect(driver, dsn string) {
	var err error
	o.sql, err = sql.Open(driver, dsn)
	require.NoError(o, err)
	o.sql.SetMaxIdleConns(0) // a dump changes its connection's settings
	o.Cleanup(func() { require.NoError(o, o.sql.Close()) })
}

func (o *oldStore) exec(query string, args ...any) error {
	_, err := o.sql.ExecContext(o.Context(), query, args...)
	return err
}

func (o *oldStore) number(query string) (n int64) {
	require.NoError(o, o.sql.QueryRowContext(o.Context(), query).Scan(&n))
	return n
}

func (o *oldStore) format() int64 { return o.number("SELECT max(version_id) FROM custody_migrations") }

func oldSQLite(t *testing.T) *oldStore {
	path := filepath.Join(t.TempDir(), "store.db")
	require.NoError(t, os.WriteFile(path, fixture(t, "store.sqlite"), 0o600))
	o := &oldStore{Database: sqlite.File(path), T: t, token: string(fixture(t, "sqlite.token"))}
	o.connect("sqlite3", path)
	o.beat = func(id int64, name string) error {
		now := o.number("SELECT CAST(unixepoch('subsec') * 1e6 AS INTEGER)")
		return o.exec(`INSERT INTO custody_holders (id, name, lease, run, beat, started, expired) VALUES (?1, ?2, ?3, ?4, ?5, ?5, 0)
			ON CONFLICT DO UPDATE SET name = ?2, lease = ?3, run = ?4, beat = ?5, expired = 0`, id, name, int64(3600e6), now, now)
	}
	o.openLane = `INSERT OR IGNORE INTO custody_lanes (id, bucket, holder, seq) VALUES (?, ?, ?, 0)`
	o.receipt = `UPDATE custody_lanes SET seq = ?3, refused = '[]' WHERE id = ?1 AND bucket = ?2 AND seq < ?3`
	o.post = func() error {
		return o.exec(`INSERT OR IGNORE INTO custody_signals (holder, id, key, bucket, token, reason) VALUES (?, ?, ?, ?, ?, ?)`,
			7, 7, "hero/held", record.Key("hero/held").Bucket(), 7, 1)
	}
	return o
}

func oldPostgres(t *testing.T) *oldStore {
	url := testbed.Postgres(t)
	o := &oldStore{Database: postgres.URL(url), T: t, token: string(fixture(t, "postgres.token"))}
	o.connect("pgx", url)
	require.NoError(t, o.exec(string(fixture(t, "postgres.sql"))))
	o.beat = func(id int64, name string) error {
		return o.exec(`INSERT INTO custody_holders AS h (id, name, lease, started, run, beat)
			SELECT $1::int8, $2::text, $3::int8, t, t, t FROM clock_timestamp() t
			ON CONFLICT (id) DO UPDATE SET name = excluded.name, lease = excluded.lease, beat = excluded.beat, expired = false,
				run = CASE WHEN $4::int8 > 0 AND h.beat >= pg_postmaster_start_time()
					AND excluded.beat - h.beat BETWEEN interval '0' AND $4 * interval '1 microsecond' THEN h.run ELSE excluded.beat END`,
			id, name, int64(3600e9), 0)
	}
	o.openLane = `INSERT INTO custody_lanes AS l (id, bucket, holder) VALUES ($1::int8, $2::int2, $3::int8)
		ON CONFLICT (id, bucket) DO UPDATE SET seq = l.seq`
	o.receipt = `UPDATE custody_lanes SET seq = $3::int8, refused = '{}' WHERE id = $1::int8 AND bucket = $2::int2 AND seq < $3`
	o.post = func() error {
		return o.exec(`INSERT INTO custody_signals (holder, id, token, bucket, reason, key)
			VALUES ($1::int8, $2::int8, $3::int8, $4::int2, $5::int2, $6::text) ON CONFLICT DO NOTHING`,
			7, 7, 7, record.Key("hero/held").Bucket(), 1, "hero/held")
	}
	return o
}

func onEachEngine(t *testing.T, test func(*oldStore)) {
	for name, create := range map[string]func(*testing.T) *oldStore{"SQLite": oldSQLite, "PostgreSQL": oldPostgres} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(create(t))
		})
	}
}

// commits reports whether a batch on a lane would get its receipt, without which it changes nothing.
func (o *oldStore) commits(lane, seq int64) bool {
	result, err := o.sql.ExecContext(o.Context(), o.receipt, lane, 0, seq)
	require.NoError(o, err)
	n, err := result.RowsAffected()
	require.NoError(o, err)
	return n == 1
}

// freeze makes a holder seem to have been silent for longer than its lease.
func (o *oldStore) freeze(id int64) {
	require.NoError(o, o.exec(fmt.Sprintf("UPDATE custody_holders SET beat = (SELECT min(started) FROM custody_holders), lease = 1000 WHERE id = %d", id)))
}

func TestTheUpgradeWaitsForOldServersAndThenShutsThemOut(t *testing.T) {
	onEachEngine(t, func(o *oldStore) {
		require.NoError(o, o.beat(1, "zone-1"))
		require.NoError(o, o.beat(2, "zone-2"))
		require.NoError(o, o.exec(o.openLane, 5, 0, 1))
		require.NoError(o, o.post())

		_, err := custody.Open(o.Context(), o.Database, custody.Options{})
		require.ErrorIs(o, err, custody.ErrConfig)
		assert.True(o, strings.HasSuffix(err.Error(), ": zone-1, zone-2"), "it names the live servers alone: %v", err)
		assert.EqualValues(o, 1, o.format())
		require.NoError(o, o.beat(1, "zone-1"))
		require.True(o, o.commits(5, 1), "a refused upgrade leaves them working")

		o.freeze(1)
		o.freeze(2)
		openGame(o.T, o.Database, "today")
		assert.EqualValues(o, engine.Format, o.format())
		assert.False(o, o.commits(5, 2))
		for statement, err := range map[string]error{
			"a beat": o.beat(1, "zone-1"), "a first beat": o.beat(3, "zone-3"), "a signal": o.post(),
			"its old lane": o.exec(o.openLane, 5, 0, 1), "a new lane": o.exec(o.openLane, 6, 0, 1),
		} {
			assert.Regexp(o, "upgrade Custody|need_a_newer_build", err, statement)
		}
		requireWhole(o.T, o.Database, o.token)
	})
}

func TestServersThatStartTogetherUpgradeOnce(t *testing.T) {
	onEachEngine(t, func(o *oldStore) {
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				store, err := custody.Open(o.Context(), o.Database, custody.Options{})
				if assert.NoError(o, err) {
					o.Cleanup(func() { assert.NoError(o, store.Close()) })
				}
			})
		}
		wg.Wait()
		assert.EqualValues(o, 1, o.number("SELECT count(*) FROM custody_migrations WHERE version_id = 2"))
	})
}

func TestToolsReadAnOldStoreWithoutUpgradingIt(t *testing.T) {
	onEachEngine(t, func(o *oldStore) {
		require.NoError(o, o.beat(1, "zone-1"))
		c, err := core.Open(o.Context(), o.Database, core.Config{Existing: true, ReadOnly: true})
		require.NoError(o, err)
		defer c.Close()
		faults, err := admin.New(c).Check(o.Context(), 10, func() {})
		require.NoError(o, err)
		assert.Empty(o, faults)
		_, err = admin.New(c).Get(o.Context(), "hero", "held")
		require.NoError(o, err)
		_, err = admin.New(c).Status(o.Context())
		require.NoError(o, err)

		_, err = core.Open(o.Context(), o.Database, core.Config{Existing: true})
		assert.ErrorContains(o, err, "run custody migrate")
		assert.EqualValues(o, 1, o.format())
	})
}
