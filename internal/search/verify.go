package search

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/index"
	"github.com/custody/custody/internal/record"
)

// cells is how many sums a verification keeps, in place of the entries themselves.
const cells = 1 << 16

// fact is an entry, or the ownership of a unique value.
type fact struct {
	index *index.Index
	key   record.Key
	value string // the entry's, or the key of the owner record
	owns  bool
}

func (f fact) hash() uint64 { return xxhash.Sum64String(string(f.key) + "\x00" + f.value) }

// Verify compares each built index with the records, at one moment. It returns a sentence for each fault, up to limit
// of them. Of an index that is being built, it checks only that no entry is wrong.
func Verify(ctx context.Context, store engine.Inspector, limit int) (faults []string, err error) {
	err = store.Snapshot(ctx, func(view engine.Scanner) error {
		page, err := view.Scan(ctx, engine.Range{Prefix: record.IndexesKey, Parts: true, Limit: 1})
		if err != nil || len(page.Records) == 0 {
			return err
		}
		set, err := index.ParseSet(page.Records[0])
		if err != nil {
			faults = append(faults, err.Error())
			return nil
		}
		faults, err = verify(ctx, view, slices.DeleteFunc(slices.Clone(set.All), func(ix *index.Index) bool { return ix.Dropped }), limit)
		return err
	})
	return faults, err
}

// verify sums what is stored against what should be, and goes through both again only for the sums that differ.
func verify(ctx context.Context, view engine.Scanner, indexes []*index.Index, limit int) ([]string, error) {
	sums := map[*index.Index]*[cells]uint64{}
	for _, ix := range indexes {
		sums[ix] = new([cells]uint64)
	}
	err := eachFact(ctx, view, indexes, func(f fact, sign int) {
		hash := f.hash()
		sums[f.index][hash%cells] += uint64(sign) * hash
	})
	indexes = slices.DeleteFunc(indexes, func(ix *index.Index) bool {
		suspects := 0
		for cell, sum := range sums[ix] {
			if ix.Built && suspects == limit {
				sums[ix][cell] = 0
			} else if sum != 0 {
				suspects++
			}
		}
		return suspects == 0
	})
	if err != nil || len(indexes) == 0 {
		return nil, err
	}
	balance := map[fact]int{}
	err = eachFact(ctx, view, indexes, func(f fact, sign int) {
		if sums[f.index][f.hash()%cells] == 0 {
			return
		}
		if balance[f] += sign; balance[f] == 0 || !f.index.Built && balance[f] < 0 {
			delete(balance, f)
		}
	})
	var faults []string
	for f := range balance {
		what := "the entry " + index.Describe(f.value)
		switch {
		case f.owns:
			what = "the ownership of a unique value"
		case f.value == index.Complete:
			what = "the mark that it is built"
		case f.value == index.Unfit:
			what = "the mark of a value past its limits"
		}
		verb := "lacks"
		if balance[f] > 0 {
			verb = "wrongly has"
		}
		faults = append(faults, fmt.Sprintf("the index %q of %q %s %s for %q; drop it and declare it again", f.index.Name, f.index.Kind, verb, what, f.key))
	}
	slices.Sort(faults)
	return faults[:min(len(faults), limit)], err
}

// eachFact calls visit with 1 for each fact that is stored, and then with -1 for each that the records call for.
func eachFact(ctx context.Context, view engine.Scanner, indexes []*index.Index, visit func(f fact, sign int)) error {
	scan := func(prefix record.Key) iter.Seq2[record.Record, error] {
		return core.Pages(engine.Range{Prefix: prefix, Parts: true}, func(r engine.Range) (engine.Page, error) { return view.Scan(ctx, r) })
	}
	byKind := map[string][]*index.Index{} // so that each record is read once
	for _, ix := range indexes {
		byKind[ix.Kind] = append(byKind[ix.Kind], ix)
		for hit, err := range entries(ctx, view.Seek, engine.Seek{Index: ix.ID, From: index.FirstMark, To: index.PastKeys, Limit: 10 * keysPage}) {
			if err != nil {
				return err
			}
			// Only a game server can tell which old records need their mark.
			if hit.Value == index.Unfit || hit.Value >= index.Complete {
				visit(fact{index: ix, key: hit.Key, value: hit.Value}, 1)
			}
		}
		for r, err := range scan(ix.Owners()) {
			if err != nil {
				return err
			}
			visit(fact{index: ix, key: index.Owner(r), value: string(r.Key), owns: true}, 1)
		}
		if ix.Built {
			visit(fact{index: ix, key: record.IndexesKey, value: index.Complete}, -1)
		}
	}
	for kind, indexes := range byKind {
		for r, err := range scan(record.NewKey(kind, "")) {
			if err != nil {
				return err
			}
			for _, ix := range indexes {
				for _, value := range ix.EntriesOf(r.Parts) {
					if visit(fact{index: ix, key: r.Key, value: value}, -1); ix.Unique && value != index.Unfit {
						visit(fact{index: ix, key: r.Key, value: string(ix.OwnerKey(value)), owns: true}, -1)
					}
				}
			}
		}
	}
	return nil
}
