package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/custody/custody/internal/admin"
)

// released is the JSON of a release.
type released struct {
	WasHeld bool         `json:"was_held"`
	Ending  admin.Ending `json:"ending"`
	Audit   *admin.Entry `json:"audit,omitzero"`
}

func releaseCommand(a *app) *cobra.Command {
	var (
		flags changeFlags
		yes   bool
	)
	cmd := a.onRecord(&cobra.Command{
		Use:   "release KIND ID",
		Short: "Ask the holder of a record to save it and let go",
		Long: `Ask the holder of a record to save it and let go, which ends the player's session.
If the holder has stopped answering, the record is taken over once its lease has expired. That loses what the holder
had not saved, so the command says so, and it goes to the audit log.

--force fences a holder that does not answer: the record is free at once, and no later write of that holder lands.
It first says what will be lost, and it goes to the audit log.`,
		Example: "  custody release player alice\n  custody release player alice --force --reason 'eu-1 hangs'",
		RunE: a.operate(toWrite, func(o *operation) error {
			r, err := o.Get(o.ctx, o.args[0], o.args[1])
			switch {
			case err != nil:
				return err
			case r.Holder == nil:
				return a.result(o.out, released{Ending: admin.WasFree}, "Nobody holds %s %q.", r.Kind, r.ID)
			case flags.force:
				return o.fence(r, flags.By, yes)
			}
			if !a.json {
				_ = say(o.note, "Asking %s to let go.", describeHolder(r.Holder))
			}
			done := released{WasHeld: true}
			err = flags.handOver(o, func(ctx context.Context) (err error) {
				done.Ending, done.Audit, err = o.Release(ctx, r.Kind, r.ID, r.Claim, flags.By)
				return err
			})
			switch {
			case err != nil:
				return err
			case done.Ending == admin.Seized:
				return a.result(o.out, done, "The session of %s %q has ended. %s", r.Kind, r.ID, done.Audit.Loss())
			case done.Ending == admin.Superseded:
				return a.result(o.out, done, "%s", admin.SupersededText)
			}
			return a.result(o.out, done, "Released %s %q.", r.Kind, r.ID)
		}),
	})
	flags.add(cmd, "fence the holder, and lose what it has not saved")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "with --force, do not ask first")
	return cmd
}

func (o *operation) fence(r admin.Record, by admin.By, yes bool) error {
	_ = say(o.note, "%s %q is held by %s.", r.Kind, r.ID, describeHolder(r.Holder))
	_ = say(o.note, "%s", r.Loss())
	if r.Holder.State == admin.Live {
		_ = say(o.note, "The holder is alive, so a release that is not forced may lose nothing.")
	}
	if !yes {
		if err := o.confirm("Fence the holder?", "pass --yes"); err != nil {
			return err
		}
	}
	entry, err := o.Fence(o.ctx, r.Kind, r.ID, r.Claim, by)
	if err != nil {
		return err
	}
	return o.result(o.out, released{true, admin.Seized, &entry}, "Fenced the holder; %s %q is free.", r.Kind, r.ID)
}
