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
//   - A json.Number is a string, on every version of Go.
//   - A union is its variant's object, led by a member that names the variant.
//     A variant that is not a plain struct goes in the member "value".
//
// A field tagged json:"-" is transient: never stored, and copied by assignment.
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
	root   *node
	layout *node // its fields are the parts; the root, unless that is a message
}

// Change is the new JSON of one part. Data is nil if the part is to be removed,
// as those of a nil embedded pointer are, and the unset fields of a message.
type Change struct {
	Index int
	Data  []byte
}

// New returns the codec of T, which is a struct, a message or a pointer to a message,
// or an error naming the first field that would not come back as it was saved.
func New[T any](types ...Type) (*Codec[T], error) {
	root, layout, err := planParts(reflect.TypeFor[T](), types)
	if err != nil {
		return nil, err
	}
	return &Codec[T]{root, layout}, nil
}

func planParts(t reflect.Type, types []Type) (root, layout *node, err *Error) {
	message := IsMessage(t) || t.Kind() == reflect.Pointer && IsMessage(t.Elem())
	switch {
	case message:
	case t.Kind() != reflect.Struct:
		return nil, nil, errorf("%v is not a struct; make it a field of one", t)
	case methodsOf(t) != 0 || t == timeType:
		return nil, nil, errorf("%v has or embeds marshal methods, so its fields cannot be saved one by one; make it a named field of another struct", t)
	}
	root, err = planWith(t, forStorage, types)
	if layout = root; err == nil && message {
		layout, err = messageLayout(root)
	}
	if err != nil {
		return nil, nil, err
	}
	if len(layout.fields) > MaxParts {
		return nil, nil, errorf("%v has %d top-level fields and the limit is %d; group some in a nested struct", t, len(layout.fields), MaxParts)
	}
	for _, f := range layout.fields {
		if err := checkName(f.name); err != nil {
			return nil, nil, err.inField(f.goName)
		}
	}
	return root, layout, nil
}

// Names returns the names of the parts in index order, in a new slice.
func (c *Codec[T]) Names() []string {
	names := make([]string, len(c.layout.fields))
	for i, f := range c.layout.fields {
		names[i] = f.name
	}
	return names
}

// Index returns the index of the named part, and whether T has such a part.
func (c *Codec[T]) Index(name string) (int, bool) {
	i, ok := c.layout.byName[name]
	return i, ok
}

// Spell returns the name that a stored part should have, given which other parts the record has.
// That is another if a field tagged case:ignore takes the part. A part that differs from any other
// field only in case, dashes or underscores is an error, unless the record has that field's part too.
func (c *Codec[T]) Spell(name string, has func(part string) bool) (string, error) {
	i, err := c.layout.lookUp(name)
	if i < 0 || c.layout.fields[i].name == name {
		return name, nil
	}
	f := &c.layout.fields[i]
	switch taken := has(f.name); {
	case taken && f.anyCase:
		return "", errorf("the record has both %q and %q for this field; remove one in a migration", name, f.name).inField(f.goName)
	case taken:
		return name, nil
	case err != nil:
		return "", err
	}
	return f.name, nil
}

// Blank returns the trusted value of a record that has no parts.
func (c *Codec[T]) Blank() *T {
	v := new(T)
	if c.root.kind == kindPointer {
		*(*unsafe.Pointer)(unsafe.Pointer(v)) = c.root.elem.alloc()
	}
	return v
}

// Clone returns a deep copy of the trusted value v.
func (c *Codec[T]) Clone(v *T) *T {
	clone := new(T)
	*clone = *v
	var copier copier
	copier.unshare(c.root, unsafe.Pointer(clone), unsafe.Pointer(v))
	return clone
}

// Equal reports whether a and b are equal, transient fields included. At least one must be trusted.
func (c *Codec[T]) Equal(a, b *T) bool {
	return c.root.compare(unsafe.Pointer(a), unsafe.Pointer(b), c.root.transient)
}

// StoresAlike is Equal without the transient fields.
func (c *Codec[T]) StoresAlike(a, b *T) bool {
	return c.root.equal(unsafe.Pointer(a), unsafe.Pointer(b))
}

// Assign makes draft equal to a trusted value. Pointers into the top-level fields that are so already stay good.
func (c *Codec[T]) Assign(draft, value *T) {
	var copier copier
	to, from := unsafe.Pointer(draft), unsafe.Pointer(value)
	for i := range c.layout.slots {
		if f := &c.layout.slots[i]; !f.node.compare(f.in(from), f.in(to), f.node.transient) {
			copier.copy(f.node, f.in(to), f.in(from))
		}
	}
	for _, f := range c.root.transients {
		f.node.assign(f.in(to), f.in(from))
	}
	// Equal fields may still have come to share memory.
	if c.root.owns && checkShared(c.root, to) != nil {
		*draft = *c.Clone(value)
	}
}

