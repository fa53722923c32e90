package server

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	pb "github.com/custody/custody/proto/custody/v1"
)

func (in *instance) refuses(tx *pb.Transaction, words string) {
	in.t.Helper()
	refusal := in.commit(tx).GetError()
	assert.Equal(in.t, "schema", refusal.GetCode())
	assert.Contains(in.t, refusal.GetMessage(), words)
}

func TestRemoteWritesAreHeldToAGoServersTypes(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, _ *instance) {
		a.create("early") // the instance has seen that nothing is declared
		_, players := a.goServer()
		_, err := custody.NewMailbox[uint8](players, "gifts")
		require.NoError(t, err)
		_, err = players.Create(t.Context(), "ada", player{})
		require.NoError(t, err)

		a.refuses(writes(set(missing("bob"), parts{"gold": "1.5"})), `"gold" must be a whole number`)
		a.refuses(writes(set(asRead(a.get("ada")), parts{"Gold": "1"})), `the field is spelled "gold"`)
		a.refuses(writes(&pb.Write{On: missing("bob"), Schema: new(int32(1))}), "declared only up to schema 0")
		a.refuses(&pb.Transaction{Sends: gift("ada", "300")}, "from 0 to 255 (uint8), not 300")
		a.must(&pb.Transaction{Sends: gift("ada", "255")})

		c := a.claim(a.register("remote"), "ada")
		a.refuses(writes(set(held(c, 0), parts{"items": `["axe",7]`})), `"items[1]" must be a string, not 7`)
		a.must(writes(set(held(c, 0), parts{"items": `["axe"]`, "remote_only": "true"})))
		r, err := players.Get(t.Context(), "ada")
		require.NoError(t, err)
		assert.Equal(t, []string{"axe"}, r.Value.Items)
	})
}

func TestARemoteServerDeclaresItsType(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		declare := func(holder, schema string) error {
			_, err := a.Declare(t.Context(), &pb.DeclareRequest{Holder: holder, Kind: "player", Schema: new(int32), JsonSchema: schema})
			return err
		}
		file := filepath.Join(t.TempDir(), "type.json")
		require.NoError(t, os.WriteFile(file, []byte("{}"), 0o600))
		for _, bad := range []string{"", "{", `{"type":"int"}`, `{"$ref":"file://` + filepath.ToSlash(file) + `"}`} {
			assert.Equal(t, "invalid", detailOf(t, declare("", bad)).Code, bad)
		}

		old := a.register("old")
		require.NoError(t, declare(old, `{ "required": ["gold"], "properties": {"gold": {"type":"integer", "maximum":100}} }`))
		require.NoError(t, declare(a.register("new"), `{"required":["gold"],"properties":{"gold":{"type":"integer"}}}`))
		b.refuses(writes(set(missing("ada"), parts{"name": `"Ada"`})), `"gold" is missing`)
		b.create("ada")
		b.must(writes(set(asRead(b.get("ada")), parts{"name": `"Ada"`})))
		b.refuses(writes(&pb.Write{On: asRead(b.get("ada")), Schema: new(int32), Remove: []string{"gold"}}), `"gold" is missing`)
		b.refuses(writes(set(asRead(b.get("ada")), parts{"gold": "101"})), "100")

		_, err := a.RetireHolder(t.Context(), &pb.RetireHolderRequest{Holder: old})
		require.NoError(t, err)
		b.must(writes(set(asRead(b.get("ada")), parts{"gold": "101"})))
	})
}

func TestNobodyOlderAsksANewerRemoteHolderToHandOver(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		a.create("ada")
		newer := claimOf(a.register("new"), "ada", 0)
		*newer.Schema = 1
		_, err := a.Claim(t.Context(), newer)
		require.NoError(t, err)

		_, err = b.Claim(t.Context(), claimOf(b.register("old"), "ada", 30_000))
		assert.Equal(t, "schema", detailOf(t, err).Code)
		_, players := a.goServer()
		_, err = players.Claim(t.Context(), "ada")
		assert.ErrorIs(t, err, custody.ErrSchema)
		asked, err := a.Sync(t.Context(), &pb.SyncRequest{Holder: newer.Holder})
		require.NoError(t, err)
		assert.Empty(t, asked.Sessions)
	})
}
