package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestANewRecordDoesNotInheritMail(t *testing.T) {
	onBoth(t, func(s shell) {
		waiting := func(g game) (gifts []string) {
			for letter, err := range g.gifts.List(s.Context(), "alice") {
				require.NoError(s, err)
				gifts = append(gifts, letter.Value)
			}
			return gifts
		}
		g := s.game()
		g.create("alice")
		g.send("alice", "crown")
		s.ok("delete", "player", "alice", "--force", "--read", string(s.get("alice").Read))
		g.create("alice")
		assert.Empty(s, waiting(g))
		assert.False(s, s.get("alice").HasMail)
		assert.Contains(s, s.ok("mail", "player", "alice"), "gifts (to a deleted record)")

		g.send("alice", "bread")
		other := onSQLite(s.T)
		other.input(s.ok("export")).ok("import", "-")
		assert.Equal(s, []string{"bread"}, waiting(other.game()))
		assert.Contains(s, other.ok("mail", "player", "alice"), "crown")
	})
}
