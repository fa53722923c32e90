package batch

import (
	"runtime"
	"slices"
	"sync"
)

// queue hands workers whatever gathered while they were busy. It has no timer.
type queue[T interface{ withdrawn() bool }] struct {
	mu     sync.Mutex
	ready  sync.Cond
	items  []T
	closed bool
}

func newQueue[T interface{ withdrawn() bool }]() *queue[T] {
	q := new(queue[T])
	q.ready.L = &q.mu
	return q
}

// push reports false if the queue is closed.
func (q *queue[T]) push(items ...T) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return false
	}
	q.items = append(q.items, items...)
	if len(q.items) == len(items) {
		q.ready.Signal()
	}
	return true
}

// take waits for items, and moves to batch, in order, up to limit of those that fit. The first must always fit.
// It drops those that nobody waits for, and returns nothing once the queue is closed.
func (q *queue[T]) take(batch []T, limit int, fits func(T) bool) []T {
	// Callers that the last batch woke get a turn first, so that they join this one.
	runtime.Gosched()
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.items = slices.DeleteFunc(q.items, T.withdrawn); len(q.items) == 0 && !q.closed; {
		q.ready.Wait()
	}
	rest := q.items[:0]
	for i, item := range q.items {
		if len(batch) == limit {
			rest = append(rest, q.items[i:]...)
			break
		}
		if fits(item) {
			batch = append(batch, item)
		} else {
			rest = append(rest, item)
		}
	}
	clear(q.items[len(rest):])
	if q.items = rest; len(rest) > 0 {
		q.ready.Signal()
	}
	return batch
}

// close returns the items that no worker will take.
func (q *queue[T]) close() []T {
	q.mu.Lock()
	defer q.mu.Unlock()
	rest := q.items
	q.items, q.closed = nil, true
	q.ready.Broadcast()
	return rest
}
