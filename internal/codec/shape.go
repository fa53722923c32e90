package codec

import (
	"reflect"
	"slices"
	"sync"
	"time"
	"unsafe"
)

// A shaper plans shapes: how to copy and compare the memory of a type whose JSON
// is another's work, unexported fields included.
type shaper struct {
	rules rules // set for messages, which own all that they point to

	mu      sync.Mutex
	nodes   map[reflect.Type]*node
	pending []*node
}

func newShape(t reflect.Type, rules rules) *node {
	s := &shaper{rules: rules, nodes: map[reflect.Type]*node{}}
	return s.complete(t)
}

// admit adds the type inside the interface at p to the variants of n.
func (s *shaper) admit(n *node, p unsafe.Pointer) *variant {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := newVariant(n, s.complete(n.at(p).Elem().Type()))
	n.union.Store(n.union.Load().with(v))
	return v
}

func (s *shaper) complete(t reflect.Type) *node {
	root := s.shape(t)
	for ; len(s.pending) > 0; s.pending = s.pending[1:] {
		n := s.pending[0]
		if n.elem = s.shape(n.typ.Elem()); n.kind == kindMap {
			n.typedMap = typedMapFor(n)
		}
	}
	return root
}

func (s *shaper) shape(t reflect.Type) *node {
	if n := s.nodes[t]; n != nil {
		return n
	}
	n := newNode(t)
	s.nodes[t] = n
	n.message = s.rules.message(t)
	n.wellKnown = n.message != nil && n.message.WellKnown()
	switch k := t.Kind(); {
	case t == timeType:
		n.kind = kindTime
	case t == reflect.TypeFor[*time.Location]():
		n.kind = kindBits
	case t.PkgPath() == "unique": // a handle, as in netip.Addr, is its pointer
		n.kind, n.exact, n.dense = kindBits, true, true
	case n.message != nil && !n.message.Open():
		n.kind, n.owns = kindMessage, true
	case n.setScalar():
	case k == reflect.Struct:
		var slots []field
		for sf := range t.Fields() {
			if sf.Name != "_" && (n.message == nil || sf.IsExported() || sf.Name == "unknownFields") {
				slots = append(slots, field{node: s.shape(sf.Type), offset: sf.Offset, goName: sf.Name})
			}
		}
		n.setStruct(slots)
	case k == reflect.Array:
		n.setArray(s.shape(t.Elem()))
	case k == reflect.Interface:
		n.kind, n.owns, n.shaper = kindUnion, true, s
		n.union.Store(new(union))
	case k == reflect.Map && !s.shape(t.Key()).exact, referenceKinds[k] == 0:
		n.kind = kindForeign
	default:
		n.kind, n.owns = referenceKinds[k], true
		if k == reflect.Map {
			n.key = s.shape(t.Key())
		}
		if k == reflect.Pointer && t.Elem().PkgPath() != "math/big" && s.rules.types == nil {
			n.ownership.Store(unseen)
		}
		s.pending = append(s.pending, n)
	}
	return n
}

// plain reports whether every value of the shape n is a finite tree that has all its memory to itself.
func (n *node) plain(outer []*node) bool {
	if n.kind == kindUnion || n.kind == kindForeign || n.ownership.Load() != owned || slices.Contains(outer, n) {
		return false
	}
	return !slices.ContainsFunc(n.inner(), func(m *node) bool { return !m.plain(append(outer, n)) })
}

// What a type of pointer in a shape refers to. It is set once, by the first survey that meets one.
const (
	owned  int32 = iota // a part of the value, which a copy needs its own of
	unseen              // not known yet
	common              // something outside the value, such as an entry in the game's table of items
)

// A survey compares two values that were unmarshaled from the same JSON. Where they
// hold the same pointer it is common, and otherwise owned.
type survey struct {
	spans spans
	depth int
}

// survey reports whether copying the memory at a gives what unmarshaling it once more, as at b, does.
func (n *node) survey(a, b unsafe.Pointer) bool {
	var s survey
	s.spans.add(a, n.size, "")
	if !s.walk(n, a, b) {
		return false
	}
	_, overlaps := s.spans.overlap()
	return !overlaps
}

const (
	maxSurveyDepth = 8 * MaxDepth
	maxSurveySpans = 1 << 20
)

func (s *survey) walk(n *node, a, b unsafe.Pointer) bool {
	switch {
	case n.size == 0:
		return true
	case n.typ.PkgPath() == "sync": // a copy could catch a lock while it is held
		return false
	case n.kind == kindForeign:
		return sameBytes(a, b, n.size)
	case n.kind == kindStruct:
		return !slices.ContainsFunc(n.slots, func(f field) bool { return !s.walk(f.node, f.in(a), f.in(b)) })
	case n.kind == kindArray:
		return s.elements(n.elem, a, b, n.length)
	case !n.owns:
		return true
	}
	x, y := *(*unsafe.Pointer)(a), *(*unsafe.Pointer)(b)
	if x == nil || y == nil {
		return x == y
	}
	if s.depth++; s.depth > maxSurveyDepth || len(s.spans) > maxSurveySpans {
		return false
	}
	defer func() { s.depth-- }()
	switch n.kind {
	case kindUnion:
		v := n.variant(a)
		return x == y && s.walk(v.node, v.in(a), v.in(b))
	case kindSlice:
		count := (*sliceHeader)(a).len
		s.spans.add(x, uintptr(count)*n.elem.size, "")
		return count == (*sliceHeader)(b).len && s.elements(n.elem, x, y, count)
	case kindMap:
		s.spans.add(x, 1, "")
		return n.pairMaps(a, b, func(x, y unsafe.Pointer) bool { return s.walk(n.elem, x, y) })
	}
	if x == y {
		n.ownership.CompareAndSwap(unseen, common)
		return n.ownership.Load() == common || n.elem.size == 0
	}
	n.ownership.CompareAndSwap(unseen, owned)
	s.spans.add(x, n.elem.size, "")
	return n.ownership.Load() == owned && s.walk(n.elem, x, y)
}

func (s *survey) elements(n *node, a, b unsafe.Pointer, count int) bool {
	for i := 0; i < count && !n.dense; i++ {
		if !s.walk(n, n.index(a, i), n.index(b, i)) {
			return false
		}
	}
	return true
}
