package recipes_test

import (
	"context"
	"os"
	"path/filepath"

	"github.com/custody/custody"
	"github.com/custody/custody/sqlite"
)

// orDie ends an example at its first unexpected error. A game would handle it.
func orDie(err error) {
	if err != nil {
		panic(err)
	}
}

// sure is orDie for a call that has a result.
func sure[V any](v V, err error) V {
	orDie(err)
	return v
}

// openStores opens a store for each named server, all on one temporary file.
func openStores(servers ...string) (stores []*custody.Store, cleanUp func()) {
	dir := sure(os.MkdirTemp("", "example"))
	for _, server := range servers {
		db := sqlite.File(filepath.Join(dir, "game.db"))
		stores = append(stores, sure(custody.Open(context.Background(), db, custody.Options{Server: server})))
	}
	return stores, func() {
		for _, store := range stores {
			orDie(store.Close())
		}
		orDie(os.RemoveAll(dir))
	}
}
