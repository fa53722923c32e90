package codec

import (
	"iter"
	"reflect"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
)

// Unknown, or a type defined from it, is the field that keeps the members for which its struct has no other.
type Unknown struct {
	// members has `,"name":value` for each.
	members string //nolint:unused // plans reach it by its offset
}

// isUnknown reports whether t is Unknown, or a struct whose only field hides one.
func isUnknown(t reflect.Type) bool {
	unknown := reflect.TypeFor[Unknown]()
	return t.ConvertibleTo(unknown) || t.Kind() == reflect.Struct && t.NumField() == 1 && t.Field(0).Type == unknown && !t.Field(0).IsExported()
}

// keeper returns the field that takes the unknown members of the struct n, if it has one.
// One behind an embedded pointer does not, because that would turn nil into a struct.
func (n *node) keeper() *field {
	for i := range n.unknowns {
		if n.unknowns[i].via == nil {
			return &n.unknowns[i]
		}
	}
	return nil
}

func errUnknownMember(n *node, name string) *Error {
	return errorf("the type has no field for this member; embed custody.Unknown in %v to keep what newer builds add, restore the field, or remove the member in a migration", n.typ).inField(nameStep(name))
}

func errKeptTwice(n *node, name string) *Error {
	return errorf("two Unknown fields hold this member; keep one Unknown in %v", n.typ).inField(nameStep(name))
}

func appendMember(members []byte, name string, value []byte) []byte {
	members, _ = jsontext.AppendQuote(append(members, ','), name) // the name was read from valid JSON
	return append(append(members, ':'), value...)
}

// kept yields the members that the struct at p keeps. Their values must not be changed.
func (n *node) kept(p unsafe.Pointer) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for i := range n.unknowns {
			members := (*string)(n.unknowns[i].find(p))
			if members == nil {
				continue
			}
			for s := (scanner{data: unsafe.Slice(unsafe.StringData(*members), len(*members))}); s.take(','); {
				name, _ := s.text()
				if s.take(':'); !yield(borrow(name), s.raw()) {
					return
				}
			}
		}
	}
}

// checkKept refuses a kept member that would not come back, having been moved from another type.
func (n *node) checkKept(name, tag string) *Error {
	if i, _ := n.lookUp(name); i >= 0 || tag != "" && name == tag || n.keeper() == nil {
		return errorf("an Unknown that came from another type holds this member, and %v cannot keep it; leave each Unknown with its own type", n.typ).inField(nameStep(name))
	}
	return nil
}

func (e *encoder) kept(n *node, p unsafe.Pointer, tag string) *Error {
	var seen map[string]bool
	for name, value := range n.kept(p) {
		if err := n.checkKept(name, tag); err != nil {
			return err
		}
		if len(n.unknowns) > 1 {
			if seen[name] {
				return errKeptTwice(n, name)
			} else if seen == nil {
				seen = map[string]bool{}
			}
			seen[name] = true
		}
		if nestsDeeper(value, MaxDepth-e.depth) {
			return errTooDeep().inField(nameStep(name))
		}
		e.buf = appendMember(e.buf, name, value)
	}
	return nil
}
