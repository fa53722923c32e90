package console

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/auth"
	"github.com/custody/custody/internal/server"
)

// walk follows a list from page to page, and returns what pattern finds on them.
func (u user) walk(path, pattern string) (found []string) {
	for next := []string{path}; next != nil; {
		r := u.get(next[0]).is(200)
		rows := r.all(pattern)
		assert.LessOrEqual(u, len(rows), pageRows)
		found, next = append(found, rows...), r.all(`rel="next" href="([^"]*)"`)
	}
	return found
}

func TestListsArePaged(t *testing.T) {
	onEachEngine(t, func(s *site) {
		u := s.as(auth.Admin)
		var ids []string
		for i := range pageRows + 2 {
			ids = append(ids, fmt.Sprintf("p/%03d &#", i))
			s.play(ids[i], player{})
		}
		zones, err := custody.NewKind(s.game, "zone", custody.KindOptions[struct{}]{})
		require.NoError(s, err)
		_, err = zones.Create(s.Context(), "p", struct{}{})
		require.NoError(s, err)

		const idCells = `class="id" [^>]*><bdi>([^<]*)`
		assert.Equal(s, append(ids, "p"), u.walk("/records", idCells))
		assert.Equal(s, ids, u.walk("/records?kind=player&q=p/", idCells))
		held := u.get("/servers").is(200).all(`href="([^"]*)"><bdi>zone-1`)
		assert.Equal(s, ids, u.walk(held[0], idCells))
		assert.Equal(s, "p", u.get("/records?q=p").is(200, "Exact matches").all(idCells)[0])
		assert.Equal(s, ids[1:2], u.get("/records?q=+p/001%09").is(200).all(idCells))
		u.get("/records?holder=x").is(400, "whole number")

		s.send(ids[0], ids...)
		letters := u.walk(about("/record/mail", "player", ids[0]), `href="(/record/letter[^"]*)"`)
		require.Len(s, letters, len(ids))
		u.get(last(letters)).is(200, last(ids))

		for _, id := range ids {
			path := about("/record/release", "player", id)
			u.post(about("/record/fence", "player", id), "claim", u.get(path).field("claim")).is(303)
		}
		assert.ElementsMatch(s, ids, u.walk("/audit", `href="/record\?[^>]*><bdi>([^<]*)`))
	})
}

func TestEditRefusals(t *testing.T) {
	s := onSQLite(t)
	alice, u := s.play("alice", player{Name: "Alice", Gold: 5}), s.as(auth.Admin)
	path := about("/record/edit", "player", "alice")
	read := u.get(path).field("read")
	save := func(text string, more ...string) reply {
		return u.post(path, append(more, "read", read, "text", text, "step", "save")...)
	}

	broken := "{\r\n\"gold\": 6,\r\n}"
	assert.Equal(t, read, save(broken).is(400, "line 2", broken).field("read"))
	u.post(path+"&part=gold", "read", read, "text", "6, 7").is(400, "column 2", "6, 7")
	u.post(path+"&part=gold", "read", read, "text", "").is(400, "stops before it is complete")
	u.post(path+"&part=gold", "read", read, "text", " 5\r\n").is(400, "Nothing to save")
	reshaped := strings.Replace(u.get(about("/record/json", "player", "alice")).body, "5", `"five"`, 1)
	r := save(reshaped, "reason", "T-1").is(422, "changes the record's shape", "gold")
	assert.Equal(t, []string{reshaped, "T-1"}, []string{r.field("text"), r.field("reason")})
	u.post(path, "read", read, "text", reshaped, "step", "back").is(200, reshaped)
	require.NoError(t, alice.Err(), "a refusal disturbs nobody")

	save(reshaped, "force", "on").is(303)
	u.get("/audit").is(200, "forced edit")
	u.get(about("/record/json", "player", "alice", "part", "gold")).is(200, `"five"`)
}

