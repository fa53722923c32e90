package conformance

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"math"
	"strings"

	"github.com/custody/custody"
)

var guardCases = []func(*world){
	unbalancedTradeNamesTheAssetAndEachMember,
	earlierUpdatesAreNoPartOfATrade,
	creationAndDeletionInATxMustBalance,
	lettersCarryAssets,
	savepointsAndRerunsDiscardMints,
	amountsNeitherOverflowNorSinkBelowZero,
	mintsAreCheckedAndNeedATx,
	plantedBugsAreRefusedAndCorrectTradesAreNot,
}

// goods is a record and a letter with holdings.
type goods struct {
	Gold  int64
	Items []string
	Pets  []int64
}

func (g goods) Assets(t *custody.Tally) {
	t.Add("gold", g.Gold)
	for _, item := range g.Items {
		t.Add("item/"+item, 1)
	}
	for _, pet := range g.Pets {
		t.AddID("pet/", pet)
	}
}

// market is a server with the kind "trader" and its mailbox "parcels".
type market struct {
	*server
	traders *custody.Kind[goods]
	parcels *custody.Mailbox[*goods]
}

func (w *world) openMarket(tune ...func(*custody.Options)) market {
	s := w.open("a", tune...)
	traders := newKind(s, "trader", custody.KindOptions[goods]{})
	return market{s, traders, must(custody.NewMailbox[*goods](traders, "parcels"))(w)}
}

func (m market) stock(id string, gold int64, items ...string) custody.Record[goods] {
	return must(m.traders.Create(m.w.ctx, id, goods{Gold: gold, Items: items}))(m.w)
}

func (m market) goodsOf(id string) goods { return must(m.traders.Get(m.w.ctx, id))(m.w).Value }

// edit runs a Tx on one free trader.
func (m market) edit(id string, fn func(context.Context, *goods) error) error {
	return m.Tx(m.w.ctx, func(ctx context.Context) error { return fn(ctx, must(m.traders.Edit(ctx, id))(m.w)) })
}

func unbalancedTradeNamesTheAssetAndEachMember(w *world) {
	var log bytes.Buffer
	m := w.openMarket(func(o *custody.Options) {
		o.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelError}))
	})
	m.stock("alice", 0, "7f3a")
	m.stock("bob", 0)
	alice := must(m.traders.Claim(w.ctx, "alice"))(w)
	const tries = 200
	runs := 0
	for range tries {
		err := m.Tx(w.ctx, func(ctx context.Context) error {
			runs++
			must(m.traders.Edit(ctx, "bob"))(w).Items = must(alice.Edit(ctx))(w).Items[:1:1]
			return nil
		}, custody.Name("gift"))
		refusal := w.details(err, custody.ErrUnbalanced)
		w.Equal("item/7f3a: +1 (trader alice 0, trader bob +1)", refusal.Detail)
		w.False(refusal.Retryable)
	}
	w.Equal(tries, runs)
	w.Empty(m.goodsOf("bob").Items)
	w.EqualValues(tries, m.Stats().Operations["gift"].Unbalanced)
	w.NoError(m.Close())
	logged := strings.Count(log.String(), "item/7f3a")
	w.Positive(logged)
	w.Less(logged, tries/2)
}

func earlierUpdatesAreNoPartOfATrade(w *world) {
	m := w.openMarket()
	m.stock("alice", 0)
	m.stock("bob", 0)
	alice := must(m.traders.Claim(w.ctx, "alice"))(w)
	w.NoError(alice.Update(w.ctx, func(g *goods) error { g.Gold = 50; return nil }))
	w.NoError(m.edit("bob", func(ctx context.Context, bob *goods) error {
		must(alice.Edit(ctx))(w).Gold -= 20
		bob.Gold += 20
		return nil
	}))
	w.EqualValues(30, m.goodsOf("alice").Gold)
	w.NoError(alice.Delete(w.ctx), "outside a Tx, a deletion is the player's own play")
}

func creationAndDeletionInATxMustBalance(w *world) {
	m := w.openMarket()
	free, rich := m.stock("free", 5), m.stock("rich", 5)
	m.stock("held", 5)
	held := must(m.traders.Claim(w.ctx, "held"))(w)
	rich.Value.Gold = 10
	for _, c := range []struct {
		change  func(context.Context) error
		declare func(context.Context, string, int64, string) error
	}{
		{func(ctx context.Context) error { return errOf(m.traders.Create(ctx, "new", goods{Gold: 5})) }, custody.Mint},
		{func(ctx context.Context) error { return errOf(m.traders.Put(ctx, rich)) }, custody.Mint},
		{func(ctx context.Context) error { return m.traders.Delete(ctx, free) }, custody.Burn},
		{held.Delete, custody.Burn},
	} {
		w.ErrorIs(m.Tx(w.ctx, c.change), custody.ErrUnbalanced)
		w.ErrorIs(errOf(custody.Once(w.ctx, m.Store, "key", 1, func(ctx context.Context) (int, error) { return 1, c.change(ctx) })), custody.ErrUnbalanced)
		m.tx(func(ctx context.Context) error { return cmp.Or(c.change(ctx), c.declare(ctx, "gold", 5, "test")) })
	}
}

