package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

func TestWhoHasThePlayer(t *testing.T) {
	onBoth(t, func(s shell) {
		g := s.game()
		session := g.join("alice")
		g.create("albert")
		g.create("bob")
		letter := g.send("alice", "cake")
		s.input(`{"kind":"guild","id":"all","value":{}}`+"\n"+`{"kind":"guild-2","id":"z","value":{}}`).ok("import", "-")

		status := decoded[admin.Status](s, "status")[0]
		require.Len(s, status.Servers, 1)
		assert.Equal(s, "eu-1", status.Servers[0].Name)
		assert.EqualValues(s, 1, status.Servers[0].Held)
		assert.Contains(s, status.Kinds, admin.KindCount{Kind: "player", Records: 3, Held: 1})
		assert.EqualValues(s, 1, status.Letters)
		assert.Regexp(s, `eu-1 +live .* ago +1m0s +1 `, s.ok("status"))

		assert.Regexp(s, `(?s)held by +eu-1 \(live.*letters wait.*"gold": 10`, s.ok("get", "player", "alice"))
		assert.Regexp(s, `gifts +`+letter+` .* "cake"`, s.ok("mail", "player", "alice"))
		assert.Empty(s, s.ok("mail", "player", "bob"))
		s.fails(exitNotFound, "not found", "mail", "player", "alcie")
		s.fails(exitNotFound, "not found", "get", "player", "alcie")
		s.fails(exitUsage, "start with $", "get", "$once", "x")
		s.fails(exitNotFound, "no server", "list", "--held-by", "eu-2")

		for args, want := range map[string]string{
			"":                     "z all albert alice bob",
			"player --prefix al":   "albert alice",
			"--prefix al":          "all albert alice",
			"player --after alice": "bob",
			"--after guild-2/z":    "all albert alice bob",
			"--after player/alice": "bob",
			"player --limit 1":     "albert",
			"--held-by eu-1":       "alice",
		} {
			var ids []string
			for _, r := range decoded[admin.Summary](s, strings.Fields("list "+args)...) {
				ids = append(ids, r.ID)
			}
			assert.Equal(s, want, strings.Join(ids, " "), args)
		}
		assert.Contains(s, s.ok("__complete", "get", "player", "al"), "albert\nalice\n:")
		assert.NoError(s, session.Err())
	})
}

func TestPlayersTextCannotDriveTheTerminal(t *testing.T) {
	t.Parallel()
	const hostile = "\x1b[2J\r\u009b\u202e\x7f\nforged"
	s := onSQLite(t)
	g := s.game()
	g.create(hostile)
	g.send(hostile, hostile)
	out, note := s.exits(0, "edit", "player", hostile, "--read", string(s.get(hostile).Read), "--set", `name="x"`, "--reason", hostile)
	all := out + note
	for _, args := range [][]string{{"get", "player", hostile}, {"list"}, {"mail", "player", hostile}, {"audit"}} {
		all += s.ok(args...) + s.ok(append(args, "--json")...)
	}
	all += s.ok("__complete", "get", "player", "")
	assert.Contains(t, all, `\u001b[2J`)
	assert.False(t, strings.ContainsAny(all, "\x1b\r\u009b\u202e\x7f"), "%q", all)
	assert.NotContains(t, all, "\nforged")
	assert.Equal(t, hostile, s.get(hostile).ID)
}

func TestCheckFindsDamage(t *testing.T) {
	onBoth(t, func(s shell) {
		s.game().create("alice")
		assert.Contains(s, s.ok("check"), "sound")
		torn := write.Create("player/torn", 0, []record.Part{{Name: "gold", Data: []byte(`{"a":`)}})
		held := write.Delete("player/ghost", write.State{})
		held.After.Holder = 7
		require.NoError(s, s.core("vandal").CommitSteps(s.Context(), write.Cause{Name: "test"}, held, torn))
		out, _ := s.exits(exitFailed, "check")
		assert.Contains(s, out, "player/torn")
		assert.Contains(s, out, "player/ghost")
		out, note := s.exits(exitFailed, "export")
		assert.Contains(s, out, `"alice"`)
		assert.Contains(s, note, "player/torn")
	})
}

func TestBackupOfALiveStore(t *testing.T) {
	t.Parallel()
	s := onSQLite(t)
	s.game().join("alice")
	s.ok("backup", "copy.db")
	s.fails(exitRefused, "never replaces", "backup", "copy.db")
	s.fails(exitUsage, "only a store on PostgreSQL", "migrate", "--distribute")
	s.db = filepath.Join(s.folder, "copy.db")
	s.ok("check")
	assert.JSONEq(t, `{"name":"alice","gold":10,"items":["sword"]}`, string(s.get("alice").Value))
}
