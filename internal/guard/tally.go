// Package guard checks that a transaction neither makes nor destroys an asset that it has not declared.
package guard

import "sync"

// Tally lists what one value holds. An asset may come any number of times. A nil *Tally is that of a type without
// holdings, and lists nothing.
type Tally struct {
	entries  []entry
	negative bool // some entry is below zero
}

type entry struct {
	asset string
	n     int64
}

var tallies = sync.Pool{New: func() any { return new(Tally) }}

// NewTally returns an empty tally.
func NewTally() *Tally { return tallies.Get().(*Tally) }

// Add lists n of an asset.
func (t *Tally) Add(asset string, n int64) {
	t.entries, t.negative = append(t.entries, entry{asset, n}), t.negative || n < 0
}

// Free lets a later tally use this one's memory.
func (t *Tally) Free() {
	if t != nil {
		clear(t.entries)
		t.entries, t.negative = t.entries[:0], false
		tallies.Put(t)
	}
}

func (t *Tally) list() []entry {
	if t == nil {
		return nil
	}
	return t.entries
}

// lookahead is how many entries a comparison skips to find its place again, after some were added or removed.
const lookahead = 4

// compare calls differs for each entry that is in only one of the lists, and for some that are in both, once for each.
// A trade leaves most of an inventory in its order, so most entries cancel here without being hashed.
func compare(before, after []entry, differs func(e entry, isBefore bool)) {
	for len(before) > 0 && len(after) > 0 {
		if before[0] == after[0] {
			before, after = before[1:], after[1:]
			continue
		}
		gone, added := 1, 1
		for skip := 1; skip <= lookahead; skip++ {
			if skip < len(before) && before[skip] == after[0] {
				gone, added = skip, 0
				break
			}
			if skip < len(after) && after[skip] == before[0] {
				gone, added = 0, skip
				break
			}
		}
		each(before[:gone], true, differs)
		each(after[:added], false, differs)
		before, after = before[gone:], after[added:]
	}
	each(before, true, differs)
	each(after, false, differs)
}

func each(entries []entry, isBefore bool, fn func(entry, bool)) {
	for _, e := range entries {
		fn(e, isBefore)
	}
}
