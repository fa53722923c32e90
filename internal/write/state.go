package write

import (
	"slices"

	"github.com/custody/custody/internal/index"
	"github.com/custody/custody/internal/record"
)

// State is what a writer must know of a stored record to write it again without reading it. It is never changed.
// The zero State is that of a key without a head.
type State struct {
	record.Head
	parts  []partState
	copied []string      // the parts that are known to have been copied aside since Point
	keys   []index.Keys  // in the indexes that they are known for
	loaded []record.Part // the parts themselves, until the first commit
}

type partState struct {
	name string
	size int32
}

// StateOf returns the state of a record. For a step that changes parts, r must have been loaded with its parts.
func StateOf(r record.Record) State {
	s := State{Head: r.Head, loaded: r.Parts, parts: make([]partState, len(r.Parts))}
	for i, p := range r.Parts {
		s.parts[i] = partState{name: p.Name, size: int32(len(p.Data))}
	}
	return s
}

// account completes s.After and returns the parts for the engine, unless the record would be too large.
func (s *Step) account() ([]record.Part, error) {
	switch {
	case !s.After.Exists():
		return nil, nil
	case len(s.Parts) == 0:
		s.After.parts = s.Before.parts
		return nil, nil
	}
	changes, parts := slices.Clone(s.Parts), slices.Clone(s.Before.parts)
	for c := range changes {
		change := &changes[c]
		next := partState{name: change.Name, size: int32(len(change.Data))}
		i := slices.IndexFunc(parts, func(p partState) bool { return p.name == change.Name })
		if change.Stored = i >= 0; change.Stored {
			parts[i] = next
		} else {
			parts = append(parts, next)
		}
	}
	s.After.parts = slices.DeleteFunc(parts, func(p partState) bool { return p.size == 0 })
	if s.Key.Reserved() {
		return changes, nil // each has limits of its own
	}
	size := 0
	for _, p := range s.After.parts {
		size += int(p.size)
	}
	return changes, record.CheckSize(len(s.After.parts), size)
}
