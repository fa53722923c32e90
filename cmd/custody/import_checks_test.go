package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestImportIsHeldToTheIndexesBeforeItWrites(t *testing.T) {
	onBoth(t, func(s shell) {
		args := []string{"import", "-", "--kind", "player", "--id", "id"}
		s.input("id,name\na,Ada").ok(args...)
		s.ok("index", "create", "player", "name", "$.name", "--unique", "--fold")

		bad := s.input("id,name\nb,ADA\nc,Cy\nd,cy\ne," + strings.Repeat("x", 600))
		_, note := bad.exits(exitUsage, append(args, "--dry-run")...)
		assert.Contains(s, note, `line 2: the index "name" is unique, and player "a" in the store has "ada" too`)
		assert.Contains(s, note, `line 4: the index "name" is unique, and player "c" on line 3 has "cy" too`)
		assert.Contains(s, note, `line 5: the index "name" takes values of up to`)
		bad.fails(exitUsage, "nothing was imported", args...)

		// A line that is skipped takes no value, and an empty name is none.
		s.input("id,name\na,Cy\nc,Cy\nd,\ne,").fails(exitRefused, `line 2: skipped player "a"`, args...)
		assert.Contains(s, s.ok("find", "player", "name", "cy", "--json"), `"id":"c"`)
	})
}

func TestImportSaysWhyItFoundNoStore(t *testing.T) {
	t.Parallel()
	s := onSQLite(t).input("id\na")
	args := []string{"import", "-", "--kind", "player", "--id", "id", "--db", "typo.db"}
	assert.Contains(t, s.ok(append(args, "--dry-run")...), "typo.db does not exist")
	s.fails(0, "typo.db does not exist", args...)
}
