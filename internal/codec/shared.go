package codec

import (
	"cmp"
	"slices"
	"sort"
	"sync"
	"unsafe"
)

// A span is a stretch of memory that a value refers to.
type span struct {
	start, end uintptr
	holder     string // the name of the field that holds it, if it is a slice or a map
}

type spans []span

func (s *spans) add(p unsafe.Pointer, size uintptr, holder string) {
	if size == 0 {
		return
	}
	// A fresh copy lies in a few unbroken stretches, and joining those leaves little to sort.
	start, all := uintptr(p), *s
	for i := len(all) - 1; i >= 0 && i >= len(all)-6; i-- {
		if all[i].end == start && all[i].holder == holder {
			all[i].end += size
			return
		}
	}
	*s = append(all, span{start, start + size, holder})
}

// overlap returns an address that two spans cover. Copies of one struct may share its slices
// and maps: they are two things already, and each is rightly stored with its own.
func (s spans) overlap() (uintptr, bool) {
	slices.SortFunc(s, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var reach span
	for _, next := range s {
		if next.start < reach.end && (next.holder == "" || next.holder != reach.holder) {
			return next.start, true
		}
		if next.end > reach.end {
			reach = next
		}
	}
	return 0, false
}

// firstOverlap returns an address in the first span that overlaps an earlier one. A walk notes a thing before
// its contents, so that is the outermost shared thing, wherever the allocator put it.
func (s spans) firstOverlap() uintptr {
	upTo := func(last int) (uintptr, bool) { return slices.Clone(s[:last+1]).overlap() }
	address, _ := upTo(sort.Search(len(s)-1, func(last int) bool {
		_, found := upTo(last)
		return found
	}))
	return address
}

// A census lists the memory that a finite value refers to. Given a target, it finds the paths to that instead.
type census struct {
	spans       spans
	withHolders bool
	unjoined    bool // keeps the spans in the order of the walk

	target  uintptr
	path    string
	paths   []string
	holders []string
}

var censuses = sync.Pool{New: func() any { return new(census) }}

// checkShared refuses a finite value that holds one thing in two places, which JSON would make two things.
func checkShared(n *node, p unsafe.Pointer) *Error {
	c := censuses.Get().(*census)
	defer censuses.Put(c)
	// Without holders more spans join, so the first search is quick, and rarely finds anything.
	for _, c.withHolders = range [...]bool{false, true} {
		c.spans = c.spans[:0]
		c.note(p, n.size, "")
		c.walk(n, p, "")
		if _, found := c.spans.overlap(); !found {
			return nil
		}
	}
	all := census{withHolders: true, unjoined: true}
	all.note(p, n.size, "")
	all.walk(n, p, "")
	finder := census{target: all.spans.firstOverlap()}
	finder.note(p, n.size, "")
	finder.walk(n, p, "")
	first := finder.holders[0]
	second := 1 + slices.IndexFunc(finder.holders[1:], func(f string) bool { return f == "" || f != first })
	return errorf("it shares memory with %s, and the two would be stored as separate copies; move it, copy it, or refer to it by ID",
		cmp.Or(finder.paths[0], "the value itself")).inField(finder.paths[second])
}

func (c *census) note(p unsafe.Pointer, size uintptr, holder string) {
	if c.target == 0 {
		if !c.withHolders {
			holder = ""
		}
		if !c.unjoined {
			c.spans.add(p, size, holder)
		} else if size > 0 {
			c.spans = append(c.spans, span{uintptr(p), uintptr(p) + size, holder})
		}
	} else if c.target-uintptr(p) < size {
		c.paths, c.holders = append(c.paths, c.path), append(c.holders, holder)
	}
}

func (c *census) walk(n *node, p unsafe.Pointer, holder string) {
	switch n.kind {
	case kindStruct:
		c.fields(n, p)
	case kindArray:
		c.elements(n.elem, p, n.length, holder)
	case kindSlice:
		s := (*sliceHeader)(p)
		c.note(s.data, uintptr(s.len)*n.elem.size, holder)
		if n.elem.owns {
			c.elements(n.elem, s.data, s.len, holder)
		}
	case kindPointer:
		if target := *(*unsafe.Pointer)(p); target != nil && !n.elem.valueLike() {
			if c.note(target, n.elem.size, ""); n.elem.owns {
				c.walk(n.elem, target, "")
			}
		}
	case kindUnion:
		if v := n.variant(p); v != nil && v.node.owns {
			c.walk(v.node, v.in(p), "")
		}
	case kindMap:
		c.entries(n, p, holder)
	case kindMessage:
		if n.shape != nil {
			c.fields(n.shape, p)
		}
	case kindCustom:
		if n.surveyed && !n.opaque.Load() {
			c.wrapper(n.shape, p)
		}
	}
}

// valueLike reports whether a pointer to n's type is just the way to make a value optional.
func (n *node) valueLike() bool {
	return n.kind <= kindTime || n.wellKnown
}

// wrapper notes what the interfaces of a type with marshal methods point to. Its other
// pointers may be to memory that it never changes, which its copies can rightly share.
func (c *census) wrapper(n *node, p unsafe.Pointer) {
	for i := range n.owners {
		c.wrapper(n.owners[i].node, n.owners[i].in(p))
	}
	if n.kind == kindUnion {
		if v := n.variant(p); v != nil && v.node.kind == kindPointer && v.node.ownership.Load() == owned && (*interfaceHeader)(p).data != nil {
			c.note((*interfaceHeader)(p).data, v.node.elem.size, "")
		}
	}
}

func (c *census) fields(n *node, p unsafe.Pointer) {
	for i := range n.owners {
		f := &n.owners[i]
		if c.target != 0 {
			c.step(f.goName, f.node, f.in(p), f.goName)
		} else if !f.unset(p) {
			c.walk(f.node, f.in(p), f.goName)
		}
	}
}

func (c *census) elements(n *node, p unsafe.Pointer, count int, holder string) {
	list, points := n.pointees()
	for i := 0; i < count && n.owns; i++ {
		if points && c.target == 0 && !c.unjoined {
			if elem, place := list.at(n.index(p, i)); elem != nil && !elem.valueLike() && elem.bare(*place) {
				c.spans.add(*place, elem.size, "")
				continue
			}
		}
		if c.target != 0 {
			c.step(indexStep(i), n, n.index(p, i), holder)
		} else {
			c.walk(n, n.index(p, i), holder)
		}
	}
}

func (c *census) entries(n *node, p unsafe.Pointer, holder string) {
	m := *(*unsafe.Pointer)(p)
	if m == nil {
		return
	}
	if c.note(m, 1, holder); !n.elem.owns {
		return
	}
	count := n.at(p).Len()
	all := n.entries(count)
	defer all.release()
	all.load(p)
	for i := range count {
		if c.target != 0 {
			name, _ := all.name(i)
			c.step(n.keyStep(name), n.elem, all.value(i), holder)
		} else {
			c.walk(n.elem, all.value(i), holder)
		}
	}
}

func (c *census) step(step string, n *node, p unsafe.Pointer, holder string) {
	outer := c.path
	c.path = joinPath(outer, step)
	c.walk(n, p, holder)
	c.path = outer
}
