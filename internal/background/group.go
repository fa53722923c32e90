// Package background runs the work that must be over before a store has closed.
package background

import (
	"context"
	"sync"
)

// Group runs goroutines that are stopped together.
type Group struct {
	ctx  context.Context
	stop context.CancelFunc
	mu   sync.RWMutex
	all  sync.WaitGroup
}

// NewGroup returns a running group.
func NewGroup() *Group {
	g := new(Group)
	g.ctx, g.stop = context.WithCancel(context.Background())
	return g
}

// Context ends when the group is stopped.
func (g *Group) Context() context.Context { return g.ctx }

// Go starts fn, unless the group has been stopped.
func (g *Group) Go(fn func()) bool {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if g.ctx.Err() != nil {
		return false
	}
	g.all.Go(fn)
	return true
}

// Stop ends the group's context and waits for its work.
func (g *Group) Stop() {
	g.mu.Lock()
	g.stop()
	g.mu.Unlock()
	g.all.Wait()
}

// Nudge sends on a channel with room for one, unless that one is waiting already.
func Nudge(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
