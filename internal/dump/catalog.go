package dump

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/custody/custody/internal/catalog"
	"github.com/custody/custody/internal/catalog/conform"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// typesItem validates a line of declared types.
func (l line) typesItem() (record.Key, []record.Part, error) {
	subject := catalog.Subject{Kind: l.Kind, Mailbox: l.Mailbox}
	r := record.Record{Key: subject.Key(), Head: record.Head{Version: 1}, Parts: []record.Part{{Name: record.ValuePart, Data: l.Value}}}
	if err := cmp.Or(subject.Check(), record.CheckSize(1, len(l.Value))); err != nil {
		return "", nil, err
	}
	entry, err := catalog.Parse(r)
	if err != nil {
		return "", nil, invalid(`"value" must be a list of types, as an export has it`)
	}
	for _, t := range entry.Types {
		if t.JSONSchema != nil {
			err = cmp.Or(err, conform.CheckType(t))
		}
	}
	return r.Key, r.Parts, err
}

// Options say how an import is held to the store's catalog.
type Options struct {
	Schema *int32 // of the lines that state none; nil asks the catalog
	Force  bool   // import values that do not fit the declared types
}

// fitter gives lines their schema numbers, and holds them to the declared types as they were when it first looked.
type fitter struct {
	Options
	core     *core.Core
	subjects map[catalog.Subject]*subject
}

type subject struct {
	*conform.Rules
	numbers []int32 // the schema numbers that a line without one could mean; nil until a line needs them
}

func (f *fitter) subject(ctx context.Context, key record.Key) (*subject, error) {
	name, ok := catalog.SubjectOf(key)
	if !ok || key == name.Key() {
		return nil, nil
	}
	if f.subjects[name] == nil {
		rules, err := conform.Read(ctx, f.core, name)
		if err != nil {
			return nil, err
		}
		f.subjects[name] = &subject{Rules: rules}
	}
	return f.subjects[name], nil
}

// complete sets the schema number of an item whose line states none. It returns fault.Invalid where that would be a guess.
func (f *fitter) complete(ctx context.Context, it *item) error {
	if !it.unnumbered {
		return nil
	}
	s, err := f.subject(ctx, it.Key)
	switch {
	case s == nil:
		return err
	case f.Schema != nil:
		it.After.Schema = *f.Schema
		return nil
	case s.numbers == nil:
		if s.numbers, err = f.candidates(ctx, s.Rules); err != nil {
			return err
		}
	}
	numbers := s.numbers
	if it.exported && numbers[0] != 0 { // format 1 left out a schema of 0
		numbers = append([]int32{0}, numbers...)
	}
	if it.After.Schema = numbers[0]; len(numbers) > 1 {
		return invalid(`it has no "schema", and for %v that could be %d or %d; say how many migrations the value has been through, in the line or with --schema`,
			s.Subject, numbers[0], numbers[len(numbers)-1])
	}
	return nil
}

// candidates returns one number, unless a deploy is under way or was rolled back, or only the records show migrations.
func (f *fitter) candidates(ctx context.Context, rules *conform.Rules) ([]int32, error) {
	numbers := slices.Clone(rules.Current())
	if len(rules.Types) > 0 {
		numbers = append(numbers, slices.MaxFunc(rules.Types, func(a, b catalog.Type) int { return cmp.Compare(a.Schema, b.Schema) }).Schema)
		return slices.Compact(numbers), nil
	}
	prefix := record.NewKey(rules.Kind, "")
	if rules.Mailbox != "" {
		prefix = record.NewKey(record.MailKind, "")
	}
	for r, err := range f.core.Scan(ctx, engine.Range{Prefix: prefix}) {
		if subject, _ := catalog.SubjectOf(r.Key); err != nil || r.Schema > 0 && subject == rules.Subject {
			return []int32{0, r.Schema}, err
		}
	}
	return []int32{0}, nil
}

// check returns fault.Invalid if a server could not load the item.
func (f *fitter) check(ctx context.Context, it *item) error {
	s, err := f.subject(ctx, it.Key)
	if err = cmp.Or(err, f.complete(ctx, it)); err != nil || s == nil || f.Force || it.After.Deleted {
		return err
	}
	misfits := s.Misfits(conform.Value{Schema: it.After.Schema, Parts: it.Parts, Whole: true, Typed: !it.exported})
	if current := s.Current(); len(current) > 0 && it.After.Schema > current[0] {
		misfits = []string{fmt.Sprintf("it is at schema %d, and a server of %v knows only %d", it.After.Schema, s.Subject, current[0])}
	}
	if misfits == nil {
		return nil
	}
	// A line that will be skipped harms nobody, so an import can be run again whatever has been declared since.
	if stored, err := f.core.Load(ctx, engine.Query{Key: it.Key}); err != nil || stored.Version > 0 {
		return err
	}
	return invalid("%s does not fit the declared type: %s", describe(it.Key), strings.Join(misfits, "; "))
}

// Fit holds the input to a store's catalog and indexes, and changes nothing. Its fault.Schema names the first lines that do not
// fit their types, and its fault.Invalid those that an index would refuse. Import needs it to have succeeded, once.
func (s *Staged) Fit(ctx context.Context, c *core.Core, o Options) error {
	s.fitter = &fitter{Options: o, core: c, subjects: map[catalog.Subject]*subject{}}
	var found problems
	for it, err := range s.items(ctx, `ORDER BY number`) {
		if err == nil {
			err = c.Retry.Do(ctx, func() error { return s.fitter.check(ctx, &it) })
		}
		if fault.CodeOf(err) == fault.Invalid {
			found.add(it.place, err)
		} else if err != nil {
			return spoolFailure(ctx, err)
		}
		if found.full() {
			break
		}
	}
	if len(found) > 0 {
		return fault.New(fault.Schema, "nothing was imported:\n  %s", strings.Join(found, "\n  "))
	}
	return spoolFailure(ctx, s.fitIndexes(ctx, c))
}
