package dump

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/dump/source"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

// A chunk is one commit, small enough that a running game's saves do not wait long behind it.
const (
	chunkLines   = 1000
	chunkBytes   = 512 << 10
	compareLines = 16 // stored records may be large, so few are loaded at once
)

// Result counts the lines of an import.
type Result struct {
	Imported  int64 `json:"imported"`
	Same      int64 `json:"same"`      // skipped: the store has the same already
	Different int64 `json:"different"` // skipped, and reported as a Difference
}

// Difference is a line that was skipped although the store does not hold the same.
type Difference struct {
	source.Place
	What string `json:"what"`
	Why  string `json:"why"`
}

// Watcher follows an import. Its functions are called one at a time.
type Watcher struct {
	Done    func(lines int)
	Differs func(Difference)
}

// Import writes what the store lacks and changes nothing that it has. After an error, it can be run again.
//
// A letter that was taken leaves no trace, so importing it again would deliver it twice. Letters are therefore
// written before any record, and only while the store has no head for the recipient.
func (s *Staged) Import(ctx context.Context, c *core.Core, w Watcher) (Result, error) {
	im := &importer{core: c, watcher: w}
	for n := range phases {
		writing, phase := errgroup.WithContext(ctx)
		writing.SetLimit(1) // one chunk is written while the next is read
		err := s.chunks(phase, n, func(chunk []item) {
			writing.Go(func() error { return im.write(phase, chunk) })
		})
		if err := cmp.Or(writing.Wait(), err); err != nil {
			return im.Result, spoolFailure(ctx, err)
		}
	}
	return im.Result, nil
}

// The phases of an import. Types come last, so that a repeat of an interrupted import is not held to those it brought.
const (
	otherPhase = iota
	recordPhase
	indexPhase
	typesPhase
	phases
)

func phaseOf(key record.Key) int {
	if kind, _ := key.Split(); kind == record.TypesKind {
		return typesPhase
	} else if kind == record.IndexKind {
		return indexPhase
	} else if key.Reserved() {
		return otherPhase
	}
	return recordPhase
}

// items streams the lines that the end of a query selects.
func (s *Staged) items(ctx context.Context, clauses string) iter.Seq2[item, error] {
	return func(yield func(item, error) bool) {
		rows, _, err := s.spool.Prepare(`SELECT number, framed, text, line, item, file FROM lines ` + clauses)
		if err != nil {
			yield(item{}, err)
			return
		}
		defer rows.Close()
		for ctx.Err() == nil && rows.Step() {
			var it item
			l, err := decode(rows.ColumnRawBlob(2))
			if err == nil {
				it, err = l.item()
			}
			if it.place = columnPlace(rows, 3); rows.ColumnBool(1) { // in an export of format 1, no number means 0
				it.unnumbered, it.exported = false, true
			}
			if !yield(it, err) {
				return
			}
		}
		if err := cmp.Or(rows.Err(), ctx.Err()); err != nil {
			yield(item{}, err)
		}
	}
}

// chunks passes on the lines of one phase in key order, which touches the fewest pages.
func (s *Staged) chunks(ctx context.Context, phase int, each func([]item)) error {
	var chunk []item
	size := 0
	for it, err := range s.items(ctx, fmt.Sprintf(`WHERE phase = %d ORDER BY key`, phase)) {
		if err == nil {
			err = s.fitter.complete(ctx, &it)
		}
		if err != nil {
			return err
		}
		if chunk, size = append(chunk, it), size+record.Size(it.Parts); len(chunk) == chunkLines || size >= chunkBytes {
			each(chunk)
			chunk, size = nil, 0
		}
	}
	if len(chunk) > 0 {
		each(chunk)
	}
	return nil
}

type importer struct {
	Result
	core    *core.Core
	watcher Watcher
}

