package postgres

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

// tx is a transaction on one of the game's connections.
type tx struct {
	engine.Querier // sqlTx, without the methods that would end it
	store          *store
	options        engine.TxOptions
	ctx            context.Context // Begin's
	conn           *sql.Conn
	sqlTx          *sql.Tx
	link           link // only for use under conn's lock
	ended          bool

	finished chan struct{}
	lost     error // set by finish
}

func (s *store) Begin(ctx context.Context, o engine.TxOptions) (engine.Tx, error) {
	if s.closing.Err() != nil {
		return nil, fault.Closed()
	}
	conn, err := s.game.db.Conn(ctx)
	if err != nil {
		return nil, failure(ctx, err)
	}
	t := &tx{store: s, options: o, ctx: ctx, conn: conn, finished: make(chan struct{})}
	err = conn.Raw(func(driverConn any) (err error) {
		c := driverConn.(*gameConn)
		if t.link, err = linkTo(ctx, c.Conn()); err != nil {
			_ = c.Conn().Close(ctx) // so that the pool does not offer it again
			return err
		}
		c.tx = t
		return t.begin(ctx)
	})
	if err == nil {
		t.sqlTx, err = conn.BeginTx(ctx, nil)
	}
	if err != nil {
		_ = conn.Close() // it only rolls back
		return nil, failure(ctx, err)
	}
	t.Querier = t.sqlTx
	return t, nil
}

func (t *tx) begin(ctx context.Context) error {
	o := t.options
	if o.Autocommit {
		switch {
		case !t.link.lax:
			return nil
		case t.link.pooled:
			return fault.New(fault.Config, "an autocommitted statement would not be durable through this pooler; "+
				"set synchronous_commit to on for the role or the database")
		}
		return t.link.PgConn().Exec(ctx, "SET synchronous_commit = on").Close()
	}
	isolation, access := "SERIALIZABLE", "WRITE"
	if o.ReadCommitted {
		isolation = "READ COMMITTED"
	}
	if o.ReadOnly {
		access = "ONLY"
	}
	// Neither statement takes the snapshot.
	return t.link.PgConn().Exec(ctx, fmt.Sprintf(
		"BEGIN ISOLATION LEVEL %s READ %s; SET LOCAL idle_in_transaction_session_timeout = %s",
		isolation, access, milliseconds(t.store.lease))).Close()
}

// intact fails if the game has ended the transaction itself, after which its statements would commit one by one.
func (t *tx) intact() error {
	if !t.options.Autocommit && !t.link.IsClosed() && t.link.PgConn().TxStatus() == 'I' {
		return fault.New(fault.TxScope, "the game's SQL ended the transaction; leave COMMIT and ROLLBACK to Custody")
	}
	return nil
}

// finish undoes whatever is left on the connection. database/sql calls it once, when nothing else uses the
// connection: after Rollback or Commit, or as soon as Begin's ctx ends.
func (t *tx) finish() {
	defer close(t.finished)
	var err error
	l := t.link
	switch {
	case l.IsClosed():
		err = pgconn.ErrConnClosed
	case l.PgConn().TxStatus() != 'I':
		err = l.undo("ROLLBACK")
	}
	if err == nil && t.options.Autocommit && l.lax && !l.pooled {
		_ = l.undo("RESET synchronous_commit") // the statements have committed all the same
	}
	if err != nil && t.ctx.Err() == nil {
		t.lost = fault.Wrap(fault.Unavailable, err, "the transaction lost its connection")
		t.store.game.Reset() // its other connections are likely dead too
	}
}

// use calls fn while nothing else can use the connection.
func (t *tx) use(fn func(*gameConn) error) (err error) {
	if t.ended {
		return fault.Wrap(fault.TxScope, sql.ErrTxDone, "")
	}
	// On a panic or driver.ErrBadConn, Raw closes conn, which would wait for sqlTx for ever.
	rawErr := t.conn.Raw(func(driverConn any) error {
		returned := false
		defer func() {
			if !returned {
				go t.sqlTx.Rollback() //nolint:errcheck // it cannot fail
			}
		}()
		if err = t.intact(); err == nil {
			err = fn(driverConn.(*gameConn))
		}
		returned = true
		return nil
	})
	if rawErr != nil {
		return failure(t.ctx, rawErr)
	}
	return err
}

