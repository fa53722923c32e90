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

// run takes fields from one schema number to another, in place.
func (m migrations) run(fields map[string]json.RawMessage, from, to int32) error {
	for n := from; n < to; n++ {
		if err := m[n](fields); err != nil {
			return fault.Wrap(fault.Schema, err, "migration %d failed", n+1)
		}
		// A rename of a field that was never stored leaves nil.
		maps.DeleteFunc(fields, func(_ string, data json.RawMessage) bool { return data == nil })
	}
	return nil
}

// migrate brings parts up to date. A part without a field stays, since the game may have dropped that field at any time.
// One that the newest migration makes is refused, because that is how a misspelled rename looks.
func (s *Schema[T]) migrate(from int32, stored []record.Part) ([]record.Part, error) {
	byName := make(map[string]json.RawMessage, len(stored))
	for _, p := range stored {
		byName[p.Name] = bytes.Clone(p.Data)
	}
	newest := s.Number()
	if err := s.run(byName, from, newest-1); err != nil {
		return nil, err
	}
	before := maps.Clone(byName)
	if err := s.run(byName, newest-1, newest); err != nil {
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
