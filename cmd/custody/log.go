package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/custody/custody/internal/admin"
)

// logFlags select logged commits.
type logFlags struct {
	since, until timeFlag
	asset        string
}

func (f *logFlags) add(cmd *cobra.Command) {
	cmd.Flags().Var(&f.since, "since", "only commits from this time on"+timeUsage)
	cmd.Flags().Var(&f.until, "until", "only commits up to this time")
	cmd.Flags().StringVar(&f.asset, "asset", "", "only what concerns the asset with this name")
}

func (f *logFlags) filter() admin.LogFilter {
	return admin.LogFilter{Since: f.since.Time, Until: f.until.Time, Asset: f.asset}
}

func logCommand(a *app) *cobra.Command {
	var (
		selected logFlags
		after    string
		limit    uint
	)
	cmd := &cobra.Command{
		Use:   "log",
		Short: "Show the trades and other logged commits, oldest first",
		Long: `Show the logged commits, oldest first. A commit is logged if it writes more than one record or letter,
or has a once-key, the game's SQL, a mint or burn, or an operator behind it.`,
		Example: "  custody log --since 2h\n  custody log --asset item/7f3a\n  custody log --since 2026-03-01 --until 2026-03-02 --json > commits.jsonl",
		Args:    asInUse,
		RunE: a.operate(toRead, func(o *operation) error {
			filter := selected.filter()
			filter.After = after
			_, err := printEach(o, o.Log(o.ctx, filter), limit, nil, printCommit)
			return err
		}),
	}
	selected.add(cmd)
	cmd.Flags().StringVar(&after, "after", "", "only commits after the one with this ID")
	cmd.Flags().UintVar(&limit, "limit", 0, "the most to show; 0 shows all")
	return cmd
}

func printCommit(t table, c admin.Commit) {
	t.row(exact(c.Time) + "  commit " + c.ID)
	for _, tx := range c.Transactions {
		line := fmt.Sprintf("    %s on %s", tx.Name, tx.Server)
		if tx.Actor != "" {
			line += ", by " + tx.Actor
		}
		if tx.Reason != "" {
			line += fmt.Sprintf(", for %q", tx.Reason)
		}
		if tx.SQL {
			line += ", with the game's SQL"
		}
		t.row(line)
		printAssets(t, tx.Assets)
	}
	for _, m := range c.Members {
		t.row("    " + describeSubject(m.Subject) + ": " + describeWrite(m))
	}
}

func describeSubject(s admin.Subject) string {
	switch {
	case s.Once != "":
		return fmt.Sprintf("once-key %q", s.Once)
	case s.Letter != "":
		return fmt.Sprintf("letter %s in %s of %s %q", s.Letter, s.Mailbox, s.Kind, s.ID)
	}
	return fmt.Sprintf("%s %q", s.Kind, s.ID)
}

func describeWrite(m admin.Member) string {
	switch {
	case m.Before == 0:
		return "created"
	case m.After == 0:
		return "removed"
	}
	return fmt.Sprintf("version %d -> %d", m.Before, m.After)
}
