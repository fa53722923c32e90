// Package column maps a struct's fields to columns, and their values to what both databases store.
// Package table and the Query helpers share it, so that each reads what the other wrote.
package column

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/georgysavva/scany/v2/dbscan"
)

// Field is a struct's field that stands for a column.
type Field struct {
	Type
	Column  string
	Name    string   // in Go
	Index   []int    // from the row, through the structs that it embeds
	Options []string // what follows the name in the db tag
	// Exported is false only for a field that is tagged or embedded, since others do not count.
	Exported bool
	// Through is the embedded pointer that leads to the field, if there is one.
	Through string
}

// Has reports whether the field's tag has this option.
func (f *Field) Has(option string) bool { return slices.Contains(f.Options, option) }

// Fields lists the fields of a struct type, and those of the structs that it embeds, in order.
func Fields(t reflect.Type) []Field { return fieldsOf(t, Field{}, nil) }

func fieldsOf(t reflect.Type, parent Field, outer []reflect.Type) (fields []Field) {
	if slices.Contains(outer, t) {
		return nil
	}
	for f := range t.Fields() {
		tag := f.Tag.Get("db")
		if tag == "-" || tag == "" && !f.IsExported() && !f.Anonymous {
			continue
		}
		field := Field{Name: f.Name, Index: slices.Concat(parent.Index, f.Index), Exported: f.IsExported(), Through: parent.Through}
		if embedded := indirect(f.Type); tag == "" && f.Anonymous && isRow(embedded) && (embedded == f.Type || f.IsExported()) {
			if embedded != f.Type {
				field.Through = f.Name
			}
			fields = append(fields, fieldsOf(embedded, field, append(outer, t))...)
			continue
		}
		words := strings.Split(tag, ",")
		field.Type, field.Column = TypeOf(f.Type), cmp.Or(words[0], dbscan.SnakeCaseMapper(f.Name))
		field.Options = slices.DeleteFunc(words[1:], func(option string) bool { return option == "" })
		fields = append(fields, field)
	}
	return fields
}

// in returns the field of an addressable row, and fills the embedded pointers on the way to it.
func (f *Field) in(row reflect.Value) reflect.Value {
	for _, i := range f.Index {
		row = filled(row).Field(i)
	}
	return row
}

func indirect(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// filled returns v, or if v is a pointer what it points to, which is new if it was nil.
func filled(v reflect.Value) reflect.Value {
	if v.Kind() == reflect.Pointer && v.IsNil() {
		v.Set(reflect.New(v.Type().Elem()))
	}
	return reflect.Indirect(v)
}
