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
	work       func(*Hold, context.Context)

	mu      sync.Mutex
	waiting []*Hold
	workers int
}

func (b *backlog) push(h *Hold) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.workers == maxWorkers {
		b.waiting = append(b.waiting, h)
		return
	}
	b.workers++
	b.background.Go(func() {
		for ; h != nil; h = b.next() {
			b.work(h, b.background.Context())
		}
	})
}

func (b *backlog) next() *Hold {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) == 0 {
		b.workers, b.waiting = b.workers-1, nil
		return nil
	}
	h := b.waiting[0]
	b.waiting[0], b.waiting = nil, b.waiting[1:]
	return h
}
