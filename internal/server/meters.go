package server

import (
	"context"
	"log/slog"
	"path"
	"sync/atomic"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/observe"
	pb "github.com/custody/custody/proto/custody/v1"
)

// Stats are the figures of one instance since it started.
type Stats struct {
	Started     time.Time
	Commits     int64         // transactions answered with success
	Conflicts   int64         // transactions refused with conflict, held or lost
	Failures    int64         // transactions answered with any other error
	CommitCalls int64         // Commit calls answered
	CommitTime  time.Duration // what they took, in all
	// Calls has the count and the latency of each method, such as "Commit". The time of "Poll" and "Claim" includes waiting.
	Calls map[string]observe.OpStats
}

// Stats returns the figures so far.
func (s *Server) Stats() Stats {
	m := s.service.meters
	return Stats{m.started, m.commits.Load(), m.conflicts.Load(), m.failures.Load(),
		m.commitCalls.Load(), time.Duration(m.commitTime.Load()), m.observer.Ops()}
}

type meters struct {
	started                      time.Time
	commits, conflicts, failures atomic.Int64
	commitCalls, commitTime      atomic.Int64
	observer                     *observe.Observer

	registry *prometheus.Registry
	public   *prometheus.Registry // only what /readyz tells anyone
	calls    *prometheus.HistogramVec
	refused  *prometheus.CounterVec
	inFlight prometheus.Gauge
}

func newMeters(c *core.Core) *meters {
	m := &meters{started: time.Now(), observer: observe.New(c.Logger, maxWait+5*time.Second), registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(m.registry)
	m.calls = with.NewHistogramVec(prometheus.HistogramOpts{
		Name: "custody_call_seconds", Help: "Time to answer a call.", Buckets: prometheus.ExponentialBuckets(0.0005, 2, 17),
	}, []string{"method", "status"})
	m.refused = with.NewCounterVec(prometheus.CounterOpts{
		Name: "custody_calls_refused_total", Help: "Calls turned away before their body was read.",
	}, []string{"status"})
	m.inFlight = with.NewGauge(prometheus.GaugeOpts{Name: "custody_calls_in_flight", Help: "Calls being answered."})
	for outcome, n := range map[string]*atomic.Int64{"committed": &m.commits, "conflict": &m.conflicts, "failed": &m.failures} {
		with.NewCounterFunc(prometheus.CounterOpts{
			Name: "custody_transactions_total", Help: "Transactions answered.", ConstLabels: prometheus.Labels{"outcome": outcome},
		}, func() float64 { return float64(n.Load()) })
	}
	up := with.NewGaugeFunc(prometheus.GaugeOpts{Name: "custody_database_up", Help: "1 if the last heartbeat reached the database."}, func() float64 {
		if c.Healthy() {
			return 1
		}
		return 0
	})
	m.public = prometheus.NewRegistry()
	m.public.MustRegister(up)
	return m
}

func (m *meters) count(o *pb.Outcome) {
	switch fault.Code(o.GetError().GetCode()) {
	case "":
		m.commits.Add(1)
	case fault.Conflict, fault.Held, fault.Lost:
		m.conflicts.Add(1)
	default:
		m.failures.Add(1)
	}
}

// intercept measures each call, and gives its error the wire form.
func (s *service) intercept(next connect.ServerFunc) connect.ServerFunc {
	return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
		m, method, started := s.meters, path.Base(spec.Procedure), time.Now()
		m.inFlight.Inc()
		defer m.inFlight.Dec()
		err := m.observer.Op(method).Run(ctx, func(ctx context.Context) error { return next(ctx, spec, stream) })
		status, level := "ok", slog.LevelDebug
		if err != nil {
			wire := failure(err)
			if status, err = wire.Code().String(), wire; wire.Code() == connect.CodeInternal {
				level = slog.LevelError
			}
		}
		took := time.Since(started)
		if method == "Commit" {
			m.commitCalls.Add(1)
			m.commitTime.Add(int64(took))
		}
		m.calls.WithLabelValues(method, status).Observe(took.Seconds())
		s.core.Logger.LogAttrs(ctx, level, "custody: call",
			slog.String("method", method), slog.String("status", status), slog.Duration("took", took), slog.Any("error", err))
		return err
	}
}
