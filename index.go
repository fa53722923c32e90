package custody

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/index"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/search"
	"github.com/custody/custody/internal/shield"
	"github.com/custody/custody/internal/txn"
)

// Index finds the records of a kind by what is in them. Its entries commit with each record, whoever writes it.
//
// Queries see records as last saved, so not a session's unsaved updates, nor the changes of the Tx that they run in.
// Inside a Tx, Get and Owner are validated at the commit, and the other queries are not. A query never returns part
// of an answer: it is ErrSchema if the index has been dropped, or if a migration would change a stored record's keys.
type Index[T any] struct {
	kind  *Kind[T]
	index *search.Index
	ops   struct{ get, owner, count, rank operation }
}

// IndexOptions define an Index.
//
// A value has at most 512 bytes, and a path may select 10,000 values in one top-level field, or 1,000 if the index is
// unique. A missing or null value has no entry, and in a unique index neither has an empty string.
type IndexOptions struct {
	// Paths select the key in the stored JSON. They are a subset of RFC 9535: $.Score, $.Stats.Level, $.Bag[*].ID, $..ID.
	// Up to four make a compound key. One of them may select several values, and the record then has an entry for each.
	Paths []string
	// Unique refuses, with ErrExists, a record that has another's key. The top-level fields under the index then change
	// only in Create, Put or a Tx; Session.Update refuses a change to them with ErrInvalid.
	Unique bool
	Fold   bool // compare text without case or Unicode form
}

// Query selects the entries of an index, in the order of their keys and then of their records' IDs.
// Its values must be of their paths' types: any Go number for a number, a time.Time for a time.
type Query struct {
	Equal      []any // the values of the leading paths
	From, To   any   // the least and the greatest value of the next path, in either order of results; nil is open
	Descending bool
	Limit      int    // the most matches; 0 is no limit
	After      string // the Cursor of a Match or an Entry, after which the results start
}

// Match is a record that a query found.
type Match[T any] struct {
	Record[T]
	Cursor string // for Query.After
}

// Entry is a match without its record.
type Entry struct {
	ID string
	// Key has a value for each path: a string, which is folded if the index folds, a json.Number, a time.Time or a bool.
	Key    []any
	Cursor string // for Query.After
}

// NewIndex declares an index of a kind, and returns once it is built. Call it each time that a server starts; it is
// quick if the index exists. A build runs beside live play, and after an error or a crash the next call resumes it.
//
// A unique index over records that share a key is refused with ErrExists, which lists them. If the name has another
// definition, both are kept until no live server has declared the old one. NewIndex works only outside a Tx.
func NewIndex[T any](ctx context.Context, k *Kind[T], name string, o IndexOptions) (*Index[T], error) {
	x := &Index[T]{kind: k}
	types, err := index.TypesOf(k.schema.JSONSchema(), o.Paths)
	if err = cmp.Or(txn.Outside(ctx), err); err == nil {
		x.index, err = k.store.search.Declare(ctx, search.Declaration{Migrate: k.migrated, Definition: index.Definition{
			Kind: k.name, Name: name, Paths: o.Paths, Types: types, Unique: o.Unique, Fold: o.Fold, Schema: k.schema.Number(),
		}})
	}
	if err != nil {
		return nil, fault.During(err, "NewIndex", k.name, "")
	}
	for method, op := range map[string]*operation{"Get": &x.ops.get, "Owner": &x.ops.owner, "Count": &x.ops.count, "Rank": &x.ops.rank} {
		*op = k.store.operation(k.name, name+"."+method)
	}
	return x, nil
}

// migrated returns a record's parts after the migrations. The game cannot recover on a build's goroutines, so they run apart.
func (k *Kind[T]) migrated(ctx context.Context, r record.Record) ([]record.Part, error) {
	var upgrade []record.Part
	var refusal error
	if err := shield.Run(ctx, k.store.core.StallLimit(), func() { _, upgrade, refusal = k.schema.Decode(r.Schema, r.Parts) }); err != nil {
		return nil, err
	}
	return record.Patch(r.Parts, upgrade), refusal
}

func queryValues(values ...any) ([]jsontext.Value, error) {
	encoded := make([]jsontext.Value, len(values))
	for i, v := range values {
		if text, ok := v.(string); ok && !utf8.ValidString(text) {
			return nil, fault.New(fault.Invalid, "text in the query is not valid UTF-8")
		}
		var err error
		if encoded[i], err = json.Marshal(v); err != nil {
			return nil, fault.Wrap(fault.Invalid, err, "a %T of the query cannot be a key", v)
		}
	}
	return encoded, nil
}

func (q Query) encode() (index.Query, error) {
	values, err := queryValues(append([]any{q.From, q.To}, q.Equal...)...)
	if err != nil {
		return index.Query{}, err
	}
	for i, bound := range values[:2] {
		if bound.Kind() == 'n' {
			values[i] = nil
		}
	}
	return index.Query{From: values[0], To: values[1], Equal: values[2:], Descending: q.Descending, Limit: q.Limit, After: q.After}, nil
}

