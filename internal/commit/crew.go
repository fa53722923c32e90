package commit

import (
	"context"
	"sync"
	"time"

	"github.com/custody/custody/internal/fault"
)

// Crew runs background work that must be over before a store has closed.
type Crew struct {
	ctx  context.Context
	stop context.CancelFunc
	mu   sync.RWMutex
	all  sync.WaitGroup
}

// NewCrew returns a running crew.
func NewCrew() *Crew {
	c := new(Crew)
	c.ctx, c.stop = context.WithCancel(context.Background())
	return c
}

// Context ends when the crew is stopped.
func (c *Crew) Context() context.Context { return c.ctx }

// Go starts fn, unless the crew has been stopped.
func (c *Crew) Go(fn func()) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.ctx.Err() != nil {
		return false
	}
	c.all.Go(fn)
	return true
}

// Stop ends the crew's context and waits for its work.
func (c *Crew) Stop() {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.all.Wait()
}

// Within runs one call to the database under a time limit, since a dead link gives no error of its own.
// Reaching the limit is a transient fault.
func Within(ctx context.Context, limit time.Duration, call func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := call(bounded)
	if code := fault.CodeOf(err); (code == fault.Timeout || code == fault.Canceled) && bounded.Err() != nil && ctx.Err() == nil {
		return fault.New(fault.Unavailable, "the database did not answer within %v", limit)
	}
	return err
}
