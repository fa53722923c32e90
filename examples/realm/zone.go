package main

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/custody/custody"
)

var (
	errRefused = errors.New("the rules of the game do not allow it")
	errAbsent  = errors.New("the player is not in this zone")
)

// zone is a game server.
type zone struct {
	*world
	name   string
	online sync.Map // *custody.Session[Player] by ID
}

// session returns a player who is in this zone.
func (z *zone) session(id string) (*custody.Session[Player], error) {
	s, ok := z.online.Load(id)
	if !ok {
		return nil, errAbsent
	}
	return s.(*custody.Session[Player]), nil
}

// edit returns a player who is in this zone, to be changed by the Tx in ctx.
func (z *zone) edit(ctx context.Context, id string) (*Player, error) {
	s, err := z.session(id)
	if err != nil {
		return nil, err
	}
	return s.Edit(ctx)
}

// login takes custody of a player. If another zone has the player, Claim makes it save and hand over.
// If that zone is dead, Claim waits for its lease to run out.
func (z *zone) login(ctx context.Context, id string) error {
	s, err := z.players.Claim(ctx, id)
	if err != nil {
		return err
	}
	z.online.Store(id, s)
	go z.attend(ctx, s)
	return s.Update(ctx, func(p *Player) error {
		p.Zone = z.name
		return nil
	})
}

// attend looks after a player until the session ends: by logout, handoff, takeover or shutdown.
func (z *zone) attend(ctx context.Context, s *custody.Session[Player]) {
	defer z.online.CompareAndDelete(s.ID(), s)
	for {
		select {
		case <-s.Done():
			return
		case <-s.Mail():
			if err := z.collect(ctx, s); err != nil && outcomeOf(err) == failed {
				slog.Error("payments stay in the mailbox", "player", s.ID(), "error", err)
			}
		}
	}
}

// logout saves the player and lets go.
func (z *zone) logout(ctx context.Context, id string) error {
	s, err := z.session(id)
	if err != nil {
		return err
	}
	return s.Release(ctx)
}

// loot changes only memory, and autosave does the rest. A crash can undo it, but never half of it.
func (z *zone) loot(ctx context.Context, id string) error {
	s, err := z.session(id)
	if err != nil {
		return err
	}
	return s.Update(ctx, func(p *Player) error {
		p.Items = append(p.Items, itemID(id, p.Looted))
		p.Looted++
		p.Gold += lootGold
		return nil
	})
}
