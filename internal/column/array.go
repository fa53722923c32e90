package column

import (
	"encoding"
	"encoding/json"
	"errors"
	"reflect"
	"regexp"
	"strings"
	"time"
)

// PostgreSQL's arrays reach database/sql as text. pgx has a parser, but the root package must not link a driver.

// FitsArray reports whether the type is a sequence that a PostgreSQL array of one dimension can hold.
func (t *Type) FitsArray() bool {
	isSequence := func(t reflect.Type) bool {
		return (t.Kind() == reflect.Slice || t.Kind() == reflect.Array) && !marshals(t)
	}
	return t.Encoding.IsJSON() && isSequence(indirect(t.Go)) && !isSequence(t.element())
}

func (t *Type) element() reflect.Type { return indirect(indirect(t.Go).Elem()) }

// AppendArray appends the JSON of a type that fits an array as an array literal.
func AppendArray(b []byte, list JSON) []byte {
	b = append(b, '{')
	if !strings.ContainsAny(string(list[1:]), `\{[`) { // JSON then spells the elements as PostgreSQL does
		return append(append(b, list[1:len(list)-1]...), '}')
	}
	var elements []json.RawMessage
	_ = json.Unmarshal([]byte(list), &elements) // it was marshaled from a sequence
	for _, element := range elements {
		switch element[0] {
		case 'n':
			b = append(b, "NULL"...)
		case '"':
			var text string
			_ = json.Unmarshal(element, &text)
			b = AppendQuoted(b, []byte(text))
		default:
			b = AppendQuoted(b, element)
		}
		b = append(b, ',')
	}
	b[len(b)-1] = '}'
	return b
}

// AppendQuoted appends one element of an array literal.
func AppendQuoted(b, element []byte) []byte {
	b = append(b, '"')
	for _, c := range element {
		if c == '"' || c == '\\' {
			b = append(b, '\\')
		}
		b = append(b, c)
	}
	return append(b, '"')
}

var (
	// An array whose first index is not 1 begins with its bounds.
	arrayStart   = regexp.MustCompile(`^(?:\[-?\d+:-?\d+\]=)?\{`)
	arrayElement = regexp.MustCompile(`(?s)^(?:"((?:[^"\\]|\\.)*)"|([^"{},]+))[,}]`)
	unescape     = strings.NewReplacer(`\\`, `\`, `\"`, `"`)
)

// arrayToJSON returns an array, as PostgreSQL prints it, as the JSON of a sequence of this element type.
func arrayToJSON(text string, element reflect.Type) ([]byte, error) {
	data, rest := []byte{'['}, text[len(arrayStart.FindString(text)):]
	if rest == "}" {
		return append(data, ']'), nil
	}
	for rest != "" {
		match := arrayElement.FindStringSubmatch(rest)
		if match == nil || strings.HasSuffix(match[0], "}") != (match[0] == rest) {
			break
		}
		if match[2] == "NULL" {
			data = append(data, "null,"...)
		} else {
			data = append(appendElement(data, unescape.Replace(match[1])+match[2], element), ',')
		}
		if rest = rest[len(match[0]):]; rest == "" {
			data[len(data)-1] = ']'
			return data, nil
		}
	}
	return nil, errors.New("the value is neither a JSON array nor an array of one dimension")
}

func appendElement(data []byte, text string, t reflect.Type) []byte {
	switch {
	case t == timeType:
		text = asRFC3339(text)
	case t.Kind() == reflect.Bool && text == "t":
		return append(data, "true"...)
	case t.Kind() == reflect.Bool && text == "f":
		return append(data, "false"...)
	case t.Kind() == reflect.String, implements[encoding.TextMarshaler](t) && !implements[json.Marshaler](t):
	case json.Valid([]byte(text)):
		return append(data, text...)
	}
	quoted, _ := json.Marshal(text) // a string always has JSON
	return append(data, quoted...)
}

// asRFC3339 respells a timestamptz, timestamp or date in UTC, and leaves any other text as it is.
func asRFC3339(text string) string {
	for _, layout := range []string{time.DateTime + "Z07", time.DateTime + "Z07:00", time.DateTime + "Z07:00:00", time.DateTime, time.DateOnly} {
		if at, err := time.Parse(layout, text); err == nil {
			return at.UTC().Format(time.RFC3339Nano)
		}
	}
	return text
}
