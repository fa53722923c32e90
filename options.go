package custody

import (
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
)

// Options configure a Store. A zero field takes its default.
type Options struct {
	// Server is shown as the holder of this store's sessions. It is only a label. Default: host:pid.
	Server string
	// Lease is how long this server may be silent before its records can be taken over. Default: 10 s.
	Lease time.Duration
	// Autosave is the longest that an update waits for its save to begin. Default: 5 s.
	Autosave time.Duration
	// Grace is how long a game that has called Session.Wanted gets to release the session itself. Default: 5 s.
	Grace time.Duration
	// MaxUnsaved is the age of a session's oldest unsaved change past which Update returns ErrUnavailable,
	// until a save succeeds. Autosave runs at least twice in that time. Default: 30 s, or twice Autosave if that is more.
	MaxUnsaved time.Duration
	// MaxWait bounds each wait that ctx leaves open: for a session that a Tx has, for a locked record, for the outcome
	// of a commit whose reply was lost, for Release, and for progress during Close. Default: 10 s.
	MaxWait time.Duration
	// Retry is the policy for transient faults.
	Retry RetryPolicy

	// Logger receives warnings. A handler that panics or hangs loses records and stops nothing. Default: slog.Default().
	Logger *slog.Logger
	// SlowThreshold is the time past which an operation is logged: for each name, ten at once and then one a second.
	// Default: 1 s.
	SlowThreshold time.Duration
	// MeterProvider, if set, receives metrics.
	MeterProvider metric.MeterProvider
	// TracerProvider, if set, receives a span for each operation.
	TracerProvider trace.TracerProvider
}

// RetryPolicy says how transient faults are retried: lost connections, serialization failures and deadlocks.
// The delay doubles from MinDelay to MaxDelay, with jitter of half either way. A zero field takes its default.
type RetryPolicy struct {
	MaxAttempts int           // the first included, so 1 means no retry; default 100
	MaxElapsed  time.Duration // from the first fault; default 10 s
	MinDelay    time.Duration // default 2 ms
	MaxDelay    time.Duration // default 250 ms
}
