package admin

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/codec"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

func sortParts(parts []record.Part) {
	slices.SortFunc(parts, func(a, b record.Part) int { return cmp.Compare(a.Name, b.Name) })
}

// Join returns parts as one JSON object, in name order, each with its own bytes. It leaves out a part without data.
func Join(parts []record.Part) jsontext.Value {
	parts = slices.Clone(parts)
	sortParts(parts)
	object := append(make([]byte, 0, record.Size(parts)+16*len(parts)+2), '{')
	for _, p := range parts {
		if p.Data == nil {
			continue
		}
		if len(object) > 1 {
			object = append(object, ',')
		}
		object, _ = jsontext.AppendQuote(object, p.Name) // a stored name is valid UTF-8
		object = append(append(object, ':'), p.Data...)
	}
	return append(object, '}')
}

// Split returns the members of a JSON object as parts that a record may have, in name order, each with its own bytes.
func Split(object []byte) ([]record.Part, error) {
	parts, err := members(object)
	if err != nil {
		return nil, err
	}
	return parts, CheckParts(parts)
}

func members(object []byte) ([]record.Part, error) {
	if jsontext.Value(object).Kind() != '{' {
		return nil, fault.New(fault.Invalid, "a record's value must be a JSON object")
	}
	var byName map[string]jsontext.Value
	if err := json.Unmarshal(object, &byName); err != nil {
		return nil, fault.New(fault.Invalid, "%s", Explain(object, err))
	}
	parts := make([]record.Part, 0, len(byName))
	for name, data := range byName {
		parts = append(parts, record.Part{Name: name, Data: data})
	}
	sortParts(parts)
	return parts, nil
}

// CheckParts refuses parts that a record cannot have.
func CheckParts(parts []record.Part) error {
	if err := record.CheckSize(len(parts), record.Size(parts)); err != nil {
		return err
	}
	for _, p := range parts {
		if err := codec.CheckPart(p.Name, p.Data); err != nil {
			return fault.Wrap(fault.Invalid, err, "")
		}
	}
	return nil
}

// canonical spells JSON one way, whatever its spacing, member order and escapes. Numbers stay as they are.
func canonical(data []byte) []byte {
	v := jsontext.Value(bytes.Clone(data))
	if v.Canonicalize(jsontext.CanonicalizeRawInts(false), jsontext.CanonicalizeRawFloats(false)) != nil {
		return data
	}
	return v
}

// Equal reports whether two JSON values differ at most in spacing, member order and escapes.
func Equal(a, b []byte) bool { return bytes.Equal(a, b) || bytes.Equal(canonical(a), canonical(b)) }

// Indent lays JSON out for reading and editing, and keeps its numbers and strings as they are.
func Indent(data []byte) string {
	v := jsontext.Value(bytes.Clone(data))
	if v.Indent(jsontext.WithIndent("  ")) != nil {
		return string(data)
	}
	return string(v)
}

// compact drops the spacing and the needless escapes that an editor added.
func compact(data []byte) []byte {
	v := jsontext.Value(bytes.Clone(data))
	if v.Format() != nil {
		return data
	}
	return v
}
