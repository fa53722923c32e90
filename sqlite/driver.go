package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"

	"github.com/ncruces/go-sqlite3"
	sqlitedriver "github.com/ncruces/go-sqlite3/driver"

	"github.com/custody/custody/internal/fault"
)

// connector opens the connections on which the game's SQL runs.
type connector struct {
	at     location
	writer *writer // nil for read-only connections
}

func (connector) Driver() driver.Driver { return &sqlitedriver.SQLite{} }

func (n connector) Connect(ctx context.Context) (driver.Conn, error) {
	mode := readWrite
	if n.writer == nil {
		mode = readOnly + "&_pragma=query_only(1)"
	}
	// With this time format the driver does not take strings for times.
	base, err := (&sqlitedriver.SQLite{}).OpenConnector(n.at.uri(mode) + "&_timefmt=sqlite")
	if err != nil {
		return nil, err
	}
	opened, err := base.Connect(ctx)
	if err != nil {
		return nil, err
	}
	c := &gameConn{baseConn: boundedConn{opened.(baseConn)}, idle: map[string]baseStmt{}}
	c.own = newConn(c.Raw())
	c.own.Limit(sqlite3.LIMIT_LENGTH, maxValueBytes)
	if n.writer == nil {
		return c, nil
	}
	if err := n.writer.configure(c.own); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	c.own.CommitHook(func() bool {
		c.committing = !c.guarded
		return c.committing
	})
	c.own.RollbackHook(func() { c.rolledBack = true })
	return c, nil
}

// baseConn is what gameConn uses of the driver's connection.
type baseConn interface {
	sqlitedriver.Conn
	driver.ExecerContext
	driver.NamedValueChecker
	driver.SessionResetter
	driver.Validator
}

// gameConn runs the game's statements, and keeps them inside the transaction that a tx has begun natively.
type gameConn struct {
	baseConn
	own  *conn
	idle map[string]baseStmt // prepared and not in use, by the game's text
	txState
}

// txState is what a connection knows of its present transaction.
type txState struct {
	life       context.Context // of the tx that has the connection; its cause says why it ended
	guarded    bool            // a transaction should be open, and the game may not commit it
	rolledBack bool
	lost       *fault.Error // why the transaction ended before its time
	committing bool         // the running statement has reached a commit of its own
}

// The bounds on the statements that a connection keeps prepared.
const (
	idleStatements = 128
	idleTextBytes  = 16 << 10
)

func (c *gameConn) Close() error {
	for _, s := range c.idle {
		_ = s.Close() // it can only repeat the statement's last error
	}
	return c.own.close()
}

// IsValid keeps a connection whose rollback failed out of the pool.
func (c *gameConn) IsValid() bool { return c.baseConn.IsValid() && c.own.GetAutocommit() }

// check returns the reason why no more statements may run, if there is one. cause is the last statement's error.
func (c *gameConn) check(cause error) error {
	if c.life.Err() != nil {
		return context.Cause(c.life)
	}
	if c.lost == nil && c.guarded && (c.rolledBack || c.own.GetAutocommit()) {
		// The cause stays out of the chain, so that later statements do not seem to violate a constraint.
		switch {
		case cause == nil || errors.Is(cause, sqlite3.CONSTRAINT_COMMITHOOK):
			c.lost = fault.New(fault.Database, "the transaction was rolled back, because a statement tried to end it")
		case errors.Is(cause, sqlite3.FULL) || errors.Is(cause, sqlite3.IOERR):
			c.lost = fault.New(fault.Unavailable, "SQLite rolled the transaction back: %v", cause)
		default:
			c.lost = fault.New(fault.Database, "SQLite rolled the transaction back: %v", cause)
		}
	}
	if c.lost != nil {
		return c.lost
	}
	return nil
}

