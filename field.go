package custody

import (
	"context"

	"github.com/custody/custody/internal/codec"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/session"
	"github.com/custody/custody/internal/txn"
)

// Field reads and updates one top-level field of a kind's sessions, at a cost that follows that field and not the record.
// It is safe for concurrent use, and works only outside a Tx.
type Field[T, F any] struct {
	field *codec.Field[T, F]
}

// NewField returns the field whose address of returns, as in func(p *Player) *Point { return &p.At }. It calls of once,
// on an empty record, and does no I/O. The fields of an embedded struct are top-level; one inside a named struct is ErrInvalid.
func NewField[T, F any](k *Kind[T], of func(*T) *F) (*Field[T, F], error) {
	field, err := codec.NewField(k.schema.Codec, of)
	if err != nil {
		return nil, fault.During(fault.Wrap(fault.Invalid, err, ""), "NewField", k.name, "")
	}
	return &Field[T, F]{field}, nil
}

// Get returns a copy of the field's current value, which belongs to the caller. Like [Session.View], it never waits.
func (f *Field[T, F]) Get(ctx context.Context, s *Session[T]) (v F, err error) {
	if err = f.admit(ctx, s); err == nil {
		v, err = session.GetField(s.held, f.field)
	}
	return v, fault.During(err, "Field.Get", s.kind.name, s.id)
}

// Update is [Session.Update] with a copy of the field alone. The kind's Validate still sees the whole record.
func (f *Field[T, F]) Update(ctx context.Context, s *Session[T], fn func(*F) error) error {
	return f.update(ctx, "Field.Update", s, true, fn)
}

// TryUpdate is Update, but returns ErrBusy instead of waiting.
func (f *Field[T, F]) TryUpdate(ctx context.Context, s *Session[T], fn func(*F) error) error {
	return f.update(ctx, "Field.TryUpdate", s, false, fn)
}

func (f *Field[T, F]) update(ctx context.Context, op string, s *Session[T], wait bool, fn func(*F) error) error {
	err := f.admit(ctx, s)
	if err == nil {
		err = session.UpdateField(ctx, s.held, f.field, wait, fn)
	}
	return fault.During(err, op, s.kind.name, s.id)
}

func (f *Field[T, F]) admit(ctx context.Context, s *Session[T]) error {
	if !f.field.Suits(s.kind.schema.Codec) {
		return fault.New(fault.Invalid, "the Field was made for a kind with other Types; make one for the session's kind")
	}
	return txn.Outside(ctx)
}
