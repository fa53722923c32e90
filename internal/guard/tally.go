// Package guard checks that a transaction neither makes nor destroys an asset that it has not declared.
package guard

import (
	"iter"
	"strconv"
	"sync"
)

// Tally lists what one value holds. An asset may come any number of times. A nil *Tally is that of a type without
// holdings, and lists nothing.
type Tally struct {
	// The names are copied, so that the game can build each on its stack.
	names    []byte
	entries  []entry
	negative bool // some entry is below zero
}

type entry struct {
	start, end int // of its name
	n          int64
	numbered   bool // n is an ID that ends the name, and the amount is 1
}

var tallies = sync.Pool{New: func() any { return new(Tally) }}

// NewTally returns an empty tally.
func NewTally() *Tally { return tallies.Get().(*Tally) }

// Amount returns a tally of one asset.
func Amount(asset string, n int64) *Tally {
	t := NewTally()
	t.Add(asset, n)
	return t
}

// Add lists n of an asset.
func (t *Tally) Add(asset string, n int64) {
	start := len(t.names)
	t.names = append(t.names, asset...)
	t.entries, t.negative = append(t.entries, entry{start, len(t.names), n, false}), t.negative || n < 0
}

// AddID lists one of the asset whose name is prefix and then id in decimal.
func (t *Tally) AddID(prefix string, id int64) {
	start := len(t.names)
	t.names = append(t.names, prefix...)
	t.entries = append(t.entries, entry{start, len(t.names), id, true})
}

// Free lets a later tally use this one's memory.
func (t *Tally) Free() {
	if t != nil {
		t.names, t.entries, t.negative = t.names[:0], t.entries[:0], false
		tallies.Put(t)
	}
}

func (t *Tally) list() []entry {
	if t == nil {
		return nil
	}
	return t.entries
}

// All yields each asset and amount as it was added.
func (t *Tally) All() iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		for _, e := range t.list() {
			if !yield(t.read(e)) {
				return
			}
		}
	}
}

// read returns an entry's asset and amount.
func (t *Tally) read(e entry) (string, int64) {
	if e.numbered {
		return string(t.names[e.start:e.end]) + strconv.FormatInt(e.n, 10), 1
	}
	return string(t.names[e.start:e.end]), e.n
}

// lookahead is how many entries a comparison skips to find its place again, after some were added or removed.
const lookahead = 4

// compare calls differs for each entry that only one tally has, and for some that both have, once for each.
// A trade leaves most of an inventory in its order, so most entries cancel here without being sorted.
func compare(before, after *Tally, differs func(in *Tally, e entry)) {
	same := func(b, a entry) bool {
		return b.n == a.n && b.numbered == a.numbered && string(before.names[b.start:b.end]) == string(after.names[a.start:a.end])
	}
	report := func(in *Tally, entries []entry) {
		for _, e := range entries {
			differs(in, e)
		}
	}
	b, a := before.list(), after.list()
	for len(b) > 0 && len(a) > 0 {
		if same(b[0], a[0]) {
			b, a = b[1:], a[1:]
			continue
		}
		gone, added := 1, 1
		for skip := 1; skip <= lookahead; skip++ {
			if skip < len(b) && same(b[skip], a[0]) {
				gone, added = skip, 0
				break
			}
			if skip < len(a) && same(b[0], a[skip]) {
				gone, added = 0, skip
				break
			}
		}
		report(before, b[:gone])
		report(after, a[:added])
		b, a = b[gone:], a[added:]
	}
	report(before, b)
	report(after, a)
}
