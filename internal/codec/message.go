package codec

import (
	"reflect"
	"slices"
	"unsafe"
)

// Message stores one generated protobuf type, which this package must not link. Each m is a pointer to that struct.
type Message interface {
	// Open reports whether the exported fields and unknownFields are all the struct's data, to be copied and compared directly.
	Open() bool
	// WellKnown reports whether the type is one of protobuf's own, such as Timestamp, which programs treat as values.
	WellKnown() bool
	// Append appends compact, deterministic JSON that nests at most depth levels. It refuses m if that would lose data.
	Append(b []byte, m any, depth int) ([]byte, error)
	// Unmarshal fills the zero m, and refuses what it does not know.
	Unmarshal(data []byte, m any) error
	// Merge copies the finite src into the zero dst.
	Merge(dst, src any)
	// Equal ends if either is finite.
	Equal(a, b any) bool
	// Describe returns the schema of what Unmarshal accepts, and of null.
	Describe(*Definitions) *Schema

	// Members lists the fields, for a message that is a whole record.
	Members() []Member
	// CheckMembers refuses m if it has data outside its members.
	CheckMembers(m any) error
}

// Member is one field of a message.
type Member interface {
	// Names returns its JSON name, its name in the .proto file, and its Go field's if the message is open.
	Names() (json, proto, goName string)
	// Append is Message.Append for this field. It appends nothing if the field is not set.
	Append(b []byte, m any, depth int) ([]byte, error)
	// Unmarshal replaces the field, writes to nothing that m points to, and changes nothing on error.
	Unmarshal(data []byte, m any) error
	Equal(a, b any) bool
	Describe(*Definitions) *Schema
}

// IsMessage reports whether t looks like a generated message.
func IsMessage(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.NumField() > 0 && t.Field(0).Name == "state" && t.Field(0).Type.Name() == "MessageState"
}

func (n *node) setMessage(rules rules) {
	n.kind, n.owns, n.points, n.message = kindMessage, true, true, rules.message(n.typ)
	if n.wellKnown = n.message.WellKnown(); n.message.Open() {
		n.shape = newShape(n.typ, rules)
	}
}

// ErrTooDeep and ErrTooLarge are for a Message to return.
var (
	ErrTooDeep  error = errTooDeep()
	ErrTooLarge error = errTooLarge()
)

// CheckDepth returns ErrTooDeep if the JSON in data nests more than depth levels.
func CheckDepth(data []byte, depth int) error {
	if nestsDeeper(data, depth) {
		return ErrTooDeep
	}
	return nil
}

func errInMessage(n *node, err error) *Error {
	if err == nil {
		return nil
	}
	return errorf("the JSON does not fit the message %v; restore the field in the .proto file, or convert the data in a migration", n.typ).because(err)
}

func errOfMessage(err error) *Error {
	if err == nil {
		return nil
	}
	return errorf("the message cannot be stored").because(err)
}

func (e *encoder) message(n *node, p unsafe.Pointer) *Error {
	buf, err := n.message.Append(e.buf, n.pointer(p), MaxDepth-e.depth)
	if err == nil {
		e.buf = buf
	}
	return errOfMessage(err)
}

func encodeMember(member Member, m any) ([]byte, *Error) {
	e := newEncoder(hashing{})
	buf, err := member.Append(e.buf, m, MaxDepth)
	if err == nil {
		e.buf = buf
	}
	return e.finish(errOfMessage(err))
}

// messageLayout returns the parts of a record that is the message root, or a pointer to it.
func messageLayout(root *node) (*node, *Error) {
	layout := &node{typ: root.typ, slots: []field{{node: root}}}
	var via []field
	if root.kind == kindPointer {
		via, root = layout.slots, root.elem
	}
	if root.wellKnown {
		return nil, errorf("%v has a JSON form of its own, so its fields cannot be saved one by one; make it a field of another message", root.typ)
	}
	layout.elem = root
	for _, m := range root.message.Members() {
		name, _, goName := m.Names()
		f := field{via: via, name: name, goName: name, anyCase: true, member: m}
		if root.shape != nil {
			slot := root.shape.slots[slices.IndexFunc(root.shape.slots, func(f field) bool { return f.goName == goName })]
			f.node, f.offset = slot.node, slot.offset
		}
		layout.fields = append(layout.fields, f)
	}
	err := layout.nameFields()
	for i := 0; err == nil && i < len(layout.fields); i++ {
		_, proto, _ := layout.fields[i].member.Names()
		layout.byFold[fold(proto)] = i
	}
	return layout, err
}

// message returns the message that is the record v, which must not be a nil pointer.
func (c *Codec[T]) message(v *T) any {
	if c.root.kind == kindPointer {
		return *v
	}
	return v
}

// checkMessage refuses a record that is a message whose parts would not hold all of it.
func (c *Codec[T]) checkMessage(v *T) *Error {
	if c.root.kind == kindPointer && *(*unsafe.Pointer)(unsafe.Pointer(v)) == nil {
		return errorf("the record is a nil %v; give it a message", c.root.typ)
	}
	return errOfMessage(c.layout.elem.message.CheckMembers(c.message(v)))
}
