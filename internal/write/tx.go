package write

import (
	"context"

	"github.com/custody/custody/internal/batch"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/index"
	"github.com/custody/custody/internal/record"
)

// Tx is a database transaction that can write. It commits as Request.In.
type Tx struct {
	engine.Statements
	tx            *batch.Tx
	readCommitted bool
	indexes       *index.Set // as they were known before it began
}

// Begin starts a transaction. It is rolled back if ctx ends before its commit.
func (c *Committer) Begin(ctx context.Context, readCommitted bool) (*Tx, error) {
	indexes := c.Indexes()
	tx, err := c.writer.Begin(ctx, readCommitted)
	if err != nil {
		return nil, err
	}
	return &Tx{Statements: tx, tx: tx, readCommitted: readCommitted, indexes: indexes}, nil
}

// Lock locks heads in a transaction, waiting at most MaxWait. After an error, the transaction must be rolled back.
func (c *Committer) Lock(ctx context.Context, tx engine.Statements, keys []record.Key, l engine.Lock) ([]record.Head, error) {
	bounded, cancel := context.WithTimeout(ctx, c.config.MaxWait)
	defer cancel()
	heads, err := tx.Lock(bounded, keys, l)
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		err = fault.New(fault.Busy, "another transaction has kept a record locked for %v", c.config.MaxWait)
	}
	return heads, err
}
