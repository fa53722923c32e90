package codec

import (
	"bytes"
	"encoding/base64"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
)

// An encoder writes JSON straight from a plan. The one walk also enforces the
// limits and finds the values that would not come back, which the library does not.
type encoder struct {
	buf        []byte
	hashing    hashing
	depth      int
	interfaces int // open interface values, which can form a cycle without nesting
	owed       int // the least that the unwritten members of open maps will take
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

const (
	maxPooledBuffer = 1 << 20
	smallestMember  = len(`"":0`)
)

// hashing is how to encode a value that is only hashed.
type hashing struct {
	rules    rules
	omitZero bool // as if every field had that option
}

func encode(n *node, p unsafe.Pointer, quoted bool) ([]byte, *Error) {
	return hashing{}.encode(n, p, quoted)
}

func (h hashing) encode(n *node, p unsafe.Pointer, quoted bool) ([]byte, *Error) {
	e := newEncoder(h)
	return e.finish(e.field(n, p, quoted))
}

func newEncoder(h hashing) *encoder {
	e := encoders.Get().(*encoder)
	*e = encoder{buf: e.buf[:0], hashing: h}
	return e
}

// finish returns what was written, which is nil if nothing was, and gives e back to the pool.
func (e *encoder) finish(err *Error) ([]byte, *Error) {
	if err == nil && e.overflows(0) {
		err = errTooLarge()
	}
	var data []byte
	if err == nil && len(e.buf) > 0 {
		data = bytes.Clone(e.buf)
	}
	if cap(e.buf) <= maxPooledBuffer {
		encoders.Put(e)
	}
	return data, err
}

func (e *encoder) overflows(more int) bool { return more > MaxSize-len(e.buf)-e.owed }

func (e *encoder) field(n *node, p unsafe.Pointer, quoted bool) *Error {
	if !quoted || n.kind == kindPointer && *(*unsafe.Pointer)(p) == nil {
		return e.value(n, p)
	}
	e.buf = append(e.buf, '"')
	err := e.value(n, p)
	e.buf = append(e.buf, '"')
	return err
}

func (e *encoder) value(n *node, p unsafe.Pointer) *Error {
	switch n.kind {
	case kindBool:
		e.buf = strconv.AppendBool(e.buf, *(*bool)(p))
	case kindInt, kindUint:
		e.buf = n.appendInteger(e.buf, p)
	case kindFloat:
		return e.float(n, p)
	case kindString:
		return e.string(*(*string)(p))
	case kindTime:
		return e.time((*time.Time)(p))
	case kindStruct:
		return e.object(n, p)
	case kindArray:
		return e.array(n, p, n.length)
	case kindCustom:
		return e.custom(n, p)
	case kindMessage:
		return e.message(n, p)
	default:
		return e.reference(n, p)
	}
	return nil
}

func (e *encoder) reference(n *node, p unsafe.Pointer) *Error {
	// The first word of a slice, map, pointer or interface is nil if the value is.
	target := *(*unsafe.Pointer)(p)
	switch {
	case target == nil:
		e.buf = append(e.buf, "null"...)
		return nil
	case n.kind == kindSlice:
		return e.array(n, target, (*sliceHeader)(p).len)
	case n.kind == kindMap:
		return e.members(n, p)
	case n.kind == kindUnion:
		return e.union(n, p)
	case n.kind == kindInterface:
		return e.dynamic(n.at(p).Elem())
	}
	start := len(e.buf)
	err := e.value(n.elem, target)
	if err == nil && e.buf[start] == 'n' && n.purpose == forStorage {
		return errorf("a pointer to a nil or null value would come back as a nil pointer; set the pointer to nil, or point to an empty value")
	}
	return err
}

func (n *node) appendInteger(b []byte, p unsafe.Pointer) []byte {
	if n.kind == kindInt {
		return strconv.AppendInt(b, loadInt(p, n.size), 10)
	}
	return strconv.AppendUint(b, loadUint(p, n.size), 10)
}

func (e *encoder) float(n *node, p unsafe.Pointer) *Error {
	var f float64
	if n.size == 4 {
		f = float64(*(*float32)(p))
	} else {
		f = *(*float64)(p)
	}
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return errorf("%v has no JSON form; store a finite number", f)
	}
	e.buf = AppendFloat(e.buf, f, int(n.size)*8)
	return nil
}

