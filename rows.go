package custody

import (
	"cmp"
	"context"
	"database/sql"
	"math"
	"reflect"
	"time"

	"github.com/georgysavva/scany/v2/sqlscan"

	"github.com/custody/custody/internal/fault"
)

// QueryAll returns every row of a query, or of a statement with RETURNING.
//
// If T is a struct or a pointer to one, each column fills the field of that db tag, or else of that name in snake_case.
// Any other T, time.Time and an sql.Scanner included, takes a single column. A row that does not fit T is ErrSchema.
func QueryAll[T any](ctx context.Context, q Querier, query string, args ...any) ([]T, error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	return scanRows[T](rows, isTime[T](), math.MaxInt)
}

// QueryOne is [QueryAll] for exactly one row. With none, its error matches both ErrNotFound and sql.ErrNoRows.
// More than one is ErrInvalid.
func QueryOne[T any](ctx context.Context, q Querier, query string, args ...any) (T, error) {
	return required(queryRow[T](ctx, q, isTime[T](), query, args))
}

// QueryOptional is [QueryOne], but reports a missing row as found == false and no error.
func QueryOptional[T any](ctx context.Context, q Querier, query string, args ...any) (row T, found bool, err error) {
	return queryRow[T](ctx, q, isTime[T](), query, args)
}

// QueryScalar is [QueryOne] for a single column, whatever its name. A NULL needs a pointer or an sql.Null as T.
func QueryScalar[T any](ctx context.Context, q Querier, query string, args ...any) (T, error) {
	return required(queryRow[T](ctx, q, true, query, args))
}

func required[T any](row T, found bool, err error) (T, error) {
	if err == nil && !found {
		err = fault.Wrap(fault.NotFound, sql.ErrNoRows, "")
	}
	return row, err
}

// isTime picks out the one struct that database/sql scans whole, although it is no sql.Scanner.
func isTime[T any]() bool {
	t := reflect.TypeFor[T]()
	return t == reflect.TypeFor[time.Time]() || t == reflect.TypeFor[*time.Time]()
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
	scanner := sqlscan.NewRowScanner(rows)
	var all []T
	var misfit error
	for misfit == nil && len(all) < limit && rows.Next() {
		all = append(all, *new(T))
		if row := &all[len(all)-1]; scalar {
			misfit = rows.Scan(row)
		} else if pointee := structBehind(row); pointee != nil {
			misfit = scanner.Scan(pointee)
		} else {
			misfit = scanner.Scan(row)
		}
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

// structBehind points a *T that is a pointer to a row's struct at a new one, and returns that. Otherwise it returns nil.
func structBehind[T any](row *T) any {
	t := reflect.TypeFor[T]()
	if t.Kind() != reflect.Pointer || t.Elem().Kind() != reflect.Struct || t.Implements(reflect.TypeFor[sql.Scanner]()) {
		return nil
	}
	reflect.ValueOf(row).Elem().Set(reflect.New(t.Elem()))
	return *row
}
