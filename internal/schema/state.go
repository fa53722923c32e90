package schema

import (
	"sync/atomic"

	"github.com/custody/custody/internal/codec"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// State is a session's value at one moment. Fields that were updated alone lie beside the rest as patches,
// because even a shallow copy of a T that holds arrays costs what the record does.
type State[T any] struct {
	doc     Doc[T] // its Value lacks the patches
	patches []codec.Patch
	whole   atomic.Pointer[Doc[T]]
	// trial is a copy of the value for Validate, which each update of a field passes on to the next. Only a writer uses it.
	trial *T
}

// NewState returns the state whose value is doc.
func NewState[T any](doc Doc[T]) *State[T] { return &State[T]{doc: doc} }

// Doc returns the whole value.
func (s *State[T]) Doc() *Doc[T] {
	if s.patches == nil {
		return &s.doc
	}
	if s.whole.Load() == nil {
		doc := s.doc
		doc.Value = codec.Patched(doc.Value, s.patches)
		s.whole.CompareAndSwap(nil, &doc)
	}
	return s.whole.Load()
}

// Update runs fn on a copy of the value. It returns the state that follows, which is old if nothing changed,
// and the parts to store.
func (s *Schema[T]) Update(old *State[T], fn func(*T) error) (*State[T], []record.Part, error) {
	doc := old.Doc()
	draft := s.Clone(doc.Value)
	if err := fn(draft); err != nil {
		return nil, nil, err
	}
	next, parts, err := s.next(*doc, draft)
	if err == nil && len(parts) > 0 {
		err = s.check(draft) // nothing reads the draft again, so it serves as Validate's copy
	}
	if err != nil || next.Value == doc.Value {
		return old, nil, err
	}
	return NewState(next), parts, nil
}

// GetField returns a copy of one field.
func GetField[T, F any](s *State[T], f *codec.Field[T, F]) (v F) {
	if current := f.In(s.doc.Value, s.patches); current != nil {
		f.Copy(&v, current)
	}
	return v
}

// UpdateField is [Schema.Update] for one field.
func UpdateField[T, F any](s *Schema[T], old *State[T], f *codec.Field[T, F], fn func(*F) error) (*State[T], []record.Part, error) {
	current := f.In(old.doc.Value, old.patches)
	missing := current == nil
	if missing {
		current = new(F)
	}
	draft := new(F)
	f.Copy(draft, current)
	if err := fn(draft); err != nil {
		return nil, nil, err
	}
	value, changed, err := f.Advance(current, draft)
	switch {
	case err != nil:
		return nil, nil, fault.Wrap(fault.Invalid, err, "")
	case value == current:
		return old, nil, nil
	case missing: // making its embedded struct brings that struct's other parts into being
		return s.Update(old, func(v *T) error { *f.Reach(v) = *value; return nil })
	}
	doc, parts, err := s.weigh(old.doc, changed, nil)
	if err != nil {
		return nil, nil, err
	}
	next := &State[T]{doc: doc, patches: f.Patch(old.patches, value)}
	if s.validate == nil {
		return next, parts, nil
	}
	trial := old.trial
	if old.trial = nil; trial == nil { // if Validate panics, the copy goes with it
		trial = s.Clone(old.Doc().Value)
	}
	if f.Copy(f.Reach(trial), value); len(parts) > 0 {
		if err := s.check(trial); err != nil {
			f.Copy(f.Reach(trial), current)
			old.trial = trial
			return nil, nil, err
		}
	}
	next.trial = trial
	return next, parts, nil
}
