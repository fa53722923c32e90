package main

import (
	"fmt"
	"strings"
	"sync"
)

// event is something that the bots count.
type event string

const (
	logins       event = "logins"
	loots        event = "loot"
	localTrades  event = "trades"
	mailTrades   event = "by-mail"
	cancels      event = "cancels"
	bankings     event = "bank"
	purchases    event = "bought"
	travels      event = "travels"
	doubleLogins event = "relogs"
	drops        event = "dropped"
)

var columns = []event{logins, loots, localTrades, mailTrades, cancels, bankings, purchases, travels, doubleLogins, drops}

// book is what the zones have acknowledged. It is kept outside the database, which the audit holds to it.
type book struct {
	mu     sync.Mutex
	counts map[event]int
	trades []string
	bought map[string]int // gold by player
}

func newBook() *book { return &book{counts: map[event]int{}, bought: map[string]int{}} }

func (b *book) note(events ...event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range events {
		b.counts[e]++
	}
}

// noteTrade notes a trade, unless its ID is empty.
func (b *book) noteTrade(id string, as event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if id != "" {
		b.counts[as]++
		b.trades = append(b.trades, id)
	}
}

func (b *book) notePurchase(player string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.counts[purchases]++
	b.bought[player] += purchaseGold
}

// header names the columns of totals.
func header() string { return row(func(e event) string { return string(e) }) }

// totals returns the counts so far, as a row of a table.
func (b *book) totals() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return row(func(e event) string { return fmt.Sprint(b.counts[e]) })
}

func row(cell func(event) string) string {
	var line strings.Builder
	for _, e := range columns {
		fmt.Fprintf(&line, " %*s", max(len(e), 5), cell(e))
	}
	return line.String()
}
