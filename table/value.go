package table

import (
	"bytes"
	"cmp"
	"database/sql"
	"database/sql/driver"
	"encoding"
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"strings"
	"time"
	"unicode/utf8"
)

// shape is how a field's type travels to and from the database.
type shape uint8

const (
	unsupported shape = iota
	converted         // an unsigned number, a pointer, or a type with Value and Scan: database/sql knows how
	blob              // a slice of bytes
	list              // a slice of numbers or strings
	integer
	float
	text
	boolean
	instant
)

// direct reports whether a bulk save can copy such a field as it is, which spares an allocation for each.
func (s shape) direct() bool { return s >= integer }

// jsonList is a list as JSON. SQLite stores that text, and so does a PostgreSQL column that is not an array.
type jsonList string

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

func isNumberOrString(t reflect.Type) bool {
	v := reflect.Zero(t)
	return v.CanInt() || v.CanUint() || v.CanFloat() || t.Kind() == reflect.String
}

func shapeOf(t reflect.Type) shape {
	switch writes, reads := implements[driver.Valuer](t), implements[sql.Scanner](t); {
	case writes != reads:
		return unsupported
	case writes, reflect.Zero(t).CanUint():
		return converted
	case t == reflect.TypeFor[time.Time]():
		return instant
	case reflect.Zero(t).CanInt():
		return integer
	case reflect.Zero(t).CanFloat():
		return float
	case t.Kind() == reflect.String:
		return text
	case t.Kind() == reflect.Bool:
		return boolean
	case t.Kind() == reflect.Pointer && t.Elem().Kind() != reflect.Pointer:
		if to := shapeOf(t.Elem()); to.direct() || to == converted {
			return converted
		}
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return blob
	case t.Kind() == reflect.Slice && isNumberOrString(t.Elem()):
		if !implements[json.Marshaler](t) && !implements[json.Marshaler](t.Elem()) && !implements[encoding.TextMarshaler](t.Elem()) {
			return list
		}
	}
	return unsupported
}

func timeOf(field reflect.Value) time.Time { return *field.Addr().Interface().(*time.Time) }

// check refuses a direct field that only one of the databases would store.
func (s shape) check(field reflect.Value) error {
	switch s {
	case float:
		return checkFloat(field.Float())
	case text:
		return checkText(field.String())
	}
	return nil
}

// value returns an addressable field as nil, a bool, int64, float64, string, []byte, time.Time or jsonList.
// It cannot fail for a direct field.
func (s shape) value(field reflect.Value) (driver.Value, error) {
	switch {
	case s == integer:
		return field.Int(), nil
	case s == float:
		return field.Float(), nil
	case s == text:
		return field.String(), nil
	case s == boolean:
		return field.Bool(), nil
	case s == instant:
		return timeOf(field), nil
	case field.Kind() == reflect.Pointer:
		return convert(field.Interface())
	case s == converted:
		return convert(field.Addr().Interface()) // Value may have a pointer receiver
	case field.IsNil():
		return nil, nil
	case field.Type() == reflect.TypeFor[json.RawMessage]():
		return convert(string(field.Bytes())) // SQLite takes a blob for its binary JSON
	case s == blob:
		return field.Bytes(), nil
	}
	if field.Type().Elem().Kind() == reflect.String {
		for _, element := range field.Seq2() {
			if err := checkText(element.String()); err != nil {
				return nil, err
			}
		}
	}
	data, err := json.Marshal(field.Interface())
	return jsonList(data), err
}

// convert is database/sql's conversion, less what only one of the databases would store.
func convert(v any) (driver.Value, error) {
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

func checkText(s string) error {
	if !utf8.ValidString(s) || strings.IndexByte(s, 0) >= 0 {
		return errors.New("text must be UTF-8 without NUL; use []byte for anything else")
	}
	return nil
}

func checkFloat(f float64) error {
	if math.IsNaN(f) {
		return errors.New("NaN cannot be stored")
	}
	return nil
}

// target returns what sql.Rows.Scan needs to fill an addressable field.
func (s shape) target(field reflect.Value) any {
	if s == blob || s == list {
		return sliceTarget{field, s}
	}
	return field.Addr().Interface()
}

// sliceTarget fills a nil slice, and leaves it nil for NULL.
type sliceTarget struct {
	field reflect.Value
	shape shape
}

func (t sliceTarget) Scan(src any) error {
	var stored sql.NullString
	if err := stored.Scan(src); err != nil || !stored.Valid {
		return err
	}
	if t.shape == blob {
		t.field.SetBytes([]byte(stored.String))
		return nil
	}
	// A null element would quietly become zero, so the elements are first read as pointers.
	elements := reflect.New(reflect.SliceOf(reflect.PointerTo(t.field.Type().Elem())))
	if err := json.Unmarshal([]byte(stored.String), elements.Interface()); err != nil {
		return err
	}
	t.field.Set(reflect.MakeSlice(t.field.Type(), elements.Elem().Len(), elements.Elem().Len()))
	for i := range t.field.Len() {
		element := elements.Elem().Index(i)
		if element.IsNil() {
			return errors.New("the list has a NULL element")
		}
		t.field.Index(i).Set(element.Elem())
	}
	return nil
}

// compare orders two values of a key column.
func compare(a, b driver.Value) int {
	switch a := a.(type) {
	case int64:
		return compareAs(a, b, cmp.Compare)
	case string:
		return compareAs(a, b, strings.Compare)
	case float64:
		return compareAs(a, b, cmp.Compare)
	case []byte:
		return compareAs(a, b, bytes.Compare)
	case time.Time:
		return compareAs(a, b, time.Time.Compare)
	}
	return compareAs(a == true, b, func(a, b bool) int { return cmp.Compare(rank[a], rank[b]) })
}

var rank = map[bool]int{true: 1}

// compareAs allows for a Valuer that returns values of several types.
func compareAs[V any](a V, b driver.Value, order func(V, V) int) int {
	if b, ok := b.(V); ok {
		return order(a, b)
	}
	return strings.Compare(reflect.TypeFor[V]().String(), reflect.TypeOf(b).String())
}
