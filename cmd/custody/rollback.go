package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/rollback"
)

// rollbackFlags are those of rollback and undelete.
type rollbackFlags struct {
	rollback.Request
	dryRun, yes bool
	limit       uint
}

func (f *rollbackFlags) add(cmd *cobra.Command) {
	addBy(cmd, &f.By)
	cmd.Flags().BoolVar(&f.Alone, "alone", false, "restore only this record, which duplicates what it has traded")
	cmd.Flags().BoolVar(&f.Force, "force", false, "go ahead although something cannot be undone")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "show the plan and change nothing")
	cmd.Flags().BoolVar(&f.yes, "yes", false, "do not ask")
	cmd.Flags().UintVar(&f.limit, "limit", 20, "the most lines to show in each part of the plan; 0 shows all")
}

// operate returns a RunE that opens the store, only to read if this is a dry run.
func (f *rollbackFlags) operate(a *app, fn func(*operation) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if f.dryRun {
			return a.operate(toRead, fn)(cmd, args)
		}
		return a.operate(toWrite, fn)(cmd, args)
	}
}

func rollbackCommand(a *app) *cobra.Command {
	var (
		f                       rollbackFlags
		to                      timeFlag
		status, resume, abandon bool
	)
	cmd := a.onRecord(&cobra.Command{
		Use:   "rollback {KIND ID | --all} --to TIME",
		Short: "Take a record back in time, with everyone it has traded with",
		Long: `Take a record back to a time, and undo each logged commit that has written it since. The other members of those
commits go back too, and so on, so that nothing is duplicated or lost. Everyone else plays on.

It shows its plan and asks first. Players in the plan are handed off, and cannot log in until it ends.
If it is killed, run it with --resume or --abandon.`,
		Example: `  custody rollback player mallory --to 2h --dry-run
  custody rollback --all --to '2026-03-01 18:30' --keep XP --reason 'gold exploit'
  custody rollback --resume`,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case status:
				return a.operate(toRead, (*operation).showRollbacks)(cmd, args)
			case resume || abandon:
				return a.operate(toWrite, func(o *operation) error { return o.endRollback(abandon) })(cmd, args)
			}
			if f.To = to.Time; !f.All {
				f.Kind, f.ID = args[0], args[1]
			}
			return f.operate(a, f.run)(cmd, args)
		},
	})
	// Flags can come from variables, which are read after the arguments are checked.
	ofRecord := cmd.Args
	cmd.Args = orNone(ofRecord)
	cmd.PreRunE = func(_ *cobra.Command, args []string) error {
		switch whole := f.All || status || resume || abandon; {
		case whole && len(args) > 0:
			return fault.New(fault.Invalid, "--all, --status, --resume and --abandon take no kind or ID")
		case !whole && len(args) == 0:
			return fault.New(fault.Invalid, "name a record, as in: custody rollback player alice --to 2h; or pass --all")
		}
		return nil
	}
	f.add(cmd)
	cmd.Flags().Var(&to, "to", "the time to go back to"+timeUsage)
	cmd.Flags().BoolVar(&f.All, "all", false, "take back every record of the store")
	cmd.Flags().StringSliceVar(&f.Keep, "keep", nil, "leave this top-level `FIELD` as it is; may be repeated")
	cmd.Flags().BoolVar(&status, "status", false, "show the rollback that is under way")
	cmd.Flags().BoolVar(&resume, "resume", false, "finish the rollback that is under way")
	cmd.Flags().BoolVar(&abandon, "abandon", false, "give up the rollback that is under way, if it has changed nothing yet")
	cmd.MarkFlagsOneRequired("to", "status", "resume", "abandon")
	cmd.MarkFlagsMutuallyExclusive("to", "status", "resume", "abandon")
	cmd.MarkFlagsMutuallyExclusive("dry-run", "resume", "abandon")
	cmd.MarkFlagsMutuallyExclusive("all", "alone")
	return cmd
}

func undeleteCommand(a *app) *cobra.Command {
	var f rollbackFlags
	cmd := a.onRecord(&cobra.Command{
		Use:     "undelete KIND ID",
		Short:   "Bring a deleted record back",
		Long:    "Bring a deleted record back, by a rollback to just before its deletion.",
		Example: "  custody undelete player alice --reason 'ticket 4711'",
		RunE: f.operate(a, func(o *operation) (err error) {
			f.Kind, f.ID = o.args[0], o.args[1]
			if f.To, err = rollback.New(o.core).BeforeDeletion(o.ctx, f.Kind, f.ID); err != nil {
				return err
			}
			return f.run(o)
		}),
	})
	f.add(cmd)
	return cmd
}

