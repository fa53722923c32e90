package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/shield"
)

// contain calls fn, which may run a hook or the tracer of a borrowed pool, and returns a panic as an error.
// On one of Custody's goroutines the panic would end the process, and on the game's it would leave a Tx half open.
func contain(what string, fn func() error) (err error) {
	if panicked := shield.Recover(func() { err = fn() }); panicked != nil {
		return fault.Wrap(fault.Config, panicked, "the pool's %s failed", what)
	}
	return err
}

// containHook returns a hook that does not panic, or nil if there is none.
func containHook[A any](name string, hook func(context.Context, A) error) func(context.Context, A) error {
	if hook == nil {
		return nil
	}
	return func(ctx context.Context, a A) error { return contain(name, func() error { return hook(ctx, a) }) }
}

func containBeforeClose(hook func(*pgx.Conn)) func(*pgx.Conn) {
	if hook == nil {
		return nil
	}
	return func(c *pgx.Conn) { _ = shield.Recover(func() { hook(c) }) } // the connection closes all the same
}

// containOnPgError returns a handler that closes the connection if the given one panics.
func containOnPgError(hook pgconn.PgErrorHandler) pgconn.PgErrorHandler {
	if hook == nil {
		return nil
	}
	return func(c *pgconn.PgConn, e *pgconn.PgError) (keep bool) {
		_ = shield.Recover(func() { keep = hook(c, e) }) // the caller gets e
		return keep
	}
}
