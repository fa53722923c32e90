package search

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/index"
	"github.com/custody/custody/internal/record"
)

// The most hits that one round trip returns.
const (
	keysPage  = 1000
	wholePage = 128
)

// Index is a built index. Its queries retry transient faults, and fail where their answer could be incomplete.
type Index struct {
	*index.Index
	s       *Searcher
	schema  int32   // for which its user's queries are written
	migrate Migrate // nil unless its user is a game server
}

// Open returns the index of this name, if it is built.
func (s *Searcher) Open(ctx context.Context, kind, name string) (*Index, error) {
	set, err := s.Definitions(ctx)
	if err != nil {
		return nil, err
	}
	ix := set.Named(kind, name)
	if ix == nil {
		return nil, errNoIndex(kind, name)
	}
	if !ix.Built {
		passed, err := s.Passed(ctx, ix)
		return nil, cmp.Or[error](err, ix.Error(fault.Busy, "is still being built, and has passed %d records; "+
			"if that number stands still, declare it again to resume the build", passed))
	}
	return &Index{Index: ix, s: s, schema: ix.Checked}, nil
}

func (x *Index) marks(from, to string, limit int) engine.Seek {
	return engine.Seek{Index: x.ID, From: from, To: to, Limit: limit}
}

// seek answers seeks, and then makes sure that the index was complete.
func (x *Index) seek(ctx context.Context, seeks ...engine.Seek) ([]engine.Found, error) {
	found, err := x.s.core.Seek(ctx, append(seeks, x.marks(index.FirstMark, index.FirstKey, 1))...)
	if err != nil {
		return nil, err
	}
	if first := found[len(seeks)].Hits; len(first) > 0 && first[0].Value == index.Suspended {
		err = record.RollingBack()
	} else if len(first) == 0 || first[0].Value != index.Complete {
		err = x.vet(ctx)
	}
	return found, err
}

// vet looks into the marks of an index, and returns an error if a record may be missing from it.
// It clears the marks of old records whose keys the migrations leave alone.
func (x *Index) vet(ctx context.Context) error {
	if err := x.checkUnfit(ctx, fault.Schema); err != nil {
		return err
	}
	for behind, more := x.marks(index.Behind(0), index.Behind(x.schema), wholePage), true; more; {
		behind.Want = engine.Whole
		found, err := x.s.core.Seek(ctx, behind, x.marks(index.Complete, index.FirstKey, 1))
		if err != nil {
			return err
		} else if len(found[1].Hits) == 0 {
			return errDropped(x.Index)
		}
		var unmoved []record.Record
		for _, hit := range found[0].Hits {
			if r := hit.Record; r.Exists() && r.Schema < x.schema {
				if !x.unmoved(ctx, r) {
					return cmp.Or[error](contextError(ctx), x.Error(fault.Schema, "is for schema %d, and %q is stored at schema %d, "+
						"where it may have other keys; run Migrate on the kind", x.schema, r.Key, r.Schema))
				}
				unmoved = append(unmoved, r)
			}
			behind.After = hit.Position
		}
		if _, err := x.fillAll(ctx, unmoved, true); err != nil {
			return err
		}
		more = found[0].More
	}
	return x.checkAhead(ctx)
}

// checkAhead returns an error if a newer schema may have moved a record's keys. It clears the marks that no longer hold.
func (x *Index) checkAhead(ctx context.Context) error {
	ahead := x.marks(index.Ahead, index.Complete, wholePage)
	ahead.Want = engine.Whole
	var now *index.Index
	var cleared []record.Record
	for hit, err := range entries(ctx, x.s.core.Seek, ahead) {
		if err != nil {
			return err
		}
		if now == nil { // a newer server may have declared the index since
			set, err := x.s.Definitions(ctx)
			if err != nil {
				return err
			} else if now = set.ByID(x.ID); now == nil {
				return errDropped(x.Index)
			}
		}
		if r := hit.Record; r.Exists() && now.Misses(r.Schema, r.Parts) {
			return x.Error(fault.Schema, "is for schema %d, and %q is stored at schema %d, where its keys may have moved; "+
				"deploy the newer server", now.Schema, r.Key, r.Schema)
		}
		cleared = append(cleared, hit.Record)
	}
	_, err := x.fillAll(ctx, cleared, true)
	return err
}

