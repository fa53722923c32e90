package server

import (
	"context"
	"maps"
	"slices"

	"github.com/custody/custody/internal/guard"
	"github.com/custody/custody/internal/txn"
	pb "github.com/custody/custody/proto/custody/v1"
)

// guarded reports whether a transaction says anything of assets, and so must balance.
func guarded(t *pb.Transaction) bool {
	return len(t.Mints)+len(t.Burns) > 0 ||
		slices.ContainsFunc(t.Writes, func(w *pb.Write) bool { return len(w.AssetsBefore)+len(w.AssetsAfter) > 0 }) ||
		slices.ContainsFunc(t.Sends, func(m *pb.Send) bool { return len(m.Assets) > 0 }) ||
		slices.ContainsFunc(t.Takes, func(m *pb.Take) bool { return len(m.Assets) > 0 })
}

func tallyOf(assets map[string]int64) *guard.Tally {
	tally := guard.NewTally()
	for asset, n := range assets {
		tally.Add(asset, n)
	}
	return tally
}

// count tells the guard what a record or a letter held before the transaction, and holds after it.
func count(r *txn.Record, before, after map[string]int64) {
	if len(before)+len(after) > 0 {
		r.CountStored(func() *guard.Tally { return tallyOf(before) })
		r.Holds = tallyOf(after)
	}
}

// Holdings makes a heldMember a txn.Counted.
func (m *heldMember) Holdings() (before, after *guard.Tally) {
	if m.step.write == nil {
		return nil, nil
	}
	return tallyOf(m.step.write.AssetsBefore), tallyOf(m.step.write.AssetsAfter)
}

// declareSupply notes the mints and burns of the transaction in ctx.
func declareSupply(ctx context.Context, t *pb.Transaction) error {
	for i, a := range slices.Concat(t.Mints, t.Burns) {
		if err := txn.Declare(ctx, guard.Amount(a.Asset, a.Amount), a.Reason, i >= len(t.Mints)); err != nil {
			return err
		}
	}
	return nil
}

func holdsAny(assets map[string]int64) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(assets)), func(n int64) bool { return n != 0 })
}
