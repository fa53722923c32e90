package table

import (
	"database/sql/driver"
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/custody/custody/internal/column"
	"github.com/custody/custody/internal/fault"
)

// mapping is what a struct type says of its table.
type mapping struct {
	name, quoted string
	columns      []field
	// These index columns. A missing tombstone is -1.
	all, keys          []int
	version, tombstone int
	slots              int // in each encoded row
	reader             column.Reader
}

// field is one of the struct's fields, as a column of the table.
type field struct {
	column.Field
	quoted string
	slot   int // of its value in an encoded row, or -1 if that is read from the field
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
	for _, f := range column.Fields(t) {
		if err := m.add(f); err != nil {
			return nil, fault.Wrap(fault.Invalid, err, "field %s of %v", f.Name, t)
		}
		m.reader = append(m.reader, &f)
	}
	switch {
	case len(m.keys) == 0:
		return nil, fault.New(fault.Invalid, "%v has no key; tag its fields like `db:\"id,key\"`", t)
	case m.version < 0:
		return nil, fault.New(fault.Invalid, "%v has no version column; tag an integer field like `db:\"version,version\"`", t)
	}
	return m, nil
}

func (m *mapping) add(f column.Field) (err error) {
	c := field{Field: f, slot: -1}
	if c.quoted, err = quote(c.Column); err != nil {
		return err
	}
	at, role := len(m.columns), strings.Join(slices.Sorted(slices.Values(f.Options)), ",")
	switch {
	case !f.Exported:
		return errors.New("it is not exported")
	case f.Through != "":
		return errors.New("it lies behind the embedded pointer " + f.Through + "; embed the struct itself")
	case f.Refusal != nil:
		return f.Refusal
	case m.find(c.Column) >= 0:
		return errors.New("another field has the column " + c.quoted)
	case role == "", role == "generated":
	case (role == "key" || role == "generated,key") && !c.Encoding.IsJSON():
		m.keys = append(m.keys, at)
	case role == "version" && m.version < 0 && c.Encoding == column.Integer:
		m.version = at
	case role == "tombstone" && m.tombstone < 0 && c.Encoding == column.Boolean:
		m.tombstone = at
	default:
		return errors.New("the tag's option must be key (not JSON), generated, version (one signed integer) or tombstone (one bool)")
	}
	if c.Has("key") || !c.Encoding.Direct() {
		c.slot = m.slots
		m.slots++
	}
	m.columns, m.all = append(m.columns, c), append(m.all, at)
	return nil
}

// find returns the index of the column with this name, or -1.
func (m *mapping) find(name string) int {
	return slices.IndexFunc(m.columns, func(c field) bool { return strings.EqualFold(c.Column, name) })
}

// encoded is a checked row on its way to the database.
type encoded struct {
	row     reflect.Value
	slots   []driver.Value
	version int64
	index   int // in the caller's batch
	size    int // of its values, roughly
}

func (r *encoded) field(c *field) reflect.Value { return r.row.FieldByIndex(c.Index) }

func (r *encoded) value(c *field) driver.Value {
	if c.slot >= 0 {
		return r.slots[c.slot]
	}
	value, _ := c.Value(r.field(c))
	return value
}

// encode checks an addressable row, and keeps its keys and converted values in slots.
func (m *mapping) encode(row reflect.Value, slots []driver.Value) (encoded, *fault.Error) {
	r := encoded{row: row, slots: slots}
	for i := range m.columns {
		c := &m.columns[i]
		field := r.field(c)
		err := c.Check(field)
		if err == nil && c.slot >= 0 {
			slots[c.slot], err = c.Value(field)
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
	return r, nil
}

// encodeKey returns a row that has only its key.
func (m *mapping) encodeKey(key []any) (encoded, *fault.Error) {
	r := encoded{slots: make([]driver.Value, m.slots)}
	if len(key) != len(m.keys) {
		return r, fault.New(fault.Invalid, "got %d values for a key of %d columns", len(key), len(m.keys))
	}
	for i, at := range m.keys {
		var err error
		if r.slots[m.columns[at].slot], err = column.Convert(key[i]); err != nil {
			return r, fault.Wrap(fault.Invalid, err, "column %s", m.columns[at].quoted)
		}
	}
	return r, m.checkKey(r, m.keys)
}

// checkKey refuses NULL in the key columns among those given. It equals nothing, so each upsert would add another row.
func (m *mapping) checkKey(r encoded, among []int) *fault.Error {
	for _, at := range m.keys {
		if c := &m.columns[at]; r.value(c) == nil && slices.Contains(among, at) {
			return fault.New(fault.Invalid, "key column %s is NULL", c.quoted)
		}
	}
	return nil
}

func (m *mapping) canRaise(version int64) error {
	if version+1 < version || m.columns[m.version].Go.OverflowInt(version+1) {
		return fault.New(fault.Invalid, "version %d is the highest that its type can hold", version)
	}
	return nil
}
