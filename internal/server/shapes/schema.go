package shapes

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/custody/custody/internal/catalog/conform"
	pb "github.com/custody/custody/proto/custody/v1"
)

// compiled is the shape of a JSON Schema.
type compiled struct {
	number int32
	exact  bool // it is finished, and nothing was left out
}

// schema returns the shape of one place in a type.
func (c *compiler) schema(t conform.Type, s *jsonschema.Schema) int32 {
	if s == nil {
		return 0
	}
	if known, found := c.schemas[s]; found {
		c.omit(!known.exact)
		return known.number
	}
	shape, before := new(pb.Shape), c.omitted
	n := c.reserve(shape)
	c.schemas[s] = compiled{number: n}
	c.describe(t, s, shape)
	if int(n) == len(c.shapes)-1 && len(shape.All)+len(shape.Any)+len(shape.Fields)+len(shape.Positions) == 0 && !slices.Contains([]int32{shape.Items, shape.Others, shape.Names}, n) {
		c.shapes = c.shapes[:n] // nothing refers to it yet, and most such shapes are alike
		n = c.add(shape)
	}
	c.schemas[s] = compiled{n, c.omitted == before}
	return n
}

func (c *compiler) omit(something bool) {
	if something {
		c.omitted++
	}
}

// condition returns the shape of a schema, and whether exactly the same values fit both.
func (c *compiler) condition(t conform.Type, s *jsonschema.Schema) (int32, bool) {
	before := c.omitted
	n := c.schema(t, s)
	return n, s != nil && c.omitted == before
}

func (c *compiler) describe(t conform.Type, s *jsonschema.Schema, shape *pb.Shape) {
	if s.Bool != nil && !*s.Bool {
		shape.Sorts, shape.Expected = []string{"nothing"}, "absent"
		return
	}
	shape.Expected = t.Shape.At(conform.Pointer(s.Location)).String()
	if s.Types != nil {
		shape.Sorts = s.Types.ToStrings()
		if i := slices.Index(shape.Sorts, "boolean"); i >= 0 {
			shape.Sorts = slices.Replace(shape.Sorts, i, i+1, "true", "false")
		}
		if slices.Contains(shape.Sorts, "number") {
			shape.Sorts = slices.DeleteFunc(shape.Sorts, func(sort string) bool { return sort == "integer" })
		}
	}
	c.omit(s.MultipleOf != nil || s.UniqueItems || s.Contains != nil || s.UnevaluatedItems != nil || s.UnevaluatedProperties != nil ||
		len(s.Dependencies)+len(s.DependentRequired)+len(s.DependentSchemas) > 0 || s.RecursiveRef != nil || s.DynamicRef != nil || s.OneOf != nil)
	c.members(t, s, shape)
	c.items(t, s, shape)
	c.text(s, shape)
	bound(s, shape)
	shape.Required = s.Required
	c.length(shape, "string", "characters", s.MinLength, s.MaxLength)
	c.length(shape, "array", "items", s.MinItems, s.MaxItems)
	c.length(shape, "object", "members", s.MinProperties, s.MaxProperties)
	if s.Enum != nil {
		c.enum(shape, s.Enum.Values, shape.Expected)
	}
	if s.Const != nil {
		text, _ := json.Marshal(*s.Const) // it was just decoded
		c.enum(shape, []any{*s.Const}, string(text))
	}
	c.combine(t, s, shape)
	for _, choices := range [][]*jsonschema.Schema{s.AnyOf, s.OneOf} {
		either, words := new(pb.Shape), []string(nil)
		for _, choice := range choices {
			n := c.schema(t, choice)
			either.Any, words = append(either.Any, n), append(words, cmp.Or(c.shapes[n].Expected, "any value"))
		}
		if either.Expected = strings.Join(slices.Compact(words), " or "); choices != nil {
			shape.All = append(shape.All, c.add(either))
		}
	}
	if not, exact := c.condition(t, s.Not); exact {
		shape.All = append(shape.All, c.never(not, "a value that the declared type does not rule out"))
	}
}

