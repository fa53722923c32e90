package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

func TestMailSend(t *testing.T) {
	onBoth(t, func(s shell) {
		alice := s.game().join("alice")
		send := func(more ...string) []string {
			return append([]string{"mail", "send", "player", "alice", "gifts"}, more...)
		}
		s.fails(exitRefused, "must be a string", send("5")...)
		s.fails(exitRefused, "null", send(" null\n")...)
		s.fails(exitUsage, "bad JSON", send("a rose")...)
		s.fails(exitUsage, "KIND ID MAILBOX LETTER", send()...)
		s.fails(exitRefused, "player has gifts", "mail", "send", "player", "alice", "gift", `"a"`)
		s.fails(exitNotFound, "bob", "mail", "send", "player", "bob", "gifts", `"a"`)
		assert.Contains(s, s.ok(send(`"a rose"`, "--dry-run")...), "Nothing was sent")

		assert.Contains(s, s.ok(send(`"a rose"`, "--reason", "T-1")...), "Sent the letter")
		<-alice.Mail()
		assert.Contains(s, s.input("\ufeff\"a rose\"\r\n").ok(send("--file", "-", "--reason", "T-1")...), "was not sent again")
		s.ok(send(`"a rose"`, "--key", "k")...)
		s.fails(exitRefused, "another letter", send(`"a tulip"`, "--key", "k")...)
		assert.Len(s, decoded[admin.Letter](s, "mail", "player", "alice"), 2)
		entries := decoded[admin.Entry](s, "audit", "player", "alice")
		require.Len(s, entries, 2)
		assert.Equal(s, []string{"mail", "T-1", `{"gifts":"a rose"}`}, []string{string(entries[1].Action), entries[1].Reason, string(entries[1].New)})
		require.NoError(s, alice.Err())
	})
}

func TestMailListsAKindNamedSend(t *testing.T) {
	t.Parallel()
	s := onSQLite(t)
	s.input(`{"kind":"send","id":"a","value":{}}`+"\n"+`{"type":"letter","kind":"send","id":"a","mailbox":"m","letter":"1","value":"hello"}`).ok("import", "-")
	assert.Contains(t, s.ok("mail", "send", "a"), "hello")
	s.fails(exitNotFound, "KIND ID MAILBOX LETTER", "mail", "send", "player")
}

func TestMailSendToAllSurvivesAKillAndAMove(t *testing.T) {
	t.Parallel()
	const players = 1500
	s := onSQLite(t)
	var lines strings.Builder
	for i := range players {
		fmt.Fprintf(&lines, `{"kind":"player","id":"%d","value":{}}`+"\n", i)
	}
	s.input(lines.String()).ok("import", "-")
	send := []string{"mail", "send", "player", "--all", "gifts", `"sorry"`, "--reason", "outage", "--force"}
	s.fails(exitUsage, "pass --yes", send...)
	s.fails(exitNotFound, "no records of the kind", "mail", "send", "players", "--all", "gifts", "1")

	recipients := func(s shell) func() (all []record.Key) {
		c := s.core("observer")
		return func() (all []record.Key) {
			for letter, err := range c.Scan(t.Context(), engine.Range{Prefix: record.MailKind}) {
				require.NoError(t, err)
				if to, _, _, ok := letter.Key.Letter(); ok {
					all = append(all, to)
				}
			}
			return all
		}
	}
	sent, killed := recipients(s), s.input("y\n").command(send...)
	require.NoError(t, killed.Start())
	require.Eventually(t, func() bool { return sent() != nil }, time.Minute, time.Millisecond)
	_ = killed.Process.Kill()
	_ = killed.Wait()
	t.Logf("killed after %d letters", len(sent()))

	moved, file := onSQLite(t), filepath.Join(s.folder, "store.jsonl")
	require.NoError(t, os.WriteFile(file, []byte(s.ok("export")), 0o600))
	moved.ok("import", file)
	assert.EqualValues(t, players, decoded[admin.Sent](moved, send...)[0].Mailing.Sent)
	assert.Contains(t, moved.ok(send...), "was not sent again")
	all, distinct := recipients(moved)(), map[record.Key]bool{}
	for _, to := range all {
		distinct[to] = true
	}
	assert.Equal(t, []int{players, players}, []int{len(all), len(distinct)})
	assert.Len(t, decoded[admin.Entry](moved, "audit"), 1)
	moved.ok("check")
}
