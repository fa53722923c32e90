package table

import (
	"context"
	"database/sql/driver"
	"maps"
	"slices"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/column"
	"github.com/custody/custody/internal/fault"
)

// Where selects the rows in which each column, by its name in the table, has the given value. A nil value selects NULL.
type Where map[string]any

// ListOption widens what List returns.
type ListOption uint8

// WithTombstones also lists deleted rows, so that a game which saves by upsert can go on from their versions.
const WithTombstones ListOption = 1

// List returns the rows that match, such as an owner's, in the order of their keys. An empty Where matches every row.
// A column that T does not map, or maps as JSON, is ErrInvalid.
func (t *Table[T]) List(ctx context.Context, where Where, options ...ListOption) ([]T, error) {
	columns, values, err := t.encodeWhere(where)
	if err != nil {
		return nil, named(err, "List", t.name)
	}
	var rows []T
	err = t.run(ctx, t.store.Read, "List", func(ctx context.Context, q custody.Querier, l *layout) (err error) {
		query := "SELECT " + l.snapshot + " FROM " + t.quoted + " WHERE TRUE"
		var args []any
		for i, at := range columns {
			if query += " AND " + t.columns[at].quoted; values[i] == nil {
				query += " IS NULL"
				continue
			}
			query += " = " + placeholder(len(args))
			args = append(args, l.argument(at, values[i]))
		}
		if !slices.Contains(options, WithTombstones) {
			query += t.andLive()
		}
		rows, err = custody.QueryAll[T](ctx, q, query+" ORDER BY "+t.join(t.keys, ", ", bare), args...)
		return err
	})
	return rowOr(rows, err)
}

// encodeWhere returns the columns in a fixed order, so that the same selection is always the same statement.
func (m *mapping) encodeWhere(where Where) (columns []int, values []driver.Value, err error) {
	for _, name := range slices.Sorted(maps.Keys(where)) {
		at := m.find(name)
		if at < 0 || m.columns[at].Encoding.IsJSON() {
			usable := slices.DeleteFunc(slices.Clone(m.all), func(at int) bool { return m.columns[at].Encoding.IsJSON() })
			return nil, nil, fault.New(fault.Invalid, "cannot select by %.80q; the columns to select by are %s", name, m.join(usable, ", ", bare))
		}
		value, err := column.Convert(where[name])
		if err != nil {
			return nil, nil, fault.Wrap(fault.Invalid, err, "column %s", m.columns[at].quoted)
		}
		columns, values = append(columns, at), append(values, value)
	}
	return columns, values, nil
}