func contextError(ctx context.Context) error {
	if ctx.Err() == nil {
		return nil
	}
	return fault.Context(ctx)
}

func (x *Index) checkUnfit(ctx context.Context, code fault.Code) error {
	unfit := x.marks(index.Unfit, index.Behind(0), 1)
	unfit.Want = engine.Whole
	found, err := x.s.core.Seek(ctx, unfit)
	if err != nil || len(found[0].Hits) == 0 {
		return err
	}
	hit := found[0].Hits[0]
	_, cause := x.Advance(index.Keys{}, hit.Record.Parts)
	refusal := x.Error(code, "cannot hold %q until that record is changed", hit.Key)
	refusal.Err = cause
	return refusal
}

// Page returns the first hits of a query, at most limit of them, with their records if whole is set.
// A page of records may hold fewer than the limit although more follow.
func (x *Index) Page(ctx context.Context, q index.Query, whole bool) (hits []engine.Hit, next string, err error) {
	seek, err := x.Seek(q)
	if err != nil {
		return nil, "", err
	}
	hits, more, err := x.page(ctx, &seek, q.Limit, whole)
	if more {
		next = x.Cursor(seek.After)
	}
	return hits, next, err
}

// page reads one page, and moves seek past it.
func (x *Index) page(ctx context.Context, seek *engine.Seek, limit int, whole bool) (hits []engine.Hit, more bool, err error) {
	if seek.Want, seek.Limit = engine.Keys, keysPage; whole {
		seek.Want, seek.Limit = engine.Whole, wholePage
	}
	seek.Limit = min(seek.Limit, cmp.Or(limit, keysPage))
	// Shards share no snapshot, so there a record can change between its entry's read and its own.
	moved := func(h engine.Hit) bool {
		return whole && x.s.core.Traits.Sharded() && !slices.Contains(x.EntriesOf(h.Record.Parts), h.Value)
	}
	var page engine.Found
	for range 5 {
		if page, err = x.readPage(ctx, *seek); err != nil {
			return nil, false, err
		}
		if !slices.ContainsFunc(page.Hits, moved) {
			break
		}
	}
	if len(page.Hits) > 0 {
		seek.After = page.Hits[len(page.Hits)-1].Position
	}
	return slices.DeleteFunc(page.Hits, moved), page.More, nil
}

// Find streams the hits of a query, with their records if whole is set. It holds nothing in the database between pages.
func (x *Index) Find(ctx context.Context, q index.Query, whole bool) iter.Seq2[engine.Hit, error] {
	return func(yield func(engine.Hit, error) bool) {
		seek, err := x.Seek(q)
		for left, more := q.Limit, err == nil; more && (q.Limit == 0 || left > 0); {
			var hits []engine.Hit
			hits, more, err = x.page(ctx, &seek, max(left, 0), whole)
			for _, hit := range hits {
				if left--; !yield(hit, nil) {
					return
				}
			}
		}
		if err != nil {
			yield(engine.Hit{}, err)
		}
	}
}

// Count returns how many hits Find would yield.
func (x *Index) Count(ctx context.Context, q index.Query) (int64, error) {
	seek, err := x.Seek(q)
	if err != nil {
		return 0, err
	}
	seek.Want = engine.Count
	found, err := x.seek(ctx, seek)
	switch {
	case err != nil:
		return 0, err
	case q.Limit > 0:
		return min(found[0].Count, int64(q.Limit)), nil
	}
	return found[0].Count, nil
}

// Loader reads one record with its parts.
type Loader func(record.Key) (record.Record, error)

// Owner returns the key of the record that has a value in a unique index, or fault.NotFound.
// It reads the value's owner record through load, or, if that is nil, as it is stored.
func (x *Index) Owner(ctx context.Context, key []jsontext.Value, load Loader) (record.Key, error) {
	value, err := x.Key(key)
	if err != nil {
		return "", err
	}
	return x.owner(ctx, value, load)
}

