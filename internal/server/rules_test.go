package server

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	pb "github.com/custody/custody/proto/custody/v1"
)

func TestAnAcceptedWriteIsStoredWhateverHasBeenDeclared(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, _ *instance) {
		_, players := a.goServer()
		_, err := players.Create(t.Context(), "ada", player{})
		require.NoError(t, err)
		_, err = custody.NewIndex(t.Context(), players, "items", custody.IndexOptions{Paths: []string{"$.items[*]"}})
		require.NoError(t, err)
		c := a.claim(a.register("remote"), "ada")
		for i, change := range []parts{{"gold": `"much"`}, {"items": "[" + strconv.Quote(strings.Repeat("a", 600)) + "]"}} {
			w := set(held(c, int64(i)), change)
			w.Release = i == 1
			assert.Contains(t, []string{"schema", "invalid"}, a.code(writes(w)))
			w.Accepted = true
			assert.Equal(t, "invalid", a.code(&pb.Transaction{Writes: []*pb.Write{w}, Sends: gift("ada", "1")}))
			a.must(writes(w))
			assert.Subset(t, a.get("ada").Parts, change)
		}
		free := set(asRead(a.get("ada")), parts{"gold": "true"})
		free.Accepted = true
		assert.Equal(t, "invalid", a.code(writes(free)))
	})
}

func TestRulesAreSentOnlyWhenTheyHaveChanged(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		a.create("ada", "bob")
		holder := a.register("remote")
		first := a.claim(holder, "ada").Rules
		again := claimOf(holder, "bob", 0)
		again.KnownRules = first.Id
		claimed, err := b.Claim(t.Context(), again)
		require.NoError(t, err)
		assert.Nil(t, claimed.Rules)

		// A type that only refers to itself must not send a client round in circles.
		declared, err := a.Declare(t.Context(), &pb.DeclareRequest{Kind: "player", Schema: new(int32), JsonSchema: `{"properties":{"a":{"$ref":"#/properties/a"}}}`})
		require.NoError(t, err)
		assert.Len(t, declared.Rules.Shapes, len(first.Shapes))
		reply, err := a.Sync(t.Context(), &pb.SyncRequest{Holder: holder, Rules: &pb.KnownRules{Ids: []string{first.Id}}})
		require.NoError(t, err)
		require.Len(t, reply.Rules, 1)
		assert.Equal(t, declared.Rules.Id, reply.Rules[0].Id)

		// The other instance has an older catalog in its cache, and must not take the holder back to that.
		reply, err = b.Sync(t.Context(), &pb.SyncRequest{Holder: holder, Rules: &pb.KnownRules{Ids: []string{declared.Rules.Id}}})
		require.NoError(t, err)
		assert.Empty(t, reply.Rules)
		_, err = b.Sync(t.Context(), &pb.SyncRequest{Holder: holder, Rules: &pb.KnownRules{Ids: []string{"player"}}})
		assert.Equal(t, "invalid", detailOf(t, err).Code)
	})
}

func TestARepeatedClaimNamesUniqueFieldsOnAnyInstance(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		_, players := a.goServer()
		_, err := custody.NewIndex(t.Context(), players, "gold", custody.IndexOptions{Paths: []string{"$.gold"}, Unique: true})
		require.NoError(t, err)
		a.create("ada")
		request := claimOf(a.register("remote"), "ada", 0)
		for _, in := range []*instance{a, b} {
			claimed, err := in.Claim(t.Context(), request)
			require.NoError(t, err)
			assert.Equal(t, []string{"gold"}, claimed.UniqueFields.GetNames())
		}
	})
}

func TestWhatRefusesAnAcceptedWriteNamesItsRecord(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, _ *instance) {
		a.create("ada")
		a.must(writes(set(missing("bob"), parts{"gold": "11"})))
		holder := a.register("remote")
		c := a.claim(holder, "ada")
		// An index does not wait for a holder without a lease.
		_, err := a.RetireHolder(t.Context(), &pb.RetireHolderRequest{Holder: holder})
		require.NoError(t, err)
		_, players := a.goServer()
		_, err = custody.NewIndex(t.Context(), players, "gold", custody.IndexOptions{Paths: []string{"$.gold"}, Unique: true})
		require.NoError(t, err)
		_, err = a.core.ReloadIndexes(t.Context())
		require.NoError(t, err)
		many := parts{}
		for i := range 256 {
			many[strconv.Itoa(i)] = "1"
		}
		for code, change := range map[string]parts{"exists": {"gold": "11"}, "invalid": many} {
			w := set(held(c, 0), change)
			w.Accepted = true
			refusal := a.commit(writes(w)).GetError()
			assert.Equal(t, []string{code, "player", "ada"}, []string{refusal.GetCode(), refusal.GetKind(), refusal.GetId()}, refusal.GetMessage())
		}
	})
}
