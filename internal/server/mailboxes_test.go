package server

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pb "github.com/custody/custody/proto/custody/v1"
)

func TestMailboxesAndTheSchemaOfLetters(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		a.create("ada")
		var want, got []string
		var sends []*pb.Send
		for i := range int32(130) {
			want = append(want, fmt.Sprintf("box%03d", i))
			sends = append(sends, &pb.Send{Kind: "player", Id: "ada", Mailbox: want[i], Value: "1", Schema: new(i)})
		}
		b.must(&pb.Transaction{Sends: sends})
		for request := (&pb.ListMailboxesRequest{Kind: "player", Id: "ada"}); ; {
			page, err := a.ListMailboxes(t.Context(), request)
			require.NoError(t, err)
			if got, request.After = append(got, page.Mailboxes...), page.Next; page.Next == "" {
				break
			}
		}
		assert.Equal(t, want, got)

		page, err := a.ListMail(t.Context(), &pb.ListMailRequest{Kind: "player", Id: "ada", Mailbox: "box007"})
		require.NoError(t, err)
		assert.EqualValues(t, 7, page.Letters[0].Schema)
		sends[0].Schema = new(int32(-1))
		assert.Equal(t, "invalid", b.code(&pb.Transaction{Sends: sends[:1]}))
	})
}
