package index

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/custody/custody/internal/codec"
	"github.com/custody/custody/internal/fault"
)

// TypesOf returns the type of what each path selects in the records that a JSON Schema describes.
// It refuses a path that can select no text, number, time or boolean there.
func TypesOf(jsonSchema []byte, paths []string) ([]Type, error) {
	root := new(codec.Schema)
	if err := json.Unmarshal(jsonSchema, root); err != nil {
		return nil, fault.Wrap(fault.Invalid, err, "the kind's JSON Schema cannot be read")
	}
	types := make([]Type, len(paths))
	for i, text := range paths {
		p, err := parsePath(text)
		if err != nil {
			return nil, err
		}
		w := typeWalk{path: p, root: root, seen: map[typeVisit]bool{}, types: map[Type]bool{}, names: map[string]bool{}}
		w.visit(root, 1)
		switch found := slices.Collect(maps.Keys(w.types)); {
		case len(found) == 1:
			types[i] = found[0]
		case len(found) > 1:
			types[i] = Any
		case w.whole:
			return nil, fault.New(fault.Invalid, "the path %s selects a list or an object; go on to the values in it, as in %[1]s[*]", text)
		case len(w.names) == 0:
			return nil, fault.New(fault.Invalid, "the path %s selects nothing in the kind's type", text)
		default:
			return nil, fault.New(fault.Invalid, "the path %s selects nothing in the kind's type; the stored names along it are %.500s",
				text, strings.Join(slices.Sorted(maps.Keys(w.names)), ", "))
		}
	}
	return types, nil
}

// typeWalk follows a path through a JSON Schema.
type typeWalk struct {
	path  path
	root  *codec.Schema
	seen  map[typeVisit]bool
	types map[Type]bool
	whole bool            // it selects a list or an object
	names map[string]bool // of the members that it passed
}

type typeVisit struct {
	*codec.Schema
	at progress
}

func (w *typeWalk) visit(s *codec.Schema, at progress) {
	if s == nil || s.Alias || at == 0 || w.seen[typeVisit{s, at}] {
		return
	}
	w.seen[typeVisit{s, at}] = true
	if name, ok := strings.CutPrefix(s.Ref, "#/$defs/"); ok {
		w.visit(w.root.Definitions[name], at)
		return
	}
	for _, choice := range slices.Concat(s.AllOf, s.AnyOf, []*codec.Schema{s.Then}) {
		w.visit(choice, at)
	}
	if t := typeOf(s); t == Any || t != "" && at>>len(w.path) != 0 {
		w.types[t] = true // an open schema can hold whatever the rest of the path asks for
	} else if at>>len(w.path) != 0 {
		w.whole = true
	}
	for name, member := range s.Properties {
		if member != nil && member.Alias {
			continue
		}
		// A union lists its tag in each variant with an open schema, and with its names beside them.
		if w.names[name] = true; member != nil && (typeOf(member) != Any || s.Type != nil && len(s.Properties) > 0 && !w.isTag(name)) {
			w.visit(member, w.path.into(at, name, -1))
		}
	}
	for i, step := range w.path {
		if at&(1<<i) == 0 {
			continue
		}
		if step.position < 0 {
			w.visit(s.PatternProperties[""], w.path.into(1<<i, step.name, -1))
		} else {
			w.visit(s.PatternProperties[""], w.path.into(1<<i, "", -1))
		}
		w.visit(s.Items, w.path.into(1<<i, "", max(step.position, 0)))
	}
}

// isTag reports whether a union that the walk has entered is told apart by this member.
func (w *typeWalk) isTag(name string) bool {
	for v := range w.seen {
		if len(v.AllOf) > 0 && slices.Contains(v.Required, name) {
			return true
		}
	}
	return false
}

// typeOf returns the type of a schema's own values: Any if it is open, and "" if they are not scalars.
func typeOf(s *codec.Schema) Type {
	has := func(name string) bool { return slices.Contains(s.Type, name) }
	switch {
	case s.Format == "date-time":
		return Time
	case has("integer"), has("number"), has("string") && s.Title != "" && (strings.HasPrefix(s.Pattern, "^(0|") || strings.HasPrefix(s.Pattern, "^-?(0|")):
		return Number // the patterns are those of a number with the option "string"
	case s.Pattern == codec.SecondsPattern:
		return Number
	case has("string"), len(s.Enum) > 0:
		return Text
	case has("boolean"):
		return Bool
	case s.Type == nil && s.Ref == "" && s.AnyOf == nil && s.AllOf == nil && s.Then == nil && s.Properties == nil && s.PatternProperties == nil:
		return Any
	}
	return ""
}
