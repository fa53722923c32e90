package conform

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/custody/custody/internal/catalog"
	"github.com/custody/custody/internal/fault"
)

// validator is a compiled type.
type validator struct {
	schema *jsonschema.Schema
	digest string
	plain  *plain
	shape  catalog.Shape
	fields map[string]string // the top-level names, by their folded form
}

var compiled, _ = lru.New[string, *validator](512)

// CheckType returns fault.Invalid unless t has a JSON Schema that values can be held to.
func CheckType(t catalog.Type) error {
	_, err := compile(t)
	return err
}

func compile(t catalog.Type) (*validator, error) {
	const location = "custody:///type"
	digest := t.Digest()
	if v, known := compiled.Get(digest); known {
		return v, nil
	}
	if !t.JSONSchema.IsValid() {
		return nil, fault.New(fault.Invalid, "the JSON Schema is not valid JSON")
	}
	c := jsonschema.NewCompiler()
	c.DefaultDraft(jsonschema.Draft2020)
	c.UseLoader(jsonschema.SchemeURLLoader{}) // the default one reads files
	c.AssertFormat()
	v := &validator{digest: digest, fields: map[string]string{}}
	document, err := decode(t.JSONSchema)
	if err == nil {
		refuseAliases(document)
		err = c.AddResource(location, document)
	}
	if err == nil {
		v.schema, err = c.Compile(location)
	}
	if err != nil {
		return nil, fault.Wrap(fault.Invalid, err, "the JSON Schema cannot be used")
	}
	root, _ := document.(map[string]any)
	definitions, _ := root["$defs"].(map[string]any)
	v.shape, v.plain = t.Shape(), newPlain(document, definitions, map[string]*plain{})
	for _, name := range v.shape.Fields() {
		v.fields[fold(name)] = name
	}
	compiled.Add(digest, v)
	return v, nil
}

// refuseAliases makes a decoded JSON Schema refuse each field under its alias, where its value would escape the indexes.
func refuseAliases(document any) {
	root, _ := document.(map[string]any)
	definitions, _ := root["$defs"].(map[string]any)
	for _, definition := range definitions {
		keywords, _ := definition.(map[string]any)
		fields, _ := keywords["properties"].(map[string]any)
		maps.DeleteFunc(fields, func(_ string, field any) bool {
			keywords, _ := field.(map[string]any)
			return keywords["x-custody-alias"] == true
		})
	}
}

var separators = strings.NewReplacer("_", "", "-", "")

func fold(name string) string { return strings.ToLower(separators.Replace(name)) }

// decode returns JSON as the validator takes it.
func decode(data []byte) (any, error) {
	v, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	return boundNumbers(v), err
}

// boundNumbers rounds numbers such as 1e9999999, on which the validator's exact arithmetic takes seconds, or panics.
func boundNumbers(v any) any {
	const maxDigits, maxExponent = 400, len("e999")
	switch v := v.(type) {
	case map[string]any:
		for name, member := range v {
			v[name] = boundNumbers(member)
		}
	case []any:
		for i, item := range v {
			v[i] = boundNumbers(item)
		}
	case json.Number:
		if e := strings.IndexAny(string(v), "eE"); len(v) > maxDigits || e >= 0 && len(v)-e > maxExponent {
			return round(v)
		}
	}
	return v
}

// round returns a short number that is, like n, within a float's range, above it or below it.
func round(n json.Number) json.Number {
	digits, _, _ := strings.Cut(strings.ToLower(string(n)), "e")
	switch f, _ := strconv.ParseFloat(string(n), 64); {
	case math.IsInf(f, 0):
		return json.Number(strconv.Itoa(int(math.Copysign(1, f))) + "e999")
	case f == 0 && strings.ContainsAny(digits, "123456789"):
		return "1e-999"
	default:
		return json.Number(strconv.FormatFloat(f, 'g', -1, 64))
	}
}

// failures returns the innermost reasons why a value is refused.
func (v *validator) failures(value any) (leaves []*jsonschema.ValidationError) {
	var collect func(*jsonschema.ValidationError)
	collect = func(e *jsonschema.ValidationError) {
		switch e.ErrorKind.(type) {
		case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
			for _, cause := range e.Causes {
				collect(cause)
			}
		default:
			leaves = append(leaves, e)
		}
	}
	if e, ok := errors.AsType[*jsonschema.ValidationError](v.schema.Validate(value)); ok {
		collect(e)
	}
	return leaves
}

// shown returns a value as a message shows it.
func shown(v any) string {
	switch v := v.(type) {
	case map[string]any:
		return "an object"
	case []any:
		return "a list of " + strconv.Itoa(len(v))
	case string:
		quoted, _ := jsontext.AppendQuote(nil, shorten(v, 40))
		return string(quoted)
	}
	text, _ := json.Marshal(v) // null, a bool or a number that was just decoded
	return shorten(string(text), 40)
}

func shorten(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}
