package dump

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/ncruces/go-sqlite3"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/dump/source"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

const (
	maxProblems = 10 // bad lines that Stage reports before it stops reading
	maxKinds    = 50 // that it counts
)

// Text returns r as UTF-8 without a byte order mark. It converts UTF-16 that has one, and repairs nothing in UTF-8.
func Text(r io.Reader) io.Reader { return source.Text(r, nil) }

// Staged is a whole, valid input, kept in a temporary SQLite file that vanishes with the process.
// That lets a pipe be read twice, and finds duplicates without holding every key in memory.
type Staged struct {
	Lines  int64            // that carry data
	Kinds  map[string]int64 // the records of each of the first kinds, so that a misspelled one shows
	spool  *sqlite3.Conn
	insert *sqlite3.Stmt
	fitter *fitter // set by Fit
}

// Close frees the temporary file.
func (s *Staged) Close() error { return cmp.Or(s.insert.Close(), s.spool.Close()) }

// Stage reads and validates all of r. A fault.Invalid names the first bad lines and what is wrong with each.
func Stage(ctx context.Context, r io.Reader) (*Staged, error) {
	return stage(ctx, func(s *Staged, found *problems) error { return s.fill(ctx, r, found) })
}

func stage(ctx context.Context, fill func(*Staged, *problems) error) (*Staged, error) {
	spool, err := sqlite3.Open("")
	if err != nil {
		return nil, spoolFailure(ctx, err)
	}
	spool.SetInterrupt(ctx)
	s := &Staged{Kinds: map[string]int64{}, spool: spool}
	var found problems
	err = spool.Exec(`PRAGMA temp_store=FILE; PRAGMA journal_mode=OFF;
		CREATE TABLE lines (number INTEGER PRIMARY KEY, phase INTEGER, framed INTEGER, key TEXT, text BLOB,
			line INTEGER, item INTEGER, file TEXT); BEGIN`)
	if err == nil {
		s.insert, _, err = spool.Prepare(`INSERT INTO lines VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)`)
	}
	if err == nil {
		err = fill(s, &found)
	}
	if err == nil && !found.full() {
		err = cmp.Or(spool.Exec("COMMIT"), s.findDuplicates(&found))
	}
	if err == nil {
		err = found.refusal()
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

func (p *problems) add(place source.Place, err error) {
	*p = append(*p, fmt.Sprintf("%v: %s", place, admin.Cause(err)))
}

func (p problems) full() bool { return len(p) >= maxProblems }

// refusal returns nil if there are no problems.
func (p problems) refusal() error {
	if len(p) == 0 {
		return nil
	}
	return invalid("nothing was imported:\n  %s", strings.Join(p, "\n  "))
}

// add keeps a valid line.
func (s *Staged) add(place source.Place, key record.Key, framed bool, text []byte) error {
	s.Lines++
	if kind, _ := key.Split(); !key.Reserved() && (s.Kinds[kind] > 0 || len(s.Kinds) < maxKinds) {
		s.Kinds[kind]++
	}
	return cmp.Or(s.insert.BindInt(1, phaseOf(key)), s.insert.BindBool(2, framed), s.insert.BindText(3, string(key)),
		s.insert.BindBlob(4, text), bindPlace(s.insert, 5, place), s.insert.Exec())
}

// bindPlace binds three parameters, and columnPlace reads them back from three columns.
func bindPlace(stmt *sqlite3.Stmt, first int, p source.Place) error {
	return cmp.Or(stmt.BindInt64(first, p.Line), stmt.BindInt64(first+1, p.Item), stmt.BindText(first+2, p.File))
}

func columnPlace(stmt *sqlite3.Stmt, first int) source.Place {
	return source.Place{Line: stmt.ColumnInt64(first), Item: stmt.ColumnInt64(first + 1), File: stmt.ColumnText(first + 2)}
}

func (s *Staged) fill(ctx context.Context, r io.Reader, found *problems) error {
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
			found.add(source.Place{Line: number}, invalid("this is not JSON Lines, which has one whole object on each line; %s", instead))
			return nil
		}
		first := !f.begun
		it, err := f.read(number, text)
		if err != nil && first && isPlain(text) {
			found.add(source.Place{Line: number}, invalid(`this is not a line of Custody's format, which has "kind", "id" and "value"; %s`, plainHint))
			return nil
		}
		if err != nil {
			found.add(source.Place{Line: number}, err)
		} else if it.Key != "" {
			if err := s.add(source.Place{Line: number}, it.Key, f.header != 0, text); err != nil {
				return err
			}
		}
	}
	switch err := cmp.Or(ctx.Err(), in.Err()); {
	case errors.Is(err, bufio.ErrTooLong):
		found.add(source.Place{Line: number + 1}, invalid("it is longer than %d MiB", maxLine>>20))
	case err != nil:
		return err
	case !f.begun:
		return invalid("the input is empty")
	case f.header != 0 && !f.unread && !found.full():
		found.add(source.Place{Line: number}, invalid("the export that starts on line %d was cut short: it has no end line", f.header))
	}
	return nil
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
	twice, _, err := s.spool.Prepare(`SELECT a.key, a.line, a.item, a.file, b.line, b.item, b.file
		FROM (SELECT min(number) AS first, max(number) AS last FROM lines GROUP BY key HAVING count(*) > 1)
		CROSS JOIN lines a ON a.number = first CROSS JOIN lines b ON b.number = last`)
	if err != nil {
		return err
	}
	defer twice.Close()
	for !found.full() && twice.Step() {
		found.add(columnPlace(twice, 4), invalid("%s is on %v too; remove one of them", describe(record.Key(twice.ColumnText(0))), columnPlace(twice, 1)))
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

// isPlain reports whether a line is an object of another system.
func isPlain(text []byte) bool {
	has := names(source.Members(string(text)))
	return jsontext.Value(text).IsValid() && !slices.Contains(has, "kind") && !slices.Contains(has, "format") && !slices.Contains(has, "lines") &&
		(!slices.Contains(has, "type") || !slices.Contains(has, "value"))
}

// otherFormat says what to do with an input whose first line shows that it is something else, or returns "".
func otherFormat(first []byte) string {
	if instead := source.Unreadable(first); instead != "" || first[0] == '{' && len(first) > 1 {
		return instead
	}
	return plainHint
}

const plainHint = "to import plain objects, CSV or a SQL dump, name their kind and their ID's field, as in --kind player --id name"
