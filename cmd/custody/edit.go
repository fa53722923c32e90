package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// changed is the JSON of an edit or a deletion.
type changed struct {
	Changed  bool         `json:"changed"`
	Repeated bool         `json:"repeated,omitzero"` // an earlier run made the change
	Audit    *admin.Entry `json:"audit,omitzero"`
}

type editFlags struct {
	changeFlags
	file, read  string
	set, unset  []string
	dryRun, yes bool
}

const readUsage = `the "read" stamp that custody get showed you`

func editCommand(a *app) *cobra.Command {
	var f editFlags
	cmd := a.onRecord(&cobra.Command{
		Use:   "edit KIND ID",
		Short: "Change a record, also while its player is online",
		Long: `Change a record, also while its player is online: the holder saves and hands over, which ends the player's session.

With no flags, the value opens in $VISUAL or $EDITOR, and you confirm a diff. Scripts use --set or --file.
The edit is refused if a part that it changes is no longer as you read it. Other parts keep what the player has done.
An edit that does not fit the declared type is refused unless forced. Every edit goes to the audit log.`,
		Example: `  custody edit player alice --reason 'ticket 4711'
  custody edit player alice --read STAMP --set gold=500 --set 'title="Sir"'
  custody get player alice --json | jq '.value.gold += 100' | custody edit player alice --file -`,
		RunE: a.operate(toWrite, func(o *operation) (err error) {
			e := admin.Edit{Kind: o.args[0], ID: o.args[1], Read: admin.Stamp(f.read), Force: f.force, By: f.By}
			switch {
			case f.file != "":
				err = readDocument(o.in, f.file, &e)
			case len(f.set)+len(f.unset) == 0 && f.read == "":
				return o.editInEditor(&f, e)
			default:
				e.Parts, err = f.parts()
			}
			if err != nil {
				return err
			}
			plan, err := o.review(e)
			if err != nil {
				return err
			}
			return o.apply(&f, e, plan)
		}),
	})
	f.add(cmd, "allow a value that the game might not load")
	cmd.Flags().StringVarP(&f.file, "file", "f", "", `what custody get --json printed, with its "value" changed; - is standard input`)
	cmd.Flags().StringVar(&f.read, "read", "", readUsage+"; needed by --set and --unset")
	cmd.Flags().StringArrayVar(&f.set, "set", nil, "set a top-level field, as NAME=JSON; may repeat")
	cmd.Flags().StringArrayVar(&f.unset, "unset", nil, "remove a top-level field; may repeat")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "check the edit and show its diff, but disturb nobody")
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask after the editor closes")
	for _, flag := range []string{"read", "set", "unset"} {
		cmd.MarkFlagsMutuallyExclusive("file", flag)
	}
	return cmd
}

func (f *editFlags) parts() (parts []record.Part, err error) {
	if f.read == "" || len(f.set)+len(f.unset) == 0 {
		return nil, fault.New(fault.Invalid, "--set and --unset go together with --read, %s", readUsage)
	}
	for _, assignment := range f.set {
		name, data, ok := strings.Cut(assignment, "=")
		if !ok || !jsontext.Value(data).IsValid() {
			return nil, fault.New(fault.Invalid, `--set %#.80q is not NAME=JSON; a string needs quotes, as in --set 'title="Sir"'`, assignment)
		}
		parts = append(parts, record.Part{Name: name, Data: []byte(data)})
	}
	for _, name := range f.unset {
		parts = append(parts, record.Part{Name: name})
	}
	return parts, nil
}

// review shows what an edit would do, and returns why it would be refused.
func (o *operation) review(e admin.Edit) (admin.Plan, error) {
	plan, err := o.Plan(o.ctx, e)
	if err != nil {
		return plan, err
	}
	if !o.json {
		printDiff(o.note, plan.Changes)
	}
	if !e.Force {
		if err := plan.Refusal(); err != nil {
			return plan, fmt.Errorf("%w, with --force", err)
		}
		return plan, nil
	}
	for _, misfit := range plan.Misfits {
		_ = say(o.note, "Forced: %s.", misfit)
	}
	return plan, nil
}

func printDiff(w io.Writer, changes []admin.Change) {
	text := func(data []byte) string {
		if data == nil {
			return ""
		}
		return safeLines(admin.Indent(data)) + "\n"
	}
	for _, c := range changes {
		fmt.Fprint(w, udiff.Unified(safe(c.Name), safe(c.Name), text(c.Old), text(c.New)))
	}
}

func (o *operation) apply(f *editFlags, e admin.Edit, plan admin.Plan) error {
	if plan.Landed != nil {
		return o.reportChange("Edited", *plan.Landed)
	}
	if len(plan.Changes) == 0 {
		return o.result(o.out, changed{}, "The edit changes nothing.")
	}
	if f.dryRun {
		return o.result(o.out, changed{}, "The edit would be accepted. Nothing was changed.")
	}
	var entry admin.Entry
	err := f.handOver(o, func(ctx context.Context) (err error) {
		entry, err = o.Edit(ctx, e)
		return err
	})
	if err != nil {
		return err
	}
	return o.reportChange("Edited", entry)
}

func (o *operation) reportChange(verb string, e admin.Entry) error {
	words := fmt.Sprintf("%s %s %q.", verb, e.Kind, e.ID)
	if e.Repeated {
		words = fmt.Sprintf("This %s of %s %q was done already, at %s, and was not done again.", e.Action, e.Kind, e.ID, clock(e.Time))
	}
	if e.Takeover {
		words += " " + e.Loss()
	} else if e.Holder != "" && !e.Repeated {
		words += fmt.Sprintf(" Its session on %s has ended.", e.Holder)
	}
	return o.result(o.out, changed{true, e.Repeated, &e}, "%s", words)
}

func deleteCommand(a *app) *cobra.Command {
	var (
		f    changeFlags
		read string
	)
	cmd := a.onRecord(&cobra.Command{
		Use:   "delete KIND ID",
		Short: "Delete a record, also while its player is online",
		Long: `Delete a record, also while its player is online: the holder saves and hands over first.

It shows the record and asks. Scripts pass --read instead. The deletion is refused if any part is no longer as you
read it. History and the audit log keep the last value; to remove that too, use erase.`,
		Example: "  custody delete player alice --reason 'ticket 4711'\n  custody delete player alice --read STAMP",
		RunE: a.operate(toWrite, func(o *operation) error {
			d := admin.Deletion{Kind: o.args[0], ID: o.args[1], Read: admin.Stamp(read), Force: f.force, By: f.By}
			if read == "" {
				r, err := o.Get(o.ctx, d.Kind, d.ID)
				if err != nil {
					return err
				}
				if err := printRecord(o.note, r); err != nil {
					return err
				}
				if err := o.confirm(fmt.Sprintf("Delete %s %q?", d.Kind, d.ID), "pass --read, "+readUsage); err != nil {
					return err
				}
				d.Read = r.Read
			}
			var entry admin.Entry
			err := f.handOver(o, func(ctx context.Context) (err error) {
				entry, err = o.Delete(ctx, d)
				return err
			})
			if fault.CodeOf(err) == fault.HasMail {
				return fmt.Errorf("%w, with --force", err)
			} else if err != nil {
				return err
			}
			return o.reportChange("Deleted", entry)
		}),
	})
	f.add(cmd, "delete although letters wait; they stay in the store")
	cmd.Flags().StringVar(&read, "read", "", readUsage+"; without it, you are shown the record and asked")
	return cmd
}
