package console

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/auth"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/write"
)

// changes returns, for each address that changes alice, a form with which an admin would succeed.
func (s *site) changes() map[string][]string {
	r, err := s.admin.Get(s.Context(), "player", "alice")
	require.NoError(s, err)
	return map[string][]string{
		about("/record/edit", "player", "alice", "part", "gold"): {"read", string(r.Read), "text", "99", "step", "save"},
		about("/record/delete", "player", "alice"):               {"read", string(r.Read)},
		about("/record/release", "player", "alice"):              nil,
		about("/record/fence", "player", "alice"):                {"claim", r.Claim},
	}
}

func TestRoles(t *testing.T) {
	s := onSQLite(t)
	alice := s.play("alice", player{Gold: 5})
	for pattern := range new(console).routes() {
		method, path, _ := strings.Cut(strings.TrimSuffix(pattern, "{$}"), " ")
		if path == "/login" || path == "/logout" || strings.HasPrefix(path, "/static/") {
			continue
		}
		r := s.stranger().do(method, about(path, "player", "alice"), "")
		if method == http.MethodPost {
			r.is(401, "You are signed out")
		} else {
			assert.Contains(t, r.is(303).Header.Get("Location"), "/login?next=")
		}
	}
	for _, role := range []auth.Role{auth.ReadOnly, auth.Server} {
		u := s.as(role)
		for _, path := range []string{"/", "/servers", "/records", "/audit"} {
			u.get(path).is(200)
		}
		assert.NotContains(t, u.get(about("/record", "player", "alice")).is(200, "zone-1").body, "/record/edit")
		for _, path := range []string{"/record/edit", "/record/delete", "/record/release"} {
			u.get(about(path, "player", "alice")).is(403, "takes an admin token")
		}
		for path, form := range s.changes() {
			u.post(path, form...).is(403, "takes an admin token")
		}
	}
	assert.NoError(t, alice.Err())
	assert.EqualValues(t, 5, s.saved("alice").Gold)
	s.as(auth.Admin).get(about("/record/json", auth.Kind, "admin")).is(400, "start with $")
}

func TestRequestsFromOtherSites(t *testing.T) {
	s := onSQLite(t)
	alice, u := s.play("alice", player{Gold: 5}), s.as(auth.Admin)
	forms := s.changes()
	forms["/login"], forms["/logout"] = []string{"token", s.token("ana", auth.Admin)}, nil
	for path, form := range forms {
		u.with("Sec-Fetch-Site", "cross-site").post(path, form...).is(403, "another site")
		u.with("Sec-Fetch-Site", "same-site").post(path, form...).is(403, "another site")
		u.with("Origin", "http://other.example").post(path, form...).is(403, "another site")
	}
	assert.NoError(t, alice.Err())
	u.with("Origin", s.url).post(about("/record/release", "player", "alice")).is(303)
}

func TestHosts(t *testing.T) {
	u := onSQLite(t).as(auth.Admin)
	for _, host := range []string{"localhost:1", "LOCALHOST.", "[::1]:7480", "192.0.2.1", "ops.example.com:443", "eu.games.example.com"} {
		u.with("Host", host).get("/records").is(200)
	}
	for _, host := range []string{"other.example", "localhost.other.example", "127.0.0.1.other.example", "a.ops.example.com", "a.eu.games.example.com"} {
		u.with("Host", host).get("/records").is(421, "--console-host")
		u.with("Host", host).get("/login").is(421)
	}
}

func TestHeaders(t *testing.T) {
	s := onSQLite(t)
	s.create("alice", player{Name: "<script>"})
	u := s.as(auth.Admin)
	for path, kind := range map[string]string{
		"/": "text/html", "/login": "text/html", about("/record", "player", "nobody"): "text/html",
		about("/record/json", "player", "alice"): "text/plain", "/static/console.js": "text/javascript", "/static/console.css": "text/css",
	} {
		h := u.get(path).Header
		assert.Contains(t, h.Get("Content-Type"), kind, path)
		assert.Contains(t, h.Get("Content-Security-Policy"), "default-src 'none'", path)
		assert.Contains(t, h.Get("Content-Security-Policy"), "frame-ancestors 'none'", path)
		assert.NotContains(t, h.Get("Content-Security-Policy"), "unsafe", path)
		assert.Equal(t, "nosniff", h.Get("X-Content-Type-Options"), path)
		assert.Equal(t, "no-store", h.Get("Cache-Control"), path)
	}
	u.get("/static/..%2Ftemplates%2Flayout.html").is(400)
	u.post("/login", "token", strings.Repeat("x", maxLoginForm)).is(413, "4.0 KiB")
}

func TestSignIn(t *testing.T) {
	s := onSQLite(t)
	token := s.token("ana", auth.Admin)
	assert.Empty(t, s.stranger().post("/login", "token", token+"x").is(401, "unknown or revoked").Cookies())

	cookie := s.stranger().post("/login", "token", " "+token+"\n").is(303).Cookies()[0]
	assert.True(t, cookie.HttpOnly)
	assert.Equal(t, http.SameSiteLaxMode, cookie.SameSite)
	assert.False(t, cookie.Secure)
	_, err := s.server.Tokens().Check(t.Context(), cookie.Value)
	assert.ErrorIs(t, err, auth.ErrBadToken, "the cookie is of no use to the API")
	behindTLS := s.stranger().with("Origin", strings.Replace(s.url, "http:", "https:", 1))
	assert.True(t, behindTLS.post("/login", "token", token).is(303).Cookies()[0].Secure)

	for next, want := range map[string]string{
		"/record?id=a%2F..%2Fb&kind=player": "/record?id=a%2F..%2Fb&kind=player",
		"//other.example":                   "/", `/\other.example`: "/", "https://other.example": "/", "/\t/other.example": "/",
	} {
		assert.Equal(t, want, s.stranger().post(link("/login", "next", next), "token", token).Header.Get("Location"))
	}
}

func TestSignInSpansInstancesUntilItEnds(t *testing.T) {
	onEachEngine(t, func(a *site) {
		b, token := newSite(a.T, a.db), a.token("ana", auth.Admin)
		onB := func() user { return user{site: b, cookie: a.signIn(token).cookie} }

		u := onB()
		u.get("/records").is(200, "ana")
		u.post("/logout").is(303)
		user{site: a, cookie: u.cookie}.get("/records").is(303)

		u = onB()
		key, _ := derive(u.cookie)
		r, err := a.core.Load(a.Context(), engine.Query{Key: key})
		require.NoError(a, err)
		aged := write.Replace(key, write.StateOf(r), r.Written(0), nil)
		aged.After.Changed -= (loginTime + time.Minute).Microseconds()
		require.NoError(a, a.core.CommitSteps(a.Context(), write.Cause{Name: "test"}, aged))
		u.get("/records").is(303)

		u = onB()
		r, err = a.core.Load(a.Context(), engine.Query{Key: key})
		require.NoError(a, err)
		assert.False(a, r.Exists(), "a sign-in removes those that have run out")
		u.get("/records").is(200)
		require.NoError(a, b.server.Tokens().Revoke(a.Context(), "ana"))
		u.get("/records").is(303)
		b.token("ana", auth.Admin)
		u.get("/records").is(303)
	})
}
