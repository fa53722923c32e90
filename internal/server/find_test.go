package server

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/index"
	"github.com/custody/custody/internal/search"
	pb "github.com/custody/custody/proto/custody/v1"
)

func TestRemoteWritesKeepIndexesAndRemoteQueriesReadThem(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		ctx := t.Context()
		for id, score := range map[string]string{"ann": "3", "bob": "20", "cat": "100"} {
			a.must(writes(set(missing(id), parts{"score": score})))
		}
		_, err := b.server.service.search.Declare(ctx, search.Declaration{Definition: index.Definition{
			Kind: "player", Name: "score", Paths: []string{"$.score"}, Types: []index.Type{index.Number}, Unique: true,
		}})
		require.NoError(t, err)
		claimed := a.claim(a.register("zone"), "ann")
		assert.Equal(t, []string{"score"}, claimed.UniqueFields.GetNames())
		clash := a.commit(writes(set(held(claimed, 0), parts{"score": "20"}))).Error
		assert.Equal(t, []string{"exists", "score"}, []string{clash.GetCode(), clash.GetConstraint()})
		b.must(writes(set(held(claimed, 0), parts{"score": "50"})))

		q := &pb.Query{Kind: "player", Index: "score", Descending: true}
		first, err := a.Find(ctx, &pb.FindRequest{Query: q, Limit: 2})
		require.NoError(t, err)
		require.Len(t, first.Matches, 2)
		assert.Equal(t, "50", first.Matches[1].Record.Parts["score"])
		rest, err := b.Find(ctx, &pb.FindRequest{Query: q, After: first.Next, KeysOnly: true})
		require.NoError(t, err)
		require.Len(t, rest.Matches, 1)
		assert.Equal(t, []string{"20"}, rest.Matches[0].Key)
		assert.Empty(t, rest.Next)
		rank, err := a.Rank(ctx, &pb.RankRequest{Query: q, Id: "ann"})
		require.NoError(t, err)
		assert.EqualValues(t, 2, rank.Rank)
		q.From = "21"
		count, err := a.Count(ctx, &pb.CountRequest{Query: q})
		require.NoError(t, err)
		assert.EqualValues(t, 2, count.Count)
		q.From = "twenty"
		_, err = a.Count(ctx, &pb.CountRequest{Query: q})
		assert.Equal(t, "invalid", detailOf(t, err).Code)
		_, err = a.Find(ctx, &pb.FindRequest{})
		assert.Equal(t, "invalid", detailOf(t, err).Code)
	})
}

func TestAUniqueIndexWaitsUntilARemoteHolderHasHeardOfIt(t *testing.T) {
	in, ctx := start(t, newSQLite(t), Options{}), t.Context()
	in.create("ann")
	holder := in.register("zone")
	in.claim(holder, "ann")
	built := make(chan error, 1)
	go func() {
		_, err := in.server.service.search.Declare(ctx, search.Declaration{Definition: index.Definition{
			Kind: "player", Name: "name", Paths: []string{"$.name"}, Types: []index.Type{index.Text}, Unique: true,
		}})
		built <- err
	}()
	reply := new(pb.SyncResponse)
	sync := func(heeded int64) {
		var err error
		reply, err = in.Sync(ctx, &pb.SyncRequest{Holder: holder, Cursor: reply.Cursor, Heeded: heeded})
		require.NoError(t, err)
	}
	for reply.Redefinition == nil {
		require.Empty(t, built)
		sync(0)
	}
	sync(0)
	require.Equal(t, []string{"name"}, reply.Redefinition.GetUniqueFields().GetNames(), "it is stated until it is heeded")
	_, err := in.Count(ctx, &pb.CountRequest{Query: &pb.Query{Kind: "player", Index: "name"}})
	assert.Equal(t, "busy", detailOf(t, err).Code)
	sync(reply.Redefinition.Id)
	require.NoError(t, <-built)
}
