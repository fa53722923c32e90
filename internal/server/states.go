package server

import (
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

// maxStates is how many held records an instance can save without reading them first.
const maxStates = 200_000

// states remembers the records that this instance last claimed or saved. An entry is only ever used as the condition of
// a commit, so one that is out of date costs a retry and nothing else.
type states struct {
	byKey *lru.Cache[record.Key, knownState]
}

type knownState struct {
	write.State
	epoch int64
}

func newStates() *states {
	cache, _ := lru.New[record.Key, knownState](maxStates) // only a size below 1 fails
	return &states{cache}
}

// get ignores entries from before a failover, after which a version can stand for other parts.
func (s *states) get(l lease.Lease, version, epoch int64) (write.State, bool) {
	found, ok := s.byKey.Peek(l.Key)
	return found.State, ok && found.Token == l.Token && found.Version == version && found.epoch == epoch
}

func (s *states) put(key record.Key, epoch int64, next write.State) {
	s.byKey.Add(key, knownState{next, epoch})
}

func (s *states) drop(key record.Key) { s.byKey.Remove(key) }
