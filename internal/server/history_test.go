package server

import (
	"fmt"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/auth"
	pb "github.com/custody/custody/proto/custody/v1"
	rpc "github.com/custody/custody/proto/custody/v1/custodyv1connect"
)

func TestARemoteClientReadsThePastAndErasesIt(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		ctx, past := t.Context(), rpc.NewHistoryServiceClient(b.dial(b.token, true))
		a.must(writes(set(missing("ada"), parts{"gold": "0"})))
		for gold := range 3 {
			a.must(&pb.Transaction{Writes: []*pb.Write{set(asRead(a.get("ada")), parts{"gold": fmt.Sprint(gold + 1)})}, Sends: gift("ada", "1")})
		}
		a.must(writes(set(asRead(a.get("ada")), parts{"gold": "4"})))

		var golds, commits []string
		for r := (&pb.ListPointsRequest{Kind: "player", Id: "ada", Limit: 2}); ; {
			page, err := past.ListPoints(ctx, r)
			require.NoError(t, err)
			for _, p := range page.Points {
				got, err := past.GetAt(ctx, &pb.GetAtRequest{Kind: "player", Id: "ada", AtUs: p.AtUs})
				require.NoError(t, err)
				assert.Regexp(t, "^token .", p.Server)
				golds, commits = append(golds, got.Record.Parts["gold"]), append(commits, p.Commit)
			}
			if r.BeforeUs = page.NextUs; page.NextUs == 0 {
				break
			}
		}
		require.Equal(t, []string{"4", "3", "2", "1", "0"}, golds)

		first, err := past.ListLog(ctx, &pb.ListLogRequest{Limit: 2})
		require.NoError(t, err)
		rest, err := past.ListLog(ctx, &pb.ListLogRequest{After: first.Next})
		require.NoError(t, err)
		require.Len(t, rest.Commits, 1)
		var last admin.Commit
		require.NoError(t, json.Unmarshal([]byte(rest.Commits[0]), &last))
		assert.Equal(t, commits[1], last.ID)
		assert.Len(t, last.Members, 2, "the request's receipt is no member")

		erase := &pb.EraseRequest{RequestId: "erasure", Kind: "player", Id: "ada"}
		reader := rpc.NewHistoryServiceClient(a.dial(a.newToken(auth.ReadOnly), false))
		_, err = reader.Erase(ctx, erase)
		assert.Equal(t, "permission_denied", detailOf(t, err).Code)
		_, err = reader.EraseOnce(ctx, &pb.EraseOnceRequest{Key: "k"})
		assert.Equal(t, "permission_denied", detailOf(t, err).Code)
		_, err = past.Erase(ctx, erase)
		require.NoError(t, err)
		points, err := reader.ListPoints(ctx, &pb.ListPointsRequest{Kind: "player", Id: "ada"})
		require.NoError(t, err)
		assert.Len(t, points.Points, 1)

		a.create("ada")
		a.must(&pb.Transaction{Sends: gift("ada", "2")})
		_, err = past.Erase(ctx, erase)
		require.NoError(t, err)
		assert.NotEmpty(t, a.get("ada").Parts, "a repeat spares a later record")
		assert.Len(t, a.letters("ada"), 1)
	})
}
