package custody

import (
	"context"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/txn"
	"github.com/custody/custody/internal/write"
)

// Erase removes a record for good: its value, its history, its index entries, the letters to it in every mailbox, and its
// values in the audit log. That includes earlier records of the same ID. The ID and the version stay, as a tombstone.
//
// It takes the record as Claim does, which ends its session. It works on a deleted record too, and returns ErrNotFound only
// for an ID that was never used. After any other error, call it again. It works only outside a Tx.
func (k *Kind[T]) Erase(ctx context.Context, id string) error {
	return k.on(ctx, k.store.operation(k.name, "Erase"), id, func(ctx context.Context, key record.Key) error {
		if err := txn.Outside(ctx); err != nil {
			return err
		}
		return k.store.core.Erase(ctx, core.Erasure{Key: key, Cause: write.Cause{Name: "Erase"}})
	})
}

// EraseOnce removes a key of Once and its result, and reports whether the key was in use.
// A request repeated after that runs again. It works only outside a Tx.
func (s *Store) EraseOnce(ctx context.Context, key string) (removed bool, err error) {
	n, err := s.eraseOnce(ctx, key, false)
	return n > 0, fault.During(err, "EraseOnce", "key", key)
}

// EraseOncePrefix is EraseOnce for every key that starts with prefix, which must not be empty. It returns how many there were.
func (s *Store) EraseOncePrefix(ctx context.Context, prefix string) (removed int, err error) {
	removed, err = s.eraseOnce(ctx, prefix, true)
	return removed, fault.During(err, "EraseOncePrefix", "key", prefix)
}

func (s *Store) eraseOnce(ctx context.Context, text string, prefix bool) (int, error) {
	if err := txn.Outside(ctx); err != nil {
		return 0, err
	}
	return s.core.EraseOnce(ctx, text, prefix)
}
