package txn

import (
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/guard"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/schema"
)

// draft is a typed value that a transaction's function changes in place.
type draft[T any] struct {
	record  *Record
	schema  *schema.Schema[T]
	value   *T
	kept    *T            // value at the last savepoint
	base    schema.Doc[T] // the record, decoded
	upgrade []record.Part
}

// Edit returns the value of an existing record, to be changed in place. Each call returns the same pointer.
func Edit[T any](r *Record, s *schema.Schema[T]) (*T, error) {
	if r.Draft == nil {
		d := &draft[T]{record: r, schema: s}
		if err := d.Reload(); err != nil {
			return nil, err
		}
		r.Draft = d
		r.CountStored(d.Holdings)
	}
	d, ok := r.Draft.(*draft[T])
	if !ok {
		return nil, fault.New(fault.Invalid, "this Tx is already editing the record as another Go type")
	}
	return d.value, nil
}

// Put stages value as the whole of a record, creating it if need be, and returns a trusted copy of it.
// It keeps the parts that T does not know.
func Put[T any](t *Tx, r *Record, s *schema.Schema[T], value *T) (*T, error) {
	var old schema.Doc[T]
	var upgrade []record.Part
	var err error
	if r.Exists() {
		if old, upgrade, err = s.Decode(r.Schema, r.Parts); err != nil {
			return nil, err
		}
	}
	next, changes, err := s.Next(old, value)
	if err != nil {
		return nil, err
	}
	if s.Tally != nil && t.Guarded() {
		r.CountStored(func() *guard.Tally { return s.Tally(s.Clone(old.Value)) })
		r.Holds = s.Tally(s.Clone(next.Value))
	}
	if r.Write(s.Number(), record.Merge(upgrade, changes)); r.Draft != nil {
		err = r.Draft.Reload()
	}
	return next.Value, err
}

// Delete stages the deletion of an existing record.
func Delete[T any](t *Tx, r *Record, s *schema.Schema[T]) error {
	if s.Tally != nil && t.Guarded() && !r.counted {
		stored, _, err := s.Decode(r.Schema, r.Parts)
		if err != nil {
			return err
		}
		r.CountStored(func() *guard.Tally { return s.Tally(stored.Value) })
	}
	r.Delete()
	return nil
}

func (d *draft[T]) Holdings() *guard.Tally {
	if d.schema.Tally == nil {
		return nil
	}
	return d.schema.Tally(d.value)
}

func (d *draft[T]) Reload() error {
	base, upgrade, err := d.schema.Decode(d.record.Schema, d.record.Parts)
	if err != nil {
		return err
	}
	if d.base, d.upgrade = base, upgrade; d.value == nil {
		d.value, d.kept = d.schema.Clone(base.Value), base.Value
	} else {
		d.schema.Assign(d.value, base.Value)
	}
	return nil
}

func (d *draft[T]) Flush() error {
	next, changes, err := d.schema.Next(d.base, d.value)
	if len(changes) > 0 {
		d.record.Write(d.schema.Number(), record.Merge(d.upgrade, changes))
		d.base, d.upgrade = next, nil
	}
	return err
}

func (d *draft[T]) Keep() (func(), error) {
	restoreValue, err := d.schema.Keep(&d.kept, d.value)
	kept := *d
	return func() {
		*d = kept
		restoreValue()
	}, err
}