// verbatim marks the ASCII bytes that stand for themselves in a JSON string.
var verbatim = func() (table [256]bool) {
	for c := ' '; c < utf8.RuneSelf; c++ {
		table[c] = c != '"' && c != '\\'
	}
	return table
}()

func (e *encoder) string(s string) *Error {
	if e.overflows(len(s)) {
		return errTooLarge()
	}
	if isVerbatim(s) {
		e.buf = append(append(append(e.buf, '"'), s...), '"')
		return nil
	}
	var err error
	if e.buf, err = jsontext.AppendQuote(e.buf, s); err != nil {
		return errorf("the string is not valid UTF-8; clean it with strings.ToValidUTF8, or store it as []byte")
	}
	return nil
}

// AppendString is jsontext.AppendQuote, but quicker for ASCII.
func AppendString(b []byte, s string) ([]byte, error) {
	if !isVerbatim(s) {
		return jsontext.AppendQuote(b, s)
	}
	return append(append(append(b, '"'), s...), '"'), nil
}

func isVerbatim(s string) bool {
	for i := range len(s) {
		if !verbatim[s[i]] {
			return false
		}
	}
	return true
}

func (e *encoder) time(t *time.Time) *Error {
	if _, offset := t.Zone(); offset%60 != 0 {
		return errorf("the time's UTC offset is not whole minutes, which RFC 3339 cannot express; store it in UTC")
	}
	b, err := t.AppendText(append(e.buf, '"'))
	if err != nil {
		return errorf("RFC 3339 cannot express the time; store one in UTC between the years 0 and 9999").because(err)
	}
	e.buf = b
	e.buf = append(e.buf, '"')
	return nil
}

func (e *encoder) custom(n *node, p unsafe.Pointer) *Error {
	data, err := n.encodeCustom(p)
	if err != nil {
		return err
	}
	if nestsDeeper(data, MaxDepth-e.depth) {
		return errTooDeep()
	}
	e.buf = append(e.buf, data...)
	return nil
}

func (e *encoder) dynamic(v reflect.Value) *Error {
	if e.interfaces++; e.interfaces > 2*MaxDepth {
		return errTooDeep()
	}
	n, err := planFor(v.Type(), forHashing, e.hashing.rules)
	if err != nil {
		return err
	}
	p := n.alloc()
	n.at(p).Set(v)
	err = e.value(n, p)
	e.interfaces--
	return err
}

// open starts an array or object. Each element is written after a comma, and
// close turns the first comma into the opening bracket.
func (e *encoder) open() (start int, ok bool) {
	e.depth++
	return len(e.buf), e.depth <= MaxDepth
}

func (e *encoder) close(start int, opening, closing byte) {
	e.depth--
	if len(e.buf) == start {
		e.buf = append(e.buf, opening)
	}
	e.buf[start] = opening
	e.buf = append(e.buf, closing)
}

func (e *encoder) object(n *node, p unsafe.Pointer) *Error {
	start, ok := e.open()
	if !ok {
		return errTooDeep()
	}
	err := e.fields(n, p, "")
	e.close(start, '{', '}')
	return err
}

// fields writes the members of a struct into an open object, which has the member tag already if that is set.
func (e *encoder) fields(n *node, object unsafe.Pointer, tag string) *Error {
	for i := range n.fields {
		f := &n.fields[i]
		p := f.find(object)
		if p == nil || f.zero != nil && f.isZero(p) || e.hashing.omitZero && f.node.at(p).IsZero() {
			continue
		}
		e.buf = append(e.buf, f.prefix...)
		var err *Error
		switch kind := f.node.kind; {
		case f.quoted:
			err = e.field(f.node, p, true)
		case kind == kindInt || kind == kindUint: // the commonest fields skip a call
			e.buf = f.node.appendInteger(e.buf, p)
		case kind == kindString:
			err = e.string(*(*string)(p))
		default:
			err = e.value(f.node, p)
		}
		if err != nil {
			return err.inField(f.goName)
		}
	}
	if n.unknowns != nil {
		if err := e.kept(n, object, tag); err != nil {
			return err
		}
	}
	if e.overflows(0) {
		return errTooLarge()
	}
	return nil
}

