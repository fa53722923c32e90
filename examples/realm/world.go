package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/custody/custody"
)

// The economy. Gold enters the world only at the start, as loot and by purchase.
const (
	startGold    = 100
	lootGold     = 5
	purchaseGold = 50
	price        = 20 // of any item
	guildCount   = 10
)

// Player is held in memory by the zone that the player is in.
type Player struct {
	Zone   string
	Gold   int
	Items  []string
	Looted int // items found so far
	Banked int // gold paid into the guild bank, less gold drawn from it
}

// Guild is a bank that every zone writes and none holds.
type Guild struct {
	Gold  int
	Items []string
}

// Trade is the sale of an item. It becomes a record when it is done.
type Trade struct {
	ID, Seller, Buyer, Item string
}

// Offer is a Trade that waits as a letter, and holds the item meanwhile.
type Offer Trade

// Payment is gold on its way to a player, who may be anywhere or offline.
type Payment struct {
	Gold int
}

// world is the saved state, as one process sees it.
type world struct {
	store    *custody.Store
	players  *custody.Kind[Player]
	guilds   *custody.Kind[Guild]
	trades   *custody.Kind[Trade]
	offers   *custody.Mailbox[Offer]
	payments *custody.Mailbox[Payment]
}

func newWorld(store *custody.Store) (w *world, err error) {
	w = &world{store: store}
	if w.players, err = custody.NewKind(store, "player", custody.KindOptions[Player]{Validate: solvent}); err != nil {
		return nil, err
	}
	if w.guilds, err = custody.NewKind(store, "guild", custody.KindOptions[Guild]{}); err != nil {
		return nil, err
	}
	if w.trades, err = custody.NewKind(store, "trade", custody.KindOptions[Trade]{}); err != nil {
		return nil, err
	}
	if w.offers, err = custody.NewMailbox[Offer](w.players, "offers"); err != nil {
		return nil, err
	}
	w.payments, err = custody.NewMailbox[Payment](w.players, "payments")
	return w, err
}

func solvent(p *Player) error {
	if p.Gold < 0 {
		return errors.New("gold is negative")
	}
	return nil
}

// populate creates the indexes, the players and the guilds.
func (w *world) populate(ctx context.Context, players int) error {
	if _, err := w.board(ctx); err != nil {
		return err
	}
	return w.store.Tx(ctx, func(ctx context.Context) error {
		for n := range players {
			if _, err := w.players.Create(ctx, playerID(n), Player{Gold: startGold}); err != nil {
				return err
			}
		}
		if err := custody.Mint(ctx, "gold", int64(players*startGold), "new player"); err != nil {
			return err
		}
		for n := range guildCount {
			if _, err := w.guilds.Create(ctx, guildID(n), Guild{}); err != nil {
				return err
			}
		}
		return nil
	})
}

func playerID(n int) string { return fmt.Sprint("bot", n) }
func guildID(n int) string  { return fmt.Sprint("guild", n%guildCount) }

// itemID names a player's nth find, so the audit can work out every item that should exist.
func itemID(finder string, n int) string { return fmt.Sprint(finder, "#", n) }
