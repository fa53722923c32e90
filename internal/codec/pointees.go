package codec

import "unsafe"

// A list of pointers, or of interfaces that hold them, is the usual bag of items. Copying, comparing and
// searching one take the short cuts in this file, which spare several calls for each item.

// pointees finds what the elements of one list point to.
type pointees struct {
	node   *node // of the elements
	words  [2]unsafe.Pointer
	target [2]*node // for the last two of an interface's words
}

// at returns the plan of what the element at p points to, and the place of the pointer.
// The plan is nil if the element is anything but a pointer to memory of its own, or is nil.
func (l *pointees) at(p unsafe.Pointer) (*node, *unsafe.Pointer) {
	if l.node.kind == kindPointer {
		if *(*unsafe.Pointer)(p) == nil {
			return nil, nil
		}
		return l.target[0], (*unsafe.Pointer)(p)
	}
	switch header := (*interfaceHeader)(p); {
	case header.data == nil:
		return nil, nil
	case header.typ == l.words[0]:
		return l.target[0], &header.data
	case header.typ == l.words[1]:
		return l.target[1], &header.data
	default:
		l.words[1], l.target[1], l.words[0], l.target[0] = l.words[0], l.target[0], header.typ, nil
		if v := l.node.variant(p); v != nil {
			l.target[0] = v.node.pointee()
		}
		return l.target[0], &header.data
	}
}

// pointees reports false if elements of n's type are neither pointers nor unions.
func (n *node) pointees() (pointees, bool) {
	return pointees{node: n, target: [2]*node{n.pointee()}}, n.kind == kindPointer || n.kind == kindUnion
}

func (n *node) pointee() *node {
	if n.kind != kindPointer || n.ownership.Load() != owned {
		return nil
	}
	if n.elem.kind == kindMessage && n.elem.shape != nil {
		return n.elem.shape
	}
	return n.elem
}

// bare reports whether the value at p refers to nothing, so that assignment is a deep copy.
func (n *node) bare(p unsafe.Pointer) bool {
	for i := range n.owners {
		if f := &n.owners[i]; !f.unset(p) {
			return false
		}
	}
	return !n.owns || n.kind == kindStruct
}

// unset reports whether the field of the struct at p is a nil slice, map, pointer or interface.
func (f *field) unset(p unsafe.Pointer) bool {
	return kindSlice <= f.node.kind && f.node.kind <= kindUnion && *(*unsafe.Pointer)(f.in(p)) == nil
}
