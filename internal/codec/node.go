package codec

import (
	"reflect"
	"sync"
	"sync/atomic"
	"unsafe"
)

type kind uint8

const (
	kindBool kind = iota
	kindInt
	kindUint
	kindFloat
	kindString
	kindTime
	kindStruct
	kindArray
	kindSlice
	kindMap
	kindPointer
	kindUnion
	kindMessage
	kindCustom    // has marshal methods
	kindInterface // only in plans for hashing
	kindBits      // only in shapes: copied and compared as it is
	kindForeign   // only in shapes: a function, a channel or the like, which cannot be looked into
)

// A node is the plan for one type. Its methods take pointers to values of that type.
type node struct {
	kind      kind
	purpose   purpose
	owns      bool // refers to changeable memory, so assignment is not a deep copy
	exact     bool // equality is that of the numbers and strings held in place
	dense     bool // equality is that of the bytes: exact, with no strings or padding
	base64    bool // a slice or array of plain bytes
	number    bool // a json.Number
	transient bool // is or leads to a struct with a transient field
	points    bool // is or leads to a pointer
	size      uintptr
	length    int // of an array
	typ       reflect.Type
	ptrType   unsafe.Pointer // the type word of an interface holding a pointer to typ
	sliceType func() reflect.Type

	byHand       bool // small and aligned enough for assign to copy its words
	pointerWords uint32

	elem      *node // of an array, slice, map or pointer
	key       *node
	ownership atomic.Int32 // of a pointer

	fields     []field // the members of a struct, with embedded structs flattened
	byName     map[string]int
	byFold     map[string]int
	unknowns   []field
	slots      []field   // its stored memory, in which an embedded pointer is one field
	transients []field   // the rest of its memory
	runs       []run     // what to compare
	owners     []field   // what to copy deeply
	alike      [][]field // the owners that are slices, if several have one type
	unlike     []field   // the other owners

	union  atomic.Pointer[union]
	shaper *shaper // of an interface in a shape, whose variants are whatever turns up

	message   Message
	wellKnown bool
	shape     *node       // the memory of a custom type, or of an open message
	surveyed  bool        // the shape holds only for values that were unmarshaled and surveyed
	opaque    atomic.Bool // a survey failed, so only the marshal methods can copy and compare

	typedMap *typedMap
	scratch  sync.Pool // of *entries for a map, of *sliceHeader for a slice
}

// A run is one field, or adjacent dense fields if node is nil.
type run struct {
	node         *node
	offset, size uintptr
}

type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

type interfaceHeader struct {
	typ, data unsafe.Pointer
}

// noElements is what empty slices that are not nil point to.
var noElements [0]uint64

func newNode(t reflect.Type) *node {
	ptr := reflect.Zero(reflect.PointerTo(t)).Interface()
	n := &node{typ: t, size: t.Size(), ptrType: (*interfaceHeader)(unsafe.Pointer(&ptr)).typ}
	n.sliceType = sync.OnceValue(func() reflect.Type { return reflect.SliceOf(t) })
	if n.byHand = uintptr(t.Align()) >= wordSize && n.size <= maxWordsByHand*wordSize; n.byHand {
		n.pointerWords = pointerWords(t)
	}
	return n
}

// pointer returns p as a typed pointer, without reflect.NewAt's type look-up.
func (n *node) pointer(p unsafe.Pointer) (ptr any) {
	*(*interfaceHeader)(unsafe.Pointer(&ptr)) = interfaceHeader{n.ptrType, p}
	return ptr
}

// at returns the settable value at p.
func (n *node) at(p unsafe.Pointer) reflect.Value { return reflect.ValueOf(n.pointer(p)).Elem() }

// index returns element i of the array of n's type that starts at p.
func (n *node) index(p unsafe.Pointer, i int) unsafe.Pointer {
	return unsafe.Add(p, uintptr(i)*n.size)
}

func (n *node) alloc() unsafe.Pointer { return reflect.New(n.typ).UnsafePointer() }

// setScalar makes n the plan of a bool, number or string, if its type is one.
func (n *node) setScalar() bool {
	switch v := reflect.Zero(n.typ); {
	case v.Kind() == reflect.Bool:
		n.kind = kindBool
	case v.CanInt():
		n.kind = kindInt
	case v.CanUint():
		n.kind = kindUint
	case v.CanFloat():
		n.kind = kindFloat
	case v.Kind() == reflect.String:
		n.kind = kindString
	default:
		return false
	}
	n.exact, n.dense = true, n.kind != kindString
	return true
}

func (n *node) setArray(elem *node) {
	n.kind, n.elem, n.length = kindArray, elem, n.typ.Len()
	n.owns, n.exact, n.dense = elem.owns, elem.exact, elem.dense
}

func (n *node) setStruct(slots []field) {
	n.kind, n.slots, n.exact = kindStruct, slots, true
	for _, f := range slots {
		n.exact = n.exact && f.node.exact
		if f.node.owns {
			n.owners = append(n.owners, f)
		}
		last := len(n.runs) - 1
		switch {
		case !f.node.dense:
			n.runs = append(n.runs, run{node: f.node, offset: f.offset})
		case last >= 0 && n.runs[last].node == nil && n.runs[last].offset+n.runs[last].size == f.offset:
			n.runs[last].size += f.node.size
		default:
			n.runs = append(n.runs, run{offset: f.offset, size: f.node.size})
		}
	}
	n.owns = len(n.owners) > 0
	n.groupOwners()
	n.dense = n.exact && (n.size == 0 || len(n.runs) == 1 && n.runs[0].size == n.size)
}

func bytesAt(p unsafe.Pointer, size uintptr) []byte { return unsafe.Slice((*byte)(p), size) }

// borrow views b as a string, which is valid until b is overwritten.
func borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

func loadInt(p unsafe.Pointer, size uintptr) int64 {
	unused := 64 - 8*size
	return int64(loadUint(p, size)<<unused) >> unused
}

func loadUint(p unsafe.Pointer, size uintptr) uint64 {
	switch size {
	case 8:
		return *(*uint64)(p)
	case 4:
		return uint64(*(*uint32)(p))
	case 2:
		return uint64(*(*uint16)(p))
	default:
		return uint64(*(*uint8)(p))
	}
}

func storeUint(p unsafe.Pointer, size uintptr, v uint64) {
	switch size {
	case 8:
		*(*uint64)(p) = v
	case 4:
		*(*uint32)(p) = uint32(v)
	case 2:
		*(*uint16)(p) = uint16(v)
	default:
		*(*uint8)(p) = uint8(v)
	}
}
