package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/engine"
)

const lots = `{"kind":"lot","id":"a","value":{"item":"axe","price":30,"tags":["t1","t2"]}}
{"kind":"lot","id":"b","value":{"item":"axe","price":4,"tags":["t2"]}}
{"kind":"lot","id":"c","value":{"item":"7","price":-1,"tags":[]}}
`

func (s shell) found(args ...string) (ids []string) {
	for _, m := range decoded[admin.Match](s, append([]string{"find", "lot"}, args...)...) {
		ids = append(ids, m.ID)
	}
	return ids
}

func TestIndexesOnTheCommandLine(t *testing.T) {
	onBoth(t, func(s shell) {
		s.input(lots).ok("import", "-")
		s.ok("index", "create", "lot", "price", "$.item", "$.price", "--types", "text,number")
		s.ok("index", "create", "lot", "tags", "$.tags[*]")
		s.fails(exitRefused, `"axe" is in ["a" "b"]`, "index", "create", "lot", "item", "$.item", "--unique")
		s.fails(exitRefused, "has another definition", "index", "create", "lot", "tags", "$.item")
		assert.Equal(s, []string{"b", "a"}, s.found("price", "axe"))
		assert.Equal(s, []string{"c"}, s.found("price", "7", "--to", "-1"))
		s.fails(exitUsage, "needs a number for $.price", "find", "lot", "price", "axe", "cheap")
		assert.JSONEq(s, `{"key":["t2"],"ids":["a","b"]}`, s.ok("index", "duplicates", "lot", "tags", "--json"))

		copied := onSQLite(s.T)
		copied.input(s.ok("export")).ok("import", "-")
		copied.input(`{"kind":"lot","id":"d","value":{"item":"axe","price":5}}`).ok("import", "-")
		assert.Equal(s, []string{"a", "d", "b"}, copied.found("price", "axe", "--descending"))

		s.ok("index", "drop", "lot", "tags")
		s.fails(exitNotFound, "has no index", "find", "lot", "tags")
		assert.Len(s, decoded[admin.Index](s, "index", "list"), 1)
		s.ok("check")
		tx, err := s.core("vandal").BeginSQL(s.Context(), engine.TxOptions{Autocommit: true})
		require.NoError(s, err)
		_, err = tx.ExecContext(s.Context(), `UPDATE custody_entries SET key = 'lot/x' WHERE key = 'lot/a'`)
		require.NoError(s, err)
		require.NoError(s, tx.Rollback())
		out, _ := s.exits(exitFailed, "check")
		assert.Contains(s, out, `lacks the entry "axe", 30 for "lot/a"`)
		assert.Contains(s, out, `wrongly has the entry "axe", 30 for "lot/x"`)
	})
}
