package main

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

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
