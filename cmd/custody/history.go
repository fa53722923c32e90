package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"
	"github.com/spf13/cobra"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/history"
)

func historyCommand(a *app) *cobra.Command {
	var (
		before timeFlag
		limit  uint
	)
	cmd := a.onRecord(&cobra.Command{
		Use:   "history KIND ID",
		Short: "Show a record's restore points and what changed between them, newest first",
		Long: `Show a record's current state and its restore points, newest first, each with what changed since the one before.
Give a point's time to 'custody get --at' to see the whole record as it was.`,
		Example: "  custody history player alice\n  custody history player alice --before 1d --json | jq .new.gold",
		RunE: a.operate(toRead, func(o *operation) error {
			_, err := printEach(o, o.History(o.ctx, o.args[0], o.args[1], before.Time), limit, nil, printRevision)
			return err
		}),
	})
	cmd.Flags().Var(&before, "before", "only points before this"+timeUsage)
	cmd.Flags().UintVar(&limit, "limit", 20, "the most to show; 0 shows all")
	return cmd
}

func printRevision(t table, r admin.Revision) {
	heading := fmt.Sprintf("%s  version %d", exact(r.Time), r.Version)
	for _, field := range [][2]string{{"  ", r.Name}, {"  on ", r.Server}, {"  in commit ", r.Commit}} {
		if field[1] != "" {
			heading += field[0] + field[1]
		}
	}
	if r.Deleted {
		t.row(heading + "  (deleted)")
		return
	}
	t.row(heading)
	for _, c := range r.Changes {
		for _, line := range describeChange(c) {
			t.row("    " + line)
		}
	}
}

// describeChange returns one line for a short part, and the lines that differ for a long one.
func describeChange(c admin.Change) []string {
	const short = 100
	switch {
	case c.Old == nil:
		return []string{fmt.Sprintf("%s: %s", c.Name, c.New)}
	case c.New == nil:
		return []string{fmt.Sprintf("%s: %s -> (removed)", c.Name, c.Old)}
	case len(c.Old)+len(c.New) <= short:
		return []string{fmt.Sprintf("%s: %s -> %s", c.Name, c.Old, c.New)}
	}
	lines := strings.Split(udiff.Unified("", "", admin.Indent(c.Old)+"\n", admin.Indent(c.New)+"\n"), "\n")
	described := []string{c.Name + ":"}
	for _, line := range lines[min(2, len(lines)-1) : len(lines)-1] { // without the names of the two files
		described = append(described, "  "+line)
	}
	return described
}

func (o *operation) printPast(at time.Time) error {
	r, err := o.At(o.ctx, o.args[0], o.args[1], at)
	if err != nil {
		return err
	}
	if o.json {
		return printJSON(o.out, r)
	}
	if err := say(o.out, "%s %q at version %d and schema %d, as stored at %s", r.Kind, r.ID, r.Version, r.Schema, exact(r.Changed)); err != nil {
		return err
	}
	_, err = fmt.Fprintf(o.out, "\n%s\n", safeLines(admin.Indent(r.Value)))
	return err
}

func retainCommand(a *app) *cobra.Command {
	var (
		keep, interval spanFlag
		on, off, yes   bool
		except         []string
	)
	cmd := &cobra.Command{
		Use:   "retain",
		Short: "Show or change how much history the store keeps",
		Long: `Show or change how much history the store keeps. What no flag names stays as it is.
Running servers follow a change within a minute.`,
		Example: "  custody retain\n  custody retain --for 30d --interval 1h\n  custody retain --except zone,chat\n  custody retain --off",
		Args:    asInUse,
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		given := cmd.Flags().Changed
		changes := on || off || given("for") || given("interval") || given("except")
		return a.operate(core.Config{Existing: true, ReadOnly: !changes}, func(o *operation) error {
			s, err := o.core.History.Settings(o.ctx)
			if err == nil && given("for") && keep > 0 && time.Duration(keep) < s.Keep && !yes {
				err = o.confirm(fmt.Sprintf("Remove all history older than %s, for good?", &keep), "pass --yes")
			}
			if err == nil && changes {
				s, err = o.core.ChangeHistory(o.ctx, func(s *history.Settings) error {
					if s.Off = off || s.Off && !on; given("for") {
						s.Keep = time.Duration(keep)
					}
					if given("interval") {
						s.Interval = time.Duration(interval)
					}
					if given("except") {
						s.Except = except
					}
					return nil
				})
			}
			if err != nil {
				return err
			}
			settings := admin.NewHistorySettings(s)
			return a.result(o.out, settings, "%s", describeRetention(settings))
		})(cmd, args)
	}
	cmd.Flags().Var(&keep, "for", "how far back history reaches, such as 30d")
	cmd.Flags().Var(&interval, "interval", "keep a record's last state in each interval of this length")
	cmd.Flags().StringSliceVar(&except, "except", nil, "the kinds without history; '' stands for none")
	cmd.Flags().BoolVar(&off, "off", false, "keep no history and no log; what there is expires as usual")
	cmd.Flags().BoolVar(&on, "on", false, "keep history again")
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask before shortening it")
	cmd.MarkFlagsMutuallyExclusive("on", "off")
	return cmd
}

func describeRetention(s admin.HistorySettings) string {
	if s.Off {
		return "History is off."
	}
	keep, interval := spanFlag(s.KeepMS)*spanFlag(time.Millisecond), spanFlag(s.IntervalMS)*spanFlag(time.Millisecond)
	text := fmt.Sprintf("History is kept for %s, in intervals of %s", &keep, &interval)
	if len(s.Except) > 0 {
		text += ", except for " + strings.Join(s.Except, ", ")
	}
	return text + "."
}

func describeHistory(s admin.HistoryStatus) string {
	if s.Reaches.IsZero() {
		return describeRetention(s.HistorySettings) + " It is empty."
	}
	return fmt.Sprintf("%s It takes %.1f MB, and reaches back to %s.", describeRetention(s.HistorySettings), float64(s.Bytes)/1e6, clock(s.Reaches))
}
