package codec

import (
	"math/bits"
	"reflect"
	"slices"
	"unsafe"
)

// A copier makes deep copies of finite values.
type copier struct {
	foreign bool // the source is the game's own, and not a trusted value
	ahead   int  // the elements still to copy of the slice in hand
	slabs   [6]slab
	oldest  int
}

// A slab is room for values of one type, so that a slice of pointers does not cost an allocation for each.
type slab struct {
	node *node
	data unsafe.Pointer
	used int
	size int
}

const maxSlabBytes = 3 << 10

func (c *copier) alloc(n *node) unsafe.Pointer {
	for i := range c.slabs {
		if s := &c.slabs[i]; s.node == n && s.used < s.size {
			s.used++
			return n.index(s.data, s.used-1)
		}
	}
	size := min(c.ahead, int(maxSlabBytes/max(n.size, 1)))
	if size < 4 {
		return n.alloc()
	}
	data := reflect.MakeSlice(n.sliceType(), size, size).UnsafePointer()
	for i := range c.slabs {
		if c.slabs[i].used == c.slabs[i].size {
			c.oldest = i
			break
		}
	}
	c.slabs[c.oldest] = slab{n, data, 1, size}
	c.oldest = (c.oldest + 1) % len(c.slabs)
	return data
}

// copy makes the value at dst a deep copy of that at src.
func (c *copier) copy(n *node, dst, src unsafe.Pointer) {
	if n.assign(dst, src); n.owns {
		c.unshare(n, dst, src)
	}
}

// unshare turns dst, which was assigned from src, into a deep copy.
func (c *copier) unshare(n *node, dst, src unsafe.Pointer) {
	switch n.kind {
	case kindStruct:
		for _, fields := range n.alike {
			c.unshareAlike(fields, dst, src)
		}
		for i := range n.unlike {
			f := &n.unlike[i]
			if !f.unset(src) {
				c.unshare(f.node, f.in(dst), f.in(src))
			}
		}
	case kindArray:
		c.elements(n.elem, dst, src, n.length)
	case kindSlice:
		if to, from := (*sliceHeader)(dst), (*sliceHeader)(src); from.data != nil {
			n.copySlice(to, from)
			c.elements(n.elem, to.data, from.data, from.len)
		}
	case kindPointer:
		if from := *(*unsafe.Pointer)(src); from != nil && n.ownership.Load() == owned {
			to := c.alloc(n.elem)
			c.copy(n.elem, to, from)
			*(*unsafe.Pointer)(dst) = to
		}
	case kindUnion:
		// Nothing can change a value inside an interface, so one that owns nothing is shared.
		if v := n.variant(src); v != nil && v.node.owns {
			if !v.direct {
				(*interfaceHeader)(dst).data = c.alloc(v.node)
				v.node.assign(v.in(dst), v.in(src))
			}
			c.unshare(v.node, v.in(dst), v.in(src))
		}
	case kindMap:
		if *(*unsafe.Pointer)(src) != nil {
			c.unshareMap(n, dst, src)
		}
	case kindMessage:
		if n.shape != nil {
			c.unshare(n.shape, dst, src)
		} else {
			n.at(dst).SetZero()
			n.message.Merge(n.pointer(dst), n.pointer(src))
		}
	case kindCustom:
		c.unshareCustom(n, dst, src)
	}
}

// maxSharedBytes keeps an allocation for several slices among the allocator's small ones, which are the quick ones.
const maxSharedBytes = 32<<10 - 8

// unshareAlike copies fields that are slices of one type, in one allocation if they are small.
func (c *copier) unshareAlike(fields []field, dst, src unsafe.Pointer) {
	n, total := fields[0].node, 0
	for i := range fields {
		total += (*sliceHeader)(fields[i].in(src)).len
	}
	var room unsafe.Pointer
	if total > 0 && n.elem.size > 0 && uintptr(total) <= maxSharedBytes/n.elem.size {
		first := (*sliceHeader)(fields[0].in(dst))
		*first = sliceHeader{}
		n.at(unsafe.Pointer(first)).Grow(total)
		room, *first = first.data, *(*sliceHeader)(fields[0].in(src))
	}
	used := 0
	for i := range fields {
		to, from := (*sliceHeader)(fields[i].in(dst)), (*sliceHeader)(fields[i].in(src))
		if room == nil || from.len == 0 {
			c.unshare(n, unsafe.Pointer(to), unsafe.Pointer(from))
			continue
		}
		*to, used = sliceHeader{n.elem.index(room, used), from.len, from.len}, used+from.len
		reflect.Copy(n.at(unsafe.Pointer(to)), n.at(unsafe.Pointer(from)))
		c.elements(n.elem, to.data, from.data, from.len)
	}
}

// groupOwners sorts the owners of a struct into slices that share their type with another, and the rest.
func (n *node) groupOwners() {
	for _, f := range n.owners {
		same := slices.DeleteFunc(slices.Clone(n.owners), func(g field) bool { return g.node != f.node })
		if f.node.kind != kindSlice || len(same) == 1 {
			n.unlike = append(n.unlike, f)
		} else if same[0].offset == f.offset {
			n.alike = append(n.alike, same)
		}
	}
}

func (c *copier) elements(n *node, dst, src unsafe.Pointer, count int) {
	if !n.owns {
		return
	}
	outer := c.ahead
	list, points := n.pointees()
	for i := range count {
		c.ahead = max(outer, count-i)
		if points {
			if elem, place := list.at(n.index(dst, i)); elem != nil {
				from, to := *place, c.alloc(elem)
				if elem.assign(to, from); !elem.bare(from) {
					c.unshare(elem, to, from)
				}
				*place = to
				continue
			}
		}
		c.unshare(n, n.index(dst, i), n.index(src, i))
	}
	c.ahead = outer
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

const (
	wordSize       = unsafe.Sizeof(uintptr(0))
	maxWordsByHand = 32
)

// assign is *dst = *src. Small values go by hand, which is several times faster than reflection.
func (n *node) assign(dst, src unsafe.Pointer) {
	if !n.byHand {
		n.at(dst).Set(n.at(src))
		return
	}
	// The collector must see each pointer written. Writing the same one again with the rest does no harm.
	for mask := n.pointerWords; mask != 0; mask &= mask - 1 {
		offset := uintptr(bits.TrailingZeros32(mask)) * wordSize
		*(*unsafe.Pointer)(unsafe.Add(dst, offset)) = *(*unsafe.Pointer)(unsafe.Add(src, offset))
	}
	copy(bytesAt(dst, n.size), bytesAt(src, n.size))
}

// pointerWords returns a bit for each word of the small type t that holds a pointer.
func pointerWords(t reflect.Type) (mask uint32) {
	switch t.Kind() {
	case reflect.String, reflect.Slice, reflect.Map, reflect.Pointer, reflect.UnsafePointer, reflect.Func, reflect.Chan:
		return 1
	case reflect.Interface:
		return 3
	case reflect.Struct:
		for sf := range t.Fields() {
			mask |= pointerWords(sf.Type) << (sf.Offset / wordSize)
		}
	case reflect.Array:
		for offset := uintptr(0); offset < t.Size(); offset += t.Elem().Size() {
			mask |= pointerWords(t.Elem()) << (offset / wordSize)
		}
	}
	return mask
}
