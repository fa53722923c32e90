package dump

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// Export writes one moment of a store to w, a line at a time, and calls wrote after each line of data.
// An export that fails midway has no end line, so Stage refuses it.
// A damaged value is written as it is, so that the rest can be rescued, and is reported at the end.
func Export(ctx context.Context, c *core.Core, w io.Writer, wrote func()) (lines int64, err error) {
	write := func(l line) error {
		text, err := l.encode()
		if err == nil {
			_, err = w.Write(text)
		}
		return err
	}
	var damaged error
	err = c.Snapshot(ctx, func(s engine.Scanner) error {
		if err := write(line{Type: headerType, Format: format, Encoding: canary, Changed: time.Now().UTC().Truncate(time.Second)}); err != nil {
			return err
		}
		page := func(r engine.Range) (engine.Page, error) { return s.Scan(ctx, r) }
		for r, err := range core.Pages(engine.Range{Tombstones: true, Parts: true}, page) {
			if err != nil {
				return err
			} else if r.Frozen() {
				return r.Refusal()
			}
			if r.Key == record.IndexesKey {
				definitions, err := indexLines(r)
				damaged = cmp.Or(damaged, err)
				for _, l := range definitions {
					if err := write(l); err != nil {
						return err
					}
					lines++
					wrote()
				}
			}
			l, exported, err := lineOf(r)
			if err != nil {
				return err
			} else if !exported {
				continue
			}
			if damaged == nil && !l.Deleted && !l.Value.IsValid() {
				damaged = fault.New(fault.Database, "line %d, of %q, is damaged and will not import; run custody check", lines+2, r.Key)
			}
			if err := write(l); err != nil {
				return err
			}
			lines++
			wrote()
		}
		return write(line{Type: endType, Lines: lines})
	})
	return lines, cmp.Or(err, damaged)
}
