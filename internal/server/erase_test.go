package server

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pb "github.com/custody/custody/proto/custody/v1"
	rpc "github.com/custody/custody/proto/custody/v1/custodyv1connect"
)

func TestARepeatedEraseSparesALaterRecordThatHasBeenDeleted(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		ctx, past := t.Context(), rpc.NewHistoryServiceClient(b.dial(b.token, true))
		erase := func() {
			_, err := past.Erase(ctx, &pb.EraseRequest{RequestId: "erasure", Kind: "player", Id: "ada"})
			require.NoError(t, err)
		}
		points := func() int {
			page, err := past.ListPoints(ctx, &pb.ListPointsRequest{Kind: "player", Id: "ada"})
			require.NoError(t, err)
			return len(page.Points)
		}
		a.create("ada")
		erase()
		a.create("ada")
		a.must(writes(&pb.Write{On: asRead(a.get("ada")), Delete: true}))
		require.Equal(t, 3, points())
		erase()
		assert.Equal(t, 3, points())
	})
}
