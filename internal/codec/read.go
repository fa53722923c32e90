package codec

import (
	"bytes"
	"encoding/base64"
	"hash/maphash"
	"reflect"
	"regexp"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
)

// A reader decodes JSON straight from a plan. Its first pass checks the syntax as it goes,
// and gives up on what is not spelled as the encoder would. The second takes any spelling,
// from data that has been checked and compacted, and says what does not fit.
type reader struct {
	scanner
	checked bool // this is the second pass
	depth   int
	err     *Error
	// recent lets records share short strings, such as the names of items.
	recent [1024]string
}

const maxSharedString = 64

var (
	readers    = sync.Pool{New: func() any { return new(reader) }}
	recentSeed = maphash.MakeSeed()
)

// read fills the zero value at p from data. If it fails, p may be partly filled.
func read(n *node, p unsafe.Pointer, data []byte, quoted, checked bool) *Error {
	r := readers.Get().(*reader)
	r.scanner, r.checked, r.depth, r.err = scanner{data: data}, checked, 0, nil
	if !r.field(n, p, quoted) || r.pos < len(data) {
		r.failIn(n, "")
	}
	err := r.err
	r.data = nil
	readers.Put(r)
	return err
}

func (r *reader) fail(err *Error) bool {
	r.err = err
	return false
}

// failIn passes on the failure to read a value of n's type, one step further out.
func (r *reader) failIn(n *node, step string) bool {
	if r.err == nil {
		r.err = errMisfit(n)
	}
	return r.fail(r.err.inField(step))
}

func (r *reader) open(c byte) bool {
	r.depth++
	return r.depth <= MaxDepth && r.take(c)
}

func (r *reader) close(c byte) bool {
	if !r.take(c) {
		return false
	}
	r.depth--
	return true
}

func (r *reader) field(n *node, p unsafe.Pointer, quoted bool) bool {
	if !quoted {
		return r.value(n, p)
	}
	if r.takeText("null") {
		return true
	}
	text, ok := r.text()
	if n.kind == kindPointer {
		*(*unsafe.Pointer)(p) = n.elem.alloc()
		n, p = n.elem, *(*unsafe.Pointer)(p)
	}
	s := scanner{data: text}
	return ok && (n.kind == kindFloat && s.float(n, p) || n.kind != kindFloat && s.integer(n, p)) && s.pos == len(text)
}

func (r *reader) value(n *node, p unsafe.Pointer) bool {
	if r.peek() == 'n' && n.kind != kindCustom {
		return r.takeText("null")
	}
	switch n.kind {
	case kindBool:
		*(*bool)(p) = r.takeText("true")
		return *(*bool)(p) || r.takeText("false")
	case kindInt, kindUint:
		if r.checked {
			s := scanner{data: appendNumber(nil, r.raw())}
			return s.integer(n, p) && s.pos == len(s.data)
		}
		return r.integer(n, p)
	case kindFloat:
		return r.float(n, p)
	case kindString:
		if n.number && r.checked && jsontext.Value(r.data[r.pos:]).Kind() == '0' {
			*(*string)(p) = string(r.raw())
			return true
		}
		return r.string((*string)(p))
	case kindTime:
		return r.time((*time.Time)(p))
	case kindStruct:
		return r.open('{') && r.fields(n, p, "", false)
	case kindArray:
		return r.array(n, p)
	case kindSlice:
		return r.slice(n, (*sliceHeader)(p))
	case kindMap:
		return r.members(n, p)
	case kindUnion:
		return r.union(n, p)
	case kindPointer:
		*(*unsafe.Pointer)(p) = n.elem.alloc()
		return r.value(n.elem, *(*unsafe.Pointer)(p))
	default:
		return r.custom(n, p)
	}
}

func (r *reader) string(s *string) bool {
	text, ok := r.ascii()
	if !ok {
		var err error
		var room [128]byte
		if text, err = jsontext.AppendUnquote(room[:0], r.raw()); err != nil {
			return false
		}
	}
	if len(text) > maxSharedString {
		*s = string(text)
		return true
	}
	slot := &r.recent[maphash.Bytes(recentSeed, text)%uint64(len(r.recent))]
	if *slot != string(text) {
		*slot = string(text)
	}
	*s = *slot
	return true
}

func (r *reader) time(t *time.Time) bool {
	text, ok := r.text()
	return ok && t.UnmarshalText(text) == nil && (isOwnTime(t, text) || timePattern.Match(text))
}

// isOwnTime reports whether text is how the encoder spells t, which is quicker to tell than whether it matches timePattern.
func isOwnTime(t *time.Time, text []byte) bool {
	var room [len(time.RFC3339Nano)]byte
	own, err := t.AppendText(room[:0])
	return err == nil && bytes.Equal(own, text)
}

// timePattern is what RFC 3339 and Go both allow. Each allows more.
var timePattern = regexp.MustCompile(`^\d{4}-\d\d-\d\dT\d\d:\d\d:[0-5]\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$`)

func (r *reader) custom(n *node, p unsafe.Pointer) bool {
	data := r.raw()
	if len(data) == 0 || data[0] <= ' ' {
		return false // a space may have hidden a null from the pointer around this value
	}
	switch {
	case nestsDeeper(data, MaxDepth-r.depth):
		return false
	case n.kind == kindCustom:
		r.err = n.decodeCustom(data, p)
	case !r.checked && !jsontext.Value(data).IsValid():
		return false
	default:
		r.err = errInMessage(n, n.message.Unmarshal(data, n.pointer(p)))
	}
	return r.err == nil
}

