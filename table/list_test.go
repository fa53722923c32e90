package table

import (
	"context"
	"testing"

	"github.com/custody/custody"
)

func TestListReadsAnOwnersRows(t *testing.T) {
	onBoth(t, func(f *fixture) {
		items := mapped[buried](f, "items")
		f.exec(`INSERT INTO items (owner, slot, name, version, deleted) VALUES ('alice', 10, 'axe', NULL, FALSE),
			('bob', 1, 'axe', 1, FALSE), ('alice', 2, 'bow', 3, FALSE), ('alice', 5, 'cap', 4, TRUE)`)
		axe, bow := buried{item: item{"alice", 10, "axe", 0}}, buried{item: item{"alice", 2, "bow", 3}}
		grave, bobs := buried{item{"alice", 5, "cap", 4}, true}, buried{item: item{"bob", 1, "axe", 1}}

		f.Equal([]buried{bow, axe}, must(items.List(f.ctx, Where{"owner": "alice"}))(f))
		f.Equal([]buried{bow, grave, axe}, must(items.List(f.ctx, Where{"owner": "alice"}, WithTombstones))(f))
		f.Equal([]buried{axe, bobs}, must(items.List(f.ctx, Where{"name": "axe"}))(f))
		f.Equal([]buried{axe}, must(items.List(f.ctx, Where{"version": nil, "slot": 10, "name": "axe"}))(f))
		f.Equal([]buried{bow, axe, bobs}, must(items.List(f.ctx, nil))(f))
		f.Empty(must(items.List(f.ctx, Where{"owner": "' OR ''='"}))(f))

		f.refused(errOf(items.List(f.ctx, Where{"ownr": "alice"})), custody.ErrInvalid, `"owner", "slot"`)
		f.refused(errOf(items.List(f.ctx, Where{"owner": []string{"alice"}})), custody.ErrInvalid, `column "owner"`)
		f.NoError(f.store.Tx(f.ctx, func(ctx context.Context) error {
			must(items.Delete(ctx, bobs))(f)
			f.Empty(must(items.List(ctx, Where{"owner": "bob"}))(f))
			return nil
		}))
	})
}

func TestTombstoneColumnAddedLaterReadsAsLive(t *testing.T) {
	onBoth(t, func(f *fixture) {
		sword := must(f.items.Insert(f.ctx, item{"alice", 1, "sword", 0}))(f)
		f.Equal([]buried{{item: sword}}, must(mapped[buried](f, "items").List(f.ctx, nil))(f))
		f.Equal(buried{item: sword}, must(mapped[buried](f, "items").Get(f.ctx, "alice", 1))(f))
	})
}
