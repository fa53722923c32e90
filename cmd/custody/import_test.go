package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/testing/testbed"
)

type veteran struct {
	Name     string
	Gold     int64
	VIP      bool
	LastSeen time.Time
	Purse    struct{ Cash int }
}

func (s shell) put(name, text string) {
	require.NoError(s, os.WriteFile(filepath.Join(s.folder, name), []byte(text), 0o600))
}

// TestTheImportRecipes runs the manual's commands. The queries that make their files run on PostgreSQL.
func TestTheImportRecipes(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/import.md")
	require.NoError(t, err)
	_, recipes, _ := strings.Cut(string(page), "\n## Recipes\n")
	recipes, _, _ = strings.Cut(recipes, "\n## ")
	old, err := pgx.Connect(t.Context(), testbed.Postgres(t))
	require.NoError(t, err)
	defer old.Close(t.Context())
	_, err = old.Exec(t.Context(), `
		CREATE TABLE players (id text, name text, gold bigint, vip boolean, last_seen timestamptz, purse jsonb);
		INSERT INTO players VALUES ('007', 'Zoë', 9007199254740993, true, '2024-01-31 18:00Z', '{"cash":5}');
		CREATE TABLE storage (collection text, key text, user_id text, value jsonb, version text);
		INSERT INTO storage VALUES ('saves', 'purse', '007', '{"cash":5}', 'v'), ('other', 'purse', '007', '{"cash":6}', 'v'),
			('saves', 'main', '007', '{"name":"Zoë","gold":9007199254740993,"vip":true,"last_seen":"2024-01-31T18:00:00Z","purse":{"cash":5}}', 'v')`)
	require.NoError(t, err)
	files := map[string][]string{
		"dump.sql": {"INSERT INTO `bans` VALUES (1);\nINSERT INTO `players` (`id`, `citizenid`, `name`, `gold`, `vip`, `last_seen`, `purse`) VALUES\n" +
			`(1, '007', 'Zoë', 9007199254740993, 1, '2024-01-31 18:00:00', '{\"cash\":5}');`},
		"players.json": {
			`{"_id":"007","__v":0,"name":"Zoë","gold":9007199254740993,"vip":true,"lastSeen":{"$date":"2024-01-31T18:00:00Z"},"purse":{"cash":5}}`,
			`[{"_id":{"$oid":"007"},"__v":{"$numberInt":"0"},"name":"Zoë","gold":{"$numberLong":"9007199254740993"},"vip":true,` +
				`"lastSeen":{"$date":{"$numberLong":"1706724000000"}},"purse":{"cash":{"$numberDouble":"5.0"}}}]`,
		},
	}
	for _, m := range regexp.MustCompile(`(?m)^psql .* -c "(.*)" > (\S+)$`).FindAllStringSubmatch(recipes, -1) {
		var text strings.Builder
		_, err := old.PgConn().CopyTo(t.Context(), &text, m[1])
		require.NoError(t, err)
		files[m[2]] = []string{text.String()}
	}
	want := veteran{"Zoë", 9007199254740993, true, time.Date(2024, 1, 31, 18, 0, 0, 0, time.UTC), struct{ Cash int }{5}}
	commands := regexp.MustCompile(`(?m)^custody (import .*)$`).FindAllStringSubmatch(recipes, -1)
	require.Len(t, commands, 5)
	for _, m := range commands {
		args := strings.Fields(m[1])
		require.NotEmpty(t, files[args[1]], m[1])
		for _, text := range files[args[1]] {
			s := onSQLite(t)
			s.put(args[1], text)
			if strings.Contains(m[1], "--part") {
				s.ok(args...)
				assert.Regexp(t, `^{"main":{.*9007199254740993.*},"purse":{"cash":5}}$`, string(s.get("007").Value))
				continue
			}
			_, players := running[veteran](s, "a")
			s.ok(args...)
			r, err := players.Get(t.Context(), "007")
			require.NoError(t, err, m[1])
			r.Value.LastSeen = r.Value.LastSeen.UTC()
			assert.Equal(t, want, r.Value, m[1])
		}
	}
}

func TestPlainImportIsHeldToTheStore(t *testing.T) {
	onBoth(t, func(s shell) {
		running[knight](s, "a", renameCoins)
		s = s.input("id,gold,level\n007,5,300")
		s.fails(exitRefused, `line 2: player "007" does not fit the declared type: "Level" must be`, "import", "-", "--kind", "player", "--id", "id")
		s.fails(exitUsage, `no kind "Players", but it has "player"`, "import", "-", "--kind", "Players", "--id", "id")
		out := s.ok("import", "-", "--kind", "player", "--id", "id", "--omit", "level", "--dry-run")
		assert.Contains(s, out, `{"kind":"player","id":"007","schema":1,"value":{"Gold":5}}`)
		s.exits(exitNotFound, "get", "player", "007")
		s.ok("import", "-", "--kind", "guild", "--id", "id")
		s.input(`{"kind":"gild","id":"g","value":{}}`).fails(0, `The nearest that it knows is "guild"`, "import", "-")
	})
}

func TestAnImportedLetterTakesTheDeclaredSchemaNumber(t *testing.T) {
	t.Parallel()
	type gift struct{ Gold int }
	letter := func(to, mailbox, rest string) string {
		return `{"type":"letter","kind":"player","id":"` + to + `","mailbox":"` + mailbox + `","letter":"1",` + rest + "}\n"
	}
	s := onSQLite(t)
	_, players := deploy[knight](s, "a")
	gifts, err := custody.NewMailbox[gift](players, "gifts", custody.MailboxOptions{Migrations: []func(map[string]json.RawMessage) error{renameCoins}})
	require.NoError(t, err)
	_, err = players.Create(t.Context(), "a", knight{})
	require.NoError(t, err)
	s.input(player("new", `"value":{}`)+letter("new", "gifts", `"value":{"Gold":100}`)+
		player("old", `"value":{}`)+letter("old", "gifts", `"schema":0,"value":{"Coins":100}`)+letter("old", "loot", `"schema":2,"value":1`)).ok("import", "-")
	for _, id := range []string{"new", "old"} {
		var got []gift
		for l, err := range gifts.List(t.Context(), id) {
			require.NoError(t, err)
			got = append(got, l.Value)
		}
		assert.Equal(t, []gift{{100}}, got, id)
	}
	s.input(letter("b", "loot", `"value":1`)).fails(exitRefused, "could be 0 or 2", "import", "-")
}
