package dump

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/ncruces/go-sqlite3"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/dump/source"
	"github.com/custody/custody/internal/record"
)

// Plain says how the rows of another system become records of one kind. It serves one import.
type Plain struct {
	source.Reader // Stage sets its Row and Literal
	Notation
	Kind  string
	Value string   // the field that holds the record; by default the row is the record
	Nest  string   // the one field under which the record is stored
	Part  string   // the field that names the part for which a row stands; rows of one ID are then one record
	Where []string // FIELD=TEXT, each of which a row must match
	Omit  []string // the fields to leave out
	Text  []string // the columns to take as they are written

	declared *declared
	columns  map[string]*column
	guessed  map[string]bool // the columns that have no declared type
	omitted  map[string]bool // of Omit, those that a row had
	longIDs  longIDs
}

func (p *Plain) literal(name string) bool {
	return slices.ContainsFunc(p.Text, func(text string) bool { return source.Fold(text) == source.Fold(name) })
}

// Stage is the function Stage for the rows that read passes to its Reader.
// They are kept in the spool until the last has been seen, since the type of a column depends on all of its cells.
func (p *Plain) Stage(ctx context.Context, read func(source.Reader) error) (*Staged, error) {
	p.columns, p.guessed, p.omitted = map[string]*column{}, map[string]bool{}, map[string]bool{}
	if err := record.CheckName("the kind", p.Kind); err != nil {
		return nil, err
	}
	return stage(ctx, func(s *Staged, found *problems) error {
		err := s.spool.Exec(`CREATE TABLE rows (data BLOB); CREATE TABLE parts (id TEXT, line INTEGER, item INTEGER, file TEXT, member TEXT)`)
		if err == nil {
			err = p.keepRows(ctx, s.spool, read)
		}
		if err == nil {
			err = p.convertRows(s, found)
		}
		if err == nil && len(*found) == 0 {
			p.longIDs.check(p.ID, found)
			err = p.joinParts(s, found)
		}
		if err != nil || len(*found) > 0 {
			return err
		}
		p.noteGuesses()
		return nil
	})
}

func (p *Plain) keepRows(ctx context.Context, spool *sqlite3.Conn, read func(source.Reader) error) error {
	insert, _, err := spool.Prepare(`INSERT INTO rows VALUES (?)`)
	if err != nil {
		return err
	}
	defer insert.Close()
	var data bytes.Buffer
	encoder := gob.NewEncoder(&data)
	var seen, kept int64
	p.Literal = p.literal
	p.Row = func(row source.Row) error {
		if seen++; !p.selects(row) {
			return ctx.Err()
		}
		if i := position(row.Fields, p.ID); i >= 0 && row.Fields[i].Form == source.Cell && !p.literal(p.ID) {
			row.Fields[i].Text = strings.TrimSpace(row.Fields[i].Text)
		}
		for _, f := range row.Fields {
			if f.Form != source.JSON {
				p.columns[f.Name] = cmp.Or(p.columns[f.Name], new(column))
				p.columns[f.Name].see(row.Place, f)
			}
		}
		kept++
		data.Reset()
		return cmp.Or(ctx.Err(), encoder.Encode(row), insert.BindBlob(1, data.Bytes()), insert.Exec())
	}
	switch err := read(p.Reader); {
	case err != nil:
		return err
	case seen == 0:
		return invalid("the input has no records")
	case kept == 0:
		return invalid("none of the input's %d rows matches --where", seen)
	case kept < seen:
		p.Note(fmt.Sprintf("Left out %d of the %d rows, which do not match --where.", seen-kept, seen))
	}
	return nil
}

func (p *Plain) selects(row source.Row) bool {
	return !slices.ContainsFunc(p.Where, func(condition string) bool {
		path, text, _ := strings.Cut(condition, "=")
		f, ok := find(row.Fields, path)
		return !ok || textOf(f) != text
	})
}

func (p *Plain) convertRows(s *Staged, found *problems) error {
	rows, _, err := s.spool.Prepare(`SELECT data FROM rows ORDER BY rowid`)
	if err != nil {
		return err
	}
	defer rows.Close()
	parts, _, err := s.spool.Prepare(`INSERT INTO parts VALUES (?1, ?2, ?3, ?4, ?5)`)
	if err != nil {
		return err
	}
	defer parts.Close()
	var data bytes.Buffer
	decoder := gob.NewDecoder(&data)
	for !found.full() && rows.Step() {
		var row source.Row
		data.Write(rows.ColumnRawBlob(0))
		if err := decoder.Decode(&row); err != nil {
			return err
		}
		id, err := p.id(row)
		value := ""
		if err == nil {
			value, err = p.record(row)
		}
		switch {
		case err != nil:
			found.add(row.Place, err)
			if _, hasID := find(row.Fields, p.ID); !hasID && !p.Keyed && row.Place.File == "" && s.Lines == 0 {
				return nil // the flag is wrong, and every row would say so
			}
			continue
		case p.Part == "":
			err = p.add(s, found, row.Place, id, value)
		default:
			err = cmp.Or(parts.BindText(1, id), bindPlace(parts, 2, row.Place), parts.BindText(5, value[1:len(value)-1]), parts.Exec())
		}
		if err != nil {
			return err
		}
	}
	return rows.Err()
}