func (im *importer) write(ctx context.Context, chunk []item) error {
	if phaseOf(chunk[0].Key) == indexPhase {
		return im.declare(ctx, chunk)
	}
	byBucket := map[int16][]item{0: chunk}
	if im.core.Traits.Sharded() { // a commit within one bucket needs one node
		clear(byBucket)
		for _, it := range chunk {
			byBucket[it.Key.Bucket()] = append(byBucket[it.Key.Bucket()], it)
		}
	}
	var skipped [record.Buckets][]item
	var writing errgroup.Group
	for bucket, items := range byBucket {
		writing.Go(func() error {
			return im.core.Retry.Do(ctx, func() (err error) {
				skipped[bucket], err = im.create(ctx, items)
				return err
			})
		})
	}
	if err := writing.Wait(); err != nil {
		return err
	}
	all := slices.Concat(skipped[:]...)
	im.Imported += int64(len(chunk) - len(all))
	for few := range slices.Chunk(all, compareLines) {
		if err := im.core.Retry.Do(ctx, func() error { return im.compare(ctx, few) }); err != nil {
			return err
		}
	}
	im.watcher.Done(len(chunk))
	return nil
}

// needs returns the keys that must have no head for the item to be written.
func (it item) needs() []record.Key {
	if to, _, _, ok := it.Key.Letter(); ok {
		return []record.Key{it.Key, to}
	}
	return []record.Key{it.Key}
}

// create commits the items that nothing in the store stands against, and returns the others.
func (im *importer) create(ctx context.Context, items []item) (skipped []item, err error) {
	var queries []engine.Query
	for _, it := range items {
		for _, key := range it.needs() {
			queries = append(queries, engine.Query{Key: key})
		}
	}
	for {
		heads, err := im.core.LoadAll(ctx, queries...)
		if err != nil {
			return nil, err
		}
		var changes []write.Change
		skipped = nil
		for _, it := range items {
			needs := it.needs()
			if slices.ContainsFunc(heads[:len(needs)], func(r record.Record) bool { return r.Version != 0 }) {
				skipped = append(skipped, it)
			} else {
				steps := append([]write.Step{it.Step}, it.with...)
				for _, recipient := range needs[1:] {
					steps = append(steps, write.Check(recipient, write.State{}))
				}
				changes = append(changes, write.Change{Steps: steps, Cause: write.Cause{Name: "import", Past: write.Imported}})
			}
			heads = heads[len(needs):]
		}
		if len(changes) == 0 {
			return skipped, nil
		}
		// A commit that was sent is seen through, so that the counts stay true after an interruption.
		err = im.core.Commit(context.WithoutCancel(ctx), write.Request{Changes: changes})
		if !errors.Is(err, write.ErrStale) {
			return skipped, err
		}
	}
}

// compare counts skipped items by whether the store holds the same.
func (im *importer) compare(ctx context.Context, items []item) error {
	queries := make([]engine.Query, len(items))
	for i, it := range items {
		queries[i] = engine.Query{Key: it.Key, Parts: true}
	}
	stored, err := im.core.LoadAll(ctx, queries...)
	if err == nil {
		err = im.core.Confirm(ctx, stored...)
	}
	if err != nil {
		return err
	}
	for i, it := range items {
		var why string
		switch r := stored[i]; {
		case phaseOf(it.Key) == typesPhase: // the store's own servers have declared theirs
			im.Same++
			continue
		case r.Version == 0:
			why = "its recipient was in the store already, and may have taken it"
		case r.Deleted && !it.After.Deleted:
			why = "it has been deleted in the store"
		case !r.Deleted && it.After.Deleted:
			why = "it is not deleted in the store"
		case r.Schema != it.After.Schema:
			why = "the store has it at another schema number"
		case !admin.Equal(admin.Join(r.Parts), admin.Join(it.Parts)):
			why = "the store has another value"
		default:
			im.Same++
			continue
		}
		im.Different++
		im.watcher.Differs(Difference{it.place, describe(it.Key), why})
	}
	return nil
}
