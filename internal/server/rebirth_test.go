package server

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/admin"
	pb "github.com/custody/custody/proto/custody/v1"
)

func TestANewRecordDoesNotInheritMail(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		a.create("ada")
		old := a.must(&pb.Transaction{Sends: gift("ada", `"crown"`)}).LetterIds[0]
		operator := admin.New(a.core)
		read, err := operator.Get(t.Context(), "player", "ada")
		require.NoError(t, err)
		_, err = operator.Delete(t.Context(), admin.Deletion{Kind: "player", ID: "ada", Read: read.Read, Force: true, By: admin.By{Actor: "test"}})
		require.NoError(t, err)

		b.create("ada")
		assert.Empty(t, b.letters("ada"))
		assert.Equal(t, "not_found", b.code(&pb.Transaction{Takes: []*pb.Take{{Kind: "player", Id: "ada", Mailbox: "gifts", LetterId: old}}}))
		claim := b.claim(b.register("eu-1"), "ada")
		assert.False(t, claim.HasMail)
		b.must(&pb.Transaction{Writes: []*pb.Write{set(held(claim, 0), parts{"gold": "11"})}, Sends: gift("ada", `"bread"`)})
		assert.Len(t, b.letters("ada"), 1)
	})
}
