package main

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// A trial is one side's work. Its workers each call op in a loop, with no pause.
type trial struct {
	workers int
	op      func(ctx context.Context, worker int) error
	// verify fails unless the database holds every write that op has acknowledged.
	verify func(context.Context) error

	units   int                         // what one op counts for in the rate; default 1
	quota   int                         // if set, a worker stops after so many ops, and not by the clock
	stretch int                         // if set, a round lasts so many times as long
	rest    time.Duration               // an untimed pause before each op
	noWAL   bool                        // the work writes nothing to PostgreSQL
	prepare func(context.Context) error // runs before each round, untimed
	// beside runs during each round. It must return soon after over is closed.
	beside func(ctx context.Context, over <-chan struct{}) error
	pool   *pool // a baseline's connections, whose number warmUp chooses
}

// A result describes one round.
type result struct {
	rate          float64 // units a second
	p50, p99, max time.Duration
	wal           float64 // bytes for each unit
	cpu           cpuTime // for each unit; zero except on Linux
	leastShare    float64 // the fewest ops of a worker, over the mean
	pool          int
}

// warmUp fills caches and prepares statements. For a baseline it tries each pool size, and keeps the fastest.
func (t *trial) warmUp(ctx context.Context, l *lab) error {
	short := l.duration / 5
	if t.pool == nil {
		if t.quota > 0 {
			return nil // its rounds are long, and start cold by their nature
		}
		_, err := t.round(ctx, l, short)
		return err
	}
	resize := func(size int) error {
		if err := t.pool.resize(ctx, size); err != nil {
			return err
		}
		_, err := t.round(ctx, l, short/4)
		return err
	}
	// The two fastest sizes run again, for longer, since one short round can be lucky.
	sizes := slices.Clone(t.pool.sizes)
	for _, keep := range []int{2, 1} {
		if len(sizes) <= keep {
			continue
		}
		rates := map[int]float64{}
		for _, size := range sizes {
			if err := resize(size); err != nil {
				return err
			}
			r, err := t.round(ctx, l, short*time.Duration(3-keep))
			if err != nil {
				return err
			}
			rates[size] = r.rate
		}
		slices.SortFunc(sizes, func(a, b int) int { return cmp.Compare(rates[b], rates[a]) })
		sizes = sizes[:keep]
	}
	return resize(sizes[0])
}

// round runs the work for about d. Every op that starts is finished and counted, and each worker does at least one.
func (t *trial) round(ctx context.Context, l *lab, d time.Duration) (result, error) {
	if t.prepare != nil {
		if err := t.prepare(ctx); err != nil {
			return result{}, err
		}
	}
	if d >= l.duration {
		runtime.GC() // so that no side pays for another's garbage
	}
	walBefore, err := l.walPosition(ctx)
	if err != nil {
		return result{}, err
	}
	cpuBefore := l.cpuTime()
	over := make(chan struct{})
	var beside errgroup.Group
	if t.beside != nil {
		beside.Go(func() error { return t.beside(ctx, over) })
	}
	spans, elapsed, err := t.work(ctx, d*time.Duration(cmp.Or(t.stretch, 1)))
	cpuAfter := l.cpuTime()
	close(over)
	walAfter, walErr := l.walPosition(ctx)
	if err := errors.Join(err, walErr, beside.Wait()); err != nil {
		return result{}, err
	}

	sorted := slices.Concat(spans...)
	slices.Sort(sorted)
	least := slices.MinFunc(spans, func(a, b []time.Duration) int { return len(a) - len(b) })
	units := float64(len(sorted) * cmp.Or(t.units, 1))
	r := result{
		rate: units / elapsed.Seconds(), p50: sorted[len(sorted)/2], p99: sorted[len(sorted)*99/100], max: sorted[len(sorted)-1],
		leastShare: float64(len(least)*t.workers) / float64(len(sorted)),
	}
	r.cpu = cpuTime{(cpuAfter.own - cpuBefore.own) / time.Duration(units), (cpuAfter.database - cpuBefore.database) / time.Duration(units)}
	if !t.noWAL {
		r.wal = float64(walAfter-walBefore) / units
	}
	if t.pool != nil {
		r.pool = t.pool.size
	}
	return r, nil
}

// work returns how long each op of each worker took, and how long all of them did.
func (t *trial) work(ctx context.Context, d time.Duration) ([][]time.Duration, time.Duration, error) {
	spans, rested := make([][]time.Duration, t.workers), make([]time.Duration, t.workers)
	start := time.Now()
	err := parallel(ctx, t.workers, t.workers, func(ctx context.Context, w int) error {
		for now := time.Since(start); ; {
			if t.rest > 0 {
				time.Sleep(t.rest)
				woke := time.Since(start)
				rested[w], now = rested[w]+woke-now, woke
			}
			if err := t.op(ctx, w); err != nil {
				return err
			}
			began := now
			now = time.Since(start)
			spans[w] = append(spans[w], now-began)
			if len(spans[w]) == t.quota || t.quota == 0 && now >= d {
				return nil
			}
		}
	})
	return spans, time.Since(start) - slices.Min(rested), err
}

// parallel calls fn for 0 to n-1 on up to width goroutines, and stops at the first error.
func parallel(ctx context.Context, n, width int, fn func(ctx context.Context, i int) error) error {
	g, ctx := errgroup.WithContext(ctx)
	for first := range min(n, width) {
		g.Go(func() error {
			ctx, cancel := context.WithCancel(ctx) // so that the goroutines do not contend for one context's lock
			defer cancel()
			for i := first; i < n; i += width {
				if err := fn(ctx, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return g.Wait()
}

// loop makes a trial's work the background of another's.
func (t *trial) loop(ctx context.Context, over <-chan struct{}) error {
	return parallel(ctx, t.workers, t.workers, func(ctx context.Context, w int) error {
		for {
			if err := t.op(ctx, w); err != nil {
				return err
			}
			select {
			case <-over:
				return nil
			default:
			}
		}
	})
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// all joins checks.
func all(checks ...func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) (err error) {
		for _, check := range checks {
			err = errors.Join(err, check(ctx))
		}
		return err
	}
}

// inBatches is parallel for runs of up to size numbers.
func inBatches(ctx context.Context, n, size, width int, fn func(ctx context.Context, from, to int) error) error {
	return parallel(ctx, (n+size-1)/size, width, func(ctx context.Context, b int) error {
		return fn(ctx, b*size, min(n, (b+1)*size))
	})
}
