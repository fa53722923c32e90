package recipes_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/custody/custody"
)

// Erase removes a hero for good, with its history. Refuse the account's logins before calling it.
func (g *Game) Erase(ctx context.Context, account string) error {
	if err := g.retire(ctx, account); err != nil {
		return err
	}
	return g.heroes.Erase(ctx, account)
}

// retire deletes a hero, frees the name and empties the mailboxes.
func (g *Game) retire(ctx context.Context, account string) error {
	s, err := g.heroes.Claim(ctx, account)
	if errors.Is(err, custody.ErrNotFound) {
		return g.emptyMail(ctx, account)
	}
	if err != nil {
		return err
	}
	for {
		if err = g.emptyMail(ctx, account); err == nil {
			err = g.deleteHero(ctx, s)
		}
		if err == nil {
			return g.emptyMail(ctx, account) // a letter can land at the same moment as the deletion
		}
		if !errors.Is(err, custody.ErrHasMail) {
			return errors.Join(err, s.Release(ctx))
		}
	}
}

func (g *Game) deleteHero(ctx context.Context, s *custody.Session[Hero]) error {
	return g.store.Tx(ctx, func(ctx context.Context) error {
		h, err := s.Edit(ctx)
		if err != nil {
			return err
		}
		name, err := g.names.Get(ctx, nameID(h.Name))
		if err != nil {
			return err
		}
		if err := g.names.Delete(ctx, name); err != nil {
			return err
		}
		if err := custody.BurnAll(ctx, h, "erased"); err != nil {
			return err
		}
		return s.Delete(ctx)
	})
}

// emptyMail returns the offers and destroys the parcels. It fails, after doing what it can, if an offer cannot be read
// or a mailbox is not known here, because such a letter may hold another player's item.
func (g *Game) emptyMail(ctx context.Context, account string) error {
	var failures []error
	for letter, err := range g.offers.List(ctx, account) {
		if err == nil {
			err = g.Cancel(ctx, account, account, letter.ID)
		}
		if !errors.Is(err, custody.ErrNotFound) {
			failures = append(failures, err)
		}
	}
	for letter, err := range g.parcels.List(ctx, account) {
		if err == nil || errors.Is(err, custody.ErrSchema) {
			err = g.store.Tx(ctx, func(ctx context.Context) error { return g.parcels.Discard(ctx, account, letter.ID) })
		}
		if !errors.Is(err, custody.ErrNotFound) {
			failures = append(failures, err)
		}
	}
	mailboxes, err := g.heroes.Mailboxes(ctx, account)
	for _, name := range mailboxes {
		if name != "offers" && name != "parcels" {
			failures = append(failures, fmt.Errorf("letters wait in the mailbox %q, which this build does not know", name))
		}
	}
	return errors.Join(append(failures, err)...)
}

func Example_erasePlayer() {
	ctx := context.Background()
	east, west, cleanUp := twoServers()
	defer cleanUp()
	ada, bob := sure(east.Login(ctx, "account-1", "Ada")), sure(east.Login(ctx, "account-2", "Bob"))
	sure(east.Propose(ctx, bob, "request-1", ada.ID(), "sword", 30))

	orDie(west.Erase(ctx, "account-1"))
	<-ada.Done()
	_, err := east.heroes.Get(ctx, "account-1")
	fmt.Println("gone:", errors.Is(err, custody.ErrNotFound))
	for point := range east.heroes.History(ctx, "account-1") {
		fmt.Println("in history, only the deletion:", point.Deleted)
	}
	orDie(east.Collect(ctx, bob))
	printHero(bob)
	printHero(sure(east.Login(ctx, "account-3", "Ada")))
	// Output:
	// gone: true
	// in history, only the deletion: true
	// Bob has 100 gold and [sword]
	// Ada has 100 gold and [sword]
}
