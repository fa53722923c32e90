package table

import (
	"context"
	"database/sql/driver"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/fault"
)

// pgType is a column's type. Values travel as text and the server parses them, so that any type works, in any of
// pgx's modes.
type pgType struct {
	Name     string // of the column
	Declared string // such as character varying(20)
	Bare     string // without the length, since a cast to that would cut a value where an assignment refuses it
	Output   string // its output function, which a domain shares with its base type
	IsArray  bool
	Unnests  bool // an array of it can be sent, and unnest gives its elements back whole
}

const pgTypesQuery = `
SELECT a.attname AS name, format_type(a.atttypid, a.atttypmod) AS declared, format_type(a.atttypid, -1) AS bare,
	t.typoutput::text AS output, t.typcategory = 'A' AS is_array,
	t.typcategory NOT IN ('A', 'C') AND t.typdelim = ',' AND t.typarray <> 0 AS unnests
FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
WHERE a.attrelid = $1::text::regclass AND a.attnum > 0 AND NOT a.attisdropped`

func (m *mapping) pgTypes(ctx context.Context, q custody.Querier) ([]pgType, error) {
	found, err := custody.QueryAll[pgType](ctx, q, pgTypesQuery, m.quoted)
	if err != nil {
		return nil, err
	}
	types := make([]pgType, len(m.columns))
	for i, c := range m.columns {
		at := slices.IndexFunc(found, func(t pgType) bool { return t.Name == c.name })
		if at < 0 {
			return nil, fault.New(fault.Database, "the table has no column %s, for field %s", c.quoted, c.field.Name)
		}
		types[i] = found[at]
	}
	return types, nil
}

// appendText appends a value, which is not nil, as PostgreSQL reads it for this type.
func (t *pgType) appendText(b []byte, value driver.Value) []byte {
	switch v := value.(type) {
	case int64:
		return strconv.AppendInt(b, v, 10)
	case float64:
		return strconv.AppendFloat(b, v, 'f', -1, 64)
	case bool:
		if t.Output == "boolout" {
			return strconv.AppendBool(b, v)
		}
		return strconv.AppendInt(b, int64(rank[v]), 10)
	case string:
		if t.Output == "byteaout" {
			return t.appendText(b, []byte(v))
		}
		return append(b, v...)
	case []byte:
		if t.Output == "byteaout" {
			return hex.AppendEncode(append(b, `\x`...), v)
		}
		return append(b, v...)
	case time.Time:
		if t.Output == "date_out" {
			return v.AppendFormat(b, time.DateOnly)
		}
		// In UTC, a column without a zone keeps the instant too.
		return v.UTC().Truncate(time.Microsecond).AppendFormat(b, time.RFC3339Nano)
	case jsonList:
		if t.IsArray {
			return appendList(b, v)
		}
		return t.appendText(b, string(v))
	}
	return fmt.Append(b, value)
}

// appendList appends a list as an array literal.
func appendList(b []byte, l jsonList) []byte {
	b = append(b, '{')
	if !strings.Contains(string(l), `\`) { // without escapes, JSON spells the elements as PostgreSQL does
		return append(append(b, l[1:len(l)-1]...), '}')
	}
	var elements []string
	_ = json.Unmarshal([]byte(l), &elements) // it was marshaled from strings
	for _, element := range elements {
		b = append(appendQuoted(b, []byte(element)), ',')
	}
	b[len(b)-1] = '}'
	return b
}

func appendQuoted(b, text []byte) []byte {
	b = append(b, '"')
	for _, c := range text {
		if c == '"' || c == '\\' {
			b = append(b, '\\')
		}
		b = append(b, c)
	}
	return append(b, '"')
}

// maxStatementBytes keeps a statement well below the protocol's limit of 1 GB.
var maxStatementBytes = 256 << 20

// arrays returns one array literal for each column, holding as many of the rows as fit in a statement.
func (l *layout) arrays(rows []encoded) (args []any, count int) {
	arrays := make([][]byte, len(l.columns))
	var text []byte
	for size := 0; count < len(rows) && size < maxStatementBytes; count++ {
		for at, value := range rows[count].values {
			b := append(arrays[at], ',')
			switch value.(type) {
			case nil:
				b = append(b, "NULL"...)
			case int64, float64, bool:
				b = l.types[at].appendText(b, value)
			default:
				text = l.types[at].appendText(text[:0], value)
				b = appendQuoted(b, text)
			}
			size += len(b) - len(arrays[at])
			arrays[at] = b
		}
	}
	for _, b := range arrays {
		b[0] = '{'
		args = append(args, string(append(b, '}')))
	}
	return args, count
}

// bulkStatement upserts the rows of arrays in their order, and returns the position, from 1, of each that is stale.
//
// RETURNING cannot give a position, so a row is stale if its key did not come back. That takes grouping, and not a join,
// which a plan made for a few rows would run as a nested loop. It is skipped if every row came back.
func (l *layout) bulkStatement() string {
	element := func(at int, _ string) string {
		if t := l.types[at]; !t.Unnests {
			return "unnest(" + placeholder(at) + "::text[])::" + t.Bare
		}
		return "unnest(" + placeholder(at) + "::" + l.types[at].Bare + "[])"
	}
	alias := func(at int, _ string) string { return "k" + strconv.Itoa(at) }
	asStored := func(at int, name string) string { return element(at, name) + "::" + l.types[at].Declared }
	count := placeholder(len(l.columns)) + "::bigint"
	return fmt.Sprintf(`WITH custody_applied AS (%s SELECT %s%s RETURNING %s)
SELECT min(n) FROM (SELECT generate_series(1, %s), %s UNION ALL SELECT 0, * FROM custody_applied) AS given (n, %s)
WHERE (SELECT count(*) FROM custody_applied) <> %[5]s GROUP BY %[7]s HAVING count(*) = 1`,
		l.into(), l.join(l.all, ", ", element), l.ifNewer(), l.join(l.keys, ", ", bare),
		count, l.join(l.keys, ", ", asStored), l.join(l.keys, ", ", alias))
}

// upsertSet upserts rows, whose keys differ, and returns the indexes of the stale ones.
func (l *layout) upsertSet(ctx context.Context, q custody.Querier, rows []encoded) (stale []int, err error) {
	for len(rows) > 0 {
		args, count := l.arrays(rows)
		positions, err := custody.QueryAll[int](ctx, q, l.bulkStatement(), append(args, count)...)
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
