package main

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"
)

// byIndex gives the baselines the planner settings that Custody gives itself: one cached plan, by index.
const byIndex = "&plan_cache_mode=force_generic_plan&enable_seqscan=off&enable_bitmapscan=off&jit=off"

// A pool is a baseline's connections. pgx prepares each statement once on each of them.
type pool struct {
	*pgxpool.Pool
	url   string
	sizes []int // to choose from
	size  int
	// orm is set, with connections of its own, for a baseline that uses GORM.
	orm     *gorm.DB
	ormPool *sql.DB
}

// poolSizes returns the sizes that are worth trying for so many writers.
func poolSizes(writers int) []int {
	sizes := []int{4, 8, 16, 32, 64, 128}
	for i := range sizes {
		sizes[i] = min(sizes[i], writers)
	}
	return slices.Compact(sizes)
}

func openPool(ctx context.Context, s *site, sizes []int) (*pool, error) {
	p := &pool{url: s.url + byIndex, sizes: sizes}
	if s.pooled {
		p.url = s.url + "&default_query_exec_mode=cache_describe"
	}
	if err := p.resize(ctx, sizes[0]); err != nil {
		return nil, err
	}
	s.onClose(func() error { p.Close(); return nil })
	return p, nil
}

// withGORM opens GORM as its guide to performance advises.
func (p *pool) withGORM(s *site) (err error) {
	p.ormPool = stdlib.OpenDB(*p.Config().ConnConfig)
	s.onClose(p.ormPool.Close)
	p.orm, err = gorm.Open(postgres.New(postgres.Config{Conn: p.ormPool}),
		&gorm.Config{PrepareStmt: true, SkipDefaultTransaction: true, Logger: logger.Discard})
	return err
}

// resize opens every connection at once, so that no round pays for logging in.
func (p *pool) resize(ctx context.Context, size int) error {
	same := size == p.size
	p.size = size
	if p.orm != nil {
		p.ormPool.SetMaxOpenConns(size)
		p.ormPool.SetMaxIdleConns(size)
		return fill(ctx, size, p.ormPool.Conn, func(c *sql.Conn) { _ = c.Close() })
	}
	if same {
		return nil
	}
	next, err := pgxpool.New(ctx, fmt.Sprint(p.url, "&pool_max_conns=", size))
	if err != nil {
		return err
	}
	if p.Pool != nil {
		p.Close()
	}
	p.Pool = next
	return fill(ctx, size, p.Acquire, (*pgxpool.Conn).Release)
}

func fill[C any](ctx context.Context, n int, acquire func(context.Context) (*C, error), release func(*C)) error {
	conns := make([]*C, n)
	err := parallel(ctx, n, 8, func(ctx context.Context, i int) (err error) {
		conns[i], err = acquire(ctx)
		return err
	})
	for _, c := range conns {
		if c != nil {
			release(c)
		}
	}
	return err
}
