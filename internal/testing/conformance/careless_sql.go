package conformance

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"sync/atomic"

	"github.com/custody/custody"
)

var carelessSQLCases = []func(*world){
	nilValuerPanicsInItsCallerOnly,
	whatIsLeftOpenStopsNoCommit,
	rowsStayReadableAcrossOtherStatements,
	hungWritesLeaveConnectionsForOthers,
}

type pointerValuer struct{ text string }

func (v *pointerValuer) Value() (driver.Value, error) { return v.text, nil }

func nilValuerPanicsInItsCallerOnly(w *world) {
	a := w.withLedger("a")
	alice := a.join("alice", 0)
	w.NoError(await(w, start(func() error {
		return a.Tx(w.ctx, func(ctx context.Context) error {
			func() {
				defer func() { _ = recover() }()
				_ = a.Write(ctx, func(ctx context.Context, q custody.Querier) error {
					_, err := q.ExecContext(ctx, insertEntry, "undone")
					return cmp.Or(err, credit(ctx, alice, 100), q.QueryRowContext(ctx, echo, (*pointerValuer)(nil)).Scan(new(string)), errGame)
				})
			}()
			return cmp.Or(credit(ctx, alice, 1), a.book(ctx, "kept"))
		})
	})))
	w.Equal(1, a.stored("alice").Value.Gold)
	w.Equal([]string{"kept"}, w.entries())
}

const threeRows = `SELECT 'a' AS letter UNION ALL SELECT 'b' UNION ALL SELECT 'c'`

func whatIsLeftOpenStopsNoCommit(w *world) {
	a := w.withLedger("a", func(o *custody.Options) { o.Retry.MaxAttempts = 1 })
	booked := 0
	for name, leave := range map[string]func(context.Context, custody.Querier) error{
		"rows":      func(ctx context.Context, q custody.Querier) error { return errOf(q.QueryContext(ctx, threeRows)) },
		"row":       func(ctx context.Context, q custody.Querier) error { return q.QueryRowContext(ctx, threeRows).Err() },
		"statement": func(ctx context.Context, q custody.Querier) error { return errOf(q.PrepareContext(ctx, threeRows)) },
		"raw bytes": func(ctx context.Context, q custody.Querier) error {
			rows, err := q.QueryContext(ctx, threeRows)
			if err != nil || !rows.Next() {
				return cmp.Or(err, errGame)
			}
			return rows.Scan(new(sql.RawBytes))
		},
	} {
		write := func(ctx context.Context, entry string, result error) error {
			return a.Write(ctx, func(ctx context.Context, q custody.Querier) error {
				return cmp.Or(errOf(q.ExecContext(ctx, insertEntry, name+entry)), leave(ctx, q), result)
			})
		}
		w.NoError(await(w, start(func() error { return a.Read(w.ctx, leave) })), name)
		w.NoError(await(w, start(func() error { return write(w.ctx, " alone", nil) })), name)
		w.NoError(await(w, start(func() error {
			return a.Tx(w.ctx, func(ctx context.Context) error {
				_ = write(ctx, " undone", errGame)
				return write(ctx, " nested", nil)
			})
		})), name)
		booked += 2
		w.Len(w.entries(), booked, name)
	}
	w.until("the connections are given back", func() bool { return a.Stats().Pool.InUse == 0 })
}

func rowsStayReadableAcrossOtherStatements(w *world) {
	a := w.withLedger("a", func(o *custody.Options) { o.Retry.MaxAttempts = 1 })
	var kept *sql.Rows
	w.NoError(a.Write(w.ctx, func(ctx context.Context, q custody.Querier) error {
		rows := must(q.QueryContext(ctx, threeRows))(w)
		for rows.Next() {
			var letter string
			w.NoError(rows.Scan(&letter))
			w.NoError(a.book(ctx, letter))
			w.Equal("letter", must(rows.ColumnTypes())(w)[0].Name())
		}
		kept = must(q.QueryContext(ctx, threeRows))(w)
		return rows.Err()
	}))
	w.Equal([]string{"a", "b", "c"}, w.entries())
	w.False(kept.Next())
	w.Error(kept.Err(), "rows that were cut short must not look complete")
}

func hungWritesLeaveConnectionsForOthers(w *world) {
	a := w.withLedger("a")
	hangs, _ := w.hang()
	for range 3 * a.Stats().Pool.Size {
		ctx, cancel := context.WithCancel(w.ctx)
		var inside atomic.Bool
		start(func() error {
			return a.Write(ctx, func(context.Context, custody.Querier) error { inside.Store(true); hangs(); return nil })
		})
		w.until("the next Write begins", inside.Load)
		cancel()
	}
	w.NoError(a.book(w.ctx, "afterwards"))
}
