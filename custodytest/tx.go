package custodytest

import (
	"context"
	"database/sql"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

// tx is a database transaction that a cut breaks for good, as it would break its connection.
type tx struct {
	engine.Tx
	link    *link
	up      context.Context
	release func()
	ended   bool
}

func (l *link) Begin(ctx context.Context, o engine.TxOptions) (engine.Tx, error) {
	up := l.connection()
	if up.Err() != nil {
		return nil, errCutOff()
	}
	// Ending the context frees the transaction's locks even while the game's function is stalled.
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(up, cancel)
	t := &tx{link: l, up: up, release: func() { stop(); cancel() }}
	var err error
	if t.Tx, err = l.Engine.Begin(ctx, o); err != nil {
		t.release()
		return nil, t.explain(err)
	}
	return t, nil
}

// explain blames a failure on the cut, if there has been one.
func (t *tx) explain(err error) error {
	if err != nil && t.up.Err() != nil {
		return errCutOff()
	}
	return err
}

// live returns the transaction for a statement, which after a cut finds it rolled back.
func (t *tx) live() engine.Tx {
	if t.up.Err() != nil {
		_ = t.Tx.Rollback()
	}
	return t.Tx
}

func (t *tx) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	result, err := t.live().ExecContext(ctx, query, args...)
	return result, t.explain(err)
}

func (t *tx) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	rows, err := t.live().QueryContext(ctx, query, args...)
	return rows, t.explain(err)
}

func (t *tx) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	return t.live().QueryRowContext(ctx, query, args...)
}

func (t *tx) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	stmt, err := t.live().PrepareContext(ctx, query)
	return stmt, t.explain(err)
}

func (t *tx) Raw(fn func(driverConn any) error) error {
	if t.up.Err() != nil {
		return errCutOff()
	}
	return t.Tx.Raw(fn)
}

func (t *tx) Lock(ctx context.Context, keys []record.Key, l engine.Lock) ([]record.Head, error) {
	if t.up.Err() != nil {
		return nil, errCutOff()
	}
	heads, err := t.Tx.Lock(ctx, keys, l)
	return heads, t.explain(err)
}

func (t *tx) Commit(ctx context.Context, b engine.Batch) (engine.Verdict, error) {
	defer t.Rollback() //nolint:errcheck // the commit's error says more
	return ask(t.link, func() (engine.Verdict, error) {
		if t.up.Err() != nil {
			return 0, errCutOff()
		}
		verdict, err := t.Tx.Commit(ctx, b)
		if err == nil && verdict == engine.Applied {
			err = t.link.reply()
		}
		return verdict, err
	})
}

func (t *tx) Rollback() error {
	if t.ended {
		return nil
	}
	t.ended = true
	defer t.release()
	if err := t.Tx.Rollback(); t.up.Err() == nil {
		return err
	}
	return errCutOff()
}
