package codec

import (
	"encoding/binary"
	"maps"
	"reflect"
	"unsafe"
)

// A typedMap handles a map of plain keys and values as the map of strings and
// unsigned integers that has the same layout and hash, at compiled speed.
type typedMap struct {
	clone func(dst, src unsafe.Pointer)
	equal func(a, b unsafe.Pointer) bool
	load  func(m, keys, values unsafe.Pointer)
}

func typedMapFor(n *node) *typedMap {
	switch {
	case n.key.kind == kindString:
		return typedMapWithKey[string](n.elem)
	case n.key.kind != kindInt && n.key.kind != kindUint:
		return nil
	case n.key.size == 8:
		return typedMapWithKey[uint64](n.elem)
	case n.key.size == 4:
		return typedMapWithKey[uint32](n.elem)
	}
	return nil
}

func typedMapWithKey[K comparable](elem *node) *typedMap {
	switch {
	case elem.kind == kindString:
		return newTypedMap[K, string]()
	case elem.kind > kindString:
		return nil
	case elem.size == 8:
		return newTypedMap[K, uint64]()
	case elem.size == 4:
		return newTypedMap[K, uint32]()
	case elem.size == 1:
		return newTypedMap[K, uint8]()
	}
	return nil
}

func newTypedMap[K, V comparable]() *typedMap {
	return &typedMap{
		clone: func(dst, src unsafe.Pointer) { *(*map[K]V)(dst) = maps.Clone(*(*map[K]V)(src)) },
		equal: func(a, b unsafe.Pointer) bool { return maps.Equal(*(*map[K]V)(a), *(*map[K]V)(b)) },
		load: func(p, keys, values unsafe.Pointer) {
			m := *(*map[K]V)(p)
			ks, vs, i := unsafe.Slice((*K)(keys), len(m)), unsafe.Slice((*V)(values), len(m)), 0
			for k, v := range m {
				ks[i], vs[i] = k, v
				i++
			}
		},
	}
}

// entries is pooled room for the keys and values of one map, which have no
// address while they are inside it.
type entries struct {
	node         *node
	keys, values reflect.Value // settable slices
	text         []byte        // backs the strings in members and positions
	members      []member
	positions    map[string]int // by the identity of the key
}

type member struct {
	name     string
	position int
}

// entries returns room for count zeroed entries of the map type n.
func (n *node) entries(count int) *entries {
	e, _ := n.scratch.Get().(*entries)
	if e == nil {
		e = &entries{
			node:      n,
			keys:      reflect.New(reflect.SliceOf(n.key.typ)).Elem(),
			values:    reflect.New(reflect.SliceOf(n.elem.typ)).Elem(),
			positions: map[string]int{},
		}
	}
	e.extend(count)
	return e
}

func (e *entries) extend(more int) {
	e.keys.Grow(more)
	e.keys.SetLen(e.keys.Len() + more)
	e.values.Grow(more)
	e.values.SetLen(e.values.Len() + more)
}

func (e *entries) release() {
	e.keys.Clear()
	e.keys.SetLen(0)
	e.values.Clear()
	e.values.SetLen(0)
	clear(e.members)
	clear(e.positions)
	e.text, e.members = e.text[:0], e.members[:0]
	e.node.scratch.Put(e)
}

func (e *entries) key(i int) unsafe.Pointer { return e.node.key.index(e.keys.UnsafePointer(), i) }

func (e *entries) value(i int) unsafe.Pointer { return e.node.elem.index(e.values.UnsafePointer(), i) }

// load copies the entries of the map at p to the first positions.
func (e *entries) load(p unsafe.Pointer) {
	if typed := e.node.typedMap; typed != nil {
		typed.load(p, e.key(0), e.value(0))
		return
	}
	for i, iter := 0, e.node.at(p).MapRange(); iter.Next(); i++ {
		e.keys.Index(i).SetIterKey(iter)
		e.values.Index(i).SetIterValue(iter)
	}
}

// identity returns a string that is the same for equal keys and for no others.
func (e *entries) identity(i int) string {
	if e.node.key.kind == kindString {
		return *(*string)(e.key(i))
	}
	start := len(e.text)
	e.text = e.node.key.appendIdentity(e.text, e.key(i))
	return borrow(e.text[start:])
}

func (n *node) appendIdentity(b []byte, p unsafe.Pointer) []byte {
	switch {
	case n.dense:
		return append(b, bytesAt(p, n.size)...)
	case n.kind == kindString:
		s := *(*string)(p)
		return append(binary.AppendUvarint(b, uint64(len(s))), s...)
	case n.kind == kindCustom:
		return n.shape.appendIdentity(b, p)
	}
	// What remains is a struct or an array.
	for i := range n.slots {
		b = n.slots[i].node.appendIdentity(b, n.slots[i].in(p))
	}
	for i := range n.length {
		b = n.elem.appendIdentity(b, n.elem.index(p, i))
	}
	return b
}

func (n *node) compareMaps(a, b unsafe.Pointer, transients bool) bool {
	if n.typedMap != nil {
		return n.typedMap.equal(a, b)
	}
	return n.pairMaps(a, b, func(x, y unsafe.Pointer) bool { return n.elem.compare(x, y, transients) })
}

// pairMaps reports whether two maps have the same keys, and match accepts the two values of each.
func (n *node) pairMaps(a, b unsafe.Pointer, match func(x, y unsafe.Pointer) bool) bool {
	count := n.at(a).Len()
	if count != n.at(b).Len() {
		return false
	}
	// reflect's MapIndex allocates for each value, so the look-up goes through positions.
	e := n.entries(count + 1)
	defer e.release()
	e.load(a)
	for i := range count {
		e.positions[e.identity(i)] = i
	}
	key, value := e.keys.Index(count), e.values.Index(count)
	for iter := n.at(b).MapRange(); iter.Next(); {
		key.SetIterKey(iter)
		value.SetIterValue(iter)
		i, ok := e.positions[e.identity(count)]
		if !ok || !match(e.value(i), e.value(count)) {
			return false
		}
	}
	return true
}

func (c *copier) unshareMap(n *node, dst, src unsafe.Pointer) {
	if n.typedMap != nil {
		n.typedMap.clone(dst, src)
		return
	}
	from := n.at(src)
	to := reflect.MakeMapWithSize(n.typ, from.Len())
	e := n.entries(2)
	defer e.release()
	key, value, original := e.keys.Index(0), e.values.Index(0), e.values.Index(1)
	for iter := from.MapRange(); iter.Next(); {
		key.SetIterKey(iter)
		value.SetIterValue(iter)
		if n.elem.owns {
			original.Set(value)
			c.unshare(n.elem, e.value(0), e.value(1))
		}
		to.SetMapIndex(key, value)
	}
	n.at(dst).Set(to)
}
