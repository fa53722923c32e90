package codec

import (
	"fmt"
	"maps"
	"math/big"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Schema is the part of JSON Schema, draft 2020-12, that describes stored types. The zero Schema accepts anything.
type Schema struct {
	Dialect string   `json:"$schema,omitzero"`
	Ref     string   `json:"$ref,omitzero"`
	Title   string   `json:"title,omitzero"`
	Type    []string `json:"type,omitzero"`
	// Alias marks a spelling that loads, but that is never saved, so that no index looks for it.
	Alias bool `json:"x-custody-alias,omitzero"`

	Enum             []jsontext.Value `json:"enum,omitzero"`
	Minimum          jsontext.Value   `json:"minimum,omitzero"`
	Maximum          jsontext.Value   `json:"maximum,omitzero"`
	ExclusiveMinimum jsontext.Value   `json:"exclusiveMinimum,omitzero"`
	ExclusiveMaximum jsontext.Value   `json:"exclusiveMaximum,omitzero"`
	Format           string           `json:"format,omitzero"`
	Pattern          string           `json:"pattern,omitzero"`
	MinLength        *int             `json:"minLength,omitzero"`
	MaxLength        *int             `json:"maxLength,omitzero"`

	Items    *Schema `json:"items,omitzero"`
	MinItems *int    `json:"minItems,omitzero"`
	MaxItems *int    `json:"maxItems,omitzero"`

	Required          []string           `json:"required,omitzero"`
	Properties        map[string]*Schema `json:"properties,omitzero"`
	PatternProperties map[string]*Schema `json:"patternProperties,omitzero"`
	PropertyNames     *Schema            `json:"propertyNames,omitzero"`
	Additional        *bool              `json:"additionalProperties,omitzero"`

	AllOf []*Schema `json:"allOf,omitzero"`
	AnyOf []*Schema `json:"anyOf,omitzero"`
	Not   *Schema   `json:"not,omitzero"`
	If    *Schema   `json:"if,omitzero"`
	Then  *Schema   `json:"then,omitzero"`

	Definitions map[string]*Schema `json:"$defs,omitempty"`
}

// SecondsPattern is the Pattern of a duration that is stored as text, such as "1.5s".
const SecondsPattern = `^[+-]?[0-9.]+s$`

// Nullable returns the schema of these JSON types and null.
func Nullable(types ...string) *Schema { return &Schema{Type: append(types, "null")} }

// Names returns the values for the Enum of these strings.
func Names(names ...string) (enum []jsontext.Value) {
	for _, name := range names {
		quoted, _ := jsontext.AppendQuote(nil, name)
		enum = append(enum, quoted)
	}
	return enum
}

// Definitions holds the named types of one schema, through which types recur.
type Definitions struct {
	names   map[any]string
	schemas map[string]*Schema
}

var unfitForName = regexp.MustCompile(`[^\w.]+`)

// Define returns a reference to the schema that describe returns. It calls describe once for each key.
func (d *Definitions) Define(key any, title string, describe func() *Schema) *Schema {
	name, known := d.names[key]
	if !known {
		if name = unfitForName.ReplaceAllString(title, "_"); d.schemas[name] != nil {
			name += "-" + strconv.Itoa(len(d.names))
		}
		s := new(Schema)
		d.names[key], d.schemas[name] = name, s
		*s = *describe()
	}
	return &Schema{Ref: "#/$defs/" + name}
}

func document(describe func(*Definitions) *Schema) []byte {
	d := &Definitions{map[any]string{}, map[string]*Schema{}}
	root := *describe(d)
	root.Dialect, root.Definitions = "https://json-schema.org/draft/2020-12/schema", d.schemas
	data, err := json.Marshal(&root, json.Deterministic(true))
	if err != nil {
		panic(err) // every name in a plan is UTF-8
	}
	return data
}

// JSONSchema returns a JSON Schema of what Decode accepts, for a validator that asserts formats.
// The same type always gives the same bytes.
//
// It accepts all that Decode does. It also accepts what only running the decoder can refuse: JSON past
// the limits, whatever is given to an unmarshal method, a float in a string that overflows, a member
// spelled in two ways, and in a message the range of a number in a string and the content of an Any.
func (v *Value[M]) JSONSchema() []byte { return document(v.root.describe) }

// JSONSchema is [Value.JSONSchema] for the object of a record's parts. It accepts parts for which T has
// no field, and refuses one that is a field's but for its case, even beside the right spelling.
func (c *Codec[T]) JSONSchema() []byte {
	return document(func(d *Definitions) *Schema {
		s := c.layout.describeObject(d, "", true)
		s.Type = []string{"object"}
		return s
	})
}

func (n *node) describe(d *Definitions) *Schema {
	if n.typ.Name() == "" || n.kind < kindStruct || n.kind >= kindMessage {
		return n.describeInPlace(d)
	}
	return d.Define(n, n.typ.String(), func() *Schema { return n.describeInPlace(d) })
}

func (n *node) describeInPlace(d *Definitions) *Schema {
	s := Nullable("string")
	switch n.kind {
	case kindBool:
		s = Nullable("boolean")
	case kindInt, kindUint:
		s = Integer(int(n.size)*8, n.kind == kindInt)
	case kindFloat:
		s = Float(int(n.size) * 8)
	case kindString:
		if n.number {
			s = Nullable("string", "number")
		}
	case kindTime:
		s.Format, s.Pattern = "date-time", timePattern.String()
	case kindStruct:
		s = n.describeObject(d, "", n.keeper() != nil)
	case kindArray, kindSlice:
		s = n.describeList(d)
	case kindMap:
		s = n.describeMap(d)
	case kindPointer:
		return n.elem.describe(d)
	case kindUnion:
		s = n.describeUnion(d)
	case kindMessage:
		return n.message.Describe(d)
	default:
		s = n.describeCustom()
	}
	if n.typ.Name() != "" {
		s.Title = n.typ.String()
	}
	return s
}

// Integer returns the schema of an integer of this many bits, or null.
func Integer(bits int, signed bool) *Schema {
	s := Nullable("integer")
	least, most := integerRange(bits, signed)
	s.Minimum, s.Maximum = jsontext.Value(least), jsontext.Value(most)
	return s
}

func integerRange(bits int, signed bool) (least, most string) {
	if signed {
		return strconv.FormatInt(-1<<(bits-1), 10), strconv.FormatUint(1<<(bits-1)-1, 10)
	}
	return "0", strconv.FormatUint(1<<bits-1, 10)
}

// Float returns the schema of the numbers that round to a finite float of this many bits, or null.
func Float(bits int) *Schema {
	exponent, precision := uint(1024), uint(53)
	if bits == 32 {
		exponent, precision = 128, 24
	}
	limit := new(big.Int).Lsh(big.NewInt(1<<(precision+1)-1), exponent-precision-1).String()
	s := Nullable("number")
	s.ExclusiveMinimum, s.ExclusiveMaximum = jsontext.Value("-"+limit), jsontext.Value(limit)
	return s
}

// IntegerPattern returns a pattern for the decimal text of an integer of this many bits.
func IntegerPattern(bits int, signed bool) string {
	least, most := integerRange(bits, signed)
	if signed {
		return "^(" + upTo(most) + "|-(" + upTo(least[1:]) + "))$"
	}
	return "^(" + upTo(most) + ")$"
}

// upTo returns a pattern for the numbers from 0 to limit, which has three digits or more.
func upTo(limit string) string {
	choices := []string{"0", fmt.Sprintf("[1-9][0-9]{0,%d}", len(limit)-2), limit}
	for i := range len(limit) {
		least := byte('0')
		if i == 0 {
			least = '1'
		}
		if limit[i] > least {
			choices = append(choices, fmt.Sprintf("%s[%c-%c][0-9]{%d}", limit[:i], least, limit[i]-1, len(limit)-i-1))
		}
	}
	return strings.Join(choices, "|")
}

func (f *field) describe(d *Definitions) *Schema {
	switch n := f.node; {
	case f.member != nil:
		return f.member.Describe(d)
	case !f.quoted:
		return n.describe(d)
	case n.kind == kindPointer:
		return n.elem.describeQuoted()
	default:
		return n.describeQuoted()
	}
}

func (n *node) describeQuoted() *Schema {
	s := Nullable("string")
	if s.Title = n.typ.String(); n.kind == kindFloat {
		s.Pattern = `^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?$`
	} else {
		s.Pattern = IntegerPattern(int(n.size)*8, n.kind == kindInt)
	}
	return s
}

// describeObject describes a struct, with the member tag of its union if that is set. An open one takes unknown members.
func (n *node) describeObject(d *Definitions, tag string, open bool) *Schema {
	s := Nullable("object")
	s.Properties = map[string]*Schema{}
	var names, misspelled []string
	if tag != "" {
		s.Properties[tag], names = new(Schema), append(names, tag)
	}
	for i := range n.fields {
		f := &n.fields[i]
		s.Properties[f.name], names = f.describe(d), append(names, f.name)
	}
	exact := &Schema{Enum: Names(names...)}
	for _, folded := range slices.Sorted(maps.Keys(n.byFold)) {
		f := &n.fields[n.byFold[folded]]
		if !f.anyCase {
			misspelled = append(misspelled, foldPattern(folded))
			continue
		}
		if s.PatternProperties == nil {
			s.PatternProperties = map[string]*Schema{}
		}
		// A pattern cannot leave out a name that is another member's exactly, so then it takes any value.
		rival := slices.ContainsFunc(names, func(name string) bool { return name != f.name && fold(name) == folded })
		if s.PatternProperties[foldPattern(folded)] = s.Properties[f.name]; rival {
			s.PatternProperties[foldPattern(folded)] = new(Schema)
		}
	}
	if !open {
		s.Additional = new(false)
	} else if misspelled != nil {
		s.PropertyNames = &Schema{If: &Schema{Pattern: strings.Join(misspelled, "|")}, Then: exact}
	}
	return s
}

// foldPattern returns a pattern for the names that fold to this one.
func foldPattern(folded string) string {
	pattern := "^[_-]*"
	for _, r := range folded {
		cases := regexp.QuoteMeta(string(r))
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			cases += string(other)
		}
		pattern += "[" + cases + "][_-]*"
	}
	return pattern + "$"
}