func (t *tx) Raw(fn func(driverConn any) error) error {
	if t.ctx.Err() != nil {
		return fault.Context(t.ctx)
	}
	return t.use(func(c *gameConn) error { return fn(c.stdConn) })
}

// The game's planner settings are put aside for the one statement.
var (
	forbidSeqScan = statement{sql: set(true,
		setting{"custody.seqscan", "current_setting('enable_seqscan')"}, setting{"enable_seqscan", "'off'"})}
	restoreSeqScan = statement{sql: set(true, setting{"enable_seqscan", "current_setting('custody.seqscan')"})}
)

func (t *tx) Lock(ctx context.Context, keys []engine.Key, lock engine.Lock) ([]engine.Head, error) {
	if t.ctx.Err() != nil {
		return nil, fault.Context(t.ctx)
	}
	// A Write locks FOR UPDATE, which conflicts with KEY SHARE. A Save locks FOR NO KEY UPDATE, which does not.
	strength := "KEY SHARE"
	if lock == engine.Exclusive {
		strength = "UPDATE"
	}
	var list target
	for i, k := range keys {
		list.add(i, k, k.Bucket())
	}
	heads := make([]engine.Head, len(keys))
	err := t.use(func(*gameConn) error {
		if t.link.PgConn().IsBusy() {
			return fault.New(fault.Invalid, "close the rows of an earlier query first")
		}
		return t.link.send(ctx, forbidSeqScan, statement{
			sql: "SELECT w.g, " + headColumns + " FROM " + new(lists).next(nil) +
				", LATERAL (SELECT * FROM custody_heads WHERE key = w.key AND bucket = w.bucket FOR " + strength + ") h",
			args: args(&list.group, &list.key, &list.bucket),
			each: func(r row) { heads[r.int4(0)] = r.head(1) },
		}, restoreSeqScan)
	})
	if err != nil {
		return nil, failure(ctx, err)
	}
	return heads, nil
}

var beforeCommit = statement{sql: set(true, append([]setting{durable}, byIndex...)...)}

func (t *tx) Commit(ctx context.Context, b engine.Batch) (engine.Verdict, error) {
	if t.ended {
		return 0, fault.Wrap(fault.TxScope, sql.ErrTxDone, "")
	}
	defer t.Rollback() //nolint:errcheck // the error of the commit says more
	if t.options.ReadOnly || t.options.Autocommit {
		return 0, fault.New(fault.TxScope, "this transaction cannot commit")
	}
	// This closes the game's rows, and from here on Begin's ctx has no effect.
	if err := t.sqlTx.Commit(); err != nil {
		return 0, failure(t.ctx, err)
	}
	verdict := engine.Applied
	err := t.use(func(*gameConn) (err error) {
		if t.link.PgConn().TxStatus() == 'E' && !t.link.IsClosed() {
			return fault.New(fault.Database, swallowed)
		}
		if verdict, err = t.apply(ctx, b); err != nil || verdict != engine.Applied {
			return err
		}
		return t.link.commit(ctx, commit)
	})
	if sqlState(err) == lockNotAvailable {
		return engine.Locked, nil
	}
	return verdict, failure(ctx, err)
}

func (t *tx) apply(ctx context.Context, b engine.Batch) (engine.Verdict, error) {
	c := newChange()
	defer c.release()
	var o outcome
	b.Wait = true
	if err := t.link.send(ctx, c.statements([]statement{beforeCommit}, b, &o)...); err != nil {
		return 0, err
	}
	if o.fenced {
		return 0, engine.ErrFenced
	}
	if len(o.verdicts) == 0 {
		return engine.Applied, nil
	}
	return o.verdicts[0], nil
}

func (t *tx) Rollback() error {
	if t.ended {
		return nil
	}
	t.ended = true
	// Either may have happened already, when Begin's ctx ended. The work is in finish.
	_ = t.sqlTx.Rollback()
	_ = t.conn.Close()
	<-t.finished
	return t.lost
}
