package console

import (
	"cmp"
	"strings"
	"time"

	"github.com/custody/custody/internal/admin"
)

// movement is one line of what a transaction did to an asset: a move, a mint or a burn.
type movement struct {
	admin.Move
	Verb, Reason string // of a mint or a burn
}

// movements lists the mints, then who lost what, then who gained what, and then the burns.
func movements(a admin.Assets) (all []movement) {
	for _, s := range a.Minted {
		all = append(all, movement{admin.Move{Asset: s.Asset, Amount: s.Amount}, "minted", s.Reason})
	}
	for _, gained := range []bool{false, true} {
		for _, m := range a.Moved {
			if m.Amount > 0 == gained {
				all = append(all, movement{Move: m})
			}
		}
	}
	for _, s := range a.Burned {
		all = append(all, movement{admin.Move{Asset: s.Asset, Amount: s.Amount}, "burned", s.Reason})
	}
	return all
}

// commit shows a logged commit. Its three lists are paged together.
func (c *console) commit(v *visit) error {
	commit, err := c.admin.Commit(v.Context(), v.query.Get("commit"))
	if err != nil {
		return err
	}
	var moved []movement
	for _, t := range commit.Transactions {
		moved = append(moved, movements(t.Assets)...)
	}
	page := struct {
		admin.Commit
		Back  time.Time
		Moved []movement
		Pager pager
	}{Commit: commit, Back: justBefore(commit.Time)}
	var pagers [3]pager
	page.Moved, pagers[0] = pageOf(v, moved)
	page.Members, pagers[1] = pageOf(v, commit.Members)
	page.Transactions, pagers[2] = pageOf(v, commit.Transactions)
	page.Pager = pager{pagers[0].First, cmp.Or(pagers[0].Next, pagers[1].Next, pagers[2].Next)}
	return v.show("commit", "Commit", page)
}

// passage is a transaction that moved an asset.
type passage struct {
	admin.Transaction
	Commit string
	Time   time.Time
	Moved  some[movement]
}

// asset shows an asset's chain of owners, newest first. No index covers it, so it reads the log for a bounded time.
func (c *console) asset(v *visit) (err error) {
	page := struct {
		admin.Retention
		Name, ID, Until string
		Passages        []passage
		Unread          time.Time
		Patience        time.Duration
		Pager           pager
	}{Name: unescape(strings.TrimSpace(v.query.Get("name"))), Until: v.query.Get("until"), Patience: c.readTime}
	if page.Name == "" {
		return v.redirect("/economy")
	}
	if _, page.ID, _ = strings.Cut(page.Name, "/"); page.ID == "*" {
		page.ID = ""
	}
	if page.Retention, err = c.admin.Retention(v.Context()); err != nil {
		return err
	}
	filter := admin.LogFilter{Asset: page.Name, AnyFamily: true, Descending: true, Bound: &admin.Bound{Deadline: time.Now().Add(c.readTime)}}
	if filter.Until, err = v.until(); err != nil {
		return v.refuse(describe(err), "asset", page.Name, page)
	}
	var next time.Time
	for commit, err := range c.admin.Log(v.Context(), filter) {
		if err != nil {
			return err
		} else if len(page.Passages) >= pageRows && !commit.Time.Equal(last(page.Passages).Time) {
			next = commit.Time
			break
		}
		for i := len(commit.Transactions) - 1; i >= 0; i-- {
			t := commit.Transactions[i]
			moved := firstOf(movements(t.Assets), mostListed)
			t.Assets, t.Members = admin.Assets{}, nil
			page.Passages = append(page.Passages, passage{t, commit.ID, commit.Time, moved})
		}
	}
	if page.Unread = filter.Bound.Unread; next.IsZero() {
		next = page.Unread
	}
	page.Pager = v.pagerUntil(next, !next.IsZero())
	return v.show("asset", page.Name, page)
}
