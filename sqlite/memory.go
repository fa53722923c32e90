package sqlite

import (
	"context"
	"database/sql/driver"

	"github.com/custody/custody/internal/fault"
)

var errMemory = fault.New(fault.Invalid,
	"the statement needs more memory than a SQLite connection has (256 MiB, or 32 MiB on a 32-bit system); have it work on less at a time")

// catchMemory, when deferred, turns the panic with which the driver reports that SQLite is out of memory into an error.
// SQLite has returned by then, and its connection is intact.
func catchMemory(err *error) {
	p := recover()
	if cause, ok := p.(error); ok && cause.Error() == "sqlite3: out of memory" { // the driver does not export it
		*err = errMemory
	} else if p != nil {
		panic(p)
	}
}

// boundedConn, boundedStmt and boundedRows apply catchMemory to the driver's calls.
// Resetting or closing a statement repeats its last error, and so the panic.
type (
	boundedConn struct{ baseConn }
	boundedStmt struct{ baseStmt }
	boundedRows struct{ baseRows }
)

func (c boundedConn) ExecContext(ctx context.Context, sql string, args []driver.NamedValue) (_ driver.Result, err error) {
	defer catchMemory(&err)
	return c.baseConn.ExecContext(ctx, sql, args)
}

func (c boundedConn) PrepareContext(ctx context.Context, sql string) (_ driver.Stmt, err error) {
	defer catchMemory(&err)
	s, err := c.baseConn.PrepareContext(ctx, sql)
	if err != nil {
		return nil, err
	}
	return boundedStmt{s.(baseStmt)}, nil
}

func (s boundedStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (_ driver.Result, err error) {
	defer catchMemory(&err)
	return s.baseStmt.ExecContext(ctx, args)
}

func (s boundedStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (_ driver.Rows, err error) {
	defer catchMemory(&err)
	rows, err := s.baseStmt.QueryContext(ctx, args)
	if err != nil {
		return nil, err
	}
	return boundedRows{rows.(baseRows)}, nil
}

func (s boundedStmt) Columns(dest ...any) (err error) {
	defer catchMemory(&err)
	return s.baseStmt.Columns(dest...)
}

func (s boundedStmt) Reset() (err error) {
	defer catchMemory(&err)
	return s.baseStmt.Reset()
}

func (s boundedStmt) Close() (err error) {
	defer catchMemory(&err)
	return s.baseStmt.Close()
}

func (r boundedRows) NextRow() (err error) {
	defer catchMemory(&err)
	return r.baseRows.NextRow()
}

func (r boundedRows) Close() (err error) {
	defer catchMemory(&err)
	return r.baseRows.Close()
}
