package custodyproto_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/custody/custody"
	"github.com/custody/custody/custodyproto"
	"github.com/custody/custody/internal/testing/gamepb"
	"github.com/custody/custody/sqlite"
)

func ExampleMessages() {
	type Player struct{ Bag []*gamepb.Item }
	ctx := context.Background()
	dir := sure(os.MkdirTemp("", "example"))
	defer os.RemoveAll(dir)
	store := sure(custody.Open(ctx, sqlite.File(filepath.Join(dir, "game.db")), custody.Options{}))
	defer store.Close()

	players := sure(custody.NewKind(store, "player", custody.KindOptions[Player]{
		Types: []custody.Type{custodyproto.Messages()},
	}))

	// Bag is stored as [{"id":"7","template":"sword"}].
	sure(players.Create(ctx, "ada", Player{Bag: []*gamepb.Item{{Id: 7, Template: "sword"}}}))

	fmt.Println(sure(players.Get(ctx, "ada")).Value.Bag[0].GetTemplate())
	// Output: sword
}
