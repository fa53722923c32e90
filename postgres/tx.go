package postgres

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/sqlloan"
)

// tx is a transaction on one of the game's connections.
type tx struct {
	engine.Querier // loan's
	store          *store
	options        engine.TxOptions
	ctx            context.Context // Begin's
	unwatch        func() bool     // stops ctx from ending the transaction
	driver         *gameConn
	loan           *sqlloan.Loan
	conn           connection // only for use under the loan's lock, or after its end
	socket         net.Conn   // conn's, for any goroutine
	ended          bool       // by Commit or Rollback
	spoiled        bool       // by a statement that would have ended it; guarded like conn

	finish func() // ends the transaction and gives the connection back, once
	lost   error  // set by finish
}

func (s *store) Begin(ctx context.Context, o engine.TxOptions) (engine.Tx, error) {
	if s.closing.Err() != nil {
		return nil, fault.Closed()
	}
	if err := s.line.reclaimer.admit(); err != nil {
		return nil, err
	}
	var conn driver.Conn
	err := contain("tracer or hook", func() (err error) {
		conn, err = s.game.connector.Connect(ctx)
		return err
	})
	if err != nil {
		return nil, failure(ctx, err)
	}
	t := &tx{store: s, options: o, ctx: ctx}
	t.driver, t.finish = &gameConn{conn.(*stdConn), t}, sync.OnceFunc(t.giveBack)
	if t.conn, err = newConnection(ctx, t.driver.Conn()); err != nil {
		_ = t.driver.Conn().Close(ctx) // so that the pool does not offer it again
	} else if err = t.begin(ctx); err != nil {
		t.undo()
	}
	if err != nil {
		t.release()
		if fault.Transient(failure(ctx, err)) {
			s.game.Reset() // its other connections are likely no better
		}
		return nil, failure(ctx, err)
	}
	t.socket = t.conn.PgConn().Conn()
	s.line.reclaimer.enter(t)
	t.loan = sqlloan.New(t.driver, sqlloan.Buffer)
	t.Querier = t.loan.Querier
	t.unwatch = context.AfterFunc(ctx, t.finish)
	return t, nil
}

func (t *tx) begin(ctx context.Context) error {
	o := t.options
	if o.Autocommit {
		if correct := t.conn.corrections.outside; correct != "" {
			if err := t.conn.PgConn().Exec(ctx, correct).Close(); err != nil {
				return err
			}
		}
		switch {
		case !t.conn.notDurable():
			return nil
		case t.conn.pooled:
			return fault.New(fault.Config, "an autocommitted statement would not be durable through this pooler; "+
				"set synchronous_commit to on for the role or the database")
		}
		return t.conn.PgConn().Exec(ctx, "SET synchronous_commit = on").Close()
	}
	isolation, access, unfit := "SERIALIZABLE", "", "transaction_read_only"
	if o.ReadCommitted {
		isolation = "READ COMMITTED"
	}
	if o.ReadOnly {
		access, unfit = "READ ONLY", "in_hot_standby"
	}
	// None of these takes the snapshot.
	results, err := t.conn.PgConn().Exec(ctx, fmt.Sprintf(
		"SHOW %s; BEGIN ISOLATION LEVEL %s %s; SET LOCAL idle_in_transaction_session_timeout = %s; %s",
		unfit, isolation, access, milliseconds(t.store.lease), t.conn.corrections.local)).ReadAll()
	if len(results) > 0 && len(results[0].Rows) > 0 && string(results[0].Rows[0][0]) == "on" {
		return errStandby
	}
	return err
}

// admit refuses a query that would end the transaction, and then everything else in it.
func (t *tx) admit(query string) error {
	t.spoiled = t.spoiled || !t.options.Autocommit && endsTransaction(query)
	return t.intact()
}

// intact fails if the game has tried to end the transaction itself, after which its statements would commit one by one.
func (t *tx) intact() error {
	if t.spoiled || !t.options.Autocommit && !t.conn.IsClosed() && t.conn.PgConn().TxStatus() == 'I' {
		return fault.New(fault.TxScope, "the game's SQL tried to end the transaction; leave COMMIT and ROLLBACK to Custody")
	}
	return nil
}

func (t *tx) giveBack() {
	t.endLoan()
	t.undo()
	if t.store.line.reclaimer.leave(t) {
		_ = t.conn.Close(t.ctx) // pgx may not have noticed, and the pool would offer it again
	}
	t.release()
}

// endLoan takes the connection from the game. A statement has a context of its own, so once Begin's has ended it is cut
// off soon. pgx cancels a statement whose socket fails. An autocommitted one keeps no lock, and is left to finish.
func (t *tx) endLoan() {
	if t.ctx.Err() == nil || t.options.Autocommit {
		t.loan.End()
		return
	}
	cut := make(chan struct{})
	timer := time.AfterFunc(t.store.cutAfter, func() {
		defer close(cut)
		_ = t.socket.SetDeadline(time.Now()) // if it is closed, the statement has ended too
	})
	if t.loan.End(); !timer.Stop() {
		<-cut
		_ = t.conn.Close(t.ctx) // it must not return to the pool with that deadline
	}
}

