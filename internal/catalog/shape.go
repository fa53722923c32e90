package catalog

import (
	"maps"
	"math/big"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Shape is one place in a declared type. The zero Shape is a place of which nothing is known.
type Shape struct {
	keywords map[string]jsontext.Value
	pointer  string
	places   map[string]map[string]jsontext.Value // the keywords of every object in the document, by pointer
}

// Shape returns the shape of a whole record or letter. Keep it, since this parses the type.
func (t Type) Shape() Shape {
	s := Shape{places: map[string]map[string]jsontext.Value{}}
	s.index("", t.JSONSchema)
	return s.At("")
}

func (s Shape) index(pointer jsontext.Pointer, data jsontext.Value) {
	var members map[string]jsontext.Value
	var items []jsontext.Value
	if data.Kind() == '{' && json.Unmarshal(data, &members) == nil {
		s.places[string(pointer)] = members
		for name, member := range members {
			s.index(pointer.AppendToken(name), member)
		}
	} else if data.Kind() == '[' && json.Unmarshal(data, &items) == nil {
		for i, item := range items {
			s.index(pointer.AppendToken(strconv.Itoa(i)), item)
		}
	}
}

// At returns the shape at a JSON Pointer into the JSON Schema, or the one to which it refers.
func (s Shape) At(pointer string) Shape {
	const maxRefs = 16 // they may form a cycle
	for range maxRefs {
		s.pointer, s.keywords = pointer, s.places[pointer]
		ref, err := url.Parse(keyword[string](s, "$ref"))
		if err != nil || ref.Fragment == "" {
			break
		}
		pointer = ref.Fragment
	}
	return s
}

func (s Shape) in(tokens ...string) Shape {
	pointer := jsontext.Pointer(s.pointer)
	if s.keywords == nil {
		return Shape{}
	}
	for _, token := range tokens {
		pointer = pointer.AppendToken(token)
	}
	return s.At(string(pointer))
}

// keyword returns the zero T if the keyword is missing or of another form.
func keyword[T any](s Shape, name string) (v T) {
	if data := s.keywords[name]; data != nil {
		_ = json.Unmarshal(data, &v)
	}
	return v
}

// Field returns the shape of a field of an object, or of a value of a map.
func (s Shape) Field(name string) Shape {
	if field := s.in("properties", name); field.keywords != nil {
		return field
	}
	return s.values()
}

func (s Shape) values() Shape {
	if values := s.in("patternProperties", ""); values.keywords != nil {
		return values
	}
	return s.in("additionalProperties")
}

// Item returns the shape of the items of a list.
func (s Shape) Item() Shape { return s.in("items") }

// Fields returns the names of an object's fields, sorted.
func (s Shape) Fields() []string { return slices.Sorted(maps.Keys(s.places[s.pointer+"/properties"])) }

// Types returns the names that JSON Schema has for the types allowed here, such as "integer" and "null". Nil allows all.
func (s Shape) Types() []string {
	if one := keyword[string](s, "type"); one != "" {
		return []string{one}
	}
	return keyword[[]string](s, "type")
}

// Title returns the name of the game's type, or "".
func (s Shape) Title() string { return keyword[string](s, "title") }

// bound returns the first of these keywords that is set, as a number, or nil.
func (s Shape) bound(names ...string) *big.Float {
	for _, name := range names {
		if n, _, err := big.ParseFloat(string(s.keywords[name]), 10, 128, big.ToNearestEven); err == nil {
			return n
		}
	}
	return nil
}

// Bounded reports whether the shape has both a least and a greatest number, which String then names.
func (s Shape) Bounded() bool { return s.keywords["minimum"] != nil && s.keywords["maximum"] != nil }

func (s Shape) choices() (texts []string) {
	for _, v := range keyword[[]jsontext.Value](s, "enum") {
		texts = append(texts, string(v))
	}
	return texts
}

var typeWords = map[string]string{
	"boolean": "true or false", "integer": "a whole number", "number": "a number", "string": "a string", "array": "a list", "object": "an object",
}

// String says in words what is expected here, as in "a whole number from 0 to 255 (uint8)".
func (s Shape) String() string {
	var words []string
	for _, name := range s.Types() {
		if word := typeWords[name]; word != "" {
			words = append(words, word)
		}
	}
	for _, choice := range s.branches("anyOf") {
		if choice.keywords["anyOf"] == nil { // one level, since types recur
			words = append(words, choice.String())
		}
	}
	text := strings.Join(words, " or ")
	least, most, length := s.keywords["minimum"], s.keywords["maximum"], s.keywords["maxItems"]
	switch choices := s.choices(); {
	case choices != nil:
		text = "one of " + strings.Join(choices, ", ")
	case keyword[string](s, "format") == "date-time":
		text = `a time such as "2030-01-31T18:00:00Z"`
	case text == "":
		text = "any value"
	case s.Bounded():
		text += " from " + string(least) + " to " + string(most)
	case length != nil && string(length) == string(s.keywords["minItems"]):
		text += " of " + string(length) + " items"
	}
	if title := s.Title(); title != "" && title != "string" {
		text += " (" + title + ")"
	}
	return text
}
