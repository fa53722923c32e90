package txn

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/write"
)

// database is the database transaction of an attempt, which begins only when something needs one.
type database struct {
	db         engine.Statements
	writer     *write.Tx // db, if it can commit
	forSQL     bool      // db has the isolation that the game's SQL needs
	sqlUse     sqlUse
	end        func()
	depth      int                       // savepoints open in the attempt
	statements int                       // run by an autocommitted Write
	native     atomic.Int32              // calls of postgres.Native that have not returned
	soleWriter atomic.Pointer[time.Time] // until then, db may keep every other write waiting
}

// SQLFunc is a function of the game's that runs SQL.
type SQLFunc func(context.Context, engine.Querier) error

// Read runs fn in a read-only transaction, or in a savepoint of the one in ctx.
func (r *Runner) Read(ctx context.Context, o Options, fn SQLFunc) error {
	return r.sql(ctx, &plan{Options: o, kind: reading}, fn)
}

// Write runs fn as a transaction, or in a savepoint of the one in ctx.
func (r *Runner) Write(ctx context.Context, o Options, fn SQLFunc) error {
	return r.sql(ctx, &plan{Options: o}, fn)
}

func (r *Runner) sql(ctx context.Context, p *plan, fn SQLFunc) error {
	if scopeOf(ctx) != nil {
		return r.nest(ctx, p.kind, true, func(ctx context.Context, t *Tx) error { return fn(ctx, t.querier(p.kind)) })
	}
	p.usesSQL, p.beginFirst = true, true
	return r.outermost(ctx, p, func(ctx context.Context, t *Tx) error { return fn(ctx, t.querier(p.kind)) })
}

// begin starts the database transaction if there is none. One begun only to lock records is not serializable.
func (t *Tx) begin(ctx context.Context, forSQL bool) error {
	if err := t.outsideNative(); err != nil {
		return err
	}
	t.usesSQL = t.usesSQL || forSQL
	if t.db != nil {
		if forSQL && !t.forSQL {
			t.failed = errRestart
		}
		return t.failed
	}
	if err := t.leaveShared(ctx); err != nil {
		t.failed = err
		return err
	}
	// The transaction lasts as long as the attempt, whichever call begins it, and no longer than the store.
	c := t.runner.core
	life, cancel := context.WithCancel(t.ctx)
	stopOnClose, stopOnCall := context.AfterFunc(t.runner.life, cancel), context.AfterFunc(ctx, cancel)
	defer stopOnCall()
	t.runner.open.Add(1)
	t.end = sync.OnceFunc(func() { stopOnClose(); cancel(); t.runner.open.Add(-1) })
	t.watchdog.onStall(cancel)
	// The game's SQL by itself waits for a connection under its ctx. Nothing may keep a session waiting that long.
	overdue := func() bool { return false }
	if len(t.latches) > 0 || !forSQL {
		limit := time.AfterFunc(c.MaxWait, cancel)
		overdue = func() bool { return !limit.Stop() }
	}
	readCommitted := t.ReadCommitted || !forSQL
	t.noteSoleWriter()
	var err error
	if t.kind != writing {
		o := engine.TxOptions{ReadOnly: t.kind == reading, Autocommit: t.kind == single, ReadCommitted: readCommitted}
		t.db, err = c.BeginSQL(life, o)
	} else if t.writer, err = c.Begin(life, readCommitted); err == nil {
		t.db = t.writer
	}
	t.noteSoleWriter() // its time starts only now
	if overdue() {
		err = fault.New(fault.Unavailable, "no connection was free within %v", c.MaxWait)
	}
	t.forSQL = forSQL || t.ReadCommitted
	for level := 1; err == nil && level <= t.depth; level++ {
		err = t.savepoint(ctx, "SAVEPOINT", level)
	}
	if err != nil && ctx.Err() != nil {
		err = fault.Context(ctx)
	} else if err != nil && t.runner.life.Err() != nil {
		err = fault.Closed()
	}
	if err != nil {
		t.failed = err
	}
	return err
}

// rollback ends the database transaction, if it is open. It returns an error if that had been lost already.
func (t *Tx) rollback() (err error) {
	if t.db != nil {
		err = t.db.Rollback()
	}
	if t.end != nil {
		t.end()
	}
	return err
}

// lose rolls back after cause. It returns cause, unless the real one is that the transaction had been lost.
func (t *Tx) lose(ctx context.Context, cause error) error {
	lost := t.rollback()
	if t.db != nil && t.runner.life.Err() != nil {
		return fault.Closed()
	}
	// An interrupted statement takes its connection with it, and would only be interrupted again.
	if code := fault.CodeOf(cause); lost == nil || ctx.Err() != nil || code == fault.Timeout || code == fault.Canceled {
		return cause
	}
	if e, ok := errors.AsType[*fault.Error](lost); ok {
		return fault.Wrap(e.Code, cause, "%s", cmp.Or(e.Detail, "the transaction was lost"))
	}
	return cause
}

// classify gives a code to an error of the database's, or of ctx's, in err. The function's own errors stay as they are.
func (t *Tx) classify(ctx context.Context, err error) error {
	if err == nil || fault.CodeOf(err) != "" {
		return err
	}
	// The end of ctx takes the transaction with it, and often the connection.
	broken := errors.Is(err, sql.ErrTxDone) || errors.Is(err, sql.ErrConnDone) || errors.Is(err, driver.ErrBadConn)
	if ctx.Err() != nil && (errors.Is(err, ctx.Err()) || broken) {
		ended := fault.Context(ctx)
		if errors.Is(err, ctx.Err()) {
			ended.Err = err
		}
		return ended
	}
	if t.db == nil {
		return err
	}
	classified := t.runner.core.Classify(err)
	switch code := fault.CodeOf(classified); {
	case ctx.Err() != nil && (code == fault.Canceled || code == fault.Timeout):
		return fault.Wrap(fault.Context(ctx).Code, errors.Join(ctx.Err(), err), "")
	case classified != nil:
		return classified
	case errors.Is(err, context.DeadlineExceeded):
		return fault.Wrap(fault.Timeout, err, "")
	case errors.Is(err, context.Canceled):
		return fault.Wrap(fault.Canceled, err, "")
	}
	return err
}
