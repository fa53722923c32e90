package server

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	pb "github.com/custody/custody/proto/custody/v1"
)

type claimResult struct {
	*pb.ClaimResponse
	err error
}

func (in *instance) claimLater(ctx context.Context, r *pb.ClaimRequest) <-chan claimResult {
	result := make(chan claimResult, 1)
	go func() {
		reply, err := in.Claim(ctx, r)
		result <- claimResult{reply, err}
	}()
	return result
}

func TestHandoffBetweenInstances(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		a.create("ada")
		one, two := a.register("one"), b.register("two")
		old := a.claim(one, "ada")
		for _, wait := range []int32{0, 1} {
			_, err := b.Claim(t.Context(), claimOf(two, "ada", wait))
			refusal := detailOf(t, err)
			assert.Equal(t, []any{"held", "one", "ada", false}, []any{refusal.Code, refusal.Holder, refusal.Id, refusal.Repeat})
		}

		waiting := b.claimLater(t.Context(), claimOf(two, "ada", 30_000))
		state := a.attention(one)
		assert.True(t, state.Wanted)
		assert.Equal(t, old.Lease, state.Lease)
		a.must(writes(&pb.Write{On: held(old, 0), Schema: new(int32), Set: parts{"gold": "11"}, Release: true}))
		got := <-waiting
		require.NoError(t, got.err)
		assert.Equal(t, "11", got.Record.Parts["gold"])
		assert.Equal(t, "two", a.get("ada").Holder)
	})
}

func TestRepeatedClaims(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		a.create("ada")
		one, two := a.register("one"), a.register("two")
		request := claimOf(one, "ada", 30_000)
		copies := make([]claimResult, 6)
		var wg sync.WaitGroup
		for i := range copies {
			wg.Go(func() { copies[i] = <-[]*instance{a, b}[i%2].claimLater(t.Context(), request) })
		}
		wg.Wait()
		for _, c := range copies {
			require.NoError(t, c.err)
			assert.Equal(t, copies[0].Lease, c.Lease)
			assert.EqualValues(t, 2, c.Record.Version)
		}

		refused := claimOf(two, "ada", 0)
		_, err := a.Claim(t.Context(), refused)
		assert.Equal(t, "held", detailOf(t, err).Code)
		_, err = a.Surrender(t.Context(), &pb.SurrenderRequest{Lease: copies[0].Lease})
		require.NoError(t, err)
		_, err = b.Claim(t.Context(), refused)
		assert.Equal(t, "held", detailOf(t, err).Code, "a late copy of a refused claim")
		_, err = b.Claim(t.Context(), request)
		assert.Equal(t, "lost", detailOf(t, err).Code, "a late copy of a claim that has ended")
		refused.RequestId = request.RequestId
		_, err = b.Claim(t.Context(), refused)
		assert.Equal(t, "key_reused", detailOf(t, err).Code)
		assert.Empty(t, a.get("ada").Holder)
	})
}

func TestClaimOfANewerSchemaAsksNobody(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, _ *instance) {
		a.create("ada")
		one := a.register("one")
		a.must(writes(&pb.Write{On: held(a.claim(one, "ada"), 0), Schema: new(int32(1))}))
		_, err := a.Claim(t.Context(), claimOf(a.register("old"), "ada", 30_000))
		assert.Equal(t, "schema", detailOf(t, err).Code)
		assert.Empty(t, a.sync(one, "").Sessions)
	})
}

func TestSilentHolderIsTakenOver(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		a.create("ada", "bob")
		registered, err := a.RegisterHolder(t.Context(), &pb.RegisterHolderRequest{Name: "silent", LeaseMs: 50})
		require.NoError(t, err)
		assert.EqualValues(t, 10, registered.HeartbeatMs)
		silent := registered.Holder
		ada, bob := a.claim(silent, "ada"), a.claim(silent, "bob")
		b.claim(b.register("two"), "ada")

		reply := a.sync(silent, "", checkOf(ada, 0), checkOf(bob, 0))
		assert.True(t, reply.CheckAll)
		require.Len(t, reply.Sessions, 1)
		assert.Equal(t, ada.Lease, reply.Sessions[0].Lease)
		assert.True(t, reply.Sessions[0].Lost)
		assert.Equal(t, "lost", a.code(writes(set(held(ada, 0), parts{"gold": "0"}))))
		a.must(writes(set(held(bob, 0), parts{"gold": "0"})))
	})
}

func TestRetiredHolderStrandsNothing(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		a.create("ada", "bob")
		one := a.register("one")
		a.claim(one, "ada")
		bob := a.claim(one, "bob")
		_, err := a.RetireHolder(t.Context(), &pb.RetireHolderRequest{Holder: one})
		require.NoError(t, err)
		_, err = b.Claim(t.Context(), claimOf(b.register("two"), "ada", 0))
		require.NoError(t, err)
		b.must(&pb.Transaction{Checks: []*pb.Basis{asRead(b.get("bob"))}})
		assert.Equal(t, "lost", a.code(writes(set(held(bob, 0), nil))), "relying on the record took it over")
	})
}

func TestDrainEndsWaitsButNoSession(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		a.create("ada")
		one := a.register("one")
		old := a.claim(one, "ada")
		request := claimOf(a.register("two"), "ada", 30_000)
		waiting := a.claimLater(t.Context(), request)
		b.attention(one)
		a.stop()
		assert.True(t, detailOf(t, (<-waiting).err).Repeat)

		waiting = b.claimLater(t.Context(), request)
		b.must(writes(&pb.Write{On: held(old, 0), Schema: new(int32), Set: parts{"gold": "11"}, Release: true}))
		got := <-waiting
		require.NoError(t, got.err)
		assert.Equal(t, "11", got.Record.Parts["gold"])
	})
}

func TestHandoffWithGo(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, _ *instance) {
		ctx := t.Context()
		_, players := a.goServer()
		a.create("ada")
		session, err := players.Claim(ctx, "ada")
		require.NoError(t, err)
		require.NoError(t, session.Update(ctx, func(p *player) error { p.Gold = 1<<63 - 1; return nil }))
		one := a.register("one")
		ada := a.claim(one, "ada")
		assert.Equal(t, "9223372036854775807", ada.Record.Parts["gold"])
		<-session.Done()
		assert.ErrorIs(t, session.Err(), custody.ErrHandedOff)

		var wg sync.WaitGroup
		wg.Go(func() { session, err = players.Claim(ctx, "ada") })
		assert.Equal(t, ada.Lease, a.attention(one).Lease)
		a.must(writes(&pb.Write{On: held(ada, 0), Schema: new(int32), Set: parts{"items": `["bow"]`}, Release: true}))
		wg.Wait()
		require.NoError(t, err)
		require.NoError(t, session.View(ctx, func(p *player) { assert.Equal(t, player{1<<63 - 1, []string{"bow"}}, *p) }))
	})
}
