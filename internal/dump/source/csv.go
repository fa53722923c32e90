package source

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/custody/custody/internal/fault"
)

// header is the row of a table that names its columns.
type header struct {
	separator rune
	line      int
	cells     []string
	hasID     bool
}

// beats reports whether h is more likely the header. A cell further down may hold the ID's name between other separators.
func (h header) beats(other header) bool {
	switch {
	case h.hasID != other.hasID:
		return h.hasID
	case h.hasID && h.line != other.line && min(len(h.cells), len(other.cells)) > 1:
		return h.line < other.line
	}
	return len(h.cells) > len(other.cells)
}

// findHeader looks for the first row that has the ID's column, with each separator in turn. Failing that, it returns the widest first row.
func (r Reader) findHeader(sample []byte) (best header) {
	outer, _, _ := strings.Cut(r.ID, ".")
	isID := func(cell string) bool {
		cell = Fold(strings.Trim(cell, "\" \t\u00a0"))
		return cell != "" && (cell == Fold(r.ID) || cell == Fold(outer))
	}
	for _, separator := range ",;\t|" {
		table := csv.NewReader(bytes.NewReader(sample))
		table.Comma, table.FieldsPerRecord, table.LazyQuotes = separator, -1, true
		for rows := 0; ; rows++ {
			cells, err := table.Read()
			if err != nil {
				break
			}
			line, _ := table.FieldPos(0)
			h := header{separator, line, cells, slices.ContainsFunc(cells, isID)}
			if (h.hasID || rows == 0) && h.beats(best) {
				best = h
			}
			if h.hasID {
				break
			}
		}
	}
	return best
}

var totalLabel = regexp.MustCompile(`^(?i:(grand |sub)?totals?|sum|summe|gesamt):?$`)

func (r Reader) readCSV(in *lines, sample []byte) error {
	h := r.findHeader(sample)
	switch {
	case bytes.IndexByte(sample[:min(len(sample), 4)], 0) >= 0, !h.hasID && !utf8.ValidString(strings.Join(h.cells, "")):
		return Place{Line: 1}.invalid(notUTF8)
	case r.From != "":
		return fault.New(fault.Invalid, "--from is for JSON and for SQL dumps, and the input was read as CSV")
	case !h.hasID:
		return Place{Line: int64(h.line)}.invalid("%s", NoField("--id", r.ID, h.cells))
	}
	above := int64(h.line - 1)
	for in.at.Line < above || !in.ended {
		if _, err := in.ReadByte(); err != nil {
			return err
		}
	}
	if above > 0 {
		r.Note(fmt.Sprintf("The columns are named on line %d, so the lines above it were left out.", h.line))
	}
	table := csv.NewReader(in)
	table.Comma, table.FieldsPerRecord = h.separator, -1
	// Spaces belong to a text, unless the header shows that they follow each separator.
	table.TrimLeadingSpace = h.separator != '\t' && len(h.cells) > 1 && strings.HasPrefix(h.cells[1], " ")
	var names []string
	var last Row
	for {
		cells, err := table.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if e, ok := errors.AsType[*csv.ParseError](err); ok {
			return Place{Line: above + int64(e.StartLine)}.invalid(`%v; put a cell that has a quote in quotes, and double those inside, as in "5"" nail"`, e.Err)
		} else if err != nil {
			return err
		}
		line, _ := table.FieldPos(0)
		place := in.row(above + int64(line))
		switch all := strings.Join(cells, " "); {
		case !utf8.ValidString(all):
			err = place.invalid(notUTF8)
		case strings.TrimSpace(all) == "":
		case names == nil, repeatsHeader(cells, names):
			names, err = columnNames(place, cells)
		default:
			if last, err = tableRow(place, names, cells); err == nil {
				err = r.Row(last)
			}
		}
		if err != nil {
			return err
		}
	}
	for i, f := range last.Fields {
		if (i == 0 || Fold(f.Name) == Fold(r.ID)) && totalLabel.MatchString(strings.TrimSpace(f.Text)) && !r.Literal(f.Name) {
			return last.Place.invalid("%q looks like a row of totals; remove it, or pass --text %q if it is a record", f.Text, f.Name)
		}
	}
	return nil
}

// repeatsHeader reports whether a row has just these names, in any order. Files that were joined have a header each.
func repeatsHeader(cells, names []string) bool {
	if len(cells) != len(names) || !slices.Contains(names, strings.TrimSpace(cells[0])) {
		return false
	}
	trimmed := make([]string, len(cells))
	for i, cell := range cells {
		trimmed[i] = strings.TrimSpace(cell)
	}
	slices.Sort(trimmed)
	return slices.Equal(trimmed, slices.Sorted(slices.Values(names)))
}

// NoField says that what a flag names, if anything, is not among these names.
func NoField(flag, name string, names []string) string {
	const shown = 20
	list := fmt.Sprintf("%.40q", names[:min(len(names), shown)])
	if name == "" {
		return fmt.Sprintf("name a field with %s; there are %s", flag, list)
	}
	return fmt.Sprintf("there is no field %q for %s; there are %s", name, flag, list)
}

func columnNames(place Place, cells []string) (names []string, err error) {
	seen := map[string]bool{}
	for _, cell := range cells {
		name := strings.TrimSpace(cell)
		if name != "" && seen[name] {
			return nil, place.invalid("two columns are named %.64q; rename one", name)
		}
		seen[name], names = true, append(names, name)
	}
	return names, nil
}

func tableRow(place Place, names, cells []string) (Row, error) {
	row := Row{Place: place}
	for i := range max(len(names), len(cells)) {
		switch named := i < len(names) && names[i] != ""; {
		case named && i >= len(cells):
			return row, place.invalid("the row ends before the column %.64q; give it a cell for each column", names[i])
		case named:
			row.Fields = append(row.Fields, Field{names[i], Cell, cells[i]})
		case i < len(cells) && strings.TrimSpace(cells[i]) != "":
			return row, place.invalid("%.40q is in column %d, which has no name; name the column, or put a cell that holds the separator in quotes", cells[i], i+1)
		}
	}
	return row, nil
}
