package codec

import (
	"bytes"
	"encoding/base64"
	"hash/maphash"
	"math"
	"reflect"
	"strconv"
	"sync"
	"time"
	"unsafe"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A reader decodes JSON as the encoder spells it, several times faster than the
// library. Its methods return false on anything else, right or wrong, and leave
// it to the library to accept or explain.
type reader struct {
	data  []byte
	pos   int
	depth int
	// recent lets records share short strings, such as the names of items.
	recent [1024]string
}

const maxSharedString = 64

var (
	readers    = sync.Pool{New: func() any { return new(reader) }}
	recentSeed = maphash.MakeSeed()
)

// read fills the zero value at p from data. If it fails, p may be partly filled.
func read(n *node, p unsafe.Pointer, data []byte, quoted bool) bool {
	r := readers.Get().(*reader)
	r.data, r.pos, r.depth = data, 0, 0
	ok := r.field(n, p, quoted) && r.pos == len(data)
	r.data = nil
	readers.Put(r)
	return ok
}

// take consumes c if it comes next.
func (r *reader) take(c byte) bool {
	if r.pos < len(r.data) && r.data[r.pos] == c {
		r.pos++
		return true
	}
	return false
}

func (r *reader) takeText(s string) bool {
	if rest := r.data[r.pos:]; len(rest) >= len(s) && string(rest[:len(s)]) == s {
		r.pos += len(s)
		return true
	}
	return false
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
	return r.takeText("null") || r.take('"') && !r.takeText("null") && r.value(n, p) && r.take('"')
}

func (r *reader) value(n *node, p unsafe.Pointer) bool {
	switch n.kind {
	case kindBool:
		*(*bool)(p) = r.takeText("true")
		return *(*bool)(p) || r.takeText("false")
	case kindInt, kindUint:
		return r.integer(n, p)
	case kindFloat:
		return r.float(n, p)
	case kindString:
		return r.string((*string)(p))
	case kindTime:
		return r.time((*time.Time)(p))
	case kindStruct:
		return r.object(n, p)
	case kindArray:
		return r.array(n, p)
	case kindSlice:
		return r.takeText("null") || r.slice(n, (*sliceHeader)(p))
	case kindMap:
		return r.takeText("null") || r.members(n, p)
	case kindPointer:
		if r.takeText("null") {
			return true
		}
		*(*unsafe.Pointer)(p) = n.elem.alloc()
		return r.value(n.elem, *(*unsafe.Pointer)(p))
	default:
		return r.custom(n, p)
	}
}

// digits consumes a run of digits and returns it.
func (r *reader) digits() []byte {
	rest, count := r.data[r.pos:], 0
	for count < len(rest) && rest[count]-'0' <= 9 {
		count++
	}
	r.pos += count
	return rest[:count]
}

func isWholeNumber(digits []byte) bool {
	return len(digits) == 1 || len(digits) > 1 && digits[0] != '0'
}

func (r *reader) integer(n *node, p unsafe.Pointer) bool {
	negative := n.kind == kindInt && r.take('-')
	digits := r.digits()
	if !isWholeNumber(digits) || len(digits) > 20 || len(digits) == 20 && string(digits) > "18446744073709551615" {
		return false
	}
	var v uint64
	for _, c := range digits {
		v = v*10 + uint64(c-'0')
	}
	limit := uint64(math.MaxUint64) >> (64 - 8*n.size)
	if n.kind == kindInt {
		limit >>= 1
	}
	if negative {
		storeUint(p, n.size, -v)
		return v <= limit+1
	}
	storeUint(p, n.size, v)
	return v <= limit
}

func (r *reader) float(n *node, p unsafe.Pointer) bool {
	start := r.pos
	r.take('-')
	if !isWholeNumber(r.digits()) || r.take('.') && len(r.digits()) == 0 {
		return false
	}
	if r.takeText("e+") || r.takeText("e-") {
		r.digits()
	}
	f, err := strconv.ParseFloat(borrow(r.data[start:r.pos]), int(n.size)*8)
	if n.size == 4 {
		*(*float32)(p) = float32(f)
	} else {
		*(*float64)(p) = f
	}
	return err == nil
}

// ascii consumes a string of verbatim bytes and returns them, or consumes nothing.
func (r *reader) ascii() ([]byte, bool) {
	rest := r.data[r.pos:]
	if len(rest) == 0 || rest[0] != '"' {
		return nil, false
	}
	end := 1
	for end < len(rest) && verbatim[rest[end]] {
		end++
	}
	if end == len(rest) || rest[end] != '"' {
		return nil, false
	}
	r.pos += end + 1
	return rest[1:end], true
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

// raw consumes what should be one value or name, without checking it.
func (r *reader) raw() []byte {
	rest := r.data[r.pos:]
	end, depth := 0, 0
scan:
	for ; end < len(rest); end++ {
		switch c := rest[end]; {
		case c == '"':
			end = closingQuote(rest, end)
		case c == '{' || c == '[':
			depth++
		case depth == 0 && (c == ',' || c == ':' || c == '}' || c == ']'):
			break scan
		case c == '}' || c == ']':
			depth--
		}
	}
	end = min(end, len(rest))
	r.pos += end
	return rest[:end:end]
}

func (r *reader) time(t *time.Time) bool {
	text, ok := r.ascii()
	if !ok || t.UnmarshalText(text) != nil {
		return false
	}
	// UnmarshalText accepts more than RFC 3339 does.
	var room [len(time.RFC3339Nano)]byte
	return bytes.Equal(t.AppendFormat(room[:0], time.RFC3339Nano), text)
}

func (r *reader) custom(n *node, p unsafe.Pointer) bool {
	data := r.raw()
	if len(data) == 0 || data[0] <= ' ' {
		return false // a space may have hidden a null from the pointer around this value
	}
	return !nestsDeeper(data, MaxDepth-r.depth) && json.Unmarshal(data, n.pointer(p), jsonOptions) == nil
}

func (r *reader) object(n *node, p unsafe.Pointer) bool {
	if !r.open('{') {
		return false
	}
	comma := len(",") // how much of a prefix to pass over
	for i := range n.fields {
		f := &n.fields[i]
		if r.takeText(f.prefix[comma:]) {
			if comma = 0; !r.field(f.node, f.in(p), f.quoted) {
				return false
			}
		}
	}
	return r.close('}')
}

func (r *reader) base64() ([]byte, bool) {
	text, ok := r.ascii()
	b, err := base64.StdEncoding.AppendDecode([]byte{}, text)
	return b, ok && err == nil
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
		if i > 0 && !r.take(',') || !r.value(n.elem, n.elem.index(p, i)) {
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
		ok = (room.len == 1 || r.take(',')) && r.value(n.elem, n.elem.index(room.data, room.len-1))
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
		if !r.name(n.key, e.key(count)) || !r.take(':') || !r.value(n.elem, e.value(count)) {
			return false
		}
	}
	m := reflect.MakeMapWithSize(n.typ, count)
	for i := range count {
		m.SetMapIndex(n.key.at(e.key(i)), n.elem.at(e.value(i)))
	}
	n.at(p).Set(m)
	return m.Len() == count
}

func (r *reader) name(key *node, p unsafe.Pointer) bool {
	return r.pos < len(r.data) && r.data[r.pos] == '"' && r.field(key, p, key.kind == kindInt || key.kind == kindUint)
}