// Get returns the record that has this key in a unique index, or ErrNotFound. It takes a value for each path.
// Inside a Tx it is Owner followed by Kind.Get, and so returns ErrHeld for a record that a live server holds.
func (x *Index[T]) Get(ctx context.Context, key ...any) (got Record[T], err error) {
	if txn.Within(ctx) {
		id, err := x.Owner(ctx, key...)
		if err != nil {
			return got, err
		}
		return x.kind.Get(ctx, id)
	}
	err = x.ops.get.run(ctx, "", func(ctx context.Context) error {
		values, err := queryValues(key...)
		if err != nil {
			return err
		}
		stored, err := x.index.Get(ctx, values)
		if err == nil {
			got, err = x.kind.snapshot(ctx, stored)
		}
		return err
	})
	return valueOr(got, err)
}

// Owner returns the ID of the record that has this key in a unique index, or ErrNotFound, without loading the record.
// Inside a Tx, the Tx commits only if that answer still holds, also when it was ErrNotFound.
func (x *Index[T]) Owner(ctx context.Context, key ...any) (id string, err error) {
	err = x.ops.owner.run(ctx, "", func(ctx context.Context) error {
		values, err := queryValues(key...)
		if err != nil {
			return err
		}
		var load search.Loader
		if txn.Within(ctx) {
			load = func(key record.Key) (stored record.Record, err error) {
				err = x.kind.store.runner.Join(ctx, func(t *txn.Tx) error {
					r, err := t.Record(ctx, key, txn.Read)
					if err == nil {
						stored.Parts = r.Parts
					}
					return err
				})
				return stored, err
			}
		}
		owner, err := x.index.Owner(ctx, values, load)
		_, id = owner.Split()
		return err
	})
	return id, err
}

// hits streams what a query finds, as convert makes it. Only an error of convert's with the code ErrSchema lets it go on.
func hits[T, V any](ctx context.Context, x *Index[T], op string, q Query, whole bool, convert func(engine.Hit) (V, error)) iter.Seq2[V, error] {
	return func(yield func(V, error) bool) {
		var v V
		query, err := q.encode()
		if err != nil {
			yield(v, fault.During(err, op, x.kind.name, ""))
			return
		}
		for hit, err := range x.index.Find(ctx, query, whole) {
			if v = *new(V); err == nil {
				v, err = convert(hit)
			}
			if !yield(v, fault.During(err, op, x.kind.name, "")) || err != nil && fault.CodeOf(err) != fault.Schema {
				return
			}
		}
	}
}

// Find streams the records that a query selects, one for each entry. It reads 128 at a time, so in a longer result a record
// whose key changes meanwhile may come twice or not at all. A record that cannot be decoded yields its ID and ErrSchema,
// and the results go on; any other error ends them.
func (x *Index[T]) Find(ctx context.Context, q Query) iter.Seq2[Match[T], error] {
	return hits(ctx, x, "Find", q, true, func(hit engine.Hit) (Match[T], error) {
		r, err := x.kind.snapshot(ctx, hit.Record)
		_, r.ID = hit.Key.Split()
		return Match[T]{Record: r, Cursor: x.index.Cursor(hit.Position)}, err
	})
}

// Entries is Find without loading the records. It reads 1,000 entries at a time.
func (x *Index[T]) Entries(ctx context.Context, q Query) iter.Seq2[Entry, error] {
	return hits(ctx, x, "Entries", q, false, func(hit engine.Hit) (Entry, error) {
		e := Entry{Cursor: x.index.Cursor(hit.Position)}
		_, e.ID = hit.Key.Split()
		for _, v := range index.Decode(hit.Value) {
			var value any = v.Text
			switch v.Type {
			case index.Number:
				value = json.Number(v.Text)
			case index.Bool:
				value = v.Text == "true"
			case index.Time:
				value, _ = time.Parse(time.RFC3339Nano, v.Text) // Decode has formatted it so
			}
			e.Key = append(e.Key, value)
		}
		return e, nil
	})
}

// Count returns how many matches Find would yield. Its cost grows with that number.
func (x *Index[T]) Count(ctx context.Context, q Query) (n int64, err error) {
	err = x.ops.count.run(ctx, "", func(ctx context.Context) error {
		query, err := q.encode()
		if err == nil {
			n, err = x.index.Count(ctx, query)
		}
		return err
	})
	return n, err
}

// Rank returns the place of a record among the matches of a query, from 1. Equal keys share a rank, and the next key
// skips as many. It ignores Limit, and returns ErrNotFound if the query does not select the record.
//
// Below the top 10,000, a rank may reflect the other records as they were up to 10 seconds ago.
func (x *Index[T]) Rank(ctx context.Context, id string, q Query) (rank int64, err error) {
	err = x.kind.on(ctx, x.ops.rank, id, func(ctx context.Context, key record.Key) error {
		query, err := q.encode()
		if err == nil {
			rank, err = x.index.Rank(ctx, key, query)
		}
		return err
	})
	return rank, err
}
