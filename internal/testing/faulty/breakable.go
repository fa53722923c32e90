package faulty

import (
	"context"
	"database/sql"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

// breakableTx is a database transaction that a cut breaks for good, as it would break its connection.
type breakableTx struct {
	engine.Tx
	up      context.Context
	release func()
	ended   bool
}

// beginBreakable begins a transaction that is cut when up ends.
func beginBreakable(ctx, up context.Context, e engine.Engine, o engine.TxOptions) (engine.Tx, error) {
	if up.Err() != nil {
		return nil, CutOff()
	}
	// Ending the context frees the transaction's locks even while the game's function is stalled.
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(up, cancel)
	t := &breakableTx{up: up, release: func() { stop(); cancel() }}
	var err error
	if t.Tx, err = e.Begin(ctx, o); err != nil {
		t.release()
		return nil, t.explain(err)
	}
	return t, nil
}

// explain blames a failure on the cut, if there has been one.
func (t *breakableTx) explain(err error) error {
	if err != nil && t.up.Err() != nil {
		return CutOff()
	}
	return err
}

// live returns the transaction for a statement, which after a cut finds it rolled back.
func (t *breakableTx) live() engine.Tx {
	if t.up.Err() != nil {
		_ = t.Tx.Rollback()
	}
	return t.Tx
}

func (t *breakableTx) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	result, err := t.live().ExecContext(ctx, query, args...)
	return result, t.explain(err)
}

func (t *breakableTx) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	rows, err := t.live().QueryContext(ctx, query, args...)
	return rows, t.explain(err)
}

func (t *breakableTx) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	return t.live().QueryRowContext(ctx, query, args...)
}

func (t *breakableTx) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	stmt, err := t.live().PrepareContext(ctx, query)
	return stmt, t.explain(err)
}

func (t *breakableTx) Raw(fn func(driverConn any) error) error {
	if t.up.Err() != nil {
		return CutOff()
	}
	return t.Tx.Raw(fn)
}

func (t *breakableTx) Lock(ctx context.Context, keys []record.Key, l engine.Lock) ([]record.Head, error) {
	if t.up.Err() != nil {
		return nil, CutOff()
	}
	heads, err := t.Tx.Lock(ctx, keys, l)
	return heads, t.explain(err)
}

func (t *breakableTx) Commit(ctx context.Context, b engine.Batch) (engine.Verdict, error) {
	if t.up.Err() != nil {
		return 0, CutOff()
	}
	return t.Tx.Commit(ctx, b)
}

func (t *breakableTx) Rollback() error {
	if t.ended {
		return nil
	}
	t.ended = true
	defer t.release()
	if err := t.Tx.Rollback(); t.up.Err() == nil {
		return err
	}
	return CutOff()
}
