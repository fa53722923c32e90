package console

import (
	"context"
	"html/template"
	"slices"
	"time"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/fault"
)

const (
	timelineRows = 20
	// mostListed is how many parties or amounts one row of a list shows.
	mostListed = 8
	// briefChange is the most bytes in a part's two values that are shown on one line, and not as a diff.
	briefChange = 60
)

// some is the start of a list, and how many are left out.
type some[T any] struct {
	Shown []T
	More  int64
}

func firstOf[T any](all []T, n int) some[T] {
	n = min(n, len(all))
	return some[T]{slices.Clone(all[:n]), int64(len(all) - n)}
}

// moment is a restore point as a page shows it.
type moment struct {
	admin.Point
	Kind, ID             string
	Current, Oldest, Gap bool
	Back                 time.Time // to which a rollback goes to reach it; zero if none can
	Briefs               []brief
	Diffs                []diff
	Deal                 *deal // nil unless the log has the commit that stored it
}

// brief is a change that fits on a line.
type brief struct {
	Part     string
	Old, New template.HTML
}

// deal is a commit as one of its members took part in it.
type deal struct {
	By      admin.By
	Parties some[admin.Subject]
	Moves   some[admin.Move]
}

func newDeal(c admin.Commit, self admin.Subject) *deal {
	var (
		d       deal
		parties []admin.Subject
		moves   []admin.Move
	)
	for _, t := range c.Transactions {
		if t.Members == nil {
			for _, m := range c.Members {
				t.Members = append(t.Members, m.Subject)
			}
		}
		if slices.Contains(t.Members, self) { // the others only shared the commit
			d.By = admin.By{Actor: t.Actor, Reason: t.Reason}
			parties, moves = append(parties, t.Members...), append(moves, t.Assets.Moved...)
		}
	}
	listed := map[admin.Subject]bool{self: true}
	parties = slices.DeleteFunc(parties, func(s admin.Subject) (repeats bool) {
		repeats, listed[s] = listed[s], true
		return repeats
	})
	moves = slices.DeleteFunc(moves, func(m admin.Move) bool { return m.Subject != self })
	d.Parties, d.Moves = firstOf(parties, mostListed), firstOf(moves, mostListed)
	return &d
}

// newMoment describes a revision, as one of several on a page.
func (c *console) newMoment(ctx context.Context, self admin.Subject, r admin.Revision, horizon time.Time, onPage int) (m moment, err error) {
	m = moment{Point: r.Point, Kind: self.Kind, ID: self.ID, Current: r.Ended.IsZero(), Oldest: r.Oldest, Gap: r.Gap}
	switch {
	case m.Current:
	case r.Time.After(horizon):
		m.Back = r.Time
	case r.Ended.After(horizon):
		m.Back = justBefore(r.Ended)
	}
	var long []admin.Change
	for _, change := range r.Changes {
		if len(change.Old)+len(change.New) > briefChange {
			long = append(long, change)
		} else {
			m.Briefs = append(m.Briefs, brief{change.Name, highlight(plain(string(change.Old))), highlight(plain(string(change.New)))})
		}
	}
	if m.Diffs, err = sharedDiffs(long, onPage); err != nil || r.Commit == "" {
		return m, err
	}
	commit, err := c.admin.Commit(ctx, r.Commit)
	if err == nil {
		m.Deal = newDeal(commit, self)
	} else if fault.CodeOf(err) != fault.NotFound { // a commit expires before the state that it left
		return m, err
	}
	return m, nil
}

// past is what the pages of a record's history have in common.
type past struct {
	admin.Found
	admin.Retention
	Kept bool // the store keeps history of its kind
}

func (c *console) past(v *visit) (p past, err error) {
	kind, id := v.target()
	if p.Found, err = c.admin.Look(v.Context(), kind, id); err != nil {
		return p, err
	}
	p.Retention, err = c.admin.Retention(v.Context())
	p.Kept = !p.Off && !slices.Contains(p.Except, kind)
	return p, err
}

func (p past) subject() admin.Subject { return admin.Subject{Kind: p.Kind, ID: p.ID} }

func (c *console) timeline(v *visit) (err error) {
	page := struct {
		past
		Until   string
		Moments []moment
		Pager   pager
	}{Until: v.query.Get("until")}
	if page.past, err = c.past(v); err != nil {
		return err
	}
	before, err := v.until()
	if err != nil {
		return v.refuse(describe(err), "timeline", "Timeline of "+page.ID, page)
	} else if !before.IsZero() {
		before = before.Add(time.Microsecond)
	}
	for r, err := range c.admin.History(v.Context(), page.Kind, page.ID, before) {
		if err != nil {
			return err
		}
		m, err := c.newMoment(v.Context(), page.subject(), r, page.Horizon, timelineRows)
		if err != nil {
			return err
		}
		if page.Moments = append(page.Moments, m); len(page.Moments) == timelineRows {
			break
		}
	}
	end := last(page.Moments)
	page.Pager = v.pagerUntil(justBefore(end.Time), page.Moments != nil && !end.Oldest)
	return v.show("timeline", "Timeline of "+page.ID, page)
}

// revision returns the restore point that was stored at the query's time.
func (c *console) revision(v *visit) (admin.Revision, error) {
	at, err := v.time("at")
	if err != nil {
		return admin.Revision{}, err
	}
	kind, id := v.target()
	for r, err := range c.admin.History(v.Context(), kind, id, at.Add(time.Microsecond)) {
		if err != nil || r.Time.Equal(at) {
			return r, err
		}
		break
	}
	return admin.Revision{}, fault.New(fault.NotFound, "the record's history has no state of that time; it was not kept, has expired or was erased")
}

func (c *console) point(v *visit) (err error) {
	var page struct {
		past
		Moment moment
		Value  preview
	}
	if page.past, err = c.past(v); err != nil {
		return err
	}
	r, err := c.revision(v)
	if err != nil {
		return err
	}
	if page.Moment, err = c.newMoment(v.Context(), page.subject(), r, page.Horizon, 1); err != nil {
		return err
	}
	page.Value = newPreview(admin.Join(r.Parts))
	return v.show("point", "A restore point of "+page.ID, page)
}

func (c *console) pointJSON(v *visit) error {
	r, err := c.revision(v)
	if err != nil {
		return err
	}
	return v.showJSON(admin.Join(r.Parts))
}
