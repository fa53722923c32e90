package codec

import "reflect"

// KeepsUnknown reports whether any [Unknown] in a value that was just decoded holds a member.
func KeepsUnknown[T any](decoded *T) bool { return keepsUnknown(reflect.ValueOf(decoded)) }

func keepsUnknown(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return keepsUnknown(v.Elem())
	case reflect.Struct, reflect.Slice, reflect.Array, reflect.Map:
	default:
		return false
	}
	switch {
	case isUnknown(v.Type()):
		return !v.IsZero()
	case methodsOf(v.Type()) != 0: // the codec did not fill it, and it may hold a cycle
		return false
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			if (field.IsExported() || field.Anonymous) && keepsUnknown(value) {
				return true
			}
		}
		return false
	}
	for _, element := range v.Seq2() {
		if keepsUnknown(element) {
			return true
		}
	}
	return false
}

// HasField reports whether M is a struct, or points to one, with a field that is stored under this name.
func (v *Value[M]) HasField(name string) bool {
	n := v.root
	if n.kind == kindPointer {
		n = n.elem
	}
	_, found := n.byName[name]
	return found
}
