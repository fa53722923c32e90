package session

import (
	"context"
	"sync"

	"github.com/custody/custody/internal/background"
)

// maxWorkers is enough writes at once to fill several batches.
const maxWorkers = 4096

// backlog runs one kind of background work for many sessions on a bounded number of goroutines.
// A session is in it at most once, so it never outgrows them.
type backlog struct {
	background *background.Group

	mu      sync.Mutex
	waiting []task
	workers int
}

type task func(context.Context)

func (b *backlog) push(t task) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.workers == maxWorkers {
		b.waiting = append(b.waiting, t)
		return
	}
	b.workers++
	b.background.Go(func() {
		for ; t != nil; t = b.next() {
			t(b.background.Context())
		}
	})
}

func (b *backlog) next() task {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) == 0 {
		b.workers, b.waiting = b.workers-1, nil
		return nil
	}
	t := b.waiting[0]
	b.waiting[0], b.waiting = nil, b.waiting[1:]
	return t
}
