package console

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/auth"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/retry"
	"github.com/custody/custody/sqlite"
)

func TestARefusedChangeSaysWhetherThePlayerWasDisconnected(t *testing.T) {
	onEachEngine(t, func(s *site) {
		u, edit, remove := s.as(auth.Admin), about("/record/edit", "player", "alice", "part", "gold"), about("/record/delete", "player", "alice")
		alice := s.play("alice", player{Gold: 100})
		read := u.get(edit).field("read")
		save := func() reply { return u.post(edit, "read", read, "text", "150", "step", "save") }

		s.update(alice, func(p *player) { p.Gold = 200 })
		save().is(409, "The player was disconnected", "make your change again", "send a letter")
		<-alice.Done()
		save().is(409, "Nobody was disconnected")
		alice = s.claim("alice")
		save().is(409, "The player was not disconnected", "make your change again")
		u.post(remove, "read", read).is(409, "The player was not disconnected")
		read = u.get(edit).field("read")
		u.post(edit, "read", read, "text", `"x"`, "step", "save").is(422, "The player was not disconnected")
		require.NoError(s, alice.Err())

		s.update(alice, func(p *player) { p.Gold = 300 })
		u.post(remove, "read", read).is(409, "The player was disconnected")
	})
}

// stuck has a server hold a record, and never hear that it is wanted.
func (s *site) stuck(id string) {
	s.create(id, player{Gold: 100})
	c, err := core.Open(s.Context(), s.db, core.Config{Server: "zone-3", Lease: time.Hour, Logger: quiet})
	require.NoError(s, err)
	s.Cleanup(func() { _ = c.Close() })
	_, err = c.Claim(s.Context(), lease.Claim{
		Lease: lease.Lease{Key: record.NewKey("player", id), Token: record.Random()}, Holder: c.ID, Accept: func(record.Record) error { return nil },
	})
	require.NoError(s, err)
}

func impatient(t *testing.T, lease time.Duration) (*site, string) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "game.db")
	return newSiteWith(t, sqlite.File(file), core.Config{Lease: lease, Grace: time.Millisecond, MaxWait: time.Second, Retry: retry.Policy{MaxElapsed: time.Second}}), file
}

func TestAnEditThatAStuckHolderRefusesSaysWhatToDo(t *testing.T) {
	s, _ := impatient(t, time.Second)
	s.stuck("alice")
	u, edit := s.as(auth.Admin), about("/record/edit", "player", "alice", "part", "gold")
	u.post(edit, "read", u.get(edit).field("read"), "text", "150", "step", "save").is(409, "has not been disconnected", "by force", "150")
}

func TestTypedTextSurvivesEveryLaterPage(t *testing.T) {
	s := onSQLite(t)
	alice, u, edit := s.play("alice", player{Gold: 100}), s.as(auth.Admin), about("/record/edit", "player", "alice", "part", "gold")
	const kept = `(?s)name="typed"[^>]*>\n(.*?)</textarea>`
	r := u.get(edit)
	send := func(u user, step, text, reason string) reply {
		form := "reason=" + reason + "&step=" + step + "&text=" + text + "&read=" + r.field("read")
		for _, typed := range r.all(kept) {
			form += "&typed=" + typed
		}
		return u.do("POST", edit, form)
	}
	outrun := func(gold int64) {
		s.update(alice, func(p *player) { p.Gold = gold })
		require.NoError(t, alice.Save(t.Context()))
	}
	outrun(200)
	r = send(u, "review", "111", "").is(409)
	for _, page := range []struct {
		step, text string
		status     int
	}{{"review", "2,", 400}, {"review", "200", 400}, {"review", "222", 200}, {"back", "222", 200}, {"save", "222", 400}} {
		r = send(u, page.step, page.text, "").is(page.status)
		assert.Equal(t, []string{"111"}, r.all(kept), page)
	}
	outrun(300)
	r = send(u, "save", "222", "T-1").is(409)
	assert.Equal(t, []string{"222", "111"}, r.all(kept))
	assert.Equal(t, "T-1", r.field("reason"))
	assert.Equal(t, []string{"333", "222", "111"}, send(s.stranger(), "save", "333", "T-1").is(401).all(kept))
	assert.Equal(t, []string{"333", "222", "111"}, send(s.as(auth.ReadOnly), "save", "333", "T-1").is(403).all(kept))
}

func TestAReleaseNamesAFrozenProcessThatHoldsTheFile(t *testing.T) {
	s, file := impatient(t, 4*time.Second)
	s.stuck("alice")
	u := s.as(auth.Admin)
	claim := u.get(about("/record/release", "player", "alice")).field("claim")
	frozen, err := sqlite3.Open(file)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, frozen.Close()) })
	require.NoError(t, frozen.BusyTimeout(time.Minute))
	require.NoError(t, frozen.Exec("BEGIN IMMEDIATE"))
	for _, action := range []string{"release", "fence"} {
		t.Run(action, func(t *testing.T) {
			t.Parallel()
			r := u.post(about("/record/"+action, "player", "alice"), "claim", claim)
			r.t = t
			r.is(503, "write lock on", "game.db", "if it is frozen, resume or end it")
		})
	}
}
