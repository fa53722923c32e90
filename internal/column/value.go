package column

import (
	"bytes"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"strings"
	"time"
	"unicode/utf8"
)

// JSON is a List or a Document as text. SQLite stores that, and so does a PostgreSQL column that is not an array.
type JSON string

// TimeOf returns an addressable Instant without an allocation.
func TimeOf(field reflect.Value) time.Time { return *field.Addr().Interface().(*time.Time) }

// Check refuses a direct field that only one of the databases would store.
func (t *Type) Check(field reflect.Value) error {
	switch t.Encoding {
	case Float:
		return checkFloat(field.Float())
	case Text:
		return checkText(field.String())
	}
	return nil
}

// Value returns an addressable field as nil, a bool, int64, float64, string, []byte, time.Time or JSON.
// It cannot fail for a direct field.
func (t *Type) Value(field reflect.Value) (driver.Value, error) {
	switch t.Encoding {
	case Integer:
		return field.Int(), nil
	case Float:
		return field.Float(), nil
	case Text:
		return field.String(), nil
	case Boolean:
		return field.Bool(), nil
	case Instant:
		return TimeOf(field), nil
	case Converted:
		if field.Kind() != reflect.Pointer {
			field = field.Addr() // Value may have a pointer receiver
		}
		return Convert(field.Interface())
	}
	switch inner := reflect.Indirect(field); {
	case !inner.IsValid(), nilable(inner) && inner.IsNil():
		return nil, nil
	case inner.Type() == rawType:
		return Convert(string(inner.Bytes())) // SQLite takes a blob for its binary JSON
	case t.Encoding == Blob:
		return inner.Bytes(), nil
	case t.Encoding == List:
		return encodeList(field)
	}
	data, err := t.document.Encode(field)
	// jsonb refuses this escape. An escaped backslash before the same letters is harmless.
	if nul := []byte(`\u0000`); bytes.Contains(data, nul) && bytes.Contains(bytes.ReplaceAll(data, []byte(`\\`), nil), nul) {
		err = errText
	}
	return JSON(data), err
}

func nilable(v reflect.Value) bool {
	return v.Kind() == reflect.Pointer || v.Kind() == reflect.Slice || v.Kind() == reflect.Map
}

func encodeList(list reflect.Value) (driver.Value, error) {
	if list.Type().Elem().Kind() == reflect.String {
		for _, element := range list.Seq2() {
			if err := checkText(element.String()); err != nil {
				return nil, err
			}
		}
	}
	data, err := json.Marshal(list.Interface())
	return JSON(data), err
}

// Convert is database/sql's conversion, less what only one of the databases would store.
func Convert(v any) (driver.Value, error) {
	value, err := driver.DefaultParameterConverter.ConvertValue(v)
	switch v := value.(type) {
	case string:
		err = checkText(v)
	case float64:
		err = checkFloat(v)
	case []byte:
		if v == nil {
			value = nil
		}
	}
	return value, err
}

var errText = errors.New("text must be UTF-8 without NUL; use []byte for anything else")

func checkText(s string) error {
	if !utf8.ValidString(s) || strings.IndexByte(s, 0) >= 0 {
		return errText
	}
	return nil
}

func checkFloat(f float64) error {
	if math.IsNaN(f) {
		return errors.New("NaN cannot be stored")
	}
	return nil
}
