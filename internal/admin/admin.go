// Package admin is what an operator can see and do, for the command line and the console alike.
//
// Text in its results comes from players, so the caller must escape it. Its types marshal as the command line's JSON.
package admin

import (
	"context"
	"crypto/sha256"
	"fmt"
	"iter"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// Admin operates one store. Its reads work on a read-only core.
type Admin struct{ core *core.Core }

// New returns an Admin. The core stays the caller's to close.
func New(c *core.Core) *Admin { return &Admin{core: c} }

// Summary is a record without its parts.
type Summary struct {
	Kind    string    `json:"kind"`
	ID      string    `json:"id"`
	Version int64     `json:"version"`
	Schema  int32     `json:"schema"`
	Changed time.Time `json:"changed"`         // when it was last saved or claimed
	Holder  *Server   `json:"holder,omitzero"` // nil if it is free
}

// Record is a record as it was last saved. Its holder may have newer changes in memory.
type Record struct {
	Summary
	HasMail bool           `json:"has_mail"`
	Claim   string         `json:"claim,omitzero"` // names the holder's claim for Release and Fence, and grants nothing
	Read    Stamp          `json:"read"`           // what Edit and Delete need
	Value   jsontext.Value `json:"value"`          // Parts as one object
	Parts   []record.Part  `json:"-"`              // in name order
}

// Get reads a record without disturbing its holder.
func (a *Admin) Get(ctx context.Context, kind, id string) (Record, error) {
	key, err := record.KeyOf(kind, id)
	if err != nil {
		return Record{}, err
	}
	r, err := a.existing(ctx, engine.Query{Key: key, Parts: true, Mail: true})
	if err != nil {
		return Record{}, err
	}
	summary, err := a.summarize(ctx, r, map[int64]*Server{})
	if err != nil {
		return Record{}, err
	}
	sortParts(r.Parts)
	return Record{summary, r.HasMail, claimName(r.Head), newStamp(r), Join(r.Parts), r.Parts}, nil
}

// Summary is Get without the cost of reading the parts.
func (a *Admin) Summary(ctx context.Context, kind, id string) (Summary, error) {
	key, err := record.KeyOf(kind, id)
	if err != nil {
		return Summary{}, err
	}
	r, err := a.existing(ctx, engine.Query{Key: key})
	if err != nil {
		return Summary{}, err
	}
	return a.summarize(ctx, r, map[int64]*Server{})
}

func (a *Admin) load(ctx context.Context, q engine.Query) (r record.Record, err error) {
	err = a.core.Retry.Do(ctx, func() error {
		r, err = a.core.Load(ctx, q)
		return err
	})
	return r, record.About(err, q.Key)
}

func (a *Admin) existing(ctx context.Context, q engine.Query) (record.Record, error) {
	r, err := a.load(ctx, q)
	switch {
	case err != nil:
		return r, err
	case r.Frozen() && (q.Parts || r.Deleted):
		err = r.Readable()
	case r.Deleted:
		err = fault.New(fault.NotFound, "it was deleted at %s", changedAt(r.Head).Format(time.RFC3339))
	case !r.Exists():
		err = fault.New(fault.NotFound, "")
	}
	return r, record.About(err, q.Key)
}

func changedAt(h record.Head) time.Time { return time.UnixMicro(h.Changed).UTC() }

// claimName hides the token, which would let its reader write as the holder.
func claimName(h record.Head) string {
	if h.Holder == 0 {
		return ""
	}
	return tokenName(h.Token)
}

func tokenName(token int64) string {
	sum := sha256.Sum256(fmt.Append(nil, token))
	return fmt.Sprintf("%x", sum[:6])
}

// summarize looks the holder up unless servers has it, and leaves it there.
func (a *Admin) summarize(ctx context.Context, r record.Record, servers map[int64]*Server) (Summary, error) {
	if r.Holder != 0 && servers[r.Holder] == nil {
		err := a.core.Retry.Do(ctx, func() error {
			h, err := a.core.Holder(ctx, r.Holder)
			servers[r.Holder] = new(newServer(h))
			return err
		})
		if err != nil {
			return Summary{}, err
		}
	}
	kind, id := r.Key.Split()
	return Summary{kind, id, r.Version, r.Schema, changedAt(r.Head), servers[r.Holder]}, nil
}

// Filter selects records. The zero Filter selects all of the game's.
type Filter struct {
	Kind   string // "" for every kind
	Prefix string // of the ID
	// After is where the previous page ended: an ID if Kind is set, and otherwise "kind/id".
	After string
	// Holder, if not 0, is the ID of the Server that must hold them. No index covers it, so the search reads every head.
	Holder int64
}

// List streams the records that f selects, by kind and then by ID. Stop ranging to end a page.
func (a *Admin) List(ctx context.Context, f Filter) iter.Seq2[Summary, error] {
	return func(yield func(Summary, error) bool) {
		ranges, err := a.ranges(ctx, f)
		if err != nil {
			yield(Summary{}, err)
			return
		}
		servers := map[int64]*Server{}
		summarize := func(r record.Record) (Summary, error) { return a.summarize(ctx, r, servers) }
		for _, r := range ranges {
			for s, err := range scan(ctx, a, r, summarize) {
				if !yield(s, err) || err != nil {
					return
				}
			}
		}
	}
}

func (a *Admin) ranges(ctx context.Context, f Filter) (ranges []engine.Range, err error) {
	kinds, afterKind, afterID := []string{f.Kind}, f.Kind, f.After
	if f.Kind == "" {
		afterKind, afterID = record.Key(f.After).Split()
		kinds, err = a.Kinds(ctx)
	} else {
		err = record.CheckName("the kind", f.Kind)
	}
	if err != nil {
		return nil, err
	}
	for _, kind := range kinds {
		r, err := core.KindRange(kind, f.Prefix, afterID)
		if err != nil {
			return nil, err
		}
		if kind != afterKind {
			if f.After != "" && record.NewKey(kind, "") < record.NewKey(afterKind, "") {
				continue
			}
			r.After = ""
		}
		r.Holder = f.Holder
		ranges = append(ranges, r)
	}
	return ranges, nil
}

// scan streams a range through convert, and ends at the first error.
func scan[T any](ctx context.Context, a *Admin, r engine.Range, convert func(record.Record) (T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for rec, err := range a.core.Scan(ctx, r) {
			var v T
			if err == nil {
				v, err = convert(rec)
			}
			if !yield(v, err) || err != nil {
				return
			}
		}
	}
}

func failed[T any](err error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) { yield(*new(T), err) }
}

