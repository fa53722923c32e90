package batch

import (
	"context"
	"sync"
	"time"
)

// cohortWait bounds how long commits wait for the rest of their cohort.
const cohortWait = 20 * time.Millisecond

// Cohort makes commits that start together on many goroutines reach the queue together, and so share one batch.
type Cohort struct {
	mu      sync.Mutex
	missing int // zero or less once the cohort has been queued
	jobs    []*job
	writer  *Writer
	timer   *time.Timer
}

// NewCohort returns a cohort that expects n calls of Join.
func NewCohort(n int) *Cohort { return &Cohort{missing: n} }

type memberKey struct{}

type member struct {
	cohort  *Cohort
	arrived bool // under the cohort's lock
}

// Join returns a context whose first commit waits for the cohort. Call skip once it is clear that none comes soon.
func (c *Cohort) Join(ctx context.Context) (_ context.Context, skip func()) {
	g := &member{cohort: c}
	return context.WithValue(ctx, memberKey{}, g), func() { g.arrive(nil, nil) }
}

// arrive reports whether the cohort has taken j, which may be nil, and will queue it.
func (g *member) arrive(w *Writer, j *job) bool {
	c := g.cohort
	c.mu.Lock()
	defer c.mu.Unlock()
	if g.arrived || c.missing <= 0 {
		return false
	}
	g.arrived = true
	if j != nil {
		c.writer, c.jobs = w, append(c.jobs, j)
	}
	if c.missing--; c.missing == 0 {
		c.queueLocked()
	} else if c.timer == nil && j != nil {
		c.timer = time.AfterFunc(cohortWait, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.queueLocked()
		})
	}
	return true
}

func (c *Cohort) queueLocked() {
	if c.timer != nil {
		c.timer.Stop()
	}
	if len(c.jobs) > 0 {
		c.writer.enqueue(c.writer.queue, c.jobs...)
	}
	c.missing, c.jobs = 0, nil
}
