package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

// bot is a player's client. It knows only what the zones tell it.
type bot struct {
	*realm
	n     int
	id    string
	zone  *process // nil while it is logged out
	offer Request  // cancels its latest offer
	err   error    // the first failure, which ends the run
}

// play takes the bot's turns. It stays logged in, and leaves its last save to the zone's shutdown.
func (b *bot) play(ctx context.Context) error {
	next := time.Now().Add(rand.N(b.pace))
	for turn := 0; turn < b.turns && b.err == nil; turn++ {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Until(next)):
		}
		if next = next.Add(b.pace); turn == b.turns/2 {
			b.reachHalfway()
		}
		b.act(ctx, fmt.Sprint(b.id, "/", turn))
	}
	return b.err
}

// act takes one turn. id is unique to it.
func (b *bot) act(ctx context.Context, id string) {
	if b.zone == nil {
		b.enter(b.anyZoneBut(nil), logins)
		return
	}
	switch roll := rand.N(100); {
	case roll < 40:
		b.do(Request{Action: loot}, loots)
	case roll < 58:
		buyer := playerID((b.n + 1 + rand.N(b.bots-1)) % b.bots)
		reply := b.do(Request{Action: sell, Other: buyer, ID: id})
		if reply.Letter != "" {
			b.offer = Request{Action: cancel, Other: buyer, ID: reply.Letter}
		}
		b.book.noteTrade(reply.Trade, localTrades)
	case roll < 74:
		b.book.noteTrade(b.do(Request{Action: accept}).Trade, mailTrades)
	case roll < 78 && b.offer.ID != "":
		b.do(b.offer, cancels)
		b.offer = Request{}
	case roll < 85:
		b.do(Request{Action: deposit, Other: guildID(b.n)}, bankings)
	case roll < 90:
		b.do(Request{Action: withdraw, Other: guildID(b.n)}, bankings)
	case roll < 93:
		b.buyGold(ctx, id)
	case roll < 97:
		next := b.anyZoneBut(b.zone)
		b.do(Request{Action: logout})
		b.enter(next, travels)
	default:
		b.logInTwice()
	}
}

// logInTwice enters a second zone without leaving the first, and then tries to play on in the first.
// If that zone could still save the player, the audit would find items twice.
func (b *bot) logInTwice() {
	first := b.zone
	b.enter(b.anyZoneBut(first), doubleLogins)
	b.call(first, Request{Action: loot})
}

// buyGold plays the shop, which repeats its webhook until it has been acknowledged twice.
func (b *bot) buyGold(ctx context.Context, order string) {
	giveUp := time.Now().Add(time.Minute)
	for acknowledged := 0; acknowledged < 2 && b.err == nil; {
		switch {
		case b.call(b.anyZoneBut(nil), Request{Action: purchase, ID: order}).Outcome == done:
			acknowledged++
		case ctx.Err() != nil || time.Now().After(giveUp):
			b.err = errors.New("no zone would take order " + order)
		default:
			time.Sleep(b.pace)
		}
	}
	b.book.notePurchase(b.id)
}

func (b *bot) enter(zone *process, as event) {
	b.zone = zone
	b.do(Request{Action: login}, as)
}

// do sends a request to the bot's zone, and counts the events if it is done. Otherwise the reply is empty.
func (b *bot) do(r Request, events ...event) Reply {
	reply := b.call(b.zone, r)
	if reply.Outcome == dropped {
		b.zone = nil
		b.book.note(drops)
	}
	if reply.Outcome != done {
		return Reply{}
	}
	b.book.note(events...)
	return reply
}

func (b *bot) call(zone *process, r Request) Reply {
	r.Player = b.id
	reply, err := zone.call(r)
	b.err = errors.Join(b.err, err)
	return reply
}

func (b *bot) anyZoneBut(not *process) *process {
	for {
		if zone := b.zones[rand.N(len(b.zones))]; zone != not {
			return zone
		}
	}
}
