package main

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/record"
)

func TestACommandThatIsRunAgainLandsOnce(t *testing.T) {
	onBoth(t, func(s shell) {
		g := s.game()
		g.create("alice")
		grant := []string{"edit", "player", "alice", "--read", string(s.get("alice").Read), "--set", "gold=60"}
		s.ok(grant...)
		assert.Contains(s, s.ok(grant...), "done already")

		session, err := g.players.Claim(s.Context(), "alice")
		require.NoError(s, err)
		g.update(session, func(h *hero) { h.Gold = 10 })
		require.NoError(s, session.Release(s.Context()))
		assert.Contains(s, s.ok(append(grant, "--json")...), `"repeated":true`)
		assert.EqualValues(s, 10, g.free("alice").Gold, "gold that was spent is not granted again")

		remove := []string{"delete", "player", "alice", "--read", string(s.get("alice").Read)}
		s.ok(remove...)
		assert.Contains(s, s.ok(remove...), "done already")
		g.create("alice")
		assert.Contains(s, s.ok(remove...), "done already")
		g.free("alice")
		assert.Len(s, decoded[admin.Entry](s, "audit"), 2)
	})
}

func TestATakeoverIsReportedAndAudited(t *testing.T) {
	onBoth(t, func(s shell) {
		g := s.game()
		frozen, err := core.Open(s.Context(), s.database(), core.Config{Server: "eu-2", Lease: 200 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)})
		require.NoError(s, err)
		s.Cleanup(func() { _ = frozen.Close() })
		for _, id := range []string{"a", "b", "c"} {
			g.create(id)
			claimed := lease.Lease{Key: record.NewKey("player", id), Token: record.Random()}
			_, err := frozen.Claim(s.Context(), lease.Claim{Lease: claimed, Holder: frozen.ID, Accept: func(record.Record) error { return nil }})
			require.NoError(s, err)
		}
		frozen.Background.Stop()

		const loss = "had not saved is lost"
		assert.Contains(s, s.ok("release", "player", "a", "--reason", "stuck"), loss)
		assert.Contains(s, s.ok("edit", "player", "b", "--read", string(s.get("b").Read), "--set", "gold=1"), loss)
		assert.Contains(s, s.ok("delete", "player", "c", "--read", string(s.get("c").Read), "--json"), `"takeover":true`)
		assert.Regexp(s, `takeover player "a" by .*\n +reason +stuck\n +taken from +eu-2`, s.ok("audit"))
		assert.Len(s, decoded[admin.Entry](s, "audit"), 5)
		g.free("a")
	})
}
