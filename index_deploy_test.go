package custody_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/custodytest"
)

type (
	namedPlayer  struct{ Name string }
	nickedPlayer struct{ Nick string }
)

func uniqueOn(path string) custody.IndexOptions {
	return custody.IndexOptions{Paths: []string{path}, Unique: true}
}

func nicked(store *custody.Store) *custody.Kind[nickedPlayer] {
	return sure(custody.NewKind(store, "player", custody.KindOptions[nickedPlayer]{Migrations: migrations{rename("Name", "Nick")}}))
}

func TestOldIndexFailsOnceANewerSchemaHasMovedItsKeys(t *testing.T) {
	for _, how := range []string{"migrated", "created"} {
		t.Run(how, func(t *testing.T) {
			ctx, cluster := t.Context(), custodytest.NewCluster(t)
			old, next := plainKind[namedPlayer](cluster.Open(custody.Options{}).Store), nicked(cluster.Open(custody.Options{}).Store)
			names := sure(custody.NewIndex(ctx, old, "name", uniqueOn("$.Name")))
			if how == "created" {
				sure(next.Create(ctx, "1", nickedPlayer{"ada"}))
			} else {
				sure(old.Create(ctx, "1", namedPlayer{"ada"}))
				sure(next.Migrate(ctx))
			}
			_, err := names.Owner(ctx, "ada")
			assert.ErrorIs(t, err, custody.ErrSchema)
			_, err = names.Count(ctx, custody.Query{})
			require.ErrorIs(t, err, custody.ErrSchema)
			assert.ErrorContains(t, err, "player/1")

			require.NoError(t, next.Delete(ctx, sure(next.Get(ctx, "1"))))
			assert.Zero(t, sure(names.Count(ctx, custody.Query{})))
		})
	}
}

func TestIndexThatANewerSchemaDeclaresAnswersOldServers(t *testing.T) {
	ctx, cluster := t.Context(), custodytest.NewCluster(t)
	old := plainKind[namedPlayer](cluster.Open(custody.Options{}).Store)
	next := sure(custody.NewKind(cluster.Open(custody.Options{}).Store, "player", custody.KindOptions[namedPlayer]{
		Migrations: migrations{func(map[string]json.RawMessage) error { return nil }},
	}))
	names := sure(custody.NewIndex(ctx, old, "name", uniqueOn("$.Name")))
	sure(old.Create(ctx, "1", namedPlayer{"ada"}))
	sure(next.Create(ctx, "2", namedPlayer{"bob"}))
	sure(next.Create(ctx, "3", namedPlayer{}))
	assert.EqualValues(t, 2, sure(names.Count(ctx, custody.Query{})))

	ada := sure(next.Get(ctx, "1"))
	ada.Value.Name = ""
	sure(next.Put(ctx, ada))
	sure(custody.NewIndex(ctx, next, "name", uniqueOn("$.Name")))
	assert.EqualValues(t, 1, sure(names.Count(ctx, custody.Query{})))
}

func TestMigrateGoesOnPastAUniqueClash(t *testing.T) {
	const records = 100
	ctx, store := t.Context(), custodytest.Open(t)
	old, next := plainKind[namedPlayer](store), nicked(store)
	sure(custody.NewIndex(ctx, next, "nick", uniqueOn("$.Nick")))
	sure(next.Create(ctx, "taken", nickedPlayer{"0"}))
	for i := range records {
		sure(old.Create(ctx, fmt.Sprint(i), namedPlayer{fmt.Sprint(i)}))
	}
	result, err := next.Migrate(ctx)
	assert.ErrorIs(t, err, custody.ErrExists)
	assert.Equal(t, custody.MigrateResult{Migrated: records - 1, Failed: 1}, result)
}
