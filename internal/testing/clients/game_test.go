package clients

import (
	"context"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/auth"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/server"
	"github.com/custody/custody/internal/testing/driver"
	"github.com/custody/custody/internal/testing/testbed/faultproxy"
	"github.com/custody/custody/internal/testing/torture"
	"github.com/custody/custody/internal/write"
	"github.com/custody/custody/sqlite"
)

// patience bounds every wait for something that must happen.
const patience = time.Minute

type (
	account = driver.Account
	command = driver.Command
)

// site is a server on a new store, and a Go game on the same.
type site struct {
	url, token string
	core       *core.Core
	store      *custody.Store
	accounts   *custody.Kind[account]
	parcels    *custody.Mailbox[account]
}

func newSite(t *testing.T) *site {
	return siteOn(t, sqlite.File(filepath.Join(t.TempDir(), "game.db")), 0)
}

// siteOn starts a site whose server waits for a locked record for maxWait, or as long as usual if that is zero.
func siteOn(t *testing.T, db custody.Database, maxWait time.Duration) *site {
	quiet := slog.New(slog.DiscardHandler)
	c, err := core.Open(t.Context(), db, core.Config{Logger: quiet, MaxWait: maxWait})
	require.NoError(t, err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	s, instance := &site{url: "http://" + l.Addr().String(), core: c}, server.New(c, server.Options{Drain: time.Second})
	ctx, stop := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- instance.Serve(ctx, l) }()
	t.Cleanup(func() {
		stop()
		assert.NoError(t, <-served)
		assert.NoError(t, c.Close())
	})
	s.token, err = instance.Tokens().Create(ctx, "game", auth.Server)
	require.NoError(t, err)
	s.store, err = custody.Open(ctx, db, custody.Options{Server: "go", Logger: quiet})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.store.Close()) })
	s.accounts, err = custody.NewKind(s.store, "account", custody.KindOptions[account]{})
	require.NoError(t, err)
	s.parcels, err = custody.NewMailbox[account](s.accounts, "parcels")
	require.NoError(t, err)
	return s
}

// env is the environment in which a README's program finds the site.
func (s *site) env() []string { return []string{"CUSTODY_URL=" + s.url, "CUSTODY_TOKEN=" + s.token} }

// blocks returns the fenced blocks of one language in a Markdown file.
func blocks(t *testing.T, path, language string) (all []string) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		all = append(all, match[1])
	}
	require.NotEmpty(t, all)
	return all
}

// game is a driver, and a proxy between it and a site.
type game struct {
	*testing.T
	*site
	*driver.Driver
	proxy *faultproxy.Web
}

func startDriver(t *testing.T, l torture.Language) *driver.Driver {
	d, err := driver.Start(l.Command)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, d.Stop()) })
	return d
}

func newGame(t *testing.T, l torture.Language) *game { return gameOf(t, startDriver(t, l)) }

// gameOf gives a driver a new site. It is not connected yet.
func gameOf(t *testing.T, d *driver.Driver) *game { return gameAt(t, newSite(t), d) }

func gameAt(t *testing.T, s *site, d *driver.Driver) *game {
	g := &game{T: t, site: s, Driver: d}
	g.proxy = g.newProxy(false)
	return g
}

func (g *game) newProxy(secure bool) *faultproxy.Web {
	proxy, err := faultproxy.StartWeb(g.url, secure)
	require.NoError(g, err)
	g.Cleanup(proxy.Close)
	return proxy
}

// connect connects with these settings, through the proxy unless they have URLs. The test's end closes the client.
func (g *game) connect(c command) {
	if c.Op, c.Token, c.Name = "connect", g.token, "game"; c.URLs == nil {
		c.URLs = []string{g.proxy.URL}
	}
	g.must(c)
	g.Cleanup(func() { _, _ = g.Do(command{Op: "close"}) }) // a case may have left it closed, or lost a session
}

