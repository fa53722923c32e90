package console

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/engine"
)

// overviewRows is how many kinds and servers the overview lists.
const overviewRows = 6

func (c *console) overview(v *visit) error {
	t := c.census.read()
	servers, err := c.holders(v.Context(), t)
	if err != nil {
		return err
	}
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
	}{Tally: t, Instance: c.core.Server, Engine: c.core.Traits.Dialect}
	for _, s := range servers {
		if s.State == admin.Live {
			page.Live++
		} else {
			page.Silent++
		}
	}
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
}

// holders returns every server. Those that have gone silent on records come first, and then the busiest.
func (c *console) holders(ctx context.Context, t tally) ([]holder, error) {
	servers, err := c.admin.Servers(ctx)
	if err != nil {
		return nil, err
	}
	var all []holder
	held := map[int64]int64{}
	for _, s := range t.Servers {
		if !s.HasLease() {
			all = append(all, holder{ServerCount: s, Counted: true})
		} else {
			held[s.ID] = s.Held
		}
	}
	for _, s := range servers {
		n, counted := held[s.ID]
		all = append(all, holder{admin.ServerCount{Server: s, Held: n}, counted, s.ID == c.core.ID})
	}
	stranded := func(h holder) int64 {
		if h.State == admin.Live {
			return 0
		}
		return h.Held
	}
	slices.SortStableFunc(all, func(a, b holder) int {
		return cmp.Or(cmp.Compare(stranded(b), stranded(a)), cmp.Compare(b.Held, a.Held))
	})
	return all, nil
}

func (c *console) servers(v *visit) error {
	t := c.census.read()
	all, err := c.holders(v.Context(), t)
	if err != nil {
		return err
	}
	rest := all[min(v.skip(), len(all)):]
	return v.show("servers", "Servers", struct {
		Tally   tally
		Servers []holder
		Pager   pager
	}{t, rest[:min(pageRows, len(rest))], v.pager("skip", strconv.Itoa(v.skip()+pageRows), len(rest) > pageRows)})
}
