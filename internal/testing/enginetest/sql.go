package enginetest

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

var sqlCases = []testCase{
	{"$1 is the first argument wherever it stands", func(f *fixture) {
		const query = `SELECT CAST($2 AS TEXT) || ' $1''$2 ' /* $3 */ || CAST($1 AS TEXT) -- $4
			|| CAST($2 AS TEXT) AS "$5"`
		tx := f.begin(engine.TxOptions{ReadOnly: true})
		stmt, err := tx.PrepareContext(f.ctx, query)
		require.NoError(f, err)
		defer stmt.Close()
		var got string
		require.NoError(f, tx.QueryRowContext(f.ctx, query, "a", "b").Scan(&got))
		assert.Equal(f, "b $1'$2 ab", got)
		require.NoError(f, stmt.QueryRowContext(f.ctx, "c", "$1").Scan(&got))
		assert.Equal(f, "$1 $1'$2 c$1", got)
	}},
	{"a missing or surplus argument is refused", func(f *fixture) {
		f.autocommit(`CREATE TABLE pairs (a BIGINT, b BIGINT)`)
		for _, args := range [][]any{nil, {1}, {1, 2, 3}} {
			tx := f.begin(engine.TxOptions{})
			assert.Error(f, errOf(tx.ExecContext(f.ctx, `INSERT INTO pairs VALUES ($2, $1)`, args...)), args)
			require.NoError(f, tx.Rollback())
		}
	}},
	{"values come back as they were", func(f *fixture) {
		f.autocommit(`CREATE TABLE things (id BIGINT, at TIMESTAMPTZ, data BYTEA, note VARCHAR(99), flag BOOLEAN)`)
		type thing struct {
			id   int64
			at   sql.NullTime
			data []byte
			note any
			flag sql.NullBool
		}
		at := time.Date(2031, 2, 3, 4, 5, 6, 789012000, time.FixedZone("", 5*3600))
		tx := f.begin(engine.TxOptions{})
		for _, want := range []thing{
			{math.MinInt64, sql.NullTime{Time: at, Valid: true}, []byte{0, 255, '\''}, "2031-02-03T04:05:06Z", sql.NullBool{Bool: true, Valid: true}},
			{math.MaxInt64, sql.NullTime{Time: at.UTC().Add(-time.Microsecond), Valid: true}, []byte{}, "", sql.NullBool{Valid: true}},
			{1, sql.NullTime{}, []byte("123"), "2031-02-03 04:05:06.000000000+00:00", sql.NullBool{}},
			{2, sql.NullTime{}, nil, nil, sql.NullBool{}},
		} {
			f.exec(tx, `INSERT INTO things VALUES ($1, $2, $3, $4, $5)`, want.id, want.at, want.data, want.note, want.flag)
			var got thing
			require.NoError(f, tx.QueryRowContext(f.ctx, `SELECT * FROM things WHERE id = $1`, want.id).
				Scan(&got.id, &got.at, &got.data, &got.note, &got.flag))
			got.at.Time, want.at.Time = got.at.Time.UTC(), want.at.Time.UTC()
			assert.Equal(f, want, got)
		}
		var latest time.Time
		require.NoError(f, tx.QueryRowContext(f.ctx, `SELECT max(at) FROM things WHERE at <= $1`, at.UTC()).Scan(&latest))
		assert.True(f, latest.Equal(at), "times compare as instants, whatever their zone")

		result, err := tx.ExecContext(f.ctx, `DELETE FROM things WHERE id > $1`, 0)
		require.NoError(f, err)
		n, err := result.RowsAffected()
		require.NoError(f, err)
		assert.EqualValues(f, 3, n)
		assert.ErrorIs(f, tx.QueryRowContext(f.ctx, `SELECT id FROM things WHERE id = 1`).Scan(&n), sql.ErrNoRows)
	}},
	{"Classify names each violation", func(f *fixture) {
		f.ledger()
		f.autocommit(insertEntry, 1)
		f.autocommit(`CREATE TABLE items (name TEXT NOT NULL UNIQUE, entry BIGINT REFERENCES ledger (n) ON DELETE RESTRICT,
			price BIGINT CONSTRAINT fair_price CHECK (price > 0))`)
		f.autocommit(`INSERT INTO items VALUES ('sword', 1, 1)`)
		for query, want := range map[string]fault.Code{
			`INSERT INTO ledger VALUES (1)`:            fault.Exists,
			`INSERT INTO items VALUES ('sword', 1, 1)`: fault.Exists,
			`INSERT INTO items VALUES ('axe', 2, 1)`:   fault.ForeignKey,
			`DELETE FROM ledger`:                       fault.ForeignKey,
			`INSERT INTO items VALUES (NULL, 1, 1)`:    fault.NotNull,
			`INSERT INTO items VALUES ('axe', 1, 0)`:   fault.Check,
			`SELECT * FROM nowhere`:                    fault.Database,
			`not SQL at all`:                           fault.Database,
		} {
			tx := f.begin(engine.TxOptions{})
			_, cause := tx.ExecContext(f.ctx, query)
			require.Error(f, cause, query)
			cause = fmt.Errorf("the game says: %w", cause)
			var got *fault.Error
			require.ErrorAs(f, f.e.Classify(cause), &got, query)
			assert.Equal(f, want, got.Code, query)
			assert.False(f, got.Retryable, query)
			assert.ErrorIs(f, got, cause)
			if want == fault.Check {
				assert.Equal(f, "fair_price", got.Constraint)
			}
			assert.NoError(f, tx.Rollback(), query)
		}
	}},
	{"Classify leaves other errors alone", func(f *fixture) {
		for _, err := range []error{nil, assert.AnError, sql.ErrNoRows, io.EOF, io.ErrUnexpectedEOF} {
			assert.NoError(f, f.e.Classify(err))
		}
	}},
	{"a deferred violation fails the commit", func(f *fixture) {
		f.ledger()
		f.autocommit(`CREATE TABLE items (entry BIGINT REFERENCES ledger (n) DEFERRABLE INITIALLY DEFERRED)`)
		b := f.w().txBatch(group(write(alice, record.Head{})))
		tx := f.beginEntry(1)
		f.exec(tx, `INSERT INTO items VALUES (2)`)
		assert.Equal(f, fault.ForeignKey, fault.CodeOf(errOf(tx.Commit(f.ctx, b))))
		assert.Empty(f, f.entries())
		f.holds(alice, record.Head{})
		f.resolves(b, false)
	}},
	{"after an interrupted statement nothing commits", func(f *fixture) {
		f.ledger()
		b := f.w().txBatch(engine.Group{})
		tx := f.beginEntry(0)
		ctx, cancel := context.WithTimeout(f.ctx, 4*moment)
		defer cancel()
		_, err := tx.ExecContext(ctx, `INSERT INTO ledger
			WITH RECURSIVE forever (n) AS (SELECT 1 UNION ALL SELECT n + 0 FROM forever) SELECT n FROM forever WHERE n < 0`)
		require.Error(f, err)
		if _, err := tx.ExecContext(f.ctx, insertEntry, 2); err != nil {
			assert.Error(f, errOf(tx.Commit(f.ctx, b)))
		}
		_ = tx.Rollback() // an engine may count the transaction as lost
		assert.Empty(f, f.entries())
	}},
}
