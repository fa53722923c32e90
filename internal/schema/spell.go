package schema

import (
	"slices"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// respell gives the parts that a field takes under another spelling that field's name. It returns nil if there are none.
func (s *Schema[T]) respell(parts []record.Part) (respelled []record.Part, err error) {
	current := parts
	for i, p := range parts {
		if _, known := s.Index(p.Name); known {
			continue
		}
		name, err := s.Spell(p.Name, func(other string) bool { return record.PartData(current, other) != nil })
		if err != nil {
			return nil, fault.Wrap(fault.Schema, err, "the stored data does not fit the Go type")
		}
		if name != p.Name {
			respelled = slices.Clone(current)
			respelled[i].Name, current = name, respelled
		}
	}
	return respelled, nil
}