// fields reads the rest of an open object into a struct. It passes over the member tag,
// which has been read already if the object is begun.
func (r *reader) fields(n *node, p unsafe.Pointer, tag string, begun bool) bool {
	if r.checked {
		return r.anyFields(n, p, tag, begun)
	}
	comma := len(",") // how much of a prefix to pass over
	if begun {
		comma = 0
	}
	for i := range n.fields {
		f := &n.fields[i]
		if !r.takeText(f.prefix[comma:]) {
			continue
		}
		var ok bool
		switch kind := f.node.kind; {
		case f.quoted:
			ok = r.field(f.node, f.reach(p), true)
		case kind == kindInt || kind == kindUint: // the commonest fields skip two calls, and leave null to the second pass
			ok = r.integer(f.node, f.reach(p))
		case kind == kindString:
			ok = r.string((*string)(f.reach(p)))
		default:
			ok = r.value(f.node, f.reach(p))
		}
		if comma = 0; !ok {
			return false
		}
	}
	return r.close('}')
}

func (r *reader) anyFields(n *node, p unsafe.Pointer, tag string, begun bool) bool {
	var kept []byte
	var seen []int // of the fields that have more than one name
	keeper := n.keeper()
	ok := r.eachMember(tag, begun, func(name string) bool {
		i, err := n.lookUp(name)
		switch {
		case err != nil:
			return r.fail(err)
		case i < 0 && keeper == nil:
			return r.fail(errUnknownMember(n, name))
		case i < 0:
			kept = appendMember(kept, name, r.raw())
			return true
		}
		f := &n.fields[i]
		if slices.Contains(seen, i) {
			return r.fail(errorf("the name appears twice in one object, spelled in two ways; remove one").inField(f.goName))
		} else if f.anyCase {
			seen = append(seen, i)
		}
		return r.field(f.node, f.reach(p), f.quoted) || r.failIn(f.node, f.goName)
	})
	if kept != nil {
		*(*string)(keeper.in(p)) = string(kept)
	}
	return ok
}

// eachMember has value read each remaining member of an open object but tag. The data must have been checked.
func (r *reader) eachMember(tag string, begun bool, value func(name string) bool) bool {
	for ; !r.close('}'); begun = true {
		if begun {
			r.take(',')
		}
		name, _ := r.text()
		if r.take(':'); tag != "" && string(name) == tag {
			r.raw()
		} else if !value(borrow(name)) {
			return false
		}
	}
	return true
}

func (r *reader) base64() ([]byte, bool) {
	text, ok := r.ascii()
	if !ok {
		text, ok = r.text()
		ok = ok && !bytes.ContainsAny(text, "\r\n")
	}
	b, err := base64.StdEncoding.AppendDecode([]byte{}, text)
	return b, ok && err == nil
}

func (r *reader) element(n *node, p unsafe.Pointer, i int) bool {
	return r.value(n, n.index(p, i)) || r.failIn(n, indexStep(i))
}

func (r *reader) array(n *node, p unsafe.Pointer) bool {
	if n.base64 {
		b, ok := r.base64()
		copy(bytesAt(p, n.size), b)
		return ok && len(b) == n.length
	}
	if !r.open('[') {
		return false
	}
	for i := range n.length {
		if i > 0 && !r.take(',') || r.peek() == ']' || !r.element(n.elem, p, i) {
			return false
		}
	}
	return r.close(']')
}

func (r *reader) slice(n *node, dst *sliceHeader) (ok bool) {
	if n.base64 {
		*(*[]byte)(unsafe.Pointer(dst)), ok = r.base64()
		return ok
	}
	if !r.open('[') {
		return false
	}
	// Elements gather in pooled room, so that the slice is allocated once, to fit.
	room, _ := n.scratch.Get().(*sliceHeader)
	if room == nil {
		room = (*sliceHeader)(n.alloc())
	}
	elements := n.at(unsafe.Pointer(room))
	for ok = true; ok && !r.close(']'); {
		if room.len == room.cap {
			elements.Grow(1)
		}
		room.len++
		ok = (room.len == 1 || r.take(',')) && r.element(n.elem, room.data, room.len-1)
	}
	if ok {
		n.copySlice(dst, room)
	}
	elements.Clear()
	room.len = 0
	n.scratch.Put(room)
	return ok
}

func (r *reader) members(n *node, p unsafe.Pointer) bool {
	if !r.open('{') {
		return false
	}
	e := n.entries(0)
	defer e.release()
	count := 0
	for ; !r.close('}'); count++ {
		if count > 0 && !r.take(',') {
			return false
		}
		e.extend(1)
		start, failed := r.scanner, n.key
		if r.name(n.key, e.key(count)) && r.take(':') {
			if failed = n.elem; r.value(n.elem, e.value(count)) {
				continue
			}
		}
		name, _ := start.text()
		return r.failIn(failed, n.keyStep(string(name)))
	}
	m := reflect.MakeMapWithSize(n.typ, count)
	for i := range count {
		m.SetMapIndex(n.key.at(e.key(i)), n.elem.at(e.value(i)))
	}
	n.at(p).Set(m)
	return m.Len() == count || r.fail(errorf("a key appears twice in one object, spelled in two ways; remove one"))
}

func (r *reader) name(key *node, p unsafe.Pointer) bool {
	return r.peek() == '"' && r.field(key, p, key.kind == kindInt || key.kind == kindUint)
}
