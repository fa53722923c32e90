package server

import "sync"

// maxIdleWorkers bounds the memory that idle stacks keep.
const maxIdleWorkers = 4096

// workers runs tasks on goroutines that it keeps, because growing a new stack costs more than a save's own logic.
type workers struct {
	mu     sync.Mutex
	idle   []chan func()
	closed bool
}

// run starts task at once.
func (w *workers) run(task func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if last := len(w.idle) - 1; last >= 0 {
		w.idle[last] <- task
		w.idle = w.idle[:last]
		return
	}
	go func() {
		for inbox := make(chan func(), 1); task != nil; task = <-inbox {
			if task(); !w.park(inbox) {
				return
			}
		}
	}()
}

func (w *workers) park(inbox chan func()) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed || len(w.idle) == maxIdleWorkers {
		return false
	}
	w.idle = append(w.idle, inbox)
	return true
}

// close ends the idle workers, and each other one after its task.
func (w *workers) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, inbox := range w.idle {
		close(inbox)
	}
	w.idle, w.closed = nil, true
}