// run shows the plan, asks, and carries it out.
func (f *rollbackFlags) run(o *operation) error {
	rollbacks, bars := rollback.New(o.core), &phaseBars{w: o.note}
	if !f.dryRun {
		if all, err := rollbacks.UnderWay(o.ctx); err != nil {
			return err
		} else if len(all) > 0 {
			return unfinished(fault.New(fault.Conflict, "a store has one rollback at a time"), all[0])
		}
	}
	plan, err := rollbacks.Plan(o.ctx, f.Request, bars.show)
	if bars.finish(); err != nil {
		return err
	}
	switch {
	case o.json && f.dryRun:
		return printJSON(o.out, plan)
	case !o.json:
		printPlan(o.out, plan, f.limit)
	case !f.yes:
		printPlan(o.note, plan, f.limit)
	}
	if f.dryRun {
		return nil
	} else if err := plan.Refusal(); err != nil {
		return withRemedy(err, plan)
	} else if plan.Size() == 0 {
		return o.result(o.out, rollback.Result{Status: rollback.Status{Request: f.Request}, Plan: plan}, "Nothing was changed.")
	}
	if !f.yes {
		if err := o.confirm("Roll back?", "pass --yes"); err != nil {
			return err
		}
	}
	result, err := rollbacks.Run(o.ctx, plan, bars.show)
	bars.finish()
	return o.reportRollback(result, err)
}

func withRemedy(err error, p *rollback.Plan) error {
	switch {
	case len(p.Clashes) == 0:
		return fmt.Errorf("%w\nPass --force to roll back the rest", err)
	case slices.ContainsFunc(p.Records, func(m rollback.Member) bool { return m.Key == p.Clashes[0].Key && m.Effect == rollback.Returns }):
		return fmt.Errorf("%w\nUse 'custody edit' on the other record", err)
	}
	return fmt.Errorf("%w\nUse 'custody edit' on the other record, or pass --keep", err)
}

// endRollback resumes or abandons the rollback that is under way.
func (o *operation) endRollback(abandon bool) error {
	rollbacks, bars := rollback.New(o.core), &phaseBars{w: o.note}
	all, err := rollbacks.UnderWay(o.ctx)
	if err != nil || len(all) == 0 {
		return cmp.Or[error](err, fault.New(fault.NotFound, "no rollback is under way"))
	}
	end := rollbacks.Resume
	if abandon {
		end = rollbacks.Abandon
	}
	result, err := end(o.ctx, all[0].ID, bars.show)
	bars.finish()
	return o.reportRollback(result, err)
}

func (o *operation) reportRollback(r rollback.Result, err error) error {
	switch {
	case err != nil && r.ID == "":
		return err
	case err != nil && r.Phase == rollback.Abandoned:
		return fmt.Errorf("%w\nThe rollback was abandoned, and changed nothing", err)
	case err != nil:
		return unfinished(err, r.Status)
	case r.Phase == rollback.Abandoned:
		return o.result(o.out, r, "Abandoned the rollback, which had changed nothing.")
	case r.Commit == "":
		return o.result(o.out, r, "Nothing was changed.")
	case r.Plan == nil:
		return o.result(o.out, r, "Rolled back, as commit %s.", r.Commit)
	}
	return o.result(o.out, r, "Rolled back %s, as commit %s.", planSize(r.Plan), r.Commit)
}

func unfinished(err error, s rollback.Status) error {
	return fmt.Errorf("%w\n%s", err, describeRollback(s))
}

func describeRollback(s rollback.Status) string {
	remedy := "'custody rollback --resume'"
	if s.Phase == rollback.Holding {
		remedy += " or 'custody rollback --abandon'"
	}
	if s.Started.IsZero() {
		return "An abandoned rollback still holds some records. Run " + remedy
	}
	return fmt.Sprintf("A rollback by %s is under way: %s, %d of %d, last at %s in %s. If that process has stopped, run %s",
		s.Request.Actor, s.Phase, s.Done, s.Total, s.Updated.Local().Format(time.DateTime), s.Server, remedy)
}

func (o *operation) showRollbacks() error {
	all, err := rollback.New(o.core).UnderWay(o.ctx)
	for _, s := range all {
		err = o.result(o.out, s, "%s.", describeRollback(s))
	}
	if err == nil && len(all) == 0 && !o.json {
		return say(o.out, "No rollback is under way.")
	}
	return err
}

// phaseBars shows a progress bar for each phase in turn.
type phaseBars struct {
	w     io.Writer
	phase rollback.Phase
	bar   *progressbar.ProgressBar
}

func (b *phaseBars) show(p rollback.Progress) {
	total := cmp.Or(int64(p.Total), -1)
	if b.bar == nil || p.Phase != b.phase {
		b.finish()
		b.phase, b.bar = p.Phase, progress(b.w, string(p.Phase), total)
	} else if total > 0 && total != b.bar.GetMax64() {
		b.bar.ChangeMax64(total)
	}
	_ = b.bar.Set(p.Done)
}

func (b *phaseBars) finish() {
	if b.bar != nil {
		_ = b.bar.Finish()
		b.bar = nil
	}
}
