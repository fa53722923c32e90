package custodyproto

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/custody/custody/internal/codec"
)

// A message is the plan for one generated struct.
type message struct {
	descriptor protoreflect.MessageDescriptor
	members    []*member
	open       bool
	wellKnown  bool
	unknown    int // the index of the Go field unknownFields
}

// A member is the plan for one field of a message.
type member struct {
	field  protoreflect.FieldDescriptor
	prefix string // `,"name":`

	// These are set only in an open message.
	goField reflect.StructField
	wrapper reflect.Type // what the Go field holds when this member of a oneof is set
	writer
}

var messages sync.Map // reflect.Type → *message

// find returns nil unless the struct t is generated. One that only embeds a message has its methods too.
func find(t reflect.Type) codec.Message {
	if !codec.IsMessage(t) || !reflect.PointerTo(t).Implements(reflect.TypeFor[proto.Message]()) {
		return nil
	}
	return planOf(t)
}

func planOf(t reflect.Type) *message {
	if m, ok := messages.Load(t); ok {
		return m.(*message)
	}
	d := reflectOn(reflect.New(t).Interface()).Descriptor()
	m := &message{descriptor: d, open: true, wellKnown: describeWellKnown(d, nil) != nil}
	for sf := range t.Fields() {
		switch {
		case sf.Name == "unknownFields":
			m.unknown, m.open = sf.Index[0], m.open && sf.Type.Kind() == reflect.Slice
		case sf.Name != "state" && sf.Name != "sizeCache":
			m.open = m.open && sf.IsExported() && (sf.Tag.Get("protobuf") != "" || sf.Tag.Get("protobuf_oneof") != "")
		}
	}
	for i := range d.Fields().Len() {
		name, _ := codec.AppendString([]byte{','}, d.Fields().Get(i).JSONName())
		f := &member{field: d.Fields().Get(i), prefix: string(name) + ":"}
		if m.members = append(m.members, f); m.open {
			f.locate(t)
		}
	}
	messages.Store(t, m)
	return m
}

// locate finds the field in the open struct t.
func (f *member) locate(t reflect.Type) {
	oneof := f.oneof()
	fields := slices.Collect(t.Fields())
	f.goField = fields[slices.IndexFunc(fields, func(sf reflect.StructField) bool {
		if oneof != nil {
			return sf.Tag.Get("protobuf_oneof") == string(oneof.Name())
		}
		_, rest, _ := strings.Cut(sf.Tag.Get("protobuf"), ",")
		return strings.HasPrefix(rest, strconv.Itoa(int(f.field.Number()))+",")
	})]
	held := f.goField.Type
	if oneof != nil {
		sample := reflect.New(t)
		m := reflectOn(sample.Interface())
		m.Set(f.field, m.NewField(f.field))
		f.wrapper = sample.Elem().FieldByIndex(f.goField.Index).Elem().Type()
		held = f.wrapper.Elem().Field(0).Type
	}
	f.writer = newWriter(f.field, held)
}

// oneof returns the oneof that f is in, other than the one that stands for the word optional.
func (f *member) oneof() protoreflect.OneofDescriptor {
	if oneof := f.field.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
		return oneof
	}
	return nil
}

func reflectOn(m any) protoreflect.Message { return m.(proto.Message).ProtoReflect() }

var unmarshalOptions = protojson.UnmarshalOptions{AllowPartial: true}

func (m *message) Open() bool      { return m.open }
func (m *message) WellKnown() bool { return m.wellKnown }

func (m *message) Unmarshal(data []byte, into any) error {
	return unmarshalOptions.Unmarshal(data, into.(proto.Message))
}

func (m *message) Merge(dst, src any)  { proto.Merge(dst.(proto.Message), src.(proto.Message)) }
func (m *message) Equal(a, b any) bool { return proto.Equal(a.(proto.Message), b.(proto.Message)) }

func (m *message) Members() []codec.Member {
	members := make([]codec.Member, len(m.members))
	for i, f := range m.members {
		members[i] = f
	}
	return members
}

func (m *message) CheckMembers(v any) (err error) {
	if len(reflectOn(v).GetUnknown()) > 0 {
		return errUnknownFields(m.descriptor)
	}
	if m.descriptor.ExtensionRanges().Len() > 0 {
		proto.RangeExtensions(v.(proto.Message), func(x protoreflect.ExtensionType, _ any) bool {
			err = fmt.Errorf("a record has no part for the extension %s; make %s a field of another type", x.TypeDescriptor().FullName(), m.descriptor.FullName())
			return false
		})
	}
	return err
}

func (f *member) Names() (json, proto, goName string) {
	return f.field.JSONName(), f.field.TextName(), f.goField.Name
}

func (f *member) Equal(a, b any) bool {
	x, y := reflectOn(a), reflectOn(b)
	return x.Has(f.field) == y.Has(f.field) && x.Get(f.field).Equal(y.Get(f.field))
}

func (f *member) Append(b []byte, v any, depth int) ([]byte, error) {
	if f.goField.Name != "" {
		if value, set := f.in(reflect.ValueOf(v).Elem()); set {
			return f.write(b, value, depth)
		}
		return b, nil
	}
	m := reflectOn(v)
	if !m.Has(f.field) {
		return b, nil
	}
	alone := m.New()
	alone.Set(f.field, m.Get(f.field))
	object, err := appendByReflection(nil, alone, depth+1)
	if err != nil {
		return nil, err
	}
	return append(b, bytes.TrimSuffix(object[len(f.prefix):], []byte("}"))...), nil
}

func (f *member) Unmarshal(data []byte, into any) error {
	m := reflectOn(into)
	alone := m.New()
	if err := unmarshalOptions.Unmarshal(fmt.Appendf(nil, "{%s%s}", f.prefix[1:], data), alone.Interface()); err != nil {
		return err
	}
	if !alone.Has(f.field) {
		m.Clear(f.field)
		return nil
	}
	if oneof := f.oneof(); oneof != nil && m.WhichOneof(oneof) != nil && !m.Has(f.field) {
		return fmt.Errorf("%s is set too, and the oneof %s holds only one", m.WhichOneof(oneof).JSONName(), oneof.Name())
	}
	m.Set(f.field, alone.Get(f.field))
	return nil
}
