package admin

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/catalog"
	"github.com/custody/custody/internal/catalog/conform"
	"github.com/custody/custody/internal/record"
)

// Rules returns the declared types of a kind or, if mailbox is set, of its letters. They are empty if there are none.
func (a *Admin) Rules(ctx context.Context, kind, mailbox string) (*conform.Rules, error) {
	s := catalog.Subject{Kind: kind, Mailbox: mailbox}
	if err := s.Check(); err != nil {
		return nil, err
	}
	return conform.Read(ctx, a.core, s)
}

// Declared is one type of a kind or a mailbox.
type Declared struct {
	catalog.Subject
	Schema     int32          `json:"schema"`
	Declared   time.Time      `json:"declared"`
	Servers    []string       `json:"servers"`              // the live ones that have declared it
	JSONSchema jsontext.Value `json:"json_schema,omitzero"` // nil if a remote server told only its schema number
}

// Declared streams the types of one kind and its mailboxes, or of all if kind is "". Each subject's newest comes first.
func (a *Admin) Declared(ctx context.Context, kind string) iter.Seq2[Declared, error] {
	return func(yield func(Declared, error) bool) {
		for s, err := range catalog.Subjects(ctx, a.core) {
			if err == nil && kind != "" && s.Kind != kind {
				continue
			}
			var rules *conform.Rules
			if err == nil {
				rules, err = conform.Read(ctx, a.core, s)
			}
			if err != nil {
				yield(Declared{}, err)
				return
			}
			for i, t := range rules.Types {
				if !yield(Declared{s, t.Schema, t.Declared, rules.Servers[i], t.JSONSchema}, nil) {
					return
				}
			}
		}
	}
}

// editMisfits returns a sentence for each reason why the game might not load a record, or would lose a field, after an edit.
// A stored part that no type describes can only be compared with its old value.
func editMisfits(rules *conform.Rules, r record.Record, writes []record.Part) ([]string, error) {
	var declared, guessed []record.Part
	for _, p := range writes {
		_, described := rules.Field(r.Schema, p.Name)
		switch stored := record.PartData(r.Parts, p.Name) != nil; {
		case !rules.Describes(r.Schema), described && p.Data == nil, !described && stored && p.Data != nil:
			guessed = append(guessed, p)
		default:
			declared = append(declared, p)
		}
	}
	guesses, err := mismatches(Join(partsNamed(r.Parts, guessed)), Join(guessed))
	return append(rules.Misfits(conform.Value{Schema: r.Schema, Parts: declared, Typed: true}), guesses...), err
}

// checkDeclared returns why the game cannot load a stored record or letter, as far as the catalog shows.
func checkDeclared(ctx context.Context, cache *conform.Cache, r record.Record) error {
	subject, ok := catalog.SubjectOf(r.Key)
	if !ok {
		return nil
	}
	rules, err := cache.Rules(ctx, subject, conform.Recent)
	if r.Key != subject.Key() && errors.Is(err, catalog.ErrDamaged) {
		return nil // it is reported once, for the catalog's own record
	} else if err != nil || r.Key == subject.Key() {
		return err
	}
	if why := rules.TooNew(r.Schema); why != "" {
		return conform.Refusal([]string{why})
	}
	return conform.Refusal(rules.Misfits(conform.Value{Schema: r.Schema, Parts: r.Parts, Whole: true}))
}
