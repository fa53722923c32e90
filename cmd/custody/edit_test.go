package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/internal/write"
)

func TestEditOfALivePlayerKeepsOtherParts(t *testing.T) {
	onBoth(t, func(s shell) {
		g := s.game()
		session := g.join("alice")
		file := strings.Replace(s.ok("get", "player", "alice", "--json"), `"gold":10`, `"gold": 500`, 1)
		g.update(session, func(h *hero) { h.Items = []string{"bow"} })

		s.input(file).ok("edit", "player", "alice", "--file", "-", "--dry-run")
		require.NoError(s, session.Err())
		s.input(file).ok("edit", "player", "alice", "--file", "-", "--actor", "sam", "--reason", "refund")
		<-session.Done()
		assert.ErrorIs(s, session.Err(), custody.ErrHandedOff)
		assert.Equal(s, hero{"alice", 500, []string{"bow"}}, g.free("alice"))
		s.input(file).fails(exitRefused, `"gold" has changed`, "edit", "player", "alice", "--file", "-")

		log := decoded[admin.Entry](s, "audit")
		require.Len(s, log, 1)
		assert.Equal(s, admin.By{Actor: "sam", Reason: "refund"}, log[0].By)
		assert.Equal(s, "eu-1", log[0].Holder)
		assert.Equal(s, `{"gold":10} {"gold":500}`, string(log[0].Old)+" "+string(log[0].New))
		assert.Equal(s, s.get("alice").Version, log[0].Version)
	})
}

func TestAStashedItemDoesNotComeBack(t *testing.T) {
	onBoth(t, func(s shell) {
		g := s.game()
		for _, id := range []string{"saved", "unsaved"} {
			session := g.join(id)
			read := string(s.get(id).Read)
			g.update(session, func(h *hero) { h.Items = []string{} })
			if id == "saved" {
				require.NoError(s, session.Save(s.Context()))
			}
			s.fails(exitRefused, `"items" has changed`, "edit", "player", id, "--read", read, "--set", `items=["sword","shield"]`)
			s.fails(exitRefused, `"items" has changed`, "edit", "player", id, "--read", read, "--set", `items=["sword"]`)
			s.fails(exitRefused, `"items" has changed`, "delete", "player", id, "--read", read, "--force")
			if id == "saved" {
				require.NoError(s, session.Err(), "a refusal that was foreseeable ended the session")
				require.NoError(s, session.Release(s.Context()))
			}
			assert.Empty(s, g.free(id).Items)
		}
		assert.Empty(s, s.ok("audit"))
	})
}

func TestRefusedEditsDisturbNobody(t *testing.T) {
	t.Parallel()
	s := onSQLite(t)
	g := s.game()
	session := g.join("alice")
	g.create("bob")
	read := string(s.get("alice").Read)
	edit := func(args ...string) []string { return append([]string{"edit", "player", "alice"}, args...) }

	s.fails(exitRefused, "must be a whole number", edit("--read", read, "--set", "gold=1.5")...)
	s.fails(exitRefused, "is not a field", edit("--read", read, "--set", "glod=1")...)
	s.fails(exitRefused, "would be dropped", edit("--read", read, "--unset", "gold")...)
	s.fails(exitUsage, "--read", edit("--set", "gold=1")...)
	s.fails(exitUsage, "needs quotes", edit("--read", read, "--set", "name=Bob")...)
	s.fails(exitUsage, "twice", edit("--read", read, "--set", "gold=1", "--set", "gold=2")...)
	s.fails(exitUsage, "damaged", edit("--read", read[:len(read)-3], "--set", "gold=1")...)
	s.fails(exitUsage, "another record", edit("--read", string(s.get("bob").Read), "--set", "gold=1")...)
	s.fails(exitUsage, "no terminal", edit()...)
	s.input(`{"value":{"gold":1}}`).fails(exitUsage, `needs "read"`, edit("--file", "-")...)
	s.input(`{"gold":1,"value":{},"read":"`+read+`"}`).fails(exitUsage, `"gold" is unknown`, edit("--file", "-")...)
	s.input(`{"value":{"gold":10,"name":"alice"},"read":"`+read+`"}`).fails(exitRefused, `"items" would be dropped`, edit("--file", "-")...)
	respelled := `{"value":{"name":"\u0061lice", "items":[ "sword" ],"gold":10},"read":"` + read + `"}`
	assert.Contains(t, s.input(respelled).ok(edit("--file", "-")...), "changes nothing")
	require.NoError(t, session.Err())

	done := decoded[changed](s, edit("--read", read, "--set", "gold=123456789012345678901234567890.50", "--force")...)[0]
	assert.True(t, done.Audit.Forced)
	assert.Contains(t, string(s.get("alice").Value), `"gold":123456789012345678901234567890.50`)
}

