package catalog

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
)

// gaps remembers comparisons by the digests of both types, since a deploy repeats one for every handoff.
var gaps, _ = lru.New[[2]string, string](256)

// gap names something that a server of the other type can save and one of type t cannot load, or returns "".
// It cannot see through a migration or a marshal method, and finds nothing there.
func (t Type) gap(other Type) string {
	if other.Schema > t.Schema {
		return fmt.Sprintf("it is at schema %d, and this server knows only %d; deploy the newer server", other.Schema, t.Schema)
	}
	if other.Schema < t.Schema || bytes.Equal(t.JSONSchema, other.JSONSchema) {
		return ""
	}
	pair := [2]string{t.Digest(), other.Digest()}
	found, known := gaps.Get(pair)
	if !known {
		found = comparison{}.gap("", t.Shape(), other.Shape())
		gaps.Add(pair, found)
	}
	return found
}

// comparison has the pairs of places that have been compared, since types recur.
type comparison map[[2]string]bool

func (c comparison) gap(path string, ours, theirs Shape) string {
	pair := [2]string{ours.pointer, theirs.pointer}
	if ours.keywords == nil || theirs.keywords == nil || c[pair] {
		return ""
	}
	if c[pair] = true; narrower(ours, theirs) {
		return fmt.Sprintf("%q is %v there and %v here; deploy the same type, or add a migration to the newer one", path, theirs, ours)
	}
	fields := ours.Fields()
	for _, name := range theirs.Fields() {
		inner := strings.TrimPrefix(path+"."+name, ".")
		if !slices.Contains(fields, name) && ours.refuses(name) {
			return fmt.Sprintf("it has the field %q, which this server lacks; deploy the newer server, or embed custody.Unknown in the struct", inner)
		}
		if gap := c.gap(inner, ours.Field(name), theirs.Field(name)); gap != "" {
			return gap
		}
	}
	for _, variant := range theirs.branches("allOf") {
		for _, own := range ours.branches("allOf") {
			if bytes.Equal(own.keywords["if"], variant.keywords["if"]) {
				if gap := c.gap(path, own.in("then"), variant.in("then")); gap != "" {
					return gap
				}
			}
		}
	}
	if own, other := ours.in("anyOf", "0"), theirs.in("anyOf", "0"); own.choices() != nil && other.choices() != nil {
		return c.gap(path, own, other)
	}
	return cmp.Or(c.gap(path+"[*]", ours.Item(), theirs.Item()), c.gap(path+"[*]", ours.values(), theirs.values()),
		c.gap(path+"[key]", ours.in("propertyNames"), theirs.in("propertyNames")))
}

// narrower reports whether theirs allows a value that ours does not, leaving aside what the value holds.
func narrower(ours, theirs Shape) bool {
	types := ours.Types()
	if types == nil && ours.choices() == nil || theirs.Types() == nil && theirs.choices() == nil {
		return false
	}
	for _, name := range theirs.Types() {
		if types != nil && !slices.Contains(types, name) && (name != "integer" || !slices.Contains(types, "number")) {
			return true
		}
	}
	for side, bounds := range map[int][]string{-1: {"minimum", "exclusiveMinimum", "minItems"}, 1: {"maximum", "exclusiveMaximum", "maxItems"}} {
		if own, other := ours.bound(bounds...), theirs.bound(bounds...); own != nil && other != nil && other.Cmp(own) == side {
			return true
		}
	}
	if ours.keywords["maxItems"] != nil && theirs.keywords["maxItems"] == nil || ours.keywords["pattern"] != nil && theirs.keywords["pattern"] == nil {
		return true
	}
	choices := ours.choices()
	return choices != nil && slices.ContainsFunc(theirs.choices(), func(choice string) bool { return !slices.Contains(choices, choice) })
}

// Has reports whether an object has a field for a member of this name.
func (s Shape) Has(name string) bool {
	if s.places[s.pointer+"/properties"][name] != nil || s.values().keywords != nil {
		return true
	}
	for pattern := range s.places[s.pointer+"/patternProperties"] {
		if matches(pattern, name) {
			return true
		}
	}
	return false
}

// refuses reports whether an object neither reads nor keeps a member of this name.
func (s Shape) refuses(name string) bool {
	misspelled := keyword[string](s.in("propertyNames", "if"), "pattern")
	return !s.Has(name) && (string(s.keywords["additionalProperties"]) == "false" || misspelled != "" && matches(misspelled, name))
}

func matches(pattern, name string) bool {
	matched, _ := regexp.MatchString(pattern, name) // a declared pattern compiles
	return matched
}

// branches returns the shapes that a keyword lists: "allOf" for a union's variants, and "anyOf" for a protobuf enum.
func (s Shape) branches(keyword string) (branches []Shape) {
	for i := 0; ; i++ {
		branch := s.in(keyword, strconv.Itoa(i))
		if branch.keywords == nil {
			return branches
		}
		branches = append(branches, branch)
	}
}
