package console

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/rollback"
)

// overviewRows is how many kinds and servers the overview lists.
const overviewRows = 6

func (c *console) overview(v *visit) error {
	if kinds, err := c.admin.Kinds(v.Context()); err != nil {
		return err
	} else if kinds == nil {
		return c.start(v, true)
	}
	t := c.census.read()
	servers, err := c.holders(v.Context(), t)
	if err != nil {
		return err
	}
	servers = slices.DeleteFunc(servers, func(h holder) bool { return !h.Game })
	page := struct {
		Tally        tally
		Instance     string
		Engine       engine.Dialect
		Started      time.Time
		Held         chart
		Charts       []chart
		Servers      []holder
		Kinds        []admin.KindCount
		Live, Silent int64
		Rollbacks    []rollback.Status // under way
		Stalled      bool
	}{Tally: t, Instance: c.core.Server, Engine: c.core.Traits.Dialect}
	if page.Rollbacks, err = c.rollbacks.UnderWay(v.Context()); err != nil {
		return err
	}
	page.Stalled = slices.ContainsFunc(page.Rollbacks, stalled)
	page.Live, page.Silent = countGames(servers)
	kinds := slices.SortedStableFunc(slices.Values(t.Kinds), func(a, b admin.KindCount) int { return cmp.Compare(b.Records, a.Records) })
	page.Servers, page.Kinds = servers[:min(len(servers), overviewRows)], kinds[:min(len(kinds), overviewRows)]

	const gap = 3 * sampleTime
	now, stats := time.Now(), c.history.stats()
	commits, conflicts, latency := c.history.read()
	calls := stats.Calls["Commit"]
	page.Started = stats.Started
	page.Held = chart{Name: "held", Title: "Held records", Note: "Counted while the console is open"}.draw(t.held, now, time.Minute+2*t.rest)
	page.Charts = []chart{
		chart{Name: "commits", Title: "Commits", Unit: "per second",
			Note: fmt.Sprintf("Since start: %s, and %s failed", count(stats.Commits), count(stats.Failures))}.draw(commits, now, gap),
		chart{Name: "conflicts", Title: "Conflicts", Unit: "per second", Note: "Since start: " + count(stats.Conflicts)}.draw(conflicts, now, gap),
		chart{Name: "latency", Title: "Commit latency", Unit: "ms, mean",
			Note: fmt.Sprintf("Since start: p50 %s ms, p99 %s ms", figure(1000*calls.P50.Seconds()), figure(1000*calls.P99.Seconds()))}.draw(latency, now, gap),
	}
	return v.show("overview", "Overview", page)
}

// holder is a server as it is now, with what it held at the last count.
type holder struct {
	admin.ServerCount
	Counted, Self bool
	Game          bool // it is neither an instance of custody serve, nor a command, nor a rollback
}

// Idle reports whether it has gone silent and is not known to hold anything, so that no player waits for it.
func (h holder) Idle() bool {
	return h.State != admin.Live && h.State != admin.RollingBack && h.Held == 0
}

// countGames counts the game servers that are live, and those that have gone silent on records.
func countGames(all []holder) (live, silent int64) {
	for _, h := range all {
		switch {
		case !h.Game || h.Idle():
		case h.State == admin.Live:
			live++
		default:
			silent++
		}
	}
	return live, silent
}

// holders returns every server. Those that have gone silent on records come first, then the busiest, and the idle last.
func (c *console) holders(ctx context.Context, t tally) ([]holder, error) {
	servers, err := c.admin.Servers(ctx)
	if err != nil {
		return nil, err
	}
	var all []holder
	held := map[int64]int64{}
	for _, s := range t.Servers {
		if !s.HasLease() {
			all = append(all, holder{ServerCount: s, Counted: true, Game: s.IsGame()})
		} else {
			held[s.ID] = s.Held
		}
	}
	for _, s := range servers {
		n, counted := held[s.ID]
		self := s.ID == c.core.ID
		all = append(all, holder{admin.ServerCount{Server: s, Held: n}, counted, self, s.IsGame() && !self})
	}
	urgency := func(h holder) int {
		switch {
		case h.Idle():
			return 0
		case h.State == admin.Live:
			return 1
		}
		return 2
	}
	slices.SortStableFunc(all, func(a, b holder) int { return cmp.Or(cmp.Compare(urgency(b), urgency(a)), cmp.Compare(b.Held, a.Held)) })
	return all, nil
}

func (c *console) servers(v *visit) error {
	t := c.census.read()
	all, err := c.holders(v.Context(), t)
	if err != nil {
		return err
	}
	rows, pages := pageOf(v, all)
	return v.show("servers", "Servers", struct {
		Tally   tally
		Servers []holder
		Pager   pager
	}{t, rows, pages})
}
