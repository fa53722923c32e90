// Package observe counts and times named operations, for Stats, the log and OpenTelemetry.
package observe

import (
	"context"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/time/rate"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/shield"
)

// maxNames bounds memory when a game builds names from data. Later names are counted together as Overflow.
const (
	maxNames = 1000
	Overflow = "(other)"
)

// Observer keeps the figures of one store.
type Observer struct {
	logger   *slog.Logger
	slow     time.Duration
	otel     telemetry
	panics   *rate.Limiter // on logging those of the telemetry
	refusals *rate.Limiter // on logging unbalanced transactions, which an exploit can repeat at will

	byName sync.Map // string to *Op
	names  atomic.Int32

	mu      sync.Mutex
	batches *hdrhistogram.Histogram
}

// New returns an observer that logs operations slower than slow.
func New(logger *slog.Logger, slow time.Duration) *Observer {
	return &Observer{
		logger: logger, slow: slow, panics: rate.NewLimiter(1, 1), refusals: rate.NewLimiter(1, 10),
		batches: hdrhistogram.New(1, 1<<16, 2),
	}
}

// Op is the running total of one name.
type Op struct {
	observer *Observer
	name     string
	retries  atomic.Int64
	logs     *rate.Limiter // in an outage every call is slow

	mu         sync.Mutex
	errors     int64
	unbalanced int64
	micros     *hdrhistogram.Histogram // made on first use
}

// Op returns the total for a name.
func (o *Observer) Op(name string) *Op {
	if op, ok := o.byName.Load(name); ok {
		return op.(*Op)
	}
	if name != Overflow && o.names.Load() >= maxNames {
		return o.Op(Overflow)
	}
	op, known := o.byName.LoadOrStore(name, &Op{observer: o, name: name, logs: rate.NewLimiter(1, 10)})
	if !known {
		o.names.Add(1)
	}
	return op.(*Op)
}

type opKey struct{}

// Run calls fn as one operation.
func (op *Op) Run(ctx context.Context, fn func(context.Context) error) (err error) {
	o, started := op.observer, time.Now()
	ctx = context.WithValue(ctx, opKey{}, op)
	if o.otel.tracer != nil {
		end := func(error) {}
		o.tolerate(func() { ctx, end = o.otel.startSpan(ctx, op.name) })
		defer o.tolerate(func() { end(err) })
	}
	err = fn(ctx)
	took := time.Since(started)

	const longest = int64(time.Hour / time.Microsecond)
	op.mu.Lock()
	if op.micros == nil {
		op.micros = hdrhistogram.New(1, longest, 2)
	}
	_ = op.micros.RecordValue(min(took.Microseconds(), longest))
	if err != nil {
		op.errors++
	}
	unbalanced := fault.CodeOf(err) == fault.Unbalanced
	if unbalanced {
		op.unbalanced++
	}
	op.mu.Unlock()

	if o.otel.duration != nil {
		o.tolerate(func() { o.otel.recordOp(ctx, op.name, took, err) })
	}
	if unbalanced && o.refusals.Allow() {
		o.logger.ErrorContext(ctx, "custody: a transaction did not balance", slog.String("name", op.name), slog.Any("error", err))
	}
	if took > o.slow && op.logs.Allow() {
		o.logger.WarnContext(ctx, "custody: slow operation",
			slog.String("name", op.name), slog.Duration("took", took), slog.String("outcome", outcome(err)))
	}
	return err
}

// tolerate calls the game's telemetry. A panic there would hide from the caller what its operation has done.
func (o *Observer) tolerate(report func()) {
	if err := shield.Recover(report); err != nil && o.panics.Allow() {
		o.logger.Warn("custody: the MeterProvider or TracerProvider failed", slog.Any("error", err))
	}
}

// outcome names err without its text, which may hold a player's data.
func outcome(err error) string {
	switch code := fault.CodeOf(err); {
	case err == nil:
		return "ok"
	case code != "":
		return string(code)
	}
	return "error"
}

// Retried counts a rerun of the operation that ctx belongs to.
func Retried(ctx context.Context) {
	if op, ok := ctx.Value(opKey{}).(*Op); ok {
		op.retries.Add(1)
		op.observer.tolerate(func() { op.observer.otel.recordRetry(ctx, op.name) })
	}
}

// Batch counts a commit shared by this many groups.
func (o *Observer) Batch(groups int) {
	o.mu.Lock()
	_ = o.batches.RecordValue(int64(groups))
	o.mu.Unlock()
	o.otel.recordBatch(groups)
}

// OpStats describes the calls of one name. Times are exact to 1%.
type OpStats struct {
	Count, Errors, Retries int64
	Unbalanced             int64
	P50, P95, P99, Max     time.Duration
}

// Ops returns the figures of each name that has been called.
func (o *Observer) Ops() map[string]OpStats {
	all := map[string]OpStats{}
	for _, value := range o.byName.Range {
		op := value.(*Op)
		op.mu.Lock()
		if h := op.micros; h != nil {
			at := func(percent float64) time.Duration {
				return time.Duration(h.ValueAtPercentile(percent)) * time.Microsecond
			}
			all[op.name] = OpStats{h.TotalCount(), op.errors, op.retries.Load(), op.unbalanced, at(50), at(95), at(99), at(100)}
		}
		op.mu.Unlock()
	}
	return all
}

// BatchStats describes how many saves and transactions have shared each commit.
type BatchStats struct {
	Count         int64
	Mean          float64
	P50, P99, Max int64
}

// Batches returns the figures of all batches so far.
func (o *Observer) Batches() BatchStats {
	o.mu.Lock()
	defer o.mu.Unlock()
	h := o.batches
	return BatchStats{h.TotalCount(), h.Mean(), h.ValueAtPercentile(50), h.ValueAtPercentile(99), h.Max()}
}

var callers sync.Map // program counter to name

// Caller names the function skip frames above the one that calls Caller, as "package.Function".
func Caller(skip int) string {
	var pc [1]uintptr
	runtime.Callers(skip+2, pc[:])
	if name, ok := callers.Load(pc[0]); ok {
		return name.(string)
	}
	frame, _ := runtime.CallersFrames([]uintptr{pc[0]}).Next()
	name := frame.Function[strings.LastIndexByte(frame.Function, '/')+1:]
	callers.Store(pc[0], name)
	return name
}
