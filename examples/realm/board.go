package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/custody/custody"
)

// board finds players by what they have. The zones never declare its indexes, and keep them up to date all the same.
type board struct {
	richest *custody.Index[Player]
	owners  *custody.Index[Player]
}

func (w *world) board(ctx context.Context) (b board, err error) {
	if b.richest, err = custody.NewIndex(ctx, w.players, "gold", custody.IndexOptions{Paths: []string{"$.Gold"}}); err != nil {
		return b, err
	}
	b.owners, err = custody.NewIndex(ctx, w.players, "items", custody.IndexOptions{Paths: []string{"$.Items[*]"}})
	return b, err
}

// check compares the leaderboard and the owners of items with the census.
func (b board) check(ctx context.Context, c census) (claim string, faults []string, err error) {
	ranked, owned, items, last := 0, 0, 0, 0
	for m, err := range b.richest.Find(ctx, custody.Query{Descending: true}) {
		if err != nil {
			return "", nil, err
		}
		if ranked++; ranked > 1 && m.Value.Gold > last {
			faults = append(faults, fmt.Sprintf("%s is too low on the leaderboard", m.ID))
		}
		last = m.Value.Gold
	}
	for id, p := range c.players {
		for _, item := range p.Items {
			items++
			for e, failure := range b.owners.Entries(ctx, custody.Query{Equal: []any{item}}) {
				if err = cmp.Or(err, failure); e.ID == id {
					owned++
				}
			}
		}
	}
	if ranked != len(c.players) || owned != items {
		faults = append(faults, fmt.Sprintf("the indexes have %d players and %d of their items", ranked, owned))
	}
	return fmt.Sprintf("the leaderboard has all %d players in order, and each of their %d items leads to its owner", len(c.players), items), faults, err
}
