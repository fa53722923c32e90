package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/dump"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

func withoutHeader(export string) string {
	_, rest, _ := strings.Cut(export, "\n")
	return rest
}

func manyPlayers(n int) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, `{"kind":"player","id":"p%05d","value":{"name":"%060d","gold":10,"items":[]}}`+"\n", i, i)
	}
	return b.String()
}

func TestFromSQLiteToPostgresAndBack(t *testing.T) {
	t.Parallel()
	const exact = `{"big":123456789012345678901234567890,"nested":{"z": 1.10, "a":[1E+2,-0,"\u00e9é<"]}}`
	from, to, back := onSQLite(t), onPostgres(t), onSQLite(t)
	g := from.game()
	g.join("alice")
	g.create("gone")
	letter := g.send("alice", "cake")
	g.send("gone", "late")
	from.ok("delete", "player", "gone", "--force", "--read", string(from.get("gone").Read))
	from.input(`{"kind":"vault","id":"v","version":9007199254740993,"schema":3,"value":`+exact+"}\n"+
		`{"type":"once","id":"old","changed":"2001-01-01T00:00:00Z","request":"`+strings.Repeat("ab", 32)+`","value":null}`).ok("import", "-")
	buy := func(g game, result string) string {
		got, err := custody.Once(g.Context(), g.store, "order-1", "request", func(context.Context) (string, error) { return result, nil })
		require.NoError(t, err)
		return got
	}
	buy(g, "first")
	secret := []record.Part{{Name: "value", Data: []byte(`"secret"`)}}
	require.NoError(t, from.core("api").CommitSteps(t.Context(), write.Cause{Name: "test"},
		write.Create("$request/r", 0, secret), write.Create("$token/t", 0, secret),
		write.Create("vault/w", 0, []record.Part{{Name: "lines", Data: []byte("[\r\n1]")}}),
	))

	export := from.ok("export")
	assert.Contains(t, export, `"version":9007199254740993,"schema":3`)
	assert.Contains(t, export, exact)
	assert.NotContains(t, export, "secret")
	assert.Equal(t, dump.Result{Imported: 11}, decoded[dump.Result](to.input(export), "import", "-")[0])
	assert.Equal(t, dump.Result{Same: 11}, decoded[dump.Result](to.input(export), "import", "-")[0])
	file := filepath.Join(to.folder, "game.jsonl")
	to.ok("export", "--output", file)
	to.fails(exitRefused, "never replaces", "export", "--output", file)
	back.ok("import", file)
	assert.Equal(t, withoutHeader(export), withoutHeader(back.ok("export")))

	to.ok("check")
	assert.Len(t, decoded[admin.Entry](to, "audit", "player", "gone"), 1)
	moved := to.game()
	assert.EqualValues(t, 10, moved.free("alice").Gold)
	pruned, err := moved.store.PruneOnce(t.Context(), 24*time.Hour)
	require.NoError(t, err)
	assert.Equal(t, 1, pruned)
	assert.Equal(t, "first", buy(moved, "second"))
	require.NoError(t, moved.store.Tx(t.Context(), func(ctx context.Context) error {
		_, err := moved.gifts.Take(ctx, "alice", letter)
		return err
	}))
	to.fails(exitRefused, "may have taken it", "import", file)
	assert.Empty(t, to.ok("mail", "player", "alice"), "a letter came back")
}

func TestExportShowsOneMoment(t *testing.T) {
	onBoth(t, func(s shell) {
		s.input(manyPlayers(3000)).ok("import", "-")
		g := s.game()
		cmd := s.command("export")
		pipe, err := cmd.StdoutPipe()
		require.NoError(s, err)
		require.NoError(s, cmd.Start())
		out := bufio.NewReader(pipe)
		_, err = out.Peek(1) // the export has begun, and cannot get far until it is read
		require.NoError(s, err)
		last, err := g.players.Get(s.Context(), "p02999")
		require.NoError(s, err)
		last.Value.Gold = 99
		_, err = g.players.Put(s.Context(), last)
		require.NoError(s, err)
		export, err := io.ReadAll(out)
		require.NoError(s, err)
		require.NoError(s, cmd.Wait())
		assert.Equal(s, 3000, strings.Count(string(export), `"gold":10`))
	})
}

func TestImportNeverOverwrites(t *testing.T) {
	onBoth(t, func(s shell) {
		g := s.game()
		session := g.join("alice")
		out, note := s.input(`{"kind":"player","id":"alice","value":{"gold":1}}`+"\n"+`{"kind":"player","id":"bob","value":{"gold":2}}`).
			exits(exitRefused, "import", "-")
		assert.Contains(s, out, "Imported 1. Skipped 0 that the store has already, and 1 that differ.")
		assert.Contains(s, note, `line 1: skipped player "alice": the store has another value`)
		assert.NoError(s, session.Save(s.Context()))
		assert.Contains(s, string(s.get("alice").Value), `"gold":10`)

		s.ok("delete", "player", "bob", "--read", string(s.get("bob").Read))
		s.input(`{"kind":"player","id":"bob","value":{"gold":2}}`).fails(exitRefused, "deleted in the store", "import", "-")
	})
}

func TestImportCanBeKilledAndRerun(t *testing.T) {
	onBoth(t, func(s shell) {
		const players = 10_000
		g := s.game()
		s = s.input(manyPlayers(players))
		cmd := s.command("import", "-")
		require.NoError(s, cmd.Start())
		require.Eventually(s, func() bool {
			_, err := g.players.Get(s.Context(), "p00000")
			return err == nil
		}, time.Minute, time.Millisecond)
		_ = cmd.Process.Kill() // it may have finished
		_ = cmd.Wait()
		rerun := decoded[dump.Result](s, "import", "-")[0]
		assert.Positive(s, rerun.Same)
		assert.EqualValues(s, players, rerun.Imported+rerun.Same)
		assert.EqualValues(s, players, decoded[admin.Status](s, "status")[0].Kinds[0].Records)
	})
}

func TestImportReadsFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	const a, b = `{"kind":"player","id":"é😀","value":{"n":1.0}}`, `{ "value": {"n":2}, "id": "b", "kind": "player" }`
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(a + "\r\n" + b + "\r\n")
	require.NoError(t, err)
	for _, text := range []string{a + "\n" + b, "\uFEFF" + a + "\r\n\r\n \t\r\n\uFEFF" + b + "\r\n", wide} {
		s := onSQLite(t)
		assert.Equal(t, dump.Result{Imported: 2}, decoded[dump.Result](s.input(text), "import", "-")[0])
		assert.Equal(t, `{"n":1.0}`, string(s.get("é😀").Value))
	}
}

func TestABadLineStopsTheImportBeforeItStarts(t *testing.T) {
	t.Parallel()
	s := onSQLite(t)
	s.input(manyPlayers(1500)+"\n"+`{"kind":"player","id":7,"value":{}}`).fails(exitUsage, `line 1502: "id" must be a string`, "import", "-")
	files, err := os.ReadDir(s.folder)
	require.NoError(t, err)
	assert.Empty(t, files)
}