// release returns the connection to the game's pool. Only a tracer can fail that, and the outcome stands.
func (t *tx) release() { _ = contain("tracer", t.driver.Close) }

// undo undoes whatever is left on the connection.
func (t *tx) undo() {
	var err error
	conn := t.conn
	switch {
	case conn.IsClosed():
		err = pgconn.ErrConnClosed
	case conn.PgConn().TxStatus() != 'I':
		err = conn.undo("ROLLBACK")
	}
	if err == nil && t.options.Autocommit && conn.notDurable() && !conn.pooled {
		_ = conn.undo("RESET synchronous_commit") // the statements have committed all the same
	}
	if undo := conn.corrections.undo; err == nil && t.options.Autocommit && undo != "" {
		_ = conn.undo(undo) // a failure closes the connection
	}
	if err != nil && t.ctx.Err() == nil {
		t.lost = fault.Wrap(fault.Unavailable, err, "the transaction lost its connection")
	}
}

// use calls fn while nothing else can use the connection.
func (t *tx) use(fn func(*gameConn) error) error { return t.useBy(t.loan.Use, fn) }

func (t *tx) useBy(lend func(func() error) error, fn func(*gameConn) error) (err error) {
	if t.ended {
		return fault.Wrap(fault.TxScope, sql.ErrTxDone, "")
	}
	refused := lend(func() error {
		if err = t.intact(); err == nil {
			err = fn(t.driver)
		}
		return nil
	})
	if refused != nil {
		return failure(t.ctx, refused)
	}
	return err
}

func (t *tx) Raw(fn func(driverConn any) error) error {
	if t.ctx.Err() != nil {
		return fault.Context(t.ctx)
	}
	return t.useBy(t.loan.Bare, func(c *gameConn) error { return fn(c.stdConn) })
}

// confirmStale fails if ops seemed stale only because what they expect is newer than the snapshot.
func (t *tx) confirmStale(ctx context.Context, ops []engine.Op) error {
	queries := make([]engine.Query, len(ops))
	for i := range ops {
		queries[i].Key = ops[i].Key
	}
	records, err := t.store.reader().load(ctx, queries)
	if err != nil {
		return err
	}
	for i, r := range records {
		if r.Version != ops[i].Version || r.Token != ops[i].Token {
			return nil
		}
	}
	return staleSnapshot()
}

// failure also notices that the store has been distributed, or a shard split, since it was opened.
func (t *tx) failure(ctx context.Context, err error) error {
	if unsupported(err) {
		return t.store.records.with(ctx, func(connection) error { return err })
	}
	return failure(ctx, err)
}

var beforeCommit = statement{sql: set(true, append([]setting{durable, warnings, utf8}, byIndex...)...)}

func (t *tx) Commit(ctx context.Context, b engine.Batch) (engine.Verdict, error) {
	if t.ended {
		return 0, fault.Wrap(fault.TxScope, sql.ErrTxDone, "")
	}
	defer t.Rollback() //nolint:errcheck // the error of the commit says more
	if t.options.ReadOnly || t.options.Autocommit {
		return 0, fault.New(fault.TxScope, "this transaction cannot commit")
	}
	// From here on Begin's ctx has no effect.
	if !t.unwatch() || t.ctx.Err() != nil {
		return 0, fault.Context(t.ctx)
	}
	t.loan.End()
	var o outcome
	err := t.intact()
	if err == nil {
		err = t.commit(ctx, b, &o)
	}
	_ = t.Rollback() // before any further question, so that the locks are not kept for it
	switch {
	case sqlState(err) == lockNotAvailable:
		return engine.Locked, nil
	case err != nil:
		return 0, t.failure(ctx, err)
	case o.fenced:
		return 0, t.store.whyFenced(ctx, &b)
	case o.clean():
		return engine.Applied, nil
	case t.options.ReadCommitted:
		return engine.Stale, nil
	}
	return engine.Stale, t.confirmStale(ctx, b.Groups[0].Ops)
}

// commit applies b, and commits if nothing is refused.
func (t *tx) commit(ctx context.Context, b engine.Batch, o *outcome) error {
	conn := t.conn
	if conn.PgConn().TxStatus() == 'E' && !conn.IsClosed() {
		return fault.New(fault.Database, swallowed)
	}
	b.Wait = true
	first := []statement{beforeCommit}
	if t.store.layout.sharded() {
		p, err := t.store.lockByBucket(ctx, conn, append(first, onWorkers(conn)...), b, o)
		if err != nil || !o.clean() {
			return err
		}
		if err := conn.send(ctx, append(p.writes(o), twoPhase)...); err != nil {
			return err
		}
		return t.store.remember(p, conn.commit(ctx, commit))
	}
	c := newChange()
	defer c.release()
	if err := conn.send(ctx, c.statements(first, b, o)...); err != nil || !o.clean() {
		return err
	}
	return conn.commit(ctx, commit)
}

func (t *tx) Rollback() error {
	if t.ended {
		return nil
	}
	t.ended = true
	t.unwatch()
	t.finish()
	return t.lost
}
