// Package codec copies, compares, encodes and decodes the values that a game stores.
//
// Whatever it encodes decodes to an equal value. A type for which that cannot
// hold is refused when its codec is made, and a value when it is encoded.
//
// The format is that of encoding/json/v2, with these choices:
//   - Nil slices and maps are null, and map members are sorted by name.
//   - A time.Duration is a number of nanoseconds.
//   - The omitempty and omitzero options both leave out Go's zero value and
//     nothing else, so an empty slice or a pointer to "" comes back as it was.
//
// Floats are equal if their bits are, and times if their instant and UTC offset
// are. A type with marshal methods must come back exactly if it is made of
// numbers and strings alone; any other is equal to whatever encodes the same.
//
// Every error is an [*Error]. Everything is safe for concurrent use.
package codec

import (
	"reflect"
	"unsafe"
)

const (
	// MaxDepth is how deeply arrays and objects may nest in one part or value.
	MaxDepth = 64
	// MaxPartName is the length of the longest part name, in bytes.
	MaxPartName = 128
	// MaxParts is the most parts that a record may have.
	MaxParts = 256
	// MaxSize is the length of the longest JSON of one part or value, in bytes.
	MaxSize = 16 << 20
)

// Codec stores a struct as parts: one JSON value for each top-level field.
//
// A value is trusted if it is the zero T, or came from Advance or DecodePart,
// and has not been changed since.
type Codec[T any] struct {
	root *node
}

// Change is the new JSON of one part.
type Change struct {
	Index int
	Data  []byte
}

// New returns the codec of the struct type T, or an error naming the first
// field that would not come back as it was saved.
func New[T any]() (*Codec[T], error) {
	root, err := planParts(reflect.TypeFor[T]())
	if err != nil {
		return nil, err
	}
	return &Codec[T]{root: root}, nil
}

func planParts(t reflect.Type) (*node, *Error) {
	if t.Kind() != reflect.Struct {
		return nil, errorf("%v is not a struct; make it a field of one", t)
	}
	if methodsOf(t) != 0 {
		return nil, errorf("%v has or embeds marshal methods, so its fields cannot be saved one by one; make it a named field of another struct", t)
	}
	root, err := planFor(t, forStorage)
	if err != nil {
		return nil, err
	}
	if len(root.fields) > MaxParts {
		return nil, errorf("%v has %d top-level fields and the limit is %d; group some in a nested struct", t, len(root.fields), MaxParts)
	}
	for _, f := range root.fields {
		if err := checkName(f.name); err != nil {
			return nil, err.inField(f.goName)
		}
	}
	return root, nil
}

// Names returns the names of the parts in index order, in a new slice.
func (c *Codec[T]) Names() []string {
	names := make([]string, len(c.root.fields))
	for i, f := range c.root.fields {
		names[i] = f.name
	}
	return names
}

// Index returns the index of the named part, and whether T has such a part.
func (c *Codec[T]) Index(name string) (int, bool) {
	i, ok := c.root.byName[name]
	return i, ok
}

// Clone returns a deep copy of the trusted value v.
func (c *Codec[T]) Clone(v *T) *T {
	clone := new(T)
	*clone = *v
	c.root.unshare(unsafe.Pointer(clone), unsafe.Pointer(v))
	return clone
}

// Equal reports whether a and b are equal. At least one must be trusted.
func (c *Codec[T]) Equal(a, b *T) bool {
	return c.root.equal(unsafe.Pointer(a), unsafe.Pointer(b))
}

// Advance returns the value that follows old, and the JSON of the parts in which
// the two differ, in index order. Old is trusted, or nil to count every part as
// changed. Draft may hold anything.
//
// Next equals draft and shares no changeable memory with it; it shares its
// unchanged parts with old. If nothing differs, next is old and changed is nil.
func (c *Codec[T]) Advance(old, draft *T) (next *T, changed []Change, err error) {
	for i := range c.root.fields {
		f := &c.root.fields[i]
		p := f.in(unsafe.Pointer(draft))
		if old != nil && f.node.equal(f.in(unsafe.Pointer(old)), p) {
			continue
		}
		data, err := encode(f.node, p, f.quoted)
		if err != nil {
			return nil, nil, err.inField(f.goName)
		}
		changed = append(changed, Change{Index: i, Data: data})
	}
	if old != nil && changed == nil {
		return old, nil, nil
	}
	next = new(T)
	if old != nil {
		*next = *old
	}
	// Only now is it safe to copy: encoding has shown the parts to be finite.
	for _, change := range changed {
		f := &c.root.fields[change.Index]
		dst, src := f.in(unsafe.Pointer(next)), f.in(unsafe.Pointer(draft))
		f.node.at(dst).Set(f.node.at(src))
		f.node.unshare(dst, src)
	}
	return next, changed, nil
}

// EncodePart returns the JSON of one part of v, which may hold anything.
func (c *Codec[T]) EncodePart(v *T, index int) ([]byte, error) {
	f, err := c.part(index)
	if err != nil {
		return nil, err
	}
	data, err := encode(f.node, f.in(unsafe.Pointer(v)), f.quoted)
	if err != nil {
		return nil, err.inField(f.goName)
	}
	return data, nil
}

// DecodePart replaces one part of into with the value in data. It keeps no
// reference to data, never writes to memory that the old part pointed to, and
// changes nothing on error.
//
// Unknown members, duplicate names, arrays of the wrong length and numbers out
// of range are errors. A member that is missing or null gives the zero value.
func (c *Codec[T]) DecodePart(into *T, index int, data []byte) error {
	f, err := c.part(index)
	if err != nil {
		return err
	}
	fresh := reflect.New(f.node.typ)
	if err := decode(f.node, fresh.UnsafePointer(), data, f.quoted); err != nil {
		return err.inField(f.goName)
	}
	f.node.at(f.in(unsafe.Pointer(into))).Set(fresh.Elem())
	return nil
}

func (c *Codec[T]) part(index int) (*field, *Error) {
	if index < 0 || index >= len(c.root.fields) {
		return nil, errorf("%v has no part %d; take the index from Index", c.root.typ, index)
	}
	return &c.root.fields[index], nil
}

// Value stores any type as one JSON value, under the same rules as a part.
type Value[M any] struct {
	root *node
}

// NewValue returns the codec of M, or an error naming the first field that
// would not come back as it was saved.
func NewValue[M any]() (*Value[M], error) {
	root, err := planFor(reflect.TypeFor[M](), forStorage)
	if err != nil {
		return nil, err
	}
	return &Value[M]{root: root}, nil
}

// Encode returns the JSON of m.
func (v *Value[M]) Encode(m M) ([]byte, error) {
	data, err := encode(v.root, unsafe.Pointer(&m), false)
	if err != nil {
		return nil, err
	}
	return data, nil
}

// Decode returns the value in data, as strictly as [Codec.DecodePart].
func (v *Value[M]) Decode(data []byte) (M, error) {
	var m, zero M
	if err := decode(v.root, unsafe.Pointer(&m), data, false); err != nil {
		return zero, err
	}
	return m, nil
}

// Canonical returns deterministic JSON for hashing v. It refuses a type with
// data that JSON would leave out. The result need not decode, so interfaces and
// marshalers without unmarshalers are allowed.
func Canonical(v any) ([]byte, error) {
	root, err := planFor(reflect.TypeFor[any](), forHashing)
	if err != nil {
		return nil, err
	}
	data, err := encode(root, unsafe.Pointer(&v), false)
	if err != nil {
		return nil, err
	}
	return data, nil
}
