package column

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// Reader is the field for each column of a result, in order.
type Reader []*Field

// readable holds, by type, what NewReader needs of it.
var readable sync.Map

type rowType struct {
	whole  Field
	fields []Field // the least deeply embedded first, since they hide the others
}

// NewReader returns the reader that fills a t from these columns. A struct, or a pointer to one, takes each column in
// the field of that name, unless whole is set. Any other t takes a single column.
func NewReader(t reflect.Type, columns []string, whole bool) (Reader, error) {
	row, inner := rowTypeOf(t), indirect(t)
	if whole || inner.Kind() != reflect.Struct || !isRow(inner) && len(columns) == 1 {
		if len(columns) != 1 {
			return nil, fmt.Errorf("it takes one column, and the query returns %d", len(columns))
		}
		return Reader{&row.whole}, nil
	}
	r := make(Reader, len(columns))
	for i, name := range columns {
		at := slices.IndexFunc(row.fields, func(f Field) bool { return f.Column == name })
		if at < 0 { // SQLite keeps the case in which a column was declared
			at = slices.IndexFunc(row.fields, func(f Field) bool { return strings.EqualFold(f.Column, name) })
		}
		if at < 0 {
			return nil, fmt.Errorf("no exported field takes the column %q", name)
		}
		if slices.Contains(r, &row.fields[at]) {
			return nil, fmt.Errorf("the query returns the column %q twice", name)
		}
		r[i] = &row.fields[at]
	}
	return r, nil
}

func rowTypeOf(t reflect.Type) *rowType {
	if known, ok := readable.Load(t); ok {
		return known.(*rowType)
	}
	row := &rowType{whole: Field{Type: TypeOf(t)}}
	if inner := indirect(t); inner.Kind() == reflect.Struct {
		row.fields = slices.DeleteFunc(Fields(inner), func(f Field) bool { return !f.Exported })
		slices.SortStableFunc(row.fields, func(a, b Field) int { return len(a.Index) - len(b.Index) })
	}
	readable.Store(t, row)
	return row
}

// Scan fills a zero, addressable row from the current one of rows.
func (r Reader) Scan(rows *sql.Rows, row reflect.Value) error {
	targets := make([]any, len(r))
	for i, f := range r {
		targets[i] = f.target(f.in(row))
	}
	return rows.Scan(targets...)
}

type scanner func(src any) error

func (s scanner) Scan(src any) error { return s(src) }

// target returns what sql.Rows.Scan needs to fill the field's value.
func (f *Field) target(v reflect.Value) any {
	switch {
	case f.Encoding == Blob, f.Encoding.IsJSON():
		return scanner(func(src any) error { return f.decode(v, src) })
	case f.Encoding == Unsupported && encodingOf(f.Go) == Document:
		return scanner(func(any) error { return f.Refusal })
	case f.Encoding == Integer && f.Has("version"):
		return scanner(func(src any) error { return scanVersion(v, src) })
	case f.Encoding == Boolean && f.Has("tombstone"):
		return scanner(func(src any) error {
			var deleted sql.NullBool // NULL is a row that is older than the column
			err := deleted.Scan(src)
			v.SetBool(deleted.Bool)
			return err
		})
	}
	return v.Addr().Interface()
}

// scanVersion takes NULL for 0, as in a row that is older than its table's version column.
func scanVersion(v reflect.Value, src any) error {
	var version sql.NullInt64
	if err := version.Scan(src); err != nil {
		return err
	}
	if v.OverflowInt(version.Int64) {
		return fmt.Errorf("%d is out of range for %v", version.Int64, v.Type())
	}
	v.SetInt(version.Int64)
	return nil
}

func (t *Type) decode(v reflect.Value, src any) error {
	var stored sql.NullString
	switch err := stored.Scan(src); {
	case err != nil:
		return err
	case !stored.Valid && !nilable(v):
		return fmt.Errorf("%v cannot hold NULL; use a pointer", t.Go)
	case !stored.Valid:
		return nil
	}
	data := []byte(stored.String)
	if t.Encoding == Blob {
		filled(v).SetBytes(data)
		return nil
	}
	if t.FitsArray() && arrayStart.MatchString(stored.String) {
		var err error
		if data, err = arrayToJSON(stored.String, t.element()); err != nil {
			return err
		}
	}
	if t.Encoding == List {
		return decodeList(v, data)
	}
	return t.document.Decode(v, data)
}

func decodeList(list reflect.Value, data []byte) error {
	// A null element would quietly become zero, so the elements are first read as pointers.
	elements := reflect.New(reflect.SliceOf(reflect.PointerTo(list.Type().Elem())))
	if err := json.Unmarshal(data, elements.Interface()); err != nil {
		return err
	}
	list.Set(reflect.MakeSlice(list.Type(), elements.Elem().Len(), elements.Elem().Len()))
	for i := range list.Len() {
		element := elements.Elem().Index(i)
		if element.IsNil() {
			return errors.New("the list has a NULL element")
		}
		list.Index(i).Set(element.Elem())
	}
	return nil
}
