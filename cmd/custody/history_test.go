package main

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/admin"
)

func TestAnOperatorLooksAtThePastAndErasesIt(t *testing.T) {
	onBoth(t, func(s shell) {
		g := s.game()
		alice, bob := g.join("alice"), g.join("bob")
		g.update(alice, func(h *hero) { h.Name = "\x1b[2J" })
		letter := g.send("alice", "cake")
		_, err := custody.Once(s.Context(), g.store, "trade-1", 1, func(ctx context.Context) (int, error) {
			from, _ := alice.Edit(ctx)
			to, _ := bob.Edit(ctx)
			from.Items, to.Items = nil, append(to.Items, strings.Repeat("long ", 30))
			_, err := g.gifts.Take(ctx, "alice", letter)
			return 7, err
		})
		require.NoError(s, err)
		g.send("alice", "pie")

		points, commits := decoded[admin.Revision](s, "history", "player", "alice"), decoded[admin.Commit](s, "log", "--since", "1h")
		require.Len(s, points, 3)
		require.Len(s, commits, 1)
		assert.Equal(s, commits[0].ID, points[0].Commit)
		assert.JSONEq(s, `{"items":["sword"],"name":"alice"}`, string(points[0].Old))
		assert.Equal(s, points[1:], decoded[admin.Revision](s, "history", "player", "alice", "--before", exact(points[0].Time)))
		assert.Contains(s, s.ok("history", "player", "alice"), `name: "alice" -> "\u001b[2J"`)
		assert.Regexp(s, `items:\n.*@@\n(.*\n)+ +\+ +"long long`, s.ok("history", "player", "bob"))
		assert.Regexp(s, `on eu-1\n.*removed\n +once-key "trade-1": created\n +player "alice": version 2 -> 3`, s.ok("log"))
		assert.Empty(s, s.ok("log", "--after", commits[0].ID)+s.ok("log", "--until", "1h"))
		assert.Contains(s, s.ok("get", "player", "alice", "--at", exact(points[1].Time)), `"sword"`)
		s.fails(exitNotFound, "no value at that time", "get", "player", "alice", "--at", "1d")
		s.fails(exitUsage, "history reaches back to", "get", "player", "alice", "--at", "8d")
		s.fails(exitUsage, "an age such as 2h", "get", "player", "alice", "--at", "yesterday")
		s.exits(exitNotFound, "history", "player", "alcie")
		assert.Regexp(s, `History is kept for 7d, in intervals of 10m. It takes .* MB, and reaches back to 20`, s.ok("status"))

		types := func() (all []string) {
			for _, d := range decoded[admin.Datum](s, "export", "player", "alice") {
				all = append(all, d.Type)
			}
			return all
		}
		assert.Equal(s, []string{"record", "point", "point", "letter", "past_letter"}, types())
		s.fails(exitUsage, "--yes", "erase", "player", "alice")
		s.ok("erase", "player", "alice", "--yes", "--reason", "request 1")
		assert.Equal(s, []string{"record", "audit"}, types())
		assert.NotRegexp(s, "sword|cake|pie", s.ok("export", "player", "alice"))
		s.exits(exitNotFound, "erase", "player", "alcie", "--yes")

		assert.Regexp(s, `trade-1 .* 7`, s.ok("once", "list"))
		assert.Contains(s, s.ok("once", "erase", "trade", "--yes"), ": 0.")
		assert.Contains(s, s.ok("once", "erase", "trade", "--as-prefix", "--yes"), ": 1.")
	})
}

func TestRetainChangesOnlyWhatItIsTold(t *testing.T) {
	t.Parallel()
	s := onSQLite(t)
	s.ok("migrate")
	s.ok("retain", "--for", "30d", "--except", "zone")
	assert.Equal(t, "History is off.\n", s.ok("retain", "--off", "--interval", "1h"))
	s.fails(exitUsage, "--yes", "retain", "--for", "30m")
	s.fails(exitUsage, "from its interval", "retain", "--for", "30m", "--yes")
	assert.Equal(t, "History is kept for 30d, in intervals of 1h, except for zone.\n", s.ok("retain", "--on"))
	assert.NotContains(t, s.ok("retain", "--except", ""), "except")
}

func TestAnImportBringsNoTimeFromTheFuture(t *testing.T) {
	t.Parallel()
	s := onSQLite(t)
	s.input(`{"kind":"player","id":"alice","changed":"2999-01-01T00:00:00Z","value":{"gold":1}}`).ok("import", "-")
	assert.Contains(t, s.ok("get", "player", "alice", "--at", "0s"), `"gold"`)
}

func TestTimesAreReadAsPeopleWriteThem(t *testing.T) {
	local := time.Date(2026, 3, 1, 18, 30, 0, 0, time.Local)
	for text, want := range map[string]time.Time{
		"2026-03-01 18:30": local, "2026-03-01T18:30:00": local, "2026-03-01": time.Date(2026, 3, 1, 0, 0, 0, 0, time.Local),
		"2026-03-01T18:30:00.5+02:00": time.Date(2026, 3, 1, 16, 30, 0, 5e8, time.UTC),
	} {
		var f timeFlag
		require.NoError(t, f.Set(text))
		assert.True(t, want.Equal(f.Time), text)
	}
	var age timeFlag
	require.NoError(t, age.Set("1d12h"))
	assert.WithinDuration(t, time.Now().Add(-36*time.Hour), age.Time, time.Hour)
	for _, bad := range []string{"", "2", "-2h", "d", "1h2d", "1d-1h", "99999999d", "0001-01-01T00:00:00Z"} {
		assert.Error(t, new(timeFlag).Set(bad), bad)
	}
}
