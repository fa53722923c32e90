package torture

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"
)

// restorePoints are the values of each record at the points that one round left, oldest first.
type restorePoints map[string][]state

func (l *local) restorePoints(ctx context.Context, ids []string, since time.Time) (restorePoints, error) {
	var mu sync.Mutex
	all := restorePoints{}
	return all, each(ids, func(id string) error {
		var states []state
		for p, err := range l.accounts.History(ctx, id) {
			if err != nil {
				return err
			}
			if p.At.Before(since) {
				break
			}
			r, err := l.accounts.At(ctx, id, p.At)
			if err != nil || r.Version != p.Version {
				return violation("version %d of %s is a restore point, and reads as version %d; the error: %v", p.Version, id, r.Version, err)
			}
			states = append(states, r.Value.state())
		}
		slices.Reverse(states)
		mu.Lock()
		defer mu.Unlock()
		all[id] = states
		return nil
	})
}

// checkPoints requires that each record's points are values that it had, in their order, and that a session has one just
// after every transaction that wrote another record too. The value before it may have been only in memory.
func (c *checker) checkPoints() {
	for id, states := range c.last.points {
		ch, last, kept := c.chains[id], 0, map[state]bool{}
		for _, s := range states {
			at, had := ch.at[s]
			if !had || at < last {
				c.report("%s has a restore point with a value, %d, that it did not have then", id, s)
			}
			last, kept[s] = at, true
		}
		for _, w := range ch.changes {
			others := slices.ContainsFunc(w.Touches, func(t touch) bool { return t.ID != id && t.After != 0 && !strings.HasPrefix(t.ID, vaultPrefix) })
			if others && w.Session != 0 && !kept[w.After] {
				c.report("%s lacks a restore point just after %s", id, w.try)
			}
		}
	}
}