// after notes what a statement did to the transaction, and returns the statement's error.
func (c *gameConn) after(ctx context.Context, err error) error {
	c.own.failed(err)
	ended, committing := c.check(err), c.committing
	c.committing = false
	switch {
	case err == nil && c.guarded, errors.Is(err, sqlite3.CONSTRAINT_COMMITHOOK):
		return ended
	case committing && (errors.Is(err, sqlite3.IOERR) || errors.Is(err, sqlite3.INTERRUPT)):
		return fault.New(fault.OutcomeUnknown, "the statement failed as it committed: %v", err)
	case errors.Is(err, sqlite3.INTERRUPT) && ctx.Err() != nil:
		return fmt.Errorf("%w: %w", err, ctx.Err())
	case errors.Is(err, sqlite3.INTERRUPT) && ended != nil:
		return ended
	}
	return err
}

// interrupt ends with a statement's context or with its transaction. SQLite only ever polls Err.
type interrupt struct {
	context.Context
	life context.Context
}

func (i *interrupt) Err() error {
	if err := i.life.Err(); err != nil {
		return err
	}
	return i.Context.Err()
}

// ExecContext runs a script of any number of statements without arguments.
func (c *gameConn) ExecContext(ctx context.Context, sql string, args []driver.NamedValue) (driver.Result, error) {
	if len(args) > 0 || strings.ContainsAny(sql, "$?:@") && parse(sql).placeholders {
		return nil, driver.ErrSkip
	}
	if err := c.check(nil); err != nil {
		return nil, err
	}
	result, err := c.baseConn.ExecContext(&interrupt{ctx, c.life}, sql, nil)
	return result, c.after(ctx, err)
}

func (c *gameConn) PrepareContext(ctx context.Context, sql string) (driver.Stmt, error) {
	if err := c.check(nil); err != nil {
		return nil, err
	}
	if s, ok := c.idle[sql]; ok {
		delete(c.idle, sql)
		return &gameStmt{s, c, sql}, nil
	}
	parsed := parse(sql)
	if parsed.blank {
		return nil, fault.New(fault.Invalid, "the query is empty")
	}
	s, err := c.baseConn.PrepareContext(&interrupt{ctx, c.life}, parsed.text)
	if err != nil {
		return nil, c.after(ctx, err)
	}
	return &gameStmt{s.(baseStmt), c, sql}, nil
}

// baseStmt is what gameStmt uses of the driver's statement.
type baseStmt interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
	driver.NamedValueChecker
	BindCount() int
	Columns(dest ...any) error
	ColumnCount() int
	ColumnDeclType(col int) string
	ReadOnly() bool
	Reset() error
}

type gameStmt struct {
	baseStmt
	conn *gameConn
	sql  string
}

// NumInput has database/sql refuse a missing argument, which SQLite would take for NULL.
func (s *gameStmt) NumInput() int { return s.BindCount() }

func (s *gameStmt) Close() error {
	idle := s.conn.idle
	if _, twin := idle[s.sql]; twin || len(s.sql) > idleTextBytes || s.Reset() != nil {
		return s.baseStmt.Close()
	}
	for sql, evicted := range idle {
		if len(idle) < idleStatements {
			break
		}
		delete(idle, sql)
		_ = evicted.Close() // it was reset without error
	}
	idle[s.sql] = s.baseStmt
	return nil
}

func (s *gameStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	if err := s.ready(args); err != nil {
		return nil, err
	}
	result, err := s.baseStmt.ExecContext(&interrupt{ctx, s.conn.life}, args)
	return result, s.conn.after(ctx, err)
}

func (s *gameStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	if err := s.ready(args); err != nil {
		return nil, err
	}
	stop := &interrupt{ctx, s.conn.life}
	rows, err := s.baseStmt.QueryContext(stop, args)
	if err != nil {
		return nil, err
	}
	r := &gameRows{baseRows: rows.(baseRows), stmt: s, ctx: ctx}
	// The first step runs the statement even if nobody reads its rows, and fits its columns to today's schema.
	err = r.fetch()
	if !s.ReadOnly() {
		// That step has made every change. The statement must now run to its end, where it may commit or fail.
		*stop = interrupt{context.Background(), context.Background()}
		for err == nil && !r.done {
			err = r.fetch()
		}
	}
	if err != nil {
		_ = r.Close() // it repeats err
		return nil, err
	}
	return r, nil
}

func (s *gameStmt) ready(args []driver.NamedValue) error {
	if err := s.conn.check(nil); err != nil {
		return err
	}
	return encode(args)
}