func (n *node) describeList(d *Definitions) *Schema {
	if !n.base64 {
		s := Nullable("array")
		if s.Items = n.elem.describe(d); n.kind == kindArray {
			s.MinItems, s.MaxItems = &n.length, &n.length
		}
		return s
	}
	s := Nullable("string")
	s.Pattern = `^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$`
	if n.kind == kindArray {
		length := (n.length + 2) / 3 * 4
		s.Pattern, s.MinLength, s.MaxLength = `^[A-Za-z0-9+/]*`+strings.Repeat("=", (3-n.length%3)%3)+`$`, &length, &length
	}
	return s
}

func (n *node) describeMap(d *Definitions) *Schema {
	s := Nullable("object")
	s.PatternProperties = map[string]*Schema{"": n.elem.describe(d)}
	if n.key.kind == kindInt || n.key.kind == kindUint {
		s.PropertyNames = n.key.describeQuoted()
	}
	return s
}

func (n *node) describeUnion(d *Definitions) *Schema {
	u, s := n.union.Load(), Nullable("object")
	var names []string
	for _, v := range u.variants {
		var then *Schema
		if names = append(names, v.name); v.object != nil {
			then = v.object.describeObject(d, u.member, v.object.keeper() != nil)
		} else {
			then = &Schema{Properties: map[string]*Schema{u.member: {}, wrapped: v.node.describe(d)}, Additional: new(false)}
		}
		chosen := &Schema{Required: []string{u.member}, Properties: map[string]*Schema{u.member: {Enum: Names(v.name)}}}
		s.AllOf = append(s.AllOf, &Schema{If: chosen, Then: then})
	}
	s.Required, s.Properties = []string{u.member}, map[string]*Schema{u.member: {Enum: Names(names...)}}
	return s
}

func (n *node) describeCustom() *Schema {
	switch {
	case n.typ == reflect.TypeFor[big.Int]():
		return Nullable("integer")
	case methodsOf(n.typ)&unmarshalsJSON == 0:
		return Nullable("string")
	}
	return new(Schema)
}
