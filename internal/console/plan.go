package console

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/rollback"
)

// planTime is how long a plan may take, which is less than the server and most proxies wait for a page.
const planTime = 50 * time.Second

const undeletePath = "/record/undelete"

// planPage is the form that asks for a rollback, and the plan of that request.
type planPage struct {
	rollback.Request
	ToText, KeepText string // as typed
	Undelete         bool
	Busy             *rollback.Status // the rollback that is under way
	MayGrow          bool             // an earlier plan went out of date, so the page offers to let this one grow
	Plan             *shownPlan
}

// shownPlan is the start of each list of a plan, and what the form needs to carry out just that plan.
type shownPlan struct {
	*rollback.Plan
	Address, JSON          string
	Name                   string // of the rollback, new for each page, so that a form that is sent twice starts one
	Seen                   rollback.Digest
	Online                 int64
	Records, Letters, Once some[planMember]
	Commits                some[rollback.Commit]
	Supply                 some[admin.Move]
	Obstacles              some[rollback.Obstacle]
	Clashes                some[rollback.Clash]
	Diffs                  []diff // of the record that the request names
}

type planMember struct {
	rollback.Member
	Subject admin.Subject
	Moves   some[admin.Move]
}

func movesOf(amounts map[string]int64, n int) some[admin.Move] {
	var moves []admin.Move
	for _, asset := range slices.Sorted(maps.Keys(amounts)) {
		moves = append(moves, admin.Move{Asset: asset, Amount: amounts[asset]})
	}
	return firstOf(moves, n)
}

func planMembers(all []rollback.Member) some[planMember] {
	first := firstOf(all, pageRows)
	members := some[planMember]{More: first.More}
	for _, m := range first.Shown {
		members.Shown = append(members.Shown, planMember{m, admin.SubjectOf(m.Key), movesOf(m.Gains, mostListed)})
	}
	return members
}

// planAddress returns the address of a page about a request. Its time is exact, so that an age does not move on.
func planAddress(page string, r rollback.Request, pairs ...string) string {
	on := map[bool]string{true: "on"}
	return about(page, r.Kind, r.ID, append(pairs, "all", on[r.All], "to", exact(r.To), "keep", strings.Join(r.Keep, ","), "alone", on[r.Alone])...)
}

// readPlanPage reads the request from the query. The page is of use whatever the error.
func (c *console) readPlanPage(v *visit) (p *planPage, err error) {
	p = &planPage{ToText: v.query.Get("to"), KeepText: v.query.Get("keep"), MayGrow: v.query.Has("outdated")}
	p.Kind, p.ID = v.target()
	p.Undelete = v.URL.Path == undeletePath
	p.All, p.Alone, p.By = v.query.Has("all"), v.query.Has("alone"), v.by()
	for name := range strings.SplitSeq(p.KeepText, ",") {
		if name = unescape(strings.TrimSpace(name)); name != "" {
			p.Keep = append(p.Keep, name)
		}
	}
	if p.To, err = v.time("to"); err != nil {
		return p, err
	}
	underWay, err := c.rollbacks.UnderWay(v.Context())
	if len(underWay) > 0 {
		p.Busy = &underWay[0]
	}
	return p, err
}

// plan works out the page's request. An undeletion finds its time anew, so that an old form cannot roll back a living record.
func (c *console) plan(ctx context.Context, page *planPage) (plan *rollback.Plan, err error) {
	ctx, cancel := context.WithTimeout(ctx, planTime)
	defer cancel()
	if page.Undelete {
		if page.To, err = c.rollbacks.BeforeDeletion(ctx, page.Kind, page.ID); fault.CodeOf(err) == fault.Exists {
			return nil, &problem{http.StatusConflict, "The record exists", describeRollback(err).Text}
		} else if err != nil {
			return nil, err
		}
	}
	plan, err = c.rollbacks.Plan(ctx, page.Request, nil)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = &problem{http.StatusServiceUnavailable, "Too large to plan here",
			"The plan was not ready after " + elapsed(planTime) + ", and nothing was changed. Choose a later time, or use custody rollback."}
	}
	return plan, err
}

// showPlan shows the page with a plan, unless that is nil, under the error of what was tried, unless that is nil.
func (c *console) showPlan(v *visit, page *planPage, p *rollback.Plan, failed error) error {
	title := "Roll back " + cmp.Or(page.ID, "the whole store")
	if page.Undelete {
		title = "Undelete " + page.ID
	}
	if p != nil {
		page.ToText = exact(page.To)
		page.Plan = &shownPlan{
			Plan: p, Address: planAddress("/rollback", page.Request), JSON: planAddress("/rollback/json", page.Request),
			Name: strings.ToLower(rand.Text()), Seen: p.Digest(),
			Records: planMembers(p.Records), Letters: planMembers(p.Letters), Once: planMembers(p.Once), Commits: firstOf(p.Commits, pageRows),
			Supply: movesOf(p.Supply, pageRows), Obstacles: firstOf(p.Obstacles, pageRows), Clashes: firstOf(p.Clashes, pageRows),
		}
		if page.Undelete {
			page.Plan.Address, page.MayGrow = about(undeletePath, page.Kind, page.ID), false
		}
		if err := c.detail(v.Context(), page.Plan); err != nil {
			return err
		}
	}
	if failed != nil {
		return v.refuse(describeRollback(failed), "rollback", title, page)
	}
	return v.show("rollback", title, page)
}

// detail adds what the plan's lists do not show.
func (c *console) detail(ctx context.Context, s *shownPlan) error {
	s.Commits.More = int64(s.CommitCount - len(s.Commits.Shown))
	for _, m := range s.Plan.Records {
		if m.Online {
			s.Online++
		}
		if m.Key != record.NewKey(s.Request.Kind, s.Request.ID) {
			continue
		}
		now, then, err := c.rollbacks.Values(ctx, s.Plan, m)
		if err != nil {
			return err
		}
		changes, err := between(now, then)
		if err != nil {
			return err
		}
		if s.Diffs, err = diffs(changes); err != nil {
			return err
		}
	}
	return nil
}

// describeRollback is describe in the words that fit a rollback.
func describeRollback(err error) *problem {
	if errors.Is(err, rollback.ErrChanged) {
		return &problem{http.StatusConflict, "The plan has changed", "Nothing was rolled back. This is the plan as it is now, so read it again."}
	}
	if e, ok := errors.AsType[*fault.Error](err); ok && slices.Contains([]fault.Code{fault.Conflict, fault.Exists, fault.Busy}, e.Code) {
		return &problem{http.StatusConflict, "Nothing was rolled back", sentence(e.Detail)}
	}
	return describe(err)
}

func (c *console) rollbackPage(v *visit) error {
	page, err := c.readPlanPage(v)
	switch {
	case err != nil:
		return c.showPlan(v, page, nil, err)
	case page.ID == "" && !page.All:
		return v.redirect(link("/rollback", "all", "on"))
	case page.To.IsZero() && !page.Undelete || page.Busy != nil:
		return c.showPlan(v, page, nil, nil)
	}
	plan, err := c.plan(v.Context(), page)
	return c.showPlan(v, page, plan, err)
}

func (c *console) planJSON(v *visit) error {
	page, err := c.readPlanPage(v)
	if err != nil {
		return err
	}
	plan, err := c.plan(v.Context(), page)
	if err != nil {
		return err
	}
	data, err := json.Marshal(plan, json.Deterministic(true))
	if err != nil {
		return err
	}
	return v.showJSON(data)
}
