package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLetterKeepsItsSchemaThroughImportAndExport(t *testing.T) {
	s := onSQLite(t)
	s.input(`{"kind":"player","id":"ada","value":{"gold":1}}`+"\n"+
		`{"type":"letter","kind":"player","id":"ada","mailbox":"gifts","letter":"1","schema":2,"value":5}`).ok("import", "-")
	assert.Regexp(t, `"type":"letter".*"schema":2`, s.ok("export"))
	assert.Contains(t, s.ok("mail", "player", "ada", "--json"), `"schema":2`)
}
