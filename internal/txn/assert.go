package txn

import (
	"cmp"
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
	order := make([]int, len(leases))
	for i, l := range leases {
		if order[i] = i; l.Key == "" {
			return nil, fault.New(fault.Invalid, "lease %d is the zero Lease", i)
		}
	}
	if len(leases) == 0 {
		return nil, nil
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(leases[a].Key, leases[b].Key) })
	keys, places := make([]record.Key, 0, len(leases)), make([]int, len(leases))
	for _, i := range order {
		if len(keys) == 0 || keys[len(keys)-1] != leases[i].Key {
			keys = append(keys, leases[i].Key)
		}
		places[i] = len(keys) - 1
	}
	if err := t.begin(ctx, true); err != nil {
		return nil, err
	}
	t.watchPin(keys[0]) // before the engine's own limit on statements starts
	heads, err := t.runner.core.Lock(ctx, t.db, keys, engine.Pin)
	if err != nil {
		t.failed = err
		return nil, err
	}
	verdicts := make([]error, len(leases))
	for i, l := range leases {
		verdicts[i] = l.Check(heads[places[i]], allowUnclaimed)
	}
	return verdicts, nil
}