func TestEditInAnEditor(t *testing.T) {
	t.Parallel()
	testbed.Need(t, "sed", "install sed")
	s := onSQLite(t)
	g := s.game()
	g.create("alice")
	editor := func(script string) shell {
		require.NoError(t, os.WriteFile(filepath.Join(s.folder, "script"), []byte(script), 0o600))
		return s.with("EDITOR=sed -i.bak -f script")
	}
	editor(`s/"gold": 10/"gold": 11/`).input("n\n").fails(exitFailed, "-10\n+11\n", "edit", "player", "alice")
	assert.EqualValues(t, 10, g.free("alice").Gold)

	// The first pass breaks the JSON, and the second mends it.
	_, note := editor("s/oops/12/\ns/\"gold\": 10/\"gold\": oops/").input("y\ny\n").exits(0, "edit", "player", "alice")
	assert.Contains(t, note, "bad JSON at line 5")
	assert.EqualValues(t, 12, g.free("alice").Gold)

	_, note = editor(`s/"gold": 12/"gold": 0.5/`).exits(exitRefused, "edit", "player", "alice", "--yes")
	kept := regexp.MustCompile(`kept in (.*), which`).FindStringSubmatch(note)
	require.NotNil(t, kept, note)
	s.ok("edit", "player", "alice", "--file", kept[1], "--force")
	assert.Contains(t, string(s.get("alice").Value), `"gold":0.5`)
}

func TestDelete(t *testing.T) {
	onBoth(t, func(s shell) {
		g := s.game()
		session := g.join("alice")
		s.fails(exitUsage, "pass --read", "delete", "player", "alice")
		g.send("alice", "cake")
		s.input("y\n").fails(exitRefused, "letters wait for it", "delete", "player", "alice")
		require.NoError(s, session.Err())
		s.input("y\n").ok("delete", "player", "alice", "--force")
		<-session.Done()
		s.fails(exitNotFound, "was deleted", "get", "player", "alice")
		assert.Contains(s, s.ok("mail", "player", "alice"), "cake")

		g.create("ali")
		s.ok("edit", "player", "ali", "--read", string(s.get("ali").Read), "--set", "gold=1")
		s.ok("delete", "player", "ali", "--read", string(s.get("ali").Read))
		all := decoded[admin.Entry](s, "audit")
		require.Len(s, all, 3)
		assert.Equal(s, []admin.Action{admin.Deleted, admin.Edited}, []admin.Action{all[0].Action, all[1].Action})
		assert.JSONEq(s, `{"name":"alice","gold":10,"items":["sword"]}`, string(all[2].Old))
		assert.Equal(s, all[:2], decoded[admin.Entry](s, "audit", "player", "ali"))
		assert.Equal(s, all[1:2], decoded[admin.Entry](s, "audit", "player", "ali", "--after", all[0].Entry))
	})
}

func TestRelease(t *testing.T) {
	onBoth(t, func(s shell) {
		g := s.game()
		session := g.join("alice")
		g.update(session, func(h *hero) { h.Gold = 77 })
		assert.True(s, decoded[released](s, "release", "player", "alice")[0].WasHeld)
		assert.EqualValues(s, 77, g.free("alice").Gold)
		assert.False(s, decoded[released](s, "release", "player", "alice")[0].WasHeld)

		session = g.join("bob")
		g.update(session, func(h *hero) { h.Gold = 77 })
		s.ok("release", "player", "bob", "--force", "--yes")
		<-session.Done()
		assert.ErrorIs(s, session.Err(), custody.ErrLost)
		assert.EqualValues(s, 10, g.free("bob").Gold)
	})
}

func TestFenceAStuckHolder(t *testing.T) {
	onBoth(t, func(s shell) {
		g := s.game()
		g.create("alice")
		stuck := s.core("stuck") // it beats, but reads no requests
		claim := func() lease.Claimed {
			claimed := lease.Lease{Key: "player/alice", Token: record.Random()}
			r, err := stuck.Claim(s.Context(), lease.Claim{Lease: claimed, Holder: stuck.ID, Accept: func(record.Record) error { return nil }})
			require.NoError(s, err)
			return r
		}
		held, seen := claim(), s.get("alice")
		s.fails(exitRefused, "release --force", "release", "player", "alice", "--wait", "1s")
		s.fails(exitUsage, "will be lost", "release", "player", "alice", "--force")
		s.input("y\n").ok("release", "player", "alice", "--force")
		g.free("alice")
		late := write.Save(held.Key, held.State, 0, []record.Part{{Name: "gold", Data: []byte("1")}})
		assert.ErrorIs(s, stuck.CommitSteps(s.Context(), write.Cause{Name: "test"}, late), write.ErrStale)
		assert.Regexp(s, `fence player "alice" by .*\n +taken from +stuck`, s.ok("audit"))

		claim()
		_, err := admin.New(stuck).Fence(s.Context(), "player", "alice", seen.Claim, admin.By{Actor: "sam"})
		assert.ErrorIs(s, err, custody.ErrConflict, "a later claim is not the one that the operator saw")
	})
}
