package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/dump"
	"github.com/custody/custody/internal/dump/source"
	"github.com/custody/custody/internal/fault"
)

// importRun is one run of the command import.
type importRun struct {
	*app
	cmd     *cobra.Command
	plain   plainFlags
	options dump.Options
	schema  uint16
	dryRun  bool
}

func importCommand(a *app) *cobra.Command {
	r := &importRun{app: a}
	r.cmd = &cobra.Command{
		Use:   "import FILE",
		Short: "Add an export, or records from another system, to the store",
		Long: `Add records to the store, creating it if need be. - is standard input.

With --kind, FILE holds plain objects: JSON Lines, a JSON array, CSV, a dump of MySQL, or a folder of JSON files.
Without it, FILE is an export, or JSON Lines in which a record is one line:

  {"kind": "player", "id": "alice", "value": {"gold": 100}}

A value is taken to be at the kind's current schema number, and must fit its declared type.
The whole input is checked before anything is written. What the store has already is skipped, never overwritten,
so an import can be run again. The exit code is 4 if a skipped line differs from what the store has.`,
		Example: `  custody import players.csv --kind player --id steam_id --dry-run
  custody import world/stats --kind player
  custody import dump.sql --from players --kind player --id citizenid
  gunzip < game.jsonl.gz | custody import -`,
		Args: asInUse,
		RunE: func(_ *cobra.Command, args []string) error { return r.run(args[0]) },
	}
	flags := r.cmd.Flags()
	flags.SortFlags = false
	flags.BoolVar(&r.dryRun, "dry-run", false, "check the input and show its first records, but write nothing")
	r.plain.add(flags)
	flags.Uint16Var(&r.schema, "schema", 0, `the schema number of the values that state none (default: the kind's current one)`)
	flags.BoolVar(&r.options.Force, "force", false, "import values that the game might not load, or a kind that looks mistyped")
	return r.cmd
}

func (r *importRun) run(path string) error {
	if r.cmd.Flags().Changed("schema") {
		r.options.Schema = new(int32(r.schema))
	}
	if err := r.plain.check(r.cmd.Flags()); err != nil {
		return err
	}
	staged, err := r.stage(path)
	if err != nil {
		return err
	}
	defer staged.Close()
	for _, kind := range slices.Sorted(maps.Keys(staged.Kinds)) {
		if !r.json {
			_ = say(r.cmd.ErrOrStderr(), "Records of kind %q in the input: %d", kind, staged.Kinds[kind])
		}
	}
	if r.dryRun {
		return r.preview(staged)
	}
	return r.operate(core.Config{}, func(o *operation) error {
		if err := r.fit(o, staged); err != nil {
			return err
		}
		return o.importStaged(staged)
	})(r.cmd, nil)
}

// look runs fn if there is a store, and creates none. Otherwise absent says why none could be opened.
func (r *importRun) look(fn func(*operation) error) (absent string, err error) {
	opened := false
	err = r.operate(toRead, func(o *operation) error {
		opened = true
		return fn(o)
	})(r.cmd, nil)
	if !opened && fault.CodeOf(err) == fault.Config {
		return strings.TrimPrefix(err.Error(), "custody: configuration: "), nil
	}
	return "", err
}

func (r *importRun) stage(path string) (*dump.Staged, error) {
	ctx, plain := r.cmd.Context(), &r.plain.Plain
	size := int64(-1)
	info, err := os.Stat(path)
	isFolder := err == nil && info.IsDir() && path != "-"
	if err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		size = info.Size()
	}
	if plain.Kind == "" && isFolder {
		return nil, fault.New(fault.Invalid, "%s is a folder; name the kind of its files, as in --kind player", path)
	}
	absent := ""
	if plain.Kind != "" {
		if absent, err = r.look(func(o *operation) error { return plain.ReadType(ctx, o.core, r.options) }); err != nil {
			return nil, err
		}
	}
	bar := progress(r.cmd.ErrOrStderr(), "checking", size, progressbar.OptionShowBytes(true))
	defer bar.Finish() //nolint:errcheck // a bar is only for show
	plain.Note = func(sentence string) {
		_ = bar.Clear()
		_ = r.result(r.cmd.ErrOrStderr(), map[string]string{"note": sentence}, "%s", sentence)
	}
	if absent != "" && !r.dryRun {
		plain.Note("The values are read without a declared type, because no store could be opened: " + absent + ".")
	}
	if isFolder {
		return plain.Stage(ctx, func(rows source.Reader) error { return rows.ReadFolder(path) })
	}
	f, err := openInput(r.cmd.InOrStdin(), path)
	if err != nil {
		return nil, err
	}
	defer f.Close()

	// Through a pipe of its own, an interruption ends a read that waits for a silent input.
	piped, w := io.Pipe()
	defer piped.Close()
	defer context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })()
	go func() {
		_, err := io.Copy(w, f)
		w.CloseWithError(err)
	}()
	in := new(progressbar.NewReader(piped, bar))
	if plain.Kind == "" {
		return dump.Stage(ctx, in)
	}
	return plain.Stage(ctx, func(rows source.Reader) error { return rows.Read(path, in) })
}

// fit holds the input to what the store knows.
func (r *importRun) fit(o *operation, staged *dump.Staged) error {
	unknown, err := staged.NewKinds(o.ctx, o.core)
	if err != nil {
		return err
	}
	for _, k := range unknown {
		if r.plain.Kind != "" && k.Mistyped() && !r.options.Force {
			return fault.New(fault.Invalid, "the store has no kind %q, but it has %q; correct --kind, or pass --force for a new kind", k.Kind, k.Nearest)
		}
		_ = o.result(o.note, k, "The store does not know the kind %q. The nearest that it knows is %q.", k.Kind, k.Nearest)
	}
	err = staged.Fit(o.ctx, o.core, r.options)
	if fault.CodeOf(err) == fault.Schema && r.plain.Kind != "" {
		return fmt.Errorf("%w\nTo leave a field out, pass --omit FIELD. To store the values as they are, pass --force", err)
	}
	return err
}

func (r *importRun) preview(staged *dump.Staged) error {
	const records, width = 3, 2000
	absent, err := r.look(func(o *operation) error { return r.fit(o, staged) })
	if err != nil {
		return err
	}
	first, err := staged.First(r.cmd.Context(), records)
	if err != nil {
		return err
	}
	out := r.cmd.OutOrStdout()
	if r.json {
		return printJSON(out, struct {
			counted
			First []dump.Preview `json:"first"`
		}{counted{staged.Lines}, first})
	}
	for _, p := range first {
		text, err := json.Marshal(p, jsontext.PreserveRawStrings(true))
		shown := fmt.Sprintf("%.*s", width, text)
		if len(shown) < len(text) {
			shown += " ... (--json shows all of it)"
		}
		if err := cmp.Or(err, say(out, "%s", shown)); err != nil {
			return err
		}
	}
	verdict := "are valid, and fit what the store has declared"
	if absent != "" {
		verdict = "are valid, but their types were not checked, because no store could be opened: " + absent
	}
	return say(out, "All %d lines of data %s. Nothing was written.", staged.Lines, verdict)
}

func (o *operation) importStaged(staged *dump.Staged) error {
	bar := progress(o.note, "importing", max(staged.Lines, 1))
	done, err := staged.Import(o.ctx, o.core, dump.Watcher{
		Done: func(lines int) { _ = bar.Add(lines) },
		Differs: func(d dump.Difference) {
			_ = bar.Clear()
			_ = o.result(o.note, d, "%v: skipped %s: %s", d.Place, d.What, d.Why)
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
