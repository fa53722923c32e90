package source

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/fault"
)

const maxTables = 1000 // whose names are kept for a message

// dump reads the rows that a dump of MySQL or MariaDB inserts into one table. It runs nothing.
type dump struct {
	Reader
	*tokens
	table   string          // the one to read: From, or else the first that has rows
	columns []string        // of the table, as it was last created
	tables  map[string]bool // those that have rows
}

const asCSV = "export the table as CSV instead"

func (r Reader) readDump(in *lines) error {
	d := &dump{Reader: r, tokens: &tokens{in: in}, table: r.From, tables: map[string]bool{}}
	for d.next(); d.err == nil; d.next() {
		var err error
		switch {
		case d.take("DELIMITER"): // the statements of a trigger or a procedure follow, and are not data
			for d.err == nil && !d.take("DELIMITER") {
				d.skip()
			}
		case d.take("CREATE"):
			d.create()
		case d.take("INSERT"), d.take("REPLACE"):
			err = d.insert()
		}
		if d.err != nil && !errors.Is(d.err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		for d.err == nil && !d.is(";") {
			d.skip()
		}
	}
	names := slices.Sorted(maps.Keys(d.tables))
	switch {
	case !errors.Is(d.err, io.EOF):
		return d.err
	case len(names) == 0:
		return fault.New(fault.Invalid, "the input inserts no rows as a dump of MySQL or MariaDB does; %s", asCSV)
	case r.From == "" && len(names) > 1, r.From != "" && d.in.rows == 0:
		return fault.New(fault.Invalid, "name a table that has rows with --from; the dump has rows for %s", strings.Join(names, ", "))
	}
	return nil
}

// name reads the name of a table, which may follow that of its database.
func (d *dump) name() token {
	for {
		name := d.token
		if d.next(); !d.take(".") {
			return name
		}
	}
}

// create notes the columns, for inserts that do not list them.
func (d *dump) create() {
	for d.take("OR") || d.take("REPLACE") {
	}
	if !d.take("TABLE") {
		return
	}
	for d.take("IF") || d.take("NOT") || d.take("EXISTS") {
	}
	if name := d.name(); d.table != "" && name.text != d.table {
		return
	}
	d.columns = nil
	for depth, starts := 0, false; d.err == nil && !d.is(";"); d.next() {
		if starts && d.token.quote == '`' {
			d.columns = append(d.columns, d.token.text)
		}
		if d.is("(") {
			depth++
		} else if d.is(")") {
			depth--
		}
		starts = depth == 1 && (d.is("(") || d.is(","))
	}
}

func (d *dump) insert() error {
	for d.take("IGNORE") || d.take("DELAYED") || d.take("INTO") {
	}
	name := d.name()
	if len(d.tables) < maxTables {
		d.tables[name.text] = true
	}
	if d.table == "" {
		d.table = name.text
	}
	if name.text != d.table {
		return nil
	}
	// Other databases read a backslash in a string differently, and do not write backticks.
	if name.quote != '`' {
		return d.in.at.invalid("the table's name is not in backticks, as in a dump of MySQL or MariaDB; %s", asCSV)
	}
	columns := d.columns
	if d.take("(") {
		for columns = nil; d.err == nil && !d.take(")"); d.take(",") {
			columns = append(columns, d.token.text)
			d.next()
		}
	}
	if columns == nil || !d.take("VALUES") {
		return d.in.at.invalid("an INSERT needs VALUES, and the names of its columns in itself or in a CREATE TABLE; dump with --complete-insert")
	}
	for more := true; more; more = d.take(",") {
		if err := d.row(columns); err != nil {
			return err
		}
	}
	if !d.is(";") && !d.is("ON") {
		return d.unexpected()
	}
	return nil
}

func (d *dump) row(columns []string) error {
	line := d.in.at.Line
	var fields []Field
	for before := "("; d.take(before); before = "," {
		field, err := d.value()
		if err != nil {
			return err
		}
		fields = append(fields, field)
	}
	if !d.take(")") {
		return d.unexpected()
	}
	place := d.in.row(line)
	if len(fields) != len(columns) {
		return place.invalid("the row has %d values for %d columns", len(fields), len(columns))
	}
	for i := range fields {
		fields[i].Name = columns[i]
	}
	return d.Row(Row{place, fields})
}

func (d *dump) value() (f Field, err error) {
	binary, bits := d.take("_binary"), d.take("b")
	text, quoted := d.token.text, d.token.quote == '\''
	digits, isHex := strings.CutPrefix(text, "0x")
	data, badHex := hex.DecodeString(digits)
	switch {
	case quoted && bits && (text == "0" || text == "1"):
		f.Text = text
	case bits:
		err = d.unexpected()
	case quoted && binary:
		f.Text = `"` + base64.StdEncoding.EncodeToString([]byte(text)) + `"`
	case quoted && !utf8.ValidString(text):
		err = d.in.at.invalid(notUTF8 + "; dump binary columns with --hex-blob")
	case quoted:
		f = Field{Form: String, Text: text}
	case d.is("NULL"), d.is("TRUE"), d.is("FALSE"):
		f.Text = strings.ToLower(text)
	case isHex && badHex == nil:
		f.Text = `"` + base64.StdEncoding.EncodeToString(data) + `"`
	case d.token.quote == 0 && jsontext.Value(text).IsValid():
		f.Text = text
	case d.token.quote == 0 && text != "" && strings.Trim(text, "0123456789.") == "": // ZEROFILL
		f = Field{Form: String, Text: text}
	default:
		err = d.unexpected()
	}
	d.next()
	return f, err
}

func (d *dump) unexpected() error {
	if d.err != nil {
		return d.in.at.invalid("the dump stops in the middle of an INSERT")
	}
	return d.in.at.invalid("%.40q is not a plain value of a row; %s", d.token.text, asCSV)
}
