package clients

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/testing/testbed"
)

// buildTypeScript makes a project outside the checkout that has the packed client, and compiles against it the client's
// tests, its driver, its example and its README's program.
func buildTypeScript(t *testing.T, project string) []string {
	node, npm := testbed.Need(t, "node", "install Node.js 20 or later"), testbed.Need(t, "npm", "install Node.js 20 or later")
	client, err := filepath.Abs("../../../clients/typescript")
	require.NoError(t, err)
	modules := filepath.Join(client, "node_modules")
	if _, err := os.Stat(filepath.Join(modules, "@typescript", "native")); err != nil {
		run(t, client, nil, npm, "ci", "--no-audit", "--no-fund")
	}
	run(t, client, nil, npm, "pack", "--pack-destination", project)
	packed, err := filepath.Glob(filepath.Join(project, "*.tgz"))
	require.NoError(t, err)
	require.Len(t, packed, 1)
	for _, folder := range []string{"test", "example"} {
		require.NoError(t, os.CopyFS(project, os.DirFS(filepath.Join(client, folder))))
	}
	for name, text := range map[string]string{"package.json": `{"type": "module"}`, "readme.ts": blocks(t, filepath.Join(client, "README.md"), "ts")[0]} {
		require.NoError(t, os.WriteFile(filepath.Join(project, name), []byte(text), 0o600))
	}
	run(t, project, nil, npm, "install", "--prefer-offline", "--no-audit", "--no-fund", packed[0])
	run(t, project, nil, filepath.Join(modules, "@typescript", "native", "bin", "tsc"), "--typeRoots", filepath.Join(modules, "@types"))
	return []string{node, filepath.Join(project, "driver.js")}
}

type player struct {
	Gold  int64    `json:"gold"`
	Items []string `json:"items"`
}

func TestTypeScriptPackage(t *testing.T) {
	project := t.TempDir()
	node := buildTypeScript(t, project)[0]
	t.Run("readme", func(t *testing.T) {
		assert.Equal(t, "90n [ 'sword' ]\n", run(t, project, newSite(t).env(), node, "readme.js"))
	})
	t.Run("example", func(t *testing.T) { runRoom(t, node, project) })
	t.Run("native", func(t *testing.T) { runNative(t, node, project) })
}

// runRoom has a player join the example's room and earn a coin, and stops the process before any autosave.
func runRoom(t *testing.T, node, project string) {
	s := newSite(t)
	room := exec.CommandContext(t.Context(), node, "room.js")
	room.Dir, room.Env, room.Stderr = project, append(os.Environ(), s.env()...), t.Output()
	in, err := room.StdinPipe()
	require.NoError(t, err)
	out, err := room.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, room.Start())
	lines := bufio.NewScanner(out)
	for _, step := range [][2]string{
		{"ada joins", "to ada: 0 gold"}, {"ada digs", "to ada: 1 gold"}, {"ada leaves", "to ada: goodbye"},
		{"ada joins", "to ada: 1 gold"}, {"ada digs", "to ada: 2 gold"},
	} {
		_, err := in.Write([]byte(step[0] + "\n"))
		require.NoError(t, err)
		require.True(t, lines.Scan())
		require.Equal(t, step[1], lines.Text())
	}
	require.NoError(t, room.Process.Signal(syscall.SIGTERM))
	require.NoError(t, room.Wait())
	players, err := custody.NewKind(s.store, "player", custody.KindOptions[player]{})
	require.NoError(t, err)
	ada, err := players.Get(t.Context(), "ada")
	require.NoError(t, err)
	assert.EqualValues(t, 2, ada.Value.Gold)
	assert.Empty(t, ada.Holder)
}

