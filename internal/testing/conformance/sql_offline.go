package conformance

import (
	"cmp"
	"context"

	"github.com/custody/custody"
)

var offlineCases = []func(*world){
	lateFlushCannotOverwriteAnOfflineChange,
	lookingAtAnOfflinePlayerSparesTheLateFlush,
	onlyTheFirstOfflineChangeWritesTheRecord,
}

func lateFlushCannotOverwriteAnOfflineChange(w *world) {
	a, shop := w.withLedger("a"), w.open("shop")
	get := func(ctx context.Context, id string) error { return errOf(shop.players.Get(ctx, id)) }
	for id, change := range map[string]func(ctx context.Context, id string) error{
		"get":       func(ctx context.Context, id string) error { return cmp.Or(get(ctx, id), shop.book(ctx, id)) },
		"sql first": func(ctx context.Context, id string) error { return cmp.Or(shop.book(ctx, id), get(ctx, id)) },
		"edit": func(ctx context.Context, id string) error {
			return cmp.Or(errOf(shop.players.Edit(ctx, id)), shop.book(ctx, id))
		},
		"undone get": func(ctx context.Context, id string) error {
			w.Same(errGame, shop.Tx(ctx, func(ctx context.Context) error { return cmp.Or(get(ctx, id), errGame) }))
			return shop.book(ctx, id)
		},
		"through read": func(ctx context.Context, id string) error {
			return cmp.Or(get(ctx, id), shop.Read(ctx, func(ctx context.Context, q custody.Querier) error {
				return errOf(custody.QueryAll[int](ctx, q, `DELETE FROM ledger RETURNING 1`))
			}))
		},
	} {
		for i, options := range [][]custody.TxOption{nil, {custody.ReadCommitted()}} {
			id := id + nth(i)
			held := a.join(id, 7)
			w.NoError(cmp.Or(a.fenced(held.Lease(), "online "+id), held.Release(w.ctx)))
			w.NoError(shop.Tx(w.ctx, func(ctx context.Context) error { return change(ctx, id) }, options...))
			w.ErrorIs(a.fenced(held.Lease(), "late", custody.AllowUnclaimed), custody.ErrLost, id)
			w.Equal(7, a.stored(id).Value.Gold)
		}
	}
}

func lookingAtAnOfflinePlayerSparesTheLateFlush(w *world) {
	a, shop := w.withLedger("a"), w.open("shop")
	alice := a.join("alice", 0)
	w.NoError(alice.Release(w.ctx))
	get := func(ctx context.Context) error { return errOf(shop.players.Get(ctx, "alice")) }
	shop.tx(get)
	onCitus := false
	shop.tx(func(ctx context.Context) error {
		return cmp.Or(get(ctx), shop.Read(ctx, func(ctx context.Context, q custody.Querier) error {
			if !w.onSQLite() {
				onCitus = must(custody.QueryScalar[bool](ctx, q, `SELECT to_regclass('pg_dist_partition') IS NOT NULL`))(w)
			}
			return errOf(custody.QueryScalar[int](ctx, q, `SELECT count(*) FROM ledger`))
		}))
	})
	if onCitus {
		w.Skip("Citus cannot tell that a Read wrote nothing")
	}
	w.Same(errGame, shop.Tx(w.ctx, func(ctx context.Context) error { return cmp.Or(get(ctx), shop.book(ctx, "undone"), errGame) }))
	w.NoError(a.fenced(alice.Lease(), "late", custody.AllowUnclaimed))
}

func onlyTheFirstOfflineChangeWritesTheRecord(w *world) {
	s := w.withLedger("a")
	s.create("prices", 0)
	w.NoError(s.join("alice", 0).Release(w.ctx))
	prices, alice := s.stored("prices").Version, s.stored("alice").Version
	for i := range 3 {
		s.tx(func(ctx context.Context) error {
			return cmp.Or(errOf(s.players.Get(ctx, "prices")), errOf(s.players.Get(ctx, "alice")), s.book(ctx, nth(i)))
		})
	}
	w.Equal(prices, s.stored("prices").Version, "nobody ever claimed it")
	w.Equal(alice+1, s.stored("alice").Version)
}
