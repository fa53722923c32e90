package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/dump"
	"github.com/custody/custody/internal/fault"
)

// counted is the JSON of a command that only counts lines.
type counted struct {
	Lines int64 `json:"lines"`
}

func exportCommand(a *app) *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:   "export [KIND ID]",
		Short: "Write one moment of the store as JSON Lines, while the game runs",
		Long: `Write one moment of the store to standard output as JSON Lines, while the game runs.

It has the records, tombstones, letters, once-keys, declared types and the audit log. It has no history, no access tokens,
no holders, and none of the game's own SQL tables.

With a kind and an ID, it writes everything that is held on that record: its value, its restore points, its letters and
its audit entries. That is for reading, as in the answer to a player's request, and cannot be imported.`,
		Example: "  custody export | gzip > game.jsonl.gz\n  custody export --db game.db | custody import - --db postgres://game@db.example.com/game",
		RunE: a.operate(toRead, func(o *operation) error {
			if output == "" && len(o.args) == 0 && isTerminal(o.out) {
				_, err := dump.Export(o.ctx, o.core, safeWriter{o.out}, func() {})
				return err
			}
			if output == "" {
				_, err := o.export(o.out)
				return err
			}
			f, err := os.OpenFile(output, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
			if errors.Is(err, fs.ErrExist) {
				return fault.New(fault.Exists, "%s is in the way; an export never replaces a file", output)
			} else if err != nil {
				return fault.Wrap(fault.Invalid, err, "")
			}
			lines, err := o.export(f)
			if err = cmp.Or(err, f.Sync(), f.Close()); err != nil {
				return err
			}
			return a.result(o.out, counted{lines}, "Exported %d lines of data to %s.", lines, output)
		}),
	}
	cmd.Args = orNone(a.onRecord(cmd).Args)
	cmd.Flags().StringVarP(&output, "output", "o", "", "write to this new file instead")
	return cmd
}

func (o *operation) export(w io.Writer) (int64, error) {
	if len(o.args) == 2 {
		return o.exportRecord(w)
	}
	bar := progress(o.note, "exporting", -1)
	defer bar.Finish() //nolint:errcheck // a bar is only for show
	buffered := bufio.NewWriterSize(w, 64<<10)
	lines, err := dump.Export(o.ctx, o.core, buffered, func() { _ = bar.Add(1) })
	return lines, cmp.Or(err, buffered.Flush())
}

// safeWriter passes on whole lines through safeLines.
type safeWriter struct{ io.Writer }

func (w safeWriter) Write(lines []byte) (int, error) {
	_, err := io.WriteString(w.Writer, safeLines(string(lines)))
	return len(lines), err
}

func importCommand(a *app) *cobra.Command {
	var (
		dryRun  bool
		options dump.Options
		schema  uint16
	)
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Add an export, or records from another system, to the store",
		Long: `Add JSON Lines to the store, creating it if need be. - is standard input. A record is one line:

  {"kind": "player", "id": "alice", "value": {"gold": 100}}

A line without "schema" is taken to be at the kind's current schema number, and every value must fit its declared type.
The whole input is checked before anything is written. What the store has already is skipped, never overwritten,
so an import can be run again. The exit code is 4 if a skipped line differs from what the store has.`,
		Example: "  custody import players.jsonl\n  gunzip < game.jsonl.gz | custody import -",
		Args:    asInUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			staged, err := stage(cmd, args[0])
			if err != nil {
				return err
			}
			defer staged.Close()
			for _, kind := range slices.Sorted(maps.Keys(staged.Kinds)) {
				if !a.json {
					_ = say(cmd.ErrOrStderr(), "Records of kind %q in the input: %d", kind, staged.Kinds[kind])
				}
			}
			if cmd.Flags().Changed("schema") {
				options.Schema = new(int32(schema))
			}
			if !dryRun {
				return a.operate(core.Config{}, func(o *operation) error { return o.importStaged(staged, options) })(cmd, args)
			}
			verdict := "are valid, and fit what the store has declared"
			err = a.operate(toRead, func(o *operation) error { return staged.Fit(o.ctx, o.core, options) })(cmd, args)
			if fault.CodeOf(err) == fault.Config {
				verdict = "are valid; no store could be opened, so their types were not checked"
			} else if err != nil {
				return err
			}
			return a.result(cmd.OutOrStdout(), counted{staged.Lines}, "All %d lines of data %s. Nothing was written.", staged.Lines, verdict)
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "check the input, and write nothing")
	cmd.Flags().Uint16Var(&schema, "schema", 0, `the schema number of the lines that have no "schema" (default: the kind's current one)`)
	cmd.Flags().BoolVar(&options.Force, "force", false, "import values that the game might not load")
	return cmd
}

func stage(cmd *cobra.Command, path string) (*dump.Staged, error) {
	f, err := openInput(cmd.InOrStdin(), path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	size := int64(-1)
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		size = info.Size()
	}
	bar := progress(cmd.ErrOrStderr(), "checking", size, progressbar.OptionShowBytes(true))
	defer bar.Finish() //nolint:errcheck // a bar is only for show

	// Through a pipe of its own, an interruption ends a read that waits for a silent input.
	r, w := io.Pipe()
	defer r.Close()
	defer context.AfterFunc(cmd.Context(), func() { w.CloseWithError(cmd.Context().Err()) })()
	go func() {
		_, err := io.Copy(w, f)
		w.CloseWithError(err)
	}()
	return dump.Stage(cmd.Context(), new(progressbar.NewReader(r, bar)))
}

func (o *operation) importStaged(staged *dump.Staged, options dump.Options) error {
	if err := staged.Fit(o.ctx, o.core, options); err != nil {
		return err
	}
	bar := progress(o.note, "importing", max(staged.Lines, 1))
	done, err := staged.Import(o.ctx, o.core, dump.Watcher{
		Done: func(lines int) { _ = bar.Add(lines) },
		Differs: func(d dump.Difference) {
			_ = bar.Clear()
			_ = o.result(o.note, d, "line %d: skipped %s: %s", d.Line, d.What, d.Why)
		},
	})
	_ = bar.Finish()
	if err != nil {
		return fmt.Errorf("%w\n%d lines were imported; run the same import again to finish", err, done.Imported)
	}
	err = o.result(o.out, done, "Imported %d. Skipped %d that the store has already, and %d that differ.", done.Imported, done.Same, done.Different)
	if err == nil && done.Different > 0 {
		return fault.New(fault.Exists, "the store keeps its own data in place of %d of the lines", done.Different)
	}
	return err
}
