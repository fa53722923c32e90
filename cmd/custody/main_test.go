package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/testing/testbed"
)

var binaryFolder string

func TestMain(m *testing.M) {
	var err error
	if binaryFolder, err = os.MkdirTemp("", "custody-test-"); err != nil {
		panic(err)
	}
	code := testbed.Main(m)
	_ = os.RemoveAll(binaryFolder)
	os.Exit(code)
}

// binary builds the command once, and returns its path.
var binary = sync.OnceValues(func() (string, error) {
	path := filepath.Join(binaryFolder, "custody.exe")
	if out, err := exec.Command("go", "build", "-o", path, ".").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, out)
	}
	return path, nil
})

// shell runs the real binary on one store, in a folder of its own.
type shell struct {
	*testing.T
	db, folder string
	stdin      string
	env        []string
}

func onSQLite(t *testing.T) shell {
	folder := t.TempDir()
	return shell{T: t, db: filepath.Join(folder, "game.db"), folder: folder}
}

func onPostgres(t *testing.T) shell { return shell{T: t, db: testbed.Postgres(t), folder: t.TempDir()} }

func onBoth(t *testing.T, test func(shell)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(onSQLite(t)) })
	t.Run("postgres", func(t *testing.T) { test(onPostgres(t)) })
}

func (s shell) input(text string) shell { s.stdin = text; return s }

func (s shell) with(env ...string) shell { s.env = env; return s }

func (s shell) command(args ...string) *exec.Cmd {
	path, err := binary()
	require.NoError(s, err)
	cmd := exec.CommandContext(s.Context(), path, args...)
	cmd.Dir, cmd.Stdin = s.folder, strings.NewReader(s.stdin)
	cmd.Env = append(append(os.Environ(), "CUSTODY_DB="+s.db, "TMPDIR="+s.folder, "VISUAL=", "EDITOR="), s.env...)
	return cmd
}

// exits requires an exit code, and returns standard output and standard error.
func (s shell) exits(code int, args ...string) (stdout, stderr string) {
	s.Helper()
	var out, note strings.Builder
	cmd := s.command(args...)
	cmd.Stdout, cmd.Stderr = &out, &note
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(s, err)
	}
	require.Equal(s, code, cmd.ProcessState.ExitCode(), "custody %q\n%s%s", args, &out, &note)
	return out.String(), note.String()
}

func (s shell) ok(args ...string) string {
	s.Helper()
	out, _ := s.exits(0, args...)
	return out
}

func (s shell) fails(code int, message string, args ...string) {
	s.Helper()
	_, note := s.exits(code, args...)
	assert.Contains(s, note, message)
}

// decoded runs a command with --json, and decodes each line that it prints.
func decoded[T any](s shell, args ...string) (values []T) {
	s.Helper()
	for line := range strings.Lines(s.ok(append(args, "--json")...)) {
		var v T
		require.NoError(s, json.Unmarshal([]byte(line), &v), line)
		values = append(values, v)
	}
	return values
}

func (s shell) get(id string) admin.Record {
	s.Helper()
	return decoded[admin.Record](s, "get", "player", id)[0]
}

func (s shell) database() engine.Database {
	db, err := (&app{db: s.db}).database()
	require.NoError(s, err)
	return db
}

func (s shell) core(name string) *core.Core {
	c, err := core.Open(s.Context(), s.database(), core.Config{Server: name, Lease: time.Minute, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, c.Close()) })
	return c
}

type hero struct {
	Name  string   `json:"name"`
	Gold  int64    `json:"gold"`
	Items []string `json:"items"`
}

// game is a game server that uses the library, and saves only when it is told to.
type game struct {
	shell
	store   *custody.Store
	players *custody.Kind[hero]
	gifts   *custody.Mailbox[string]
}

func (s shell) game() game {
	store, err := custody.Open(s.Context(), s.database(), custody.Options{
		Server: "eu-1", Lease: time.Minute, Autosave: time.Hour, Logger: slog.New(slog.DiscardHandler),
	})
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, store.Close()) })
	players, err := custody.NewKind(store, "player", custody.KindOptions[hero]{})
	require.NoError(s, err)
	gifts, err := custody.NewMailbox[string](players, "gifts")
	require.NoError(s, err)
	return game{s, store, players, gifts}
}

func (g game) create(id string) {
	_, err := g.players.Create(g.Context(), id, hero{Name: id, Gold: 10, Items: []string{"sword"}})
	require.NoError(g, err)
}

func (g game) join(id string) *custody.Session[hero] {
	g.create(id)
	session, err := g.players.TryClaim(g.Context(), id)
	require.NoError(g, err)
	return session
}

func (g game) update(session *custody.Session[hero], change func(*hero)) {
	require.NoError(g, session.Update(g.Context(), func(h *hero) error { change(h); return nil }))
}

func (g game) send(to, gift string) (id string) {
	require.NoError(g, g.store.Tx(g.Context(), func(ctx context.Context) (err error) {
		id, err = g.gifts.Send(ctx, to, gift)
		return err
	}))
	return id
}

// free requires that nobody holds a player, and returns it as the game loads it.
func (g game) free(id string) hero {
	g.Helper()
	r, err := g.players.Get(g.Context(), id)
	require.NoError(g, err)
	require.Empty(g, r.Holder)
	return r.Value
}

func TestFlagsAndVariables(t *testing.T) {
	t.Parallel()
	s := onSQLite(t)
	s.fails(exitUsage, "\n  status\n", "stauts")
	s.fails(exitUsage, "import takes FILE", "import")
	s.fails(exitUsage, "as in --db game.db", "status", "game.db")
	s.with("CUSTODY_DB=").fails(exitUsage, "Name the store with --db", "status")
	s.input("\x1f\x8b\x08").fails(exitUsage, "gunzip", "import", "-")
	s.input("SQLite format 3\x00").fails(exitUsage, "a backup needs no import", "import", "-")
	s.input("[{}]").fails(exitUsage, "--kind player --id name", "import", "-")
	s.fails(exitUsage, "takes a kind and an ID", "get", "alice")
	s.fails(exitUsage, `"code":"usage"`, "--json", "status", "--nope")
	s.with("CUSTODY_LIMIT=many").fails(exitUsage, "CUSTODY_LIMIT", "list")
	assert.Contains(t, s.with("CUSTODY_JSON=1").ok("version"), `"format":2`)
	assert.Contains(t, s.with("CUSTODY_JSON=1").ok("version", "--json=false"), "(format 2,")
	s.with("CUSTODY_DB=").ok("migrate")
	assert.FileExists(t, filepath.Join(s.folder, "custody.db"))
	for _, db := range []string{"mysql://u:secret@localhost/game", "dbname=game password=secret"} {
		_, note := s.exits(exitUsage, "migrate", "--db", db)
		assert.NotContains(t, note, "secret")
		_, note = s.exits(exitUsage, "migrate", db)
		assert.NotContains(t, note, "secret")
	}
}

func TestAMistypedStoreIsNotCreated(t *testing.T) {
	onBoth(t, func(s shell) {
		for _, line := range []string{
			"status", "get player a", "list", "mail player a", "audit", "export", "check", "backup copy.db",
			"release player a", "edit player a", "delete player a", "import missing.jsonl", "status",
		} {
			s.exits(exitUsage, strings.Fields(line)...)
		}
		files, err := os.ReadDir(s.folder)
		require.NoError(s, err)
		assert.Empty(s, files)
	})
}
