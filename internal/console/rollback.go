package console

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/rollback"
)

// stallTime is how long a rollback may show no progress before its page says that it may have stopped.
const stallTime = 15 * time.Second

func stalled(s rollback.Status) bool { return time.Since(s.Updated) > stallTime }

func progressAddress(id string) string { return link("/rollback/progress", "rollback", id) }

// runner is a call that runs a rollback to its end.
type runner func(context.Context, rollback.Observer) (rollback.Result, error)

// launch starts run apart from any request, and returns once it has stored that it runs, or has failed to.
// From then on its state is in the store, where every instance sees it. Closing the core abandons the rollback if it is
// still taking records, and otherwise waits for its end, so that a clean stop locks nobody out.
func (c *console) launch(run runner) error {
	begun := make(chan error, 1)
	report := func(err error) {
		select {
		case begun <- err:
		default:
		}
	}
	launched := c.core.Finishing.Go(func() {
		ctx := c.core.Finishing.Context()
		result, err := run(ctx, func(rollback.Progress) { report(nil) })
		report(err)
		logger := c.core.Logger.With(slog.String("rollback", result.ID))
		if leftUnderWay(result, err) && ctx.Err() != nil && result.Phase != rollback.Holding {
			logger.Warn("custody: finishing a rollback before stopping; if this process is killed, resume the rollback")
			if _, err = c.rollbacks.Resume(context.WithoutCancel(ctx), result.ID, nil); fault.CodeOf(err) == fault.NotFound {
				return
			}
		}
		if leftUnderWay(result, err) {
			logger.Error("custody: a rollback has stopped, and holds its records until it is resumed", slog.Any("error", err))
		}
	})
	if !launched {
		return fault.Closed()
	}
	return <-begun
}

// leftUnderWay reports whether a runner has left a rollback with nobody to run it.
func leftUnderWay(result rollback.Result, err error) bool {
	return err != nil && result.ID != "" && result.Phase != rollback.Abandoned && !errors.Is(err, rollback.ErrTakenOver)
}

// rollBack starts the rollback whose plan the form was shown with.
func (c *console) rollBack(v *visit) error {
	page, err := c.readPlanPage(v)
	if err != nil {
		return err
	}
	page.Name, page.Force = v.PostForm.Get("rollback"), v.PostForm.Has("force")
	page.Seen = rollback.Digest{Reach: v.PostForm.Get("reach"), Terms: v.PostForm.Get("terms")}
	if page.Name == "" || page.Seen.Reach == "" || page.Seen.Terms == "" {
		return fault.New(fault.Invalid, "a rollback starts from the page that shows its plan")
	} else if v.PostForm.Has("grow") {
		page.Seen.Reach = ""
	}
	var plan *rollback.Plan
	if _, err = c.rollbacks.Lookup(v.Context(), page.Name); fault.CodeOf(err) == fault.NotFound {
		if plan, err = c.startRollback(v, page); err != nil {
			// The same form may have been sent twice at once, and to another instance.
			if _, unknown := c.rollbacks.Lookup(v.Context(), page.Name); unknown == nil {
				err = nil
			}
		}
	}
	switch {
	case err == nil:
		return v.redirect(progressAddress(page.Name))
	case fault.CodeOf(err) == fault.OutcomeUnknown: // only this same form is safe to send again
		return err
	}
	page.MayGrow = v.PostForm.Has("outdated") || errors.Is(err, rollback.ErrChanged)
	return c.showPlan(v, page, plan, err)
}

// startRollback works the plan out again and launches it. It returns that plan, if it got so far, whatever the error.
func (c *console) startRollback(v *visit, page *planPage) (*rollback.Plan, error) {
	if page.Busy != nil {
		return nil, fault.New(fault.Busy, "a store has one rollback at a time")
	}
	plan, err := c.plan(v.Context(), page)
	if err == nil {
		err = plan.Refusal()
	}
	if err == nil {
		_, err = v.justified()
	}
	if err != nil {
		return plan, err
	}
	return plan, c.launch(func(ctx context.Context, o rollback.Observer) (rollback.Result, error) {
		return c.rollbacks.Run(ctx, plan, o)
	})
}

// progress shows the rollback that the query names, or else the one that is under way.
func (c *console) progress(v *visit) error {
	if v.query.Has("rollback") {
		return c.showProgress(v, nil)
	}
	underWay, err := c.rollbacks.UnderWay(v.Context())
	if err != nil {
		return err
	} else if len(underWay) == 0 {
		return fault.New(fault.NotFound, "no rollback is under way; the audit log has those that are done")
	}
	return v.redirect(progressAddress(underWay[0].ID))
}

// showProgress shows how a rollback stands, under the error of what was tried, unless that is nil.
func (c *console) showProgress(v *visit, failed error) error {
	s, err := c.rollbacks.Lookup(v.Context(), v.query.Get("rollback"))
	if err != nil {
		return err
	}
	page := struct {
		rollback.Status
		Ended, Stalled bool
		Again          string // the address of its plan as it is now
	}{s, s.Phase == rollback.Finished || s.Phase == rollback.Abandoned, stalled(s), planAddress("/rollback", s.Request)}
	if s.Outdated {
		page.Again = planAddress("/rollback", s.Request, "outdated", "on")
	}
	var p *problem
	if failed != nil {
		if p = describe(failed); errors.Is(failed, fault.Conflict) {
			p.Title = "It is too late to abandon it"
		}
	}
	return v.refuse(p, "progress", "Rollback", page)
}

func (c *console) resume(v *visit) error  { return c.takeUp(v, c.rollbacks.Resume) }
func (c *console) abandon(v *visit) error { return c.takeUp(v, c.rollbacks.Abandon) }

// takeUp makes this instance run a rollback that is under way. One that has ended only shows how it did.
func (c *console) takeUp(v *visit, end func(context.Context, string, rollback.Observer) (rollback.Result, error)) error {
	id := v.query.Get("rollback")
	err := c.launch(func(ctx context.Context, o rollback.Observer) (rollback.Result, error) { return end(ctx, id, o) })
	if err != nil && fault.CodeOf(err) != fault.NotFound {
		return c.showProgress(v, err)
	}
	return v.redirect(progressAddress(id))
}
