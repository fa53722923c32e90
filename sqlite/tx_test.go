package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3/driver"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

const (
	ledger  = `CREATE TABLE ledger (n INTEGER PRIMARY KEY)`
	entries = `SELECT count(*) FROM ledger`
	endless = `WITH RECURSIVE forever (n) AS (SELECT 1 UNION ALL SELECT n FROM forever) SELECT n FROM forever WHERE n < 0`
)

func TestTheLimitFreesTheWriterWhateverTheGameIsDoing(t *testing.T) {
	// Each stall returns once it has begun, with a function that lets it end.
	for name, stall := range map[string]func(*testing.T, engine.Tx) func(){
		"nothing": func(*testing.T, engine.Tx) func() { return func() {} },
		"holding raw bytes": func(t *testing.T, tx engine.Tx) func() {
			rows, err := tx.QueryContext(t.Context(), `SELECT 'raw' FROM ledger`)
			require.NoError(t, err)
			var raw sql.RawBytes
			require.True(t, rows.Next())
			require.NoError(t, rows.Scan(&raw))
			return func() {
				assert.Equal(t, "raw", string(raw))
				_ = rows.Close()
			}
		},
		"a statement that never ends": func(t *testing.T, tx engine.Tx) func() {
			done := make(chan error)
			go func() {
				_, err := tx.ExecContext(t.Context(), endless)
				done <- err
			}()
			return func() { assert.ErrorIs(t, <-done, fault.Timeout) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := tempPath(t)
			plainly(t, path, ledger)
			s := open(t, path, 3*time.Second)
			l := openLane(t, s)
			tx := begin(t, s, engine.TxOptions{}, `INSERT INTO ledger VALUES (1)`)
			resume := stall(t, tx)
			l.apply(put("k/a", 0, []byte("1")))
			resume()

			_, err := tx.ExecContext(t.Context(), `INSERT INTO ledger VALUES (2)`)
			assert.ErrorIs(t, err, fault.Timeout)
			err = tx.Rollback()
			assert.ErrorIs(t, err, fault.Timeout)
			assert.ErrorContains(t, err, "1.5s")
			assert.NoError(t, tx.Rollback())
			assert.Zero(t, scalar[int](t, s, entries))
		})
	}
}

func TestNothingCommitsOnceTheTransactionHasEndedEarly(t *testing.T) {
	for script, want := range map[string]fault.Code{
		`COMMIT`:                                                                 fault.Database,
		`END; INSERT INTO ledger VALUES (2)`:                                     fault.Database,
		`ROLLBACK; INSERT INTO ledger VALUES (2)`:                                fault.Database,
		`ROLLBACK; BEGIN; INSERT INTO ledger VALUES (2)`:                         fault.Database,
		`INSERT OR ROLLBACK INTO ledger VALUES (1)`:                              fault.Database,
		`PRAGMA max_page_count=50; INSERT INTO blobs VALUES (zeroblob(1 << 20))`: fault.Unavailable,
	} {
		s := open(t, tempPath(t), long)
		run(t, s, ledger, `CREATE TABLE blobs (data)`)
		b := openLane(t, s).batch(put("k/a", 0, []byte("1")))
		tx := begin(t, s, engine.TxOptions{}, `INSERT INTO ledger VALUES (1)`)
		stmt, err := tx.PrepareContext(t.Context(), `INSERT INTO ledger VALUES ($1)`)
		require.NoError(t, err)
		_, err = tx.ExecContext(t.Context(), script)
		require.Error(t, err, script)

		_, err = stmt.ExecContext(t.Context(), 3)
		assert.ErrorIs(t, err, want, script)
		_, err = tx.ExecContext(t.Context(), `SAVEPOINT a; INSERT INTO ledger VALUES (4); RELEASE a`)
		assert.ErrorIs(t, err, want, script)
		_, err = tx.Commit(t.Context(), b)
		assert.ErrorIs(t, err, want, script)
		assert.Zero(t, scalar[int](t, s, entries), script)
		assert.Zero(t, version(t, s, "k/a"))

		run(t, s, `INSERT INTO ledger VALUES (5)`)
	}
}

