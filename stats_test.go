package custody_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/custody/custody"
)

// flakyRead runs a Read that meets one transient fault, and then returns result.
func (s shop) flakyRead(result error, options ...custody.TxOption) error {
	runs := 0
	return s.Read(s.t.Context(), func(context.Context, custody.Querier) error {
		if runs++; runs == 1 {
			return &custody.Error{Code: custody.ErrUnavailable.(custody.Code), Retryable: true} //nolint:errorlint // it is a Code
		}
		return result
	}, options...)
}

func (s shop) earn() {
	require.NoError(s.t, s.owner.Update(s.t.Context(), func(v *till) error { v.Gold++; return nil }))
}

func TestStatsCountOperationsByName(t *testing.T) {
	onBothEngines(t, func(t *testing.T, db custody.Database) {
		s := openShop(t, db, custody.Options{})
		require.NoError(t, s.flakyRead(nil))
		require.Error(t, s.flakyRead(errors.New("no")))
		const pause = 30 * time.Millisecond
		for _, d := range []time.Duration{0, 0, 0, 0, 0, 0, 0, 0, 0, pause} {
			require.NoError(t, s.Tx(t.Context(), func(context.Context) error { time.Sleep(d); return nil }, custody.Name("haggle")))
		}

		ops := s.Stats().Operations
		flaky, haggle := ops["custody_test.shop.flakyRead"], ops["haggle"]
		require.Equal(t, [3]int64{2, 1, 2}, [3]int64{flaky.Count, flaky.Errors, flaky.Retries}, "%v", ops)
		require.Equal(t, int64(1), ops["till.Claim"].Count)
		require.Equal(t, int64(10), haggle.Count)
		require.Less(t, haggle.P50, haggle.P99)
		require.GreaterOrEqual(t, haggle.P99, pause)
		require.GreaterOrEqual(t, haggle.Max, haggle.P99)
	})
}

func TestStatsShowSessionsAndBatches(t *testing.T) {
	onBothEngines(t, func(t *testing.T, db custody.Database) {
		s := openShop(t, db, custody.Options{})
		before := s.Stats()
		require.Equal(t, 1, before.Sessions)
		require.Zero(t, before.OldestUnsaved)

		s.earn()
		first := time.Now()
		s.earn()
		age := time.Since(first)
		require.GreaterOrEqual(t, s.Stats().OldestUnsaved, max(age, 1))

		require.NoError(t, s.owner.Save(t.Context()))
		saved := s.Stats()
		require.Zero(t, saved.OldestUnsaved)
		require.Equal(t, before.Batches.Count+1, saved.Batches.Count)
		require.Equal(t, int64(1), saved.Batches.Max)
		require.NoError(t, s.owner.Release(t.Context()))
		require.Zero(t, s.Stats().Sessions)
	})
}

func TestStatsShowAFullPool(t *testing.T) {
	onBothEngines(t, func(t *testing.T, db custody.Database) {
		s := openShop(t, db, custody.Options{})
		idle := s.Stats().Pool
		require.Zero(t, idle.InUse)
		// One more than the pool's size cannot all have a connection.
		results, leave := make(chan error), make(chan struct{})
		for range idle.Size + 1 {
			go func() {
				results <- s.Read(t.Context(), func(context.Context, custody.Querier) error { <-leave; return nil })
			}()
		}
		require.Eventually(t, func() bool {
			pool := s.Stats().Pool
			return pool.InUse >= idle.Size-1 && pool.Open >= pool.InUse && pool.Waits > idle.Waits // one of SQLite's only writes
		}, time.Minute, time.Millisecond)
		close(leave)
		for range idle.Size + 1 {
			require.NoError(t, <-results)
		}
		after := s.Stats().Pool
		require.Zero(t, after.InUse)
		require.Greater(t, after.Waited, idle.Waited)
	})
}

func TestSlowOperationIsLoggedWithoutItsData(t *testing.T) {
	onBothEngines(t, func(t *testing.T, db custody.Database) {
		const threshold = 200 * time.Millisecond
		var log bytes.Buffer
		s := openShop(t, db, custody.Options{Logger: slog.New(slog.NewTextHandler(&log, nil)), SlowThreshold: threshold})
		require.Error(t, s.Tx(t.Context(), func(context.Context) error {
			time.Sleep(threshold)
			return errors.New("alice's secret")
		}, custody.Name("dawdle")))
		started := time.Now()
		require.NoError(t, s.Tx(t.Context(), func(context.Context) error { return nil }, custody.Name("dash")))
		quick := time.Since(started) < threshold
		require.NoError(t, s.Close())

		require.Regexp(t, `level=WARN msg="custody: slow operation" name=dawdle took=\S+ outcome=error`, log.String())
		require.NotContains(t, log.String(), "secret")
		if quick {
			require.NotContains(t, log.String(), "dash")
		}
	})
}

