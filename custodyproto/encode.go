package custodyproto

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"sync"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/custody/custody/internal/codec"
)

// Append writes the bytes that protojson would, but straight from the struct where it can, which is many times faster.
func (m *message) Append(b []byte, v any, depth int) ([]byte, error) {
	return m.write(b, reflect.ValueOf(v), depth)
}

func (m *message) write(b []byte, pointer reflect.Value, depth int) (_ []byte, err error) {
	switch {
	case !m.open || m.wellKnown || pointer.IsNil():
		return appendByReflection(b, reflectOn(pointer.Interface()), depth)
	case depth <= 0:
		return nil, codec.ErrTooDeep
	case len(b) > codec.MaxSize:
		return nil, codec.ErrTooLarge
	}
	v, start := pointer.Elem(), len(b)
	if v.Field(m.unknown).Len() > 0 {
		return nil, errUnknownFields(m.descriptor)
	}
	for _, f := range m.members {
		if value, set := f.in(v); set {
			if b, err = f.write(append(b, f.prefix...), value, depth-1); err != nil {
				return nil, err
			}
		}
	}
	return enclose(b, start, '{', '}'), nil
}

// enclose puts brackets around elements that were each written after a comma.
func enclose(b []byte, start int, opening, closing byte) []byte {
	if len(b) == start {
		return append(b, opening, closing)
	}
	b[start] = opening
	return append(b, closing)
}

// in returns the member of the open struct v, and whether it is set.
func (f *member) in(v reflect.Value) (reflect.Value, bool) {
	switch v = v.Field(f.goField.Index[0]); v.Kind() {
	case reflect.Interface:
		if v.IsNil() || v.Elem().Type() != f.wrapper || v.Elem().IsNil() {
			return v, false
		}
		return v.Elem().Elem().Field(0), true
	case reflect.Int32, reflect.Int64:
		return v, v.Int() != 0
	case reflect.Float32, reflect.Float64:
		return v, math.Float64bits(v.Float()) != 0
	case reflect.String, reflect.Map:
		return v, v.Len() > 0
	case reflect.Slice:
		return v, v.Len() > 0 || !v.IsNil() && f.field.HasPresence()
	}
	return v, !v.IsZero()
}

// A writer writes the values of one field.
type writer struct {
	name    protoreflect.FullName
	enum    protoreflect.EnumDescriptor
	message func() *message // put off, because types recur
	elem    *writer         // of a list or a map
}

func newWriter(field protoreflect.FieldDescriptor, t reflect.Type) writer {
	switch {
	case field.IsMap():
		return writer{elem: new(newSingleWriter(field.MapValue(), t.Elem()))}
	case field.IsList():
		return writer{elem: new(newSingleWriter(field, t.Elem()))}
	}
	return newSingleWriter(field, t)
}

func newSingleWriter(field protoreflect.FieldDescriptor, t reflect.Type) writer {
	w := writer{name: field.FullName(), enum: field.Enum()}
	if field.Message() != nil {
		w.message = sync.OnceValue(func() *message { return planOf(t.Elem()) })
	}
	return w
}

func (w *writer) write(b []byte, v reflect.Value, depth int) (_ []byte, err error) {
	switch {
	case w.message != nil:
		return w.message().write(b, v, depth)
	case w.elem != nil && depth <= 0:
		return nil, codec.ErrTooDeep
	case w.elem != nil && v.Kind() == reflect.Map:
		return w.elem.writeMap(b, v, depth-1)
	case w.elem != nil:
		return w.elem.writeList(b, v, depth-1)
	}
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Bool:
		return strconv.AppendBool(b, v.Bool()), nil
	case reflect.Int32:
		return w.writeInt32(b, v.Int()), nil
	case reflect.Uint32:
		return strconv.AppendUint(b, v.Uint(), 10), nil
	case reflect.Int64:
		return append(strconv.AppendInt(append(b, '"'), v.Int(), 10), '"'), nil
	case reflect.Uint64:
		return append(strconv.AppendUint(append(b, '"'), v.Uint(), 10), '"'), nil
	case reflect.Float32:
		return appendFloat(b, v.Float(), 32), nil
	case reflect.Float64:
		return appendFloat(b, v.Float(), 64), nil
	case reflect.String:
		return w.writeString(b, v.String())
	}
	return append(base64.StdEncoding.AppendEncode(append(b, '"'), v.Bytes()), '"'), nil
}

func (w *writer) writeString(b []byte, s string) ([]byte, error) {
	b, err := codec.AppendString(b, s)
	if err != nil {
		return nil, errors.New(string(w.name) + " is not valid UTF-8; clean it with strings.ToValidUTF8, or make it bytes")
	}
	return b, nil
}

func (w *writer) writeInt32(b []byte, n int64) []byte {
	if w.enum != nil {
		if w.enum.FullName() == nullValue {
			return append(b, "null"...)
		}
		if value := w.enum.Values().ByNumber(protoreflect.EnumNumber(n)); value != nil {
			return append(append(append(b, '"'), value.Name()...), '"')
		}
	}
	return strconv.AppendInt(b, n, 10)
}

func appendFloat(b []byte, f float64, bits int) []byte {
	switch {
	case math.IsNaN(f):
		return append(b, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(b, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(b, `"-Infinity"`...)
	}
	return codec.AppendFloat(b, f, bits)
}

func (w *writer) writeList(b []byte, list reflect.Value, depth int) (_ []byte, err error) {
	start := len(b)
	for i := range list.Len() {
		if b, err = w.write(append(b, ','), list.Index(i), depth); err != nil {
			return nil, err
		}
	}
	return enclose(b, start, '[', ']'), nil
}

func (w *writer) writeMap(b []byte, m reflect.Value, depth int) (_ []byte, err error) {
	start, keys := len(b), m.MapKeys()
	slices.SortFunc(keys, func(x, y reflect.Value) int {
		switch {
		case x.CanInt():
			return cmp.Compare(x.Int(), y.Int())
		case x.CanUint():
			return cmp.Compare(x.Uint(), y.Uint())
		}
		return cmp.Compare(keyName(x), keyName(y))
	})
	for _, key := range keys {
		if b, err = w.writeString(append(b, ','), keyName(key)); err == nil {
			b, err = w.write(append(b, ':'), m.MapIndex(key), depth)
		}
		if err != nil {
			return nil, err
		}
	}
	return enclose(b, start, '{', '}'), nil
}

func keyName(key reflect.Value) string {
	if key.Kind() == reflect.String {
		return key.String()
	}
	return fmt.Sprint(key)
}
