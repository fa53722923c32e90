package console

import (
	"context"
	"fmt"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/auth"
)

type present struct {
	Gold int64  `json:"gold"`
	Note string `json:"note"`
}

// presents makes a mailbox, which the game declares with its next write.
func (s *site) presents() *custody.Mailbox[present] {
	box, err := custody.NewMailbox[present](s.players, "presents")
	require.NoError(s, err)
	return box
}

// unwrap takes every letter that waits for a player.
func (s *site) unwrap(box *custody.Mailbox[present], id string) (taken []present) {
	for letter, err := range box.List(s.Context(), id) {
		require.NoError(s, err)
		require.NoError(s, s.game.Tx(s.Context(), func(ctx context.Context) error {
			_, err := box.Take(ctx, id, letter.ID)
			return err
		}))
		taken = append(taken, letter.Value)
	}
	return taken
}

func (u user) awaitText(path, pattern string) {
	u.Helper()
	require.Eventually(u, func() bool { return u.get(path).all("("+pattern+")") != nil }, time.Minute, 10*time.Millisecond, pattern)
}

func TestALetterReachesAnOnlinePlayerOnce(t *testing.T) {
	onEachEngine(t, func(s *site) {
		box, u, path := s.presents(), s.signIn(s.token("ana", auth.Admin)), about("/record/send", "player", "alice")
		alice := s.play("alice", player{})
		assert.Contains(s, u.get(about("/record", "player", "alice")).all(`href="([^"]*)"`), path)
		assert.Equal(s, "presents", u.get(path).is(200, "gold", "a whole number").field("mailbox"))

		form := []string{"mailbox", "presents", "text", `{"gold": 9007199254740993, "note": "sorry"}`, "reason", "T-1"}
		var together sync.WaitGroup
		for range 3 {
			together.Go(func() { assert.Equal(s, 303, u.post(path, form...).StatusCode) })
		}
		together.Wait()
		<-alice.Mail()
		assert.Equal(s, []present{{9007199254740993, "sorry"}}, s.unwrap(box, "alice"))

		u.follow(path, form...).is(200, "had been done already", "console:ana", "T-1", "9007199254740993")
		s.as(auth.Admin).follow(path, append(form, "text", "{\r\n\"note\":\"sorry\",\"gold\":9007199254740993}")...).is(200, "had been done already")
		assert.Empty(s, s.unwrap(box, "alice"))
		u.get(path).is(200, "Sent before", "T-1")

		u.follow(path, append(form, "reason", "T-2")...).is(200, "The letter is sent")
		assert.Len(s, s.unwrap(box, "alice"), 1, "another ticket gets a letter of its own")
		assert.Equal(s, []string{"mail", "mail"}, s.actions("alice"))
		require.NoError(s, alice.Err())

		_, err := s.admin.Erase(s.Context(), "player", "alice", admin.By{Actor: "ana"})
		require.NoError(s, err)
		assert.NotContains(s, u.follow(path, form...).is(200, "erased").body, "sorry")
	})
}

func TestARefusedLetterKeepsItsText(t *testing.T) {
	s := onSQLite(t)
	box, u, path := s.presents(), s.as(auth.Admin), about("/record/send", "player", "alice")
	s.create("alice", player{})
	for text, why := range map[string]string{
		`{"gold": "5"}`: "must be a whole number", `{"glod": 5}`: "is not a field", `{"Gold": 5}`: `spelled "gold"`, `5`: "must be an object",
	} {
		u.post(path, "mailbox", "presents", "text", text).is(422, why, text)
	}
	u.post(path, "mailbox", "presents", "text", `{"gold": 5,}`).is(400, "column 12", `{"gold": 5,}`)
	u.post(path, "mailbox", "present", "text", `{}`).is(422, "no server has declared", "player has presents")
	u.post(path, "mailbox", "a/b", "text", `{}`).is(400, "slash")
	u.post(path, "mailbox", "presents", "text", `{"gold": 5}`, "reason", " ").is(400, "A reason is needed", `{"gold": 5}`)
	u.post(about("/record/send", "player", "nobody"), "mailbox", "presents", "text", `{"gold": 5}`).is(404, `{"gold": 5}`)
	u.post(link("/record/send", "kind", "player"), "mailbox", "presents", "text", `{}`).is(400, "ID is empty")
	u.post(link("/mailings/send", "kind", "player"), "mailbox", "presents", "text", `{}`).is(400, "Confirm that")
	u.get(link("/mailings/send", "kind", "players")).is(404, "no records of the kind")
	for _, path := range []string{path, link("/mailings/send", "kind", "player")} {
		s.as(auth.Server).post(path, "mailbox", "presents", "text", `{}`, "everyone", "on").is(403)
	}
	assert.Empty(t, s.unwrap(box, "alice"))
	u.get("/audit").is(200, "no entries")

	u.follow(path, "mailbox", "other", "text", `"hello"`, "force", "on").is(200, "forced mail", "hello")
}

func TestALetterToAllIsResumedAndSentOnce(t *testing.T) {
	onEachEngine(t, func(s *site) {
		box, u, path := s.presents(), s.as(auth.Admin), link("/mailings/send", "kind", "player")
		for i := range 10 {
			s.play(fmt.Sprint(i), player{})
		}
		form := []string{"mailbox", "presents", "text", `{"gold": 1}`, "everyone", "on"}
		status := u.post(path, form...).is(303).Header.Get("Location")
		u.awaitText(status, `state done`)
		assert.Len(s, s.unwrap(box, "3"), 1)
		s.create("late", player{})
		u.follow(path, form...).is(200, "Nobody gets it a second time", "Letters sent10")
		assert.Empty(s, append(s.unwrap(box, "3"), s.unwrap(box, "late")...))
		assert.Equal(s, []string{status}, u.get("/audit").is(200, "every player").all(`href="(/mailings/one[^"]*)"`))

		// An instance began this one, and died.
		begun, err := s.admin.Send(s.Context(), admin.Sending{Kind: "player", All: true, Mailbox: "presents", Value: []byte(`{"gold":2}`), By: admin.By{Actor: "ana"}})
		require.NoError(s, err)
		begun.Mailing.Active = time.Now().Add(-mailingStall)
		assert.Equal(s, "unfinished", new(mailings).view(begun.Mailing).State)
		status = "/mailings/one?mailing=" + url.QueryEscape(begun.Mailing.ID)
		assert.Contains(s, u.get("/mailings").all(`href="(/mailings/one[^"]*)"`), status)
		s.as(auth.ReadOnly).post(status).is(403)
		u.post(status).is(303)
		u.awaitText(status, `state done`)
		assert.Equal(s, []present{{Gold: 2}}, s.unwrap(box, "late"))
		u.get("/mailings/one?mailing=x").is(404)
	})
}
