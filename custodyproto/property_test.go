package custodyproto

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/custody/custody/internal/codec"
	"github.com/custody/custody/internal/testing/gamepb"
)

func oneOf[V any](r *rand.Rand, values ...V) V { return values[r.IntN(len(values))] }

func scramble(r *rand.Rand, m protoreflect.Message, depth int) {
	for i := range m.Descriptor().Fields().Len() {
		switch field := m.Descriptor().Fields().Get(i); {
		case depth == 0 || r.IntN(2) == 0 || field.Name() == "extra" || field.Name() == "settings" || field.Name() == "nanos":
		case field.Name() == "seconds":
			m.Set(field, protoreflect.ValueOf(r.Int64N(1e10)))
		case field.IsList():
			for list := m.Mutable(field).List(); r.IntN(3) > 0; {
				list.Append(draw(r, field, list.NewElement(), depth))
			}
		case field.IsMap():
			for entries := m.Mutable(field).Map(); r.IntN(4) > 0; {
				entries.Set(draw(r, field.MapKey(), field.MapKey().Default(), depth).MapKey(), draw(r, field.MapValue(), entries.NewValue(), depth))
			}
		default:
			m.Set(field, draw(r, field, m.NewField(field), depth))
		}
	}
}

func draw(r *rand.Rand, field protoreflect.FieldDescriptor, zero protoreflect.Value, depth int) protoreflect.Value {
	if field.Message() != nil {
		scramble(r, zero.Message(), depth-1)
		return zero
	}
	float := oneOf(r, 0, math.Copysign(0, -1), math.NaN(), math.Inf(1), math.Inf(-1), 1e-7, 1e21, r.NormFloat64())
	bits := oneOf(r, 0, 1, 9, 10, r.Uint64())
	switch zero.Interface().(type) {
	case bool:
		return protoreflect.ValueOf(bits&1 == 1)
	case int32:
		return protoreflect.ValueOf(int32(bits))
	case int64:
		return protoreflect.ValueOf(int64(bits))
	case uint32:
		return protoreflect.ValueOf(uint32(bits))
	case uint64:
		return protoreflect.ValueOf(bits)
	case float32:
		return protoreflect.ValueOf(float32(float))
	case float64:
		return protoreflect.ValueOf(float)
	case protoreflect.EnumNumber:
		return protoreflect.ValueOf(protoreflect.EnumNumber(bits))
	case string:
		return protoreflect.ValueOf(oneOf(r, "", "a", "B", "<é>\"\n\x01\u2028"))
	}
	return protoreflect.ValueOf(oneOf(r, []byte{}, []byte{255, 0}))
}

func validator(t *testing.T, schema []byte) func([]byte) error {
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	require.NoError(t, compiler.AddResource("urn:type", doc))
	compiled, err := compiler.Compile("urn:type")
	require.NoError(t, err)
	return func(data []byte) error {
		v, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
		require.NoError(t, err)
		return compiled.Validate(v)
	}
}

func TestBytesAreProtoJSONAndComeBack(t *testing.T) {
	values, err := codec.NewValue[*gamepb.Player](Messages().(codec.Type))
	require.NoError(t, err)
	records, err := codec.New[*gamepb.Player](Messages().(codec.Type))
	require.NoError(t, err)
	validate, validateRecord := validator(t, values.JSONSchema()), validator(t, records.JSONSchema())
	r, old, loaded := rand.New(rand.NewPCG(1, 0)), records.Blank(), map[int][]byte{}
	for range 300 {
		draft := records.Clone(old)
		if r.IntN(4) == 0 {
			proto.Reset(*draft)
		}
		scramble(r, (*draft).ProtoReflect(), 3)
		want, err := protojson.Marshal(*draft)
		require.NoError(t, err)
		want, err = jsontext.AppendFormat(nil, want)
		require.NoError(t, err)
		data, err := values.Encode(*draft)
		require.NoError(t, err)
		require.Equal(t, string(want), string(data))
		require.NoError(t, validate(data))
		require.NoError(t, validateRecord(data))

		next, changed, err := records.Advance(old, draft)
		require.NoError(t, err)
		for _, change := range changed {
			loaded[change.Index] = change.Data
		}
		back := records.Blank()
		for index, data := range loaded {
			if data != nil {
				require.NoError(t, records.DecodePart(back, index, data))
			}
		}
		scramble(r, (*draft).ProtoReflect(), 3)
		require.True(t, proto.Equal(*next, *back), "%s", want)
		old = next
	}
}

func TestSchemaAgreesWithTheDecoder(t *testing.T) {
	values, err := codec.NewValue[*gamepb.Player](Messages().(codec.Type))
	require.NoError(t, err)
	validate := validator(t, values.JSONSchema())
	names := []string{"displayName", "display_name", "DisplayName", "gold", "bag", "hand", "rank", "skills", "bank", "notes", "level", "speed", "position", "seen", "settings", `zone":"","mount`}
	for _, name := range names {
		for _, value := range []string{
			`null`, `true`, `-1`, `1.0`, `1.5`, `4294967296`, `1e400`, `"7"`, `"-7"`, `"x"`, `"NaN"`, `"RANK_KNIGHT"`, `"18446744073709551616"`, `"2026-01-01T00:00:00Z"`,
			`[]`, `[null]`, `[1e39]`, `[{"slot":1}]`, `[{"Slot":1}]`, `{}`, `{"count":"3"}`, `{"7":{}}`, `{"2147483648":{}}`, `{"true":"AA=="}`, `{"a":null}`,
		} {
			data := []byte(`{"` + name + `":` + value + `}`)
			_, err := values.Decode(data)
			assert.Equal(t, err == nil, validate(data) == nil, "%s: %v", data, err)
		}
	}
}
