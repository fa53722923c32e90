package table

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/column"
	"github.com/custody/custody/internal/fault"
)

// maxStatementBytes keeps a statement below PostgreSQL's limit of 1 GB, even if escaping makes it four times as long.
var maxStatementBytes = 128 << 20

// upsertSet is upsertEach as one set-based statement, for PostgreSQL.
func (l *layout) upsertSet(ctx context.Context, q custody.Querier, rows []encoded) (stale []int, err error) {
	for len(rows) > 0 {
		count := 0
		for size := 0; count < len(rows) && size < maxStatementBytes; count++ {
			size += rows[count].size
		}
		args, elements := make([]any, len(l.written)), make([]string, len(l.columns))
		for i, at := range l.written {
			args[i], elements[at] = l.array(rows[:count], at, placeholder(i))
		}
		positions, err := custody.QueryAll[int](ctx, q, l.bulkStatement(elements), append(args, count)...)
		if err != nil {
			return nil, err
		}
		for _, n := range positions {
			if n == 0 {
				return nil, fault.New(fault.Schema, "a row was stored under another key than it was given, so the stale rows are unknown")
			}
			stale = append(stale, rows[n-1].index)
		}
		rows = rows[count:]
	}
	return stale, nil
}

// bulkStatement upserts rows in their order, and returns the position, from 1, of each that is stale.
// Its arguments are an array for each written column, and then the number of rows.
//
// RETURNING cannot give a position, so a row is stale if its key did not come back. That takes grouping, and not a join,
// which a plan made for a few rows would run as a nested loop. It is skipped if every row came back.
func (l *layout) bulkStatement(elements []string) string {
	element := func(at int, _ string) string { return elements[at] }
	asStored := func(at int, _ string) string { return elements[at] + "::" + l.types[at].Declared }
	alias := func(at int, _ string) string { return "k" + strconv.Itoa(at) }
	return fmt.Sprintf(`WITH custody_applied AS (%s SELECT %s%s RETURNING %s)
SELECT min(n) FROM (SELECT generate_series(1, %s), %s UNION ALL SELECT 0, * FROM custody_applied) AS given (n, %s)
WHERE (SELECT count(*) FROM custody_applied) <> %[5]s GROUP BY %[7]s HAVING count(*) = 1`,
		l.upsertInto(), l.join(l.written, ", ", element), l.ifNewer(), l.join(l.keys, ", ", bare),
		placeholder(len(l.written))+"::bigint", l.join(l.keys, ", ", asStored), l.join(l.keys, ", ", alias))
}

// array returns one column of the rows as the argument for this parameter, and the expression for its elements.
func (l *layout) array(rows []encoded, at int, parameter string) (arg any, element string) {
	c, t := &l.columns[at], &l.types[at]
	unnest := func(of string) string { return "unnest(" + parameter + "::" + of + "[])" }
	is := func(e column.Encoding, outputs ...string) bool {
		return c.Encoding == e && slices.Contains(outputs, t.Output)
	}
	switch {
	case is(column.Integer, "int2out", "int4out", "int8out"):
		return integers(rows, c), unnest(t.Bare)
	// pgx sends these slices in binary, which neither side has to spell out or parse.
	case is(column.Float, "float4out", "float8out"):
		return gather(rows, c, reflect.Value.Float), unnest("float8")
	case is(column.Text, "textout", "varcharout"):
		return gather(rows, c, reflect.Value.String), unnest("text")
	case is(column.Boolean, "boolout"):
		return gather(rows, c, reflect.Value.Bool), unnest("boolean")
	case is(column.Instant, "timestamptz_out"):
		return gather(rows, c, column.TimeOf), unnest("timestamptz")
	case t.Unnests:
		return literal(rows, c, t), unnest(t.Bare)
	}
	// An array of arrays would have to be rectangular, and unnest would flatten it.
	return literal(rows, c, t), unnest("text") + "::" + t.Bare
}

func gather[V any](rows []encoded, c *field, get func(reflect.Value) V) []V {
	values := make([]V, len(rows))
	for i := range rows {
		values[i] = get(rows[i].field(c))
	}
	return values
}

// literal spells one column of the rows as an array.
func literal(rows []encoded, c *field, t *pgType) string {
	var b, element []byte
	for i := range rows {
		b = append(b, ',')
		if value := rows[i].value(c); value == nil {
			b = append(b, "NULL"...)
		} else {
			element = t.appendText(element[:0], value)
			b = column.AppendQuoted(b, element)
		}
	}
	b[0] = '{'
	return string(append(b, '}'))
}

// integers is literal for an integer field. Most are small, so their text is shorter than binary and quicker to send.
func integers(rows []encoded, c *field) string {
	b := make([]byte, 0, 8*len(rows))
	for i := range rows {
		b = strconv.AppendInt(append(b, ','), rows[i].field(c).Int(), 10)
	}
	b[0] = '{'
	return string(append(b, '}'))
}
