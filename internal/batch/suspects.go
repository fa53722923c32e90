package batch

import (
	"cmp"
	"context"
	"math/bits"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/custody/custody/internal/engine"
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

const (
	probesAtOnce = 8
	probeShare   = 10 // a probe has this fraction of the time of a round trip
)

// suspects are the buckets whose node may be down: those that a failed request is blamed on, until one on them succeeds.
// Work on them shares a request only with work on the very same buckets.
type suspects struct {
	db      engine.Records // for probes
	timeout time.Duration  // of a round trip
	set     atomic.Uint64
}

func (s *suspects) among(b buckets) bool { return s.set.Load()&uint64(b) != 0 }

// note takes the result of a request. If that may have failed for the sake of just some of its buckets, it returns those to blame.
func (s *suspects) note(b buckets, err error) (blamed buckets) {
	if err == nil {
		if s.among(b) {
			s.set.And(^uint64(b))
		}
		return 0
	}
	if fault.CodeOf(err) != fault.Unavailable {
		return 0
	}
	if !b.several() {
		s.set.Or(uint64(b))
		return 0
	}
	// Work on a sound bucket must not queue with that on a node which hangs, where each request lasts as long as it may.
	known := b & buckets(s.set.Load())
	blamed = cmp.Or(known|s.silent(b&^known), b)
	s.set.Or(uint64(blamed))
	return blamed
}

// silent returns the buckets that do not answer a small load promptly.
func (s *suspects) silent(b buckets) buckets {
	var (
		found  atomic.Uint64
		probes errgroup.Group
	)
	probes.SetLimit(probesAtOnce)
	for ; b != 0; b &= b - 1 {
		bucket := b.first()
		probes.Go(func() error {
			ctx, cancel := context.WithTimeout(context.Background(), s.timeout/probeShare)
			defer cancel()
			if _, err := s.db.Load(ctx, []engine.Query{{Key: keyIn(bucket)}}); err != nil {
				found.Or(1 << bucket)
			}
			return nil
		})
	}
	_ = probes.Wait() // none fails
	return buckets(found.Load())
}

// keyIn returns a key in a bucket. It need not have a record.
func keyIn(bucket int16) record.Key {
	for n := 0; ; n++ {
		if key := record.NewKey("probe", strconv.Itoa(n)); key.Bucket() == bucket {
			return key
		}
	}
}
