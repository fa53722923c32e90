package codec

import (
	"reflect"
	"slices"
	"sync"
	"time"
)

type purpose uint8

const (
	forStorage purpose = iota // values must decode again
	forHashing                // values are only encoded
)

var (
	timeType = reflect.TypeFor[time.Time]()
	plans    sync.Map // planKey → *node
)

type planKey struct {
	typ     reflect.Type
	purpose purpose
	rules   string
}

func planWith(t reflect.Type, purpose purpose, types []Type) (*node, *Error) {
	rules, err := newRules(types)
	if err != nil {
		return nil, err
	}
	return planFor(t, purpose, rules)
}

func planFor(t reflect.Type, purpose purpose, rules rules) (*node, *Error) {
	key := planKey{t, purpose, rules.id}
	if n, ok := plans.Load(key); ok {
		return n.(*node), nil
	}
	p := planner{purpose: purpose, rules: rules, nodes: map[reflect.Type]*node{}}
	root, err := p.plan(t, "")
	for i := 0; err == nil && i < len(p.references); i++ {
		err = p.follow(p.references[i])
	}
	if err != nil {
		return nil, err
	}
	p.spread()
	plans.Store(key, root)
	return root, nil
}

// A planner puts off what slices, maps, pointers and unions refer to. Types recur
// only through those, so it never has to look into a node that is half made.
type planner struct {
	purpose    purpose
	rules      rules
	nodes      map[reflect.Type]*node
	references []reference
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
	case p.rules.message(t) != nil:
		n.setMessage(p.rules)
	case methodsOf(t) != 0:
		if err := n.setCustom(); err != nil {
			return nil, err.inField(path)
		}
	case n.setScalar():
		n.number = isJSONNumber(t)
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
		n.kind, n.owns, n.points = referenceKinds[k], true, k == reflect.Pointer
		p.references = append(p.references, reference{n, path})
	case k == reflect.Interface && p.rules.about(t) != nil:
		n.kind, n.owns = kindUnion, true
		p.references = append(p.references, reference{n, path})
	case k == reflect.Interface && p.purpose == forHashing:
		n.kind, n.owns = kindInterface, true
	case k == reflect.Interface:
		return nil, errorf("%v is an interface, and JSON does not record the type inside; list its variants with custody.Union in Types, or use a concrete type or json.RawMessage", t).inField(path)
	default:
		return nil, errorf(`%v has no JSON form; tag the field json:"-" to leave it unsaved, or use a type with marshal methods`, t).inField(path)
	}
	return n, nil
}

var referenceKinds = map[reflect.Kind]kind{reflect.Slice: kindSlice, reflect.Map: kindMap, reflect.Pointer: kindPointer}

func isByte(t reflect.Type) bool { return t == reflect.TypeFor[byte]() }

func (p *planner) follow(r reference) (err *Error) {
	n := r.node
	switch n.kind {
	case kindUnion:
		return p.planUnion(n, r.path)
	case kindPointer:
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

// spread marks the nodes that lead to a transient field or to a pointer.
func (p *planner) spread() {
	for again := true; again; {
		again = false
		for _, n := range p.nodes {
			inner := n.inner()
			transient := n.transient || slices.ContainsFunc(inner, func(m *node) bool { return m.transient })
			points := n.points || slices.ContainsFunc(inner, func(m *node) bool { return m.points })
			again = again || transient != n.transient || points != n.points
			n.transient, n.points = transient, points
		}
	}
}

// inner returns the plans of what a value of n's type holds directly.
func (n *node) inner() (inner []*node) {
	if n.elem != nil {
		inner = append(inner, n.elem)
	}
	for _, f := range n.slots {
		inner = append(inner, f.node)
	}
	if n.kind == kindUnion {
		for _, v := range n.union.Load().variants {
			inner = append(inner, v.node)
		}
	}
	return inner
}
