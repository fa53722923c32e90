package console

import (
	"cmp"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/fault"
)

// span is a choice of how far back the economy page looks.
type span struct {
	Name, Title string
	periods     int
	period      time.Duration // a multiple of core.RefusalPeriod
}

var spans = []span{
	{"1h", "Last hour", 12, 5 * time.Minute},
	{"6h", "Last 6 hours", 24, 15 * time.Minute},
	{"24h", "Last 24 hours", 24, time.Hour},
	{"7d", "Last 7 days", 28, 6 * time.Hour},
	{"30d", "Last 30 days", 30, 24 * time.Hour},
}

const (
	defaultSpan = "24h"
	chartsShown = 12 // assets on a page
	tones       = 6  // colours of reasons; the last stands for all the rest
)

// sums is what was minted and burned.
type sums struct{ Minted, Burned big.Int }

func (s *sums) add(f admin.Flow) {
	s.Minted.Add(&s.Minted, f.Minted)
	s.Burned.Add(&s.Burned, f.Burned)
}

func (s *sums) volume() *big.Int { return new(big.Int).Add(&s.Minted, &s.Burned) }

// In, Out and Net are the sums as text.
func (s *sums) In() string  { return total(&s.Minted) }
func (s *sums) Out() string { return total(&s.Burned) }
func (s *sums) Net() string {
	net := new(big.Int).Sub(&s.Minted, &s.Burned)
	if net.Sign() > 0 {
		return "+" + total(net)
	}
	return total(net)
}

// group is the flows of one asset, or of one of its reasons.
type group struct {
	sums
	Name  string
	Tone  int
	flows []admin.Flow
}

// grouped returns flows by name, the largest first.
func grouped(flows []admin.Flow, name func(admin.Flow) string) []*group {
	byName := map[string]*group{}
	for _, f := range flows {
		g := byName[name(f)]
		if g == nil {
			g = &group{Name: name(f)}
			byName[g.Name] = g
		}
		g.add(f)
		g.flows = append(g.flows, f)
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *group) int { return cmp.Or(b.volume().Cmp(a.volume()), cmp.Compare(a.Name, b.Name)) })
}

// supply is an asset's chart, with its reasons as the legend.
type supply struct {
	Asset   *group
	Chart   bars
	Reasons some[*group]
}

func newSupply(asset *group, a axis, known time.Time, rows int) supply {
	reasons := grouped(asset.flows, func(f admin.Flow) string { return f.Reason })
	var amounts []amount
	for i, reason := range reasons {
		reason.Tone = min(i, tones-1)
		for _, f := range reason.flows {
			for _, side := range []struct {
				n    *big.Int
				sign float64
				verb string
			}{{f.Minted, 1, "minted"}, {f.Burned, -1, "burned"}} {
				if n, _ := side.n.Float64(); n > 0 {
					title := fmt.Sprintf("%s: %s %s from %s", plain(f.Reason), total(side.n), side.verb, exact(f.Start))
					amounts = append(amounts, amount{f.Start, side.sign * n, reason.Tone, title})
				}
			}
		}
	}
	return supply{asset, a.draw("Sources and sinks of "+plain(asset.Name), amounts, known), firstOf(reasons, rows)}
}

type economyPage struct {
	admin.Retention
	Span         span
	Spans        []span
	Asset, Until string
	From, To     time.Time // what the sums cover
	Earlier      string    // if time ran out, the address at which the rest starts
	Patience     time.Duration
	Supplies     []supply
	Others       some[*group] // the assets without a chart
	Refused      refusals
}

type refusals struct {
	Total  int64
	Since  time.Time
	Chart  bars
	ByName some[core.Refusals]
}

func (c *console) economy(v *visit) (err error) {
	ctx := v.Context()
	page := economyPage{Spans: spans, Asset: unescape(strings.TrimSpace(v.query.Get("asset"))), Until: v.query.Get("until"), Patience: c.readTime}
	chosen := slices.IndexFunc(spans, func(s span) bool { return s.Name == cmp.Or(v.query.Get("span"), defaultSpan) })
	if chosen < 0 {
		return fault.New(fault.Invalid, "the page offers no span %.64q", v.query.Get("span"))
	}
	if page.To, err = v.time("until"); err != nil {
		return err
	} else if page.To.IsZero() {
		page.To = time.Now()
	}
	if page.Retention, err = c.admin.Retention(ctx); err != nil {
		return err
	}
	page.Span = spans[chosen]
	a := axis{Period: page.Span.period, End: page.To.Truncate(page.Span.period).Add(page.Span.period)}
	a.Start = page.To.Truncate(a.Period).Add(-time.Duration(page.Span.periods) * a.Period)
	if page.From = a.Start; page.Horizon.After(a.Start) {
		page.From = page.Horizon
	}
	if page.From.After(page.To) {
		return fault.New(fault.Invalid, "history reaches back only to %s", exact(page.Horizon))
	}
	if page.Refused, err = c.refusals(v, a, page.From, page.To); err != nil {
		return err
	}

	bound := &admin.Bound{Deadline: time.Now().Add(c.readTime)}
	filter := admin.LogFilter{Since: page.From, Until: page.To, Asset: page.Asset, AnyFamily: true, Descending: true, Bound: bound}
	flows, err := c.admin.Economy(ctx, filter, a.Period)
	if err != nil {
		return err
	}
	if !bound.Unread.IsZero() {
		page.From = bound.Unread.Add(time.Microsecond)
		page.Earlier = link("/economy", "span", page.Span.Name, "asset", page.Asset, "until", exact(bound.Unread))
	}
	assets, rows := grouped(flows, func(f admin.Flow) string { return f.Asset }), mostListed
	if len(assets) == 1 {
		rows = pageRows
	}
	charted := min(chartsShown, len(assets))
	for _, asset := range assets[:charted] {
		page.Supplies = append(page.Supplies, newSupply(asset, a, page.From, rows))
	}
	page.Others = firstOf(assets[charted:], pageRows)
	return v.show("economy", "Economy", page)
}

func (c *console) refusals(v *visit, a axis, from, to time.Time) (refusals, error) {
	refused, err := c.admin.Refused(v.Context(), from, to, a.Period, time.Now().Add(c.readTime/3))
	if err != nil {
		return refusals{}, err
	}
	r := refusals{Since: refused.Since, ByName: firstOf(refused.ByName, mostListed)}
	var amounts []amount
	for _, start := range slices.SortedFunc(maps.Keys(refused.ByPeriod), time.Time.Compare) {
		n := refused.ByPeriod[start]
		r.Total, amounts = r.Total+n, append(amounts, amount{start, float64(n), 0, count(n) + " from " + exact(start)})
	}
	r.Chart = a.draw("Refused transactions", amounts, refused.Since)
	return r, nil
}
