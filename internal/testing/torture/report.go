package torture

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/custody/custody/internal/fault"
)

// Report counts what a run did.
type Report struct {
	Engine  Engine
	Seed    uint64
	Elapsed time.Duration
	Rounds  int // that were checked and found sound
	// Operations are the calls that returned to a client, but for those that their context ended.
	// Updates is how many of them were updates in memory.
	Operations, Updates int64
	Commits             int64                       // acknowledged claims, and calls known to have written to the database
	Injected            int64                       // faults that struck
	Outcomes            map[string]map[string]int64 // by operation and outcome, with audits and the ends of sessions
	Faults              map[string]int64            // by kind
	SlowestClaim        time.Duration               // of a record, after the faults of a round had stopped
}

// String lays the report out as tables.
func (r Report) String() string {
	var b strings.Builder
	minutes := r.Elapsed.Minutes()
	fmt.Fprintf(&b, "%s, seed %d: %d sound rounds in %v\n", r.Engine, r.Seed, r.Rounds, r.Elapsed.Round(time.Second))
	fmt.Fprintf(&b, "%d operations (%.0f a minute), of which %d are commits and %d are updates in memory\n", r.Operations, float64(r.Operations)/minutes, r.Commits, r.Updates)
	fmt.Fprintf(&b, "%d faults (%.0f a minute); slowest claim after the faults %v\n\n", r.Injected, float64(r.Injected)/minutes, r.SlowestClaim.Round(time.Millisecond))
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, name := range slices.Sorted(maps.Keys(r.Outcomes)) {
		var others []string
		for _, outcome := range slices.Sorted(maps.Keys(r.Outcomes[name])) {
			if outcome != acknowledged {
				others = append(others, fmt.Sprint(outcome, " ", r.Outcomes[name][outcome]))
			}
		}
		fmt.Fprintf(table, "%s\tok %d\t%s\n", name, r.Outcomes[name][acknowledged], strings.Join(others, ", "))
	}
	fmt.Fprintln(table)
	for _, name := range slices.Sorted(maps.Keys(r.Faults)) {
		fmt.Fprintf(table, "%s\t%d\n", name, r.Faults[name])
	}
	_ = table.Flush() // a strings.Builder cannot fail
	return b.String()
}

const remotePrefix = "remote "

// tally builds a report as the run goes.
type tally struct {
	mu      sync.Mutex
	r       Report
	writers writers
}

type totals struct{ operations, commits, faults, saves int64 }

func newTally(c Config) *tally {
	return &tally{writers: writers{}, r: Report{Engine: c.Engine, Seed: c.Seed, Outcomes: map[string]map[string]int64{}, Faults: map[string]int64{}}}
}

func (t *tally) entry(e *entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.writers.committed(e) {
		t.r.Commits++
	}
	if e.Outcome == "" {
		return
	}
	name := e.Name
	if e.Remote {
		name = remotePrefix + name
	} else if e.Language != "" {
		name = e.Language + " " + name
	}
	if t.r.Outcomes[name] == nil {
		t.r.Outcomes[name] = map[string]int64{}
	}
	t.r.Outcomes[name][e.Outcome]++
	// A call whose context ended may not have reached anything.
	if code := fault.Code(e.Outcome); e.Name == noteEnd || e.Name == opAudit || code == fault.Canceled || code == fault.Timeout {
		return
	}
	t.r.Operations++
	if e.Name == opUpdate && !e.Remote {
		t.r.Updates++
	}
}

// expect notes a kind of fault that must strike before the run is over.
func (t *tally) expect(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.r.Faults[name] += 0
}

func (t *tally) fault(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.r.Faults[name]++
	t.r.Injected++
}

func (t *tally) unused(faults []injection) []injection {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(faults), func(f injection) bool { return t.r.Faults[f.name] > 0 })
}

func (t *tally) round(slowestClaim time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.r.Rounds++
	t.r.SlowestClaim = max(t.r.SlowestClaim, slowestClaim)
}

func (t *tally) totals() totals {
	t.mu.Lock()
	defer t.mu.Unlock()
	return totals{t.r.Operations, t.r.Commits, t.r.Injected, t.r.Outcomes[opSave][acknowledged]}
}

// missing returns those of the operations that have never succeeded, and the expected faults that have never struck.
func (t *tally) missing(operations []string) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	names := slices.DeleteFunc(operations, func(name string) bool {
		return t.r.Outcomes[name][acknowledged] > 0 || t.r.Outcomes[name][string(fault.Unbalanced)] > 0
	})
	for name, n := range t.r.Faults {
		if n == 0 {
			names = append(names, name)
		}
	}
	return names
}

// report may be called only once nothing else uses the tally.
func (t *tally) report(elapsed time.Duration) Report {
	t.r.Elapsed = elapsed
	return t.r
}
