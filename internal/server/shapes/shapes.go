// Package shapes compiles a kind's declared types and index limits into the rules by which a client checks an update.
// What a shape cannot express is left out, so the rules may pass a value that the types refuse.
package shapes

import (
	"fmt"
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"google.golang.org/protobuf/proto"

	"github.com/custody/custody/internal/catalog/conform"
	"github.com/custody/custody/internal/index"
	pb "github.com/custody/custody/proto/custody/v1"
)

// maxPlaces bounds the shapes of one index path, which can double with each step after a "..".
const maxPlaces = 256

// compiler builds the shapes of one Rules.
type compiler struct {
	shapes   []*pb.Shape
	equal    map[string]int32 // shapes by their encoding
	schemas  map[*jsonschema.Schema]compiled
	omitted  int // how often something was left out
	required []string
}

// Compile returns the rules of a kind with these types and indexes, without their ID, kind and schema number.
func Compile(types []conform.Type, indexes []*index.Index) *pb.Rules {
	c := &compiler{equal: map[string]int32{}, schemas: map[*jsonschema.Schema]compiled{}}
	c.add(new(pb.Shape))
	root := &pb.Shape{All: c.types(types)}
	if c.endless() { // no validator can use such a type either
		return Compile(nil, indexes)
	}
	for _, ix := range indexes {
		for path := range ix.Paths {
			if !ix.Unique { // no update may change what a unique one reads
				root.All = append(root.All, c.path(ix, path))
			}
		}
	}
	rules := &pb.Rules{Root: c.add(root), Required: slices.Compact(slices.Sorted(slices.Values(c.required)))}
	rules.Shapes = c.shapes
	return rules
}

// add returns the number of a finished shape, or of an equal one.
func (c *compiler) add(s *pb.Shape) int32 {
	data, _ := proto.MarshalOptions{Deterministic: true}.Marshal(s) // its strings come from valid JSON
	n, known := c.equal[string(data)]
	if !known {
		n = c.reserve(s)
		c.equal[string(data)] = n
	}
	return n
}

// reserve numbers a shape that may come to refer to itself.
func (c *compiler) reserve(s *pb.Shape) int32 {
	c.shapes = append(c.shapes, s)
	return int32(len(c.shapes) - 1)
}

// never returns a shape that refuses whatever fits the shape when.
func (c *compiler) never(when int32, expected string) int32 {
	return c.add(&pb.Shape{When: when, Sorts: []string{"nothing"}, Expected: expected})
}

// types returns the shapes that hold a changed part to the types, as conform.Rules.Misfits does.
func (c *compiler) types(types []conform.Type) (all []int32) {
	unbound := &pb.Shape{Fields: map[string]int32{}, ExactNames: true}
	for i, t := range types {
		if t.Binds {
			all = append(all, c.parts(t, t.Schema, 0))
		}
		fields := t.Schema
		if fields.Ref != nil {
			fields = fields.Ref
		}
		// A name that a pattern matches is no misspelling.
		unbound.ExactNames = unbound.ExactNames && !takesOthers(fields)
		for _, name := range slices.Sorted(maps.Keys(fields.Properties)) {
			switch first := slices.IndexFunc(types, func(t conform.Type) bool { return t.Shape.Has(name) }); {
			case t.Binds:
				unbound.Fields[name] = 0
			case first == i:
				unbound.Fields[name] = c.schema(t, fields.Properties[name])
			}
		}
	}
	return append([]int32{c.add(unbound)}, all...)
}

// endless reports whether some shape asks for itself of the same value.
func (c *compiler) endless() bool {
	entered, left := map[int32]bool{}, map[int32]bool{0: true}
	var loops func(n int32) bool
	loops = func(n int32) bool {
		if left[n] || entered[n] {
			return !left[n]
		}
		entered[n] = true
		s := c.shapes[n]
		left[n] = !slices.ContainsFunc(slices.Concat(s.All, s.Any, []int32{s.When}), loops)
		return !left[n]
	}
	for n := range c.shapes {
		if loops(int32(n)) {
			return true
		}
	}
	return false
}

// path returns the shape that holds what one path of an index selects to the limits.
func (c *compiler) path(ix *index.Index, path int) int32 {
	key := c.reserve(&pb.Shape{
		Key: &pb.KeyLimit{Bytes: index.MaxValue, Fold: ix.Fold, Values: index.MaxValues},
		Expected: fmt.Sprintf("within the limits of the index %q, which takes values of up to %d bytes, and up to %d of them from one field",
			ix.Name, index.MaxValue, index.MaxValues),
	})
	numbers := map[index.Place]int32{}
	var number func(p index.Place) int32
	number = func(p index.Place) int32 {
		if n, known := numbers[p]; known || !p.Leads() || len(numbers) == maxPlaces {
			return n
		}
		s := &pb.Shape{Fields: map[string]int32{}, Positions: map[int32]int32{}}
		if numbers[p] = c.reserve(s); p.Selects() {
			s.All = []int32{key}
		}
		members, items, others := p.Inside()
		for name, inner := range members {
			s.Fields[name] = number(inner)
		}
		for position, inner := range items {
			s.Positions[int32(position)] = number(inner)
		}
		s.Others = number(others)
		s.Items = s.Others
		return numbers[p]
	}
	return number(ix.Start(path))
}
