package guard

import (
	"context"

	"github.com/custody/custody"
)

func sell(ctx context.Context, seller, buyer *custody.Session[Player], price, fee int64) error {
	from, err := seller.Edit(ctx)
	if err != nil {
		return err
	}
	to, err := buyer.Edit(ctx)
	if err != nil {
		return err
	}
	to.Bag, from.Bag = append(to.Bag, from.Bag[0]), from.Bag[1:]
	to.Gold -= price
	from.Gold += price - fee
	return custody.Burn(ctx, "gold", fee, "market fee")
}
