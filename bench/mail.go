package main

import (
	"context"
	"fmt"

	"github.com/custody/custody"
)

const (
	pagedLetters = 100_000
	takenLetters = 40 // by each player in a round
)

// A post is a realm with a mailbox.
type post struct {
	*realm[character]
	box *custody.Mailbox[item]
}

var gift = newDice(0).item()

func openPost(ctx context.Context, s *site, n int) (p post, err error) {
	if p.realm, err = heldRealm(ctx, s, usual, s.scaled(n)); err != nil {
		return p, err
	}
	p.box, err = custody.NewMailbox[item](p.kind, "gifts")
	return p, err
}

// deliver sends record i a letter for each place in ids, which it fills.
func (p post) deliver(ctx context.Context, i int, ids []string) error {
	return inBatches(ctx, len(ids), 500, 4, func(ctx context.Context, from, to int) error {
		return p.store.Tx(ctx, func(ctx context.Context) (err error) {
			for k := from; k < to && err == nil; k++ {
				ids[k], err = p.box.Send(ctx, p.ids[i], gift)
			}
			return err
		})
	})
}

// expectLetters fails unless exactly n gifts wait for record i.
func (p post) expectLetters(ctx context.Context, i, n int) error {
	found := 0
	for letter, err := range p.box.List(ctx, p.ids[i]) {
		if err != nil {
			return err
		}
		if letter.Value != gift {
			return fmt.Errorf("%w: letter %s differs", errNotStored, letter.ID)
		}
		found++
	}
	return expect("letters", found, n)
}

// mailSend has each player write to the next, who is online.
func mailSend(ctx context.Context, s *site) (*trial, error) {
	p, err := openPost(ctx, s, players)
	if err != nil {
		return nil, err
	}
	n := len(p.ids)
	send := func(ctx context.Context, i int) error {
		return p.note(i, -1, p.store.Tx(ctx, func(ctx context.Context) error {
			if err := p.edit(ctx, i, -1); err != nil {
				return err
			}
			_, err := p.box.Send(ctx, p.ids[(i+1)%n], gift)
			return err
		}))
	}
	return &trial{workers: n, op: send, verify: all(p.verify, func(ctx context.Context) error {
		return parallel(ctx, n, 4, func(ctx context.Context, i int) error {
			return p.expectLetters(ctx, (i+1)%n, int(-p.added[i].Load()))
		})
	})}, nil
}

func mailTake(ctx context.Context, s *site) (*trial, error) {
	p, err := openPost(ctx, s, players)
	if err != nil {
		return nil, err
	}
	n, quota := len(p.ids), s.scaled(takenLetters)
	waiting := make([][]string, n)
	refill := func(ctx context.Context) error {
		return parallel(ctx, n, n, func(ctx context.Context, i int) error {
			waiting[i] = make([]string, quota)
			return p.deliver(ctx, i, waiting[i])
		})
	}
	take := func(ctx context.Context, i int) error {
		letter := waiting[i][0]
		waiting[i] = waiting[i][1:]
		return p.note(i, 1, p.store.Tx(ctx, func(ctx context.Context) error {
			if _, err := p.box.Take(ctx, p.ids[i], letter); err != nil {
				return err
			}
			return p.edit(ctx, i, 1)
		}))
	}
	return &trial{workers: n, quota: quota, prepare: refill, op: take, verify: all(p.verify, func(ctx context.Context) error {
		return parallel(ctx, n, 4, func(ctx context.Context, i int) error { return p.expectLetters(ctx, i, 0) })
	})}, nil
}

// crowdedMailbox returns the work of listing one long mailbox, and that of the players who save meanwhile.
func crowdedMailbox(ctx context.Context, s *site) (paging, saving *trial, err error) {
	p, err := openPost(ctx, s, bystanders)
	if err != nil {
		return nil, nil, err
	}
	n := s.scaled(pagedLetters)
	paging = &trial{workers: 1, units: n, quota: 1, noWAL: true, verify: p.verify, op: func(ctx context.Context, _ int) error {
		return p.expectLetters(ctx, 0, n)
	}}
	return paging, p.saving(), p.deliver(ctx, 0, make([]string, n))
}

func mailPage(ctx context.Context, s *site) (*trial, error) {
	paging, saving, err := crowdedMailbox(ctx, s)
	if err != nil {
		return nil, err
	}
	paging.beside = saving.loop
	return paging, nil
}

func savesBesidePaging(ctx context.Context, s *site) (*trial, error) {
	paging, saving, err := crowdedMailbox(ctx, s)
	if err != nil {
		return nil, err
	}
	saving.beside = paging.loop
	return saving, nil
}
