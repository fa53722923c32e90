package console

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/auth"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/record"
)

// follow posts a form that must succeed, and returns the page that it leads to.
func (u user) follow(path string, pairs ...string) reply {
	u.Helper()
	return u.get(u.post(path, pairs...).is(303).Header.Get("Location"))
}

func (s *site) actions(id string) (actions []string) {
	for e, err := range s.admin.Audit(s.Context(), admin.AuditFilter{Kind: "player", ID: id}) {
		require.NoError(s, err)
		actions = append(actions, string(e.Action))
	}
	slices.Reverse(actions)
	return actions
}

func (s *site) claim(id string) *custody.Session[player] {
	session, err := s.players.Claim(s.Context(), id)
	require.NoError(s, err)
	return session
}

// doomed creates players and has a server named zone-2 hold them. The function that it returns freezes that server.
func (s *site) doomed(ids ...string) (freeze func()) {
	c, err := core.Open(s.Context(), s.db, core.Config{Server: "zone-2", Lease: time.Second, Logger: quiet})
	require.NoError(s, err)
	s.Cleanup(func() { _ = c.Close() })
	for _, id := range ids {
		s.create(id, player{Gold: 100})
		claimed := lease.Lease{Key: record.NewKey("player", id), Token: record.Random()}
		_, err := c.Claim(s.Context(), lease.Claim{Lease: claimed, Holder: c.ID, Accept: func(record.Record) error { return nil }})
		require.NoError(s, err)
	}
	return c.Background.Stop
}

func TestAnEditThatIsSentAgainLandsOnce(t *testing.T) {
	onEachEngine(t, func(s *site) {
		u, path := s.as(auth.Admin), about("/record/edit", "player", "alice", "part", "gold")
		s.play("alice", player{Gold: 100})
		read := u.get(path).field("read")
		form := []string{"read", read, "text", "150", "step", "save"}
		var together sync.WaitGroup
		for range 3 {
			together.Go(func() { assert.Equal(s, 303, u.post(path, form...).StatusCode) })
		}
		together.Wait()
		u.follow(path, form...).is(200, "had been done already")
		u.follow(path, "read", read, "text", " 150\r\n", "step", "review", "reason", "another").is(200, "had been done already")
		u.post(path, "read", read, "text", "160", "step", "save").is(409, "edited it at")
		s.as(auth.Admin).post(path, form...).is(409, "has changed")

		alice := s.claim("alice")
		s.update(alice, func(p *player) { p.Gold = 100 })
		require.NoError(s, alice.Save(s.Context()))
		u.follow(path, form...).is(200, "had been done already")
		require.NoError(s, alice.Err())
		assert.EqualValues(s, 100, s.saved("alice").Gold, "gold that was spent is not granted again")

		u.follow(path, "read", u.get(path).field("read"), "text", "150", "step", "save").is(200, "The edit is saved")
		assert.EqualValues(s, 150, s.saved("alice").Gold, "the same change after a new look is a new edit")

		remove := about("/record/delete", "player", "alice")
		u.follow(remove, "read", u.get(remove).field("read"))
		u.follow(path, form...).is(200, "had been done already")
		assert.Equal(s, []string{"edit", "edit", "delete"}, s.actions("alice"))
	})
}

func TestOldFormsLeaveANewerSessionAlone(t *testing.T) {
	onEachEngine(t, func(s *site) {
		u := s.as(auth.Admin)
		page := func(action string) string { return about("/record/"+action, "player", "alice") }
		s.play("alice", player{})
		released := u.get(page("release")).field("claim")
		u.follow(page("release"), "claim", released).is(200, "has let go")
		u.follow(page("release"), "claim", released).is(200, "has let go")

		alice := s.claim("alice")
		u.follow(page("release"), "claim", released).is(200, "left alone")
		require.NoError(s, alice.Err())
		fenced := u.get(page("release")).field("claim")
		u.follow(page("fence"), "claim", fenced).is(200, "released by force")
		u.follow(page("fence"), "claim", fenced).is(200, "had been done already")
		u.follow(page("release"), "claim", fenced).is(200, "had not saved is lost")
		<-alice.Done()

		read := u.get(page("delete")).field("read")
		u.follow(page("delete"), "read", read).is(200, "The record is deleted")
		u.follow(page("delete"), "read", read).is(200, "had been done already")
		alice = s.play("alice", player{})
		u.follow(page("delete"), "read", read).is(200, "had been done already")
		require.NoError(s, alice.Err())
		assert.Equal(s, []string{"release", "fence", "delete"}, s.actions("alice"))
	})
}

func TestATakeoverIsReportedAndAudited(t *testing.T) {
	onEachEngine(t, func(s *site) {
		u := s.as(auth.Admin)
		freeze := s.doomed("a", "b", "c")
		release, edit, remove := about("/record/release", "player", "a"), about("/record/edit", "player", "b", "part", "gold"), about("/record/delete", "player", "c")
		asking := u.get(release).is(200, "taken over")
		assert.NotContains(s, asking.body, "Nothing is lost")
		editing, removing := u.get(edit).is(200, "taken over"), u.get(remove).is(200, "taken over")
		freeze()

		const loss = "had not saved is lost"
		for range 2 {
			u.follow(release, "claim", asking.field("claim")).is(200, loss, "zone-2")
			u.follow(edit, "read", editing.field("read"), "text", "150", "step", "save").is(200, loss, "zone-2")
			u.follow(remove, "read", removing.field("read")).is(200, loss, "zone-2")
		}
		assert.Equal(s, [][]string{{"takeover"}, {"takeover", "edit"}, {"takeover", "delete"}}, [][]string{s.actions("a"), s.actions("b"), s.actions("c")})
		assert.EqualValues(s, 150, s.saved("b").Gold)
		u.get(about("/record", "player", "a")).is(200, "Free")
	})
}