// Advance returns the value that follows old, and the JSON of the parts in which
// the two differ, in index order. Old is trusted, or nil to count every part as
// changed. Draft may hold anything.
//
// Next equals draft and shares no stored memory with it; it shares its unchanged
// parts with old. If nothing differs, next is old. If only transient fields or
// [Codec.Carried] parts do, it is not, and changed is nil.
func (c *Codec[T]) Advance(old, draft *T) (*T, []Change, error) {
	changed, err := c.changes(old, draft)
	var carried string
	if err == nil && c.carries(old, draft) {
		carried, err = c.carry(old, draft)
	}
	if err != nil {
		return nil, nil, err
	}
	// Only now is it safe to copy or search draft: encoding has shown it to be finite.
	next, reshaped := old, c.root.points
	if old == nil || changed != nil || carried != "" || c.root.transient && !c.Equal(old, draft) {
		next = c.follow(old, draft, changed)
	}
	if carried != "" {
		*(*string)(c.layout.keeper().in(unsafe.Pointer(next))) = carried
	}
	for _, change := range changed {
		reshaped = reshaped || c.layout.slots[c.layout.fields[change.Index].slot].node.owns
	}
	if reshaped {
		if err := checkShared(c.root, unsafe.Pointer(draft)); err != nil {
			return nil, nil, err
		}
	}
	return next, changed, nil
}

func (c *Codec[T]) changes(old, draft *T) (changed []Change, err *Error) {
	if c.layout != c.root {
		if err := c.checkMessage(draft); err != nil {
			return nil, err
		}
	}
	for i := range c.layout.fields {
		f := &c.layout.fields[i]
		if old != nil && c.samePart(f, old, draft) {
			continue
		}
		data, err := c.encodePart(f, draft)
		if err != nil {
			return nil, err
		}
		if data != nil || old != nil {
			changed = append(changed, Change{Index: i, Data: data})
		}
	}
	return changed, nil
}

func (c *Codec[T]) samePart(f *field, old, draft *T) bool {
	if f.node == nil {
		return f.member.Equal(c.message(old), c.message(draft))
	}
	a, b := f.find(unsafe.Pointer(old)), f.find(unsafe.Pointer(draft))
	return a == b || a != nil && b != nil && f.node.equal(a, b)
}

// follow returns old with copies of what differs in draft.
func (c *Codec[T]) follow(old, draft *T, changed []Change) *T {
	next, copier := new(T), copier{foreign: true}
	to, from := unsafe.Pointer(next), unsafe.Pointer(draft)
	if old == nil {
		*next = *draft
		copier.unshare(c.root, to, from)
		return next
	}
	*next = *old
	last := -1
	for _, change := range changed {
		if slot := c.layout.fields[change.Index].slot; slot != last {
			f := &c.layout.slots[slot]
			copier.copy(f.node, f.in(to), f.in(from))
			last = slot
		}
	}
	if c.root.transient {
		for i := range c.root.slots {
			if f := &c.root.slots[i]; f.node.transient && !f.node.compare(f.in(to), f.in(from), true) {
				copier.copy(f.node, f.in(to), f.in(from))
			}
		}
		for _, f := range c.root.transients {
			f.node.assign(f.in(to), f.in(from))
		}
	}
	return next
}

// EncodePart returns the JSON of one part of v, which may hold anything. It is nil if v has no such part.
func (c *Codec[T]) EncodePart(v *T, index int) ([]byte, error) {
	f, err := c.part(index)
	if err != nil {
		return nil, err
	}
	data, err := c.encodePart(f, v)
	if err != nil {
		return nil, err
	}
	return data, nil
}

func (c *Codec[T]) encodePart(f *field, v *T) (data []byte, err *Error) {
	switch p := f.find(unsafe.Pointer(v)); {
	case p == nil:
	case f.member != nil:
		data, err = encodeMember(f.member, c.message(v))
	default:
		data, err = encode(f.node, p, f.quoted)
	}
	if err != nil {
		return nil, err.inField(f.goName)
	}
	return data, nil
}

// DecodePart replaces one part of into with the value in data. It keeps no
// reference to data, never writes to memory that the old part pointed to, and
// changes nothing on error.
//
// Duplicate names, arrays of the wrong length, numbers out of range and members that
// nothing would keep are errors. A member that is missing or null gives the zero value.
func (c *Codec[T]) DecodePart(into *T, index int, data []byte) error {
	f, err := c.part(index)
	if err != nil {
		return err
	}
	var fresh unsafe.Pointer
	if f.member != nil {
		err = checkJSON(data)
	} else {
		fresh = f.node.alloc()
		err = decode(f.node, fresh, data, f.quoted)
	}
	if err != nil {
		return err.inField(f.goName)
	}
	p := f.detach(unsafe.Pointer(into))
	if f.member == nil {
		f.node.assign(p, fresh)
	} else if err := errInMessage(c.layout.elem, f.member.Unmarshal(data, c.message(into))); err != nil {
		return err.inField(f.goName)
	}
	return nil
}

func (c *Codec[T]) part(index int) (*field, *Error) {
	if index < 0 || index >= len(c.layout.fields) {
		return nil, errorf("%v has no part %d; take the index from Index", c.root.typ, index)
	}
	return &c.layout.fields[index], nil
}

// Value stores any type as one JSON value, under the same rules as a part.
type Value[M any] struct {
	root *node
}

// NewValue returns the codec of M, or an error naming the first field that
// would not come back as it was saved.
func NewValue[M any](types ...Type) (*Value[M], error) {
	root, err := planWith(reflect.TypeFor[M](), forStorage, types)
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

// EncodeUnshared is Encode, but refuses an m that holds one thing in two places, as [Codec.Advance] does.
func (v *Value[M]) EncodeUnshared(m M) ([]byte, error) {
	data, err := v.Encode(m)
	if err != nil || !v.root.owns {
		return data, err
	}
	if err := checkShared(v.root, unsafe.Pointer(&m)); err != nil {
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