func lettersCarryAssets(w *world) {
	m := w.openMarket()
	m.stock("alice", 10)
	var id string
	send := func(debit int64) error {
		return m.edit("alice", func(ctx context.Context, alice *goods) (err error) {
			alice.Gold -= debit
			must(m.parcels.Send(ctx, "alice", nil))(w)
			id, err = m.parcels.Send(ctx, "alice", &goods{Gold: 4})
			return err
		})
	}
	w.ErrorContains(send(0), "a letter in parcels of trader alice +4")
	w.NoError(send(4))
	collect := func(times int64) error {
		return m.edit("alice", func(ctx context.Context, alice *goods) error {
			alice.Gold += times * must(m.parcels.Take(ctx, "alice", id))(w).Gold
			return nil
		})
	}
	w.ErrorIs(collect(0), custody.ErrUnbalanced)
	w.ErrorIs(collect(2), custody.ErrUnbalanced)
	w.NoError(collect(1))
	w.EqualValues(10, m.goodsOf("alice").Gold)
	w.NoError(send(4))
	m.tx(func(ctx context.Context) error { return m.parcels.Discard(ctx, "alice", id) })
}

func savepointsAndRerunsDiscardMints(w *world) {
	m := w.openMarket()
	m.stock("alice", 0)
	other := w.openMarket()
	runs := 0
	w.NoError(m.edit("alice", func(ctx context.Context, alice *goods) error {
		w.ErrorIs(m.Tx(ctx, func(ctx context.Context) error {
			alice.Gold += 7
			must(m.traders.Create(ctx, "bob", goods{Gold: 1}))(w)
			must(m.parcels.Send(ctx, "alice", &goods{Gold: 2}))(w)
			return cmp.Or(custody.Mint(ctx, "gold", 100, "undone"), errGame)
		}), errGame)
		if runs++; runs == 1 { // a conflict
			w.NoError(errOf(other.traders.Put(w.ctx, must(other.traders.Get(w.ctx, "alice"))(w))))
		}
		alice.Gold += 3
		return custody.Mint(ctx, "gold", 3, "quest")
	}))
	w.Equal(2, runs)
	w.EqualValues(3, m.goodsOf("alice").Gold)
}

func amountsNeitherOverflowNorSinkBelowZero(w *world) {
	m := w.openMarket()
	m.stock("rich", math.MaxInt64)
	m.stock("poor", 5)
	m.stock("debtor", -10)
	pay := func(from, to string, gold int64) error {
		return m.edit(from, func(ctx context.Context, payer *goods) error {
			payer.Gold -= gold
			must(m.traders.Edit(ctx, to))(w).Gold += gold
			return nil
		})
	}
	w.ErrorContains(pay("poor", "rich", 1), "gold: -18446744073709551616")
	w.ErrorContains(pay("poor", "debtor", 6), "gold: below zero (trader poor -6, which leaves -1)")
	w.ErrorIs(pay("debtor", "poor", 1), custody.ErrUnbalanced)
	w.NoError(pay("poor", "debtor", 5), "a debt may shrink")
	w.ErrorIs(m.edit("poor", func(ctx context.Context, _ *goods) error { // these add up to 0 in 64 bits
		return cmp.Or(custody.Mint(ctx, "gold", math.MaxInt64, ""), custody.Mint(ctx, "gold", math.MaxInt64, ""), custody.Mint(ctx, "gold", 2, ""))
	}), custody.ErrUnbalanced)
}

func mintsAreCheckedAndNeedATx(w *world) {
	m := w.openMarket()
	w.ErrorIs(custody.Mint(w.ctx, "gold", 1, "loot"), custody.ErrTxScope)
	m.tx(func(ctx context.Context) error {
		w.ErrorIs(custody.Burn(ctx, "gold", -1, "fee"), custody.ErrInvalid)
		w.ErrorIs(custody.Mint(ctx, "", 1, "loot"), custody.ErrInvalid)
		w.ErrorIs(custody.Mint(ctx, "gold", 1, strings.Repeat("x", 257)), custody.ErrInvalid)
		return custody.Burn(ctx, "gold", 0, "no fee today")
	})
	m.tx(func(ctx context.Context) error {
		return cmp.Or(errOf(m.traders.Create(ctx, "alice", goods{Pets: []int64{4711}})), custody.Mint(ctx, "pet/4711", 1, "hatched"))
	})
	w.ErrorContains(m.Tx(w.ctx, func(ctx context.Context) error { return custody.Mint(ctx, "gold", 1, "loot") }), "gold: -1 (minted 1)")
}
