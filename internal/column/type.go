package column

import (
	"database/sql"
	"database/sql/driver"
	"encoding"
	"encoding/json"
	"errors"
	"reflect"
	"time"

	"github.com/custody/custody/internal/codec"
)

// Encoding is how a Go type travels to and from the database.
type Encoding uint8

// The encodings. Those from Integer on are direct.
const (
	Unsupported Encoding = iota // it cannot be written, though database/sql may be able to read it
	Converted                   // an unsigned number, a pointer, or a type with Value and Scan: database/sql knows how
	Blob                        // a slice of bytes, or a pointer to one
	List                        // a slice of plain numbers or strings
	Document                    // any other struct, map, slice or array, or a pointer to one
	Integer
	Float
	Text
	Boolean
	Instant
)

// Direct reports whether a bulk save can copy such a field as it is, which spares an allocation for each.
func (e Encoding) Direct() bool { return e >= Integer }

// IsJSON reports whether such a value is written as [JSON].
func (e Encoding) IsJSON() bool { return e == List || e == Document }

// Type is a Go type as a column's value.
type Type struct {
	Go       reflect.Type
	Encoding Encoding
	Refusal  error // why the encoding is Unsupported

	document *codec.Dynamic
}

var (
	timeType = reflect.TypeFor[time.Time]()
	rawType  = reflect.TypeFor[json.RawMessage]()
)

// TypeOf says how values of t are stored.
func TypeOf(t reflect.Type) Type {
	c := Type{Go: t, Encoding: encodingOf(t)}
	switch c.Encoding {
	case Unsupported:
		c.Refusal = errors.New("its type cannot be stored; give the type Value and Scan methods, or tag the field `db:\"-\"`")
	case Document:
		if c.document, c.Refusal = codec.NewDynamic(t); c.Refusal != nil {
			c.Encoding = Unsupported
		}
	}
	return c
}

func encodingOf(t reflect.Type) Encoding {
	kind := t.Kind()
	switch writes, reads := implements[driver.Valuer](t), implements[sql.Scanner](t); {
	case writes != reads:
		return Unsupported
	case writes, reflect.Zero(t).CanUint():
		return Converted
	case t == timeType:
		return Instant
	case reflect.Zero(t).CanInt():
		return Integer
	case reflect.Zero(t).CanFloat():
		return Float
	case kind == reflect.String:
		return Text
	case kind == reflect.Bool:
		return Boolean
	case kind == reflect.Pointer && t.Elem().Kind() != reflect.Pointer:
		switch to := encodingOf(t.Elem()); {
		case to.Direct():
			return Converted
		case to == List:
			return Document
		default:
			return to
		}
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return Blob
	case kind == reflect.Slice && isNumberOrString(t.Elem()) && !implements[json.Marshaler](t) && !marshals(t.Elem()):
		return List
	// The JSON of these is a single value in quotes, which is not what a column of their kind holds.
	case implements[encoding.TextMarshaler](t), t.ConvertibleTo(timeType), kind == reflect.Array && t.Elem().Kind() == reflect.Uint8:
		return Unsupported
	case kind == reflect.Struct, kind == reflect.Map, kind == reflect.Slice, kind == reflect.Array:
		return Document
	}
	return Unsupported
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

func marshals(t reflect.Type) bool {
	return implements[json.Marshaler](t) || implements[encoding.TextMarshaler](t)
}

func isNumberOrString(t reflect.Type) bool {
	v := reflect.Zero(t)
	return v.CanInt() || v.CanUint() || v.CanFloat() || t.Kind() == reflect.String
}

// isRow reports whether t is a struct that database/sql would not scan whole.
func isRow(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && !t.ConvertibleTo(timeType) && !implements[sql.Scanner](t)
}
