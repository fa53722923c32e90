package table

import (
	"context"
	"database/sql/driver"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/column"
	"github.com/custody/custody/internal/fault"
)

// pgType is a column's type. A value can travel as text for the server to parse, so any type works, in any of
// pgx's modes.
type pgType struct {
	Bare    string // without the length, since a cast to that would cut a value where an assignment refuses it
	Output  string // its output function, which a domain shares with its base type
	IsArray bool
	Unnests bool // an array of it can be sent, and unnest gives its elements back whole
	declaration
}

const pgTypesQuery = `
SELECT a.attname AS name, format_type(a.atttypid, a.atttypmod) AS declared, format_type(a.atttypid, -1) AS bare,
	t.typoutput::text AS output, t.typcategory = 'A' AS is_array,
	t.typcategory NOT IN ('A', 'C') AND t.typdelim = ',' AND t.typarray <> 0 AS unnests,
	a.attidentity <> '' AS counts, a.attidentity = 'a' AS guarded, a.attgenerated <> '' AS computed,
	EXISTS (SELECT FROM pg_index i WHERE i.indrelid = a.attrelid AND i.indisprimary AND a.attnum = ANY (i.indkey)) AS in_primary_key,
	coalesce(pg_get_expr(d.adbin, d.adrelid), t.typdefault, '') AS default_value
FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
WHERE a.attrelid = $1::text::regclass AND a.attnum > 0 AND NOT a.attisdropped`

func (m *mapping) pgTypes(ctx context.Context, q custody.Querier) ([]pgType, error) {
	found, err := custody.QueryAll[pgType](ctx, q, pgTypesQuery, m.quoted)
	if err != nil {
		return nil, err
	}
	types := make([]pgType, len(m.columns))
	for i, c := range m.columns {
		at := slices.IndexFunc(found, func(t pgType) bool { return t.Name == c.Column })
		if at < 0 {
			return nil, fault.New(fault.Database, "the table has no column %s, for field %s", c.quoted, c.Name)
		}
		if types[i] = found[at]; types[i].IsArray && c.Encoding.IsJSON() && !c.FitsArray() {
			return nil, fault.New(fault.Schema, "column %s is an array, which cannot hold %v; make it jsonb", c.quoted, c.Go)
		}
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
	case column.JSON:
		if t.IsArray {
			return column.AppendArray(b, v)
		}
		return t.appendText(b, string(v))
	}
	return fmt.Append(b, value)
}
