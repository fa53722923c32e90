package server

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/testing/testbed"
)

// run returns what a program printed, and fails the test unless it succeeds.
func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s %s\n%s", program, args, out)
	return string(out)
}

// blocks returns the fenced blocks of one language in a Markdown file.
func blocks(t *testing.T, path, language string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var all strings.Builder
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(text, -1) {
		all.Write(match[1])
	}
	require.NotEmpty(t, all.String())
	return all.String()
}

// The comments in the walk-through are its output.
func TestCurlWalkThrough(t *testing.T) {
	t.Parallel()
	testbed.Need(t, "curl", "install curl")
	testbed.Need(t, "jq", "install jq")
	shell := testbed.Need(t, "bash", "install bash")
	a := start(t, newSQLite(t), Options{})
	script, want := blocks(t, "../../docs/protocol.md", "sh"), ""
	for line := range strings.Lines(script) {
		if output, ok := strings.CutPrefix(line, "# "); ok {
			want += output
		}
	}
	require.NotEmpty(t, want)
	assert.Equal(t, want, run(t, t.TempDir(), []string{"CUSTODY_URL=" + a.url, "CUSTODY_TOKEN=" + a.token}, shell, "-euo", "pipefail", "-c", script))
}

// installClient returns a new project that has the packed client, and its tests and README example compiled against it.
func installClient(t *testing.T) string {
	npm := testbed.Need(t, "npm", "install Node.js 20 or later")
	client, err := filepath.Abs("../../clients/typescript")
	require.NoError(t, err)
	modules, project := filepath.Join(client, "node_modules"), t.TempDir()
	if _, err := os.Stat(filepath.Join(modules, "@typescript", "native")); err != nil {
		run(t, client, nil, npm, "ci", "--no-audit", "--no-fund")
	}
	run(t, client, nil, npm, "pack", "--pack-destination", project)
	packed, err := filepath.Glob(filepath.Join(project, "*.tgz"))
	require.NoError(t, err)
	require.Len(t, packed, 1)
	require.NoError(t, os.CopyFS(project, os.DirFS(filepath.Join(client, "test"))))
	for name, text := range map[string]string{"package.json": `{"type": "module"}`, "readme.ts": blocks(t, filepath.Join(client, "README.md"), "ts")} {
		require.NoError(t, os.WriteFile(filepath.Join(project, name), []byte(text), 0o600))
	}
	run(t, project, nil, npm, "install", "--prefer-offline", "--no-audit", "--no-fund", packed[0])
	run(t, project, nil, filepath.Join(modules, "@typescript", "native", "bin", "tsc"), "--typeRoots", filepath.Join(modules, "@types"))
	return project
}

// untrusted returns the URL of a server whose certificate no client trusts.
func untrusted(t *testing.T) string {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL
}

func TestTypeScriptClient(t *testing.T) {
	t.Parallel()
	node := testbed.Need(t, "node", "install Node.js 20 or later")
	project := installClient(t)
	db := newSQLite(t)
	a, b := start(t, db, Options{}), start(t, db, Options{})
	ctx := t.Context()
	store, players := a.goServer()
	// The client takes ada from this server, and trades with bob, who stays here.
	hold := func(id string, value player) *custody.Session[player] {
		_, err := players.Create(ctx, id, player{})
		require.NoError(t, err)
		session, err := players.Claim(ctx, id)
		require.NoError(t, err)
		require.NoError(t, session.Update(ctx, func(p *player) error { *p = value; return nil }))
		return session
	}
	ada, bob := hold("ada", player{1<<63 - 1, []string{}}), hold("bob", player{Items: []string{"sword"}})
	traded := make(chan error, 1)
	go func() {
		err := sellSword(ctx, store, players, bob)
		if err == nil {
			ada, err = players.Claim(ctx, "ada")
		}
		traded <- err
	}()

	env := []string{"CUSTODY_URLS=" + a.url + "," + b.url, "CUSTODY_TOKEN=" + a.token}
	suites, err := filepath.Glob(filepath.Join(project, "*.test.*js"))
	require.NoError(t, err)
	require.NotEmpty(t, suites)
	// Where Node can require an ES module, that would hide a broken CommonJS build.
	flags := []string{"--test", "--test-reporter=spec", "--test-timeout=180000"}
	if strings.Contains(run(t, project, nil, node, "--help"), "--no-experimental-require-module") {
		flags = append(flags, "--no-experimental-require-module")
	}
	t.Log(run(t, project, append(env, "CUSTODY_TLS_URL="+untrusted(t)), node, append(flags, suites...)...))
	require.NoError(t, <-traded)
	const price = 1<<53 + 1
	require.NoError(t, ada.View(ctx, func(p *player) { assert.Equal(t, player{1<<63 - 1 - price, []string{"sword"}}, *p) }))
	require.NoError(t, bob.View(ctx, func(p *player) { assert.EqualValues(t, price, p.Gold) }))

	fresh := start(t, newSQLite(t), Options{})
	assert.Equal(t, "90n [ 'sword' ]\n", run(t, project, []string{"CUSTODY_URL=" + fresh.url, "CUSTODY_TOKEN=" + fresh.token}, node, "readme.js"))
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
