package postgres

import (
	"context"
	"regexp"
	"strings"

	"github.com/custody/custody/internal/fault"
)

const (
	// ownSchema stands in a search_path for the schema that has the role's name, if there is one.
	ownSchema = "$user"
	// longestName is where PostgreSQL cuts a name.
	longestName = 63
)

// pathEntry matches one schema in a search_path.
var pathEntry = regexp.MustCompile(`"(?:[^"]|"")*"|[^,\s]+`)

// schemaName is the store's schema in SQL: as an identifier, and as a string that holds that identifier.
type schemaName struct{ identifier, literal string }

// path returns a setting that shows no other schema.
func (n schemaName) path() setting { return setting{"search_path", n.literal} }

// locate finds the store's schema, which is the first of the search_path, and returns its name as SQL has it.
// It refuses where PostgreSQL's choice could be another store than the one that was meant.
func locate(ctx context.Context, conn connection) (only schemaName, exists bool, err error) {
	var (
		path, schema, role string
		found              string // the first schema on the path that holds a store
		format1            bool   // of that store
	)
	err = conn.QueryRow(ctx, `SELECT current_setting('search_path'), s, current_user, quote_ident(s), quote_literal(quote_ident(s)),
		to_regclass(quote_ident(current_schema()) || '.custody_migrations') IS NOT NULL,
		coalesce((SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
			WHERE c.oid = to_regclass('custody_migrations')), ''),
		NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = to_regclass('custody_heads') AND attname = 'born')
		FROM coalesce(current_schema(), '') s`).Scan(&path, &schema, &role, &only.identifier, &only.literal, &exists, &found, &format1)
	if err != nil {
		return only, false, err
	}
	for _, entry := range pathEntry.FindAllString(path, -1) {
		switch name := unquote(entry); {
		case name == ownSchema && schema != role:
		case name == ownSchema, name == schema, len(name) > longestName && schema != "" && strings.HasPrefix(name, schema):
			// Nobody chose the role's own schema, and a build of format 1 opens the first store on the path.
			if !exists && found != "" && (name == ownSchema || format1) {
				return only, false, fault.New(fault.Config, "the schema %q, which is first in the search_path (%s), holds no store, "+
					"and %q does; set search_path to just the schema that you mean", schema, path, found)
			}
			return only, exists, nil
		default:
			return only, false, fault.New(fault.Config,
				"the schema %q, which is first in the search_path, does not exist or the role may not use it", name)
		}
	}
	return only, false, fault.New(fault.Config, "the search_path (%s) names no schema that exists", path)
}

// unquote returns the name that an entry of a search_path spells. PostgreSQL folds only ASCII letters.
func unquote(entry string) string {
	if quoted, ok := strings.CutPrefix(entry, `"`); ok {
		return strings.ReplaceAll(strings.TrimSuffix(quoted, `"`), `""`, `"`)
	}
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, entry)
}
