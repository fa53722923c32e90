package codec

import (
	"bytes"
	"encoding"
	"reflect"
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
	for iface, method := range methodInterfaces {
		if reflect.PointerTo(t).Implements(iface) && !methodOfNumber(t, iface) {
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
	n.kind, n.shape = kindCustom, newShape(n.typ, rules{})
	if n.surveyed = !n.shape.plain(nil); n.surveyed {
		n.owns, n.points = true, true
	} else {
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

func (n *node) marshal(p unsafe.Pointer) ([]byte, error) {
	return json.Marshal(n.pointer(p), jsonOptions)
}

func (n *node) unmarshalOnly(data []byte, p unsafe.Pointer) error {
	return json.Unmarshal(data, n.pointer(p), jsonOptions)
}

func (n *node) equalCustom(a, b unsafe.Pointer) bool {
	if sameBytes(a, b, n.size) || !n.opaque.Load() && n.shape.equal(a, b) {
		return true
	}
	if n.exact {
		return false
	}
	x, errX := n.marshal(a)
	y, errY := n.marshal(b)
	return errX == nil && errY == nil && bytes.Equal(x, y)
}

func (c *copier) unshareCustom(n *node, dst, src unsafe.Pointer) {
	if !n.surveyed || !c.foreign && !n.opaque.Load() {
		c.unshare(n.shape, dst, src)
		return
	}
	if n.at(src).IsZero() {
		return
	}
	n.at(dst).SetZero()
	data, err := n.marshal(src)
	if err == nil {
		err = n.unmarshal(data, dst)
	}
	if err != nil {
		// Every value that is copied has made this trip once already.
		panic(errorf("the marshal methods of %v failed on a value that they accepted before; make them depend on the value alone", n.typ).because(err))
	}
}

// unmarshal fills the zero value at p, and finds out whether its memory can be copied.
func (n *node) unmarshal(data []byte, p unsafe.Pointer) error {
	if err := n.unmarshalOnly(data, p); err != nil {
		return err
	}
	if n.surveyed && !n.opaque.Load() {
		if twin := n.alloc(); n.unmarshalOnly(data, twin) != nil || !n.shape.survey(p, twin) {
			n.opaque.Store(true)
		}
	}
	return nil
}

// comesBack reports whether back is the value at p, whose JSON is data. Neither need be finite.
func (n *node) comesBack(p, back unsafe.Pointer, data []byte) bool {
	if !n.surveyed {
		return n.equalCustom(p, back)
	}
	again, err := n.marshal(back)
	return err == nil && bytes.Equal(again, data)
}

// decodeCustom fills the zero value at p from data, having checked that saving it again would lose nothing.
func (n *node) decodeCustom(data []byte, p unsafe.Pointer) *Error {
	if err := n.unmarshal(data, p); err != nil {
		return errMisfit(n).because(err)
	}
	if string(data) == "null" && n.at(p).IsZero() {
		return nil
	}
	again, err := n.marshal(p)
	if err == nil && bytes.Equal(again, data) {
		return nil
	}
	if n.surveyed {
		// Copying cannot fail, but unmarshal methods may accept what does not marshal.
		if _, err := n.encodeCustom(p); err != nil {
			return err
		}
	}
	if err != nil {
		return nil // nothing can overwrite the data while the value does not marshal
	}
	return n.checkLoss(data, again)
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
	if err := n.unmarshalOnly(data, back); err != nil {
		return nil, errorf("this %v cannot unmarshal its own JSON; correct the value or its marshal methods", n.typ).because(err)
	}
	if !n.comesBack(p, back, data) {
		return nil, errorf("this %v would come back as a different value; make its marshal methods deterministic and keep all its data", n.typ)
	}
	return data, nil
}
