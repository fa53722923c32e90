// Package schema turns stored parts into a kind's Go value and back: migrations, validation and size limits.
package schema

import (
	"github.com/custody/custody/internal/codec"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/guard"
	"github.com/custody/custody/internal/record"
)

// Schema describes one kind.
type Schema[T any] struct {
	*codec.Codec[T]
	// Tally returns what a value holds. It is nil for a type without holdings.
	Tally    func(*T) *guard.Tally
	names    []string
	validate func(*T) error
	migrations
}

// Doc is a value that can be stored, and what its record weighs. Nothing in it is ever changed.
type Doc[T any] struct {
	Value *T
	sizes []int32 // of each field's part; 0 if the record has none
	// The parts that T does not know, which pass through untouched.
	otherParts, otherSize int32
}

// New returns the schema of T, or an error naming a field that would not come back as saved.
func New[T any](validate func(*T) error, migrations []Migration, types ...codec.Type) (*Schema[T], error) {
	c, err := codec.New[T](types...)
	if err != nil {
		return nil, fault.Wrap(fault.Invalid, err, "")
	}
	checked, err := newMigrations(migrations)
	return &Schema[T]{Codec: c, names: c.Names(), validate: validate, migrations: checked}, err
}

// Decode reads parts that were stored at a schema number. upgrade is what the migrations changed,
// which must go with the record's next write.
func (s *Schema[T]) Decode(number int32, parts []record.Part) (doc Doc[T], upgrade []record.Part, err error) {
	if err := record.CheckSchema(number, s.Number()); err != nil {
		return doc, nil, err
	}
	stored := parts
	if number < s.Number() {
		migrated, err := s.migrate(number, parts)
		if err != nil {
			return doc, nil, err
		}
		parts, upgrade = migrated, record.Diff(parts, migrated)
	}
	if respelled, err := s.respell(parts); err != nil {
		return doc, nil, err
	} else if respelled != nil {
		parts, upgrade = respelled, record.Diff(stored, respelled)
	}
	doc = Doc[T]{Value: s.Blank(), sizes: make([]int32, len(s.names))}
	for _, p := range parts {
		i, known := s.Index(p.Name)
		if !known {
			doc.otherParts++
			doc.otherSize += int32(len(p.Data))
			if err := s.KeepPart(doc.Value, p.Name, p.Data); err != nil {
				return doc, nil, fault.Wrap(fault.Schema, err, "the stored data is damaged")
			}
			continue
		}
		if err := s.DecodePart(doc.Value, i, p.Data); err != nil {
			return doc, nil, fault.Wrap(fault.Schema, err, "the stored data does not fit the Go type")
		}
		doc.sizes[i] = int32(len(p.Data))
	}
	return doc, upgrade, nil
}

// Validate runs the kind's own check on a copy of a trusted value, so that nothing it changes or keeps matters.
func (s *Schema[T]) Validate(v *T) error {
	if s.validate == nil {
		return nil
	}
	return s.check(s.Clone(v))
}

func (s *Schema[T]) check(v *T) error {
	if s.validate == nil {
		return nil
	}
	if err := s.validate(v); err != nil {
		return fault.Wrap(fault.Invalid, err, "Validate refused it")
	}
	return nil
}

// Next returns the Doc that holds a copy of draft, and the parts in which it differs from old, if it can be stored.
// The zero Doc stands for a record that does not exist yet.
func (s *Schema[T]) Next(old Doc[T], draft *T) (Doc[T], []record.Part, error) {
	next, parts, err := s.next(old, draft)
	if err == nil && (old.Value == nil || len(parts) > 0) {
		err = s.Validate(next.Value)
	}
	if err != nil {
		return old, nil, err
	}
	return next, parts, nil
}

// next is Next without the kind's own check.
func (s *Schema[T]) next(old Doc[T], draft *T) (Doc[T], []record.Part, error) {
	value, changed, err := s.Advance(old.Value, draft)
	if err != nil {
		return old, nil, fault.Wrap(fault.Invalid, err, "")
	}
	carried := s.Carried(old.Value, value)
	if old.Value != nil && len(changed)+len(carried) == 0 {
		old.Value = value // its transient fields may differ
		return old, nil, nil
	}
	old.Value = value
	return s.weigh(old, changed, carried)
}

// weigh returns old with the sizes that follow a change, and the parts to store, unless the record would be too large.
func (s *Schema[T]) weigh(old Doc[T], changed []codec.Change, carried []codec.Carried) (Doc[T], []record.Part, error) {
	next := old
	next.sizes = make([]int32, len(s.names))
	copy(next.sizes, old.sizes)
	parts := make([]record.Part, 0, len(changed)+len(carried))
	for _, c := range changed {
		if stored := next.sizes[c.Index] > 0; stored || c.Data != nil {
			parts = append(parts, record.Part{Name: s.names[c.Index], Data: c.Data})
		}
		next.sizes[c.Index] = int32(len(c.Data))
	}
	for _, c := range carried {
		parts = append(parts, record.Part{Name: c.Name, Data: c.Data})
		if next.otherSize += int32(len(c.Data) - c.Was); c.Was == 0 {
			next.otherParts++
		}
	}
	size := int(next.otherSize)
	for _, n := range next.sizes {
		size += int(n)
	}
	if err := record.CheckSize(len(s.names)+int(next.otherParts), size); err != nil {
		return old, nil, err
	}
	return next, parts, nil
}

// Keep returns a function that puts draft back as it is now. *last is a trusted value like draft, and is replaced by
// a copy of it, so that keeping an unchanged draft again costs only a comparison.
func (s *Schema[T]) Keep(last **T, draft *T) (restore func(), err error) {
	kept, _, err := s.Advance(*last, draft)
	if err != nil {
		return nil, fault.Wrap(fault.Invalid, err, "")
	}
	*last = kept
	return func() { s.Assign(draft, kept) }, nil
}