func (x *Index) owner(ctx context.Context, value string, load Loader) (record.Key, error) {
	if !x.Unique {
		return "", x.Error(fault.Invalid, "is not unique; use Find")
	}
	if load == nil {
		load = func(key record.Key) (record.Record, error) { return x.load(ctx, engine.Query{Key: key, Parts: true}) }
	}
	r, err := load(x.OwnerKey(value))
	if err != nil {
		return "", err
	}
	if owner := index.Owner(r); owner != "" && x.s.core.Indexes().ByID(x.ID) != nil {
		return owner, nil
	}
	_, err = x.seek(ctx)
	return "", cmp.Or[error](err, x.Error(fault.NotFound, "has no record with %s", index.Describe(value)))
}

func (x *Index) load(ctx context.Context, q engine.Query) (r record.Record, err error) {
	err = x.s.core.Retry.Do(ctx, func() error {
		r, err = x.s.core.Load(ctx, q)
		return cmp.Or(err, r.Readable())
	})
	return r, err
}

// Get returns the record that has a value in a unique index, or fault.NotFound.
func (x *Index) Get(ctx context.Context, key []jsontext.Value) (record.Record, error) {
	value, err := x.Key(key)
	if err != nil {
		return record.Record{}, err
	}
	if x.Unique && !x.s.core.Traits.Sharded() { // one round trip answers the usual case
		r, err := x.load(ctx, engine.Query{Index: x.ID, Value: value})
		if err != nil || r.Exists() && r.Schema >= x.schema && x.s.core.Indexes().ByID(x.ID) != nil {
			return r, err
		}
	}
	owner, err := x.owner(ctx, value, nil)
	if err != nil {
		return record.Record{}, err
	}
	r, err := x.load(ctx, engine.Query{Key: owner, Parts: true})
	if err != nil || r.Schema >= x.schema && slices.Contains(x.EntriesOf(r.Parts), value) {
		return r, err
	}
	// The value changed hands between the two reads, or the record is old and the marks must be looked at.
	for hit, err := range x.Find(ctx, index.Query{Equal: key, Limit: 1}, true) {
		return hit.Record, err
	}
	return record.Record{}, x.Error(fault.NotFound, "has no record with %s", index.Describe(value))
}

// Duplicate is a value that several records have.
type Duplicate struct {
	Value string           `json:"-"`
	Key   []jsontext.Value `json:"key"`
	IDs   []string         `json:"ids"`
}

// Duplicates streams the values that several records share, in order.
func (x *Index) Duplicates(ctx context.Context) iter.Seq2[Duplicate, error] {
	return x.duplicates(ctx, true)
}

func (x *Index) duplicates(ctx context.Context, built bool) iter.Seq2[Duplicate, error] {
	read := x.seek
	if !built {
		read = x.s.core.Seek
	}
	return func(yield func(Duplicate, error) bool) {
		var d Duplicate
		for hit, err := range entries(ctx, read, x.marks(index.FirstKey, index.PastKeys, keysPage)) {
			if err != nil {
				yield(Duplicate{}, err)
				return
			}
			if hit.Value != d.Value {
				if len(d.IDs) > 1 && !yield(d, nil) {
					return
				}
				d = Duplicate{Value: hit.Value}
			}
			_, id := hit.Key.Split()
			if d.IDs = append(d.IDs, id); len(d.IDs) == 2 {
				d.Key = index.JSON(d.Value)
			}
		}
		if len(d.IDs) > 1 {
			yield(d, nil)
		}
	}
}

// entries streams all that a seek selects.
func entries(ctx context.Context, read func(context.Context, ...engine.Seek) ([]engine.Found, error), seek engine.Seek) iter.Seq2[engine.Hit, error] {
	return func(yield func(engine.Hit, error) bool) {
		for more := true; more; {
			found, err := read(ctx, seek)
			if err != nil {
				yield(engine.Hit{}, err)
				return
			}
			for _, hit := range found[0].Hits {
				if seek.After = hit.Position; !yield(hit, nil) {
					return
				}
			}
			more = found[0].More
		}
	}
}
