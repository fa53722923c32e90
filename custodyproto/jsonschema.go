package custodyproto

import (
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/custody/custody/internal/codec"
)

const nullValue protoreflect.FullName = "google.protobuf.NullValue"

var null = codec.Nullable()

func (m *message) Describe(d *codec.Definitions) *codec.Schema {
	return describeMessage(m.descriptor, d)
}
func (f *member) Describe(d *codec.Definitions) *codec.Schema { return describeField(f.field, d) }

func describeMessage(m protoreflect.MessageDescriptor, d *codec.Definitions) *codec.Schema {
	if s := describeWellKnown(m, d); s != nil {
		return s
	}
	return d.Define(m.FullName(), string(m.FullName()), func() *codec.Schema {
		s := codec.Nullable("object")
		s.Title, s.Properties, s.Additional = string(m.FullName()), map[string]*codec.Schema{}, new(false)
		for i := range m.Fields().Len() {
			field := m.Fields().Get(i)
			for _, name := range namesOf(field) {
				s.Properties[name] = describeField(field, d)
				s.Properties[name].Alias = name != field.JSONName()
				if rule := describeOneof(field, name); rule != nil {
					s.AllOf = append(s.AllOf, rule)
				}
			}
		}
		if m.ExtensionRanges().Len() > 0 {
			s.PatternProperties = map[string]*codec.Schema{`^\[.*\]$`: {}}
		}
		return s
	})
}

func namesOf(field protoreflect.FieldDescriptor) []string {
	return slices.Compact([]string{field.JSONName(), field.TextName()})
}

// describeOneof returns the rule that the rest of a oneof is unset when field is set under this name, or nil.
func describeOneof(field protoreflect.FieldDescriptor, name string) *codec.Schema {
	oneof := field.ContainingOneof()
	if oneof == nil || oneof.Fields().Len() == 1 {
		return nil
	}
	var others []string
	for i := range oneof.Fields().Len() {
		if other := oneof.Fields().Get(i); other.Number() != field.Number() {
			for _, name := range namesOf(other) {
				others = append(others, regexp.QuoteMeta(name))
			}
		}
	}
	return &codec.Schema{
		If:   &codec.Schema{Required: []string{name}, Properties: map[string]*codec.Schema{name: {Not: null}}},
		Then: &codec.Schema{PatternProperties: map[string]*codec.Schema{"^(" + strings.Join(others, "|") + ")$": null}},
	}
}

// describeWellKnown returns nil unless m has a JSON form of its own.
func describeWellKnown(m protoreflect.MessageDescriptor, d *codec.Definitions) *codec.Schema {
	if m.FullName().Parent() != "google.protobuf" {
		return nil
	}
	s := codec.Nullable("string")
	switch m.Name() {
	case "Timestamp":
		s.Format = "date-time"
	case "Duration":
		s.Pattern = codec.SecondsPattern
	case "FieldMask":
	case "Any", "Struct":
		s = codec.Nullable("object")
	case "ListValue":
		s = codec.Nullable("array")
	case "Value":
		s = new(codec.Schema)
	case "BoolValue", "BytesValue", "DoubleValue", "FloatValue", "Int32Value", "Int64Value", "StringValue", "UInt32Value", "UInt64Value":
		s = describeSingle(m.Fields().Get(0), d)
	default:
		return nil
	}
	return s
}

func describeField(field protoreflect.FieldDescriptor, d *codec.Definitions) *codec.Schema {
	switch {
	case field.IsList():
		s := codec.Nullable("array")
		s.Items = describeElement(field, d)
		return s
	case field.IsMap():
		s := codec.Nullable("object")
		s.PatternProperties = map[string]*codec.Schema{"": describeElement(field.MapValue(), d)}
		if kind := field.MapKey().Kind(); kind == protoreflect.BoolKind {
			s.PropertyNames = &codec.Schema{Enum: codec.Names("true", "false")}
		} else if kind != protoreflect.StringKind {
			s.PropertyNames = &codec.Schema{Pattern: describeSingle(field.MapKey(), d).Pattern + `|^(\+|-?0)[0-9]+$`}
		}
		return s
	}
	return describeSingle(field, d)
}

// describeElement describes what a list or a map holds, where null is not a way to leave something unset.
func describeElement(field protoreflect.FieldDescriptor, d *codec.Definitions) *codec.Schema {
	s := describeSingle(field, d)
	if m, e := field.Message(), field.Enum(); (m == nil || m.FullName() != "google.protobuf.Value") && (e == nil || e.FullName() != nullValue) {
		s.Not = null
	}
	return s
}

func describeSingle(field protoreflect.FieldDescriptor, d *codec.Definitions) *codec.Schema {
	switch kind := field.Kind(); kind {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return describeMessage(field.Message(), d)
	case protoreflect.BoolKind:
		return codec.Nullable("boolean")
	case protoreflect.StringKind:
		return codec.Nullable("string")
	case protoreflect.BytesKind:
		s := codec.Nullable("string")
		s.Pattern = `^[A-Za-z0-9+/_\r\n=-]*$`
		return s
	case protoreflect.EnumKind:
		var names []string
		for i := range field.Enum().Values().Len() {
			names = append(names, string(field.Enum().Values().Get(i).Name()))
		}
		number := codec.Integer(32, true)
		number.Alias = true // but for a number that has no name
		return &codec.Schema{AnyOf: []*codec.Schema{{Enum: codec.Names(names...)}, number}}
	case protoreflect.FloatKind:
		return orText(codec.Float(32), floatPattern)
	case protoreflect.DoubleKind:
		return orText(codec.Float(64), floatPattern)
	default:
		bits, name := 32, kind.String()
		if strings.HasSuffix(name, "64") {
			bits = 64
		}
		signed := name[0] == 'i' || name[0] == 's'
		return orText(codec.Integer(bits, signed), codec.IntegerPattern(bits, signed)+`|^-0$|^-?[0-9]+[.eE][0-9eE+-]+$`)
	}
}

const floatPattern = `^(NaN|-?Infinity|-?[0-9][0-9.eE+-]*)$`

// orText lets a number also come in a string.
func orText(number *codec.Schema, pattern string) *codec.Schema {
	number.Type, number.Pattern = append(number.Type, "string"), pattern
	return number
}
