package custody

import (
	"context"
	"database/sql"

	"github.com/custody/custody/internal/engine"
)

// Querier runs the game's SQL, with $1 placeholders on every database. It is good until its transaction ends.
// Rows and statements that are still open then are closed.
type Querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
}

// Dialect names the SQL that a database speaks.
type Dialect string

// The dialects.
const (
	PostgreSQL Dialect = "postgres"
	SQLite     Dialect = "sqlite"
)

// Dialect returns the SQL that the store's database speaks, for the statements that differ, such as CREATE TABLE.
func (s *Store) Dialect() Dialect { return Dialect(s.core.Traits.Dialect) }

// Read runs fn in a read-only transaction, which sees one moment and refuses writes. fn runs again after a transient fault.
// Inside a Tx it uses that transaction, and sees what it has written.
func (s *Store) Read(ctx context.Context, fn func(ctx context.Context, q Querier) error, options ...TxOption) error {
	return s.transact(ctx, "Read", options, func(ctx context.Context, o txOptions) error {
		return s.runner.Read(ctx, o.Options, func(ctx context.Context, q engine.Querier) error { return fn(ctx, q) })
	})
}

// Write is a Tx whose function can run SQL: all of it commits or none, and fn runs again after a transient fault.
// Inside a Tx it is a savepoint, commits with that Tx's records, and never runs again on its own.
func (s *Store) Write(ctx context.Context, fn func(ctx context.Context, q Querier) error, options ...TxOption) error {
	return s.transact(ctx, "Write", options, func(ctx context.Context, o txOptions) error {
		run := func(ctx context.Context, q engine.Querier) error { return fn(ctx, q) }
		if o.autocommit {
			return s.runner.Autocommit(ctx, run)
		}
		return s.runner.Write(ctx, o.Options, run)
	})
}
