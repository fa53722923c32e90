package table

import (
	"context"
	"database/sql/driver"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/column"
)

// layout is a mapping on one database, with its statements for a single row.
type layout struct {
	*mapping
	postgres bool
	types    []pgType // by column, on PostgreSQL
	origins  []origin // by column
	written  []int    // the columns that an update or an upsert sends

	snapshot                    string // selects the columns
	get, update, delete, upsert string
}

func (m *mapping) describe(ctx context.Context, q custody.Querier, dialect custody.Dialect) (l *layout, err error) {
	l = &layout{mapping: m, postgres: dialect == custody.PostgreSQL}
	if err := l.readDeclarations(ctx, q); err != nil {
		return nil, err
	}
	l.written = slices.DeleteFunc(slices.Clone(m.all), func(at int) bool {
		return (l.origins[at] == generated || l.origins[at] == computed) && !m.columns[at].Has("key")
	})

	version := m.columns[m.version].quoted
	l.snapshot = m.join(m.all, ", ", bare)
	// where matches the live row, with placeholders numbered as in columns.
	where := func(columns []int) string {
		return " WHERE " + m.join(m.keys, " AND ", func(at int, name string) string {
			return name + " = " + placeholder(slices.Index(columns, at))
		}) + m.andLive()
	}
	current := func(i int) string { return " AND coalesce(" + version + ", 0) = " + placeholder(i) }

	l.get = "SELECT " + l.snapshot + " FROM " + m.quoted + where(m.keys)
	l.upsert = l.upsertInto() + m.values(l.written) + l.ifNewer()
	l.update = "UPDATE " + m.quoted + " AS t" + l.set(m.raised(), placeholders(l.written)) +
		where(l.written) + current(slices.Index(l.written, m.version)) + " RETURNING " + l.snapshot
	l.delete = "DELETE FROM " + m.quoted
	if m.tombstone >= 0 {
		l.delete = fmt.Sprintf("UPDATE %s AS t SET %s = TRUE, %s = %s", m.quoted, m.columns[m.tombstone].quoted, version, m.raised())
	}
	l.delete += where(m.keys) + current(len(m.keys)) + " RETURNING " + l.snapshot
	return l, nil
}

// insert returns the statement that adds a row with these columns, or replaces its tombstone.
func (l *layout) insert(columns []int) string {
	action := " DO NOTHING"
	if l.tombstone >= 0 {
		higher := fmt.Sprintf("CASE WHEN excluded.%s > %s THEN excluded.%[1]s ELSE %[2]s END", l.columns[l.version].quoted, l.raised())
		action = " DO UPDATE" + l.set(higher, excluded) + " WHERE t." + l.columns[l.tombstone].quoted
	}
	return l.into(columns) + l.values(columns) + l.onConflict() + action + " RETURNING " + l.snapshot
}

func (m *mapping) raised() string { return "coalesce(t." + m.columns[m.version].quoted + ", 0) + 1" }

// andLive is the condition that leaves tombstones out.
func (m *mapping) andLive() string {
	if m.tombstone < 0 {
		return ""
	}
	return " AND " + m.columns[m.tombstone].quoted + " IS NOT TRUE"
}

// placeholders numbers the columns in the order given.
func placeholders(columns []int) func(at int, name string) string {
	return func(at int, _ string) string { return placeholder(slices.Index(columns, at)) }
}

func placeholder(i int) string { return "$" + strconv.Itoa(i+1) }

func bare(_ int, name string) string     { return name }
func excluded(_ int, name string) string { return "excluded." + name }

// join lists an expression for each of the columns, given its index and its quoted name.
func (m *mapping) join(columns []int, separator string, expression func(at int, name string) string) string {
	parts := make([]string, len(columns))
	for i, at := range columns {
		parts[i] = expression(at, m.columns[at].quoted)
	}
	return strings.Join(parts, separator)
}

func (m *mapping) into(columns []int) string {
	return "INSERT INTO " + m.quoted + " AS t (" + m.join(columns, ", ", bare) + ")"
}

func (m *mapping) values(columns []int) string {
	return " VALUES (" + m.join(columns, ", ", placeholders(columns)) + ")"
}

// upsertInto begins an upsert, which names a row by its key even if only the database may choose one.
func (l *layout) upsertInto() string {
	if l.postgres && slices.ContainsFunc(l.keys, func(at int) bool { return l.types[at].Guarded }) {
		return l.into(l.written) + " OVERRIDING SYSTEM VALUE"
	}
	return l.into(l.written)
}

func (m *mapping) onConflict() string { return " ON CONFLICT (" + m.join(m.keys, ", ", bare) + ")" }

// set assigns every written column but the key.
func (l *layout) set(version string, other func(at int, name string) string) string {
	columns := slices.DeleteFunc(slices.Clone(l.written), func(at int) bool { return slices.Contains(l.keys, at) })
	return " SET " + l.join(columns, ", ", func(at int, name string) string {
		if at == l.version {
			return name + " = " + version
		}
		return name + " = " + other(at, name)
	})
}

// ifNewer makes an INSERT an upsert in which the higher version wins.
func (l *layout) ifNewer() string {
	version := l.columns[l.version].quoted
	return l.onConflict() + " DO UPDATE" + l.set("excluded."+version, excluded) +
		" WHERE coalesce(t." + version + ", 0) < excluded." + version
}

// arguments returns the given columns of a row, to bind.
func (l *layout) arguments(r encoded, columns []int) []any {
	args := make([]any, len(columns))
	for i, at := range columns {
		args[i] = l.argument(at, r.value(&l.columns[at]))
	}
	return args
}

func (l *layout) argument(at int, value driver.Value) driver.Value {
	if l.postgres && value != nil {
		return string(l.types[at].appendText(nil, value))
	}
	if text, ok := value.(column.JSON); ok {
		return string(text)
	}
	return value
}
