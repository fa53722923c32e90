package dump

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/ncruces/go-sqlite3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

const (
	maxProblems = 10 // bad lines that Stage reports before it stops reading
	maxKinds    = 50 // that it counts
)

// Text returns r as UTF-8 without a byte order mark. It converts UTF-16 that has one, and repairs nothing in UTF-8.
func Text(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

// Staged is a whole, valid input, kept in a temporary SQLite file that vanishes with the process.
// That lets a pipe be read twice, and finds duplicates without holding every key in memory.
type Staged struct {
	Lines  int64            // that carry data
	Kinds  map[string]int64 // the records of each of the first kinds, so that a misspelled one shows
	spool  *sqlite3.Conn
	fitter *fitter // set by Fit
}

// Close frees the temporary file.
func (s *Staged) Close() error { return s.spool.Close() }

// Stage reads and validates all of r. A fault.Invalid names the first bad lines and what is wrong with each.
func Stage(ctx context.Context, r io.Reader) (*Staged, error) {
	spool, err := sqlite3.Open("")
	if err != nil {
		return nil, spoolFailure(ctx, err)
	}
	spool.SetInterrupt(ctx)
	s := &Staged{Kinds: map[string]int64{}, spool: spool}
	var found problems
	err = spool.Exec(`PRAGMA temp_store=FILE; PRAGMA journal_mode=OFF;
		CREATE TABLE lines (number INTEGER PRIMARY KEY, phase INTEGER, framed INTEGER, key TEXT, text BLOB); BEGIN`)
	if err == nil {
		err = s.fill(ctx, r, &found)
	}
	if err == nil && !found.full() {
		err = s.findDuplicates(&found)
	}
	if err == nil && len(found) > 0 {
		err = invalid("nothing was imported:\n  %s", strings.Join(found, "\n  "))
	}
	if err != nil {
		_ = s.Close() // there is nothing to keep
		return nil, spoolFailure(ctx, err)
	}
	return s, nil
}

func spoolFailure(ctx context.Context, err error) error {
	var code sqlite3.ErrorCode
	switch {
	case fault.CodeOf(err) != "":
	case ctx.Err() != nil:
		return fault.Context(ctx)
	case errors.As(err, &code):
		return fault.Wrap(fault.Database, err, "cannot keep a copy of the input in the temporary folder")
	}
	return err
}

type problems []string

func (p *problems) add(number int64, err error) {
	*p = append(*p, fmt.Sprintf("line %d: %s", number, admin.Cause(err)))
}

func (p problems) full() bool { return len(p) >= maxProblems }

func (s *Staged) fill(ctx context.Context, r io.Reader, found *problems) error {
	insert, _, err := s.spool.Prepare(`INSERT INTO lines VALUES (?, ?, ?, ?, ?)`)
	if err != nil {
		return err
	}
	defer insert.Close()
	in := bufio.NewScanner(Text(r))
	in.Buffer(make([]byte, 64<<10), maxLine)
	in.Split(splitLines())
	var f frame
	var number int64
	for !found.full() && ctx.Err() == nil && in.Scan() {
		number++
		// Files that were joined have a byte order mark each.
		text := bytes.TrimPrefix(in.Bytes(), []byte("\uFEFF"))
		if bare := bytes.TrimSpace(text); len(bare) == 0 {
			continue
		} else if instead := otherFormat(bare); !f.begun && instead != "" {
			found.add(number, invalid("this is not JSON Lines, which has one whole object on each line; %s", instead))
			return nil
		}
		it, err := f.read(number, text)
		if err != nil {
			found.add(number, err)
		} else if it.Key != "" {
			s.Lines++
			kind, _ := it.Key.Split()
			if !it.Key.Reserved() && (s.Kinds[kind] > 0 || len(s.Kinds) < maxKinds) {
				s.Kinds[kind]++
			}
			err := cmp.Or(insert.BindInt64(1, number), insert.BindInt(2, phaseOf(it.Key)), insert.BindBool(3, f.header != 0),
				insert.BindText(4, string(it.Key)), insert.BindBlob(5, text), insert.Exec())
			if err != nil {
				return err
			}
		}
	}
	switch err := cmp.Or(ctx.Err(), in.Err()); {
	case errors.Is(err, bufio.ErrTooLong):
		found.add(number+1, invalid("it is longer than %d MiB", maxLine>>20))
	case err != nil:
		return err
	case !f.begun:
		return invalid("the input is empty")
	case f.header != 0 && !f.unread && !found.full():
		found.add(number, invalid("the export that starts on line %d was cut short: it has no end line", f.header))
	}
	return s.spool.Exec("COMMIT")
}

// splitLines is bufio.ScanLines, except that it does not search a long line again after each short read.
func splitLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	}
}

