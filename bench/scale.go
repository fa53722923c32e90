package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/testing/testbed/faultproxy"
)

const (
	scaleSessions = 100_000
	fewSessions   = 100
	scalePeriods  = 10
	slicesAPeriod = 10
)

// scale holds many sessions, and changes a different fifth of them at the start of each autosave period.
// The period is five rounds long, which by default is Custody's own default.
func scale(ctx context.Context, s *site) ([]finding, error) {
	proxy, err := s.behindProxy()
	if err != nil {
		return nil, err
	}
	n, few, period := s.scaled(scaleSessions), s.scaled(fewSessions), 5*s.duration
	r, err := openRealm(ctx, s, s.database(), custody.Options{Autosave: period}, newLedger(usual, n))
	if err != nil {
		return nil, err
	}
	if err := r.create(ctx, 0, n); err != nil {
		return nil, err
	}
	var encoded float64
	if err := s.admin.QueryRow(ctx, `SELECT sum(length(data)) FROM `+s.schema+`.custody_parts`).Scan(&encoded); err != nil {
		return nil, err
	}
	empty := liveHeap()
	var idle [2]idleCost
	for i, span := range [][2]int{{0, few}, {few, n}} {
		if err := r.claim(ctx, span[0], span[1]); err != nil {
			return nil, err
		}
		if idle[i], err = measureIdle(ctx, proxy, 2*period); err != nil {
			return nil, err
		}
	}

	load, err := churn(ctx, r, period)
	if err != nil {
		return nil, err
	}
	if err := r.autosaved(ctx); err != nil {
		return nil, err
	}
	memory := (liveHeap() - empty) / encoded
	return []finding{
		{"Age of the oldest unsaved change, in periods", fmt.Sprintf("%.2f", load.lag), "at most 1.2", load.lag <= 1.2},
		{"Time to update a fifth, in periods", fmt.Sprintf("%.2f", load.slowest), "at most 1", load.slowest <= 1},
		{"Saves in the busiest tenth of a period, against the mean", times(load.peak), "at most 2×", load.peak <= 2},
		{fmt.Sprintf("Live heap, against %.0f MB of JSON", encoded/1e6), times(memory), "at most 3×", memory <= 3},
		{what: "Peak heap, garbage included, against the same", measured: times((load.heap - empty) / encoded)},
		{
			fmt.Sprintf("Requests a second when idle, with %d and %d sessions", few, n),
			fmt.Sprintf("%.1f, %.1f", idle[0].requests, idle[1].requests), "at most 25% more", idle[1].requests <= 1.25*idle[0].requests,
		},
		{what: "Bytes allocated a second when idle, the proxy's included", measured: grouped(idle[0].bytes) + ", " + grouped(idle[1].bytes)},
	}, r.verify(ctx)
}

type churnLoad struct{ lag, slowest, peak, heap float64 }

func churn(ctx context.Context, r *realm[character], period time.Duration) (load churnLoad, err error) {
	g, ctx := errgroup.WithContext(ctx)
	start, fifth := time.Now(), max(len(r.ids)/5, 1)
	g.Go(func() error {
		for p := range scalePeriods {
			if err := sleep(ctx, time.Duration(p)*period-time.Since(start)); err != nil {
				return err
			}
			began := time.Now()
			for k := range fifth {
				if err := r.update(ctx, (p*fifth+k)%len(r.ids)); err != nil {
					return err
				}
			}
			load.slowest = max(load.slowest, float64(time.Since(began))/float64(period))
		}
		return nil
	})
	g.Go(func() error {
		var rates []float64
		var saved, first float64
		last := start
		for i := range scalePeriods*slicesAPeriod + 1 {
			stats, now := r.store.Stats(), time.Now()
			total := float64(stats.Batches.Count) * stats.Batches.Mean
			if i == 0 {
				first = total
			} else {
				rates = append(rates, (total-saved)/now.Sub(last).Seconds())
			}
			saved, last = total, now
			load.lag = max(load.lag, float64(stats.OldestUnsaved)/float64(period))
			load.heap = max(load.heap, float64(memStats().HeapAlloc))
			if err := sleep(ctx, period/slicesAPeriod); err != nil {
				return err
			}
		}
		load.peak = slices.Max(rates) / ((saved - first) / last.Sub(start).Seconds())
		return nil
	})
	err = g.Wait()
	return load, err
}

// idleCost is what a store spends in a second on its heartbeat and polls.
type idleCost struct{ requests, bytes float64 }

func measureIdle(ctx context.Context, proxy *faultproxy.Proxy, d time.Duration) (idleCost, error) {
	// A new claim is checked for mail once, a moment later.
	if err := sleep(ctx, d/2); err != nil {
		return idleCost{}, err
	}
	requests, bytes := proxy.RoundTrips(), memStats().TotalAlloc
	err := sleep(ctx, d)
	return idleCost{float64(proxy.RoundTrips()-requests) / d.Seconds(), float64(memStats().TotalAlloc-bytes) / d.Seconds()}, err
}

func memStats() (m runtime.MemStats) {
	runtime.ReadMemStats(&m)
	return m
}

func liveHeap() float64 {
	runtime.GC()
	runtime.GC() // the second empties each sync.Pool
	return float64(memStats().HeapAlloc)
}