// Kinds returns the game's kinds that have records or tombstones, at the cost of one look-up each.
func (a *Admin) Kinds(ctx context.Context) (kinds []string, err error) {
	for r := (engine.Range{Tombstones: true, Limit: 1}); ; {
		var page engine.Page
		err := a.core.Retry.Do(ctx, func() (err error) {
			page, err = a.core.Page(ctx, r)
			return err
		})
		if err != nil || len(page.Records) == 0 {
			return kinds, err
		}
		kind, _ := page.Last().Split()
		if !page.Records[0].Key.Reserved() {
			kinds = append(kinds, kind)
		}
		r.After = max(record.NewKey(kind, "").End(), page.Last())
	}
}

// Letter is a letter that waits.
type Letter struct {
	Mailbox string         `json:"mailbox"`
	ID      string         `json:"id"`
	Sent    time.Time      `json:"sent,omitzero"`
	Schema  int32          `json:"schema,omitzero"`
	Value   jsontext.Value `json:"value"`
	Former  bool           `json:"former,omitzero"` // it was sent to an earlier record of this ID, so the game never gets it
}

// Mail streams the letters to a record, by mailbox and then oldest first. The record need not exist.
func (a *Admin) Mail(ctx context.Context, kind, id string) iter.Seq2[Letter, error] {
	key, err := record.KeyOf(kind, id)
	if err != nil {
		return failed[Letter](err)
	}
	recipient, err := a.load(ctx, engine.Query{Key: key})
	if err != nil {
		return failed[Letter](err)
	}
	return scan(ctx, a, engine.Range{Prefix: key.Mail(), Parts: true}, func(r record.Record) (Letter, error) {
		_, mailbox, id, _ := r.Key.Letter()
		return Letter{mailbox, id, record.LetterSent(id).UTC(), r.Schema, record.PartData(r.Parts, record.ValuePart), !recipient.Receives(r.Head)}, nil
	})
}