// record returns the object for which a row stands. With Part, that has one member.
func (p *Plain) record(row source.Row) (string, error) {
	nest, fields := p.Nest, row.Fields
	if p.Part != "" {
		f, err := need(row, "--part", p.Part)
		if nest = textOf(f); err != nil || nest == "" {
			return "", cmp.Or(err, invalid("the name of the part in %q is empty", f.Name))
		}
	}
	d := p.declared
	if nest != "" {
		nest, d, _ = d.field(nest)
	}
	var value string
	var err error
	if p.Value == "" {
		value, err = p.object(p.keep(fields, d, p.ID, p.Part), d, 0)
	} else if f, missing := need(row, "--value", p.Value); missing != nil {
		err = missing
	} else if members, isObject := objectIn(f); isObject {
		value, err = p.object(p.keep(members, d), d, 0)
	} else if nest == "" {
		err = invalid("%q must hold a JSON object, not %.40q; store it as one field with --nest", f.Name, textOf(f))
	} else {
		value, err = p.field(f, d, 0)
	}
	if nest != "" {
		value = "{" + quote(nest) + ":" + cmp.Or(value, "null") + "}"
	}
	return value, err
}

// keep drops what Omit names, and those of the fields that name the record for which its type has no place.
func (p *Plain) keep(fields []source.Field, d *declared, naming ...string) []source.Field {
	fields = slices.Clone(fields)
	for _, name := range p.Omit {
		if i := position(fields, name); i >= 0 {
			fields, p.omitted[name] = slices.Delete(fields, i, i+1), true
		}
	}
	for _, name := range naming {
		if i := position(fields, name); i >= 0 {
			if _, _, hasPlace := d.field(fields[i].Name); !hasPlace {
				fields = slices.Delete(fields, i, i+1)
			}
		}
	}
	for _, f := range fields {
		if _, inner, _ := d.field(f.Name); f.Form != source.JSON && inner == nil {
			p.guessed[f.Name] = true
		}
	}
	return fields
}

// joinParts adds a record for the rows of each ID.
func (p *Plain) joinParts(s *Staged, found *problems) error {
	if err := s.spool.Exec(`CREATE INDEX by_id ON parts (id)`); err != nil {
		return err
	}
	records, _, err := s.spool.Prepare(`SELECT id, line, item, file, min(rowid), sum(octet_length(member)) FROM parts GROUP BY id`)
	if err != nil {
		return err
	}
	defer records.Close()
	members, _, err := s.spool.Prepare(`SELECT '{' || group_concat(member, ',') || '}' FROM parts WHERE id = ?`)
	if err != nil {
		return err
	}
	defer members.Close()
	for err == nil && !found.full() && records.Step() {
		id, place := records.ColumnText(0), columnPlace(records, 1)
		if tooLarge := record.CheckSize(1, records.ColumnInt(5)); tooLarge != nil {
			found.add(place, tooLarge)
		} else if err = members.BindText(1, id); err == nil && members.Step() {
			err = p.add(s, found, place, id, members.ColumnText(0))
		}
		err = cmp.Or(err, members.Err(), members.Reset())
	}
	return cmp.Or(err, records.Err())
}

// add stages a record as a line of the format.
func (p *Plain) add(s *Staged, found *problems, place source.Place, id, value string) error {
	l := line{Type: recordType, Kind: p.Kind, ID: id, Value: jsontext.Value(value)}
	it, err := l.item()
	if err != nil {
		if len(source.Members(value)) > record.MaxParts {
			err = invalid("%s. Each top-level field is a part, so store them all under one, as in --nest stats", admin.Cause(err))
		} else if p.Part != "" && !l.Value.IsValid() {
			err = invalid("two rows of the ID %.64q have the same %q; choose among them with --where", id, p.Part)
		}
		found.add(place, err)
		return nil
	}
	text, err := l.encode()
	if err != nil {
		return err
	}
	return s.add(place, it.Key, false, text)
}

// noteGuesses points out what the person who imports may not expect.
func (p *Plain) noteGuesses() {
	for _, name := range slices.Sorted(maps.Keys(p.guessed)) {
		c := p.columns[name]
		if c.rounded.text != "" && !p.literal(name) {
			p.Note(fmt.Sprintf("The column %q may have lost digits in a spreadsheet, because %v has %s.", name, c.rounded.place, c.rounded.text))
		}
		if c.isText() && c.numbers+c.structures > 0 && c.firstText.text != "" && !p.literal(name) && source.Fold(name) != source.Fold(p.ID) {
			p.Note(fmt.Sprintf("The column %q is text, its numbers and JSON too, because %v has %s.", name, c.firstText.place, c.firstText.text))
		}
	}
	for _, name := range p.Text {
		has := func(column string) bool { return source.Fold(column) == source.Fold(name) }
		if !has(p.ID) && !slices.ContainsFunc(slices.Collect(maps.Keys(p.columns)), has) {
			p.Note(fmt.Sprintf("No row has the column %q that --text names.", name))
		}
	}
	for _, name := range p.Omit {
		if !p.omitted[name] {
			p.Note(fmt.Sprintf("No record has the field %q that --omit names.", name))
		}
	}
}
