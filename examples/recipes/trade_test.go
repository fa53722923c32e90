package recipes_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/custody/custody"
)

// Offer is an item for sale to one buyer.
type Offer struct {
	Seller, Item string
	Price        int
}

func (o Offer) Assets(t *custody.Tally) { Parcel{Item: o.Item}.Assets(t) }

// Propose offers an item to a buyer who may be anywhere, and returns the letter's ID.
// The client picks requestID, and sends the same one when it retries.
func (g *Game) Propose(ctx context.Context, s *custody.Session[Hero], requestID, buyer, item string, price int) (string, error) {
	if price < 0 {
		return "", ErrNotAllowed
	}
	key, request := "offer/"+s.ID()+"/"+requestID, []any{buyer, item, price}
	return custody.Once(ctx, g.store, key, request, func(ctx context.Context) (string, error) {
		seller, err := s.Edit(ctx)
		if err != nil {
			return "", err
		}
		if err := seller.remove(item); err != nil {
			return "", err
		}
		return g.offers.Send(ctx, buyer, Offer{Seller: s.ID(), Item: item, Price: price})
	})
}

// Accept buys what an offer holds, and mails the price to the seller.
func (g *Game) Accept(ctx context.Context, s *custody.Session[Hero], letter string) error {
	return g.store.Tx(ctx, func(ctx context.Context) error {
		buyer, err := s.Edit(ctx)
		if err != nil {
			return err
		}
		offer, err := g.offers.Take(ctx, s.ID(), letter)
		if err != nil {
			return err
		}
		if err := buyer.spend(offer.Price); err != nil {
			return err
		}
		buyer.Items = append(buyer.Items, offer.Item)
		return g.deliver(ctx, offer.Seller, Parcel{Gold: offer.Price})
	})
}

// Cancel mails an offer's item back to the seller. Either side may do it.
func (g *Game) Cancel(ctx context.Context, by, buyer, letter string) error {
	return g.store.Tx(ctx, func(ctx context.Context) error {
		offer, err := g.offers.Take(ctx, buyer, letter)
		if err != nil {
			return err
		}
		if by != offer.Seller && by != buyer {
			return ErrNotAllowed
		}
		return g.deliver(ctx, offer.Seller, Parcel{Item: offer.Item})
	})
}

func Example_tradeAcrossServers() {
	ctx := context.Background()
	east, west, cleanUp := twoServers()
	defer cleanUp()
	ada, bob := sure(east.Login(ctx, "account-1", "Ada")), sure(west.Login(ctx, "account-2", "Bob"))

	sent := sure(east.Propose(ctx, ada, "request-1", bob.ID(), "sword", 30))
	<-bob.Mail()
	for letter, err := range west.offers.List(ctx, bob.ID()) {
		if errors.Is(err, custody.ErrSchema) {
			continue // it waits for a build that can read it
		}
		orDie(err)
		orDie(west.Accept(ctx, bob, letter.ID))
	}
	err := east.Cancel(ctx, ada.ID(), bob.ID(), sent)
	fmt.Println("too late to cancel:", errors.Is(err, custody.ErrNotFound))

	<-ada.Mail()
	orDie(east.Collect(ctx, ada))
	printHero(ada)
	printHero(bob)
	// Output:
	// too late to cancel: true
	// Ada has 130 gold and []
	// Bob has 70 gold and [sword sword]
}
