package postgres

import (
	"context"
	"iter"
	"math/bits"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/custody/custody/internal/record"
)

// bucketScope is the set of buckets that a statement is confined to, which lie in one shard, or everyBucket.
type bucketScope uint64

const everyBucket bucketScope = 0

func oneBucket(bucket int16) bucketScope { return 1 << bucket }

func (b bucketScope) has(bucket int16) bool { return b&oneBucket(bucket) != 0 }

func (b bucketScope) first() int16 { return int16(bits.TrailingZeros64(uint64(b))) }

// is returns the condition that a column named bucket must meet. With everyBucket, that is to match the list w.
func (b bucketScope) is() string {
	if b == everyBucket {
		return "bucket = w.bucket"
	}
	var numbers []string
	for rest := b; rest != 0; rest &= rest - 1 {
		numbers = append(numbers, strconv.Itoa(int(rest.first())))
	}
	if len(numbers) == 1 {
		return "bucket = " + numbers[0] + "::int2"
	}
	return "bucket = ANY ('{" + strings.Join(numbers, ",") + "}'::int2[])"
}

// statement returns a statement whose SQL was written with b.is. One that names its buckets is not worth preparing.
func (b bucketScope) statement(sql string, args [][]byte, each func(row)) statement {
	return statement{sql: sql, args: args, each: each, unnamed: b != everyBucket}
}

// shards has, for each bucket, the buckets of its shard. It is nil for a store that is not sharded.
type shards [record.Buckets]bucketScope

// newShards puts buckets together that have the same number.
func newShards(number func(bucket int16) int64) *shards {
	s := new(shards)
	for a := range int16(record.Buckets) {
		for b := range int16(record.Buckets) {
			if number(a) == number(b) {
				s[a] |= oneBucket(b)
			}
		}
	}
	return s
}

// all yields each shard once.
func (s *shards) all() iter.Seq[bucketScope] {
	return func(yield func(bucketScope) bool) {
		for bucket, shard := range s {
			if int(shard.first()) == bucket && !yield(shard) {
				return
			}
		}
	}
}

// readShards returns nil unless the store's tables are spread over Citus.
func readShards(ctx context.Context, conn connection) (*shards, error) {
	if spread, err := distributed(ctx, conn); err != nil || !spread {
		return nil, err
	}
	var ids []int64
	err := conn.QueryRow(ctx, `SELECT ARRAY(SELECT get_shard_id_for_distribution_column('custody_heads', b::int2)
		FROM generate_series(0, `+strconv.Itoa(record.Buckets-1)+`) b ORDER BY b)`).Scan(&ids)
	if err != nil {
		return nil, err
	}
	return newShards(func(bucket int16) int64 { return ids[bucket] }), nil
}

// layout is the shards as they were last read. Citus refuses a statement that was written for others.
type layout struct {
	atomic.Pointer[shards]
	changed atomic.Pointer[time.Time]
}

// layoutNews is for how long a refusal can come from a statement that was written before the layout changed.
const layoutNews = time.Minute

func (l *layout) sharded() bool { return l.Load() != nil }

// shardOf is engine.Traits.Shard.
func (l *layout) shardOf(bucket int16) int16 { return l.Load()[bucket].first() }

func (l *layout) follow(now *shards) {
	if before := l.Load(); before == nil || *before != *now {
		l.changed.Store(new(time.Now()))
		l.Store(now)
	}
}

// reread reports whether the layout has changed lately. A failure to read it counts as no change.
func (l *layout) reread(ctx context.Context, conn connection) bool {
	if now, _ := readShards(ctx, conn); now != nil {
		l.follow(now)
	}
	changed := l.changed.Load()
	return changed != nil && time.Since(*changed) < layoutNews
}

// perShard holds one T, or on a sharded store one for each shard in use.
type perShard[T any] struct {
	shards *shards
	items  [record.Buckets]*T
}

func (s *perShard[T]) of(bucket int16) *T {
	var at int16
	if s.shards != nil {
		at = s.shards[bucket].first()
	}
	if s.items[at] == nil {
		s.items[at] = new(T)
	}
	return s.items[at]
}

// all yields shards by their first bucket, which is the order in which everyone takes locks.
func (s *perShard[T]) all() iter.Seq2[bucketScope, *T] {
	return func(yield func(bucketScope, *T) bool) {
		for i, item := range s.items {
			b := everyBucket
			if s.shards != nil {
				b = s.shards[i]
			}
			if item != nil && !yield(b, item) {
				return
			}
		}
	}
}
