package table

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/custody/custody"
)

func TestCompareAndSwap(t *testing.T) {
	onBoth(t, func(f *fixture) {
		missing := errOf(f.items.Get(f.ctx, "alice", 1))
		f.refused(missing, custody.ErrNotFound, "Get items")
		f.ErrorIs(missing, sql.ErrNoRows)

		first := must(f.items.Insert(f.ctx, item{"alice", 1, "sword", 0}))(f)
		f.Equal(item{"alice", 1, "sword", 1}, first)
		f.Equal(first, must(f.items.Get(f.ctx, "alice", 1))(f))
		neighbour := must(f.items.Insert(f.ctx, item{"alice", 2, "shield", 2}))(f)
		taken := errOf(f.items.Insert(f.ctx, item{"alice", 1, "axe", 9}))
		f.ErrorIs(taken, custody.ErrExists)
		f.ErrorIs(taken, custody.ErrConflict)

		first.Name = "axe"
		second := must(f.items.Update(f.ctx, first))(f)
		f.Equal(item{"alice", 1, "axe", 2}, second)
		f.holds(second, neighbour)
		f.Equal([]string{"untouched"}, query[string](f, `SELECT DISTINCT note FROM items`))

		f.Equal(second, must(f.items.Delete(f.ctx, second))(f))
		f.ErrorIs(errOf(f.items.Update(f.ctx, second)), custody.ErrConflict)
		f.ErrorIs(errOf(f.items.Delete(f.ctx, second)), custody.ErrConflict)
		f.holds(neighbour)
	})
}

func TestStaleOrZeroVersionChangesNothing(t *testing.T) {
	onBoth(t, func(f *fixture) {
		stored := must(f.items.Insert(f.ctx, item{"alice", 1, "sword", 5}))(f)
		for version, upsert := range map[int64]error{4: custody.ErrConflict, 0: custody.ErrInvalid, -1: custody.ErrInvalid} {
			row := item{"alice", 1, "stick", version}
			f.ErrorIs(errOf(f.items.Update(f.ctx, row)), custody.ErrConflict)
			f.ErrorIs(errOf(f.items.Delete(f.ctx, row)), custody.ErrConflict)
			f.ErrorIs(f.items.Upsert(f.ctx, row), upsert)
			f.ErrorIs(errOf(f.items.UpsertAll(f.ctx, []item{row})), upsert)
		}
		f.ErrorIs(errOf(f.items.Update(f.ctx, item{"alice", 1, "stick", 6})), custody.ErrConflict)
		f.ErrorIs(f.items.Upsert(f.ctx, item{"alice", 1, "stick", 5}), custody.ErrConflict)
		f.ErrorIs(errOf(f.items.Insert(f.ctx, item{"bob", 1, "stick", -1})), custody.ErrInvalid)
		f.holds(stored)
		f.Equal(int64(4), f.store.Stats().Operations["items.Update"].Count)
		f.Zero(f.store.Stats().Operations["items.Update"].Retries)
	})
}

func TestVersionDoesNotWrap(t *testing.T) {
	onBoth(t, func(f *fixture) {
		last := must(f.items.Insert(f.ctx, item{"alice", 1, "sword", math.MaxInt64}))(f)
		f.refused(errOf(f.items.Update(f.ctx, last)), custody.ErrInvalid, "highest")
		f.holds(last)
	})
}

func TestRowsFromBeforeTheVersionColumn(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.exec(`INSERT INTO items (owner, slot, name) VALUES ('alice', 1, 'sword'), ('alice', 2, 'shield')`)
		old := must(mapped[item](f, "items").Get(f.ctx, "alice", 1))(f)
		f.Zero(old.Version)
		must(f.items.Update(f.ctx, old))(f)
		must(f.items.UpsertAll(f.ctx, []item{{"alice", 2, "axe", 1}}))(f)
		f.holds(item{"alice", 1, "sword", 1}, item{"alice", 2, "axe", 1})
	})
}

