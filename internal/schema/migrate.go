package schema

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"github.com/custody/custody/internal/codec"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// Migration changes the top-level fields of a record or a letter from one schema number to the next.
type Migration = func(parts map[string]json.RawMessage) error

// migrations are those of one kind or mailbox, oldest first.
type migrations []Migration

func newMigrations(all []Migration) (migrations, error) {
	if i := slices.IndexFunc(all, func(m Migration) bool { return m == nil }); i >= 0 {
		return nil, fault.New(fault.Invalid, "migration %d is nil", i+1)
	}
	return slices.Clone(all), nil
}

// Number is the schema number that this server writes.
func (m migrations) Number() int32 { return int32(len(m)) }

// run takes fields from one schema number to another, in place. needed reports whether the type reads a field.
func (m migrations) run(fields map[string]json.RawMessage, from, to int32, needed func(string) bool) error {
	for n := from; n < to; n++ {
		before := maps.Clone(fields)
		if err := m[n](fields); err != nil {
			return fault.Wrap(fault.Schema, err, "migration %d failed", n+1)
		}
		if name := overwritten(before, fields, needed); name != "" {
			return fault.New(fault.Schema, "migration %d would erase %q by assigning it a field that is not stored; "+
				"if the value has been through that migration, import it with its schema number, and to remove a field, use delete", n+1, name)
		}
		// A rename of a field that was never stored leaves nil.
		maps.DeleteFunc(fields, func(_ string, data json.RawMessage) bool { return data == nil })
	}
	return nil
}

// overwritten returns a needed field whose data a migration has replaced with nil and kept nowhere, or "".
// That is what a rename does to a value that has the new name already.
func overwritten(before, after map[string]json.RawMessage, needed func(string) bool) string {
	for name, data := range after {
		kept := func(other json.RawMessage) bool { return bytes.Equal(other, before[name]) }
		if data == nil && before[name] != nil && needed(name) && !slices.ContainsFunc(slices.Collect(maps.Values(after)), kept) {
			return name
		}
	}
	return ""
}

// migrate brings parts up to date. A part without a field stays, since the game may have dropped that field at any time.
// One that the newest migration makes is refused, because that is how a misspelled rename looks.
func (s *Schema[T]) migrate(from int32, stored []record.Part) ([]record.Part, error) {
	byName := make(map[string]json.RawMessage, len(stored))
	for _, p := range stored {
		byName[p.Name] = bytes.Clone(p.Data)
	}
	newest := s.Number()
	if err := s.run(byName, from, newest-1, s.takes); err != nil {
		return nil, err
	}
	before := maps.Clone(byName)
	if err := s.run(byName, newest-1, newest, s.takes); err != nil {
		return nil, err
	}
	parts := make([]record.Part, 0, len(byName))
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if before[name] == nil && !s.takes(name) {
			return nil, fault.New(fault.Schema,
				"migration %d makes the part %q, which has no field; correct the name, add the field, or append a migration that deletes the part", newest, name)
		}
		if err := codec.CheckPart(name, byName[name]); err != nil {
			return nil, fault.Wrap(fault.Schema, err, "the migrations left part %q unreadable", name)
		}
		parts = append(parts, record.Part{Name: name, Data: bytes.Clone(byName[name])})
	}
	return parts, record.CheckSize(len(parts), record.Size(parts))
}

// takes reports whether a field reads the part with this name.
func (s *Schema[T]) takes(part string) bool {
	name, _ := s.Spell(part, func(string) bool { return false })
	_, known := s.Index(name)
	return known
}
