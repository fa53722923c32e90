package table

import (
	"context"
	"reflect"
	"regexp"
	"strings"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/fault"
)

// origin says who chooses a column's value.
type origin uint8

const (
	given     origin = iota // the game, always
	generated               // the database, if the field is zero in a new row
	computed                // the database, always
	unfilled                // nobody: it is declared in words that only another database generates from
)

// declaration is what CREATE TABLE said of a column.
type declaration struct {
	Name         string
	Declared     string // its type, such as character varying(20)
	Counts       bool   // it is an identity, or SQLite's rowid
	Guarded      bool   // it is GENERATED ALWAYS AS IDENTITY
	Computed     bool
	InPrimaryKey bool
	DefaultValue string
}

// A primary key without an index of its own is the rowid.
const sqliteDeclarationsQuery = `
SELECT name, type AS declared, pk > 0 AND NOT EXISTS (SELECT 1 FROM pragma_index_list($1, $2) WHERE origin = 'pk') AS counts,
	hidden > 1 AS computed, pk > 0 AS in_primary_key, coalesce(dflt_value, '') AS default_value
FROM pragma_table_xinfo($1, $2)`

// readDeclarations asks the database for the columns' types and origins.
func (l *layout) readDeclarations(ctx context.Context, q custody.Querier) (err error) {
	declarations := make([]declaration, len(l.columns))
	if l.postgres {
		if l.types, err = l.pgTypes(ctx, q); err != nil {
			return err
		}
		for at, t := range l.types {
			declarations[at] = t.declaration
		}
	} else {
		args := []any{l.name, nil}
		if schema, name, qualified := strings.Cut(l.name, "."); qualified {
			args = []any{name, schema}
		}
		found, err := custody.QueryAll[declaration](ctx, q, sqliteDeclarationsQuery, args...)
		if err != nil {
			return err
		}
		for _, d := range found { // SQLite itself names a missing table or column, at the first statement
			if at := l.find(d.Name); at >= 0 {
				declarations[at] = d
			}
		}
	}
	for at, d := range declarations {
		l.origins = append(l.origins, d.origin(&l.columns[at]))
	}
	return nil
}

var (
	literalsAndCasts = regexp.MustCompile(`'[^']*'|::[\w ."]+(\([\d, ]+\))?`)
	functionCall     = regexp.MustCompile(`(?i)[\w"]\(|\b(current_|local)(time|date)`)
	// SQLite accepts any words as a type, and gives these no meaning.
	serialType = regexp.MustCompile(`(?i)^(small|big)?serial[248]?$| (identity|auto_increment)$`)
)

func (d declaration) origin(f *field) origin {
	calls := functionCall.MatchString(literalsAndCasts.ReplaceAllString(d.DefaultValue, ""))
	switch {
	case f.Has("version"), f.Has("tombstone"):
		return given
	case d.Computed:
		return computed
	case d.Counts, strings.HasPrefix(d.DefaultValue, "nextval("), calls && (f.Has("key") || d.InPrimaryKey):
		return generated
	case d.DefaultValue == "" && serialType.MatchString(d.Declared):
		return unfilled
	case f.Has("generated"):
		return generated
	}
	return given
}

// inserted returns the columns that Insert sends for this row.
func (l *layout) inserted(r encoded) (columns []int, err error) {
	for at, origin := range l.origins {
		c := &l.columns[at]
		switch zero := r.field(c).IsZero(); {
		case origin == unfilled && zero:
			return nil, fault.New(fault.Schema, "SQLite does not generate column %s as it is declared; make it INTEGER PRIMARY KEY AUTOINCREMENT", c.quoted)
		case origin == given, origin != computed && !zero:
			columns = append(columns, at)
		}
	}
	if invalid := l.checkKey(r, columns); invalid != nil {
		return nil, invalid
	}
	return columns, nil
}

// checkGeneratedKeys refuses to upsert a row that has no key yet. All such rows would replace each other.
func (l *layout) checkGeneratedKeys(rows reflect.Value) error {
	for at, origin := range l.origins {
		c := &l.columns[at]
		if origin == given || origin != unfilled && !c.Has("key") {
			continue
		}
		for i := range rows.Len() {
			if rows.Index(i).FieldByIndex(c.Index).IsZero() {
				return fault.New(fault.Invalid, "row %d has zero for the generated key %s; add a new row with Insert, which returns its key", i, c.quoted)
			}
		}
	}
	return nil
}
