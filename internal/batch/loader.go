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
	db      engine.Records
	timeout time.Duration
	queue   *queue[*load]
	workers sync.WaitGroup
}

type load struct {
	ctx     context.Context
	queries []engine.Query
	records []record.Record
	result  chan error
}

func (r *load) withdrawn() bool { return r.ctx.Err() != nil }

// NewLoader starts a loader that allows timeout for a round trip.
func NewLoader(db engine.Records, timeout time.Duration) *Loader {
	l := &Loader{db: db, timeout: timeout, queue: newQueue[*load]()}
	for range loadWorkers {
		l.workers.Go(l.work)
	}
	return l
}

// Close fails what is queued and waits for what is in flight.
func (l *Loader) Close() {
	for _, r := range l.queue.close() {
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
	if !l.queue.push(r) {
		return nil, fault.Closed()
	}
	select {
	case err := <-r.result:
		return r.records, err
	case <-ctx.Done():
		return nil, fault.Context(ctx)
	}
}

func (l *Loader) work() {
	var loads []*load
	timeout := l.timeout
	for {
		var queries []engine.Query
		loads = l.queue.take(loads[:0], maxBatchQueries, func(r *load) bool {
			fits := len(queries) == 0 || len(queries)+len(r.queries) <= maxBatchQueries
			if fits {
				queries = append(queries, r.queries...)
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
		for _, r := range loads {
			if err == nil {
				r.records, records = records[:len(r.queries):len(r.queries)], records[len(r.queries):]
			}
			r.result <- err
		}
		clear(loads)
	}
}