// isZero needs both tests: reflect counts -0 as zero, and equal alone could
// marshal a zero value that its type does not expect.
func (f *field) isZero(p unsafe.Pointer) bool {
	return (f.node.exact || f.node.at(p).IsZero()) && f.node.equal(f.zero, p)
}

func (e *encoder) array(n *node, p unsafe.Pointer, count int) *Error {
	if e.overflows(count) {
		return errTooLarge()
	}
	if n.base64 {
		e.buf = append(base64.StdEncoding.AppendEncode(append(e.buf, '"'), bytesAt(p, uintptr(count))), '"')
		return nil
	}
	start, ok := e.open()
	if !ok {
		return errTooDeep()
	}
	for i := range count {
		if e.overflows(0) {
			return errTooLarge()
		}
		e.buf = append(e.buf, ',')
		if err := e.value(n.elem, n.elem.index(p, i)); err != nil {
			return err.inIndex(i)
		}
	}
	e.close(start, '[', ']')
	return nil
}

func (e *encoder) members(n *node, p unsafe.Pointer) *Error {
	start, ok := e.open()
	if !ok {
		return errTooDeep()
	}
	// Counting members before writing them keeps a large map that contains itself
	// from being sorted once for each level.
	count := n.at(p).Len()
	if e.owed += count * smallestMember; e.overflows(0) {
		return errTooLarge()
	}
	all := n.entries(count)
	defer all.release()
	all.load(p)
	if err := all.sortMembers(count); err != nil {
		return err
	}
	for _, m := range all.members {
		e.owed += len(m.name)
	}
	for _, m := range all.members {
		e.owed -= smallestMember + len(m.name)
		e.buf = append(e.buf, ',')
		err := e.string(m.name)
		if err == nil {
			e.buf = append(e.buf, ':')
			err = e.value(n.elem, all.value(m.position))
		}
		if err != nil {
			return err.inField(n.keyStep(m.name))
		}
	}
	e.close(start, '{', '}')
	return nil
}

// keyStep returns the step in a path to the named member of the map type n.
func (n *node) keyStep(name string) string {
	if _, err := strconv.ParseFloat(name, 64); err == nil && len(name) <= 20 && (n.key.kind == kindInt || n.key.kind == kindUint) {
		return "[" + name + "]"
	}
	return keyStep(name)
}

func (e *entries) sortMembers(count int) *Error {
	for i := range count {
		name, err := e.name(i)
		if err != nil {
			return err
		}
		e.members = append(e.members, member{name, i})
	}
	slices.SortFunc(e.members, func(a, b member) int { return strings.Compare(a.name, b.name) })
	for i := 1; i < count && e.node.key.kind == kindCustom; i++ {
		if name := e.members[i].name; name == e.members[i-1].name {
			return errorf("two keys marshal to this name; make MarshalText of %v tell them apart", e.node.key.typ).inField(keyStep(name))
		}
	}
	return nil
}

// name returns the unquoted JSON name of key i.
func (e *entries) name(i int) (string, *Error) {
	n, p, start := e.node.key, e.key(i), len(e.text)
	switch n.kind {
	case kindString:
		return *(*string)(p), nil
	case kindCustom:
		data, failure := n.encodeCustom(p)
		if failure != nil {
			return "", failure
		}
		var err error
		if e.text, err = jsontext.AppendUnquote(e.text, data); err != nil {
			return "", errorf("%v is a map key but does not marshal to a JSON string; correct its marshal methods", n.typ)
		}
	case kindBool: // only in a message
		return strconv.FormatBool(*(*bool)(p)), nil
	default:
		e.text = n.appendInteger(e.text, p)
	}
	if len(e.text) > MaxSize {
		return "", errTooLarge()
	}
	return borrow(e.text[start:]), nil
}