func TestReadOnlyCannotBeSwitchedOff(t *testing.T) {
	s := open(t, tempPath(t), long)
	run(t, s, ledger)
	tx := begin(t, s, engine.TxOptions{ReadOnly: true, Autocommit: true}, `PRAGMA query_only=OFF`)
	_, err := tx.ExecContext(t.Context(), `INSERT INTO ledger VALUES (1)`)
	assert.ErrorIs(t, s.Classify(err), fault.Database)
	assert.Zero(t, scalar[int](t, s, entries))
}

func TestAStatementRunsWholeThoughItsRowsAreNotRead(t *testing.T) {
	s := open(t, tempPath(t), long)
	run(t, s, ledger)
	l := openLane(t, s)

	tx := begin(t, s, engine.TxOptions{Autocommit: true})
	_, err := tx.QueryContext(t.Context(), `INSERT INTO ledger VALUES (1), (2) RETURNING n`)
	require.NoError(t, err)
	assert.Equal(t, 2, scalar[int](t, s, entries))
	require.NoError(t, tx.Rollback())

	tx = begin(t, s, engine.TxOptions{})
	for _, query := range []string{`INSERT INTO ledger VALUES (3), (4) RETURNING n`, `SELECT n FROM ledger`} {
		_, err = tx.QueryContext(t.Context(), query)
		require.NoError(t, err)
	}
	_, err = tx.Commit(t.Context(), l.batch())
	require.NoError(t, err)
	assert.Equal(t, 4, scalar[int](t, s, entries))
}

func TestAnInterruptIsClassifiedByItsContext(t *testing.T) {
	s := open(t, tempPath(t), long)
	tx := begin(t, s, engine.TxOptions{ReadOnly: true})
	for _, want := range []fault.Code{fault.Timeout, fault.Canceled} {
		// On a slow machine the context can end before the statement starts.
		for wait := 20 * time.Millisecond; ; wait *= 2 {
			ctx, cancel := context.WithTimeout(t.Context(), wait)
			if want == fault.Canceled {
				cancel()
				ctx, cancel = context.WithCancel(t.Context())
				time.AfterFunc(wait, cancel)
			}
			err := tx.QueryRowContext(ctx, endless).Scan(new(int))
			cancel()
			if err != ctx.Err() { //nolint:errorlint // the interrupt wraps it
				assert.Equal(t, want, fault.CodeOf(s.Classify(err)), err)
				break
			}
		}
	}
}

func TestClassifyNamesTheConstraint(t *testing.T) {
	s := open(t, tempPath(t), long)
	tx := begin(t, s, engine.TxOptions{}, `CREATE TABLE items (a NOT NULL, b, name, UNIQUE (a, b));
		CREATE UNIQUE INDEX one_name ON items (lower(name)); INSERT INTO items VALUES (1, 1, 'x')`)
	for values, want := range map[string]string{`1, 1, 'y'`: "items.a, items.b", `2, 2, 'X'`: "one_name", `NULL, 3, 'z'`: "items.a"} {
		_, err := tx.ExecContext(t.Context(), `INSERT INTO items VALUES (`+values+`)`)
		require.Error(t, err)
		assert.Equal(t, want, classify(err).Constraint, err)
	}
}

func TestPlaceholders(t *testing.T) {
	for sql, want := range map[string]statement{
		`SELECT $2, $10,$2`:                {text: `SELECT ?2, ?10,?2`, placeholders: true},
		`SELECT ?, ?`:                      {text: `SELECT ?, ?`, placeholders: true},
		`SELECT :name`:                     {text: `SELECT :name`, placeholders: true},
		`SELECT 1-$1/$2--$3`:               {text: `SELECT 1-?1/?2--$3`, placeholders: true},
		"SELECT a$1, é$1, [$1], `$1`, '$1": {text: "SELECT a$1, é$1, [$1], `$1`, '$1"},
		`SELECT /*/ $1 */ 'it''s ?'`:       {text: `SELECT /*/ $1 */ 'it''s ?'`},
		" ; -- $1\n/* $2":                  {text: " ; -- $1\n/* $2", blank: true},
	} {
		assert.Equal(t, want, parse(sql))
	}
	s := open(t, tempPath(t), long)
	assert.Equal(t, "ab", scalar[string](t, s, `SELECT ? || ?`, "a", "b"))
	assert.Equal(t, "ba", scalar[string](t, s, `SELECT :b || :a`, sql.Named("a", "a"), sql.Named("b", "b")))
}

