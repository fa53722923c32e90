package write

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/custody/custody/internal/record"
)

// SaveReceipt returns the key of the receipt that a remote save has once its lease has been broken.
func SaveReceipt(id int64) record.Key {
	return record.NewKey(record.RequestKind, "$save "+strconv.FormatInt(id, 36))
}

// keepLastSaves adds a receipt for each save ID that a takeover removes from a head, since its sender may yet repeat it.
// The steps are in key order, and so is the result.
func keepLastSaves(steps []*Step) []*Step {
	n := len(steps)
	for _, s := range steps[:n] {
		if s.Before.SaveID != 0 && s.takesOver() {
			receipt := Create(SaveReceipt(s.Before.SaveID), 0, nil)
			receipt.After.Token = s.Before.SaveID
			steps = append(steps, &receipt)
		}
	}
	if len(steps) > n {
		slices.SortFunc(steps, func(a, b *Step) int { return cmp.Compare(a.Key, b.Key) })
	}
	return steps
}
