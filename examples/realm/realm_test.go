package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/custodytest"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/postgres"
)

const asCommand = "REALM_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(zoneVariable) != "" || os.Getenv(asCommand) != "" {
		main()
		return
	}
	os.Exit(testbed.Main(m))
}

func runShortWorld(t *testing.T, url string) {
	var out strings.Builder
	r := &realm{bots: 30, turns: 60, pace: 20 * time.Millisecond, book: newBook(), out: &out}
	require.NoError(t, r.run(t.Context(), url), "%s", &out)
	assert.Regexp(t, "(?s)is killed.*is started again", out.String())
	assert.Regexp(t, `(?s)the audit fails.*guild "guild1" reverts.*trade "fenced" vanishes.*after the rollback`, out.String())
	assert.Equal(t, 8, strings.Count(out.String(), "\n  ok "), "%s", &out)
	for _, e := range columns {
		assert.Positive(t, r.book.counts[e], e)
	}
}

func assertEmpty(t *testing.T, dir string) {
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestWorldOnSQLite(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	runShortWorld(t, "")
	assertEmpty(t, dir)
}

func TestWorldOnPostgresBesideAnotherStore(t *testing.T) {
	ctx, url := t.Context(), testbed.Postgres(t)
	other, err := newWorld(custodytest.NewClusterOn(t, postgres.URL(url)).Open(custody.Options{}).Store)
	require.NoError(t, err)
	require.NoError(t, other.populate(ctx, 2))
	before, err := other.census(ctx)
	require.NoError(t, err)

	runShortWorld(t, url)

	after, err := other.census(ctx)
	require.NoError(t, err)
	assert.Equal(t, before, after)
	conn, err := pgx.Connect(ctx, url)
	require.NoError(t, err)
	defer conn.Close(ctx)
	var schemas int
	require.NoError(t, conn.QueryRow(ctx, "SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'realm%'").Scan(&schemas))
	assert.Zero(t, schemas)
}

func realmCommand(t *testing.T, args ...string) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), self, args...)
	cmd.Env = append(os.Environ(), asCommand+"=1")
	return cmd
}

func TestInterruptLeavesNothing(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a process cannot be sent an interrupt on Windows")
	}
	dir, cmd := t.TempDir(), realmCommand(t)
	cmd.Env = append(cmd.Env, "TMPDIR="+dir)
	pipe, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(t, cmd.Start())
	out := bufio.NewReader(pipe)
	for range 4 { // up to the first line of progress
		_, err := out.ReadString('\n')
		require.NoError(t, err)
	}
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	rest, err := io.ReadAll(out) // the zones share this pipe, so it ends only when all of them have
	require.NoError(t, err)
	assert.Contains(t, string(rest), "realm: interrupted")
	assert.EqualError(t, cmd.Wait(), "exit status 1")
	assertEmpty(t, dir)
}

func TestBadArguments(t *testing.T) {
	for arg, want := range map[string]string{
		"--db=game.db": "starts with postgres://",
		"game.db":      `unexpected argument "game.db"`,
	} {
		out, err := realmCommand(t, arg).CombinedOutput()
		assert.EqualError(t, err, "exit status 1")
		assert.Contains(t, string(out), want)
	}
}

// playedWorld returns a world in which bot0 has sold one item, offered one and kept one, and bot1 has bought gold.
func playedWorld(t *testing.T) (*world, *book) {
	ctx, b := t.Context(), newBook()
	w, err := newWorld(custodytest.Open(t))
	require.NoError(t, err)
	require.NoError(t, w.populate(ctx, 3))
	z := &zone{world: w, name: "forest"}
	for _, r := range []Request{
		{Action: login, Player: "bot0"},
		{Action: login, Player: "bot1"},
		{Action: loot, Player: "bot0"},
		{Action: loot, Player: "bot0"},
		{Action: loot, Player: "bot0"},
		{Action: sell, Player: "bot0", Other: "bot1", ID: "sale"},
		{Action: sell, Player: "bot0", Other: "bot2", ID: "offer"},
		{Action: deposit, Player: "bot1", Other: "guild1"},
		{Action: logout, Player: "bot0"},
		{Action: logout, Player: "bot1"},
		{Action: purchase, Player: "bot1", ID: "order"},
		{Action: purchase, Player: "bot1", ID: "order"},
	} {
		var reply Reply
		require.NoError(t, z.Do(r, &reply))
		require.Equal(t, done, reply.Outcome, r)
		b.noteTrade(reply.Trade, localTrades)
	}
	b.notePurchase("bot1")
	return w, b
}

func TestAuditFindsPlantedFaults(t *testing.T) {
	type plant func(context.Context, *world) error
	inPlayer := func(id string, change func(*Player)) plant {
		return func(ctx context.Context, w *world) error {
			type unguarded Player // it lacks the method Assets
			players, err := custody.NewKind(w.store, "player", custody.KindOptions[unguarded]{})
			require.NoError(t, err)
			p, err := players.Edit(ctx, id)
			if err == nil {
				change((*Player)(p))
			}
			return err
		}
	}
	for want, fault := range map[string]plant{
		"item bot0#1 has 1 too many":            inPlayer("bot1", func(p *Player) { p.Items = append(p.Items, "bot0#1") }),
		"item bot0#2 is lost":                   inPlayer("bot0", func(p *Player) { p.Items = nil }),
		"bot2 has 101 gold and should have 100": inPlayer("bot2", func(p *Player) { p.Gold++ }),
		"guild2 has 0 gold and should have 1":   inPlayer("bot2", func(p *Player) { p.Gold--; p.Banked++ }),
		"bot1 has 160 gold and should have 110": func(ctx context.Context, w *world) error {
			require.NoError(t, custody.Mint(ctx, "gold", purchaseGold, "a second delivery"))
			_, err := w.payments.Send(ctx, "bot1", Payment{Gold: purchaseGold})
			return err
		},
		"trade sale is missing": func(ctx context.Context, w *world) error {
			r, err := w.trades.Get(ctx, "sale")
			if err != nil {
				return err
			}
			return w.trades.Delete(ctx, r)
		},
	} {
		t.Run(want, func(t *testing.T) {
			w, b := playedWorld(t)
			var out strings.Builder
			require.NoError(t, w.audit(t.Context(), 3, b, &out), "%s", &out)
			require.NoError(t, w.store.Tx(t.Context(), func(ctx context.Context) error { return fault(ctx, w) }))
			require.ErrorIs(t, w.audit(t.Context(), 3, b, &out), errAudit)
			assert.Contains(t, out.String(), want)
		})
	}
}
