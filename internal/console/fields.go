package console

import (
	"slices"

	"github.com/custody/custody/internal/catalog"
)

// Types may recur, so a list of fields goes only so deep, and goes no deeper once it is long.
const fieldDepth, manyFields = 5, 100

// field is a place in a declared type, with a path such as "items[].id".
type field struct {
	Path  string
	Shape catalog.Shape
}

// fieldsOf lists the fields of a type and those nested in them, outermost first. A "*" stands for any key of a map.
func fieldsOf(shape catalog.Shape) (all []field) {
	var walk func(f field, depth int)
	walk = func(f field, depth int) {
		if depth > 0 || f.Shape.Fields() == nil {
			all = append(all, f)
		}
		if depth == fieldDepth || len(all) > manyFields {
			return
		}
		prefix := f.Path
		if prefix != "" {
			prefix += "."
		}
		for _, name := range f.Shape.Fields() {
			walk(field{prefix + name, f.Shape.Field(name)}, depth+1)
		}
		if slices.Contains(f.Shape.Types(), "array") {
			walk(field{f.Path + "[]", f.Shape.Item()}, depth+1)
		} else if values := f.Shape.Field("*"); f.Shape.Fields() == nil && values.Types() != nil {
			walk(field{prefix + "*", values}, depth+1)
		}
	}
	walk(field{Shape: shape}, 0)
	return all
}
