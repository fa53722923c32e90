package batch

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/retry"
)

const (
	loadWorkers     = 2
	maxBatchQueries = 256
)

// Loader answers concurrent loads in shared round trips. Each load starts after it was asked for.
type Loader struct {
	db       engine.Records
	timeout  time.Duration
	queue    *queue[*load]
	sharded  bool
	apart    *queue[*load] // loads from suspect buckets
	suspects suspects
	workers  sync.WaitGroup
}

type load struct {
	ctx     context.Context
	queries []engine.Query
	buckets buckets
	records []record.Record
	result  chan error
}

func (r *load) withdrawn() bool { return r.ctx.Err() != nil }

// NewLoader starts a loader that allows timeout for a round trip.
func NewLoader(db engine.Engine, timeout time.Duration) *Loader {
	l := &Loader{db: db, timeout: timeout, sharded: db.Traits().Sharded, queue: newQueue[*load](), apart: newQueue[*load]()}
	for range loadWorkers {
		l.workers.Go(func() { l.work(l.queue) })
	}
	if l.sharded {
		for range apartWorkers {
			l.workers.Go(func() { l.work(l.apart) })
		}
	}
	return l
}

// Close fails what is queued and waits for what is in flight.
func (l *Loader) Close() {
	for _, r := range append(l.queue.close(), l.apart.close()...) {
		r.result <- fault.Closed()
	}
	l.workers.Wait()
}

// One is Load for a single record.
func (l *Loader) One(ctx context.Context, q engine.Query) (record.Record, error) {
	records, err := l.Load(ctx, q)
	if err != nil {
		return record.Record{}, err
	}
	return records[0], nil
}

// Load returns a record for each query, in order, within the budget of ctx if it has one.
func (l *Loader) Load(ctx context.Context, queries ...engine.Query) ([]record.Record, error) {
	var refused error
	if b := engine.BudgetOf(ctx); b != nil {
		queries = slices.Clone(queries)
		for i := range queries {
			q, total := &queries[i], 0
			q.Admit = func(size int) bool {
				if total += size; refused == nil {
					refused = b.Hold(q.Key, total)
				}
				return refused == nil
			}
		}
	}
	records, err := l.await(ctx, queries)
	if err == nil && refused != nil {
		return nil, refused
	}
	return records, err
}

func (l *Loader) await(ctx context.Context, queries []engine.Query) ([]record.Record, error) {
	if ctx.Err() != nil {
		return nil, fault.Context(ctx)
	}
	r := &load{ctx: ctx, queries: queries, result: make(chan error, 1)}
	for i := 0; l.sharded && i < len(queries); i++ {
		r.buckets.add(queries[i].Key.Bucket())
	}
	q := l.queue
	if l.suspects.among(r.buckets) {
		q = l.apart
	}
	if !q.push(r) {
		return nil, fault.Closed()
	}
	select {
	case err := <-r.result:
		return r.records, err
	case <-ctx.Done():
		return nil, fault.Context(ctx)
	}
}

func (l *Loader) work(q *queue[*load]) {
	var loads []*load
	timeout := l.timeout
	for {
		var queries []engine.Query
		var all buckets
		loads = q.take(loads[:0], maxBatchQueries, func(r *load) bool {
			fits := len(queries) == 0 || len(queries)+len(r.queries) <= maxBatchQueries && (q != l.apart || r.buckets == all)
			if fits {
				queries, all = append(queries, r.queries...), all|r.buckets
			}
			return fits
		})
		if len(loads) == 0 {
			return
		}
		var records []record.Record
		started := time.Now()
		err := retry.Within(context.Background(), timeout, func(ctx context.Context) (err error) {
			records, err = l.db.Load(ctx, queries)
			return err
		})
		// How much a load returns is not known beforehand, so one that ran out of time gets more on the next try.
		if time.Since(started) < timeout {
			timeout = l.timeout
		} else {
			timeout = min(2*timeout, 4*l.timeout)
		}
		mixed := l.suspects.note(all, err)
		for _, r := range loads {
			if mixed && r.buckets != all && l.apart.push(r) {
				continue
			}
			if err == nil {
				r.records, records = records[:len(r.queries):len(r.queries)], records[len(r.queries):]
			}
			r.result <- err
		}
		clear(loads)
	}
}
