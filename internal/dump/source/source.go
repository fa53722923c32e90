// Package source reads the files of other systems as rows, in memory that does not grow with the file:
// JSON, CSV, a MySQL dump, or a folder of JSON files.
package source

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

const (
	maxRow     = 2 * record.MaxRecordSize // bytes of text, which may be spaced or escaped
	sampleSize = 64 << 10                 // the start of a file, which shows its format and holds its header
)

// Place says where in the input something is.
type Place struct {
	File string `json:"file,omitzero"` // in a folder
	Line int64  `json:"line"`
	Item int64  `json:"item,omitzero"` // its number in the input, if it shares its line with the one before
}

func (p Place) String() string {
	text := fmt.Sprintf("line %d", p.Line)
	if p.File != "" {
		text = p.File + ", " + text
	}
	if p.Item != 0 {
		text += fmt.Sprintf(", item %d", p.Item)
	}
	return text
}

func (p Place) invalid(format string, args ...any) error {
	return fault.New(fault.Invalid, "%v: %s", p, fmt.Sprintf(format, args...))
}

// Form says how much the input has told of a field's type.
type Form byte

// The forms of a field.
const (
	JSON   Form = iota // a JSON value
	Cell               // a cell of a spreadsheet, which may stand for any type
	String             // a SQL string, which may hold a JSON object or list
)

// Field is a member of an object, or a cell of a table under its column's name.
type Field struct {
	Name string
	Form Form
	Text string
}

// Row is one object of the input.
type Row struct {
	Place  Place
	Name   string // with Reader.Keyed, that of the member that holds it
	Fields []Field
}

// Members returns the members of a valid JSON object, in order.
func Members(object string) (fields []Field) {
	d := jsontext.NewDecoder(bytes.NewBufferString(object))
	for _, err := d.ReadToken(); err == nil && d.PeekKind() == '"'; {
		token, _ := d.ReadToken()
		name := token.String()
		var value jsontext.Value
		value, err = d.ReadValue()
		fields = append(fields, Field{Name: name, Text: string(value)})
	}
	return fields
}

// Fold is the same for names that differ only in case, spaces, dashes and underscores.
func Fold(name string) string { return strings.ToLower(unspaced.Replace(name)) }

var unspaced = strings.NewReplacer(" ", "", "-", "", "_", "")

// Reader passes on the rows of an input. Bad input ends a read with fault.Invalid.
type Reader struct {
	ID       string                   // the field that holds the ID, by which a table's header is found
	From     string                   // the table of a dump, or the member of a JSON object that holds the list
	Keyed    bool                     // the rows are the members of a JSON object, whose names are kept in memory
	Encoding encoding.Encoding        // of text without a byte order mark; nil is UTF-8
	Literal  func(column string) bool // reports whether a column is to be taken as it is written
	Row      func(Row) error
	Note     func(sentence string) // is told what was left out
}

// Text returns r as UTF-8 without a byte order mark. A mark overrides e, for which nil is UTF-8. It repairs nothing in UTF-8.
func Text(r io.Reader, e encoding.Encoding) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(cmp.Or(e, encoding.Nop).NewDecoder()))
}

const notUTF8 = "the text is not UTF-8; save the file as UTF-8, or name its encoding, as in --encoding windows-1252"

var startsAsSQL = regexp.MustCompile(`^(?i:--\s|/\*|(create|drop) (table|database) |insert into |use \x60|set (names|sql_mode|foreign_key))`)

// Read reads one file. The extension of its name says what it is, or else its start does.
func (r Reader) Read(name string, file io.Reader) error {
	in := r.newLines("", file)
	sample, err := in.sample()
	if err != nil {
		return err
	}
	extension := strings.ToLower(filepath.Ext(name))
	switch start := bytes.TrimSpace(sample); {
	case len(start) == 0 && len(sample) < sampleSize:
		return fault.New(fault.Invalid, "the input is empty")
	case Unreadable(start) != "":
		return fault.New(fault.Invalid, "the input cannot be imported as it is: %s", Unreadable(start))
	case r.Keyed:
		return r.readJSON(in)
	case extension == ".csv", extension == ".tsv":
	case extension == ".sql", startsAsSQL.Match(start):
		return r.readDump(in)
	case strings.Contains(extension, "json"), bytes.IndexAny(start, "{[") == 0:
		return r.readJSON(in)
	}
	return r.readCSV(in, sample)
}

// Unreadable says what to do with an input whose start shows that it is no text to import, or returns "".
func Unreadable(start []byte) string {
	for _, known := range [][2]string{
		{"\x1f\x8b", "it is compressed, so pipe it through gunzip"},
		{"PK\x03\x04", "it is a workbook or a ZIP archive, so save it as CSV or unpack it"},
		{"\xd0\xcf\x11\xe0", "it is a workbook, so save it as CSV"},
		{"SQLite format 3\x00", "it is a SQLite file, and a backup needs no import: give it to custody restore. Of another database, import what sqlite3 -json prints"},
		{"```", "it starts with a Markdown code fence, so remove its first and last lines"},
	} {
		if bytes.HasPrefix(start, []byte(known[0])) {
			return known[1]
		}
	}
	return ""
}
