package admin

import (
	"cmp"
	"context"
	"maps"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/history"
)

// Assets is what a transaction moved, minted and burned.
type Assets struct {
	Moved  []Move           `json:"moved,omitempty"`
	Minted []history.Supply `json:"minted,omitempty"`
	Burned []history.Supply `json:"burned,omitempty"`
}

// Move is how much of an asset a record or a letter gained, or lost if it is negative.
type Move struct {
	Asset string `json:"asset"`
	Subject
	Amount int64 `json:"amount"`
}

// IsZero reports whether nothing moved.
func (a Assets) IsZero() bool { return len(a.Moved)+len(a.Minted)+len(a.Burned) == 0 }

func newAssets(stored history.Assets) Assets {
	a := Assets{Minted: stored.Minted, Burned: stored.Burned}
	for _, m := range stored.Moved {
		a.Moved = append(a.Moved, Move{m.Asset, SubjectOf(m.Key), m.Amount})
	}
	return a
}

// about leaves a commit with only what concerns the asset of f, which may be a family such as "item/*", and reports whether there is any.
func (c *Commit) about(f LogFilter) bool {
	differs := func(name string) bool {
		_, id, _ := strings.Cut(name, "/")
		return name != f.Asset && familyOf(name) != f.Asset && (!f.AnyFamily || id != f.Asset)
	}
	other := func(s history.Supply) bool { return differs(s.Asset) }
	for i := range c.Transactions {
		a := &c.Transactions[i].Assets
		a.Moved = slices.DeleteFunc(a.Moved, func(m Move) bool { return differs(m.Asset) })
		a.Minted, a.Burned = slices.DeleteFunc(a.Minted, other), slices.DeleteFunc(a.Burned, other)
	}
	c.Transactions = slices.DeleteFunc(c.Transactions, func(t Transaction) bool { return t.Assets.IsZero() })
	return len(c.Transactions) > 0
}

// familyOf returns "item/*" for "item/7f3a", and a name without a slash as it is.
func familyOf(asset string) string {
	if family, _, ok := strings.Cut(asset, "/"); ok {
		return family + "/*"
	}
	return asset
}

// Flow is how much of an asset came into the game and left it for one reason.
type Flow struct {
	Start  time.Time `json:"start,omitzero"` // of its period, if the summary has periods
	Asset  string    `json:"asset"`          // "item/*" stands for every asset that starts with "item/"
	Reason string    `json:"reason"`
	Minted *big.Int  `json:"minted"`
	Burned *big.Int  `json:"burned"`
}

const (
	// maxFlows bounds memory when a game builds reasons from data. Later ones are summed as otherFlows.
	maxFlows   = 10_000
	otherFlows = "(other)"
)

// Economy sums the mints and burns of the logged commits that f selects, by asset and reason, and by period unless that
// is zero. Without f.Asset, assets whose names are the same up to the first slash are summed together.
func (a *Admin) Economy(ctx context.Context, f LogFilter, period time.Duration) ([]Flow, error) {
	type group struct {
		start         time.Time
		asset, reason string
	}
	flows := map[group]Flow{}
	flowOf := func(at time.Time, s history.Supply) Flow {
		g := group{asset: s.Asset, reason: s.Reason}
		if f.Asset == "" {
			g.asset = familyOf(s.Asset)
		}
		if period > 0 {
			g.start = at.Truncate(period)
		}
		if _, known := flows[g]; !known && len(flows) >= maxFlows {
			g.asset, g.reason = otherFlows, otherFlows
		}
		if _, known := flows[g]; !known {
			flows[g] = Flow{g.start, g.asset, g.reason, new(big.Int), new(big.Int)}
		}
		return flows[g]
	}
	for c, err := range a.Log(ctx, f) {
		if err != nil {
			return nil, err
		}
		for _, t := range c.Transactions {
			for _, s := range t.Assets.Minted {
				sum := flowOf(c.Time, s).Minted
				sum.Add(sum, big.NewInt(s.Amount))
			}
			for _, s := range t.Assets.Burned {
				sum := flowOf(c.Time, s).Burned
				sum.Add(sum, big.NewInt(s.Amount))
			}
		}
	}
	return slices.SortedFunc(maps.Values(flows), func(x, y Flow) int {
		return cmp.Or(x.Start.Compare(y.Start), cmp.Compare(x.Asset, y.Asset), cmp.Compare(x.Reason, y.Reason))
	}), nil
}

// Refused is how many transactions the guard has refused, as far as the processes that ran them have stored it.
type Refused struct {
	ByPeriod map[time.Time]int64 // by the period's start, in UTC
	ByName   []core.Refusals     // for each operation and server, the most first
	Since    time.Time           // from when it counts, which is later than asked if the deadline ended the reading
}

// Refused sums the refusals in each core.RefusalPeriod that overlaps a span of time. period is a multiple of that.
func (a *Admin) Refused(ctx context.Context, since, until time.Time, period time.Duration, deadline time.Time) (Refused, error) {
	sum := Refused{ByPeriod: map[time.Time]int64{}, Since: since.Truncate(core.RefusalPeriod)}
	byName := map[[2]string]core.Refusals{}
	var previous time.Time
	for r, err := range a.core.StoredRefusals(ctx, until) {
		if err != nil {
			return Refused{}, err
		}
		start := r.Last.Truncate(core.RefusalPeriod)
		if start.Before(sum.Since) {
			break
		} else if start.Before(previous) && time.Now().After(deadline) {
			sum.Since = previous
			break
		}
		previous = start
		sum.ByPeriod[start.Truncate(period).UTC()] += r.Count
		names := [2]string{r.Name, r.Server}
		known := byName[names]
		if r.Count += known.Count; known.Last.After(r.Last) {
			r.Last, r.Detail = known.Last, known.Detail
		}
		byName[names] = r
	}
	sum.ByName = slices.SortedFunc(maps.Values(byName), func(x, y core.Refusals) int {
		return cmp.Or(cmp.Compare(y.Count, x.Count), cmp.Compare(x.Name, y.Name), cmp.Compare(x.Server, y.Server))
	})
	return sum, nil
}
