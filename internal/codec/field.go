package codec

import (
	"reflect"
	"slices"
	"unsafe"

	"github.com/custody/custody/internal/shield"
)

// Field copies, compares and encodes one top-level field of a T, and touches nothing else of it.
type Field[T, F any] struct {
	codec *Codec[T]
	at    *field
	id    int   // the same in every Field of this place
	parts []int // none if it is transient, and several if it is a oneof
	alone *node // a struct of just this field, so that shared memory is judged and named as in the record
}

// Patch is a trusted value of one field, which stands in for that of a trusted T. It is never changed.
type Patch struct {
	at    *field
	id    int
	value unsafe.Pointer
}

// NewField returns the field to which of points, or an error if that is no top-level field.
func NewField[T, F any](c *Codec[T], of func(*T) *F) (*Field[T, F], error) {
	probe := c.Blank()
	for i := range c.layout.fields {
		c.layout.fields[i].reach(unsafe.Pointer(probe))
	}
	const remedy = "return the address of one top-level field, as in &p.Position"
	var target *F
	if err := shield.Recover(func() { target = of(probe) }); err != nil {
		return nil, errorf("the function failed on an empty record; %s", remedy).because(err)
	}
	chosen := func(f *field) bool {
		return f.node != nil && f.node.typ == reflect.TypeFor[F]() && f.find(unsafe.Pointer(probe)) == unsafe.Pointer(target)
	}
	found := Field[T, F]{codec: c}
	for i := range c.layout.fields {
		if f := &c.layout.fields[i]; chosen(f) {
			found.at, found.id, found.parts = f, i, append(found.parts, i)
		}
	}
	for i := range c.root.transients {
		if f := &c.root.transients[i]; found.at == nil && chosen(f) {
			found.at, found.id = f, -1-i
		}
	}
	if found.at == nil {
		return nil, errorf("this %v is no top-level field of %v; %s, and count the fields of an embedded struct as top-level ones",
			reflect.TypeFor[F](), c.root.typ, remedy)
	}
	found.alone = &node{kind: kindStruct, size: found.at.node.size, owners: []field{{node: found.at.node, goName: found.at.goName}}}
	return &found, nil
}

// Suits reports whether c stores a T as the field's own codec does.
func (f *Field[T, F]) Suits(c *Codec[T]) bool { return f.codec.root == c.root }

// In returns the field of v, or its patch if it has one. It is nil if an embedded pointer on the way is.
func (f *Field[T, F]) In(v *T, patches []Patch) *F {
	for _, p := range patches {
		if p.id == f.id {
			return (*F)(p.value)
		}
	}
	return (*F)(f.at.find(unsafe.Pointer(v)))
}

// Reach returns the field of v, making the embedded structs on the way to it.
func (f *Field[T, F]) Reach(v *T) *F { return (*F)(f.at.reach(unsafe.Pointer(v))) }

// Copy makes dst a deep copy of the trusted src.
func (f *Field[T, F]) Copy(dst, src *F) {
	var copier copier
	copier.copy(f.at.node, unsafe.Pointer(dst), unsafe.Pointer(src))
}

// Advance is [Codec.Advance] for the field alone. Old is not nil.
func (f *Field[T, F]) Advance(old, draft *F) (next *F, changed []Change, err error) {
	n, from := f.at.node, unsafe.Pointer(draft)
	same := n.equal(unsafe.Pointer(old), from)
	if !same {
		if changed, err = f.encode(draft); err != nil {
			return nil, nil, err
		}
	}
	if n.points || n.owns && !same {
		if err := checkShared(f.alone, from); err != nil {
			return nil, nil, err
		}
	}
	if same && (!n.transient || n.compare(unsafe.Pointer(old), from, true)) {
		return old, nil, nil
	}
	next = new(F)
	copier := copier{foreign: true}
	copier.copy(n, unsafe.Pointer(next), from)
	return next, changed, nil
}

func (f *Field[T, F]) encode(v *F) (changed []Change, _ error) {
	var message *T // a member is encoded from a message, which needs nothing else
	if f.at.member != nil {
		message = f.codec.Blank()
		*f.Reach(message) = *v
	}
	for _, i := range f.parts {
		var data []byte
		var err *Error
		if part := &f.codec.layout.fields[i]; message != nil {
			data, err = f.codec.encodePart(part, message)
		} else if data, err = encode(part.node, unsafe.Pointer(v), part.quoted); err != nil {
			err = err.inField(part.goName)
		}
		if err != nil {
			return nil, err
		}
		changed = append(changed, Change{Index: i, Data: data})
	}
	return changed, nil
}

// Patch returns a new list of patches, in which the field has the trusted value v.
func (f *Field[T, F]) Patch(patches []Patch, v *F) []Patch {
	others := slices.DeleteFunc(slices.Clone(patches), func(p Patch) bool { return p.id == f.id })
	return append(others, Patch{f.at, f.id, unsafe.Pointer(v)})
}

// Patched returns the trusted v with patches in place. It shares the other fields with v.
func Patched[T any](v *T, patches []Patch) *T {
	whole := new(T)
	*whole = *v
	for _, p := range patches {
		p.at.node.assign(p.at.detach(unsafe.Pointer(whole)), p.value)
	}
	return whole
}
