package observe

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/custody/custody/internal/shield"
)

const scopeName = "github.com/custody/custody"

// telemetry is nil throughout while OpenTelemetry is off, so that nothing is built for it.
type telemetry struct {
	tracer   trace.Tracer
	duration metric.Float64Histogram
	retries  metric.Int64Counter
	batches  metric.Int64Histogram
	sink     shield.Sink // for calls that no caller of the game's is there to answer for
}

// Gauges are the figures that are read when asked for.
type Gauges struct {
	Sessions, Connections int
	OldestUnsaved         time.Duration
}

// Trace makes each operation a span. Call it before the first operation.
func (o *Observer) Trace(provider trace.TracerProvider) { o.otel.tracer = provider.Tracer(scopeName) }

// Measure reports metrics until stop is called. Call it before the first operation.
func (o *Observer) Measure(provider metric.MeterProvider, read func() Gauges) (stop func(), err error) {
	m, t := provider.Meter(scopeName), &o.otel
	var errs [6]error
	t.duration, errs[0] = m.Float64Histogram("custody.operation.duration", metric.WithUnit("s"),
		metric.WithDescription("Time that an operation took, by name and outcome."),
		metric.WithExplicitBucketBoundaries(.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10))
	t.retries, errs[1] = m.Int64Counter("custody.operation.retries", metric.WithDescription("Reruns after a fault or a conflict."))
	t.batches, errs[2] = m.Int64Histogram("custody.batch.size", metric.WithDescription("Saves and transactions that shared a commit."),
		metric.WithExplicitBucketBoundaries(1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024))
	var sessions, connections metric.Int64ObservableGauge
	var unsaved metric.Float64ObservableGauge
	sessions, errs[3] = m.Int64ObservableGauge("custody.sessions", metric.WithDescription("Sessions held."))
	connections, errs[4] = m.Int64ObservableGauge("custody.pool.in_use", metric.WithDescription("Connections running the game's SQL."))
	unsaved, errs[5] = m.Float64ObservableGauge("custody.unsaved.age", metric.WithUnit("s"), metric.WithDescription("Age of the oldest unsaved change."))
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	registration, err := m.RegisterCallback(func(_ context.Context, to metric.Observer) error {
		g := read()
		to.ObserveInt64(sessions, int64(g.Sessions))
		to.ObserveInt64(connections, int64(g.Connections))
		to.ObserveFloat64(unsaved, g.OldestUnsaved.Seconds())
		return nil
	}, sessions, connections, unsaved)
	if err != nil {
		return nil, err
	}
	return func() { t.sink.Send(func() { _ = registration.Unregister() }) }, nil
}

func (t *telemetry) startSpan(ctx context.Context, name string) (context.Context, func(error)) {
	ctx, span := t.tracer.Start(ctx, name)
	return ctx, func(err error) {
		if err != nil {
			span.SetStatus(codes.Error, outcome(err))
		}
		span.End()
	}
}

func (t *telemetry) recordOp(ctx context.Context, name string, took time.Duration, err error) {
	t.duration.Record(ctx, took.Seconds(), metric.WithAttributes(attribute.String("name", name), attribute.String("outcome", outcome(err))))
}

func (t *telemetry) recordRetry(ctx context.Context, name string) {
	if t.retries != nil {
		t.retries.Add(ctx, 1, metric.WithAttributes(attribute.String("name", name)))
	}
}

func (t *telemetry) recordBatch(groups int) {
	if t.batches != nil {
		t.sink.Send(func() { t.batches.Record(context.Background(), int64(groups)) })
	}
}
