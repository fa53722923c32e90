package main

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	players    = 256 // who trade, log in, send mail or buy at once
	hotWriters = 64
	hotStores  = 4
)

func custodyTrade(ctx context.Context, s *site) (*trial, error) { return trading(ctx, s, usual) }

func tradeOf[T any](sh shape[T]) setup {
	return func(ctx context.Context, s *site) (*trial, error) { return trading(ctx, s, sh) }
}

func trading[T any](ctx context.Context, s *site, sh shape[T]) (*trial, error) {
	n := s.scaled(players)
	r, err := heldRealm(ctx, s, sh, 2*n)
	if err != nil {
		return nil, err
	}
	return &trial{workers: n, verify: r.verify, op: func(ctx context.Context, w int) error {
		return r.trade(ctx, 2*w, 2*w+1)
	}}, nil
}

func (r *realm[T]) trade(ctx context.Context, giver, taker int) error {
	err := r.store.Tx(ctx, func(ctx context.Context) error {
		if err := r.edit(ctx, giver, -1); err != nil {
			return err
		}
		return r.edit(ctx, taker, 1)
	})
	return r.note(giver, -1, r.note(taker, 1, err))
}

func lockedTrade(ctx context.Context, s *site) (*trial, error) {
	n := s.scaled(players)
	p, err := openPlain(ctx, s, usual, 2*n, poolSizes(n))
	return p.trial(n, func(ctx context.Context, w int) error { return p.saveMany(ctx, 2*w, []int64{-1, 1}) }), err
}

// The ledger's row travels in the statement that stores the parts, so it costs no round trip.
const (
	tradesTable = `CREATE TABLE trades (id int8 GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
		at timestamptz NOT NULL DEFAULT now(), players text[] NOT NULL, versions int8[] NOT NULL)`
	upsertAndLog = `WITH logged AS (INSERT INTO trades (players, versions) VALUES ($1::text[], $3::int8[])) ` + upsertParts
)

func loggedTrade(ctx context.Context, s *site) (*trial, error) {
	if err := s.exec(ctx, tradesTable); err != nil {
		return nil, err
	}
	n := s.scaled(players)
	p, err := openPlain(ctx, s, usual, 2*n, poolSizes(n))
	return p.trial(n, func(ctx context.Context, w int) error {
		return p.saveManyBy(ctx, upsertAndLog, 2*w, []int64{-1, 1})
	}), err
}

func custodyLogin(ctx context.Context, s *site) (*trial, error) {
	n := s.scaled(players)
	r, err := freeRealm(ctx, s, usual, n)
	if err != nil {
		return nil, err
	}
	return &trial{workers: n, verify: r.verify, op: func(ctx context.Context, i int) (err error) {
		if r.sessions[i], err = r.kind.Claim(ctx, r.ids[i]); err != nil {
			return err
		}
		if err := r.update(ctx, i); err != nil {
			return err
		}
		return r.sessions[i].Release(ctx)
	}}, nil
}

// lockedLogin lets the statement that changes the owner be the one that locks it.
func lockedLogin(ctx context.Context, s *site) (*trial, error) {
	n := s.scaled(players)
	p, err := openPlain(ctx, s, usual, n, poolSizes(n))
	if err != nil {
		return nil, err
	}
	return p.trial(n, func(ctx context.Context, i int) error {
		err := pgx.BeginFunc(ctx, p, func(tx pgx.Tx) (err error) {
			if err = affect(ctx, tx, 1, `UPDATE owners SET owner = 1 WHERE id = $1 AND owner = 0`, p.ids[i]); err == nil {
				p.values[i], err = load[character](ctx, tx, p.ids[i])
			}
			return err
		})
		if err != nil {
			return err
		}
		return p.saveLocked(ctx, i, `UPDATE owners SET owner = 0 WHERE id = $1 AND owner = 1`)
	}), s.exec(ctx, `UPDATE owners SET owner = 0`)
}

func custodyHot(ctx context.Context, s *site) (*trial, error) {
	first, err := freeRealm(ctx, s, shared, 1)
	if err != nil {
		return nil, err
	}
	servers := []*realm[guild]{first}
	for len(servers) < hotStores {
		next, err := first.peer(ctx)
		if err != nil {
			return nil, err
		}
		servers = append(servers, next)
	}
	return &trial{workers: s.scaled(hotWriters), verify: first.verify, op: func(ctx context.Context, w int) error {
		return servers[w%hotStores].editFree(ctx, 0)
	}}, nil
}

// versionedHot keeps its connection while it retries, so that a small pool limits the conflicts.
// The smallest stands for one connection on each server.
func versionedHot(ctx context.Context, s *site) (*trial, error) {
	n := s.scaled(hotWriters)
	p, err := openPlain(ctx, s, shared, 1, poolSizes(n))
	attempt := func(ctx context.Context, c *pgxpool.Conn) error {
		var g guild
		var version int64
		var data []byte
		err := c.QueryRow(ctx, `SELECT version, data FROM parts WHERE id = $1 AND name = $2`, p.ids[0], p.part).Scan(&version, &data)
		if err != nil {
			return err
		}
		if err := json.Unmarshal(data, &g.Vault); err != nil {
			return err
		}
		p.add(&g, 1)
		if data, err = json.Marshal(g.Vault); err != nil {
			return err
		}
		return affect(ctx, c, 1, updatePart, p.ids[0], p.part, version+1, data)
	}
	return p.trial(n, func(ctx context.Context, _ int) error {
		return p.AcquireFunc(ctx, func(c *pgxpool.Conn) error {
			for {
				if err := attempt(ctx, c); !errors.Is(err, errRefused) {
					return p.note(0, 1, err)
				}
			}
		})
	}), err
}

// custodyHandoff passes a session with an unsaved change back and forth.
func custodyHandoff(ctx context.Context, s *site) (*trial, error) {
	holder, err := heldRealm(ctx, s, usual, 1)
	if err != nil {
		return nil, err
	}
	claimant, err := holder.peer(ctx)
	if err != nil {
		return nil, err
	}
	// A p99 needs hundreds of samples, and the servers must fall idle between them.
	return &trial{workers: 1, rest: 2 * time.Millisecond, stretch: 2, verify: holder.verify, op: func(ctx context.Context, _ int) (err error) {
		if err := holder.update(ctx, 0); err != nil {
			return err
		}
		claimant.sessions[0], err = claimant.kind.Claim(ctx, claimant.ids[0])
		holder, claimant = claimant, holder
		return err
	}}, nil
}
