package recipes_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/custody/custody"
)

// Depart charges a toll, puts the hero at the gate of another zone and lets go.
func (g *Game) Depart(ctx context.Context, s *custody.Session[Hero], zone string, toll int) error {
	return g.store.Tx(ctx, func(ctx context.Context) error {
		h, err := s.Edit(ctx)
		if err != nil {
			return err
		}
		if err := h.spend(toll); err != nil {
			return err
		}
		if err := custody.Burn(ctx, "gold", int64(toll), "toll"); err != nil {
			return err
		}
		h.Zone, h.At = zone, Point{}
		return s.Release(ctx)
	})
}

// Arrive claims a hero who belongs in this zone.
func (g *Game) Arrive(ctx context.Context, account, zone string) (*custody.Session[Hero], error) {
	// Looking first keeps a late or repeated request from pulling the hero out of another zone.
	r, err := g.heroes.Get(ctx, account)
	if err != nil {
		return nil, err
	}
	if r.Value.Zone != zone {
		return nil, ErrNotAllowed
	}
	s, err := g.heroes.Claim(ctx, account)
	if err != nil {
		return nil, err
	}
	// The hero may have moved on between the look and the claim.
	var here bool
	if err := s.View(ctx, func(h *Hero) { here = h.Zone == zone }); err != nil {
		return nil, err
	}
	if !here {
		return nil, errors.Join(ErrNotAllowed, s.Release(ctx))
	}
	return s, nil
}

func Example_zoneTransfer() {
	ctx := context.Background()
	town, mines, cleanUp := twoServers()
	defer cleanUp()

	ada := sure(town.Login(ctx, "account-1", "Ada"))
	orDie(town.Depart(ctx, ada, "mines", 10))
	printHero(sure(mines.Arrive(ctx, "account-1", "mines")))
	_, err := town.Arrive(ctx, "account-1", "town")
	fmt.Println("back in town:", err)
	// Output:
	// Ada has 90 gold and [sword]
	// back in town: the rules do not allow it
}
