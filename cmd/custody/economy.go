package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/custody/custody/internal/admin"
)

func economyCommand(a *app) *cobra.Command {
	var selected logFlags
	cmd := &cobra.Command{
		Use:   "economy",
		Short: "Sum the sources and sinks, by asset and reason",
		Long: `Sum what the logged commits have minted and burned, by asset and reason. Assets whose names are the same up to
the first slash, such as item/7f3a and item/91c0, are summed as item/*.`,
		Example: "  custody economy --since 24h\n  custody economy --asset gold --json",
		Args:    asInUse,
		RunE: a.operate(toRead, func(o *operation) error {
			flows, err := o.Economy(o.ctx, selected.filter(), 0)
			if err != nil {
				return err
			}
			each := func(yield func(admin.Flow, error) bool) {
				for i := 0; i < len(flows) && yield(flows[i], nil); i++ {
				}
			}
			_, err = printEach(o, each, 0, []any{"ASSET", "REASON", "MINTED", "BURNED"}, func(t table, f admin.Flow) {
				t.row(f.Asset, f.Reason, f.Minted, f.Burned)
			})
			return err
		}),
	}
	selected.add(cmd)
	return cmd
}

func printAssets(t table, a admin.Assets) {
	for _, s := range a.Minted {
		t.row(fmt.Sprintf("        %s: minted %d for %q", s.Asset, s.Amount, s.Reason))
	}
	for _, m := range a.Moved {
		t.row(fmt.Sprintf("        %s: %s %+d", m.Asset, describeSubject(m.Subject), m.Amount))
	}
	for _, s := range a.Burned {
		t.row(fmt.Sprintf("        %s: burned %d for %q", s.Asset, s.Amount, s.Reason))
	}
}