// frame follows the header and the end of an export. Lines outside them need neither.
type frame struct {
	begun  bool
	unread bool  // a line could not be read, and may have been a header or an end
	header int64 // its line, or 0 outside an export
	lines  int64 // since the header
}

// read returns the zero item for a header or an end.
func (f *frame) read(number int64, text []byte) (item, error) {
	l, err := decode(text)
	was := *f
	f.begun = true
	f.lines++
	switch {
	case err != nil:
		f.unread = true
	case l.Type == headerType:
		f.header, f.lines = number, 0
		if was.header != 0 {
			err = invalid("the export that starts on line %d was cut short: another starts here", was.header)
		} else if l.Format < 1 || l.Format > format {
			err = invalid("the export has format %d, and this build reads up to format %d", l.Format, format)
		} else if l.Encoding != canary {
			err = invalid("a shell or an editor has garbled the export's text; export again with --output")
		}
	case l.Type == endType:
		if f.header = 0; f.unread {
			break
		} else if was.header == 0 {
			err = invalid("this ends an export whose start is missing")
		} else if l.Lines != was.lines {
			err = invalid("the export had %d lines of data and now has %d; if you meant that, remove its first and last lines", l.Lines, was.lines)
		}
	case f.header == 0 && l.Kind != strings.TrimSpace(l.Kind): // only an export can vouch that a game has such a kind
		err = invalid("the kind %.64q has spaces around it", l.Kind)
	default:
		return l.item()
	}
	return item{}, err
}

func (s *Staged) findDuplicates(found *problems) error {
	twice, _, err := s.spool.Prepare(`SELECT key, min(number), max(number) FROM lines GROUP BY key HAVING count(*) > 1`)
	if err != nil {
		return err
	}
	defer twice.Close()
	for !found.full() && twice.Step() {
		found.add(twice.ColumnInt64(2), invalid("%s is on line %d too", describe(record.Key(twice.ColumnText(0))), twice.ColumnInt64(1)))
	}
	return twice.Err()
}

// describe names what a key stands for.
func describe(key record.Key) string {
	if to, _, id, ok := key.Letter(); ok {
		return fmt.Sprintf("letter %q to %s", id, describe(to))
	}
	kind, id := key.Split()
	switch kind {
	case record.OnceKind:
		kind = "once-key"
	case record.TypesKind:
		kind, id = "the list of types of", strings.TrimSuffix(id, "/")
	case record.IndexKind:
		kind = "index"
	case record.AuditKind:
		kind = "audit entry"
	}
	return fmt.Sprintf("%s %q", kind, id)
}

// otherFormat says what to do with an input whose first line shows that it is something else, or returns "".
func otherFormat(first []byte) string {
	switch {
	case first[0] == '[':
		return "convert an array with jq -c '.[]'"
	case string(first) == "{":
		return "convert it with jq -c ."
	case bytes.HasPrefix(first, []byte("\x1f\x8b")):
		return "it is compressed, so pipe it through gunzip"
	case bytes.HasPrefix(first, []byte("SQLite format 3\x00")):
		return "it is a SQLite file, and a backup needs no import: give it to --db"
	}
	return ""
}