func TestReleaseAndDelete(t *testing.T) {
	onEachEngine(t, func(s *site) {
		u := s.signIn(s.token("ana", auth.Admin))
		page := func(path string) string { return about(path, "player", "alice") }
		alice := s.play("alice", player{Gold: 5})
		oldClaim := u.get(page("/record/release")).field("claim")
		s.update(alice, func(p *player) { p.Gold = 6 })
		u.post(page("/record/release")).is(303)
		assert.EqualValues(s, 6, s.saved("alice").Gold)

		alice, err := s.players.Claim(s.Context(), "alice")
		require.NoError(s, err)
		s.update(alice, func(p *player) { p.Gold = 7 })
		u.post(page("/record/fence"), "claim", oldClaim).is(409, "has let go already")
		claim := u.get(page("/record/release")).is(200, "What will be lost", "changed in memory").field("claim")
		u.post(page("/record/fence"), "claim", claim, "reason", "stuck").is(303)
		assert.ErrorIs(s, alice.Save(s.Context()), custody.ErrLost)
		assert.EqualValues(s, 6, s.saved("alice").Gold)

		s.send("alice", "a rose")
		read := u.get(page("/record/delete")).is(200, "Mail is waiting").field("read")
		u.post(page("/record/delete"), "read", read).is(409, "mail is waiting")
		entry := u.post(page("/record/delete"), "read", read, "force", "on").is(303).Header.Get("Location")
		u.get(entry).is(200, "The record is deleted", "console:ana", "−6")
		u.get(strings.Replace(entry, "/entry", "/json", 1)).is(200, `"gold": 6`)
		u.get(page("/record")).is(404, "It was deleted at", "a rose", "forced release", "stuck")
	})
}

func TestHugePart(t *testing.T) {
	s := onSQLite(t)
	s.create("alice", player{Name: strings.Repeat("é", maxEditable/2) + "end", Gold: 5})
	u := s.as(auth.Admin)
	assert.Less(t, len(u.get(about("/record", "player", "alice")).is(200, "only the start").body), 32<<10)
	assert.True(t, strings.HasSuffix(u.get(about("/record/json", "player", "alice", "part", "name")).body, "éend\"\n"))
	u.get(about("/record/edit", "player", "alice")).is(422, "custody edit")
	path := about("/record/edit", "player", "alice", "part", "gold")
	u.post(path, "read", u.get(path).field("read"), "text", "6", "step", "save").is(303)
	assert.EqualValues(t, 6, s.saved("alice").Gold)
}

func TestLongDiffHidesNoOtherPart(t *testing.T) {
	changes, err := between([]byte(`{"a": [`+strings.Repeat("1,", maxDiffLines)+`1], "b": 1, "same": 0}`), []byte(`{"b": 2, "same": 0}`))
	require.NoError(t, err)
	all, err := diffs(changes)
	require.NoError(t, err)
	require.Len(t, all, 2)
	assert.True(t, all[0].Cut)
	assert.Len(t, all[0].Hunks[0], maxDiffLines/2)
	assert.Equal(t, diff{Part: "b", Hunks: [][]diffLine{{{"delete", 1, 0, highlight("1")}, {"insert", 0, 1, highlight("2")}}}}, all[1])
}

func TestCensusIsKept(t *testing.T) {
	s := onSQLite(t)
	s.play("alice", player{})
	c := &census{admin: s.admin, background: s.core.Background}
	c.count()
	s.create("bob", player{})
	c.due = time.Now().Add(time.Hour)
	assert.EqualValues(t, 1, c.read().Records)
	assert.EqualValues(t, 1, c.read().Held)
	c.due = time.Now()
	assert.Eventually(t, func() bool { return c.read().Records == 2 }, time.Minute, 10*time.Millisecond)
}

func TestChartsShowEachInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started := time.Now()
		h := &history{stats: func() server.Stats {
			n := int64(time.Since(started).Seconds())
			return server.Stats{Commits: 1500 * n, Conflicts: n / 2, CommitCalls: 100 * n, CommitTime: time.Duration(n) * 250 * time.Millisecond}
		}}
		go h.keep(t.Context())
		time.Sleep(2*window + time.Second)
		commits, conflicts, latency := h.read()
		assert.Len(t, commits, int(window/sampleTime)+1)
		draw := func(s series) chart { return chart{}.draw(s, time.Now(), 3*sampleTime) }
		assert.Equal(t, []string{"1,500", "2,000", "0.5", "2.5"}, []string{draw(commits).Now, draw(commits).Top, draw(conflicts).Now, draw(latency).Now})

		broken := draw(series{{time.Now().Add(-window / 2), 10}, {time.Now().Add(-window / 4), 5}})
		assert.Equal(t, "M50.00 0.0L50.00 0.0M75.00 50.0L75.00 50.0", broken.Line, "no line crosses a time without figures")
		assert.Equal(t, "–", broken.Now)
	})
}
