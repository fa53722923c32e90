package table

import (
	"cmp"
	"context"
	"database/sql"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/observe"
)

// Expect says how many rows a statement should change.
type Expect struct {
	Rows    int    // the number of rows supplied to it
	Policy  Policy // for a shortfall
	Message string // leads the error's detail
}

// Exec runs one INSERT, UPDATE or DELETE of the game's, and returns how many rows it changed.
//
// Fewer than want.Rows is ErrConflict, unless the policy is [SkipStale]. More is always ErrInvalid, since the statement
// has then reached rows that it was not given. After either error the statement is undone.
func Exec(ctx context.Context, s *custody.Store, want Expect, query string, args ...any) (applied int, err error) {
	err = s.Write(ctx, func(ctx context.Context, q custody.Querier) (err error) {
		if applied, err = affected(q.ExecContext(ctx, query, args...)); err != nil {
			return err
		}
		code := fault.Conflict
		if applied > want.Rows {
			code = fault.Invalid
		} else if applied == want.Rows || want.Policy == SkipStale {
			return nil
		}
		return fault.New(code, "%s: changed %d rows for %d supplied", cmp.Or(want.Message, "the statement"), applied, want.Rows)
	}, custody.Name(observe.Caller(1)))
	return rowOr(applied, named(err, "table.Exec", ""))
}

func affected(result sql.Result, err error) (int, error) {
	if err != nil {
		return 0, err
	}
	n, err := result.RowsAffected()
	return int(n), err
}