// combine adds the schemas that apply to the same value as s, always or on a condition.
func (c *compiler) combine(t conform.Type, s *jsonschema.Schema, shape *pb.Shape) {
	for _, inner := range conjuncts(s) {
		shape.All = append(shape.All, c.schema(t, inner))
	}
	when, exact := c.condition(t, s.If)
	if exact && s.Then != nil {
		shape.All = append(shape.All, c.add(&pb.Shape{When: when, All: []int32{c.schema(t, s.Then)}}))
	}
	if exact && s.Else != nil {
		shape.All = append(shape.All, c.add(&pb.Shape{When: c.never(when, ""), All: []int32{c.schema(t, s.Else)}}))
	}
}

func conjuncts(s *jsonschema.Schema) []*jsonschema.Schema {
	if s.Ref == nil {
		return s.AllOf
	}
	return append([]*jsonschema.Schema{s.Ref}, s.AllOf...)
}

// parts returns the shape of an object of one part, of which nothing can be asked that depends on the other parts.
func (c *compiler) parts(t conform.Type, s *jsonschema.Schema, depth int) int32 {
	const maxDepth = 4 // references may form a cycle
	if depth > maxDepth {
		return 0
	}
	shape := new(pb.Shape)
	c.members(t, s, shape)
	c.required = append(c.required, s.Required...)
	for _, inner := range conjuncts(s) {
		shape.All = append(shape.All, c.parts(t, inner, depth+1))
	}
	return c.add(shape)
}

func takesOthers(s *jsonschema.Schema) bool {
	_, described := s.AdditionalProperties.(*jsonschema.Schema)
	return described || len(s.PatternProperties) > 0
}

// listedNames matches a pattern that only lists names, as that of the rest of a protobuf oneof does.
var listedNames = regexp.MustCompile(`^\^\((\w+(?:\|\w+)*)\)\$$`)

func (c *compiler) members(t conform.Type, s *jsonschema.Schema, shape *pb.Shape) {
	names := slices.Sorted(maps.Keys(s.Properties))
	shape.Fields = map[string]int32{}
	for _, name := range names {
		shape.Fields[name] = c.schema(t, s.Properties[name])
	}
	for pattern, value := range s.PatternProperties {
		matched := &pb.Shape{Fields: map[string]int32{}}
		if listed := listedNames.FindStringSubmatch(pattern.String()); listed != nil {
			for name := range strings.SplitSeq(listed[1], "|") {
				matched.Fields[name] = c.schema(t, value)
			}
		} else if c.omit(pattern.String() != ""); pattern.String() == "" {
			matched.Others = c.schema(t, value)
		}
		shape.All = append(shape.All, c.add(matched))
	}
	others, _ := s.AdditionalProperties.(*jsonschema.Schema)
	switch closed := s.AdditionalProperties == false; {
	case len(s.PatternProperties) > 0:
		c.omit(closed || others != nil)
	case closed:
		owner := cmp.Or(s.Title, "the declared type")
		shape.Others, shape.ExactNames = c.never(0, fmt.Sprintf("absent, since the fields of %s are %.300s", owner, cmp.Or(strings.Join(names, ", "), "none"))), true
	default:
		shape.Others = c.schema(t, others)
	}
	// A Go struct that keeps unknown members rules out misspellings so, and the automaton for that would be large.
	if p := s.PropertyNames; p != nil && p.If != nil && p.If.Pattern != nil && strings.HasPrefix(p.If.Pattern.String(), "^[_-]*") {
		shape.ExactNames = !takesOthers(s)
		c.omit(true)
	} else {
		shape.Names = c.schema(t, p)
	}
}

func (c *compiler) items(t conform.Type, s *jsonschema.Schema, shape *pb.Shape) {
	leading, rest := s.PrefixItems, s.Items2020
	switch items := s.Items.(type) { // of the drafts before 2020
	case *jsonschema.Schema:
		rest = items
	case []*jsonschema.Schema:
		leading = items
		c.omit(s.AdditionalItems != nil)
	}
	shape.Items, shape.Positions = c.schema(t, rest), map[int32]int32{}
	for i, item := range leading {
		shape.Positions[int32(i)] = c.schema(t, item)
	}
}