func TestConcurrentUpdatesHaveOneWinner(t *testing.T) {
	onBoth(t, func(f *fixture) {
		row := must(f.items.Insert(f.ctx, item{"alice", 1, "sword", 0}))(f)
		results := make(chan error)
		for range 8 {
			go func() { results <- errOf(f.items.Update(f.ctx, row)) }()
		}
		won := 0
		for range 8 {
			if err := <-results; err == nil {
				won++
			} else {
				f.ErrorIs(err, custody.ErrConflict)
			}
		}
		f.Equal(1, won)
	})
}

func TestReadModifyWriteInATxLosesNothing(t *testing.T) {
	onBoth(t, func(f *fixture) {
		must(f.items.Insert(f.ctx, item{"alice", 1, "", 0}))(f)
		var g errgroup.Group
		for range 20 {
			g.Go(func() error {
				return f.store.Tx(f.ctx, func(ctx context.Context) error {
					row, err := f.items.Get(ctx, "alice", 1)
					if err != nil {
						return err
					}
					row.Name += "+"
					return errOf(f.items.Update(ctx, row))
				})
			})
		}
		f.NoError(g.Wait())
		f.holds(item{"alice", 1, strings.Repeat("+", 20), 21})
	})
}

func TestCallsJoinTheTx(t *testing.T) {
	onBoth(t, func(f *fixture) {
		undo := errors.New("undo")
		f.Same(undo, f.store.Tx(f.ctx, func(ctx context.Context) error {
			must(f.items.Insert(ctx, item{"alice", 1, "sword", 0}))(f)
			must(f.items.UpsertAll(ctx, []item{{"alice", 2, "shield", 1}}))(f)
			f.Equal("shield", must(f.items.Get(ctx, "alice", 2))(f).Name)
			return undo
		}))
		f.holds()
		f.NoError(f.store.Read(f.ctx, func(ctx context.Context, _ custody.Querier) error {
			f.ErrorIs(errOf(f.items.Get(ctx, "alice", 1)), custody.ErrNotFound)
			f.ErrorIs(f.items.Upsert(ctx, item{"alice", 1, "sword", 1}), custody.ErrTxScope)
			return nil
		}))
	})
}

func TestTombstoneStopsALateSave(t *testing.T) {
	onBoth(t, func(f *fixture) {
		items := mapped[buried](f, "items")
		sword := must(items.Insert(f.ctx, buried{item: item{"alice", 1, "sword", 3}}))(f)
		f.ErrorIs(errOf(items.Insert(f.ctx, sword)), custody.ErrExists)
		grave := must(items.Delete(f.ctx, sword))(f)
		f.Equal(buried{item{"alice", 1, "sword", 4}, true}, grave)

		f.ErrorIs(items.Upsert(f.ctx, sword), custody.ErrConflict)
		f.Equal([]int{0}, must(items.UpsertAll(f.ctx, []buried{sword}, SkipStale))(f).Stale)
		f.ErrorIs(errOf(items.Update(f.ctx, buried{item: grave.item})), custody.ErrConflict)
		f.ErrorIs(errOf(items.Delete(f.ctx, grave)), custody.ErrConflict)
		f.ErrorIs(errOf(items.Get(f.ctx, "alice", 1)), custody.ErrNotFound)

		axe := must(items.Insert(f.ctx, buried{item: item{"alice", 1, "axe", 0}}))(f)
		f.Equal(buried{item: item{"alice", 1, "axe", 5}}, axe, "the version does not restart")

		must(items.UpsertAll(f.ctx, []buried{{item{"alice", 1, "axe", 9}, true}, {item{"alice", 2, "never saved", 2}, true}}))(f)
		late := []buried{{item: item{"alice", 1, "axe", 8}}, {item: item{"alice", 2, "never saved", 1}}}
		f.Equal([]int{0, 1}, must(items.UpsertAll(f.ctx, late, SkipStale))(f).Stale)
		f.Equal(int64(20), must(items.Insert(f.ctx, buried{item: item{"alice", 1, "bow", 20}}))(f).Version)
	})
}

