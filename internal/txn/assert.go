package txn

import (
	"context"
	"slices"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/record"
)

// Assert locks the heads of leases until the transaction ends, and then returns, for each, nil if it is current.
func (t *Tx) Assert(ctx context.Context, leases []lease.Lease, allowUnclaimed bool) ([]error, error) {
	if len(leases) > record.MaxLeases {
		return nil, fault.New(fault.Invalid, "%d leases are more than the limit of %d", len(leases), record.MaxLeases)
	}
	keys := make([]record.Key, len(leases))
	for i, l := range leases {
		if keys[i] = l.Key; l.Key == "" {
			return nil, fault.New(fault.Invalid, "lease %d is the zero Lease", i)
		}
	}
	if len(keys) == 0 {
		return nil, nil
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)
	if err := t.begin(ctx, true); err != nil {
		return nil, err
	}
	heads, err := t.runner.core.Lock(ctx, t.db, keys, engine.Pin)
	if err != nil {
		t.failed = err
		return nil, err
	}
	verdicts := make([]error, len(leases))
	for i, l := range leases {
		at, _ := slices.BinarySearch(keys, l.Key)
		verdicts[i] = l.Check(heads[at], allowUnclaimed)
	}
	return verdicts, nil
}
