package conform

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// plain passes the values that plainly fit a type made of structs, lists, maps and scalars, in one pass over their text.
// The validator costs several times a whole save for those, and still judges everything that this does not pass.
// The zero plain passes nothing.
type plain struct {
	takes         [128]bool // by the kind of a JSON value; a number must be whole unless fractions is set
	fractions     bool
	least, most   float64
	exclusive     bool
	fields        map[string]*plain
	items, values *plain
}

// newPlain returns the plain of a decoded JSON Schema. named has those of the definitions, which may recur.
func newPlain(schema any, definitions map[string]any, named map[string]*plain) *plain {
	keywords, _ := schema.(map[string]any)
	ref, _ := keywords["$ref"].(string)
	if name, local := strings.CutPrefix(ref, "#/$defs/"); local && len(keywords) == 1 {
		if named[name] == nil {
			named[name] = new(plain)
			*named[name] = *newPlain(definitions[name], definitions, named)
		}
		return named[name]
	}
	p := &plain{least: math.Inf(-1), most: math.Inf(1), fields: map[string]*plain{}}
	for keyword, value := range keywords {
		members, _ := value.(map[string]any)
		number, _ := value.(json.Number)
		switch keyword {
		case "$schema", "$defs", "title", "description", "additionalProperties", "propertyNames": // only named fields pass
		case "type":
			names, isList := value.([]any)
			if !isList {
				names = []any{value}
			}
			for _, name := range names {
				text, _ := name.(string)
				for _, kind := range kindsOf[text] {
					p.takes[kind] = true
				}
				p.fractions = p.fractions || text == "number"
			}
		case "minimum", "exclusiveMinimum":
			bound, _ := number.Float64()
			p.least, p.exclusive = max(p.least, bound), p.exclusive || keyword != "minimum"
		case "maximum", "exclusiveMaximum":
			bound, _ := number.Float64()
			p.most, p.exclusive = min(p.most, bound), p.exclusive || keyword != "maximum"
		case "items":
			p.items = newPlain(value, definitions, named)
		case "properties":
			for name, field := range members {
				p.fields[name] = newPlain(field, definitions, named)
			}
		case "patternProperties":
			if len(members) != 1 || members[""] == nil || keywords["propertyNames"] != nil || keywords["properties"] != nil {
				return new(plain)
			}
			p.values = newPlain(members[""], definitions, named)
		default:
			return new(plain)
		}
	}
	return p
}

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// passes reports whether valid JSON plainly fits. p may be nil.
func (p *plain) passes(data []byte) bool {
	d := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(d)
	defer d.Reset(new(bytes.Buffer))
	d.Reset(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true)) // they have been refused already
	return p.next(d)
}

func (p *plain) next(d *jsontext.Decoder) bool {
	kind := d.PeekKind()
	if p == nil {
		return false
	} else if kind == '[' || kind == '{' {
		return p.takes[kind] && p.container(d, kind)
	}
	text, err := d.ReadValue()
	if err != nil || kind != '0' {
		return err == nil && p.takes[kind]
	}
	return p.takes[kind] && p.admits(text)
}

// admits reports whether a number plainly fits.
func (p *plain) admits(text []byte) bool {
	// Rounding keeps order, so only a number that is equal to a bound has to be exact.
	const exactDigits = 15
	whole := !slices.ContainsFunc(text, func(c byte) bool { return c == '.' || c == 'e' || c == 'E' })
	if whole && len(text) <= exactDigits && !p.exclusive {
		n, err := strconv.Atoi(string(text))
		return err == nil && p.least <= float64(n) && float64(n) <= p.most
	}
	n, err := strconv.ParseFloat(string(text), 64)
	return err == nil && p.least < n && n < p.most && (whole || p.fractions)
}

var kindsOf = map[string]string{"null": "n", "boolean": "tf", "string": `"`, "array": "[", "object": "{", "number": "0", "integer": "0"}

func (p *plain) container(d *jsontext.Decoder, kind jsontext.Kind) bool {
	_, err := d.ReadToken()
	for err == nil && d.PeekKind() != ']' && d.PeekKind() != '}' {
		inner := p.items
		if kind == '{' {
			name, err := d.ReadValue()
			if err != nil || bytes.IndexByte(name, '\\') >= 0 {
				return false
			}
			if inner = p.fields[string(name[1:len(name)-1])]; inner == nil {
				inner = p.values
			}
		}
		if !inner.next(d) {
			return false
		}
	}
	_, err = d.ReadToken()
	return err == nil
}
