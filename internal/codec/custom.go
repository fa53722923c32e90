package codec

import (
	"bytes"
	"encoding"
	"reflect"
	"slices"
	"time"
	"unsafe"

	"github.com/go-json-experiment/json"
)

// methods is the set of marshal methods that a type has.
type methods uint8

const (
	marshalsJSON methods = 1 << iota
	unmarshalsJSON
	marshalsText
	unmarshalsText

	jsonPair = marshalsJSON | unmarshalsJSON
	textPair = marshalsText | unmarshalsText
)

var methodInterfaces = map[reflect.Type]methods{
	reflect.TypeFor[json.Marshaler]():           marshalsJSON,
	reflect.TypeFor[json.MarshalerTo]():         marshalsJSON,
	reflect.TypeFor[json.Unmarshaler]():         unmarshalsJSON,
	reflect.TypeFor[json.UnmarshalerFrom]():     unmarshalsJSON,
	reflect.TypeFor[encoding.TextMarshaler]():   marshalsText,
	reflect.TypeFor[encoding.TextAppender]():    marshalsText,
	reflect.TypeFor[encoding.TextUnmarshaler](): unmarshalsText,
}

func methodsOf(t reflect.Type) (has methods) {
	if isJSONNumber(t) {
		return 0
	}
	for iface, method := range methodInterfaces {
		if reflect.PointerTo(t).Implements(iface) {
			has |= method
		}
	}
	return has
}

// setCustom makes n the plan of a type with marshal methods.
func (n *node) setCustom() *Error {
	has := methodsOf(n.typ)
	switch {
	case has&(marshalsJSON|marshalsText) == 0:
		return errorf("%v has an unmarshal method and no marshal method; add the matching MarshalJSON or MarshalText", n.typ)
	case n.purpose == forStorage && has&jsonPair != jsonPair && has&textPair != textPair:
		return errorf("%v has a marshal method without its unmarshal method; add the matching UnmarshalJSON or UnmarshalText", n.typ)
	}
	if err := checkPromotion(n.typ); err != nil {
		return err
	}
	n.kind, n.owns = kindCustom, true
	if n.shape = shapeOf(n.typ, nil); n.shape != nil {
		n.owns, n.exact, n.dense = n.shape.owns, n.shape.exact, n.shape.dense
	}
	return nil
}

// checkPromotion refuses a struct that may have its marshal methods from an
// embedded field, because those know nothing of the fields beside it.
func checkPromotion(t reflect.Type) *Error {
	if t.Kind() != reflect.Struct {
		return nil
	}
	for sf := range t.Fields() {
		if !sf.Anonymous {
			continue
		}
		indirect := sf.Type.Kind() == reflect.Pointer || sf.Type.Kind() == reflect.Interface
		promotes := false
		for iface := range methodInterfaces {
			promotes = promotes || sf.Type.Implements(iface) || reflect.PointerTo(sf.Type).Implements(iface)
		}
		if !promotes {
			continue
		}
		if indirect || t.NumField() > 1 {
			return errorf("the marshal methods of the embedded %v would stand for all of %v; make it a named field", sf.Type, t).inField(sf.Name)
		}
		if err := checkPromotion(sf.Type); err != nil {
			return err.inField(sf.Name)
		}
	}
	return nil
}

// shapeOf plans copying and comparing the memory of t, unexported fields included.
// It returns nil if t is recursive or holds a pointer whose identity may matter.
func shapeOf(t reflect.Type, outer []reflect.Type) *node {
	if slices.Contains(outer, t) {
		return nil
	}
	outer = append(outer, t)
	n := newNode(t)
	switch k := t.Kind(); {
	case t == timeType:
		n.kind = kindTime
	case t == reflect.TypeFor[*time.Location]():
		n.kind = kindBits
	case t.PkgPath() == "unique": // a handle, as in netip.Addr, is its pointer
		n.kind, n.exact, n.dense = kindBits, true, true
	case n.setScalar():
	case k == reflect.Struct:
		var fields []field
		for sf := range t.Fields() {
			if sf.Name == "_" {
				continue
			}
			shape := shapeOf(sf.Type, outer)
			if shape == nil {
				return nil
			}
			fields = append(fields, field{node: shape, offset: sf.Offset})
		}
		n.setStruct(fields)
	case k == reflect.Array:
		elem := shapeOf(t.Elem(), outer)
		if elem == nil {
			return nil
		}
		n.setArray(elem)
	case k == reflect.Map:
		if n.key = shapeOf(t.Key(), outer); n.key == nil || !n.key.exact {
			return nil
		}
		fallthrough
	case k == reflect.Slice, k == reflect.Pointer && t.Elem().PkgPath() == "math/big":
		n.kind, n.owns = referenceKinds[k], true
		if n.elem = shapeOf(t.Elem(), outer); n.elem == nil {
			return nil
		}
	default:
		return nil
	}
	return n
}

func (n *node) marshal(p unsafe.Pointer) ([]byte, error) {
	return json.Marshal(n.pointer(p), jsonOptions)
}

func (n *node) equalCustom(a, b unsafe.Pointer) bool {
	if n.shape != nil && n.shape.equal(a, b) || sameBytes(a, b, n.size) {
		return true
	}
	if n.exact {
		return false
	}
	x, errX := n.marshal(a)
	y, errY := n.marshal(b)
	return errX == nil && errY == nil && bytes.Equal(x, y)
}

func (n *node) unshareCustom(dst, src unsafe.Pointer) {
	if n.shape != nil {
		n.shape.unshare(dst, src)
		return
	}
	if n.at(src).IsZero() {
		return
	}
	n.at(dst).SetZero()
	data, err := n.marshal(src)
	if err == nil {
		err = json.Unmarshal(data, n.pointer(dst), jsonOptions)
	}
	if err != nil {
		// Every trusted value has made this trip once already.
		panic(errorf("the marshal methods of %v failed on a value that they accepted before; make them depend on the value alone", n.typ).because(err))
	}
}

// encodeCustom returns the JSON of the value at p, having checked that it comes back.
func (n *node) encodeCustom(p unsafe.Pointer) ([]byte, *Error) {
	data, err := n.marshal(p)
	switch {
	case err != nil:
		return nil, errorf("this %v does not marshal to valid JSON; correct the value or its marshal method", n.typ).because(err)
	case len(data) > MaxSize:
		return nil, errTooLarge()
	case n.purpose == forHashing:
		return data, nil
	}
	back := n.alloc()
	if err := json.Unmarshal(data, n.pointer(back), jsonOptions); err != nil {
		return nil, errorf("this %v cannot unmarshal its own JSON; correct the value or its marshal methods", n.typ).because(err)
	}
	if !n.equalCustom(p, back) {
		return nil, errorf("this %v would come back as a different value; make its marshal methods deterministic and keep all its data", n.typ)
	}
	return data, nil
}
