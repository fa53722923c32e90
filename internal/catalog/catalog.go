// Package catalog keeps the types that servers have declared for their kinds and mailboxes, in one reserved record each.
// Package conform holds values to those types. It is apart so that a game links no JSON Schema validator.
package catalog

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// serversPart says who declared what. It means nothing in another store, so an export leaves it out.
const serversPart = "servers"

// Subject is what a type describes: the records of a kind or, if Mailbox is set, the letters of one of its mailboxes.
type Subject struct {
	Kind    string `json:"kind"`
	Mailbox string `json:"mailbox,omitzero"`
}

// SubjectOf returns the subject of a game's record, of a letter, or of a record of the catalog.
func SubjectOf(key record.Key) (s Subject, ok bool) {
	if to, mailbox, _, isLetter := key.Letter(); isLetter {
		s.Kind, _ = to.Split()
		return Subject{s.Kind, mailbox}, true
	}
	kind, id := key.Split()
	if kind == record.TypesKind {
		s.Kind, s.Mailbox = record.Key(id).Split()
		return s, true
	}
	return Subject{Kind: kind}, !key.Reserved()
}

// Key returns the key of the subject's record in the catalog.
func (s Subject) Key() record.Key { return record.NewKey(record.TypesKind, s.Kind+"/"+s.Mailbox) }

// Check refuses names that no kind or mailbox can have.
func (s Subject) Check() error {
	if err := record.CheckName("the kind", s.Kind); err != nil || s.Mailbox == "" {
		return err
	}
	return record.CheckName("the mailbox", s.Mailbox)
}

func (s Subject) String() string {
	if s.Mailbox != "" {
		return fmt.Sprintf("mailbox %q of kind %q", s.Mailbox, s.Kind)
	}
	return fmt.Sprintf("kind %q", s.Kind)
}

// Type is one way in which servers read a subject.
type Type struct {
	Schema int32 `json:"schema"`
	// JSONSchema is nil for a remote server that has told only its schema number.
	JSONSchema jsontext.Value `json:"json_schema,omitzero"`
	Declared   time.Time      `json:"declared"` // when it last became the newest
}

// Digest is the same for equal types, and differs for others.
func (t Type) Digest() string {
	sum := sha256.Sum256(t.JSONSchema)
	return fmt.Sprintf("%d.%x", t.Schema, sum[:12])
}

// use says that a holder has declared a type.
type use struct {
	Holder int64  `json:"holder,string"`
	Digest string `json:"type"`
}

// Entry is what the catalog has for one subject. It is never changed.
type Entry struct {
	Subject
	Types []Type // newest first; none if nobody has declared the subject

	stored record.Record
	uses   []use
}

// ErrDamaged says that a record of the catalog cannot be read.
var ErrDamaged = errors.New("its declared types are damaged")

// Parse reads a record of the catalog, which need not exist.
func Parse(r record.Record) (*Entry, error) {
	e := &Entry{stored: r}
	if e.Subject, _ = SubjectOf(r.Key); !r.Exists() {
		return e, nil
	}
	err := json.Unmarshal(record.PartData(r.Parts, record.ValuePart), &e.Types, json.RejectUnknownMembers(true))
	if uses := record.PartData(r.Parts, serversPart); uses != nil {
		err = cmp.Or(err, json.Unmarshal(uses, &e.uses))
	}
	if err != nil {
		return nil, fault.Wrap(fault.Database, fmt.Errorf("%w: %v", ErrDamaged, err), "%v", e.Subject)
	}
	return e, nil
}

// Read returns a subject's entry as it is now, without retrying. If last is set and still current, that is the result.
func Read(ctx context.Context, c *core.Core, s Subject, last *Entry) (*Entry, error) {
	if last != nil {
		if now, err := c.Load(ctx, engine.Query{Key: s.Key()}); err != nil || now.Same(last.stored.Head) {
			return last, err
		}
	}
	r, err := c.Load(ctx, engine.Query{Key: s.Key(), Parts: true})
	if err != nil {
		return nil, err
	}
	return Parse(r)
}

// Subjects streams everything that has been declared, each kind before its mailboxes.
func Subjects(ctx context.Context, c *core.Core) iter.Seq2[Subject, error] {
	return func(yield func(Subject, error) bool) {
		for r, err := range c.Scan(ctx, engine.Range{Prefix: record.NewKey(record.TypesKind, "")}) {
			if s, _ := SubjectOf(r.Key); !yield(s, err) {
				return
			}
		}
	}
}

// LiveServers returns, for each of e.Types, the names of the live servers that have declared it. It does not retry.
func (e *Entry) LiveServers(ctx context.Context, c *core.Core) ([][]string, error) {
	names := make([][]string, len(e.Types))
	if len(e.uses) == 0 {
		return names, nil
	}
	holders, err := c.Holders(ctx)
	holders = slices.DeleteFunc(holders, func(h engine.Holder) bool { return !live(h) })
	for i, t := range e.Types {
		digest := t.Digest()
		for _, h := range holders {
			if slices.Contains(e.uses, use{h.ID, digest}) {
				names[i] = append(names[i], h.Name)
			}
		}
		slices.Sort(names[i])
	}
	return names, err
}

// live also goes by silence, since the last server to crash has nobody to expire it.
func live(h engine.Holder) bool { return !h.Expired && h.Age <= 3*h.Lease }

// typesOf returns the types that one holder has declared.
func (e *Entry) typesOf(holder int64) []Type {
	return slices.DeleteFunc(slices.Clone(e.Types), func(t Type) bool { return !slices.Contains(e.uses, use{holder, t.Digest()}) })
}
