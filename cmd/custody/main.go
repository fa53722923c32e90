// Command custody serves and operates a store. docs/admin.md is its manual.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/postgres"
	"github.com/custody/custody/sqlite"
)

// app holds the global flags. Each command is made by a function that takes it.
type app struct {
	db      string
	json    bool
	started bool // the command line was understood, so a later error is not one of usage
}

func main() {
	// The first signal ends the command's context. The second ends the process.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	a := &app{}
	if cmd, err := a.root().ExecuteContextC(ctx); err != nil {
		os.Exit(a.report(cmd, err))
	}
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "custody",
		Short: "Serve and operate a store of saved game state",
		Long: `Serve and operate a store of saved game state.

Every flag has a variable: --db is CUSTODY_DB, and --dry-run is CUSTODY_DRY_RUN. The flag wins.

Exit codes: 0 done, 1 failed, 2 bad usage or input, 3 no such record, 4 refused,
5 database unavailable, 6 outcome unknown, 130 interrupted.`,
		Example: `  custody get player alice --db game.db
  CUSTODY_DB=postgres://game@db.example.com/game custody status`,
		SilenceErrors: true,
		SilenceUsage:  true,
		// A command must not set its own PersistentPreRunE, which would replace this one.
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := readVariables(cmd.Flags()); err != nil {
				return err
			}
			if err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()); err != nil {
				return err
			}
			a.started = true
			return nil
		},
	}
	root.PersistentFlags().StringVar(&a.db, "db", "custody.db", "the store: the path of a SQLite file, or a postgres:// URL")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON, for scripts")
	root.Version = buildVersion()
	addGroup(root, "Serve", serveCommand(a), tokenCommand(a))
	addGroup(root, "Look", statusCommand(a), getCommand(a), listCommand(a), findCommand(a), kindsCommand(a), mailCommand(a), historyCommand(a), logCommand(a), economyCommand(a), auditCommand(a))
	addGroup(root, "Change", releaseCommand(a), editCommand(a), deleteCommand(a), undeleteCommand(a), rollbackCommand(a), eraseCommand(a), onceCommand(a))
	addGroup(root, "Maintain", indexCommand(a), exportCommand(a), importCommand(a), backupCommand(a), restoreCommand(a), checkCommand(a), migrateCommand(a), retainCommand(a))
	root.AddCommand(versionCommand(a))
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// asInUse requires the arguments that cmd.Use names. It repeats none of those given, since a stray URL may hold a password.
func asInUse(cmd *cobra.Command, args []string) error {
	names := strings.Fields(cmd.Use)[1:]
	takes := cmp.Or(strings.Join(names, " "), "no argument")
	switch {
	case len(args) < len(names):
		return fmt.Errorf("%s takes %s", cmd.Name(), takes)
	case len(args) > len(names):
		return fmt.Errorf("%s takes %s; anything else needs a flag, as in --db game.db", cmd.Name(), takes)
	}
	return nil
}

// readVariables gives each flag that the command line left out the value of its CUSTODY_* variable.
func readVariables(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		name := "CUSTODY_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if value := os.Getenv(name); value != "" && !f.Changed && err == nil {
			if err = flags.Set(f.Name, value); err != nil {
				err = fmt.Errorf("%s: %w", name, err)
			}
		}
	})
	return err
}

func (a *app) onPostgres() bool {
	return strings.HasPrefix(a.db, "postgres://") || strings.HasPrefix(a.db, "postgresql://")
}

// database returns what --db names, without opening it.
func (a *app) database() (engine.Database, error) {
	switch {
	case a.onPostgres():
		return postgres.URL(a.db), nil
	case strings.Contains(a.db, "://"), strings.Contains(a.db, "host="), strings.Contains(a.db, "dbname="):
		// It may hold a password, so it is neither shown nor made the name of a file.
		return nil, fault.New(fault.Config, "--db takes the path of a SQLite file, or a URL that starts with postgres://")
	}
	return sqlite.File(a.db), nil
}

// open opens the store that --db names. It creates the store unless config.Existing is set.
func (a *app) open(ctx context.Context, config core.Config) (*core.Core, error) {
	db, err := a.database()
	if err != nil {
		return nil, err
	}
	return core.Open(ctx, db, config)
}
