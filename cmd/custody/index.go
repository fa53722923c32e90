package main

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/index"
	"github.com/custody/custody/internal/search"
)

func indexCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "index",
		Short: "Create, list and drop indexes, and find values that records share",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(indexCreateCommand(a), indexListCommand(a), indexDropCommand(a), indexDuplicatesCommand(a))
	return cmd
}

func indexCreateCommand(a *app) *cobra.Command {
	var (
		d     index.Definition
		types []string
	)
	cmd := &cobra.Command{
		Use:   "create KIND NAME PATH...",
		Short: "Declare an index and build it, while the game runs",
		Long: `Declare an index and build it, while the game runs. Every writer maintains it from then on.
If the build is interrupted, run the command again to resume it. Put each path in single quotes.`,
		Example: "  custody index create player name '$.Name' --unique --fold\n  custody index create player items '$..ID'",
		Args:    cobra.MinimumNArgs(3),
		RunE: a.operate(toWrite, func(o *operation) error {
			d.Kind, d.Name, d.Paths = o.args[0], o.args[1], o.args[2:]
			for _, t := range types {
				d.Types = append(d.Types, index.Type(t))
			}
			bar := progress(o.note, "building", -1)
			built, err := o.CreateIndex(o.ctx, d, func(records int64) { _ = bar.Set64(records) })
			if _ = bar.Finish(); err != nil {
				return err
			}
			return a.result(o.out, built, "The index %q of %q is built.", d.Name, d.Kind)
		}),
	}
	cmd.Flags().BoolVar(&d.Unique, "unique", false, "refuse a record that has another's key")
	cmd.Flags().BoolVar(&d.Fold, "fold", false, "compare text without case or Unicode form")
	cmd.Flags().StringSliceVar(&types, "types", nil, "of each path: number, text, time, bool or any (default: as the kind declares)")
	return cmd
}

func indexListCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:               "list [KIND]",
		Short:             "List indexes, how far their builds are, and the servers that use them",
		Example:           "  custody index list player",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.complete,
		RunE: a.operate(toRead, func(o *operation) error {
			heading := []any{"KIND", "NAME", "KEY", "STATE", "LIVE SERVERS"}
			_, err := printEach(o, o.Indexes(o.ctx, strings.Join(o.args, "")), 0, heading, func(t table, ix admin.Index) {
				if ix.Passed > 0 {
					ix.State += fmt.Sprintf(" (%d records)", ix.Passed)
				}
				t.row(ix.Kind, ix.Name, ix.Summary(), ix.State, strings.Join(ix.Servers, ", "))
			})
			return err
		}),
	}
}

func indexDropCommand(a *app) *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:     "drop KIND NAME",
		Short:   "Remove an index and its entries",
		Long:    "Remove an index and its entries. It is refused while a live server has declared the index.",
		Example: "  custody index drop player items",
		Args:    asInUse,
		RunE: a.operate(toWrite, func(o *operation) error {
			err := search.New(o.core).Drop(o.ctx, o.args[0], o.args[1], force)
			if fault.CodeOf(err) == fault.Held {
				return fmt.Errorf("%w\nDeploy without it first, or pass --force", err)
			} else if err != nil {
				return err
			}
			return a.result(o.out, map[string]string{"dropped": o.args[1]}, "Dropped the index %q of %q.", o.args[1], o.args[0])
		}),
	}
	cmd.Flags().BoolVar(&force, "force", false, "drop it although live servers use it; their queries then fail")
	return cmd
}

func indexDuplicatesCommand(a *app) *cobra.Command {
	var limit uint
	cmd := &cobra.Command{
		Use:     "duplicates KIND NAME",
		Short:   "List the keys that several records share, such as duplicated item IDs",
		Example: "  custody index create player items '$.Bag[*].ID'\n  custody index duplicates player items",
		Args:    asInUse,
		RunE: a.operate(toRead, func(o *operation) error {
			x, err := search.New(o.core).Open(o.ctx, o.args[0], o.args[1])
			if err != nil {
				return err
			}
			_, err = printEach(o, x.Duplicates(o.ctx), limit, []any{"KEY", "RECORDS"}, func(t table, d search.Duplicate) {
				t.row(index.Describe(d.Value), fmt.Sprintf("%q", d.IDs))
			})
			return err
		}),
	}
	cmd.Flags().UintVar(&limit, "limit", 0, "the most keys to show; 0 shows all")
	return cmd
}

func findCommand(a *app) *cobra.Command {
	var (
		q             index.Query
		from, to      string
		limit         uint
		values, count bool
	)
	cmd := &cobra.Command{
		Use:   "find KIND INDEX [VALUE...]",
		Short: "Find records through an index",
		Long: `Find records through an index. The values must equal its leading paths; --from and --to bound the next.
Write text as it is, and a time in RFC 3339. Put -- before a negative value.`,
		Example: "  custody find player name Ada --values\n  custody find player score --descending --limit 10\n  custody find lot price sword --to 500",
		Args:    cobra.MinimumNArgs(2),
		RunE: a.operate(toRead, func(o *operation) error {
			x, err := search.New(o.core).Open(o.ctx, o.args[0], o.args[1])
			if err != nil {
				return err
			}
			for i, text := range o.args[2:] {
				q.Equal = append(q.Equal, typed(x.Types, i, text))
			}
			if from != "" {
				q.From = typed(x.Types, len(q.Equal), from)
			}
			if to != "" {
				q.To = typed(x.Types, len(q.Equal), to)
			}
			if count {
				n, err := x.Count(o.ctx, q)
				if err != nil {
					return err
				}
				return a.result(o.out, map[string]int64{"count": n}, "%d", n)
			}
			heading := []any{"ID", "KEY"}
			if values {
				heading = append(heading, "VALUE")
			}
			_, err = printEach(o, admin.Find(o.ctx, x, q, values), limit, heading, func(t table, m admin.Match) {
				t.row([]any{m.ID, strings.Trim(fmt.Sprint(m.Key), "[]"), string(m.Value)}[:len(heading)]...)
			})
			return err
		}),
	}
	cmd.Flags().StringVar(&from, "from", "", "the least value of the next path")
	cmd.Flags().StringVar(&to, "to", "", "the greatest value of the next path")
	cmd.Flags().BoolVar(&q.Descending, "descending", false, "show the greatest keys first")
	cmd.Flags().StringVar(&q.After, "after", "", "start after the match with this cursor, which --json shows")
	cmd.Flags().UintVar(&limit, "limit", 100, "the most to show; 0 shows all")
	cmd.Flags().BoolVar(&values, "values", false, "show each record's value too")
	cmd.Flags().BoolVar(&count, "count", false, "show only how many match")
	return cmd
}

// typed reads an argument as a value of a path: as JSON if it is that and the path is not text, and otherwise as text.
func typed(types []index.Type, path int, text string) jsontext.Value {
	if v := jsontext.Value(text); path < len(types) && types[path] != index.Text && v.IsValid() {
		return v
	}
	return index.Value{Type: index.Text, Text: text}.JSON()
}
