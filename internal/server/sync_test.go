package server

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/record"
	pb "github.com/custody/custody/proto/custody/v1"
)

// checkOf is the check of a claim after so many writes.
func checkOf(c *pb.ClaimResponse, writes int64) *pb.Check {
	return &pb.Check{Lease: c.Lease, Version: c.Record.Version + writes}
}

func TestWantedIsStatedForAsLongAsSomeoneWaits(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		a.create("ada")
		one := a.register("one")
		ada := a.claim(one, "ada")
		ctx, giveUp := context.WithCancel(t.Context())
		waiting := b.claimLater(ctx, claimOf(b.register("two"), "ada", 30_000))
		require.True(t, a.attention(one).Wanted)

		reply := b.sync(one, a.sync(one, "").Cursor)
		assert.False(t, reply.CheckAll)
		require.Len(t, reply.Sessions, 1)
		assert.Equal(t, ada.Lease, reply.Sessions[0].Lease)
		assert.True(t, reply.Sessions[0].Wanted)

		giveUp()
		<-waiting
		for len(reply.Sessions) > 0 {
			reply = a.sync(one, reply.Cursor)
		}
	})
}

func TestMailIsStatedUntilAReplyArrives(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		a.create("ada")
		one := a.register("one")
		ada := a.claim(one, "ada")
		before := a.sync(one, "").Cursor
		a.must(&pb.Transaction{Sends: gift("ada", "1")})
		var reply *pb.SyncResponse
		for _, in := range []*instance{a, b} { // the first reply is lost
			reply = in.sync(one, before)
			require.Len(t, reply.Sessions, 1)
			assert.True(t, reply.Sessions[0].Mail)
		}
		for len(reply.Sessions) > 0 { // unread mail costs later calls nothing
			reply = a.sync(one, reply.Cursor)
		}
		assert.True(t, a.sync(one, reply.Cursor, checkOf(ada, 0)).Sessions[0].Mail)
	})
}

func TestSessionAheadOfTheDatabaseIsLostAndFreed(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, _ *instance) {
		a.create("ada")
		one := a.register("one")
		ada := a.claim(one, "ada")
		assert.Empty(t, a.sync(one, "", checkOf(ada, 0), checkOf(ada, -1)).Sessions)
		assert.True(t, a.sync(one, "", checkOf(ada, 1)).Sessions[0].Lost)
		assert.NotEqual(t, ada.Lease, a.claim(a.register("two"), "ada").Lease)
	})
}

func TestBadSyncs(t *testing.T) {
	t.Parallel()
	a := start(t, newSQLite(t), Options{})
	one := a.register("one")
	for _, bad := range []*pb.SyncRequest{{Holder: "7"}, {Holder: one, Cursor: "7"}, {Holder: one, Checks: []*pb.Check{{Lease: "7"}}}} {
		_, err := a.Sync(t.Context(), bad)
		assert.Equal(t, "invalid", detailOf(t, err).Code)
	}
}

func TestRepeatedSaveGetsItsOutcomeWithoutAReceipt(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		a.create("ada")
		one := a.register("one")
		ada := a.claim(one, "ada")
		save, other := writes(set(held(ada, 0), parts{"gold": "11"})), writes(set(held(ada, 0), parts{"gold": "12"}))
		for _, in := range []*instance{a, a, b} {
			assert.EqualValues(t, 3, in.must(save).Writes[0].Version)
		}
		assert.Equal(t, "conflict", b.code(other))
		census, err := a.core.Census(t.Context())
		require.NoError(t, err)
		assert.EqualValues(t, 2, census.Kinds[record.RequestKind].Records, "those of the creation and the claim")

		// The outcomes outlast the lease, and the saves of later holders.
		for _, name := range []string{"two", "three"} {
			_, err = a.RetireHolder(t.Context(), &pb.RetireHolderRequest{Holder: one})
			require.NoError(t, err)
			one = b.register(name)
			b.must(writes(set(held(b.claim(one, "ada"), 0), parts{"gold": "20"})))
			assert.EqualValues(t, 3, a.must(save).Writes[0].Version)
			assert.Equal(t, "lost", a.code(other))
		}
		assert.Equal(t, "20", a.get("ada").Parts["gold"])
	})
}
