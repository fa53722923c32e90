package table

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"reflect"
	"slices"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/fault"
)

// Policy says what a stale row does to the others of its batch.
type Policy uint8

const (
	// Fail, the default, writes nothing and returns ErrConflict if any row is stale.
	Fail Policy = iota
	// SkipStale writes the other rows.
	SkipStale
)

// Result says what became of a batch. Its indexes are into the batch, in ascending order.
type Result struct {
	// Applied is the number of rows written, so it is 0 after an error.
	Applied int
	// Stale lists the rows whose version was not above the stored one, or repeated that of an earlier row with their key.
	Stale []int
	// Superseded lists the rows left out because the batch has their key at a higher version. They do not count as stale.
	Superseded []int
}

const opUpsertAll = "UpsertAll"

// Upsert stores a row if its key is new or its version is above the stored one, and otherwise returns ErrConflict.
// The caller raises the version, which must be at least 1. A key that the database generates must not be zero.
func (t *Table[T]) Upsert(ctx context.Context, row T) error {
	_, err := t.upsert(ctx, "Upsert", []T{row}, Fail, (*layout).upsertEach)
	return err
}

// UpsertAll is Upsert for any number of rows, under the last policy given or else [Fail]. With ErrConflict, the result
// still lists the stale rows. Any other error, such as an invalid row or a violated constraint, also writes nothing.
//
// Rows are written in key order, so two batches cannot deadlock with each other. PostgreSQL gets one statement
// for each 128 MiB of values.
func (t *Table[T]) UpsertAll(ctx context.Context, rows []T, policy ...Policy) (Result, error) {
	chosen := Fail
	if len(policy) > 0 {
		chosen = policy[len(policy)-1]
	}
	return t.upsert(ctx, opUpsertAll, rows, chosen, func(l *layout, ctx context.Context, q custody.Querier, rows []encoded) ([]int, error) {
		if l.postgres {
			return l.upsertSet(ctx, q, rows)
		}
		return l.upsertEach(ctx, q, rows)
	})
}

// upserter writes rows whose keys differ, and returns the indexes of the stale ones.
type upserter func(*layout, context.Context, custody.Querier, []encoded) ([]int, error)

func (t *Table[T]) upsert(ctx context.Context, op string, rows []T, policy Policy, write upserter) (Result, error) {
	batch, err := t.encodeAll(reflect.ValueOf(rows))
	if err != nil || len(batch) == 0 {
		return Result{}, named(err, op, t.name)
	}
	batch, repeated, superseded := t.newest(batch)
	var result Result
	err = t.run(ctx, t.store.Write, op, func(ctx context.Context, q custody.Querier, l *layout) error {
		if err := l.checkGeneratedKeys(reflect.ValueOf(rows)); err != nil {
			return err
		}
		stale, err := write(l, ctx, q, batch)
		if err != nil {
			return err
		}
		result = Result{Applied: len(batch) - len(stale), Stale: append(stale, repeated...), Superseded: superseded}
		slices.Sort(result.Stale)
		if len(result.Stale) > 0 && policy != SkipStale {
			return fault.New(fault.Conflict, "%d of %d rows are stale, the first at index %d", len(result.Stale), len(rows), result.Stale[0])
		}
		return nil
	})
	if fault.CodeOf(err) == fault.Conflict {
		result.Applied = 0
		return result, err
	}
	return rowOr(result, err)
}

func (m *mapping) encodeAll(rows reflect.Value) ([]encoded, error) {
	batch, width := make([]encoded, rows.Len()), m.slots
	values := make([]driver.Value, len(batch)*width)
	for i := range batch {
		r, err := m.encode(rows.Index(i), values[i*width:][:width])
		if err == nil {
			err = m.checkKey(r, m.keys)
		}
		if err != nil {
			return nil, fault.Wrap(fault.Invalid, err.Err, "row %d: %s", i, err.Detail)
		}
		if r.version < 1 {
			return nil, fault.New(fault.Invalid, "row %d has version %d; an upsert needs at least 1", i, r.version)
		}
		batch[i] = r
		batch[i].index = i
	}
	return batch, nil
}

// newest sorts a batch by key and keeps the first row of the highest version for each. It lists the rest.
func (m *mapping) newest(batch []encoded) (kept []encoded, repeated, superseded []int) {
	byKey := func(a, b encoded) int {
		for _, at := range m.keys {
			slot := m.columns[at].slot
			if order := compare(a.slots[slot], b.slots[slot]); order != 0 {
				return order
			}
		}
		return 0
	}
	slices.SortFunc(batch, func(a, b encoded) int {
		return cmp.Or(byKey(a, b), cmp.Compare(b.version, a.version), cmp.Compare(a.index, b.index))
	})
	kept = batch[:1]
	for _, r := range batch[1:] {
		switch last := kept[len(kept)-1]; {
		case byKey(last, r) != 0:
			kept = append(kept, r)
		case last.version == r.version:
			repeated = append(repeated, r.index)
		default:
			superseded = append(superseded, r.index)
		}
	}
	slices.Sort(superseded)
	return kept, repeated, superseded
}

// upsertEach runs a statement for each row, which on SQLite costs no round trip.
func (l *layout) upsertEach(ctx context.Context, q custody.Querier, rows []encoded) (stale []int, err error) {
	exec := func(ctx context.Context, args ...any) (sql.Result, error) {
		return q.ExecContext(ctx, l.upsert, args...)
	}
	if len(rows) > 1 {
		prepared, err := q.PrepareContext(ctx, l.upsert)
		if err != nil {
			return nil, err
		}
		defer prepared.Close()
		exec = prepared.ExecContext
	}
	for _, r := range rows {
		n, err := affected(exec(ctx, l.arguments(r, l.written)...))
		if err != nil {
			return nil, err
		}
		if n == 0 {
			stale = append(stale, r.index)
		}
	}
	return stale, nil
}
