package table

import (
	"cmp"
	"database/sql/driver"
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/georgysavva/scany/v2/dbscan"

	"github.com/custody/custody/internal/fault"
)

// mapping is what a struct type says of its table.
type mapping struct {
	name, quoted string
	columns      []column
	// These index columns. A missing tombstone is -1.
	all, keys          []int
	version, tombstone int
	slots              int // in each encoded row
}

// column is one field.
type column struct {
	name, quoted string
	field        reflect.StructField // its Index starts at the row
	shape        shape
	slot         int // of its value in an encoded row, or -1 if that is read from the field
}

// PostgreSQL would quietly cut a longer name.
const maxIdentifier = 63

var identifier = regexp.MustCompile(`^[\pL\pN_][\pL\pM\pN_$ -]*$`)

func quote(name string) (string, error) {
	if len(name) > maxIdentifier || !identifier.MatchString(name) {
		return "", fault.New(fault.Invalid, "%.80q is not a name of up to %d bytes of letters, digits, _, $, - and spaces", name, maxIdentifier)
	}
	return `"` + name + `"`, nil
}

func newMapping(t reflect.Type, name string) (*mapping, error) {
	parts := strings.SplitN(name, ".", 2)
	for i, part := range parts {
		var err error
		if parts[i], err = quote(part); err != nil {
			return nil, err
		}
	}
	if t.Kind() != reflect.Struct {
		return nil, fault.New(fault.Invalid, "%v is not a struct", t)
	}
	m := &mapping{name: name, quoted: strings.Join(parts, "."), version: -1, tombstone: -1}
	switch err := m.addFields(t, nil); {
	case err != nil:
		return nil, err
	case len(m.keys) == 0:
		return nil, fault.New(fault.Invalid, "%v has no key; tag its fields like `db:\"id,key\"`", t)
	case m.version < 0:
		return nil, fault.New(fault.Invalid, "%v has no version column; tag an integer field like `db:\"version,version\"`", t)
	}
	return m, nil
}

// addFields adds the fields of t, and those of the structs that it embeds.
func (m *mapping) addFields(t reflect.Type, path []int) error {
	for f := range t.Fields() {
		f.Index = slices.Concat(path, f.Index)
		tag := f.Tag.Get("db")
		var err error
		switch {
		case tag == "-", tag == "" && !f.IsExported() && !f.Anonymous:
		case tag == "" && f.Anonymous && f.Type.Kind() == reflect.Struct && shapeOf(f.Type) == unsupported:
			err = m.addFields(f.Type, f.Index)
		default:
			if err = m.add(f, tag); err != nil {
				err = fault.Wrap(fault.Invalid, err, "field %s of %v", f.Name, t)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *mapping) add(f reflect.StructField, tag string) (err error) {
	name, role, _ := strings.Cut(tag, ",")
	c := column{name: cmp.Or(name, dbscan.SnakeCaseMapper(f.Name)), field: f, shape: shapeOf(f.Type)}
	if c.quoted, err = quote(c.name); err != nil {
		return err
	}
	at, problem := len(m.columns), ""
	switch {
	case !f.IsExported():
		problem = "it is not exported"
	case c.shape == unsupported:
		problem = "its type cannot be stored; give the type Value and Scan methods, or tag the field `db:\"-\"`"
	case slices.ContainsFunc(m.columns, func(other column) bool { return strings.EqualFold(other.name, c.name) }):
		problem = "another field has the column " + c.quoted
	case role == "":
	case role == "key" && c.shape != list:
		m.keys = append(m.keys, at)
	case role == "version" && m.version < 0 && c.shape == integer:
		m.version = at
	case role == "tombstone" && m.tombstone < 0 && c.shape == boolean:
		m.tombstone = at
	default:
		problem = "the tag's option must be key (not a list), version (one signed integer) or tombstone (one bool)"
	}
	if problem != "" {
		return errors.New(problem)
	}
	if c.slot = -1; role == "key" || !c.shape.direct() {
		c.slot = m.slots
		m.slots++
	}
	m.columns, m.all = append(m.columns, c), append(m.all, at)
	return nil
}

// encoded is a checked row on its way to the database.
type encoded struct {
	row     reflect.Value
	slots   []driver.Value
	version int64
	index   int // in the caller's batch
	size    int // of its values, roughly
}

func (r *encoded) field(c *column) reflect.Value { return r.row.FieldByIndex(c.field.Index) }

func (r *encoded) value(c *column) driver.Value {
	if c.slot >= 0 {
		return r.slots[c.slot]
	}
	value, _ := c.shape.value(r.field(c))
	return value
}

// encode checks an addressable row, and keeps its keys and converted values in slots.
func (m *mapping) encode(row reflect.Value, slots []driver.Value) (encoded, *fault.Error) {
	r := encoded{row: row, slots: slots}
	for i := range m.columns {
		c := &m.columns[i]
		field := r.field(c)
		err := c.shape.check(field)
		if err == nil && c.slot >= 0 {
			slots[c.slot], err = c.shape.value(field)
			field = reflect.ValueOf(slots[c.slot])
		}
		if err != nil {
			return r, fault.Wrap(fault.Invalid, err, "column %s", c.quoted)
		}
		if r.size += 16; field.Kind() == reflect.String || field.Kind() == reflect.Slice {
			r.size += field.Len()
		}
	}
	r.version = r.field(&m.columns[m.version]).Int()
	return r, m.checkKey(r)
}

// encodeKey returns a row that has only its key.
func (m *mapping) encodeKey(key []any) (encoded, *fault.Error) {
	r := encoded{slots: make([]driver.Value, m.slots)}
	if len(key) != len(m.keys) {
		return r, fault.New(fault.Invalid, "got %d values for a key of %d columns", len(key), len(m.keys))
	}
	for i, at := range m.keys {
		var err error
		if r.slots[m.columns[at].slot], err = convert(key[i]); err != nil {
			return r, fault.Wrap(fault.Invalid, err, "column %s", m.columns[at].quoted)
		}
	}
	return r, m.checkKey(r)
}

// checkKey refuses NULL, which equals nothing, so that each upsert would add another row.
func (m *mapping) checkKey(r encoded) *fault.Error {
	for _, at := range m.keys {
		if c := &m.columns[at]; r.value(c) == nil {
			return fault.New(fault.Invalid, "key column %s is NULL", c.quoted)
		}
	}
	return nil
}

func (m *mapping) canRaise(version int64) error {
	if version+1 < version || m.columns[m.version].field.Type.OverflowInt(version+1) {
		return fault.New(fault.Invalid, "version %d is the highest that its type can hold", version)
	}
	return nil
}

// targets returns what sql.Rows.Scan needs to fill an addressable row.
func (m *mapping) targets(row reflect.Value) []any {
	targets := make([]any, len(m.columns))
	for i, c := range m.columns {
		targets[i] = c.shape.target(row.FieldByIndex(c.field.Index))
	}
	return targets
}