// await returns a call's reply.
func (g *game) await(c *driver.Call) driver.Line {
	g.Helper()
	replied := make(chan struct{})
	var reply driver.Line
	var err error
	go func() {
		defer close(replied)
		reply, err = c.Wait()
	}()
	g.eventually(replied, "a reply")
	if reply.Error == "" {
		require.NoError(g, err)
	}
	return reply
}

func (g *game) eventually(done <-chan struct{}, what string) {
	g.Helper()
	select {
	case <-done:
	case <-time.After(patience):
		g.Fatalf("waited in vain for %s", what)
	}
}

func (g *game) ok(c *driver.Call) driver.Line {
	g.Helper()
	reply := g.await(c)
	require.NoError(g, reply.Err())
	return reply
}

func (g *game) must(c command) driver.Line {
	g.Helper()
	return g.ok(g.Send(c))
}

func (g *game) fails(code fault.Code, c *driver.Call) {
	g.Helper()
	reply := g.await(c)
	require.Equal(g, code, reply.Error, reply.Message)
}

// event returns a call's next event whose name starts with this.
func (g *game) event(c *driver.Call, name string) driver.Line {
	g.Helper()
	for timeout := time.After(patience); ; {
		select {
		case e := <-c.Events:
			if strings.HasPrefix(e.Event, name) {
				return e
			}
		case <-timeout:
			g.Fatalf("waited in vain for the event %s", name)
		}
	}
}

// begin waits for a transaction's function to run.
func (g *game) begin(tx *driver.Call) *driver.Call {
	g.Helper()
	g.event(tx, "run")
	return tx
}

// tx starts a transaction of sessions.
func (g *game) tx(sessions ...*driver.Call) *driver.Call {
	g.Helper()
	c := command{Op: "tx"}
	for _, s := range sessions {
		c.Sessions = append(c.Sessions, s.ID)
	}
	return g.begin(g.Send(c))
}

// change edits what target names in a transaction, and gives it a value.
func (g *game) change(tx *driver.Call, target command, to account) {
	g.Helper()
	target.Op = "edit"
	g.ok(tx.Send(command{Op: "set", Of: g.ok(tx.Send(target)).ID, Value: &to}))
}

// finish has a transaction's function return.
func finish(tx *driver.Call) *driver.Call {
	tx.Send(command{Op: "return"})
	return tx
}

func (g *game) create(id string, v account) {
	g.Helper()
	_, err := g.accounts.Create(g.Context(), id, v)
	require.NoError(g, err)
}

// hold creates an account, and has the driver claim it.
func (g *game) hold(id string, v account) *driver.Call {
	g.Helper()
	g.create(id, v)
	claim := g.Send(command{Op: "claim", Record: id, Wait: true})
	g.ok(claim)
	return claim
}

func update(session *driver.Call, stamp int64, to account) command {
	return command{Op: "update", Session: session.ID, Stamp: stamp, Value: &to}
}

func (g *game) stored(id string) account {
	g.Helper()
	r, err := g.accounts.Get(g.Context(), id)
	require.NoError(g, err)
	return r.Value
}

// plant stores parts as they are spelled.
func (g *game) plant(kind, id string, parts map[string]string) {
	g.Helper()
	require.NoError(g, plant(g.Context(), g.core, kind, id, parts))
}

func plant(ctx context.Context, c *core.Core, kind, id string, parts map[string]string) error {
	var list []record.Part
	for name, text := range parts {
		list = append(list, record.Part{Name: name, Data: []byte(text)})
	}
	return c.CommitSteps(ctx, write.Cause{Name: "Create"}, write.Create(record.NewKey(kind, id), 0, list))
}

// parts returns a record's parts as they are stored, and its schema number.
func (g *game) parts(kind, id string) (map[string]string, int32) {
	g.Helper()
	r, err := g.core.Get(g.Context(), record.NewKey(kind, id))
	require.NoError(g, err)
	parts := map[string]string{}
	for _, p := range r.Parts {
		parts[p.Name] = string(p.Data)
	}
	return parts, r.Schema
}