func TestBadInputIsRefusedAndTheTransactionGoesOn(t *testing.T) {
	s := open(t, tempPath(t), long)
	b := openLane(t, s).batch()
	tx := begin(t, s, engine.TxOptions{}, ledger)
	for _, arg := range []any{math.NaN(), time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC), make([]byte, maxValueBytes+1)} {
		_, err := tx.ExecContext(t.Context(), `SELECT $1`, arg)
		assert.ErrorIs(t, err, fault.Invalid)
	}
	_, err := tx.QueryContext(t.Context(), `-- nothing`)
	assert.ErrorIs(t, err, fault.Invalid)
	_, err = tx.QueryContext(t.Context(), `SELECT $1::text`, "a")
	assert.ErrorIs(t, s.Classify(err), fault.Database)
	_, err = tx.QueryContext(t.Context(), `SELECT randomblob(500 << 20)`)
	assert.ErrorContains(t, err, "too big")
	assert.PanicsWithValue(t, "oops", func() { _ = tx.Raw(func(any) error { panic("oops") }) })
	require.NoError(t, tx.Raw(func(c any) error { return c.(driver.Conn).Raw().Exec(`INSERT INTO ledger VALUES (1)`) }))

	_, err = tx.Commit(t.Context(), b)
	require.NoError(t, err)
	assert.Equal(t, 1, scalar[int](t, s, entries))
}

func TestTimesKeepNanosecondsAndStringsStayStrings(t *testing.T) {
	s := open(t, tempPath(t), long)
	tx := begin(t, s, engine.TxOptions{}, `CREATE TABLE events (at DATETIME, note TEXT, made TIMESTAMP DEFAULT CURRENT_TIMESTAMP)`)
	at := time.Date(1999, 1, 2, 3, 4, 5, 6, time.UTC)
	var got, made time.Time
	var note, expression any
	var ordered bool
	require.NoError(t, tx.QueryRowContext(t.Context(),
		`INSERT INTO events (at, note) VALUES ($1, $2) RETURNING at, note, made, $3, at < made AND date(at) = '1999-01-02'`,
		at, at.Format(timeLayout), at.Format(time.RFC3339Nano)).Scan(&got, &note, &made, &expression, &ordered))
	assert.Equal(t, at, got)
	assert.Equal(t, at.Format(timeLayout), note)
	assert.Equal(t, at.Format(time.RFC3339Nano), expression)
	assert.WithinDuration(t, time.Now(), made, time.Hour)
	assert.True(t, ordered)
}

func TestKeptStatementsFollowTheSchemaAndMayNest(t *testing.T) {
	s := open(t, tempPath(t), long)
	tx := begin(t, s, engine.TxOptions{}, ledger, `INSERT INTO ledger VALUES (1), (2)`)
	const query = `SELECT * FROM ledger WHERE n >= $1`
	var n, m int
	require.NoError(t, tx.QueryRowContext(t.Context(), query, 1).Scan(&n))
	_, err := tx.ExecContext(t.Context(), `ALTER TABLE ledger ADD m DEFAULT 7`)
	require.NoError(t, err)

	rows, err := tx.QueryContext(t.Context(), query, 1)
	require.NoError(t, err)
	for want := 1; want <= 2; want++ {
		require.NoError(t, tx.QueryRowContext(t.Context(), query, 2).Scan(&n, &m))
		for i := range 2 * idleStatements {
			require.NoError(t, tx.QueryRowContext(t.Context(), fmt.Sprint("SELECT ", i)).Scan(&n))
			require.Equal(t, i, n)
		}
		require.True(t, rows.Next())
		require.NoError(t, rows.Scan(&n, &m))
		assert.Equal(t, []int{want, 7}, []int{n, m})
	}
	require.NoError(t, rows.Close())
}

func TestCloseEndsOpenTransactions(t *testing.T) {
	path := tempPath(t)
	s := open(t, path, long)
	run(t, s, ledger)
	b := openLane(t, s).batch()
	tx := begin(t, s, engine.TxOptions{}, `INSERT INTO ledger VALUES (1)`)
	require.NoError(t, s.Close())
	_, err := tx.Commit(t.Context(), b)
	assert.ErrorIs(t, err, fault.Unavailable)
	assert.Zero(t, scalar[int](t, open(t, path, long), entries))
}
