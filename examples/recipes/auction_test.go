package recipes_test

import (
	"context"
	"time"

	"github.com/custody/custody"
)

// Auction holds an item and the gold of the highest bid.
type Auction struct {
	Seller, Item string
	Ends         time.Time
	Bidder       string
	Bid          int
	Settled      bool
}

func (a Auction) Assets(t *custody.Tally) { Parcel{Gold: a.Bid, Item: a.Item}.Assets(t) }

// Consign puts an item up for auction. The client picks id, and sends the same one when it retries.
func (g *Game) Consign(ctx context.Context, s *custody.Session[Hero], id, item string, ends time.Time) error {
	return g.store.Tx(ctx, func(ctx context.Context) error {
		seller, err := s.Edit(ctx)
		if err != nil {
			return err
		}
		if _, err := g.auctions.Create(ctx, id, Auction{Seller: s.ID(), Item: item, Ends: ends}); err != nil {
			return err
		}
		return seller.remove(item)
	})
}

// Bid takes the bidder's gold and refunds the bid that it beats.
func (g *Game) Bid(ctx context.Context, s *custody.Session[Hero], id string, gold int, now time.Time) error {
	return g.store.Tx(ctx, func(ctx context.Context) error {
		bidder, err := s.Edit(ctx)
		if err != nil {
			return err
		}
		a, err := g.auctions.Edit(ctx, id)
		if err != nil {
			return err
		}
		// Settled stops a server whose clock is behind.
		if a.Settled || !now.Before(a.Ends) || gold <= a.Bid {
			return ErrNotAllowed
		}
		if a.Bidder != "" {
			if err := g.deliver(ctx, a.Bidder, Parcel{Gold: a.Bid}); err != nil {
				return err
			}
		}
		a.Bidder, a.Bid = s.ID(), gold
		return bidder.spend(gold)
	})
}

// Settle pays out an auction that has ended. Otherwise it does nothing.
func (g *Game) Settle(ctx context.Context, id string, now time.Time) error {
	return g.store.Tx(ctx, func(ctx context.Context) error {
		a, err := g.auctions.Edit(ctx, id)
		if err != nil || a.Settled || now.Before(a.Ends) {
			return err
		}
		sold := *a
		*a = Auction{Settled: true}
		if sold.Bidder == "" {
			return g.deliver(ctx, sold.Seller, Parcel{Item: sold.Item})
		}
		if err := g.deliver(ctx, sold.Bidder, Parcel{Item: sold.Item}); err != nil {
			return err
		}
		return g.deliver(ctx, sold.Seller, Parcel{Gold: sold.Bid})
	})
}

func Example_auction() {
	ctx, now := context.Background(), time.Now()
	east, west, cleanUp := twoServers()
	defer cleanUp()

	ada := sure(east.Login(ctx, "account-1", "Ada"))
	orDie(east.Consign(ctx, ada, "lot-1", "sword", now.Add(time.Hour)))
	orDie(ada.Release(ctx))
	bob, eve := sure(east.Login(ctx, "account-2", "Bob")), sure(west.Login(ctx, "account-3", "Eve"))
	orDie(east.Bid(ctx, bob, "lot-1", 20, now))
	orDie(west.Bid(ctx, eve, "lot-1", 35, now))
	orDie(east.Settle(ctx, "lot-1", now.Add(time.Hour)))
	orDie(west.Settle(ctx, "lot-1", now.Add(time.Hour)))

	for _, account := range []string{"account-1", "account-2", "account-3"} {
		s := sure(west.heroes.Claim(ctx, account))
		orDie(west.Collect(ctx, s))
		printHero(s)
	}
	// Output:
	// Ada has 135 gold and []
	// Bob has 100 gold and [sword]
	// Eve has 65 gold and [sword sword]
}
