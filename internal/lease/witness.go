package lease

import (
	"math"
	"slices"
	"time"

	"github.com/custody/custody/internal/engine"
)

// witness decides whose silence this process can vouch for. An outage can hide between two of its beats, so each
// lease needs beats that were close together by that lease's measure, whatever this process's own lease is.
type witness struct {
	last    time.Time       // when the last stored beat was answered
	gaps    []gap           // each gap that no later one has matched: the longest and oldest first
	overdue []time.Duration // the leases of the holders that were silent at that beat
}

// gap is the time between the answers to two beats.
type gap struct {
	length time.Duration
	ended  time.Time
}

// note records a stored beat. Pass broken if it was the first, or the one before it failed.
func (w *witness) note(now time.Time, p engine.Pulse, broken bool) {
	g := gap{now.Sub(w.last), now}
	if broken {
		g.length = math.MaxInt64
	}
	w.gaps = append(slices.DeleteFunc(w.gaps, func(old gap) bool { return old.length <= g.length }), g)
	w.last, w.overdue = now, p.Overdue
}

// watches returns the overdue leases for whose whole length this process has been beating closely enough.
func (w *witness) watches(now time.Time) (watches []engine.Watch) {
	for _, lease := range w.overdue {
		watch := engine.Watch{Lease: lease, Gap: 2 * BeatInterval(lease)}
		if !slices.ContainsFunc(w.gaps, func(g gap) bool { return g.length > watch.Gap && now.Sub(g.ended) < lease }) {
			watches = append(watches, watch)
		}
	}
	return watches
}

// interval is how often to beat: as often as the most frequent of the overdue holders should, or as own demands.
func (w *witness) interval(own time.Duration) time.Duration {
	for _, lease := range w.overdue {
		own = min(own, max(lease, MinLease))
	}
	return BeatInterval(own)
}
