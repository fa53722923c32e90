package codec

import (
	"reflect"
	"time"
	"unsafe"
)

func sameBytes(a, b unsafe.Pointer, size uintptr) bool {
	return unsafe.String((*byte)(a), size) == unsafe.String((*byte)(b), size)
}

// equal walks a and b in step, so it ends if either is finite.
func (n *node) equal(a, b unsafe.Pointer) bool {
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
			if r.node == nil && !sameBytes(x, y, r.size) || r.node != nil && !r.node.equal(x, y) {
				return false
			}
		}
		return true
	case kindArray:
		return n.elem.equalElements(a, b, n.length)
	case kindSlice:
		x, y := (*sliceHeader)(a), (*sliceHeader)(b)
		return x.len == y.len && (x.data == nil) == (y.data == nil) && n.elem.equalElements(x.data, y.data, x.len)
	case kindPointer:
		x, y := *(*unsafe.Pointer)(a), *(*unsafe.Pointer)(b)
		return x == y || x != nil && y != nil && n.elem.equal(x, y)
	case kindMap:
		x, y := *(*unsafe.Pointer)(a), *(*unsafe.Pointer)(b)
		return x == y || x != nil && y != nil && n.equalMaps(a, b)
	case kindCustom:
		return n.equalCustom(a, b)
	default:
		return sameBytes(a, b, n.size)
	}
}

func (n *node) equalElements(a, b unsafe.Pointer, count int) bool {
	// The same bytes always mean equal values, and an untouched copy has the same
	// padding and string pointers. Only differing bytes need a closer look.
	if same := sameBytes(a, b, uintptr(count)*n.size); same || n.dense {
		return same
	}
	for i := range count {
		x, y := n.index(a, i), n.index(b, i)
		if !sameBytes(x, y, n.size) && !n.equal(x, y) {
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

// unshare turns dst, which was assigned from the finite value src, into a deep copy.
func (n *node) unshare(dst, src unsafe.Pointer) {
	if !n.owns {
		return
	}
	switch n.kind {
	case kindStruct:
		for i := range n.owners {
			f := &n.owners[i]
			f.node.unshare(f.in(dst), f.in(src))
		}
	case kindArray:
		n.elem.unshareElements(dst, src, n.length)
	case kindSlice:
		if to, from := (*sliceHeader)(dst), (*sliceHeader)(src); from.data != nil {
			n.copySlice(to, from)
			n.elem.unshareElements(to.data, from.data, from.len)
		}
	case kindPointer:
		if from := *(*unsafe.Pointer)(src); from != nil {
			to := n.elem.alloc()
			n.elem.at(to).Set(n.elem.at(from))
			n.elem.unshare(to, from)
			*(*unsafe.Pointer)(dst) = to
		}
	case kindMap:
		if *(*unsafe.Pointer)(src) != nil {
			n.unshareMap(dst, src)
		}
	default:
		n.unshareCustom(dst, src)
	}
}

// copySlice makes dst a new slice, never nil, with a shallow copy of src's elements.
func (n *node) copySlice(dst, src *sliceHeader) {
	*dst = sliceHeader{data: unsafe.Pointer(&noElements)}
	if src.len == 0 {
		return
	}
	// Unlike reflect.MakeSlice, Grow allocates no header.
	to := n.at(unsafe.Pointer(dst))
	to.Grow(src.len)
	dst.len = src.len
	reflect.Copy(to, n.at(unsafe.Pointer(src)))
}

func (n *node) unshareElements(dst, src unsafe.Pointer, count int) {
	if n.owns {
		for i := range count {
			n.unshare(n.index(dst, i), n.index(src, i))
		}
	}
}
