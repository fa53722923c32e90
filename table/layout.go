package table

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/engine"
)

// layout is a mapping on one database, with its statements for a single row.
type layout struct {
	*mapping
	postgres bool
	types    []pgType // by column, on PostgreSQL

	get, insert, update, delete, upsert string
}

func (m *mapping) describe(ctx context.Context, q custody.Querier) (l *layout, err error) {
	l = &layout{mapping: m, postgres: q.(interface{ Dialect() engine.Dialect }).Dialect() == engine.PostgreSQL}
	if l.postgres {
		if l.types, err = m.pgTypes(ctx, q); err != nil {
			return nil, err
		}
	}

	version := m.columns[m.version].quoted
	snapshot := m.join(m.all, ", ", func(at int, name string) string {
		switch {
		case at == m.version:
			return "coalesce(" + name + ", 0)"
		case l.postgres && l.types[at].IsArray && m.columns[at].shape == list:
			return "to_json(" + name + ")"
		}
		return name
	})
	returning := " RETURNING " + snapshot
	// where matches the live row, with placeholders numbered as in columns.
	where := func(columns []int) string {
		match := " WHERE " + m.join(m.keys, " AND ", func(at int, name string) string {
			return name + " = " + placeholder(slices.Index(columns, at))
		})
		if m.tombstone >= 0 {
			match += " AND " + m.columns[m.tombstone].quoted + " IS NOT TRUE"
		}
		return match
	}
	current := func(i int) string { return " AND coalesce(" + version + ", 0) = " + placeholder(i) }
	raised := "coalesce(t." + version + ", 0) + 1"
	values := m.into() + " VALUES (" + m.join(m.all, ", ", func(at int, _ string) string { return placeholder(at) }) + ")"

	l.get = "SELECT " + snapshot + " FROM " + m.quoted + where(m.keys)
	l.upsert = values + m.ifNewer()
	l.update = "UPDATE " + m.quoted + " AS t" + m.set(raised, func(at int, _ string) string { return placeholder(at) }) +
		where(m.all) + current(m.version) + returning
	l.insert = values + m.onConflict() + " DO NOTHING" + returning
	l.delete = "DELETE FROM " + m.quoted
	if m.tombstone >= 0 {
		tombstone := m.columns[m.tombstone].quoted
		higher := fmt.Sprintf("CASE WHEN excluded.%s > %s THEN excluded.%[1]s ELSE %[2]s END", version, raised)
		l.insert = values + m.onConflict() + " DO UPDATE" + m.set(higher, excluded) + " WHERE t." + tombstone + returning
		l.delete = fmt.Sprintf("UPDATE %s AS t SET %s = TRUE, %s = %s", m.quoted, tombstone, version, raised)
	}
	l.delete += where(m.keys) + current(len(m.keys)) + returning
	return l, nil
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

func (m *mapping) into() string {
	return "INSERT INTO " + m.quoted + " AS t (" + m.join(m.all, ", ", bare) + ")"
}

func (m *mapping) onConflict() string { return " ON CONFLICT (" + m.join(m.keys, ", ", bare) + ")" }

// set assigns every column but the key.
func (m *mapping) set(version string, other func(at int, name string) string) string {
	columns := slices.DeleteFunc(slices.Clone(m.all), func(at int) bool { return slices.Contains(m.keys, at) })
	return " SET " + m.join(columns, ", ", func(at int, name string) string {
		if at == m.version {
			return name + " = " + version
		}
		return name + " = " + other(at, name)
	})
}

// ifNewer makes an INSERT an upsert in which the higher version wins.
func (m *mapping) ifNewer() string {
	version := m.columns[m.version].quoted
	return m.onConflict() + " DO UPDATE" + m.set("excluded."+version, excluded) +
		" WHERE coalesce(t." + version + ", 0) < excluded." + version
}

// arguments returns the given columns of a row, to bind.
func (l *layout) arguments(r encoded, columns []int) []any {
	args := make([]any, len(columns))
	for i, at := range columns {
		value := r.value(&l.columns[at])
		if list, ok := value.(jsonList); l.postgres && value != nil {
			value = string(l.types[at].appendText(nil, value))
		} else if ok {
			value = string(list)
		}
		args[i] = value
	}
	return args
}
