package recipes_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/custody/custody"
)

// Hero is a player's saved state. Its ID is the account's.
type Hero struct {
	Name  string
	Gold  int
	Items []string
	Zone  string
	At    Point
}

type Point struct{ X, Y float64 }

// Assets tells the guard what a hero holds, so that a Tx which would duplicate or lose any of it does not commit.
func (h Hero) Assets(t *custody.Tally) {
	t.Add("gold", int64(h.Gold))
	for _, item := range h.Items {
		t.Add("item/"+item, 1)
	}
}

// Parcel is gold or an item on its way to a hero.
type Parcel struct {
	Gold int
	Item string
}

func (p Parcel) Assets(t *custody.Tally) {
	if t.Add("gold", int64(p.Gold)); p.Item != "" {
		t.Add("item/"+p.Item, 1)
	}
}

// Game is one server's view of the saved state.
type Game struct {
	store    *custody.Store
	heroes   *custody.Kind[Hero]
	names    *custody.Kind[NameOwner]
	auctions *custody.Kind[Auction]
	offers   *custody.Mailbox[Offer]
	parcels  *custody.Mailbox[Parcel]
}

func NewGame(store *custody.Store) *Game {
	heroes := sure(custody.NewKind(store, "hero", custody.KindOptions[Hero]{}))
	return &Game{
		store:    store,
		heroes:   heroes,
		names:    sure(custody.NewKind(store, "name", custody.KindOptions[NameOwner]{})),
		auctions: sure(custody.NewKind(store, "auction", custody.KindOptions[Auction]{})),
		offers:   sure(custody.NewMailbox[Offer](heroes, "offers")),
		parcels:  sure(custody.NewMailbox[Parcel](heroes, "parcels")),
	}
}

var ErrNotAllowed = errors.New("the rules do not allow it")

func (h *Hero) spend(gold int) error {
	if gold < 0 || gold > h.Gold {
		return ErrNotAllowed
	}
	h.Gold -= gold
	return nil
}

func (h *Hero) remove(item string) error {
	i := slices.Index(h.Items, item)
	if i < 0 {
		return ErrNotAllowed
	}
	h.Items = slices.Delete(h.Items, i, i+1)
	return nil
}

// deliver mails a parcel with the Tx in ctx. A hero who has been erased forfeits it, and so blocks nobody's trade.
func (g *Game) deliver(ctx context.Context, to string, p Parcel) error {
	if _, err := g.parcels.Send(ctx, to, p); !errors.Is(err, custody.ErrNotFound) {
		return err
	}
	return custody.BurnAll(ctx, p, "forfeited")
}

// Collect opens a hero's parcels. Call it whenever the session's Mail channel receives, and again after an error.
func (g *Game) Collect(ctx context.Context, s *custody.Session[Hero]) error {
	for letter, err := range g.parcels.List(ctx, s.ID()) {
		if errors.Is(err, custody.ErrSchema) {
			slog.Warn("a parcel waits for a server that can read it", "err", err)
			continue
		}
		if err != nil {
			return err
		}
		err = g.store.Tx(ctx, func(ctx context.Context) error {
			h, err := s.Edit(ctx)
			if err != nil {
				return err
			}
			p, err := g.parcels.Take(ctx, s.ID(), letter.ID)
			if err != nil {
				return err
			}
			if h.Gold += p.Gold; p.Item != "" {
				h.Items = append(h.Items, p.Item)
			}
			return nil
		})
		if err != nil && !errors.Is(err, custody.ErrNotFound) { // another call may have been quicker
			return err
		}
	}
	return nil
}

// twoServers starts the game on two servers that share a database.
func twoServers() (east, west *Game, cleanUp func()) {
	stores, cleanUp := openStores("east", "west")
	return NewGame(stores[0]), NewGame(stores[1]), cleanUp
}

func printHero(s *custody.Session[Hero]) {
	orDie(s.View(context.Background(), func(h *Hero) { fmt.Println(h.Name, "has", h.Gold, "gold and", h.Items) }))
}
