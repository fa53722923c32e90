package main

import (
	"context"
	"sync/atomic"

	"github.com/custody/custody"
)

const (
	callers = 64 // who create or get records at once
	listed  = 1000
)

func creating(s *site, create func(context.Context, string, *character) error, stored func(context.Context) records[character]) *trial {
	templates := newMemory(usual, callers).values
	var made atomic.Int64
	return &trial{
		workers: s.scaled(callers),
		op: func(ctx context.Context, _ int) error {
			i := int(made.Add(1) - 1)
			return create(ctx, id(i), &templates[i%callers])
		},
		verify: func(ctx context.Context) error {
			return audit(stored(ctx), int(made.Load()), func(i int) character { return templates[i%callers] })
		},
	}
}

func custodyCreate(ctx context.Context, s *site) (*trial, error) {
	r, err := freeRealm(ctx, s, usual, 0)
	return creating(s, func(ctx context.Context, id string, c *character) error {
		_, err := r.kind.Create(ctx, id, *c)
		return err
	}, func(ctx context.Context) records[character] { return r.kind.List(ctx, custody.ListOptions{}) }), err
}

func plainCreate(ctx context.Context, s *site) (*trial, error) {
	p, err := openPlain(ctx, s, usual, 0, poolSizes(s.scaled(callers)))
	t := creating(s, func(ctx context.Context, id string, c *character) error { return insert(ctx, p, id, c) },
		func(ctx context.Context) records[character] { return query[character](ctx, p, selectAll) })
	t.pool = p.pool
	return t, err
}

// getting verifies what each reader got last.
func getting(l *ledger[character], get func(ctx context.Context, id string) (character, error)) *trial {
	got := make([]character, len(l.ids))
	return &trial{
		workers: len(got), noWAL: true,
		op: func(ctx context.Context, i int) (err error) {
			got[i], err = get(ctx, l.ids[i])
			return err
		},
		verify: func(context.Context) error { return l.audit(numbered(got)) },
	}
}

func custodyGet(ctx context.Context, s *site) (*trial, error) {
	r, err := freeRealm(ctx, s, usual, s.scaled(callers))
	if err != nil {
		return nil, err
	}
	return getting(r.ledger, func(ctx context.Context, id string) (character, error) {
		record, err := r.kind.Get(ctx, id)
		return record.Value, err
	}), nil
}

func plainGet(ctx context.Context, s *site) (*trial, error) {
	n := s.scaled(callers)
	p, err := openPlain(ctx, s, usual, n, poolSizes(n))
	if err != nil {
		return nil, err
	}
	t := getting(p.ledger, func(ctx context.Context, id string) (character, error) { return load[character](ctx, p, id) })
	t.pool = p.pool
	return t, nil
}

// listing verifies what the last list yielded.
func listing(l *ledger[character], list func(context.Context) records[character]) *trial {
	var got []character
	return &trial{
		workers: 1, units: len(l.ids), noWAL: true,
		op: func(ctx context.Context, _ int) error {
			got = got[:0]
			for r, err := range list(ctx) {
				if err != nil {
					return err
				}
				got = append(got, r.Value)
			}
			return nil
		},
		verify: func(context.Context) error { return l.audit(numbered(got)) },
	}
}

func custodyList(ctx context.Context, s *site) (*trial, error) {
	r, err := freeRealm(ctx, s, usual, s.scaled(listed))
	if err != nil {
		return nil, err
	}
	return listing(r.ledger, func(ctx context.Context) records[character] { return r.kind.List(ctx, custody.ListOptions{}) }), nil
}

func plainList(ctx context.Context, s *site) (*trial, error) {
	p, err := openPlain(ctx, s, usual, s.scaled(listed), []int{1})
	if err != nil {
		return nil, err
	}
	return listing(p.ledger, func(ctx context.Context) records[character] { return query[character](ctx, p, selectAll) }), nil
}
