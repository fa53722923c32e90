package main

import (
	"bufio"
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/sqlite"
)

func restoreCommand(a *app) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Make a SQLite store a copy of a backup",
		Long: `Make the SQLite store at --db a copy of a backup. Stop every server that uses the store first.

The backup is verified before anything changes. A store that is there already, and any -wal file that is left over,
move to a new folder beside it. Nothing is deleted.`,
		Example: "  custody restore backups/game-2026-03-01.db --db game.db",
		Args:    asInUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			if a.onPostgres() {
				return fault.New(fault.Config, "restore copies a SQLite file; on PostgreSQL use its recovery, pg_restore or custody import")
			}
			if _, err := a.database(); err != nil {
				return err
			}
			o := &operation{app: a, ctx: cmd.Context(), in: bufio.NewReader(cmd.InOrStdin()), out: cmd.OutOrStdout(), note: cmd.ErrOrStderr()}
			if _, err := os.Stat(a.db); err == nil && !yes {
				question := fmt.Sprintf("Replace %s, so that every player goes back to the time of %s?", a.db, args[0])
				if err := o.confirm(question, "pass --yes"); err != nil {
					return err
				}
			}
			bar := progress(o.note, "restoring", -1, progressbar.OptionSetSpinnerChangeInterval(100*time.Millisecond))
			replaced, err := sqlite.Restore(o.ctx, args[0], a.db)
			_ = bar.Finish()
			kept := ""
			if replaced != "" {
				kept = fmt.Sprintf(" What was there before is in %s.", replaced)
			}
			if err != nil {
				return fmt.Errorf("%w.%s", err, kept)
			}
			return a.result(o.out, struct {
				Restored string `json:"restored"`
				Replaced string `json:"replaced,omitzero"`
			}{a.db, replaced}, "Restored %s from %s.%s", a.db, args[0], kept)
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "replace a store without asking")
	return cmd
}
