package txn

import (
	"context"
	"database/sql"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

// querier is what the game's functions get. It has no method that begins or ends a transaction,
// so that an ORM cannot find one.
type querier struct {
	engine.Querier
	tx *Tx
}

// Raw is for postgres.Native.
func (q querier) Raw(fn func(driverConn any) error) error {
	q.tx.native.Add(1)
	defer q.tx.native.Add(-1)
	return q.tx.db.Raw(fn)
}

// outsideNative refuses a call that needs the connection while postgres.Native has it. Were the call to fail later,
// its rollback would wait for the function that made it.
func (t *Tx) outsideNative() error {
	if t.native.Load() > 0 {
		return fault.New(fault.TxScope, "it cannot be called inside postgres.Native")
	}
	return nil
}

// Autocommit lets fn run one statement outside any transaction. It is run again only if it certainly did not commit.
func (r *Runner) Autocommit(ctx context.Context, fn SQLFunc) error {
	return r.sql(ctx, &plan{kind: single}, func(ctx context.Context, q engine.Querier) error {
		return fn(ctx, oneStatement{q.(querier)})
	})
}

// oneStatement refuses each statement after the first, by giving it a context that has ended.
type oneStatement struct{ q querier }

func (o oneStatement) admit(ctx context.Context) context.Context {
	if o.q.tx.statements++; o.q.tx.statements == 1 {
		return ctx
	}
	ended, cancel := context.WithCancel(ctx)
	cancel()
	return ended
}

func (o oneStatement) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	return o.q.ExecContext(o.admit(ctx), query, args...)
}

func (o oneStatement) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return o.q.QueryContext(o.admit(ctx), query, args...)
}

func (o oneStatement) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	return o.q.QueryRowContext(o.admit(ctx), query, args...)
}

func (oneStatement) PrepareContext(context.Context, string) (*sql.Stmt, error) {
	return nil, fault.New(fault.Invalid, "Autocommit runs one statement once, so there is nothing to prepare")
}

// explainSingle returns the result of an autocommitted Write whose function returned err.
func (t *Tx) explainSingle(ctx context.Context, err error) error {
	if t.statements > 1 {
		return fault.New(fault.OutcomeUnknown, "Autocommit allows one statement: the first was sent, and the others were refused")
	}
	// The statement may have changed nothing because of an earlier one, or its own wait may have been cut short.
	if t.statements == 1 {
		if unconfirmed := t.awaitStandby(ctx); unconfirmed != nil {
			return fault.Wrap(fault.OutcomeUnknown, unconfirmed, "the statement was sent and may have committed")
		}
	}
	if err == nil {
		return nil
	}
	refused := t.runner.core.Classify(err) != nil
	err = t.classify(ctx, err)
	if t.statements == 0 {
		return err
	}
	code := fault.CodeOf(err)
	// Once ctx or the store has ended, the rollback no longer tells of a lost connection, and open rows are cut short.
	if t.rollback() != nil || ctx.Err() != nil || t.runner.life.Err() != nil || code == fault.Canceled || code == fault.Timeout {
		return fault.Wrap(fault.OutcomeUnknown, err, "the statement was sent and may have committed")
	}
	if !refused && fault.Transient(err) { // the function's own fault, after its statement
		return fault.Wrap(fault.OutcomeUnknown, err, "the function failed after its statement was sent")
	}
	return err
}
