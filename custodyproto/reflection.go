package custodyproto

import (
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/custody/custody/internal/codec"
)

// appendByReflection writes any message, with protojson.
func appendByReflection(b []byte, m protoreflect.Message, depth int) ([]byte, error) {
	// A Struct takes two messages for each level of JSON, and no message takes less than a byte.
	check := inspection{budget: codec.MaxSize}
	if err := check.message(m, 2*depth+2); err != nil {
		return nil, err
	}
	data, err := protojson.MarshalOptions{AllowPartial: true}.Marshal(m.Interface())
	if err == nil {
		err = codec.CheckDepth(data, depth)
	}
	if err != nil {
		return nil, err
	}
	// protojson varies its white space on purpose.
	return jsontext.AppendFormat(b, data)
}

// An inspection finds what protojson would drop, or would never finish.
type inspection struct{ budget int }

func (in *inspection) message(m protoreflect.Message, depth int) (err error) {
	switch in.budget--; {
	case depth <= 0:
		return codec.ErrTooDeep
	case in.budget < 0:
		return codec.ErrTooLarge
	case len(m.GetUnknown()) > 0:
		return errUnknownFields(m.Descriptor())
	}
	if packed, ok := m.Interface().(*anypb.Any); ok && packed.GetTypeUrl() != "" {
		inner, err := anypb.UnmarshalNew(packed, proto.UnmarshalOptions{AllowPartial: true})
		if err != nil {
			return fmt.Errorf("an Any of %.100q cannot be read; link its message: %w", packed.GetTypeUrl(), err)
		}
		return in.message(inner.ProtoReflect(), depth-1)
	}
	m.Range(func(field protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		err = in.value(field, v, depth-1)
		return err == nil
	})
	return err
}

func (in *inspection) value(field protoreflect.FieldDescriptor, v protoreflect.Value, depth int) (err error) {
	switch {
	case field.Message() == nil || field.IsMap() && field.MapValue().Message() == nil:
	case field.IsMap():
		v.Map().Range(func(_ protoreflect.MapKey, v protoreflect.Value) bool {
			err = in.message(v.Message(), depth)
			return err == nil
		})
	case field.IsList():
		for i := 0; i < v.List().Len() && err == nil; i++ {
			err = in.message(v.List().Get(i).Message(), depth)
		}
	default:
		err = in.message(v.Message(), depth)
	}
	return err
}

func errUnknownFields(d protoreflect.MessageDescriptor) error {
	return fmt.Errorf("a %s holds unknown fields, which JSON would drop; add them to the .proto file, or unmarshal it with DiscardUnknown", d.FullName())
}
