package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/custody/custody/internal/admin"
)

// released is the JSON of a release.
type released struct {
	WasHeld bool         `json:"was_held"`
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
		Long: `Ask the holder of a record to save it and let go. Nothing is lost, and the player's session ends.

--force fences a holder that does not answer: the record is free at once, and no later write of that holder lands.
It first says what will be lost, and it goes to the audit log.`,
		Example: "  custody release player alice\n  custody release player alice --force --reason 'eu-1 hangs'",
		RunE: a.operate(toWrite, func(o *operation) error {
			r, err := o.Get(o.ctx, o.args[0], o.args[1])
			switch {
			case err != nil:
				return err
			case r.Holder == nil:
				return a.result(o.out, released{}, "Nobody holds %s %q.", r.Kind, r.ID)
			case flags.force:
				return o.fence(r, flags.By, yes)
			}
			if !a.json {
				_ = say(o.note, "Asking %s to let go.", describeHolder(r.Holder))
			}
			var done released
			err = flags.handOver(o, func(ctx context.Context) (err error) {
				done.WasHeld, err = o.Release(ctx, r.Kind, r.ID)
				return err
			})
			if err != nil {
				return err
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
	if !yes {
		if err := o.confirm("Fence the holder?", "pass --yes"); err != nil {
			return err
		}
	}
	entry, err := o.Fence(o.ctx, r.Kind, r.ID, r.Claim, by)
	if err != nil {
		return err
	}
	return o.result(o.out, released{true, &entry}, "Fenced the holder; %s %q is free.", r.Kind, r.ID)
}
