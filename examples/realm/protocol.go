package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/custody/custody"
)

// action is what a client asks of a zone.
type action string

const (
	login    action = "login"
	logout   action = "logout"
	loot     action = "loot"
	sell     action = "sell"
	accept   action = "accept"
	cancel   action = "cancel"
	deposit  action = "deposit"
	withdraw action = "withdraw"
	purchase action = "purchase"
)

// Request is a client's message.
type Request struct {
	Action action
	Player string
	Other  string // a buyer or a guild
	ID     string // of a trade, a letter or an order
}

// Reply is a zone's answer.
type Reply struct {
	Outcome outcome
	Trade   string // the trade that is now done, if any
	Letter  string // the offer that now waits, if any
}

type outcome int

const (
	dropped outcome = iota // the client should log in again; the request may or may not have taken effect
	done
	refused
	failed // a bug, which ends the run
)

// outcomeOf sorts errors into what a client should do about them.
func outcomeOf(err error) outcome {
	switch {
	case err == nil:
		return done
	case errors.Is(err, errRefused):
		return refused
	}
	for _, expected := range []error{
		errAbsent, custody.ErrReleased, custody.ErrHandedOff, custody.ErrLost, // the player has left
		custody.ErrUnavailable, custody.ErrOutcomeUnknown, custody.ErrHeld, custody.ErrBusy, // the database or a zone is slow
	} {
		if errors.Is(err, expected) {
			return dropped
		}
	}
	return failed
}

// Do serves one request, for net/rpc.
func (z *zone) Do(r Request, reply *Reply) (err error) {
	ctx := context.Background()
	switch r.Action {
	case login:
		err = z.login(ctx, r.Player)
	case logout:
		err = z.logout(ctx, r.Player)
	case loot:
		err = z.loot(ctx, r.Player)
	case sell:
		t := Trade{ID: r.ID, Seller: r.Player, Buyer: r.Other}
		if _, here := z.online.Load(t.Buyer); here {
			reply.Trade, err = t.ID, z.sell(ctx, t)
		} else {
			reply.Letter, err = z.offer(ctx, t)
		}
	case accept:
		reply.Trade, err = z.accept(ctx, r.Player)
	case cancel:
		err = z.cancel(ctx, r.Player, r.Other, r.ID)
	case deposit, withdraw:
		err = z.bank(ctx, r.Player, r.Other, r.Action == deposit)
	case purchase:
		err = z.purchase(ctx, r.ID, r.Player)
	default:
		err = fmt.Errorf("there is no action %q", r.Action)
	}
	if reply.Outcome = outcomeOf(err); reply.Outcome == failed {
		return err
	}
	return nil
}
