// Package retry applies a policy to transient faults.
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/custody/custody/internal/fault"
)

// Policy says how often, and for how long, a transient fault is retried.
type Policy struct {
	MaxAttempts        int
	MaxElapsed         time.Duration // from the first fault
	MinDelay, MaxDelay time.Duration
	// OnRetry, if set, is told each time that the call running under ctx starts over.
	OnRetry func(ctx context.Context)
}

// Do calls fn until it succeeds, fails for good, or the policy runs out.
func (p *Policy) Do(ctx context.Context, fn func() error) error {
	var tries Tries
	for {
		err := fn()
		if !fault.Transient(err) {
			return err
		}
		if err := tries.Wait(ctx, p, err); err != nil {
			return err
		}
	}
}

// Retried reports a rerun to OnRetry.
func (p *Policy) Retried(ctx context.Context) {
	if p.OnRetry != nil {
		p.OnRetry(ctx)
	}
}

// Tries counts the failures of one call. The zero value is ready.
type Tries struct {
	failures int
	first    time.Time
	pause    Pause
}

// Wait sleeps before the attempt that follows a transient fault. It returns an error if there is to be none.
func (t *Tries) Wait(ctx context.Context, p *Policy, cause error) error {
	if t.failures++; t.failures == 1 {
		t.first, t.pause = time.Now(), NewPause(p.MinDelay, p.MaxDelay)
	}
	if t.failures >= p.MaxAttempts || time.Since(t.first) >= p.MaxElapsed {
		spent := fault.Wrap(fault.Unavailable, cause, "")
		if last, ok := cause.(*fault.Error); ok { //nolint:errorlint // a wrapped error keeps its wrapping
			*spent = *last
		}
		spent.Attempts = t.failures
		return spent
	}
	if !t.pause.Sleep(ctx) {
		stopped := fault.Context(ctx)
		return fault.Wrap(stopped.Code, interrupted{ctx.Err(), cause}, "")
	}
	p.Retried(ctx)
	return nil
}

// interrupted is the end of a context, and the fault that was being waited out.
type interrupted struct{ end, cause error }

func (i interrupted) Error() string   { return i.end.Error() + " while retrying: " + i.cause.Error() }
func (i interrupted) Unwrap() []error { return []error{i.end, i.cause} }

// Pause is a series of growing, jittered delays.
type Pause struct{ series backoff.ExponentialBackOff }

// NewPause returns a series that doubles from about first to about most.
func NewPause(first, most time.Duration) Pause {
	return Pause{backoff.ExponentialBackOff{InitialInterval: first, MaxInterval: most, Multiplier: 2, RandomizationFactor: 0.5}}
}

// Next returns the next delay.
func (p *Pause) Next() time.Duration { return p.series.NextBackOff() }

// Sleep waits for the next delay, and reports false if ctx ended first.
func (p *Pause) Sleep(ctx context.Context) bool {
	select {
	case <-time.After(p.Next()):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
