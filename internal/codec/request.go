package codec

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"iter"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
)

// Request tells a repeat of a request from another request. It ignores the order of
// members, the spelling of strings and numbers, and members whose values are zero:
// null, false, 0, "", Go's zero time, [], and objects of such members.
type Request struct {
	literal []byte   // the JSON that format 1 hashed
	digests []string // of its canonical forms
}

// ParseRequest returns the Request in data, which must be one JSON value within the limits.
func ParseRequest(data []byte) (Request, error) {
	data, err := compact(nil, data)
	if err != nil {
		return Request{}, err
	}
	r := Request{literal: data}
	r.add(data)
	return r, nil
}

// NewRequest returns the Request of v. It refuses a type with data that JSON would leave out.
// The JSON need not decode, so any interface is allowed, and so is a marshaler without its unmarshaler.
func NewRequest(v any, types ...Type) (Request, error) {
	rules, err := newRules(types)
	if err != nil {
		return Request{}, err
	}
	full, err := hashing{rules: rules}.request(v)
	if err != nil {
		return Request{}, err
	}
	r := Request{literal: full}
	r.add(full)
	// Go knows zero values that JSON does not show, such as a zero UUID.
	if lean, err := (hashing{rules, true}).request(v); err == nil && !bytes.Equal(lean, full) {
		r.add(lean)
	}
	if len(types) > 0 {
		if untyped, err := (hashing{}).request(v); err == nil {
			r.literal = untyped
		}
	}
	return r, nil
}

func (h hashing) request(v any) ([]byte, *Error) {
	root, err := planFor(reflect.TypeFor[any](), forHashing, rules{})
	if err != nil {
		return nil, err
	}
	return h.encode(root, unsafe.Pointer(&v), false)
}

func (r *Request) add(data []byte) {
	if d := digest(parse(data).appendCanonical(nil)); !slices.Contains(r.digests, d) {
		r.digests = append(r.digests, d)
	}
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// Digest returns what to store for the request: a JSON string of one or two SHA-256 sums in hex, end to end.
func (r Request) Digest() []byte { return []byte(`"` + strings.Join(r.digests, "") + `"`) }

// Matches reports whether r repeats the request with this Digest, or with this hash from format 1.
func (r Request) Matches(stored []byte) bool {
	var sums []string
	for sum := range slices.Chunk(bytes.Trim(stored, `"`), 2*sha256.Size) {
		sums = append(sums, string(sum))
	}
	if slices.ContainsFunc(r.digests, func(d string) bool { return slices.Contains(sums, d) }) {
		return true
	}
	for data := range r.literals() {
		if slices.Contains(sums, digest(data)) {
			return true
		}
	}
	return false
}

// maxLiteralWork bounds the bytes hashed in search of a request that format 1 stored.
const maxLiteralWork = 1 << 20

// literals yields the JSON that format 1 may have hashed for this request: as it
// is, and without some of its zero members, which a later build may have added.
func (r Request) literals() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if !yield(r.literal) {
			return
		}
		root := parse(r.literal)
		zeros := root.zeroMembers(nil)
		slices.Reverse(zeros) // new fields are most often last
		omitted := map[*element]bool{}
		for set, work := 1, 0; set < 1<<min(len(zeros), 10) && work < maxLiteralWork; set, work = set+1, work+len(r.literal) {
			for i, e := range zeros[:min(len(zeros), 10)] {
				omitted[e] = set>>i&1 != 0
			}
			if !yield(root.appendWithout(nil, omitted)) {
				return
			}
		}
	}
}

func (e *element) zeroMembers(zeros []*element) []*element {
	for _, child := range e.children {
		if e.kind() == '{' && child.zero() {
			zeros = append(zeros, child)
		} else {
			zeros = child.zeroMembers(zeros)
		}
	}
	return zeros
}

func (e *element) appendWithout(b []byte, omitted map[*element]bool) []byte {
	if e.children == nil {
		return append(b, e.raw...)
	}
	kept := slices.DeleteFunc(slices.Clone(e.children), func(child *element) bool { return omitted[child] })
	return e.appendChildren(b, kept, func(child *element, b []byte) []byte { return child.appendWithout(b, omitted) })
}

// appendCanonical appends the form of e that all its repeats share.
func (e *element) appendCanonical(b []byte) []byte {
	switch e.kind() {
	case '{':
		members := slices.DeleteFunc(slices.Clone(e.children), (*element).zero)
		slices.SortFunc(members, func(a, b *element) int { return strings.Compare(a.name, b.name) })
		return e.appendChildren(b, members, (*element).appendCanonical)
	case '[':
		return e.appendChildren(b, e.children, (*element).appendCanonical)
	case '"':
		b, _ = jsontext.AppendQuote(b, e.text())
		return b
	case '0':
		return appendNumber(b, e.raw)
	}
	return append(b, e.raw...)
}

func (e *element) appendChildren(b []byte, children []*element, value func(*element, []byte) []byte) []byte {
	b = append(b, e.raw[0])
	for i, child := range children {
		if i > 0 {
			b = append(b, ',')
		}
		if e.kind() == '{' {
			b, _ = jsontext.AppendQuote(b, child.name)
			b = append(b, ':')
		}
		b = value(child, b)
	}
	return append(b, e.raw[len(e.raw)-1])
}
