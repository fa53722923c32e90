package main

import (
	"context"
	"errors"

	"github.com/custody/custody"
)

// Whatever moves between two records moves in a Tx. An error from its function undoes all that the function did.

// move takes the first item of one list and adds it to another.
func move(from, to *[]string) (item string, err error) {
	if len(*from) == 0 {
		return "", errRefused
	}
	item, *from = (*from)[0], (*from)[1:]
	*to = append(*to, item)
	return item, nil
}

// pay moves the price of an item from one purse to another.
func pay(from, to *int) error {
	if *from < price {
		return errRefused
	}
	*from -= price
	*to += price
	return nil
}

// sell trades between two players in this zone. It returns errAbsent if either is elsewhere.
func (z *zone) sell(ctx context.Context, t Trade) error {
	return z.store.Tx(ctx, func(ctx context.Context) error {
		seller, err := z.edit(ctx, t.Seller)
		if err != nil {
			return err
		}
		buyer, err := z.edit(ctx, t.Buyer)
		if err != nil {
			return err
		}
		if t.Item, err = move(&seller.Items, &buyer.Items); err != nil {
			return err
		}
		if err := pay(&buyer.Gold, &seller.Gold); err != nil {
			return err
		}
		_, err = z.trades.Create(ctx, t.ID, t)
		return err
	})
}

// offer starts a trade with a player on any server. The item leaves the seller and waits in a letter, whose ID it returns.
func (z *zone) offer(ctx context.Context, t Trade) (letter string, err error) {
	err = z.store.Tx(ctx, func(ctx context.Context) error {
		seller, err := z.edit(ctx, t.Seller)
		if err != nil {
			return err
		}
		if len(seller.Items) == 0 {
			return errRefused
		}
		t.Item, seller.Items = seller.Items[0], seller.Items[1:]
		letter, err = z.offers.Send(ctx, t.Buyer, Offer(t))
		return err
	})
	return letter, err
}

// accept buys what is in the oldest offer to a player, mails the price to the seller and returns the trade's ID.
func (z *zone) accept(ctx context.Context, id string) (trade string, err error) {
	for letter, err := range z.offers.List(ctx, id) {
		if errors.Is(err, custody.ErrSchema) {
			continue // it waits for a build that can read it
		}
		if err != nil {
			return "", err
		}
		return letter.Value.ID, z.store.Tx(ctx, func(ctx context.Context) error {
			buyer, err := z.edit(ctx, id)
			if err != nil {
				return err
			}
			t, err := z.takeOffer(ctx, id, letter.ID)
			if err != nil {
				return err
			}
			var payment Payment
			if err := pay(&buyer.Gold, &payment.Gold); err != nil {
				return err
			}
			buyer.Items = append(buyer.Items, t.Item)
			if _, err := z.payments.Send(ctx, t.Seller, payment); err != nil {
				return err
			}
			_, err = z.trades.Create(ctx, t.ID, t)
			return err
		})
	}
	return "", errRefused
}

// cancel takes an offer back. If the buyer accepts at the same moment, exactly one of them gets the letter.
func (z *zone) cancel(ctx context.Context, id, buyer, letter string) error {
	return z.store.Tx(ctx, func(ctx context.Context) error {
		seller, err := z.edit(ctx, id)
		if err != nil {
			return err
		}
		t, err := z.takeOffer(ctx, buyer, letter)
		if err != nil {
			return err
		}
		if t.Seller != id {
			return errRefused
		}
		seller.Items = append(seller.Items, t.Item)
		return nil
	})
}

func (z *zone) takeOffer(ctx context.Context, buyer, letter string) (Trade, error) {
	offer, err := z.offers.Take(ctx, buyer, letter)
	if errors.Is(err, custody.ErrNotFound) {
		err = errRefused // the other side was quicker
	}
	return Trade(offer), err
}

// bank moves an item and its price in gold into the guild bank, or out of it.
func (z *zone) bank(ctx context.Context, id, guild string, deposit bool) error {
	return z.store.Tx(ctx, func(ctx context.Context) error {
		p, err := z.edit(ctx, id)
		if err != nil {
			return err
		}
		g, err := z.guilds.Edit(ctx, guild) // if another zone writes it first, the Tx runs again
		if err != nil {
			return err
		}
		if deposit {
			p.Banked += price
			_, err = move(&p.Items, &g.Items)
			return errors.Join(err, pay(&p.Gold, &g.Gold))
		}
		p.Banked -= price
		_, err = move(&g.Items, &p.Items)
		return errors.Join(err, pay(&g.Gold, &p.Gold))
	})
}

// purchase handles the shop's webhook. However often it is delivered, and to whichever zones, the gold is sent once.
func (z *zone) purchase(ctx context.Context, order, id string) error {
	_, err := custody.Once(ctx, z.store, order, id, func(ctx context.Context) (string, error) {
		if err := custody.Mint(ctx, "gold", purchaseGold, "shop"); err != nil {
			return "", err
		}
		return z.payments.Send(ctx, id, Payment{Gold: purchaseGold})
	})
	return err
}

// collect turns a player's waiting payments into gold.
func (z *zone) collect(ctx context.Context, s *custody.Session[Player]) error {
	for letter, err := range z.payments.List(ctx, s.ID()) {
		if errors.Is(err, custody.ErrSchema) {
			continue // it waits for a build that can read it
		}
		if err != nil {
			return err
		}
		err = z.store.Tx(ctx, func(ctx context.Context) error {
			p, err := s.Edit(ctx)
			if err != nil {
				return err
			}
			payment, err := z.payments.Take(ctx, s.ID(), letter.ID)
			p.Gold += payment.Gold
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
