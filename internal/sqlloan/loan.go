// Package sqlloan lends a driver's connection to the game through database/sql, and can always take it back.
//
// database/sql keeps its locks when a Valuer or a Scanner panics or hangs, and while a sql.RawBytes is in use.
// So each loan has a database/sql of its own, which nothing ever waits for.
package sqlloan

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

// Conn is what a loan uses of a connection. It also uses driver.QueryerContext, if that is there.
type Conn interface {
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.NamedValueChecker
}

// Overlap says whether a connection can run a statement while the rows of another are open.
type Overlap bool

const (
	// Interleave is for a connection that can.
	Interleave Overlap = true
	// Buffer reads what is left of open rows into memory first.
	Buffer Overlap = false
)

// Loan is the game's use of a connection. Once it has ended, every call returns sql.ErrTxDone.
type Loan struct {
	engine.Querier
	db      *sql.DB
	tx      *sql.Tx
	conn    Conn
	overlap Overlap

	mu    sync.Mutex // held during each use of conn
	ended bool
	bare  bool               // the game has conn itself, from Bare
	back  sync.Cond          // signals the end of that
	rows  map[*rows]struct{} // that are open on conn
	stmts map[*stmt]struct{}
}

// New lends conn, until End.
func New(conn Conn, overlap Overlap) *Loan {
	l := &Loan{conn: conn, overlap: overlap, rows: map[*rows]struct{}{}, stmts: map[*stmt]struct{}{}}
	l.back.L = &l.mu
	l.db = sql.OpenDB(front{l})
	l.tx, _ = l.db.BeginTx(context.Background(), nil) // front cannot fail
	l.Querier = l.tx
	return l
}

// Use calls fn with the connection to itself, ready for a statement.
func (l *Loan) Use(fn func() error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended {
		return sql.ErrTxDone
	}
	if l.bare {
		return fault.New(fault.TxScope, "postgres.Native has the connection; use the one that it passed to its function")
	}
	if l.overlap == Buffer {
		for r := range l.rows {
			r.buffer()
		}
	}
	return fn()
}

// Bare is Use for a function of the game's, on a loan that buffers. Until fn returns, other statements are refused,
// since fn may be the one that would wait for them.
func (l *Loan) Bare(fn func() error) error {
	if err := l.Use(func() error { l.bare = true; return nil }); err != nil {
		return err
	}
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.bare = false
		l.back.Broadcast()
	}()
	return fn()
}

// End takes the connection back, with no rows or statements open. It waits only for a call that is inside the driver or Bare.
func (l *Loan) End() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.bare {
		l.back.Wait()
	}
	if l.ended {
		return
	}
	l.ended = true
	for r := range l.rows {
		_ = r.detach(sql.ErrTxDone) // the connection shows any failure that matters
	}
	for s := range l.stmts {
		_ = s.base.Close() // it can only repeat the statement's last error
	}
	clear(l.stmts)
	go func() {
		_ = l.tx.Rollback()
		_ = l.db.Close()
	}()
}

// front is the driver, the connection and the transaction that database/sql sees.
type front struct{ loan *Loan }

func (f front) Driver() driver.Driver                        { return f }
func (f front) Open(string) (driver.Conn, error)             { return f, nil }
func (f front) Connect(context.Context) (driver.Conn, error) { return f, nil }
func (f front) Begin() (driver.Tx, error)                    { return f, nil }
func (front) Commit() error                                  { return nil }
func (front) Rollback() error                                { return nil }
func (front) Close() error                                   { return nil }

func (f front) CheckNamedValue(v *driver.NamedValue) error { return f.loan.conn.CheckNamedValue(v) }

func (f front) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	return use(f.loan, func() (driver.Result, error) { return f.loan.conn.ExecContext(ctx, query, args) })
}

func (f front) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	direct, ok := f.loan.conn.(driver.QueryerContext)
	if !ok {
		return nil, driver.ErrSkip
	}
	return f.loan.query(func() (driver.Rows, error) { return direct.QueryContext(ctx, query, args) })
}

func (f front) Prepare(query string) (driver.Stmt, error) {
	return f.PrepareContext(context.Background(), query)
}

func (f front) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	return use(f.loan, func() (driver.Stmt, error) {
		base, err := f.loan.conn.PrepareContext(ctx, query)
		if err != nil {
			return nil, err
		}
		s := &stmt{loan: f.loan, base: base.(baseStmt), inputs: base.NumInput()}
		f.loan.stmts[s] = struct{}{}
		return s, nil
	})
}

func use[V any](l *Loan, fn func() (V, error)) (v V, err error) {
	err = l.Use(func() error {
		v, err = fn()
		return err
	})
	return v, err
}

type baseStmt interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

type stmt struct {
	driver.Stmt // nil: database/sql prefers the methods below to its Exec and Query
	loan        *Loan
	base        baseStmt
	inputs      int
}

func (s *stmt) NumInput() int { return s.inputs }

func (s *stmt) CheckNamedValue(v *driver.NamedValue) error {
	if checker, ok := s.base.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(v)
	}
	return s.loan.conn.CheckNamedValue(v)
}

func (s *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return use(s.loan, func() (driver.Result, error) { return s.base.ExecContext(ctx, args) })
}

func (s *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.loan.query(func() (driver.Rows, error) { return s.base.QueryContext(ctx, args) })
}

func (s *stmt) Close() error {
	s.loan.mu.Lock()
	defer s.loan.mu.Unlock()
	if _, open := s.loan.stmts[s]; !open {
		return nil
	}
	delete(s.loan.stmts, s)
	return s.base.Close()
}
