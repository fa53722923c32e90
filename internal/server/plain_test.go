package server

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	pb "github.com/custody/custody/proto/custody/v1"
	rpc "github.com/custody/custody/proto/custody/v1/custodyv1connect"
)

func TestEveryResponseEndsWithComplete(t *testing.T) {
	seen := 0
	protoregistry.GlobalFiles.RangeFilesByPackage("custody.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Messages().Len() {
			if m := file.Messages().Get(i); strings.HasSuffix(string(m.Name()), "Response") {
				assert.NotNil(t, m.Fields().ByName("complete"), "add `bool complete = 100;` to %s", m.Name())
				seen++
			}
		}
		return true
	})
	assert.Positive(t, seen)
}

func TestJSONRepliesNeedNoProtobuf(t *testing.T) {
	t.Parallel()
	a := start(t, newSQLite(t), Options{})
	for _, c := range []struct{ token, method, body, code string }{
		{a.token, "List", `{"kind": "player"}`, ""},
		{a.token, "Get", `{"kind": "player", "id": "ada"}`, "not_found"},
		{a.token, "Get", `{"knid": "player"}`, "invalid"},
		{a.token, "Get", `{"kind": `, "invalid"},
		{"wrong", "Get", `{}`, "unauthenticated"},
	} {
		_, text := a.fetch(c.token, "/"+rpc.CustodyServiceName+"/"+c.method, c.body)
		var reply struct {
			Complete bool
			Error    struct {
				Code   string
				Repeat *bool
			}
		}
		require.NoError(t, json.NewDecoder(strings.NewReader(text)).Decode(&reply))
		assert.True(t, reply.Complete, text)
		if assert.Equal(t, c.code, reply.Error.Code, text); c.code != "" {
			assert.Equal(t, new(false), reply.Error.Repeat, text)
		}
	}
}

func TestRemoteGuard(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, _ *instance) {
		a.create("ada", "bob")
		ada := a.claim(a.register("one"), "ada")
		gold := func(n int64) map[string]int64 { return map[string]int64{"gold": n} }
		change := func(on *pb.Basis, before, after int64) *pb.Write {
			w := set(on, parts{"gold": "0"})
			w.AssetsBefore, w.AssetsAfter = gold(before), gold(after)
			return w
		}
		bob := asRead(a.get("bob"))
		assert.Equal(t, "unbalanced", a.code(writes(change(held(ada, 0), 10, 11))))
		assert.Equal(t, "unbalanced", a.code(writes(change(held(ada, 0), 10, 5), change(bob, 10, 16))))
		assert.Equal(t, "unbalanced", a.code(writes(change(held(ada, 0), 10, -1), change(bob, 10, 21))))

		trade := writes(change(held(ada, 0), 10, 0), change(bob, 10, 16))
		trade.Sends, trade.Burns = gift("bob", "3"), []*pb.Amount{{Asset: "gold", Amount: 1, Reason: "tax"}}
		trade.Sends[0].Assets = gold(3)
		letter := a.must(trade).LetterIds[0]

		takes := []*pb.Take{{Kind: "player", Id: "bob", Mailbox: "gifts", LetterId: letter, Assets: gold(3)}}
		assert.Equal(t, "unbalanced", a.code(&pb.Transaction{Takes: takes}))
		a.must(&pb.Transaction{Takes: takes, Writes: []*pb.Write{change(missing("cyd"), 0, 5)}, Mints: []*pb.Amount{{Asset: "gold", Amount: 2}}})
	})
}

func TestTransactionThatChangesNothingNeedsNoID(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, _ *instance) {
		a.create("ada")
		probe := &pb.Transaction{Checks: []*pb.Basis{asRead(a.get("ada"))}, Once: &pb.Once{Key: "order", Request: `{"a": 1, "b": 2}`}}
		ask := func() *pb.Outcome {
			reply, err := a.Commit(t.Context(), &pb.CommitRequest{Transactions: []*pb.Transaction{probe}})
			require.NoError(t, err)
			return reply.Outcomes[0]
		}
		assert.Empty(t, ask().String())
		a.must(writes(set(probe.Checks[0], parts{"gold": "0"})))
		assert.Equal(t, "conflict", ask().GetError().GetCode())
		a.must(&pb.Transaction{Once: &pb.Once{Key: "order", Request: `{"b":2.0,"c":null,"a":1}`, Result: "7"}})
		assert.Equal(t, "7", ask().ReplayedResult)
	})
}

func TestClaimOrCreate(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		claim := func(holder, gold string) *pb.ClaimRequest {
			request := claimOf(a.register(holder), "ada", 0)
			request.Create = &pb.NewRecord{Parts: parts{"gold": gold}}
			return request
		}
		_, err := a.Claim(t.Context(), claim("careless", "{"))
		assert.Equal(t, "invalid", detailOf(t, err).Code)

		request := claim("one", "5")
		first, err := a.Claim(t.Context(), request)
		require.NoError(t, err)
		again, err := b.Claim(t.Context(), request)
		require.NoError(t, err)
		assert.Equal(t, first.String(), again.String())
		a.must(writes(&pb.Write{On: held(first, 0), Release: true}))

		second, err := b.Claim(t.Context(), claim("two", "6"))
		require.NoError(t, err)
		assert.Equal(t, parts{"gold": "5"}, second.Record.Parts)
	})
}

func TestClaimWhoseSavesWouldBeRefusedIsRefused(t *testing.T) {
	t.Parallel()
	a := start(t, newSQLite(t), Options{})
	_, players := a.goServer()
	_, err := players.Create(t.Context(), "ada", player{})
	require.NoError(t, err)
	request := claimOf(a.register("ahead"), "ada", 0)
	request.Schema = new(int32(1))
	_, err = a.Claim(t.Context(), request)
	assert.Equal(t, "schema", detailOf(t, err).Code)
}
