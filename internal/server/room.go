package server

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// freeBytes of each share take no room, so a full room refuses no heartbeat. Options.MaxCalls bounds their sum.
const freeBytes = 4 << 10

var errFull = notNow("this instance has as many bytes in flight as it allows")

// room counts the bytes that calls in flight hold, against Options.MaxBytes.
type room struct {
	used atomic.Int64
	// A transaction has a lane apart from its call's, so that it never waits for the spare place that the call has.
	reads, writes, transactions lane
}

// lane is how one sort of work uses the room.
type lane struct {
	used    *atomic.Int64
	ceiling int64
	// spare is a place outside the room for one share of any size. Without it, small calls could keep a large one out for ever.
	spare atomic.Bool
}

func newRoom(size int64) *room {
	r := new(room)
	r.reads = lane{used: &r.used, ceiling: size / 2} // slow readers must not stop saves
	r.writes = lane{used: &r.used, ceiling: size}
	r.transactions = lane{used: &r.used, ceiling: size}
	return r
}

func (l *lane) tryTake(n int64) bool {
	for {
		used := l.used.Load()
		if used+n > l.ceiling {
			return false
		}
		if l.used.CompareAndSwap(used, used+n) {
			return true
		}
	}
}

// open returns an empty share, and a context whose loads count against it. The caller must close the share.
func (l *lane) open(ctx context.Context) (context.Context, *share) {
	s := &share{lane: l}
	return engine.WithBudget(ctx, s), s
}

// shareOf returns the share that ctx was opened with. The gate opens one for every call.
func shareOf(ctx context.Context) *share { return engine.BudgetOf(ctx).(*share) }

// share is what one call or one transaction holds.
type share struct {
	lane *lane

	mu            sync.Mutex
	size, charged int64
	spare, closed bool
	records       map[record.Key]int // the size of each record loaded, so that loading it again adds nothing
	loaded        int                // their sum
}

// take adds n bytes, or returns errFull.
func (s *share) take(n int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.grow(n)
}

func (s *share) grow(n int) error {
	switch due := s.size + int64(n) - freeBytes - s.charged; {
	case s.closed:
		return errFull
	case due <= 0 || s.spare:
	case s.lane.tryTake(due):
		s.charged += due
	case s.lane.spare.CompareAndSwap(false, true):
		s.lane.used.Add(-s.charged)
		s.spare, s.charged = true, 0
	default:
		return errFull
	}
	s.size += int64(n)
	return nil
}

// Hold makes a share a engine.Budget.
func (s *share) Hold(key record.Key, size int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	more := size - s.records[key]
	if more <= 0 {
		return nil
	}
	if s.loaded+more > record.MaxTxSize {
		return fault.New(fault.Invalid, "the transaction reads more than %d bytes of records, which is the limit", record.MaxTxSize)
	}
	if err := s.grow(more); err != nil {
		return err
	}
	if s.records == nil {
		s.records = map[record.Key]int{}
	}
	s.records[key], s.loaded = size, s.loaded+more
	return nil
}

func (s *share) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed = true; s.spare {
		s.lane.spare.Store(false)
	} else if s.charged > 0 {
		s.lane.used.Add(-s.charged)
	}
}
