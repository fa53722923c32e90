package batch

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/retry"
)

// ErrStale means that a condition of a group failed, and nothing of it was applied.
var ErrStale = errors.New("a record has changed")

// Watcher follows a commit whose outcome is in doubt. Its methods must not block.
type Watcher interface {
	// Doubt is called if the outcome cannot be had at once. It is never called after Settle, or after a definite result.
	Doubt()
	// Settle is called exactly when the caller is told fault.OutcomeUnknown, once, with the real result as soon as there
	// is one. That is fault.OutcomeUnknown again if there never will be.
	Settle(err error)
}

// job is one group on its way to the database.
type job struct {
	ctx     context.Context
	group   engine.Group
	size    int
	buckets buckets
	watcher Watcher
	result  chan error // takes the one answer to the caller
	onEnd   func(*job)

	apart     bool // it failed in a batch with other buckets, and may be to blame
	impatient bool
	locked    int       // how often it found a head locked
	started   time.Time // and when it first did
	pause     retry.Pause

	mu       sync.Mutex
	sent     bool // an attempt may be committing
	answered bool
	ended    bool
}

// wait returns the job's answer. When ctx ends, a job that is not in flight is withdrawn.
func (j *job) wait() error {
	select {
	case err := <-j.result:
		return err
	case <-j.ctx.Done():
	}
	j.mu.Lock()
	if j.sent {
		j.abandonLocked(j.ctx.Err())
	} else {
		j.endLocked(fault.Context(j.ctx))
	}
	j.mu.Unlock()
	return <-j.result
}

func (j *job) withdrawn() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.ended
}

// send marks the job as in flight. It reports false, and ends the job, if its caller no longer wants it.
func (j *job) send() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.ctx.Err() != nil {
		j.endLocked(fault.Context(j.ctx))
	} else if j.answered {
		j.endLocked(fault.New(fault.Unavailable, "the commit was given up"))
	}
	j.sent = !j.ended
	return j.sent
}

// recall notes that the attempt in flight did not commit.
func (j *job) recall() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.sent = false
}

// doubt tells the watcher that the outcome is not known yet. With a cause, the caller stops waiting for it.
func (j *job) doubt(cause error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if cause != nil {
		j.abandonLocked(cause)
	} else if j.watcher != nil {
		j.watcher.Doubt()
	}
}

func (j *job) abandonLocked(cause error) {
	if j.answered {
		return
	}
	if j.watcher != nil {
		j.watcher.Doubt()
	}
	j.answered = true
	j.result <- fault.Wrap(fault.OutcomeUnknown, cause, "the commit was sent and may have happened")
}

// end gives the job its final result.
func (j *job) end(err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.endLocked(err)
}

func (j *job) endLocked(err error) {
	if j.ended {
		return
	}
	j.ended = true
	if j.onEnd != nil {
		j.onEnd(j)
	}
	if j.watcher != nil && (j.answered || err != nil && fault.CodeOf(err) == fault.OutcomeUnknown) {
		j.watcher.Settle(err)
	}
	if !j.answered {
		j.answered = true
		j.result <- err
	}
}

func endAll(jobs []*job, err error) {
	for _, j := range jobs {
		j.end(err)
	}
}
