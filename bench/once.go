package main

import (
	"context"
	"fmt"

	"github.com/custody/custody"
)

// A shop is a realm whose players buy under Once keys.
type shop struct{ *realm[character] }

var errRanAgain = fmt.Errorf("%w: a repeated purchase ran again", errNotStored)

// purchase makes or repeats the nth purchase of player i, whose result is n.
func (s shop) purchase(ctx context.Context, i int, n int64, fn func(context.Context) error) error {
	result, err := custody.Once(ctx, s.store, fmt.Sprint(s.ids[i], "/", n), gift, func(ctx context.Context) (int64, error) {
		return n, fn(ctx)
	})
	if err != nil {
		return err
	}
	return expect("as the result", result, n)
}

func (s shop) buy(ctx context.Context, i int) error {
	return s.note(i, 1, s.purchase(ctx, i, s.added[i].Load()+1, func(ctx context.Context) error { return s.edit(ctx, i, 1) }))
}

func (s shop) repeat(ctx context.Context, i int, n int64) error {
	return s.purchase(ctx, i, n, func(context.Context) error { return errRanAgain })
}

// verifyKeys repeats every purchase.
func (s shop) verifyKeys(ctx context.Context) error {
	return parallel(ctx, len(s.ids), crowd, func(ctx context.Context, i int) (err error) {
		for n := s.added[i].Load(); n > 0 && err == nil; n-- {
			err = s.repeat(ctx, i, n)
		}
		return err
	})
}

func onceFirst(ctx context.Context, s *site) (*trial, error) {
	r, err := heldRealm(ctx, s, usual, s.scaled(players))
	if err != nil {
		return nil, err
	}
	return &trial{workers: len(r.ids), op: shop{r}.buy, verify: all(r.verify, shop{r}.verifyKeys)}, nil
}

func onceRepeat(ctx context.Context, s *site) (*trial, error) {
	r, err := heldRealm(ctx, s, usual, s.scaled(players))
	if err != nil {
		return nil, err
	}
	n := len(r.ids)
	return &trial{workers: n, verify: r.verify, op: func(ctx context.Context, i int) error {
		return shop{r}.repeat(ctx, i, 1)
	}}, parallel(ctx, n, n, shop{r}.buy)
}
