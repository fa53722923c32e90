package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
)

type (
	gear struct {
		Name string
		Wear uint8
	}
	knight struct {
		Name  string
		Level uint8
		Gold  int
		Bag   []gear
	}
	migration = func(map[string]json.RawMessage) error
)

func renameCoins(p map[string]json.RawMessage) error {
	p["Gold"] = p["Coins"]
	delete(p, "Coins")
	return nil
}

// deploy starts a server that reads players as T. It has touched nothing yet.
func deploy[T any](s shell, name string, migrations ...migration) (*custody.Store, *custody.Kind[T]) {
	store, err := custody.Open(s.Context(), s.database(), custody.Options{Server: name, Lease: time.Minute, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, store.Close()) })
	players, err := custody.NewKind(store, "player", custody.KindOptions[T]{Migrations: migrations})
	require.NoError(s, err)
	return store, players
}

// running is deploy for a server that has created a player under its own name.
func running[T any](s shell, name string, migrations ...migration) (*custody.Store, *custody.Kind[T]) {
	store, players := deploy[T](s, name, migrations...)
	_, err := players.Create(s.Context(), name, *new(T))
	require.NoError(s, err)
	return store, players
}

func (s shell) setting(id, assignment string) []string {
	return []string{"edit", "player", id, "--read", string(s.get(id).Read), "--set", assignment}
}

func player(id, rest string) string { return `{"kind":"player","id":"` + id + `",` + rest + "}\n" }

func TestAnEditIsHeldToTheDeclaredType(t *testing.T) {
	onBoth(t, func(s shell) {
		_, players := running[knight](s, "a")
		s.fails(exitRefused, `"Level" must be a whole number from 0 to 255 (uint8), not 300`, s.setting("a", "Level=300")...)
		s.fails(exitRefused, `"Bag[0].name" is not a field of main.gear; the field is spelled "Name"`, s.setting("a", `Bag=[{"name":"axe"}]`)...)
		s.ok(s.setting("a", `Bag=[{"Name":"axe","Wear":3}]`)...)
		s.ok(s.setting("a", "Gold=-5000000000")...)
		r, err := players.Get(s.Context(), "a")
		require.NoError(s, err)
		assert.Equal(s, knight{Gold: -5000000000, Bag: []gear{{"axe", 3}}}, r.Value)

		assert.Contains(s, s.ok("check"), "sound")
		s.ok(append(s.setting("a", "Level=300"), "--force")...)
		out, _ := s.exits(exitFailed, "check")
		assert.Contains(s, out, `"player/a": it does not fit the declared type: "Level" must be`)
		s.ok(s.setting("a", "Gold=1")...) // only what changes has to fit
	})
}

func TestWhichTypesBindThroughADeployAndItsRollback(t *testing.T) {
	t.Parallel()
	type wider struct {
		Level uint16
		Pet   string
	}
	s := onSQLite(t)
	old, _ := running[knight](s, "old")
	next, _ := running[wider](s, "new")
	assert.Regexp(t, `(?s)player +- +0 +\S+ +new\n.*Pet +a string\n.*player +- +0 +\S+ +old\n`, s.ok("kinds", "player"))
	s.fails(exitRefused, "uint8", s.setting("new", "Level=300")...)
	s.ok(s.setting("old", `Pet="cat"`)...)

	require.NoError(t, old.Close())
	s.ok(s.setting("new", "Level=300")...)
	require.NoError(t, next.Close())
	s.ok(s.setting("new", "Level=301")...)

	back, _ := running[knight](s, "back")
	require.NoError(t, back.Close())
	tool, _ := running[struct{ Gold int }](s, "tool")
	s.fails(exitRefused, "uint8", s.setting("old", "Level=300")...)
	require.NoError(t, tool.Close())
	s.fails(exitRefused, "uint8", s.setting("old", "Level=300")...)
	s.ok(s.setting("tool", `Bag=[{"Name":"axe"}]`)...)
}

func TestImportKnowsTheSchemaNumber(t *testing.T) {
	onBoth(t, func(s shell) {
		_, players := running[knight](s, "a", renameCoins)
		s.input(player("new", `"value":{"Gold":100}`)+player("old", `"schema":0,"value":{"Coins":100}`)).ok("import", "-")
		_, err := players.Migrate(s.Context())
		require.NoError(s, err)
		for _, id := range []string{"new", "old"} {
			r, err := players.Get(s.Context(), id)
			require.NoError(s, err)
			assert.Equal(s, 100, r.Value.Gold, id)
		}
	})
}

