package batch

import (
	"math/bits"
	"sync/atomic"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// buckets is a set of the buckets of a sharded store. On any other store it is empty.
type buckets uint64

var _ buckets = 1 << (record.Buckets - 1)

func (b *buckets) add(bucket int16) { *b |= 1 << bucket }

func (b buckets) several() bool { return bits.OnesCount64(uint64(b)) > 1 }

func (b buckets) first() int16 { return int16(bits.TrailingZeros64(uint64(b))) }

// apartWorkers serve the work on suspect buckets, so that a node which hangs holds up no other work.
const apartWorkers = 3

// suspects are the buckets whose node may be down: those of each request that failed, until one on them succeeds.
// Work on them shares a request only with work on the very same buckets.
type suspects struct{ set atomic.Uint64 }

func (s *suspects) among(b buckets) bool { return s.set.Load()&uint64(b) != 0 }

// note takes the result of a request, and reports whether it may have failed for the sake of just one of its buckets.
func (s *suspects) note(b buckets, err error) bool {
	if err == nil {
		if s.among(b) {
			s.set.And(^uint64(b))
		}
		return false
	}
	if fault.CodeOf(err) != fault.Unavailable {
		return false
	}
	s.set.Or(uint64(b))
	return b.several()
}
