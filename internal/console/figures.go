package console

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/background"
	"github.com/custody/custody/internal/retry"
	"github.com/custody/custody/internal/server"
)

const (
	window     = 5 * time.Minute // of the charts
	sampleTime = 2 * time.Second

	censusRest     = 10                     // times as long as a count takes, before the next may start
	censusPatience = 15 * time.Second       // the least that a count gets before it is given up
	censusWait     = 150 * time.Millisecond // how long a page waits for a count that has just started
)

// history is this instance's figures over the last window.
type history struct {
	stats func() server.Stats

	mu                          sync.Mutex
	commits, conflicts, latency series
}

func (h *history) keep(ctx context.Context) {
	ticker := time.NewTicker(sampleTime)
	defer ticker.Stop()
	for before, then := h.stats(), time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		stats, now := h.stats(), time.Now()
		seconds := now.Sub(then).Seconds()
		h.mu.Lock()
		h.commits = h.commits.with(now, float64(stats.Commits-before.Commits)/seconds)
		h.conflicts = h.conflicts.with(now, float64(stats.Conflicts-before.Conflicts)/seconds)
		if calls := stats.CommitCalls - before.CommitCalls; calls > 0 {
			h.latency = h.latency.with(now, 1000*(stats.CommitTime-before.CommitTime).Seconds()/float64(calls))
		}
		h.mu.Unlock()
		before, then = stats, now
	}
}

func (h *history) read() (commits, conflicts, latency series) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.commits, h.conflicts, h.latency
}

// tally is the last count of the store.
type tally struct {
	admin.Status
	Taken         time.Time // zero until the first count ends
	Failure       *problem  // why the latest attempt failed, if it did
	Records, Held int64
	held          series
	rest          time.Duration
}

// census counts the store in the background, one count at a time, and only while someone looks.
type census struct {
	admin      *admin.Admin
	background *background.Group

	mu       sync.Mutex
	last     tally
	counting bool
	due      time.Time
	took     [3]time.Duration // by the latest counts; the quickest is what one costs when the database does not hang
	patience time.Duration    // for the next count
}

// read returns the last count, and starts another if one is due. A small store is counted by the time it returns.
func (c *census) read() tally {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.counting && !time.Now().Before(c.due) {
		done := make(chan struct{})
		c.counting = c.background.Go(func() {
			defer close(done)
			c.count()
		})
		if c.last.rest < censusRest*censusWait {
			c.mu.Unlock()
			select {
			case <-done:
			case <-time.After(censusWait):
			}
			c.mu.Lock()
		}
	}
	return c.last
}

func (c *census) count() {
	c.mu.Lock()
	patience := max(c.patience, censusPatience)
	c.mu.Unlock()
	started := time.Now()
	var status admin.Status
	err := retry.Within(c.background.Context(), patience, func(ctx context.Context) (err error) { // a dead link gives no error
		status, err = c.admin.Status(ctx)
		return err
	})
	took := time.Since(started)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counting, c.patience = false, 2*took // so a store that needs longer soon gets it
	if err != nil {
		c.last.Failure, c.due = describe(err), time.Now().Add(max(c.last.rest, sampleTime))
		return
	}
	c.took = [...]time.Duration{took, c.took[0], c.took[1]}
	rest := max(censusRest*slices.Min(c.took[:]), sampleTime)
	t := tally{Status: status, Taken: started, rest: rest}
	for _, kind := range status.Kinds {
		t.Records, t.Held = t.Records+kind.Records, t.Held+kind.Held
	}
	t.held = c.last.held.with(started, float64(t.Held))
	c.last, c.due = t, started.Add(rest)
}

type point struct {
	at    time.Time
	value float64
}

// series is points in time order. It is never changed in place, so readers may keep it.
type series []point

func (s series) with(at time.Time, value float64) series {
	return append(s.since(at.Add(-window)), point{at, value})
}

func (s series) since(t time.Time) series {
	return slices.DeleteFunc(slices.Clone(s), func(p point) bool { return p.at.Before(t) })
}
