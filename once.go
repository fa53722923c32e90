package custody

import (
	"context"
	"time"

	"github.com/custody/custody/internal/codec"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/txn"
)

// Once runs fn as a Tx that commits at most once for key, and stores its result. A repeat, on any server, returns that
// result and changes nothing. If fn fails, nothing is stored. A repeat whose request has other JSON is ErrKeyReused;
// the order of members does not count, and nor do members whose values are zero.
// With synchronous replication, a repeat returns the result only once the standby has it.
//
// The request and the result are stored with types, and with the Types of the kinds made on s so far, except for a union
// that two kinds define differently.
//
// fn may run more than once, as for Tx. A key is like a record's ID, and stays until [Store.PruneOnce] removes it.
func Once[R any](ctx context.Context, s *Store, key string, request any, fn func(ctx context.Context) (R, error), types ...Type) (R, error) {
	var result R
	err := s.transact(ctx, "Once", nil, func(ctx context.Context, o txOptions) error {
		types := s.types.with(types)
		results, err := codec.NewValue[R](types...)
		if err != nil {
			return fault.Wrap(fault.Invalid, err, "the result's type")
		}
		canonical, err := codec.NewRequest(request, types...)
		if err != nil {
			return fault.Wrap(fault.Invalid, err, "the request")
		}
		return s.runner.Run(ctx, o.Options, func(ctx context.Context) error {
			var once txn.Once
			var data []byte
			err := s.runner.Join(ctx, func(t *txn.Tx) (err error) {
				once, data, err = t.Once(ctx, key, canonical)
				return fault.During(err, "", "key", key)
			})
			if err != nil {
				return err
			}
			if data != nil {
				if result, err = results.Decode(data); err != nil {
					return fault.Wrap(fault.Schema, err, "the result stored for key %q does not fit the Go type", key)
				}
				return nil
			}
			if result, err = fn(ctx); err != nil {
				return err
			}
			if data, err = results.Encode(result); err != nil {
				return fault.Wrap(fault.Invalid, err, "the result")
			}
			return s.runner.Join(ctx, func(*txn.Tx) error { return once.Store(data) })
		})
	})
	return valueOr(result, err)
}

// PruneOnce forgets the keys of Once that were used more than age ago, and returns how many. A request repeated after
// that runs again, so choose an age longer than any sender's retries. It works only outside a Tx.
func (s *Store) PruneOnce(ctx context.Context, age time.Duration) (removed int, err error) {
	if err = txn.Outside(ctx); err == nil {
		removed, err = s.core.Prune(ctx, record.OnceKind, age)
	}
	return removed, fault.During(err, "PruneOnce", "", "")
}

// valueOr keeps what a failed attempt computed from reaching the caller.
func valueOr[V any](v V, err error) (V, error) {
	if err != nil {
		var zero V
		return zero, err
	}
	return v, nil
}
