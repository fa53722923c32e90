package console

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/auth"
	"github.com/custody/custody/internal/core"
)

func TestAnEmptyStoreSaysWhatToDo(t *testing.T) {
	onEachEngine(t, func(s *site) {
		other, err := core.Open(s.Context(), s.db, core.Config{Server: admin.CommandName("serve"), Logger: quiet})
		require.NoError(s, err)
		defer other.Close()
		u := s.as(auth.ReadOnly)
		u.get("/").is(200, "This store is empty", "One game server is connected", "--role server", "custody import", "CUSTODY_URL="+s.url,
			"custody.Open(", "Custody.connect({", "CustodyClient.ConnectAsync", "Custody.connect(new")

		s.create("alice", player{})
		assert.Equal(s, []string{"1"}, u.get("/").is(200, "Overview").all(`id="games"[^>]*>(.*?)</dd>`))
		require.NoError(s, s.game.Close())
		assert.Equal(s, []string{"0"}, u.get("/").is(200, "No game server is connected").all(`id="games"[^>]*>(.*?)</dd>`))
		u.get("/servers").is(200, "this instance", "not a game")
		assert.NotContains(s, u.get("/start").is(200, "Connect a game").body, "is empty")
	})
}

func TestSnippetsAreTheReadmesPrograms(t *testing.T) {
	for _, s := range snippets {
		readme, err := os.ReadFile(filepath.Join("../..", s.Readme))
		require.NoError(t, err)
		assert.Contains(t, string(readme), s.Setup)
		code, err := s.Code()
		require.NoError(t, err)
		require.Contains(t, code, `"player"`)
		rest := strings.Split(strings.ReplaceAll(string(readme), "\r", ""), "\n")
		for line := range strings.Lines(code) {
			at := slices.Index(rest, strings.TrimRight(line, "\r\n"))
			require.GreaterOrEqual(t, at, 0, "%s lacks this line of snippets/%s, or has it earlier: %s", s.Readme, s.File, line)
			rest = rest[at+1:]
		}
	}
}

func TestDeadServersAlarmOnlyWhileTheyHoldRecords(t *testing.T) {
	s := onSQLite(t)
	u := s.as(auth.Admin)
	s.doomed()()
	s.doomed("alice")()
	u.awaitText("/", `>1 silent<`)
	u.awaitText("/servers", `state stopped`)
	assert.Len(t, u.get("/servers").all(`<td><span class="state (late|expired)`), 1)

	s.claim("alice")
	u.awaitText("/", `id="games"[^>]*>1</dd>`)
	assert.NotRegexp(t, `state (late|expired|gone)|alarm`, u.get("/").body)
}

func TestAPastedLineSignsIn(t *testing.T) {
	s := onSQLite(t)
	token := s.token("ana.b-2", auth.Admin)
	for _, line := range []string{
		"  export CUSTODY_TOKEN=%\r\n", `export CUSTODY_TOKEN="%"`, "$ export CUSTODY_TOKEN='%';", "CUSTODY_TOKEN=%", "set CUSTODY_TOKEN=%",
		`$env:CUSTODY_TOKEN = "%"`, `PS C:\> $Env:custody_token='%'`, `“%”`, "Bearer %", `{"name":"ana","token":"%"}`,
	} {
		s.signIn(strings.Replace(line, "%", token, 1)).get("/audit").is(200, "ana.b-2")
	}
	s.stranger().post("/login", "token", "export CUSTODY_TOKEN=").is(401, "unknown or revoked")
}

func TestOnlyTheConsoleAnnouncesAnOutcome(t *testing.T) {
	s := onSQLite(t)
	s.create("alice", player{})
	s.create("bob", player{})
	u, path := s.as(auth.Admin), about("/record/edit", "player", "alice", "part", "gold")
	saved := u.post(path, "read", u.get(path).field("read"), "text", "6", "step", "save").is(303).Header.Get("Location")
	u.get(saved).is(200, "The edit is saved")
	signedIn := s.stranger().post(link("/login", "next", "/audit?done=delete"), "token", s.token("ana", auth.Admin))
	for _, r := range []reply{
		u.get("/?done=delete"), s.stranger().get("/login?done=delete"), u.get(about("/record", "player", "bob", "done", "edit")),
		u.get(strings.Replace(saved, "alice", "bob", 1)), u.get(strings.Replace(saved, "=edit", "=delete", 1)), s.as(auth.Admin).get(saved),
		user{site: s, cookie: signedIn.Cookies()[0].Value}.get(signedIn.Header.Get("Location")),
	} {
		assert.NotContains(t, r.is(200).body, "note good", r.Request.URL)
	}
}

func TestUnknownPathsHaveAPage(t *testing.T) {
	s := onSQLite(t)
	u := s.as(auth.ReadOnly)
	for _, path := range []string{"/players/<b>", "/records/", "/static/none.css", "/record/fence"} {
		r := u.get(path).is(404, "There is no such page", path, "Audit log")
		assert.Equal(t, policy, r.Header.Get("Content-Security-Policy"))
		assert.NotContains(t, s.stranger().get(path).is(404, "There is no such page").body, "Audit log")
	}
	u.post("/custody.v2.Later/Call").is(404)
}
