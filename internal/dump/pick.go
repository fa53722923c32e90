package dump

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/dump/source"
)

// mangledID is what a spreadsheet, or a program that has only floats, makes of a numeric ID.
var mangledID = regexp.MustCompile(`^\d+([.,]\d+)+$|^\d([.,]\d+)?[eE]\+\d+$`)

const lostDigits = "may have lost digits as a floating-point number; export again with the IDs formatted as text, or pass --text %q to keep it"

// find returns the field at a path of names with dots between them. A name may have dots of its own.
func find(fields []source.Field, path string) (source.Field, bool) {
	if i := position(fields, path); i >= 0 {
		return fields[i], true
	}
	outer, inner, nested := strings.Cut(path, ".")
	i := position(fields, outer)
	if !nested || i < 0 {
		return source.Field{}, false
	}
	members, _ := objectIn(fields[i])
	return find(members, inner)
}

// position finds a field by its name, or else by one that folds alike. Leading underscores count, since _id is not id.
func position(fields []source.Field, name string) int {
	if i := slices.IndexFunc(fields, func(f source.Field) bool { return f.Name == name }); i >= 0 || name == "" {
		return i
	}
	folded := source.Fold(name)
	return slices.IndexFunc(fields, func(f source.Field) bool {
		return source.Fold(f.Name) == folded && strings.HasPrefix(f.Name, "_") == strings.HasPrefix(name, "_")
	})
}

// textOf returns a field as a person would type it.
func textOf(f source.Field) string {
	if f.Form != source.JSON {
		return f.Text
	}
	if strings.HasPrefix(f.Text, `{"$`) {
		if bare, ok, _ := unwrap(source.Members(f.Text)); ok {
			f.Text = bare
		}
	}
	if text, isString := unquote(f.Text); isString {
		return text
	}
	return f.Text
}

// objectIn returns the members of a field that is an object, or the text of one.
func objectIn(f source.Field) ([]source.Field, bool) {
	value := jsontext.Value(textOf(f))
	if value.Kind() != '{' || !value.IsValid() || value.Compact() != nil {
		return nil, false
	}
	return source.Members(string(value)), true
}

func names(fields []source.Field) (names []string) {
	for _, f := range fields {
		names = append(names, f.Name)
	}
	return names
}

// need returns the field that a flag names.
func need(row source.Row, flag, path string) (source.Field, error) {
	f, ok := find(row.Fields, path)
	if ok {
		return f, nil
	}
	hint := ""
	if i := slices.IndexFunc(row.Fields, func(f source.Field) bool { return strings.HasPrefix(f.Text, "[{") }); i >= 0 && flag == "--id" {
		hint = ". If the records are in a list, name it, as in --from " + row.Fields[i].Name
	} else if flag == "--id" && !slices.ContainsFunc(row.Fields, func(f source.Field) bool { return !strings.HasPrefix(f.Text, "{") }) {
		hint = ". If these names are the IDs, pass --keyed in place of --id"
	}
	return f, invalid("%s%s", source.NoField(flag, path, names(row.Fields)), hint)
}

func (p *Plain) id(row source.Row) (string, error) {
	if p.ID == "" && p.Keyed {
		return row.Name, nil
	} else if p.ID == "" && row.Place.File != "" {
		return row.Place.File[:len(row.Place.File)-len(".json")], nil
	}
	f, err := need(row, "--id", p.ID)
	id := textOf(f)
	switch bare := f.Form == source.JSON && id == f.Text; {
	case err != nil || p.literal(f.Name):
	case f.Form == source.Cell && (id == "NULL" || id == `\N`), id == "":
		err = invalid("the ID in %q is empty; fill it in, or remove the record", f.Name)
	case (bare || f.Form == source.Cell) && mangledID.MatchString(id):
		err = invalid("the ID %.40q "+lostDigits, id, f.Name)
	case bare && strings.Trim(id, "-0123456789") != "":
		err = invalid("the ID in %q must be a string or a whole number, not %.40s%s", f.Name, id, nestedHint(f))
	case bare || f.Form == source.Cell:
		p.longIDs.see(row.Place, id)
	}
	return id, err
}

// longIDs notices IDs that have been through a float and still look whole, as a spreadsheet or JavaScript leaves them.
// At most one in 16 real Steam IDs is what a float prints, so it takes several such IDs, and no other, to show that.
type longIDs struct {
	first   source.Place
	rounded []string // the first few
	exact   bool     // one has digits that a float would lose
}

const (
	longIDDigits = 17
	enoughIDs    = 3
)

func (l *longIDs) see(place source.Place, id string) {
	if l.exact || len(id) < longIDDigits || strings.Trim(id, "0123456789") != "" {
		return
	}
	number, _ := strconv.ParseFloat(id, 64) // one that is out of range prints differently
	l.exact = strconv.FormatFloat(number, 'f', -1, 64) != id
	if len(l.rounded) < enoughIDs && !slices.Contains(l.rounded, id) {
		l.first, l.rounded = cmp.Or(l.first, place), append(l.rounded, id)
	}
}

func (l *longIDs) check(field string, found *problems) {
	if !l.exact && len(l.rounded) == enoughIDs {
		found.add(l.first, invalid("the ID %.40q, like every other of its length, "+lostDigits, l.rounded[0], field))
	}
}

func nestedHint(f source.Field) string {
	if members, _ := objectIn(f); len(members) > 0 {
		return fmt.Sprintf("; name a field inside it, as in --id %s.%s", f.Name, members[0].Name)
	}
	return ""
}
