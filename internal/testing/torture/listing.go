package torture

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/custody/custody"
	pb "github.com/custody/custody/proto/custody/v1"
)

// The roster is a kind and a mailbox apart from the economy. Some of its records and letters stay throughout, and every
// listing must yield those. Others sort before them and keep being deleted, which leaves holes in pages.
const (
	rosterKind    = "roster"
	rosterMailbox = "notes"
	rosterStays   = 80 // more than a first page
	rosterGoes    = 300
	remotePage    = 32
	passerBy      = "a passer-by"
	churnInterval = 20 * time.Millisecond
)

// rosterItem is a record or a letter. Those that stay are numbered from 1 in key order, and the others are 0.
type rosterItem struct{ Number int }

// rosterOwner is the record whose mailbox is listed in a round.
func rosterOwner(round int) string { return fmt.Sprint("round ", round) }

// checkRoster requires that a listing has each item that stays, once and in order.
func checkRoster(items []rosterItem) error {
	items = slices.DeleteFunc(items, func(item rosterItem) bool { return item.Number == 0 })
	for i, item := range items {
		if item.Number != i+1 {
			return fmt.Errorf("the listing has item %d in place of item %d", item.Number, i+1)
		}
	}
	if len(items) != rosterStays {
		return fmt.Errorf("the listing has %d of the %d items that existed throughout", len(items), rosterStays)
	}
	return nil
}

func (c *client) listRecords(name string, _ *held) { c.list(name, c.driver.rosterRecords) }

func (c *client) listLetters(name string, _ *held) {
	c.list(name, func(ctx context.Context) ([]rosterItem, error) {
		return c.driver.rosterLetters(ctx, rosterOwner(c.Round))
	})
}

func (c *client) list(name string, read func(context.Context) ([]rosterItem, error)) {
	_ = c.do(name, func(ctx context.Context, _ *entry) error {
		items, err := read(ctx)
		if err != nil {
			return err
		}
		return checkRoster(items)
	})
}

// fillRoster prepares a round, and returns the letters that may be taken in it, oldest first.
func (l *local) fillRoster(ctx context.Context, round int) (goes []string, err error) {
	err = l.store.Tx(ctx, func(ctx context.Context) error {
		owner := rosterOwner(round)
		_, err := l.roster.Create(ctx, owner, rosterItem{})
		goes = make([]string, rosterGoes)
		for i := 0; err == nil && i < rosterGoes; i++ {
			goes[i], err = l.notes.Send(ctx, owner, rosterItem{})
		}
		for n := 1; err == nil && n <= rosterStays; n++ {
			if _, err = l.notes.Send(ctx, owner, rosterItem{n}); err == nil && round == 1 {
				_, err = l.roster.Create(ctx, fmt.Sprintf("stays %03d", n), rosterItem{n})
			}
		}
		return err
	})
	return goes, err
}

// keepChurning takes letters, and creates and deletes a record. A step that a fault refuses only makes no hole.
func (l *local) keepChurning(ctx context.Context, round int, goes []string) {
	for i := 0; sleep(ctx, churnInterval); i++ {
		_ = l.store.Tx(ctx, func(ctx context.Context) error {
			if i < len(goes) {
				if _, err := l.notes.Take(ctx, rosterOwner(round), goes[i]); err != nil {
					return err
				}
			}
			r, err := l.roster.Get(ctx, passerBy)
			if err == nil {
				return l.roster.Delete(ctx, r)
			}
			_, err = l.roster.Create(ctx, passerBy, rosterItem{})
			return err
		})
	}
}

func (l *local) rosterRecords(ctx context.Context) (items []rosterItem, err error) {
	for r, err := range l.roster.List(ctx, custody.ListOptions{}) {
		if err != nil {
			return nil, err
		}
		items = append(items, r.Value)
	}
	return items, nil
}

func (l *local) rosterLetters(ctx context.Context, owner string) (items []rosterItem, err error) {
	for letter, err := range l.notes.List(ctx, owner) {
		if err != nil {
			return nil, err
		}
		items = append(items, letter.Value)
	}
	return items, nil
}

func (d *remote) rosterRecords(ctx context.Context) (items []rosterItem, err error) {
	for request := (&pb.ListRequest{Kind: rosterKind, Limit: remotePage}); ; {
		page, err := repeat(ctx, d, api.List, request)
		if err != nil {
			return nil, err
		}
		for _, r := range page.Records {
			n, err := strconv.Atoi(r.Parts["Number"])
			if err != nil {
				return nil, err
			}
			items = append(items, rosterItem{n})
		}
		if request.After = page.Next; page.Next == "" {
			return items, nil
		}
	}
}

func (d *remote) rosterLetters(ctx context.Context, owner string) (items []rosterItem, err error) {
	for request := (&pb.ListMailRequest{Kind: rosterKind, Id: owner, Mailbox: rosterMailbox}); ; {
		page, err := repeat(ctx, d, api.ListMail, request)
		if err != nil {
			return nil, err
		}
		for _, letter := range page.Letters {
			var item rosterItem
			if err := json.Unmarshal([]byte(letter.Value), &item); err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		if request.After = page.Next; page.Next == "" {
			return items, nil
		}
	}
}
