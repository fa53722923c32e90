package conform

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/custody/custody/internal/catalog"
)

// maxMisfits bounds what one value is told.
const maxMisfits = 20

// misfits has a sentence for each path that does not fit. The first one for a path stands.
type misfits map[string]string

func (m misfits) add(path, format string, args ...any) {
	if _, known := m[path]; !known && len(m) < maxMisfits {
		name := fmt.Sprintf("%.200q ", path)
		if path == "" {
			name = "the value "
		}
		m[path] = name + fmt.Sprintf(format, args...)
	}
}

func (m misfits) sentences() (all []string) {
	for _, sentence := range m {
		all = append(all, sentence)
	}
	slices.Sort(all)
	return all
}

// Pointer returns the JSON Pointer in the location of a compiled schema.
func Pointer(location string) string {
	_, fragment, _ := strings.Cut(location, "#")
	pointer, _ := url.PathUnescape(fragment)
	return pointer
}

// explain adds one of a validator's failures on a value.
func (m misfits) explain(v *validator, e *jsonschema.ValidationError, value any) {
	if len(m) == maxMisfits {
		return
	}
	pointer := Pointer(e.SchemaURL)
	shape, location := v.shape.At(pointer), e.InstanceLocation
	if k, ok := e.ErrorKind.(*kind.PropertyNames); ok && len(location) > 0 {
		location = locate(value, location, k.Property)
	}
	path, got := follow(value, location)
	switch k := e.ErrorKind.(type) {
	case *kind.AdditionalProperties:
		for _, name := range k.Properties {
			m.noField(member(path, name), name, shape)
		}
	case *kind.PropertyNames:
		if object := v.shape.At(strings.TrimSuffix(pointer, "/propertyNames")); object.Fields() != nil {
			m.noField(member(path, k.Property), k.Property, object)
		} else {
			m.add(member(path, k.Property), "is not a valid key of that map, whose keys are %s", cmp.Or(shape.Title(), shape.String()))
		}
	case *kind.Required:
		for _, name := range k.Missing {
			m.add(member(path, name), "is missing, and must be %v", shape.Field(name))
		}
	case *kind.Pattern:
		m.add(path, "must be %v that matches %s, not %s", shape, shorten(k.Want, 80), shown(got))
	case *kind.Not, *kind.FalseSchema:
		m.add(path, "cannot be %s", shown(got))
	case *kind.Type, *kind.Enum, *kind.AnyOf:
		m.add(path, "must be %v, not %s", shape, shown(got))
	default:
		if shape.Title() != "" || shape.Bounded() {
			m.add(path, "must be %v, not %s", shape, shown(got))
		} else {
			m.add(path, "must be %v, not %s (%s)", shape, shown(got), shorten(k.LocalizedString(message.NewPrinter(language.English)), 200))
		}
	}
}

func (m misfits) noField(path, name string, object catalog.Shape) {
	fields, owner := object.Fields(), cmp.Or(object.Title(), "the declared type")
	if i := slices.IndexFunc(fields, func(field string) bool { return fold(field) == fold(name) }); i >= 0 {
		m.add(path, "is not a field of %s; the field is spelled %q, and is %v", owner, fields[i], object.Field(fields[i]))
	} else {
		m.add(path, "is not a field of %s, which has %s", owner, cmp.Or(shorten(strings.Join(fields, ", "), 300), "none"))
	}
}

func member(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}

// follow returns the value at a location, and the location as a path such as Bag[2].Name.
func follow(v any, location []string) (path string, _ any) {
	for _, token := range location {
		object, _ := v.(map[string]any)
		list, _ := v.([]any)
		if i, err := strconv.Atoi(token); err == nil && i >= 0 && i < len(list) {
			path, v = path+"["+token+"]", list[i]
		} else {
			path, v = member(path, token), object[token]
		}
	}
	return path, v
}

// locate finds an object with this member, as deep as hint and as near to it as can be. The validator does not copy
// the location of a bad name, so by the time it returns, the tokens may be those of a later value.
func locate(v any, hint []string, name string) []string {
	children, _ := v.(map[string]any)
	if len(hint) == 0 {
		if _, found := children[name]; found {
			return []string{}
		}
		return nil
	}
	if list, ok := v.([]any); ok {
		children = make(map[string]any, len(list))
		for i, item := range list {
			children[strconv.Itoa(i)] = item
		}
	}
	if rest := locate(children[hint[0]], hint[1:], name); rest != nil {
		return append([]string{hint[0]}, rest...)
	}
	for token, child := range children {
		if token == hint[0] {
			continue
		}
		if rest := locate(child, hint[1:], name); rest != nil {
			return append([]string{token}, rest...)
		}
	}
	return nil
}
