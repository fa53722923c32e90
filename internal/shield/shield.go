// Package shield calls the game's code where a panic, runtime.Goexit or a hang must not reach Custody.
package shield

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"
)

var errGoexit = errors.New("it called runtime.Goexit")

// Recover calls fn, and returns an error if it panics.
func Recover(fn func()) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("it panicked: %v", v)
		}
	}()
	fn()
	return nil
}

// Run calls fn on a goroutine of its own. It returns an error if fn panics, ends that goroutine, or has not returned
// when limit passes or ctx ends. fn may then still be running.
func Run(ctx context.Context, limit time.Duration, fn func()) error {
	result := make(chan error, 1)
	go func() {
		err := errGoexit
		defer func() { result <- err }()
		err = Recover(fn)
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(limit):
		return fmt.Errorf("it did not return within %v", limit)
	}
}

const (
	sinkPatience = 100 * time.Millisecond
	maxPending   = 1024
)

// Sink delivers reports, such as log records, to code that only listens. The zero value is ready.
type Sink struct {
	pending atomic.Int32 // reports that have begun and not ended
	slow    atomic.Bool  // one was not waited out, and none has ended since
}

// Send calls report, and waits a moment for it unless the listener is stuck. It drops the report if too many are pending.
func (s *Sink) Send(report func()) {
	if s.pending.Add(1) > maxPending {
		s.pending.Add(-1)
		return
	}
	limit := sinkPatience
	if s.slow.Load() {
		limit = 0
	}
	var ended atomic.Bool
	_ = Run(context.Background(), limit, func() { // there is nobody else to tell
		defer func() {
			ended.Store(true)
			s.slow.Store(false)
			s.pending.Add(-1)
		}()
		report()
	})
	if limit > 0 && !ended.Load() {
		s.slow.Store(true)
	}
}

// Logger returns a logger that reaches l's handler through a Sink.
func Logger(l *slog.Logger) *slog.Logger { return slog.New(handler{l.Handler(), new(Sink)}) }

type handler struct {
	to   slog.Handler
	sink *Sink
}

// Enabled leaves the question to Handle, since the answer takes the game's code too.
func (handler) Enabled(context.Context, slog.Level) bool { return true }

func (h handler) Handle(ctx context.Context, r slog.Record) error {
	r = r.Clone()
	h.sink.Send(func() {
		if h.to.Enabled(ctx, r.Level) {
			_ = h.to.Handle(ctx, r) // slog.Logger ignores it too
		}
	})
	return nil
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.to.WithAttrs(attrs), h.sink}
}
func (h handler) WithGroup(name string) slog.Handler { return handler{h.to.WithGroup(name), h.sink} }
