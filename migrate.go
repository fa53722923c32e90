package custody

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/shield"
	"github.com/custody/custody/internal/txn"
)

// MigrateResult counts the records that Kind.Migrate found at an older schema number.
type MigrateResult struct {
	Migrated int // stored at the current number
	Held     int // left alone, because a live server holds them
	Failed   int // left alone, because a migration, decoding or Validate failed, panicked or hung, or a unique value was taken
}

// Migrate stores every record of the kind at the current schema number. It is safe beside live servers, and never asks
// one to hand over, so run it in a goroutine and again until Held is 0. Servers with fewer migrations can no longer
// load what it has stored. A failed record does not stop the others; the error names the first few.
// It works only outside a Tx.
func (k *Kind[T]) Migrate(ctx context.Context) (MigrateResult, error) {
	const atOnce, named = 64, 10
	var (
		mu       sync.Mutex
		result   MigrateResult
		failures []error
	)
	if err := txn.Outside(ctx); err != nil {
		return result, fault.During(err, "Migrate", k.name, "")
	}
	if err := k.store.core.AwaitStandbys(ctx); err != nil { // an earlier run's last writes may be in doubt
		return result, fault.During(err, "Migrate", k.name, "")
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for r, err := range k.store.core.Scan(ctx, engine.Range{Prefix: record.NewKey(k.name, "")}) {
		if err == nil && r.Schema >= k.schema.Number() {
			continue
		}
		group.Go(func() error {
			migrated := false
			if err == nil {
				migrated, err = k.migrate(ctx, r.Key)
			}
			err = fault.During(record.About(err, r.Key), "Migrate", k.name, "")
			mu.Lock()
			defer mu.Unlock()
			switch code := fault.CodeOf(err); {
			case code == fault.Held:
				result.Held++
			case code == fault.Schema || code == fault.Invalid || code == fault.Exists:
				if result.Failed++; result.Failed <= named {
					failures = append(failures, err)
				}
			case err != nil:
				return err
			case migrated:
				result.Migrated++
			}
			return nil
		})
	}
	err := group.Wait()
	return result, errors.Join(append(failures, err)...)
}

func (k *Kind[T]) migrate(ctx context.Context, key record.Key) (migrated bool, err error) {
	err = k.store.runner.Do(ctx, "Migrate", func(t *txn.Tx) error {
		r, err := t.Record(ctx, key, txn.Write)
		if migrated = err == nil && r.Exists() && r.Schema < k.schema.Number(); !migrated {
			return err
		}
		upgrade, err := k.upgrade(ctx, r.Schema, r.Parts)
		if err == nil {
			r.Write(k.schema.Number(), upgrade)
			k.declaration.After(t)
		}
		return err
	})
	return migrated, err
}

// upgrade returns what the migrations change in a record. The game cannot recover on Migrate's goroutines, so it runs apart.
func (k *Kind[T]) upgrade(ctx context.Context, number int32, parts []record.Part) ([]record.Part, error) {
	var changes []record.Part
	var refusal error
	err := shield.Run(ctx, k.store.core.StallLimit(), func() {
		doc, upgrade, err := k.schema.Decode(number, parts)
		if err == nil {
			err = k.schema.Validate(doc.Value)
		}
		changes, refusal = upgrade, err
	})
	switch {
	case err == nil:
		return changes, refusal
	case ctx.Err() != nil:
		return nil, fault.Context(ctx)
	}
	return nil, fault.Wrap(fault.Schema, err, "a migration, an unmarshaler or Validate failed")
}
