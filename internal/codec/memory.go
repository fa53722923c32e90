package codec

import (
	"time"
	"unsafe"
)

func sameBytes(a, b unsafe.Pointer, size uintptr) bool {
	return unsafe.String((*byte)(a), size) == unsafe.String((*byte)(b), size)
}

// equal reports whether a and b would be stored alike. It walks them in step, so it ends if either is finite.
func (n *node) equal(a, b unsafe.Pointer) bool { return n.compare(a, b, false) }

// compare is equal, but with transients it also needs the same bytes in each transient field.
func (n *node) compare(a, b unsafe.Pointer, transients bool) bool {
	if n.dense {
		return sameBytes(a, b, n.size)
	}
	switch n.kind {
	case kindString:
		return *(*string)(a) == *(*string)(b)
	case kindTime:
		return sameBytes(a, b, n.size) || equalTimes((*time.Time)(a), (*time.Time)(b))
	case kindStruct:
		for _, r := range n.runs {
			x, y := unsafe.Add(a, r.offset), unsafe.Add(b, r.offset)
			if r.node == nil && !sameBytes(x, y, r.size) || r.node != nil && !r.node.compare(x, y, transients) {
				return false
			}
		}
		return !transients || n.sameTransients(a, b)
	case kindArray:
		return n.elem.compareElements(a, b, n.length, transients)
	case kindSlice:
		x, y := (*sliceHeader)(a), (*sliceHeader)(b)
		return x.len == y.len && (x.data == nil) == (y.data == nil) && n.elem.compareElements(x.data, y.data, x.len, transients)
	case kindPointer:
		x, y := *(*unsafe.Pointer)(a), *(*unsafe.Pointer)(b)
		return x == y || x != nil && y != nil && n.ownership.Load() == owned &&
			(sameBytes(x, y, n.elem.size) || n.elem.compare(x, y, transients))
	case kindUnion:
		x, y := (*interfaceHeader)(a), (*interfaceHeader)(b)
		if x.typ != y.typ || x.data == y.data {
			return x.typ == y.typ
		}
		v := n.variant(a)
		return v != nil && v.node.compare(v.in(a), v.in(b), transients)
	case kindMap:
		x, y := *(*unsafe.Pointer)(a), *(*unsafe.Pointer)(b)
		return x == y || x != nil && y != nil && n.compareMaps(a, b, transients)
	case kindMessage:
		if n.shape != nil {
			return n.shape.equal(a, b)
		}
		return n.message.Equal(n.pointer(a), n.pointer(b))
	case kindCustom:
		return n.equalCustom(a, b)
	default:
		return sameBytes(a, b, n.size)
	}
}

func (n *node) sameTransients(a, b unsafe.Pointer) bool {
	for i := range n.transients {
		if f := &n.transients[i]; !sameBytes(f.in(a), f.in(b), f.node.size) {
			return false
		}
	}
	return true
}

func (n *node) compareElements(a, b unsafe.Pointer, count int, transients bool) bool {
	// The same bytes always mean equal values, and an untouched copy has the same
	// padding and string pointers. Only differing bytes need a closer look.
	if same := sameBytes(a, b, uintptr(count)*n.size); same || n.dense {
		return same
	}
	list, points := n.pointees()
	for i := range count {
		x, y := n.index(a, i), n.index(b, i)
		if points && (n.kind == kindPointer || (*interfaceHeader)(x).typ == (*interfaceHeader)(y).typ) {
			if elem, place := list.at(x); elem != nil {
				other := *(*unsafe.Pointer)(unsafe.Add(y, n.size-wordSize))
				if other != nil && sameBytes(*place, other, elem.size) {
					continue
				}
			}
		}
		if !sameBytes(x, y, n.size) && !n.compare(x, y, transients) {
			return false
		}
	}
	return true
}

func equalTimes(a, b *time.Time) bool {
	_, x := a.Zone()
	_, y := b.Zone()
	// Time.Equal would go by the monotonic clock, which is not saved.
	return x == y && a.Unix() == b.Unix() && a.Nanosecond() == b.Nanosecond()
}