func TestMismatchedTableIsNamedAndUntouched(t *testing.T) {
	onBoth(t, func(f *fixture) {
		type misspelt struct {
			item
			Colour string
		}
		f.refused(errOf(mapped[misspelt](f, "items").Get(f.ctx, "alice", 1)), custody.ErrDatabase, "colour")
		f.refused(mapped[item](f, "nowhere").Upsert(f.ctx, item{Version: 1}), custody.ErrDatabase, "nowhere")
		f.refused(errOf(f.items.Get(f.ctx, "alice")), custody.ErrInvalid, "key of 2 columns")
		f.refused(errOf(f.items.Get(f.ctx, "alice", nil)), custody.ErrInvalid, "NULL")

		type halfKey struct {
			Owner   string `db:"owner,key"`
			Version int    `db:"version,version"`
		}
		rows := []item{{"alice", 1, "sword", 1}, {"alice", 2, "shield", 1}}
		must(f.items.UpsertAll(f.ctx, rows))(f)
		half := mapped[halfKey](f, "items")
		f.refused(errOf(half.Delete(f.ctx, halfKey{"alice", 1})), custody.ErrSchema, "unique")
		f.refused(errOf(half.UpsertAll(f.ctx, []halfKey{{"alice", 2}})), custody.ErrDatabase, "ON CONFLICT")
		f.holds(rows...)
	})
}

func TestNamesAreQuotedAndValuesBound(t *testing.T) {
	onBoth(t, func(f *fixture) {
		type order struct {
			Group   string `db:"group,key"`
			Text    string `db:"Größe $1"`
			T       int
			Version int32 `db:"n,version"`
		}
		f.exec(`CREATE TABLE "Order" ("group" TEXT PRIMARY KEY, "Größe $1" TEXT, t INTEGER, n INTEGER)`)
		orders := mapped[order](f, map[bool]string{true: "public", false: "main"}[f.postgres]+".Order")
		row := order{`'); DROP TABLE items; --`, `"},{\" $2 NULL`, 7, 1}
		must(orders.UpsertAll(f.ctx, []order{row}))(f)
		f.Equal(row, must(orders.Get(f.ctx, row.Group))(f))
		f.Equal(int32(2), must(orders.Update(f.ctx, row))(f).Version)
		f.holds()
	})
}

func TestNewRefuses(t *testing.T) {
	type key struct {
		ID int `db:"id,key"`
	}
	type version struct {
		V int `db:"v,version"`
	}
	for _, c := range []struct {
		words string
		err   error
	}{
		{"no version column", errOf(New[key](nil, "t"))},
		{"no key", errOf(New[version](nil, "t"))},
		{"not a struct", errOf(New[*item](nil, "t"))},
		{"is not a name", errOf(New[item](nil, `t"; DROP TABLE t`))},
		{"is not a name", errOf(New[item](nil, ""))},
		{"is not a name", errOf(New[item](nil, "a.b.c"))},
		{"63 bytes", errOf(New[item](nil, strings.Repeat("t", 64)))},
		{"field Stats", errOf(New[struct {
			item
			Stats map[string]any
		}](nil, "t"))},
		{"field key", errOf(New[struct {
			*key
			version
		}](nil, "t"))},
		{"another field", errOf(New[struct {
			item
			Label string `db:"NAME"`
		}](nil, "t"))},
		{"one signed integer", errOf(New[struct {
			item
			version
		}](nil, "t"))},
		{"one signed integer", errOf(New[struct {
			key
			V string `db:"v,version"`
		}](nil, "t"))},
		{"option must be", errOf(New[struct {
			item
			ID int `db:"id,primary"`
		}](nil, "t"))},
	} {
		require.ErrorIs(t, c.err, custody.ErrInvalid, c.words)
		require.ErrorContains(t, c.err, c.words)
	}
}
