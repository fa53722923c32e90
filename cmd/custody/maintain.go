package main

import (
	"errors"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/postgres"
	"github.com/custody/custody/sqlite"
)

func backupCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy a SQLite store while the game runs",
		Long: `Copy a SQLite store, with the game's own tables, while the game runs.
The copy shows one moment, appears only once it is whole, and never replaces a file.`,
		Example: "  custody backup --db game.db backups/game-$(date +%F).db",
		Args:    asInUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			if a.onPostgres() {
				return fault.New(fault.Config, "backup copies a SQLite file; on PostgreSQL use pg_basebackup, pg_dump or custody export")
			}
			if _, err := a.database(); err != nil {
				return err
			}
			bar := progress(cmd.ErrOrStderr(), "copying", -1, progressbar.OptionSetSpinnerChangeInterval(100*time.Millisecond))
			err := sqlite.Backup(cmd.Context(), a.db, args[0])
			if _ = bar.Finish(); err != nil {
				return err
			}
			return a.result(cmd.OutOrStdout(), map[string]string{"backup": args[0]}, "Copied the store to %s.", args[0])
		},
	}
}

func checkCommand(a *app) *cobra.Command {
	const maxFaults = 100
	return &cobra.Command{
		Use:     "check",
		Short:   "Verify the store's tables, records and indexes, while the game runs",
		Long:    "Verify the store's tables, records and indexes, while the game runs, and that each record and letter fits its declared type.\nIt lists up to 100 faults, repairs none, and exits with 1 if it finds any.",
		Example: "  custody check --db backups/game.db",
		Args:    asInUse,
		RunE: a.operate(toRead, func(o *operation) error {
			bar := progress(o.note, "checking", -1)
			faults, err := o.Check(o.ctx, maxFaults, func() { _ = bar.Add(1) })
			if record.IsRollingBack(err) {
				err = fault.New(fault.Held, "the store cannot be checked in full until its rollback has ended; see 'custody rollback --status'")
			}
			if _ = bar.Finish(); err != nil && len(faults) == 0 {
				return err
			}
			if a.json || len(faults) == 0 {
				err = errors.Join(err, a.result(o.out, map[string][]string{"faults": faults}, "The store is sound."))
			} else {
				for _, sentence := range faults {
					_ = say(o.out, "%s", sentence)
				}
			}
			if len(faults) > 0 {
				return errors.Join(errors.New("the store is damaged, or holds what the game cannot load"), err)
			}
			return err
		}),
	}
}

func migrateCommand(a *app) *cobra.Command {
	var distribute bool
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Create the store, or bring its tables up to this build's format",
		Long: `Create the store, or bring its tables up to this build's format. Servers do the same when they start;
this command lets you do it first, or as another database user. Your records' own schemas are the game's to migrate.`,
		Example: "  custody migrate --db game.db\n  custody migrate --distribute --db postgres://game@coordinator.example.com/game",
		Args:    asInUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			if distribute {
				db, err := a.database()
				if err != nil {
					return err
				}
				if err := postgres.Distribute(cmd.Context(), db); err != nil {
					return err
				}
			}
			return a.operate(core.Config{ReadOnly: true}, func(o *operation) error {
				spread := ""
				if o.core.Traits.Sharded() {
					spread = ", distributed over Citus"
				}
				return a.result(o.out, struct {
					Format      int  `json:"format"`
					Distributed bool `json:"distributed"`
				}{engine.Format, o.core.Traits.Sharded()}, "The store is at format %d%s.", engine.Format, spread)
			})(cmd, args)
		},
	}
	cmd.Flags().BoolVar(&distribute, "distribute", false, "spread the store over the workers of a Citus cluster")
	return cmd
}

// version is set by the linker in a release.
var version string

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

func versionCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Show this build's version and stored format",
		Args:  asInUse,
		RunE: func(cmd *cobra.Command, _ []string) error {
			v := struct {
				Version  string `json:"version"`
				Format   int    `json:"format"`
				Go       string `json:"go"`
				Platform string `json:"platform"`
			}{buildVersion(), engine.Format, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			return a.result(cmd.OutOrStdout(), v, "custody %s (format %d, %s, %s)", v.Version, v.Format, v.Go, v.Platform)
		},
	}
}
