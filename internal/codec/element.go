package codec

import (
	"bytes"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// An element is a JSON value of no known type.
type element struct {
	name     string // if it is a member
	raw      []byte
	start    int
	children []*element // nil unless it is an object or an array
}

// parse returns the tree of JSON that is valid, compact and within MaxDepth.
func parse(data []byte) *element {
	return (&scanner{data: data}).element()
}

func (s *scanner) element() *element {
	e := &element{start: s.pos}
	object := s.take('{')
	if !object && !s.take('[') {
		e.raw = s.raw()
		return e
	}
	for e.children = []*element{}; !s.take('}') && !s.take(']'); s.take(',') {
		var name []byte
		if object {
			name, _ = s.text()
			s.take(':')
		}
		child := s.element()
		child.name = borrow(name)
		e.children = append(e.children, child)
	}
	e.raw = s.data[e.start:s.pos]
	return e
}

func (e *element) kind() byte { return byte(jsontext.Value(e.raw).Kind()) }

func (e *element) text() []byte {
	text, _ := (&scanner{data: e.raw}).text()
	return text
}

var zeroTime = time.Time{}.Format(time.RFC3339)

// zero reports whether e is what a field that was never set looks like.
func (e *element) zero() bool {
	switch e.kind() {
	case '{':
		for _, child := range e.children {
			if !child.zero() {
				return false
			}
		}
		return true
	case '[':
		return len(e.children) == 0
	case '"':
		return len(e.raw) == len(`""`) || string(e.text()) == zeroTime
	case '0':
		return string(appendNumber(nil, e.raw)) == "0"
	}
	return e.kind() != 't'
}

// same reports whether two scalars differ only in spelling or in case.
func (e *element) same(other *element) bool {
	if e.kind() == '"' && other.kind() == '"' {
		return bytes.EqualFold(e.text(), other.text())
	}
	return e.kind() == '0' && other.kind() == '0' && bytes.Equal(appendNumber(nil, e.raw), appendNumber(nil, other.raw))
}
