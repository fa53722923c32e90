package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"

	"github.com/custody/custody"
)

// census is the world as the database has it once every zone has stopped.
type census struct {
	players map[string]Player
	guilds  map[string]Guild
	trades  map[string]Trade
	offered []string       // items in letters
	owed    map[string]int // gold in letters, by player
}

func (w *world) census(ctx context.Context) (c census, err error) {
	var errs [3]error
	c.players, errs[0] = values(w.players.List(ctx, custody.ListOptions{}))
	c.guilds, errs[1] = values(w.guilds.List(ctx, custody.ListOptions{}))
	c.trades, errs[2] = values(w.trades.List(ctx, custody.ListOptions{}))
	c.owed = map[string]int{}
	for id := range c.players {
		for letter, err := range w.offers.List(ctx, id) {
			if err != nil {
				return c, err
			}
			c.offered = append(c.offered, letter.Value.Item)
		}
		for letter, err := range w.payments.List(ctx, id) {
			if err != nil {
				return c, err
			}
			c.owed[id] += letter.Value.Gold
		}
	}
	return c, errors.Join(errs[:]...)
}

func values[T any](records iter.Seq2[custody.Record[T], error]) (map[string]T, error) {
	all := map[string]T{}
	for r, err := range records {
		if err != nil {
			return nil, err
		}
		all[r.ID] = r.Value
	}
	return all, nil
}

var errAudit = errors.New("the audit failed")

// audit holds the database to the rules and to the book, and prints what it finds.
func (w *world) audit(ctx context.Context, players int, b *book, out io.Writer) error {
	c, err := w.census(ctx)
	if err != nil {
		return err
	}
	indexes, err := w.board(ctx)
	if err != nil {
		return err
	}
	ranking, misplaced, err := indexes.check(ctx, c)
	if err != nil {
		return err
	}
	report := func(claim string, faults []string) {
		verdict := "ok"
		if len(faults) > 0 {
			verdict, err = "FAIL", errAudit
		}
		fmt.Fprintf(out, "  %-4s  %s\n", verdict, claim)
		for _, fault := range faults[:min(len(faults), 10)] {
			fmt.Fprintf(out, "          %s\n", fault)
		}
	}
	report(c.checkItems())
	report(c.checkGold(players, b))
	report(c.checkTrades(b))
	report(ranking, misplaced)
	return err
}

func (c census) checkItems() (claim string, faults []string) {
	found := slices.Clone(c.offered)
	for _, g := range c.guilds {
		found = append(found, g.Items...)
	}
	surplus := map[string]int{}
	for id, p := range c.players {
		found = append(found, p.Items...)
		for n := range p.Looted {
			surplus[itemID(id, n)]--
		}
	}
	looted := len(surplus)
	for _, item := range found {
		surplus[item]++
	}
	for _, item := range slices.Sorted(maps.Keys(surplus)) {
		if n := surplus[item]; n < 0 {
			faults = append(faults, fmt.Sprintf("item %s is lost", item))
		} else if n > 0 {
			faults = append(faults, fmt.Sprintf("item %s has %d too many", item, n))
		}
	}
	return fmt.Sprintf("each of %d items exists exactly once (%d are on offer in the mail)", looted, len(c.offered)), faults
}

// checkGold works out each purse from its history, so a purchase that was credited twice or never shows too.
func (c census) checkGold(players int, b *book) (claim string, faults []string) {
	traded := map[string]int{}
	for _, t := range c.trades {
		traded[t.Seller] += price
		traded[t.Buyer] -= price
	}
	total, banked := 0, map[string]int{}
	for n := range players {
		id := playerID(n)
		p := c.players[id]
		has, want := p.Gold+c.owed[id], startGold+p.Looted*lootGold+b.bought[id]+traded[id]-p.Banked
		if has != want {
			faults = append(faults, fmt.Sprintf("%s has %d gold and should have %d", id, has, want))
		}
		total += has
		banked[guildID(n)] += p.Banked
	}
	for n := range guildCount {
		id := guildID(n)
		has := c.guilds[id].Gold
		if has != banked[id] {
			faults = append(faults, fmt.Sprintf("%s has %d gold and should have %d", id, has, banked[id]))
		}
		total += has
	}
	return fmt.Sprintf("%d gold adds up in every purse and bank, with %d purchases paid once", total, b.counts[purchases]), faults
}

func (c census) checkTrades(b *book) (claim string, faults []string) {
	for _, id := range b.trades {
		if _, ok := c.trades[id]; !ok {
			faults = append(faults, fmt.Sprintf("trade %s is missing", id))
		}
	}
	return fmt.Sprintf("each of %d acknowledged trades is there", len(b.trades)), faults
}
