package custody

import (
	"context"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/observe"
	"github.com/custody/custody/internal/txn"
)

// TxOption changes how Tx, Read or Write runs.
type TxOption func(*txOptions)

type txOptions struct {
	txn.Options
	autocommit bool
}

// Name sets the operation's name in statistics, logs and spans. The default is the calling function's.
func Name(name string) TxOption { return func(o *txOptions) { o.Name = name } }

// ReadCommitted runs the game's SQL at READ COMMITTED, not SERIALIZABLE. Records, sessions and letters keep their
// guarantees. Only the outermost call decides, and SQLite is always serializable.
func ReadCommitted() TxOption { return func(o *txOptions) { o.ReadCommitted = true } }

// Autocommit makes a Write run its one statement outside any transaction, which saves round trips. The statement is
// committed when it returns, whatever the function does next. There is no receipt: if its reply is lost, Write returns
// ErrOutcomeUnknown and does not run it again.
func Autocommit() TxOption { return func(o *txOptions) { o.autocommit = true } }

// transact runs the body of an exported method, which must call it directly, under the name of that method's caller.
func (s *Store) transact(ctx context.Context, method string, options []TxOption, body func(context.Context, txOptions) error) error {
	var o txOptions
	for _, option := range options {
		option(&o)
	}
	if o.autocommit && method != "Write" {
		return fault.During(fault.New(fault.Invalid, "Autocommit is an option of Write only"), method, "", "")
	}
	if o.Name == "" {
		o.Name = observe.Caller(2)
	}
	err := s.observer.Op(o.Name).Run(ctx, func(ctx context.Context) error { return body(ctx, o) })
	return fault.During(err, method, "", "")
}

// Tx runs fn as one serializable transaction over the sessions, records, letters and SQL that it reaches through its
// context. If fn returns an error or panics, nothing changes. Sessions are saved whole, and show the change only after
// the commit.
//
// fn runs again after a transient fault, after a conflict over something that it read, when it must take busy sessions
// in another order, and sometimes when an autosave overtakes it.
// It should have no side effects, and should return the errors that it gets.
//
// A Tx whose code keeps a session or an asserted lease for Options.Lease and MaxWait together loses it, and returns ErrTimeout.
//
// Inside another Tx it is a savepoint: its failure undoes only itself. A pointer from Edit stays good across that,
// but a pointer or slice taken from within the value may not.
func (s *Store) Tx(ctx context.Context, fn func(ctx context.Context) error, options ...TxOption) error {
	return s.transact(ctx, "Tx", options, func(ctx context.Context, o txOptions) error {
		return s.runner.Run(ctx, o.Options, fn)
	})
}
