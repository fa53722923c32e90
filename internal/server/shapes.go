package server

import (
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/record"
)

// maxShapes is how many held records an instance can save without reading them first.
const maxShapes = 200_000

// shape is what a save must know of a record: its head, and the size of each part. It is never changed.
type shape struct {
	record.Head
	parts []partSize
	epoch int64
}

type partSize struct {
	name string
	size int
}

func shapeOf(r record.Record) shape {
	s := shape{Head: r.Head, parts: make([]partSize, len(r.Parts))}
	for i, p := range r.Parts {
		s.parts[i] = partSize{p.Name, len(p.Data)}
	}
	return s
}

// after returns the sizes that changes lead to, if the record can be that large. It sets Stored in each change.
func (s shape) after(changes []record.Part) ([]partSize, error) {
	parts := slices.Clone(s.parts)
	for c := range changes {
		change := &changes[c]
		i := slices.IndexFunc(parts, func(p partSize) bool { return p.name == change.Name })
		if change.Stored = i >= 0; change.Stored {
			parts[i].size = len(change.Data)
		} else {
			parts = append(parts, partSize{change.Name, len(change.Data)})
		}
	}
	parts = slices.DeleteFunc(parts, func(p partSize) bool { return p.size == 0 })
	size := 0
	for _, p := range parts {
		size += p.size
	}
	return parts, record.CheckSize(len(parts), size)
}

// shapes remembers the records that this instance last claimed or saved. An entry is only ever used as the condition of
// a commit, so one that is out of date costs a retry and nothing else.
type shapes struct{ byKey *lru.Cache[record.Key, shape] }

func newShapes() *shapes {
	cache, _ := lru.New[record.Key, shape](maxShapes) // only a size below 1 fails
	return &shapes{cache}
}

// get ignores entries from before a failover, after which a version can stand for other parts.
func (s *shapes) get(l core.Lease, version, epoch int64) (shape, bool) {
	found, ok := s.byKey.Peek(l.Key)
	return found, ok && found.Token == l.Token && found.Version == version && found.epoch == epoch
}

func (s *shapes) put(key record.Key, epoch int64, next shape) {
	next.epoch = epoch
	s.byKey.Add(key, next)
}

func (s *shapes) drop(key record.Key) { s.byKey.Remove(key) }
