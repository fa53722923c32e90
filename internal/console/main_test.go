package console

import (
	"context"
	"crypto/rand"
	"html"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/auth"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/server"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/internal/testing/testbed/engines"
	"github.com/custody/custody/sqlite"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

var quiet = slog.New(slog.DiscardHandler)

type player struct {
	Name  string   `json:"name"`
	Gold  int64    `json:"gold"`
	Items []string `json:"items"`
}

// site is a console, and a game server named zone-1 on the same store.
type site struct {
	*testing.T
	db      engine.Database
	url     string
	core    *core.Core
	admin   *admin.Admin
	server  *server.Server
	game    *custody.Store
	players *custody.Kind[player]
}

func onSQLite(t *testing.T) *site {
	t.Parallel()
	return newSite(t, sqlite.File(filepath.Join(t.TempDir(), "game.db")))
}

func onEachEngine(t *testing.T, test func(*site)) {
	engines.Each(t, func(t *testing.T, db engine.Database) { test(newSite(t, db)) })
}

func newSite(t *testing.T, db engine.Database) *site { return newSiteWith(t, db, core.Config{}) }

func newSiteWith(t *testing.T, db engine.Database, config core.Config) *site {
	config.Logger = quiet
	c, err := core.Open(t.Context(), db, config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	s := &site{T: t, db: db, core: c, admin: admin.New(c), server: server.New(c, server.Options{})}
	web := httptest.NewServer(New(c, s.server, []string{"Ops.example.com", "*.games.example.com"}))
	t.Cleanup(web.Close)
	s.url = web.URL
	// Nothing is saved unless a test or a handoff asks for it.
	s.game, err = custody.Open(t.Context(), db, custody.Options{Server: "zone-1", Logger: quiet, Autosave: loginTime, MaxUnsaved: 2 * loginTime})
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.game.Close() }) // it names any session that a test fenced
	s.players, err = custody.NewKind(s.game, "player", custody.KindOptions[player]{})
	require.NoError(t, err)
	return s
}

func (s *site) create(id string, p player) {
	_, err := s.players.Create(s.Context(), id, p)
	require.NoError(s, err)
}

// play creates a player and claims it.
func (s *site) play(id string, p player) *custody.Session[player] {
	s.create(id, p)
	session, err := s.players.Claim(s.Context(), id)
	require.NoError(s, err)
	return session
}

func (s *site) update(session *custody.Session[player], change func(*player)) {
	require.NoError(s, session.Update(s.Context(), func(p *player) error { change(p); return nil }))
}

func (s *site) saved(id string) player {
	r, err := s.players.Get(s.Context(), id)
	require.NoError(s, err)
	return r.Value
}

func (s *site) send(to string, letters ...string) {
	box, err := custody.NewMailbox[string](s.players, "gifts")
	require.NoError(s, err)
	require.NoError(s, s.game.Tx(s.Context(), func(ctx context.Context) error {
		for _, letter := range letters {
			if _, err := box.Send(ctx, to, letter); err != nil {
				return err
			}
		}
		return nil
	}))
}

func (s *site) token(name string, role auth.Role) string {
	token, err := s.server.Tokens().Create(s.Context(), name, role)
	require.NoError(s, err)
	return token
}

// user makes requests with one cookie, and follows no redirect.
type user struct {
	*site
	cookie  string
	headers map[string]string
}

func (s *site) stranger() user { return user{site: s} }

func (s *site) signIn(token string) user {
	r := s.stranger().post("/login", "token", token)
	require.Equal(s, http.StatusSeeOther, r.StatusCode, r.body)
	return user{site: s, cookie: r.Cookies()[0].Value}
}

func (s *site) as(role auth.Role) user { return s.signIn(s.token(rand.Text(), role)) }

func (u user) with(header, value string) user {
	u.headers = map[string]string{header: value}
	return u
}

type reply struct {
	*http.Response
	t    *testing.T
	body string
}

func (u user) do(method, path, form string) reply {
	r, err := http.NewRequestWithContext(u.Context(), method, u.url+path, strings.NewReader(form))
	require.NoError(u, err)
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.AddCookie(&http.Cookie{Name: cookieName, Value: u.cookie})
	for name, value := range u.headers {
		r.Header.Set(name, value)
	}
	r.Host = r.Header.Get("Host")
	response, err := http.DefaultTransport.RoundTrip(r)
	require.NoError(u, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(u, err)
	return reply{response, u.T, string(body)}
}

func (u user) get(path string) reply { return u.do(http.MethodGet, path, "") }

// post sends a form, which has a reason unless pairs set another.
func (u user) post(path string, pairs ...string) reply {
	form := url.Values{"reason": {"a test"}}
	for i := 0; i < len(pairs); i += 2 {
		form.Set(pairs[i], pairs[i+1])
	}
	return u.do(http.MethodPost, path, form.Encode())
}

var tags = regexp.MustCompile(`<[^>]*>`)

// is requires a status, and words in the page's text.
func (r reply) is(status int, words ...string) reply {
	r.t.Helper()
	text := html.UnescapeString(tags.ReplaceAllString(r.body, ""))
	require.Equal(r.t, status, r.StatusCode, "%s %s\n%.2000s", r.Request.Method, r.Request.URL, text)
	for _, w := range words {
		assert.Contains(r.t, text, w)
	}
	return r
}

// all returns the first group of each match in the markup, unescaped.
func (r reply) all(pattern string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(r.body, -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return found
}

func (r reply) field(name string) string {
	r.t.Helper()
	values := r.all(`name="` + name + `" value="([^"]*)"`)
	require.NotEmpty(r.t, values, "the page has no field %q", name)
	return values[0]
}
