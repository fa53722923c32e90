package codec

import (
	"reflect"
	"sync"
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
	kindCustom    // has marshal methods
	kindInterface // only in plans for hashing
	kindBits      // only in shapes: copied and compared as it is
)

// A node is the plan for one type. Its methods take pointers to values of that type.
type node struct {
	kind    kind
	purpose purpose
	owns    bool // refers to changeable memory, so assignment is not a deep copy
	exact   bool // equality is that of the numbers and strings held in place
	dense   bool // equality is that of the bytes: exact, with no strings or padding
	base64  bool // a slice or array of plain bytes
	recheck bool // the plan copies some type through its marshal methods
	size    uintptr
	length  int // of an array
	typ     reflect.Type
	ptrType unsafe.Pointer // the type word of an interface holding a pointer to typ

	elem *node // of an array, slice, map or pointer
	key  *node

	fields []field // with embedded structs flattened
	byName map[string]int
	runs   []run   // what to compare
	owners []field // what to copy deeply

	shape *node // the memory of a custom type, if that can be copied directly

	typedMap *typedMap
	scratch  sync.Pool // of *entries for a map, of *sliceHeader for a slice
}

type field struct {
	node   *node
	offset uintptr
	goName string
	name   string
	prefix string         // `,"name":`
	zero   unsafe.Pointer // the value to leave out, if the field is optional
	quoted bool           // a number written as a string
}

func (f *field) in(p unsafe.Pointer) unsafe.Pointer { return unsafe.Add(p, f.offset) }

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
	return &node{typ: t, size: t.Size(), ptrType: (*interfaceHeader)(unsafe.Pointer(&ptr)).typ}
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

func (n *node) setStruct(fields []field) {
	n.kind, n.fields, n.exact = kindStruct, fields, true
	for _, f := range fields {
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