// runNative runs the client's own tests. They take ada from a Go server, and trade with bob, who stays there.
func runNative(t *testing.T, node, project string) {
	g, ctx := &game{T: t, site: newSite(t)}, t.Context()
	players, err := custody.NewKind(g.store, "player", custody.KindOptions[player]{})
	require.NoError(t, err)
	hold := func(id string, value player) *custody.Session[player] {
		session, err := players.ClaimOrCreate(ctx, id, player{})
		require.NoError(t, err)
		require.NoError(t, session.Update(ctx, func(p *player) error { *p = value; return nil }))
		return session
	}
	ada, bob := hold("ada", player{1<<63 - 1, []string{}}), hold("bob", player{Items: []string{"sword"}})
	traded := make(chan error, 1)
	go func() {
		err := sellSword(ctx, g.store, players, bob)
		if err == nil {
			ada, err = players.Claim(ctx, "ada")
		}
		traded <- err
	}()
	type hero struct {
		Name  string
		Score int64
	}
	heroes, err := custody.NewKind(g.store, "hero", custody.KindOptions[hero]{})
	require.NoError(t, err)
	for name, o := range map[string]custody.IndexOptions{"name": {Paths: []string{"$.Name"}, Unique: true}, "score": {Paths: []string{"$.Score"}}} {
		_, err := custody.NewIndex(ctx, heroes, name, o)
		require.NoError(t, err)
	}

	type ring struct{ Mass float64 }
	type star struct {
		Mass  float64
		Count int64
		Rings []ring
	}
	stars, err := custody.NewKind(g.store, "star", custody.KindOptions[star]{})
	require.NoError(t, err)
	_, err = stars.Create(ctx, "sun", star{1e17, 1e17, []ring{{-3e20}}})
	require.NoError(t, err)

	suites, err := filepath.Glob(filepath.Join(project, "*.test.*js"))
	require.NoError(t, err)
	require.NotEmpty(t, suites)
	// Where Node can require an ES module, that would hide a broken CommonJS build.
	flags := []string{"--test", "--test-reporter=spec", "--test-timeout=180000"}
	if strings.Contains(run(t, project, nil, node, "--help"), "--no-experimental-require-module") {
		flags = append(flags, "--no-experimental-require-module")
	}
	env := append(g.env(), "CUSTODY_URLS="+g.url+","+g.newProxy(false).URL, "CUSTODY_TLS_URL="+g.newProxy(true).URL)
	t.Log(run(t, project, env, node, append(flags, suites...)...))
	require.NoError(t, <-traded)
	const price = 1<<53 + 1
	require.NoError(t, ada.View(ctx, func(p *player) { assert.Equal(t, player{1<<63 - 1 - price, []string{"sword"}}, *p) }))
	require.NoError(t, bob.View(ctx, func(p *player) { assert.EqualValues(t, price, p.Gold) }))
}

// sellSword answers an offer with the sword, and returns when the buyer has written back.
func sellSword(ctx context.Context, store *custody.Store, players *custody.Kind[player], bob *custody.Session[player]) error {
	type offer struct {
		From string `json:"from"`
		Gold int64  `json:"gold"`
	}
	offers, err := custody.NewMailbox[offer](players, "offers")
	if err != nil {
		return err
	}
	gifts, err := custody.NewMailbox[string](players, "gifts")
	if err != nil {
		return err
	}
	sell := func(ctx context.Context, id string) error {
		o, err := offers.Take(ctx, "bob", id)
		if err != nil {
			return err
		}
		p, err := bob.Edit(ctx)
		if err != nil {
			return err
		}
		_, err = gifts.Send(ctx, o.From, p.Items[0])
		p.Gold, p.Items = p.Gold+o.Gold, nil
		return err
	}
	for {
		select {
		case <-bob.Mail():
		case <-ctx.Done():
			return ctx.Err()
		}
		for letter, err := range offers.List(ctx, "bob") {
			if err == nil {
				err = store.Tx(ctx, func(ctx context.Context) error { return sell(ctx, letter.ID) })
			}
			if err != nil {
				return err
			}
		}
		for _, err := range gifts.List(ctx, "bob") {
			return err
		}
	}
}
