package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/custody/custody/internal/admin"
)

func eraseCommand(a *app) *cobra.Command {
	var (
		f   changeFlags
		yes bool
	)
	cmd := a.onRecord(&cobra.Command{
		Use:   "erase KIND ID",
		Short: "Remove a record for good, with its history and its letters",
		Long: `Remove a record for good: its value, its history, its index entries, the letters to it, and its values in the
audit log. The ID and the version stay. Nothing can undo it. A player who is online is handed off first.

It works on a deleted record too. If it fails, run it again.`,
		Example: "  custody erase player alice --reason 'request 4711'",
		RunE: a.operate(toWrite, func(o *operation) error {
			kind, id := o.args[0], o.args[1]
			if !yes {
				if err := o.confirm(fmt.Sprintf("Erase %s %q, with its history and its letters, for good?", kind, id), "pass --yes"); err != nil {
					return err
				}
			}
			var entry admin.Entry
			err := f.handOver(o, func(ctx context.Context) (err error) {
				entry, err = o.Erase(ctx, kind, id, f.By)
				return err
			})
			if err != nil {
				return err
			}
			return a.result(o.out, entry, "Erased %s %q.", kind, id)
		}),
	})
	f.add(cmd, "")
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask")
	return cmd
}

// exportRecord writes everything that the store holds about one record.
func (o *operation) exportRecord(w io.Writer) (lines int64, err error) {
	err = o.Everything(o.ctx, o.args[0], o.args[1], func(d admin.Datum) error {
		lines++
		return printJSON(w, d)
	})
	return lines, err
}

func onceCommand(a *app) *cobra.Command {
	var (
		start       string
		limit       uint
		prefix, yes bool
	)
	list := &cobra.Command{
		Use:     "list",
		Short:   "List the once-keys that have been used, with their results",
		Example: "  custody once list --prefix alice/",
		Args:    asInUse,
		RunE: a.operate(toRead, func(o *operation) error {
			_, err := printEach(o, o.OnceKeys(o.ctx, start), limit, []any{"KEY", "USED", "RESULT"}, func(t table, k admin.OnceKey) {
				t.row(k.Key, clock(k.Used), string(k.Result))
			})
			return err
		}),
	}
	list.Flags().StringVar(&start, "prefix", "", "only keys that start with this")
	list.Flags().UintVar(&limit, "limit", 0, "the most to show; 0 shows all")
	erase := &cobra.Command{
		Use:     "erase KEY",
		Short:   "Remove a once-key and its result, so that its request can run again",
		Example: "  custody once erase order-4711\n  custody once erase alice/ --as-prefix",
		Args:    asInUse,
		RunE: a.operate(toWrite, func(o *operation) error {
			which := fmt.Sprintf("the once-key %q", o.args[0])
			if prefix {
				which = fmt.Sprintf("every once-key that starts with %q", o.args[0])
			}
			if !yes {
				if err := o.confirm("Erase "+which+"? A request that is sent again will then run again.", "pass --yes"); err != nil {
					return err
				}
			}
			n, err := o.core.EraseOnce(o.ctx, o.args[0], prefix)
			if err != nil {
				return err
			}
			return a.result(o.out, map[string]int{"erased": n}, "Once-keys erased: %d.", n)
		}),
	}
	erase.Flags().BoolVar(&prefix, "as-prefix", false, "erase every key that starts with KEY")
	erase.Flags().BoolVar(&yes, "yes", false, "do not ask")
	cmd := &cobra.Command{Use: "once", Short: "List and erase once-keys"}
	cmd.AddCommand(list, erase)
	return cmd
}
