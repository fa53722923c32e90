package conformance

import (
	"context"
	"log/slog"
	"runtime"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/custody/custody"
)

var carelessObserverCases = []func(*world){
	carelessLogHandlerStopsNothing,
	carelessBatchMeterStopsNoCommit,
	panickingTelemetryChangesNoResult,
}

// counted returns vice, and how often it has been called.
func counted(vice func()) (func(), *atomic.Int64) {
	calls := new(atomic.Int64)
	return func() { calls.Add(1); vice() }, calls
}

type carelessHandler struct {
	slog.Handler
	slip func()
}

func (carelessHandler) Enabled(context.Context, slog.Level) bool    { return true }
func (h carelessHandler) Handle(context.Context, slog.Record) error { h.slip(); return nil }

func carelessLogHandlerStopsNothing(w *world) {
	hangs, _ := w.hang()
	b := w.open("b")
	for i, vice := range []func(){panics, runtime.Goexit, hangs} {
		slip, calls := counted(vice)
		a := w.open("a", func(o *custody.Options) {
			o.Logger, o.SlowThreshold = slog.New(carelessHandler{slog.DiscardHandler, slip}), time.Nanosecond
		})
		alice, lost := a.join(nth(i), 0), a.join(nth(i)+" lost", 0)
		w.earn(alice, 1)
		w.earn(lost, 1)
		w.displace(lost.ID())
		w.ErrorIs(lost.Save(w.ctx), custody.ErrLost)

		before := calls.Load()
		a.failBeats.Store(true)
		w.until("the heartbeat logs its failure", func() bool { return a.missed.Load() > 0 && calls.Load() > before })
		a.heal()
		a.awaitBeats(1)
		w.Equal(1, w.view(b.claim(alice.ID())).Gold)
		w.NoError(await(w, start(a.Close)))
	}
}

// carelessMeters calls batch when a batch is recorded, and op when an operation is.
type carelessMeters struct {
	metricnoop.MeterProvider
	meter carelessMeter
}

type carelessMeter struct {
	metricnoop.Meter
	batch, op func()
}

type carelessSizes struct {
	metricnoop.Int64Histogram
	slip func()
}

type carelessTimes struct {
	metricnoop.Float64Histogram
	slip func()
}

func (p carelessMeters) Meter(string, ...metric.MeterOption) metric.Meter { return p.meter }

func (m carelessMeter) Int64Histogram(string, ...metric.Int64HistogramOption) (metric.Int64Histogram, error) {
	return carelessSizes{slip: m.batch}, nil
}

func (m carelessMeter) Float64Histogram(string, ...metric.Float64HistogramOption) (metric.Float64Histogram, error) {
	return carelessTimes{slip: m.op}, nil
}

func (h carelessSizes) Record(context.Context, int64, ...metric.RecordOption)   { h.slip() }
func (h carelessTimes) Record(context.Context, float64, ...metric.RecordOption) { h.slip() }

func carelessBatchMeterStopsNoCommit(w *world) {
	hangs, _ := w.hang()
	b := w.open("b")
	for i, vice := range []func(){panics, runtime.Goexit, hangs} {
		slip, calls := counted(vice)
		a := w.open("a", func(o *custody.Options) {
			o.MeterProvider = carelessMeters{meter: carelessMeter{batch: slip, op: func() {}}}
		})
		alice := a.join(nth(i), 0)
		for range 20 {
			w.earn(alice, 1)
			w.NoError(alice.Save(w.ctx))
		}
		w.Equal(20, w.view(b.claim(alice.ID())).Gold)
		w.NoError(await(w, start(a.Close)))
		w.until("the meter is called", func() bool { return calls.Load() > 0 })
	}
}

type carelessTracers struct {
	tracenoop.TracerProvider
	tracer carelessTracer
}

type carelessTracer struct {
	tracenoop.Tracer
	start, end func()
}

type carelessSpan struct {
	tracenoop.Span
	end func()
}

func (p carelessTracers) Tracer(string, ...trace.TracerOption) trace.Tracer { return p.tracer }

func (t carelessTracer) Start(ctx context.Context, _ string, _ ...trace.SpanStartOption) (context.Context, trace.Span) {
	t.start()
	return ctx, carelessSpan{end: t.end}
}

func (s carelessSpan) End(...trace.SpanEndOption) { s.end() }

// A panic after a claim or a commit would hide from the game that it happened.
func panickingTelemetryChangesNoResult(w *world) {
	slip, calls := counted(panics)
	for i, tune := range []func(*custody.Options){
		func(o *custody.Options) {
			o.MeterProvider = carelessMeters{meter: carelessMeter{batch: func() {}, op: slip}}
		},
		func(o *custody.Options) { o.TracerProvider = carelessTracers{tracer: carelessTracer{start: slip}} },
		func(o *custody.Options) {
			o.TracerProvider = carelessTracers{tracer: carelessTracer{start: func() {}, end: slip}}
		},
	} {
		a := w.open("a", tune)
		w.NotPanics(func() {
			alice := a.join(nth(i), 0)
			a.tx(func(ctx context.Context) error { return credit(ctx, alice, 1) })
			w.Equal(1, a.stored(alice.ID()).Value.Gold)
		})
		w.Positive(calls.Swap(0))
	}
}
