package table_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/custody/custody"
	"github.com/custody/custody/sqlite"
	"github.com/custody/custody/table"
)

type Item struct {
	Owner   string `db:"owner,key"`
	Slot    int    `db:"slot,key"`
	Name    string
	Version int64 `db:"version,version"`
}

// sure ends an example at its first unexpected error. A game would handle it.
func sure[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}

func openItems(ctx context.Context) (store *custody.Store, items *table.Table[Item], cleanUp func()) {
	dir := sure(os.MkdirTemp("", "example"))
	store = sure(custody.Open(ctx, sqlite.File(filepath.Join(dir, "game.db")), custody.Options{}))
	sure(0, store.Write(ctx, func(ctx context.Context, q custody.Querier) error {
		_, err := q.ExecContext(ctx, `CREATE TABLE items (owner TEXT, slot INTEGER, name TEXT, version BIGINT, PRIMARY KEY (owner, slot))`)
		return err
	}))
	return store, sure(table.New[Item](store, "items")), func() { sure(0, errors.Join(store.Close(), os.RemoveAll(dir))) }
}

func ExampleTable_Update() {
	ctx := context.Background()
	_, items, cleanUp := openItems(ctx)
	defer cleanUp()

	sword := sure(items.Insert(ctx, Item{Owner: "alice", Slot: 1, Name: "sword"}))
	sword.Name = "sword +1"
	fmt.Println(sure(items.Update(ctx, sword)))

	_, err := items.Update(ctx, sword) // this copy still has version 1
	fmt.Println(errors.Is(err, custody.ErrConflict))
	// Output:
	// {alice 1 sword +1 2}
	// true
}

func ExampleTable_UpsertAll() {
	ctx := context.Background()
	_, items, cleanUp := openItems(ctx)
	defer cleanUp()
	sure(items.Insert(ctx, Item{"alice", 1, "sword +5", 6}))

	batch := []Item{{"alice", 1, "sword", 1}, {"alice", 2, "shield", 1}}
	result, err := items.UpsertAll(ctx, batch)
	fmt.Println(result.Applied, result.Stale, errors.Is(err, custody.ErrConflict))

	result, err = items.UpsertAll(ctx, batch, table.SkipStale)
	fmt.Println(result.Applied, result.Stale, err)
	// Output:
	// 0 [0] true
	// 1 [0] <nil>
}

func ExampleTable_List() {
	ctx := context.Background()
	_, items, cleanUp := openItems(ctx)
	defer cleanUp()
	sure(items.UpsertAll(ctx, []Item{{"alice", 2, "shield", 1}, {"bob", 1, "bow", 1}, {"alice", 1, "sword", 1}}))

	fmt.Println(sure(items.List(ctx, table.Where{"owner": "alice"})))
	// Output: [{alice 1 sword 1} {alice 2 shield 1}]
}

func ExampleExec() {
	ctx := context.Background()
	store, items, cleanUp := openItems(ctx)
	defer cleanUp()
	sure(items.Insert(ctx, Item{Owner: "alice", Slot: 1, Name: "ore"}))

	_, err := table.Exec(ctx, store, table.Expect{Rows: 2, Message: "smelting"},
		`DELETE FROM items WHERE owner = $1 AND slot IN ($2, $3)`, "alice", 1, 2)
	fmt.Println(err)
	fmt.Println(sure(items.Get(ctx, "alice", 1)).Name)
	// Output:
	// custody: table.Exec: conflict: smelting: changed 1 rows for 2 supplied
	// ore
}
