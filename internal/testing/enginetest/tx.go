package enginetest

import (
	"context"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

var txCases = []testCase{
	{"SQL, records, alerts and the receipt commit together", func(f *fixture) {
		f.ledger()
		for i, o := range []engine.TxOptions{{}, {ReadCommitted: true}} {
			held := f.do(claim(alice, f.load(alice).Head, 1))
			g := group(write(alice, held, part("gold", "1")), write(bob, f.load(bob).Head))
			g.Alerts = []engine.Alert{{ID: random(), Key: alice, Reason: engine.Lost}}
			b := f.w().txBatch(g)
			tx := f.begin(o)
			f.exec(tx, insertEntry, i)
			assert.Len(f, f.entries(), i)
			f.commit(tx, b, engine.Applied)
			assert.NoError(f, tx.Rollback())

			assert.Len(f, f.entries(), i+1)
			f.holds(alice, g.Ops[0].Next, part("gold", "1"))
			f.holds(bob, g.Ops[1].Next)
			assert.Len(f, f.signals(1), i+1)
			f.resolves(b, true)
		}
	}},
	{"a stale group rolls the SQL back", func(f *fixture) {
		f.ledger()
		b := f.w().txBatch(group(write(alice, record.Head{}), check(bob, record.Head{Version: 1})))
		tx := f.beginEntry(1)
		f.commit(tx, b, engine.Stale)
		assert.NoError(f, tx.Rollback())
		assert.Empty(f, f.entries())
		f.holds(alice, record.Head{})
		f.resolves(b, false)
	}},
	{"a fenced commit rolls the SQL back", func(f *fixture) {
		f.ledger()
		b := f.w().txBatch(engine.Group{})
		f.resolves(b, false)
		assert.ErrorIs(f, errOf(f.beginEntry(1).Commit(f.ctx, b)), engine.ErrFenced)
		assert.Empty(f, f.entries())
	}},
	{"nothing outlives a rollback", func(f *fixture) {
		f.ledger()
		b := f.w().txBatch(group(write(alice, record.Head{})))
		tx := f.beginEntry(1)
		stmt, err := tx.PrepareContext(f.ctx, insertEntry)
		require.NoError(f, err)
		rows, err := tx.QueryContext(f.ctx, `SELECT n FROM ledger`)
		require.NoError(f, err)
		defer rows.Close()
		require.NoError(f, tx.Rollback())
		require.NoError(f, tx.Rollback())

		assert.Error(f, errOf(stmt.ExecContext(f.ctx, 2)))
		assert.Error(f, errOf(tx.ExecContext(f.ctx, insertEntry, 3)))
		assert.Error(f, tx.QueryRowContext(f.ctx, insertEntry+` RETURNING n`, 4).Scan(new(int)))
		assert.Error(f, errOf(tx.Commit(f.ctx, b)))
		assert.Empty(f, f.entries())
		f.holds(alice, record.Head{})
	}},
	{"a statement after the game's own ROLLBACK does not commit", func(f *fixture) {
		f.ledger()
		tx := f.beginEntry(1)
		// An engine may refuse any of these, or count the transaction as lost.
		_, _ = tx.ExecContext(f.ctx, `ROLLBACK`)
		_, _ = tx.ExecContext(f.ctx, insertEntry, 2)
		_ = tx.Rollback()
		assert.Empty(f, f.entries())
	}},
	{"a savepoint undoes only itself", func(f *fixture) {
		f.ledger()
		b := f.w().txBatch(engine.Group{})
		tx := f.beginEntry(1)
		f.exec(tx, `SAVEPOINT inner_1`)
		f.exec(tx, insertEntry, 2)
		require.Error(f, errOf(tx.ExecContext(f.ctx, insertEntry, 1)))
		f.exec(tx, `ROLLBACK TO SAVEPOINT inner_1`)
		f.exec(tx, `RELEASE SAVEPOINT inner_1`)
		f.exec(tx, insertEntry, 3)
		f.commit(tx, b, engine.Applied)
		assert.Equal(f, []int{1, 3}, f.entries())
	}},
	{"the end of Begin's context rolls back", func(f *fixture) {
		f.ledger()
		b := f.w().txBatch(engine.Group{})
		ctx, cancel := context.WithCancel(f.ctx)
		tx, err := f.e.Begin(ctx, engine.TxOptions{})
		require.NoError(f, err)
		defer tx.Rollback() //nolint:errcheck // the transaction is lost on purpose
		f.exec(tx, insertEntry, 1)
		cancel()
		f.autocommit(insertEntry, 1) // waits for the row
		_, err = tx.Commit(f.ctx, b)
		require.NotEmpty(f, fault.CodeOf(err))
		assert.NotErrorIs(f, err, fault.OutcomeUnknown)
		f.resolves(b, false)
	}},
	{"Commit goes by its own context", func(f *fixture) {
		f.ledger()
		b := f.w().txBatch(engine.Group{})
		ctx, cancel := context.WithCancel(f.ctx)
		cancel()
		assert.ErrorIs(f, errOf(f.beginEntry(1).Commit(ctx, b)), fault.Canceled)
		assert.Empty(f, f.entries())
	}},
	{"a read-only transaction cannot write, and holds up nobody", func(f *fixture) {
		f.ledger()
		tx := f.begin(engine.TxOptions{ReadOnly: true})
		assert.Zero(f, f.count(tx))
		f.autocommit(insertEntry, 1)
		f.create(alice)
		assert.Zero(f, f.count(tx), "it sees one moment")
		require.Error(f, errOf(tx.ExecContext(f.ctx, insertEntry, 2)))
		require.NoError(f, tx.Rollback())
		assert.Equal(f, []int{1}, f.entries())
	}},
	{"autocommit keeps each statement that succeeds", func(f *fixture) {
		f.ledger()
		tx := f.begin(engine.TxOptions{Autocommit: true})
		f.exec(tx, insertEntry, 1)
		assert.Equal(f, []int{1}, f.entries())
		require.Error(f, errOf(tx.ExecContext(f.ctx, insertEntry, 1)))
		require.NoError(f, tx.QueryRowContext(f.ctx, insertEntry+` RETURNING n`, 2).Scan(new(int)))
		require.NoError(f, tx.Rollback())
		assert.Error(f, errOf(tx.ExecContext(f.ctx, insertEntry, 3)))
		assert.Equal(f, []int{1, 2}, f.entries())
	}},
	{"transactions are serializable", func(f *fixture) {
		f.ledger()
		f.race(func(racer int, w *writer) {
			b := w.txBatch(engine.Group{})
			tx, err := w.e.Begin(f.ctx, engine.TxOptions{})
			if !assert.NoError(f, err) {
				return
			}
			defer tx.Rollback() //nolint:errcheck // a loser may fail in any way
			var n int
			if tx.QueryRowContext(f.ctx, `SELECT count(*) FROM ledger`).Scan(&n) == nil && n == 0 {
				time.Sleep(moment) // widens the race
				if _, err := tx.ExecContext(f.ctx, insertEntry, racer); err == nil {
					_, _ = tx.Commit(f.ctx, b)
				}
			}
		})
		assert.Len(f, f.entries(), 1)
	}},
	{"Raw reaches the driver's connection", func(f *fixture) {
		err := f.begin(engine.TxOptions{}).Raw(func(c any) error {
			assert.NotNil(f, c)
			return assert.AnError
		})
		assert.ErrorIs(f, err, assert.AnError)
	}},
	{"the game cannot exhaust Custody's connections", func(f *fixture) {
		f.create(alice)
		size := f.e.Pool().Size
		require.Positive(f, size)
		var open []engine.Tx
		for waits := f.e.Pool().Waits; f.e.Pool().Waits == waits; {
			require.LessOrEqual(f, len(open), size)
			// A slow start is not a full pool, so only a counted wait ends the loop.
			ctx, cancel := context.WithCancel(f.ctx)
			defer cancel()
			timer := time.AfterFunc(10*moment, cancel)
			tx, err := f.e.Begin(ctx, engine.TxOptions{ReadOnly: true})
			if timer.Stop(); err == nil {
				defer tx.Rollback() //nolint:errcheck // the timer may have ended it
				open = append(open, tx)
			}
			require.NoError(f, f.ctx.Err())
		}
		stats := f.e.Pool()
		assert.Positive(f, stats.InUse)
		assert.LessOrEqual(f, stats.InUse, stats.Open)
		assert.LessOrEqual(f, stats.Open, stats.Size)
		assert.Positive(f, stats.Waited)

		f.do(save(alice, f.load(alice).Head))
		assert.Len(f, f.scan(engine.Range{}), 1)
		f.beat(engine.Beat{Holder: 1, Lease: time.Hour})
		f.furnish(1)
		assert.Len(f, f.signals(1), 1)
		for _, tx := range open {
			_ = tx.Rollback()
		}
		f.until("the pool is free", func() bool { return f.e.Pool().InUse == 0 })
	}},
}

const insertEntry = `INSERT INTO ledger (n) VALUES ($1)`

// ledger creates the game's table.
func (f *fixture) ledger() { f.autocommit(`CREATE TABLE ledger (n BIGINT PRIMARY KEY)`) }

func (f *fixture) begin(o engine.TxOptions) engine.Tx {
	f.Helper()
	tx, err := f.e.Begin(f.ctx, o)
	require.NoError(f, err)
	f.Cleanup(func() { _ = tx.Rollback() })
	return tx
}

// beginEntry begins a transaction that has added n to the ledger.
func (f *fixture) beginEntry(n int) engine.Tx {
	f.Helper()
	tx := f.begin(engine.TxOptions{})
	f.exec(tx, insertEntry, n)
	return tx
}

func (f *fixture) exec(tx engine.Tx, query string, args ...any) {
	f.Helper()
	require.NoError(f, errOf(tx.ExecContext(f.ctx, query, args...)), query)
}

func (f *fixture) commit(tx engine.Tx, b engine.Batch, want engine.Verdict) {
	f.Helper()
	verdict, err := tx.Commit(f.ctx, b)
	require.NoError(f, err)
	require.Equal(f, want, verdict)
}

func (f *fixture) autocommit(query string, args ...any) {
	f.Helper()
	tx := f.begin(engine.TxOptions{Autocommit: true})
	f.exec(tx, query, args...)
	require.NoError(f, tx.Rollback())
}

func (f *fixture) count(tx engine.Tx) (n int) {
	f.Helper()
	require.NoError(f, tx.QueryRowContext(f.ctx, `SELECT count(*) FROM ledger`).Scan(&n))
	return n
}

// entries returns what has been committed to the ledger.
func (f *fixture) entries() (entries []int) {
	f.Helper()
	tx := f.begin(engine.TxOptions{ReadOnly: true})
	rows, err := tx.QueryContext(f.ctx, `SELECT n FROM ledger ORDER BY n`)
	require.NoError(f, err)
	defer rows.Close()
	for rows.Next() {
		var n int
		require.NoError(f, rows.Scan(&n))
		entries = append(entries, n)
	}
	require.NoError(f, rows.Err())
	require.NoError(f, tx.Rollback())
	return entries
}
