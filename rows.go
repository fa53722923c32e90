package custody

import (
	"cmp"
	"context"
	"database/sql"
	"math"
	"reflect"

	"github.com/custody/custody/internal/column"
	"github.com/custody/custody/internal/fault"
)

// QueryAll returns every row of a query, or of a statement with RETURNING.
//
// If T is a struct or a pointer to one, each column fills the field of that db tag, or else of that name in snake_case.
// Any other T, time.Time and an sql.Scanner included, takes a single column. Values are read as package table writes
// them, so a slice, map or struct comes from JSON or from a PostgreSQL array. A row that does not fit T is ErrSchema.
func QueryAll[T any](ctx context.Context, q Querier, query string, args ...any) ([]T, error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	return scanRows[T](rows, false, math.MaxInt)
}

// QueryOne is [QueryAll] for exactly one row. With none, its error matches both ErrNotFound and sql.ErrNoRows.
// More than one is ErrInvalid.
func QueryOne[T any](ctx context.Context, q Querier, query string, args ...any) (T, error) {
	return required(queryRow[T](ctx, q, false, query, args))
}

// QueryOptional is [QueryOne], but reports a missing row as found == false and no error.
func QueryOptional[T any](ctx context.Context, q Querier, query string, args ...any) (row T, found bool, err error) {
	return queryRow[T](ctx, q, false, query, args)
}

// QueryScalar is [QueryOne] for a single column, whatever its name, so a struct is read from JSON.
// A NULL needs a pointer, slice, map or sql.Null as T.
func QueryScalar[T any](ctx context.Context, q Querier, query string, args ...any) (T, error) {
	return required(queryRow[T](ctx, q, true, query, args))
}

func required[T any](row T, found bool, err error) (T, error) {
	if err == nil && !found {
		err = fault.Wrap(fault.NotFound, sql.ErrNoRows, "")
	}
	return row, err
}

func queryRow[T any](ctx context.Context, q Querier, scalar bool, query string, args []any) (row T, found bool, err error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return row, false, err
	}
	all, err := scanRows[T](rows, scalar, 2)
	if len(all) > 1 {
		return row, false, fault.New(fault.Invalid, "the query returned more than one row")
	}
	if len(all) == 0 {
		return row, false, err
	}
	return all[0], true, nil
}

// scanRows reads up to limit rows, and closes them.
func scanRows[T any](rows *sql.Rows, scalar bool, limit int) ([]T, error) {
	// Close is not deferred: after a Scanner has panicked, it would wait for ever. The transaction's end closes the rows.
	var all []T
	var reader column.Reader
	var misfit error
	for misfit == nil && len(all) < limit && rows.Next() {
		if all = append(all, *new(T)); len(all) == 1 {
			names, err := rows.Columns()
			if err != nil {
				return nil, err
			}
			if reader, misfit = column.NewReader(reflect.TypeFor[T](), names, scalar); misfit != nil {
				break
			}
		}
		misfit = reader.Scan(rows, reflect.ValueOf(&all[len(all)-1]).Elem())
	}
	// The database's own errors stay bare, for Read or Write to classify.
	if err := cmp.Or(rows.Err(), rows.Close()); err != nil {
		return nil, err
	}
	if misfit != nil {
		return nil, fault.Wrap(fault.Schema, misfit, "row %d does not fit %v", len(all), reflect.TypeFor[T]())
	}
	return all, nil
}
