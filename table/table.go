// Package table gives versioned writes to a table that the game made: compare-and-swap for one row, and a bulk upsert
// in which the higher version wins. It is not an ORM. It creates no tables, and finds rows only by equal values.
//
// A struct describes the table. Each exported field is a column, named by its db tag or else in snake_case:
//
//	type Item struct {
//		Owner   string `db:"owner,key"`
//		Slot    int    `db:"slot,key"`
//		Name    string
//		Version int64 `db:"version,version"`
//		Deleted bool  `db:"deleted,tombstone"` // optional
//		Hovered bool  `db:"-"`                 // not a column
//	}
//
// Every call joins the Tx in its context, or runs as its own. A call that fails has changed nothing, even if the Tx
// goes on. To write only while a player is still held, call Store.Assert or Store.AssertEach first in the same Tx.
package table

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/fault"
)

// Table is the struct T mapped to a table. It is safe for concurrent use.
type Table[T any] struct {
	store *custody.Store
	*mapping
	known atomic.Pointer[layout]
}

// New maps T to the table with this name, which may be "schema.table". Names are quoted, so on PostgreSQL their case
// matters. It does no I/O.
//
// T needs one or more key fields, whose columns are together the primary key or a unique index, and one version field
// of a signed integer type. A field may be a bool, number, string, time.Time or []byte, a type that is both a driver.Valuer
// and an sql.Scanner, or a pointer to one of these. Any other slice, map or struct is stored as JSON, by the rules for a
// record's fields. A type that would not come back as it was saved is ErrInvalid.
func New[T any](s *custody.Store, name string) (*Table[T], error) {
	m, err := newMapping(reflect.TypeFor[T](), name)
	if err != nil {
		return nil, named(err, "table.New", "")
	}
	return &Table[T]{store: s, mapping: m}, nil
}

// Get returns the row with this key, given in the order of T's key fields. A missing or deleted row is ErrNotFound.
func (t *Table[T]) Get(ctx context.Context, key ...any) (T, error) {
	var row T
	r, invalid := t.encodeKey(key)
	if invalid != nil {
		return row, named(invalid, "Get", t.name)
	}
	err := t.run(ctx, t.store.Read, "Get", func(ctx context.Context, q custody.Querier, l *layout) (err error) {
		missing := fault.Wrap(fault.NotFound, sql.ErrNoRows, "")
		row, err = t.one(ctx, q, l.get, l.arguments(r, t.keys), missing)
		return err
	})
	return rowOr(row, err)
}

// Insert stores a new row and returns it as stored. A zero version becomes 1, and over a tombstone the version goes on
// from the tombstone's. If the key is taken, the error matches both ErrExists and ErrConflict.
//
// A zero field is left to the database if its column is generated: a serial or an identity, SQLite's INTEGER PRIMARY KEY,
// a key whose default calls a function, or a field with the tag option generated.
func (t *Table[T]) Insert(ctx context.Context, row T) (T, error) {
	return t.swap(ctx, opInsert, row, func(l *layout, r encoded) (string, []any, error) {
		if r.version < 0 {
			return "", nil, fault.New(fault.Invalid, "the version is negative")
		}
		columns, err := l.inserted(r)
		if err != nil {
			return "", nil, err
		}
		args := l.arguments(r, columns)
		args[slices.Index(columns, t.version)] = max(r.version, 1)
		return l.insert(columns), args, nil
	}, fault.Wrap(fault.Exists, fault.Conflict, "a row has this key"))
}

// Update replaces the stored row if that still has row's version, and returns it as stored, one version higher.
// If it has changed or is gone, Update returns ErrConflict.
func (t *Table[T]) Update(ctx context.Context, row T) (T, error) {
	return t.swap(ctx, "Update", row, func(l *layout, r encoded) (string, []any, error) {
		return l.update, l.arguments(r, l.written), t.canRaise(r.version)
	}, errChanged)
}

// Delete deletes the stored row under the same condition as Update, and returns its last state.
// If T has a tombstone field, the row stays, marked and one version higher, so that an older save cannot bring it back.
func (t *Table[T]) Delete(ctx context.Context, row T) (T, error) {
	return t.swap(ctx, "Delete", row, func(l *layout, r encoded) (_ string, _ []any, err error) {
		if t.tombstone >= 0 {
			err = t.canRaise(r.version)
		}
		return l.delete, append(l.arguments(r, t.keys), r.version), err
	}, errChanged)
}

const opInsert = "Insert"

var errChanged = fault.New(fault.Conflict, "the row has another version, or is gone")

// swap runs a statement that returns the row it wrote, or no row if it is refused.
func (t *Table[T]) swap(ctx context.Context, op string, row T, statement func(*layout, encoded) (string, []any, error), refused error) (T, error) {
	r, invalid := t.encode(reflect.ValueOf(&row).Elem(), make([]driver.Value, t.slots))
	if invalid == nil && op != opInsert { // only Insert can leave the key to the database
		invalid = t.checkKey(r, t.keys)
	}
	var stored T
	if invalid != nil {
		return stored, named(invalid, op, t.name)
	}
	err := t.run(ctx, t.store.Write, op, func(ctx context.Context, q custody.Querier, l *layout) error {
		query, args, err := statement(l, r)
		if err == nil {
			stored, err = t.one(ctx, q, query, args, refused)
		}
		return err
	})
	return rowOr(stored, err)
}

// one returns the only row of a query.
func (t *Table[T]) one(ctx context.Context, q custody.Querier, query string, args []any, none error) (row T, err error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return row, err
	}
	defer rows.Close()
	result := none
	if rows.Next() {
		result = nil
		if err := t.reader.Scan(rows, reflect.ValueOf(&row).Elem()); err != nil {
			result = fault.Wrap(fault.Schema, err, "the row does not fit %T", row)
		} else if rows.Next() {
			result = fault.New(fault.Schema, "several rows have this key; the key columns need a unique index")
		}
	}
	if err := rows.Err(); err != nil {
		return row, err
	}
	return row, result
}

// runner is Store.Read or Store.Write.
type runner func(context.Context, func(context.Context, custody.Querier) error, ...custody.TxOption) error

// run calls fn as a transaction or a savepoint, so that an error undoes whatever fn wrote.
func (t *Table[T]) run(ctx context.Context, in runner, op string, fn func(context.Context, custody.Querier, *layout) error) error {
	err := in(ctx, func(ctx context.Context, q custody.Querier) (err error) {
		l := t.known.Load()
		// Only a bulk statement names the columns' types, so only it must see an ALTER TABLE at once.
		if l == nil || l.postgres && op == opUpsertAll {
			if l, err = t.describe(ctx, q, t.store.Dialect()); err != nil {
				return err
			}
			t.known.Store(l)
		}
		return fn(ctx, q, l)
	}, custody.Name(t.name+"."+op))
	err = named(err, op, t.name)
	if code := fault.CodeOf(err); code == fault.Database || code == fault.Schema {
		t.known.Store(nil) // the table may have been altered
	}
	return err
}

// named makes err a *custody.Error that names the call of this package, and not the Read or Write under it.
func named(err error, op, table string) error {
	if err == nil {
		return nil
	}
	e, ok := err.(*fault.Error) //nolint:errorlint // any other error becomes the cause
	if !ok {
		e = fault.Wrap(fault.Database, err, "")
	}
	renamed := *e
	renamed.Op, renamed.Kind = op, table
	return &renamed
}

// rowOr keeps what a failed attempt read from reaching the caller.
func rowOr[T any](row T, err error) (T, error) {
	if err != nil {
		return *new(T), err
	}
	return row, nil
}
