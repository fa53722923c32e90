package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/fault"
)

func mailCommand(a *app) *cobra.Command {
	cmd := a.onRecord(&cobra.Command{
		Use:     "mail KIND ID",
		Short:   "Show the letters that wait for a record, or send one",
		Example: "  custody mail player alice\n  custody mail send player alice gifts '{\"gold\":500}' --reason 'ticket 4711'",
		RunE:    a.operate(toRead, (*operation).listMail),
	})
	cmd.AddCommand(sendCommand(a))
	return cmd
}

func (o *operation) listMail() error {
	n, err := printEach(o, o.Mail(o.ctx, o.args[0], o.args[1]), 0, []any{"MAILBOX", "LETTER", "SENT", "VALUE"}, func(t table, l admin.Letter) {
		if l.Former {
			l.Mailbox += " (to a deleted record)"
		}
		t.row(l.Mailbox, l.ID, clock(l.Sent), string(l.Value))
	})
	if n == 0 && err == nil { // a mistyped ID must not pass for an empty mailbox
		_, err = o.Get(o.ctx, o.args[0], o.args[1])
	}
	return err
}

type sendFlags struct {
	admin.Sending
	file        string
	dryRun, yes bool
}

var errSendUsage = errors.New(`send takes KIND ID MAILBOX LETTER, as in: custody mail send player alice gifts '{"gold":500}'. ` +
	"--all takes the place of ID, and --file that of LETTER")

func sendCommand(a *app) *cobra.Command {
	var f sendFlags
	// "custody mail send alice" asks for the letters of a record whose kind is named send.
	lists := func(args []string) bool { return len(args) == 1 && !f.All && f.file == "" }
	cmd := &cobra.Command{
		Use:   "send KIND ID MAILBOX LETTER",
		Short: "Send a letter to a record, or to every record of a kind",
		Long: `Send a letter, which is JSON, to a record or to every record of a kind. A player who is online stays so, and the
server that holds her is told. The letter must fit the mailbox's declared type, and goes to the audit log.

The command is safe to run again, at any time: the same letter to the same mailbox for the same --reason is sent once.
With --all, a command that was stopped goes on from there, and each record gets the letter once.`,
		Example: `  custody mail send player alice gifts '{"gold":500}' --reason 'ticket 4711'
  custody mail send player --all gifts --file sorry.json --reason 'outage of 1 March'`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if lists(args) {
				err := a.operate(toRead, (*operation).listMail)(cmd, []string{"send", args[0]})
				if fault.CodeOf(err) == fault.NotFound {
					err = fmt.Errorf("%w\nTo send a letter: %v", err, errSendUsage)
				}
				return err
			}
			if err := f.read(cmd.InOrStdin(), args); err != nil {
				return err
			}
			return a.operate(toWrite, f.send)(cmd, args)
		},
	}
	addBy(cmd, &f.By)
	cmd.Flags().BoolVar(&f.All, "all", false, "send it to every record of the kind, in place of an ID")
	cmd.Flags().StringVarP(&f.file, "file", "f", "", "a file with the letter, in place of LETTER; - is standard input")
	cmd.Flags().StringVar(&f.Key, "key", "", "what tells a new letter from a repeat, in place of the letter and the reason")
	cmd.Flags().BoolVar(&f.Force, "force", false, "allow a letter that does not fit, or a mailbox that no server has declared")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "check the letter, but send nothing")
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "with --all, do not ask first")
	return cmd
}

// read completes the Sending from the arguments that the flags leave, and the file.
func (f *sendFlags) read(stdin io.Reader, args []string) (err error) {
	var letter string
	places := []*string{&f.Kind}
	if !f.All {
		places = append(places, &f.ID)
	}
	if places = append(places, &f.Mailbox); f.file == "" {
		places = append(places, &letter)
	}
	if len(args) != len(places) {
		return fault.Wrap(fault.Invalid, errSendUsage, "")
	}
	for i, arg := range args {
		*places[i] = arg
	}
	if f.Value = []byte(letter); f.file != "" {
		f.Value, err = readText(stdin, f.file)
	}
	return err
}

func (f *sendFlags) send(o *operation) error {
	whom := fmt.Sprintf("%s %q", f.Kind, f.ID)
	if f.All {
		whom = "every " + f.Kind
	}
	plan, err := o.PlanSending(o.ctx, f.Sending)
	switch {
	case err != nil:
		return err
	case plan.Misfits != nil && !f.Force:
		return fmt.Errorf("%w, with --force", plan.Refusal())
	case f.dryRun && plan.Earlier != nil:
		return o.reportSent(whom, admin.Sent{Mailing: *plan.Earlier, Repeated: true}, true)
	case f.dryRun:
		return o.result(o.out, changed{}, "The letter to %s would be accepted. Nothing was sent.", whom)
	case f.All && !f.yes && plan.Earlier == nil:
		if err := o.confirm(fmt.Sprintf("Send this letter to %s?", whom), "pass --yes"); err != nil {
			return err
		}
	}
	sent, err := o.Send(o.ctx, f.Sending)
	if err != nil {
		return err
	}
	idle := sent.Repeated && sent.Mailing.Done
	if !sent.Mailing.Done {
		bar := progress(o.note, "letters sent", -1)
		sent.Mailing, err = o.RunMailing(o.ctx, sent.Mailing.ID, func(n int64) { _ = bar.Set64(n) })
		if _ = bar.Finish(); err != nil {
			return fmt.Errorf("%w\nAt least %d letters have been sent. Run the same command again to send the rest", err, sent.Mailing.Sent)
		}
	}
	return o.reportSent(whom, sent, idle)
}

// reportSent words the outcome. idle says that this run has sent nothing.
func (o *operation) reportSent(whom string, sent admin.Sent, idle bool) error {
	m := sent.Mailing
	words := fmt.Sprintf("Sent the letter to %s.", whom)
	switch {
	case !m.Done:
		words = fmt.Sprintf("This letter to %s was begun at %s, and %d have it. Without --dry-run, the others get it.", whom, clock(m.Started), m.Sent)
	case idle:
		words = fmt.Sprintf("This letter was sent to %s already, at %s, and was not sent again. To send another, give another --reason or --key.", whom, clock(m.Started))
	case m.Key != "":
		words = fmt.Sprintf("Sent the letter to %s, %d in all.", whom, m.Sent)
	}
	return o.result(o.out, struct {
		Changed bool `json:"changed"`
		admin.Sent
	}{true, sent}, "%s", words)
}
