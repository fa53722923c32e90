package postgres

import (
	"context"
	"database/sql/driver"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

// gamePool holds the connections that run the game's SQL.
type gamePool struct {
	*pgxpool.Pool
	connector driver.Connector
	borrowed  bool
}

func newGamePool(src source, config *pgxpool.Config, pooled bool) (*gamePool, error) {
	g := &gamePool{Pool: src.pool, borrowed: src.borrowed}
	if !src.borrowed {
		config = config.Copy()
		adaptConfig(config.ConnConfig)
		if config.PingTimeout == 0 {
			config.PingTimeout = connectTimeout
		}
		if pooled && config.ConnConfig.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
			config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
		}
		var err error
		if g.Pool, err = pgxpool.NewWithConfig(context.Background(), config); err != nil {
			return nil, fault.Wrap(fault.Config, err, "")
		}
	}
	g.connector = stdlib.GetPoolConnector(g.Pool)
	return g, nil
}

func (g *gamePool) close() {
	if !g.borrowed {
		g.Close()
	}
}

func (s *store) Pool() engine.PoolStats {
	stat := s.game.Stat()
	return engine.PoolStats{
		Size: int(stat.MaxConns()), Open: int(stat.TotalConns()), InUse: int(stat.AcquiredConns()),
		Waits: stat.EmptyAcquireCount(), Waited: stat.EmptyAcquireWaitTime(),
	}
}

type stdConn = stdlib.Conn

// gameConn is pgx's database/sql connection, as one tx lends it to the game.
type gameConn struct {
	*stdConn
	tx *tx
}

func (c *gameConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if err := c.tx.admit(query); err != nil {
		return nil, err
	}
	return c.stdConn.ExecContext(ctx, query, args)
}

func (c *gameConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if err := c.tx.admit(query); err != nil {
		return nil, err
	}
	return c.stdConn.QueryContext(ctx, query, args)
}

// PrepareContext checks a statement and leaves caching to pgx. A named statement would be left behind on one of a
// pooler's connections.
func (c *gameConn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	description, err := c.Conn().Prepare(ctx, "", query)
	if err != nil {
		return nil, err
	}
	return gameStmt{conn: c, query: query, inputs: len(description.ParamOIDs)}, nil
}

type gameStmt struct {
	driver.Stmt // database/sql prefers the methods below to its Exec and Query
	conn        *gameConn
	query       string
	inputs      int
}

func (s gameStmt) Close() error  { return nil }
func (s gameStmt) NumInput() int { return s.inputs }

func (s gameStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.conn.ExecContext(ctx, s.query, args)
}

func (s gameStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.conn.QueryContext(ctx, s.query, args)
}

// Native calls fn with the pgx connection under q, which Store.Read or Store.Write passed to the caller.
// What fn runs is part of q's transaction. fn must not end that transaction or keep the connection.
// Until fn returns, q, a nested transaction and Assert return ErrTxScope.
func Native(q custody.Querier, fn func(*pgx.Conn) error) error {
	raw, ok := q.(interface{ Raw(func(any) error) error })
	if !ok {
		return fault.New(fault.Invalid, "postgres.Native needs the Querier that Store.Read or Store.Write provides")
	}
	return raw.Raw(func(driverConn any) error {
		c, ok := driverConn.(*stdlib.Conn)
		if !ok {
			return fault.New(fault.Config, "postgres.Native needs a store on PostgreSQL")
		}
		return fn(c.Conn())
	})
}
