package source

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/fault"
)

const maxTables = 1000 // whose names and columns are kept

// dump reads the rows that a dump of MySQL or MariaDB inserts into one table. It runs nothing.
type dump struct {
	Reader
	*tokens
	database              string // that USE has named
	locked, inTransaction bool
	table                 tableName // the one to read: the first that has rows and that From allows
	ambiguous             bool      // From allows another too
	created               map[tableName]layout
	tables                map[string]bool // those that have rows
}

type tableName struct{ database, table string }

func (n tableName) String() string { return strings.TrimPrefix(n.database+"."+n.table, ".") }

// layout is what CREATE TABLE says of the columns.
type layout struct {
	columns []string
	bits    []string // those of the type BIT, whose numbers are dumped as bytes
}

const asCSV = "export the table as CSV instead"

func (r Reader) readDump(in *lines) error {
	d := &dump{Reader: r, tokens: &tokens{in: in}, created: map[tableName]layout{}, tables: map[string]bool{}}
	for d.next(); d.err == nil; d.next() {
		err := d.statement()
		if d.err != nil && !errors.Is(d.err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
	}
	names := slices.Sorted(maps.Keys(d.tables))
	switch {
	case !errors.Is(d.err, io.EOF):
		return d.err
	case len(names) == 0:
		return fault.New(fault.Invalid, "the input inserts no rows as a dump of MySQL or MariaDB does; %s", asCSV)
	case d.locked, d.inTransaction:
		return in.at.invalid("the dump was cut short: its last UNLOCK TABLES or COMMIT is missing; dump it again")
	case d.ambiguous, d.in.rows == 0:
		return fault.New(fault.Invalid, "name a table that has rows with --from; the dump has rows for %s", strings.Join(names, ", "))
	}
	return nil
}

// statement reads up to the next semicolon.
func (d *dump) statement() (err error) {
	switch {
	case d.take("DELIMITER"):
		err = d.skipRoutines()
	case d.take("USE"):
		d.database = d.token.text
	case d.is("LOCK"), d.is("UNLOCK"):
		d.locked = d.is("LOCK")
	case d.is("START"), d.is("COMMIT"):
		d.inTransaction = d.take("START") && d.is("TRANSACTION")
	case d.take("CREATE"):
		d.create()
	case d.take("INSERT"), d.take("REPLACE"):
		err = d.insert()
	}
	for err == nil && d.err == nil && !d.is(";") {
		d.skip()
	}
	if err == nil && d.err != nil && len(d.tables) > 0 {
		return d.in.at.invalid("the dump stops in the middle of a statement")
	}
	return err
}

// skipRoutines passes the statements of triggers and procedures, which are not data, until a semicolon is the delimiter again.
func (d *dump) skipRoutines() error {
	start := d.in.at
	for d.err == nil && (!d.is(";") || d.peek() == ';') {
		for d.err == nil && !d.take("DELIMITER") {
			d.skip()
		}
	}
	if d.err != nil {
		return start.invalid("no DELIMITER ; follows this DELIMITER, so the rest of the dump cannot be read; %s", asCSV)
	}
	return nil
}

// name reads the name of a table, which may follow that of its database, and the quote that it stands in.
func (d *dump) name() (name tableName, quote byte) {
	for name.database = d.database; ; name.database = name.table {
		name.table, quote = d.token.text, d.token.quote
		if d.next(); !d.take(".") {
			return name, quote
		}
	}
}

func (d *dump) allows(name tableName) bool {
	return d.From == "" || d.From == name.table || d.From == name.String()
}

// notColumns start the other entries of a CREATE TABLE.
var notColumns = []string{"PRIMARY", "KEY", "INDEX", "UNIQUE", "FULLTEXT", "SPATIAL", "VECTOR", "CONSTRAINT", "FOREIGN", "CHECK", "PERIOD"}

// create notes the columns, for inserts that do not list them.
func (d *dump) create() {
	for d.take("OR") || d.take("REPLACE") {
	}
	if !d.take("TABLE") {
		return
	}
	for d.take("IF") || d.take("NOT") || d.take("EXISTS") {
	}
	name, _ := d.name()
	if !d.allows(name) || len(d.created) >= maxTables {
		return
	}
	var l layout
	for depth, starts := 0, false; d.err == nil && !d.is(";"); d.next() {
		if column := d.token.text; starts && !slices.ContainsFunc(notColumns, d.is) {
			l.columns = append(l.columns, column)
			if d.next(); d.is("BIT") {
				l.bits = append(l.bits, column)
			}
		}
		if d.is("(") {
			depth++
		} else if d.is(")") {
			depth--
		}
		starts = depth == 1 && (d.is("(") || d.is(","))
	}
	d.created[name] = l
}

func (d *dump) insert() error {
	for slices.ContainsFunc([]string{"LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "IGNORE", "INTO"}, d.take) {
	}
	name, quote := d.name()
	if len(d.tables) < maxTables {
		d.tables[name.String()] = true
	}
	if !d.allows(name) {
		return nil
	}
	if d.table = cmp.Or(d.table, name); name != d.table {
		d.ambiguous = true
		return nil
	}
	// Other databases read a backslash in a string differently, and do not write backticks.
	if quote != '`' {
		return d.in.at.invalid("the table's name is not in backticks, as in a dump of MySQL or MariaDB; %s", asCSV)
	}
	l, ok := d.created[name]
	if !ok {
		l = d.created[tableName{table: name.table}]
	}
	if d.take("(") {
		for l.columns = nil; d.err == nil && !d.take(")"); d.take(",") {
			l.columns = append(l.columns, d.token.text)
			d.next()
		}
	}
	if l.columns == nil || !d.take("VALUES") {
		return d.in.at.invalid("an INSERT needs VALUES, and the names of its columns in itself or in a CREATE TABLE; dump with --complete-insert")
	}
	for more := true; more; more = d.take(",") {
		if err := d.row(l); err != nil {
			return err
		}
	}
	if !d.is(";") && !d.is("ON") {
		return d.unexpected()
	}
	return nil
}

func (d *dump) row(l layout) error {
	line := d.in.at.Line
	var fields []Field
	for before := "("; d.take(before); before = "," {
		field, err := d.value(len(fields) < len(l.columns) && slices.Contains(l.bits, l.columns[len(fields)]))
		if err != nil {
			return err
		}
		fields = append(fields, field)
	}
	if !d.take(")") {
		return d.unexpected()
	}
	place := d.in.row(line)
	if len(fields) != len(l.columns) {
		return place.invalid("the row has %d values for %d columns", len(fields), len(l.columns))
	}
	for i := range fields {
		fields[i].Name = l.columns[i]
	}
	return d.Row(Row{Place: place, Fields: fields})
}

func (d *dump) value(isBit bool) (f Field, err error) {
	binary, bits := d.take("_binary"), d.take("b")
	text, quoted := d.token.text, d.token.quote == '\''
	digits, isHex := strings.CutPrefix(text, "0x")
	data, badHex := hex.DecodeString(digits)
	switch {
	case bits:
		number, bad := strconv.ParseUint(text, 2, 64)
		if f.Text = strconv.FormatUint(number, 10); bad != nil || !quoted {
			err = d.unexpected()
		}
	case isBit && quoted:
		f.Text = new(big.Int).SetBytes([]byte(text)).String()
	case isBit && isHex && badHex == nil:
		f.Text = new(big.Int).SetBytes(data).String()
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
