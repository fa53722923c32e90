package codec

import (
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

type purpose uint8

const (
	forStorage purpose = iota // values must decode again
	forHashing                // values are only encoded
)

var (
	timeType = reflect.TypeFor[time.Time]()
	plans    [2]sync.Map // by purpose: reflect.Type → *node
)

func planFor(t reflect.Type, purpose purpose) (*node, *Error) {
	if n, ok := plans[purpose].Load(t); ok {
		return n.(*node), nil
	}
	p := planner{purpose: purpose, nodes: map[reflect.Type]*node{}}
	root, err := p.plan(t, "")
	for i := 0; err == nil && i < len(p.references); i++ {
		err = p.follow(p.references[i])
	}
	if err != nil {
		return nil, err
	}
	for _, n := range p.nodes {
		n.recheck = p.recheck
	}
	plans[purpose].Store(t, root)
	return root, nil
}

// A planner puts off what slices, maps and pointers refer to. Types recur only
// through those, so it never has to look into a node that is half made.
type planner struct {
	purpose    purpose
	nodes      map[reflect.Type]*node
	references []reference
	recheck    bool
}

type reference struct {
	node *node
	path string
}

func (p *planner) plan(t reflect.Type, path string) (*node, *Error) {
	if n := p.nodes[t]; n != nil {
		return n, nil
	}
	n := newNode(t)
	n.purpose = p.purpose
	p.nodes[t] = n
	switch k := t.Kind(); {
	case t == timeType:
		n.kind = kindTime
	case methodsOf(t) != 0:
		if err := n.setCustom(); err != nil {
			return nil, err.inField(path)
		}
		p.recheck = p.recheck || n.shape == nil
	case n.setScalar():
	case k == reflect.Struct:
		return n, p.planStruct(n, path)
	case k == reflect.Array:
		elem, err := p.plan(t.Elem(), path+"[]")
		if err != nil {
			return nil, err
		}
		n.setArray(elem)
		n.base64 = isByte(t.Elem())
	case k == reflect.Slice || k == reflect.Map || k == reflect.Pointer:
		n.owns = true
		n.kind = referenceKinds[k]
		p.references = append(p.references, reference{n, path})
	case k == reflect.Interface && p.purpose == forHashing:
		n.kind, n.owns = kindInterface, true
	case k == reflect.Interface:
		return nil, errorf("%v is an interface, and JSON does not record the type inside; use a concrete type, a struct with a pointer for each case, or json.RawMessage", t).inField(path)
	default:
		return nil, errorf("%v has no JSON form; remove it, or use a type with marshal methods", t).inField(path)
	}
	return n, nil
}

var referenceKinds = map[reflect.Kind]kind{reflect.Slice: kindSlice, reflect.Map: kindMap, reflect.Pointer: kindPointer}

func isByte(t reflect.Type) bool { return t == reflect.TypeFor[byte]() }

func (p *planner) follow(r reference) (err *Error) {
	n := r.node
	if n.kind == kindPointer {
		for t, hops := n.typ, 0; t.Kind() == reflect.Pointer; t, hops = t.Elem(), hops+1 {
			if hops > MaxDepth {
				return errorf("%v points only to more pointers; point to a struct", n.typ).inField(r.path)
			}
		}
		n.elem, err = p.plan(n.typ.Elem(), r.path)
		return err
	}
	if n.elem, err = p.plan(n.typ.Elem(), r.path+"[]"); err != nil {
		return err
	}
	if n.kind == kindSlice {
		n.base64 = isByte(n.typ.Elem())
		return nil
	}
	if n.key, err = p.plan(n.typ.Key(), r.path); err != nil {
		return err
	}
	if !n.key.fitForKey() {
		return errorf("%v cannot be a map key; use a string, an integer, or a type without pointers that has MarshalText and UnmarshalText", n.key.typ).inField(r.path)
	}
	n.typedMap = typedMapFor(n)
	return nil
}

func (n *node) fitForKey() bool {
	if n.kind == kindCustom {
		return methodsOf(n.typ)&marshalsText != 0 && (n.exact || n.purpose == forHashing)
	}
	return n.kind == kindString || n.kind == kindInt || n.kind == kindUint
}

func (p *planner) planStruct(n *node, path string) *Error {
	fields, err := p.appendFields(nil, n.typ, 0, path)
	if err != nil {
		return err
	}
	n.byName = make(map[string]int, len(fields))
	for i, f := range fields {
		if j, taken := n.byName[f.name]; taken {
			return errorf("the JSON name %q is also that of the field %s; give one of them another name in its json tag", f.name, fields[j].goName).inField(f.goName).inField(path)
		}
		n.byName[f.name] = i
	}
	// The library judges the syntax of tags when it first decodes a struct.
	if err := json.Unmarshal([]byte("{}"), n.pointer(n.alloc())); err != nil {
		return errorf("%v is not valid for JSON; correct the field or tag", n.typ).because(err).inField(path)
	}
	n.setStruct(fields)
	return nil
}

func (p *planner) appendFields(fields []field, t reflect.Type, base uintptr, path string) ([]field, *Error) {
	for sf := range t.Fields() {
		if sf.Name == "_" {
			continue
		}
		at := joinPath(path, sf.Name)
		tag := sf.Tag.Get("json")
		name, rest, _ := strings.Cut(tag, ",")
		options := strings.Split(rest, ",")
		embedded := sf.Anonymous && name == "" || slices.Contains(options, "embed")
		switch {
		case !sf.IsExported() && (!sf.Anonymous || sf.Type.Kind() != reflect.Struct):
			return nil, errorf("the field is unexported, so JSON would leave it out; export it, or keep it outside this type").inField(at)
		case tag == "-":
			return nil, errorf(`the field is tagged json:"-", so JSON would leave it out; remove the tag, or keep it outside this type`).inField(at)
		case embedded && (sf.Type.Kind() != reflect.Struct || methodsOf(sf.Type) != 0):
			return nil, errorf("only a struct without marshal methods can be embedded, and not by pointer; make %v a named field", sf.Type).inField(at)
		case embedded:
			var err *Error
			if fields, err = p.appendFields(fields, sf.Type, base+sf.Offset, at); err != nil {
				return nil, err
			}
			continue
		}
		n, err := p.plan(sf.Type, at)
		if err != nil {
			return nil, err
		}
		f := field{node: n, offset: base + sf.Offset, goName: sf.Name, name: name}
		if err := f.applyTag(options); err != nil {
			return nil, err.inField(at)
		}
		fields = append(fields, f)
	}
	return fields, nil
}

func (f *field) applyTag(options []string) *Error {
	if f.name == "" {
		f.name = f.goName
	}
	prefix, err := jsontext.AppendQuote([]byte{','}, f.name)
	if err != nil {
		return errorf("the name in the json tag is not UTF-8; correct it").because(err)
	}
	f.prefix = string(prefix) + ":"
	if slices.Contains(options, "omitempty") || slices.Contains(options, "omitzero") {
		f.zero = f.node.alloc()
	}
	f.quoted = slices.Contains(options, "string")
	if f.quoted && !isNumber(f.node.typ) {
		return errorf("the string option of the json tag suits only plain numbers; remove it")
	}
	return nil
}

// isNumber reports whether t is a number without marshal methods, or points to one.
func isNumber(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	v := reflect.Zero(t)
	return methodsOf(t) == 0 && (v.CanInt() || v.CanUint() || v.CanFloat())
}