func TestHealthFollowsTheStore(t *testing.T) {
	onBothEngines(t, func(t *testing.T, db custody.Database) {
		s := openShop(t, db, custody.Options{})
		require.NoError(t, s.Health(t.Context()))
		require.NoError(t, s.Close())
		require.ErrorIs(t, s.Health(t.Context()), custody.ErrUnavailable)
	})
}

func TestSpans(t *testing.T) {
	onBothEngines(t, func(t *testing.T, db custody.Database) {
		recorder := tracetest.NewSpanRecorder()
		provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
		s := openShop(t, db, custody.Options{TracerProvider: provider})
		recorder.Reset()
		ctx, request := provider.Tracer("game").Start(t.Context(), "request")
		require.NoError(t, s.Tx(ctx, func(ctx context.Context) error {
			require.Error(t, s.exec(ctx, `SELECT * FROM secret`))
			return nil
		}, custody.Name("buy")))

		spans := recorder.Ended()
		require.Len(t, spans, 2)
		write, buy := spans[0], spans[1]
		require.Equal(t, []string{"custody_test.shop.exec", "buy"}, []string{write.Name(), buy.Name()})
		require.Equal(t, request.SpanContext(), buy.Parent())
		require.Equal(t, buy.SpanContext(), write.Parent())
		require.Equal(t, sdktrace.Status{Code: codes.Error, Description: "database"}, write.Status())
		require.Equal(t, codes.Unset, buy.Status().Code)
	})
}

func TestNoSpanIsStartedWhenTracingIsOff(t *testing.T) {
	onBothEngines(t, func(t *testing.T, db custody.Database) {
		ctx, request := sdktrace.NewTracerProvider().Tracer("game").Start(t.Context(), "request")
		require.NoError(t, openShop(t, db, custody.Options{}).Tx(ctx, func(ctx context.Context) error {
			require.Same(t, request, trace.SpanFromContext(ctx))
			return nil
		}))
	})
}

func TestMetrics(t *testing.T) {
	onBothEngines(t, func(t *testing.T, db custody.Database) {
		reader := sdkmetric.NewManualReader()
		s := openShop(t, db, custody.Options{MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))})
		collect := func() map[string]metricdata.Aggregation {
			var all metricdata.ResourceMetrics
			require.NoError(t, reader.Collect(t.Context(), &all))
			byName := map[string]metricdata.Aggregation{}
			for _, m := range all.ScopeMetrics[0].Metrics {
				byName[m.Name] = m.Data
			}
			return byName
		}
		require.NoError(t, s.flakyRead(nil, custody.Name("browse")))
		require.Error(t, s.flakyRead(errors.New("no"), custody.Name("browse")))
		s.earn()
		var got map[string]metricdata.Aggregation
		require.NoError(t, s.Read(t.Context(), func(context.Context, custody.Querier) error { got = collect(); return nil }))

		outcomes := map[string]uint64{}
		for _, point := range got["custody.operation.duration"].(metricdata.Histogram[float64]).DataPoints {
			if name, _ := point.Attributes.Value("name"); name.AsString() == "browse" {
				outcome, _ := point.Attributes.Value("outcome")
				outcomes[outcome.AsString()] = point.Count
			}
		}
		require.Equal(t, map[string]uint64{"ok": 1, "error": 1}, outcomes)
		retries := got["custody.operation.retries"].(metricdata.Sum[int64]).DataPoints[0]
		require.Equal(t, attribute.NewSet(attribute.String("name", "browse")), retries.Attributes)
		require.Equal(t, int64(2), retries.Value)
		require.EqualValues(t, s.Stats().Batches.Count, got["custody.batch.size"].(metricdata.Histogram[int64]).DataPoints[0].Count)
		require.Equal(t, int64(1), got["custody.sessions"].(metricdata.Gauge[int64]).DataPoints[0].Value)
		require.Equal(t, int64(1), got["custody.pool.in_use"].(metricdata.Gauge[int64]).DataPoints[0].Value)
		require.Positive(t, got["custody.unsaved.age"].(metricdata.Gauge[float64]).DataPoints[0].Value)

		require.NoError(t, s.Close())
		require.NotContains(t, collect(), "custody.sessions")
	})
}
