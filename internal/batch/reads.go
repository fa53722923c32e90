package batch

import (
	"context"
	"sync"
	"time"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/retry"
)

const (
	readWorkers     = 2
	maxBatchQueries = 256
)

// reads answers concurrent queries of one sort in shared round trips. Each read starts after it was asked for.
type reads[Q, A any] struct {
	answer   func(context.Context, []Q) ([]A, error)
	key      func(Q) record.Key // nil unless each query goes to the shard of its key
	shard    func(int16) int16  // as in Writer
	timeout  time.Duration      // for a round trip
	queue    *queue[*read[Q, A]]
	apart    *queue[*read[Q, A]] // reads from suspect buckets
	suspects suspects
	workers  sync.WaitGroup
}

type read[Q, A any] struct {
	ctx     context.Context
	queries []Q
	sending func() // if set, is called before each attempt
	buckets buckets
	answers []A
	result  chan error
}

func (r *read[Q, A]) withdrawn() bool { return r.ctx.Err() != nil }

func (s *reads[Q, A]) start(db engine.Engine, answer func(context.Context, []Q) ([]A, error), timeout time.Duration) {
	s.answer, s.timeout, s.queue, s.apart = answer, timeout, newQueue[*read[Q, A]](), newQueue[*read[Q, A]]()
	s.shard, s.suspects.db, s.suspects.timeout = db.Traits().Shard, db, timeout
	for range readWorkers {
		s.workers.Go(func() { s.work(s.queue) })
	}
	if s.key != nil {
		for range apartWorkers {
			s.workers.Go(func() { s.work(s.apart) })
		}
	}
}

// close fails what is queued and waits for what is in flight.
func (s *reads[Q, A]) close() {
	for _, r := range append(s.queue.close(), s.apart.close()...) {
		r.result <- fault.Closed()
	}
	s.workers.Wait()
}

// one answers a single query.
func (s *reads[Q, A]) one(ctx context.Context, q Q) (A, error) {
	return only(s.await(ctx, []Q{q}, nil))
}

func (s *reads[Q, A]) await(ctx context.Context, queries []Q, sending func()) ([]A, error) {
	if ctx.Err() != nil {
		return nil, fault.Context(ctx)
	}
	r := &read[Q, A]{ctx: ctx, queries: queries, sending: sending, result: make(chan error, 1)}
	for i := 0; s.key != nil && i < len(queries); i++ {
		r.buckets.add(s.shard(s.key(queries[i]).Bucket()))
	}
	q := s.queue
	if s.suspects.among(r.buckets) {
		q = s.apart
	}
	if !q.push(r) {
		return nil, fault.Closed()
	}
	select {
	case err := <-r.result:
		return r.answers, err
	case <-ctx.Done():
		return nil, fault.Context(ctx)
	}
}

// only returns the answer to a single query.
func only[A any](answers []A, err error) (answer A, _ error) {
	if err != nil {
		return answer, err
	}
	return answers[0], nil
}

func (s *reads[Q, A]) work(q *queue[*read[Q, A]]) {
	var batch []*read[Q, A]
	timeout := s.timeout
	for {
		var queries int
		var all buckets
		batch = q.take(batch[:0], maxBatchQueries, func(r *read[Q, A]) bool {
			fits := queries == 0 || queries+len(r.queries) <= maxBatchQueries && (q != s.apart || r.buckets == all)
			if fits {
				queries, all = queries+len(r.queries), all|r.buckets
			}
			return fits
		})
		if len(batch) == 0 {
			return
		}
		started := time.Now()
		s.send(batch, timeout)
		// How much a read returns is not known beforehand, so one that ran out of time gets more on the next try.
		if time.Since(started) < timeout {
			timeout = s.timeout
		} else {
			timeout = min(2*timeout, 4*s.timeout)
		}
		clear(batch)
	}
}

// send makes one round trip of batch, and sees that each read gets its result, now or later.
func (s *reads[Q, A]) send(batch []*read[Q, A], timeout time.Duration) {
	var (
		queries []Q
		answers []A
		all     buckets
	)
	for _, r := range batch {
		if r.sending != nil {
			r.sending()
		}
		queries, all = append(queries, r.queries...), all|r.buckets
	}
	err := retry.Within(context.Background(), timeout, func(ctx context.Context) (err error) {
		answers, err = s.answer(ctx, queries)
		return err
	})
	if worthHalving(len(batch), err) {
		s.send(batch[:len(batch)/2], timeout)
		s.send(batch[len(batch)/2:], timeout)
		return
	}
	blamed := s.suspects.note(all, err)
	for _, r := range batch {
		again := s.queue
		if r.buckets&blamed != 0 {
			again = s.apart
		}
		if blamed != 0 && r.buckets != all && again.push(r) {
			continue
		}
		if err == nil {
			r.answers, answers = answers[:len(r.queries):len(r.queries)], answers[len(r.queries):]
		}
		r.result <- err
	}
}