func (c *compiler) text(s *jsonschema.Schema, shape *pb.Shape) {
	isTime := s.Format != nil && s.Format.Name == "date-time"
	if c.omit(s.Format != nil); isTime {
		shape.All = append(shape.All, c.add(&pb.Shape{States: timeStates(), Expected: shape.Expected}))
	}
	if s.Pattern != nil {
		shape.States = automaton(s.Pattern.String())
		if c.omit(shape.States == nil); !isTime {
			shape.Expected += fmt.Sprintf(" that matches %.80s", s.Pattern)
		}
	}
}

func (c *compiler) length(shape *pb.Shape, sort, unit string, least, most *int) {
	if least == nil && most == nil {
		return
	}
	length := []int32{0, math.MaxInt32}
	var words []string
	for i, limit := range []*int{least, most} {
		if limit != nil {
			length[i] = int32(min(*limit, math.MaxInt32))
			words = append(words, []string{"at least ", "at most "}[i]+strconv.Itoa(*limit))
		}
	}
	expected := fmt.Sprintf("%s, with %s %s", shape.Expected, strings.Join(words, " and "), unit)
	shape.All = append(shape.All, c.add(&pb.Shape{When: c.add(&pb.Shape{Sorts: []string{sort}}), Length: length, Expected: expected}))
}

func (c *compiler) enum(shape *pb.Shape, values []any, expected string) {
	either, texts := &pb.Shape{Expected: expected}, []string(nil)
	for _, value := range values {
		one := new(pb.Shape)
		switch value := value.(type) {
		case string:
			texts = append(texts, value)
			continue
		case nil:
			one.Sorts = []string{"null"}
		case bool:
			one.Sorts = []string{strconv.FormatBool(value)}
		case json.Number:
			one.Sorts, one.Least, one.Most = []string{"number"}, string(value), string(value)
		default:
			one.Sorts = []string{"array", "object"}
			c.omit(true)
		}
		either.Any = append(either.Any, c.add(one))
	}
	if texts != nil {
		either.Any = append(either.Any, c.add(&pb.Shape{Sorts: []string{"string"}, Choices: texts}))
	}
	shape.All = append(shape.All, c.add(either))
}

// bound gives a shape the inclusive bounds of a schema.
func bound(s *jsonschema.Schema, shape *pb.Shape) {
	whole := slices.Contains(shape.Sorts, "integer")
	shape.Least, shape.Most = limit(s.Minimum, s.ExclusiveMinimum, 1, whole), limit(s.Maximum, s.ExclusiveMaximum, -1, whole)
	// No other number of a Go type has exclusive bounds, and those of a float are beyond any integer's.
	shape.Rounded = !whole && s.ExclusiveMinimum != nil && s.ExclusiveMaximum != nil && s.ExclusiveMaximum.Num().BitLen() >= 128
	if !shape.Rounded && (s.Minimum == nil || s.Maximum == nil) { // otherwise the words have the range
		for i, n := range []*big.Rat{s.Minimum, s.ExclusiveMinimum, s.Maximum, s.ExclusiveMaximum} {
			if n != nil {
				f, _ := n.Float64()
				shape.Expected += fmt.Sprintf(", %s %v", []string{"at least", "above", "at most", "below"}[i], f)
			}
		}
	}
}

// limit returns the last integer or float within two bounds, which may be nil. inward is the sign of the way into the range.
func limit(inclusive, exclusive *big.Rat, inward int, whole bool) string {
	n := inclusive
	if exclusive != nil && (n == nil || n.Cmp(exclusive) != inward) {
		n = exclusive
	}
	if n == nil {
		return ""
	}
	if whole {
		i := new(big.Int).Quo(n.Num(), n.Denom())
		if side := new(big.Rat).SetInt(i).Cmp(n); side == -inward || side == 0 && n == exclusive {
			i.Add(i, big.NewInt(int64(inward)))
		}
		return i.String()
	}
	f, _ := n.Float64()
	if n == exclusive || math.IsInf(f, -inward) {
		f = math.Nextafter(f, math.Inf(inward))
	}
	return strconv.FormatFloat(max(min(f, math.MaxFloat64), -math.MaxFloat64), 'g', -1, 64)
}
