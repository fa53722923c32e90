package recipes_test

import (
	"context"
	"fmt"

	"github.com/custody/custody"
)

// Order is what a webhook says, less whatever changes between deliveries, such as a timestamp or a signature.
type Order struct {
	ID, Account string
	Gold        int
}

// Fulfil grants an order once, and returns the same receipt for each delivery.
func (g *Game) Fulfil(ctx context.Context, o Order) (receipt string, err error) {
	if o.ID == "" || o.Gold <= 0 {
		return "", ErrNotAllowed
	}
	return custody.Once(ctx, g.store, "order/"+o.ID, o, func(ctx context.Context) (string, error) {
		if err := custody.Mint(ctx, "gold", int64(o.Gold), "shop"); err != nil {
			return "", err
		}
		return g.parcels.Send(ctx, o.Account, Parcel{Gold: o.Gold})
	})
}

func Example_purchaseWebhook() {
	ctx := context.Background()
	east, west, cleanUp := twoServers()
	defer cleanUp()
	ada := sure(east.Login(ctx, "account-1", "Ada"))

	order := Order{ID: "4711", Account: "account-1", Gold: 500}
	first, second := sure(west.Fulfil(ctx, order)), sure(east.Fulfil(ctx, order))
	fmt.Println("same receipt:", first == second)

	<-ada.Mail()
	orDie(east.Collect(ctx, ada))
	printHero(ada)
	// Output:
	// same receipt: true
	// Ada has 600 gold and [sword]
}