func TestImportRefusesWhatTheGameCannotLoad(t *testing.T) {
	t.Parallel()
	s := onSQLite(t)
	store, players := deploy[knight](s, "a", renameCoins)
	gifts, err := custody.NewMailbox[gear](players, "gifts")
	require.NoError(t, err)
	_, err = players.Create(t.Context(), "a", knight{})
	require.NoError(t, err)
	for line, want := range map[string]string{
		player("b", `"value":{"gold":100}`):                                               `line 2: player "b" does not fit the declared type: "gold" is not a field`,
		player("b", `"value":{"Coins":100}`):                                              `which has Bag, Gold, Level, Name`,
		player("b", `"value":{"Level":1.5}`):                                              `"Level" must be a whole number`,
		player("b", `"schema":2,"value":{}`):                                              `knows only 1`,
		player("b", `"version":3,"changed":"2026-01-01T00:00:00Z","value":{}`):            `could be 0 or 1`,
		player("b", `"type":"letter","mailbox":"gifts","letter":"l","value":{"Wear":-1}`): `"Wear" must be a whole number from 0 to 255`,
	} {
		s.input(player("fine", `"value":{}`)+line).fails(exitRefused, want, "import", "-")
	}
	s.input(player("b", `"value":{"Level":300}`)).fails(exitRefused, "uint8", "import", "-", "--dry-run")
	s.exits(exitNotFound, "get", "player", "fine")

	// An export is restored whole, with its types and with what does not fit them.
	s.input(player("bad", `"value":{"Level":300}`)+player("old", `"schema":0,"value":{"Coins":7}`)).ok("import", "-", "--force")
	require.NoError(t, store.Tx(t.Context(), func(ctx context.Context) error { _, err := gifts.Send(ctx, "a", gear{}); return err }))
	export, restored := s.ok("export"), onSQLite(t)
	restored.input(export).ok("import", "-")
	restored.input(export).ok("import", "-")
	assert.Equal(t, withoutHeader(export), withoutHeader(restored.ok("export")))
	restored.fails(exitRefused, "uint8", restored.setting("a", "Level=300")...)
	lines := strings.Split(export, "\n")
	assert.Contains(t, lines[len(lines)-3], `"schema":0`, "a line that is copied out of an export keeps its number")
}

func TestImportDoesNotGuessTheSchemaNumber(t *testing.T) {
	t.Parallel()
	gold := player("b", `"value":{"Gold":100}`)

	deploying := onSQLite(t)
	running[struct{ Coins int }](deploying, "old")
	running[knight](deploying, "new", renameCoins)
	deploying.input(gold).fails(exitRefused, "could be 0 or 1", "import", "-")
	deploying.input(gold).fails(exitRefused, `"Gold" is not a field`, "import", "-", "--schema", "0")

	undeclared := onSQLite(t)
	undeclared.input(player("a", `"schema":1,"value":{"Gold":1}`)).ok("import", "-")
	undeclared.input(gold).fails(exitRefused, "could be 0 or 1", "import", "-")
	undeclared.input(gold).ok("import", "-", "--schema", "1")
	assert.EqualValues(t, 1, undeclared.get("b").Schema)

	// An empty store knows nothing, so it is the migration that must not erase the field.
	empty := onSQLite(t)
	empty.input(gold).ok("import", "-")
	_, players := deploy[knight](empty, "a", renameCoins)
	result, err := players.Migrate(t.Context())
	assert.ErrorContains(t, err, `would erase "Gold"`)
	assert.Equal(t, custody.MigrateResult{Failed: 1}, result)
	assert.JSONEq(t, `{"Gold":100}`, string(empty.get("b").Value))
}

func TestAnOldServerEndsNoSessionInVain(t *testing.T) {
	type enchanted struct {
		Name    string
		Wear    uint8
		Enchant int
	}
	type keeping struct {
		custody.Unknown
		Name string
	}
	onBoth(t, func(s shell) {
		ctx := s.Context()
		_, old := running[knight](s, "old")
		_, migrated := deploy[knight](s, "migrated", func(map[string]json.RawMessage) error { return nil })
		session, err := migrated.Claim(ctx, "old")
		require.NoError(s, err)
		_, err = old.Claim(ctx, "old")
		assert.ErrorIs(s, err, custody.ErrSchema)
		assert.NoError(s, session.Err())

		_, err = old.Create(ctx, "b", knight{})
		require.NoError(s, err)
		_, next := deploy[struct{ Bag []enchanted }](s, "new")
		held, err := next.Claim(ctx, "b")
		require.NoError(s, err)
		require.NoError(s, held.Update(ctx, func(v *struct{ Bag []enchanted }) error { v.Bag = []enchanted{{Enchant: 7}}; return nil }))
		_, err = old.Claim(ctx, "b")
		assert.ErrorIs(s, err, custody.ErrSchema)
		assert.ErrorContains(s, err, `"Bag[*].Enchant"`)
		assert.NoError(s, held.Err())

		_, careful := deploy[struct{ Bag []keeping }](s, "careful")
		_, err = careful.Claim(ctx, "b")
		assert.NoError(s, err, "a server that keeps unknown members gets the player")
	})
}
