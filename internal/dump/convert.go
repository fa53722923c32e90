package dump

import (
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/dump/source"
)

// maxDepth is past what a record may have, so that what is left unconverted is refused later.
const maxDepth = 70

func quote(text string) string {
	quoted, _ := jsontext.AppendQuote(nil, text) // the readers pass on only UTF-8
	return string(quoted)
}

func unquote(value string) (text string, isString bool) {
	unquoted, err := jsontext.AppendUnquote(nil, []byte(value))
	return string(unquoted), err == nil
}

// within names the field in which an error arose.
func within(name string, err error) error {
	if err == nil {
		return nil
	}
	return invalid("in %.64q, %s", name, admin.Cause(err))
}

// field returns the JSON for a field of a row or of an object, or "" if the record is to lack it.
func (p *Plain) field(f source.Field, d *declared, depth int) (string, error) {
	if f.Form == source.JSON {
		if d != nil && (d.time || !d.allows("string")) && (f.Text == `""` || d.time && zeroDate.MatchString(textOf(f))) {
			return "", nil
		}
		return p.value(f.Text, d, depth)
	}
	c, text := p.columns[f.Name], strings.TrimSpace(f.Text)
	isTime := d != nil && d.time || d == nil && c.isTime() && (p.Zone != nil || p.Dates != "")
	switch {
	case isTime && !p.literal(f.Name):
		if isNull(text) || zeroDate.MatchString(text) {
			return "", nil
		}
		return p.timeJSON(text)
	case d != nil && d.text, d == nil && c.isText(), p.literal(f.Name):
		return quote(f.Text), nil
	case d == nil && f.Form == source.String && c.structures == 0:
		return quote(f.Text), nil
	case isNull(text):
		return "", nil
	case f.Form == source.String && d != nil && !strings.Contains(text, ","): // SQL's own numbers have a point and no comma
		return p.scalar(text, d, Notation{"point", p.Dates, p.Zone}, depth)
	}
	if numeric := d == nil && (!c.notNumber || jsonNumber.MatchString(text)); numeric || d.allows("integer") || d.allows("number") {
		number, ok := p.number(text)
		mayBeCode := numeric && strings.ContainsAny(plainSigns.Replace(text), " '") // such as a phone number
		switch unsure := thousandOrFraction.MatchString(text) && !c.hasPoint || !ok && looksNumeric(text) || mayBeCode; {
		case unsure && p.Decimal == "":
			return "", invalid("%.40q can be read in two ways; %s, or keep it with --text %q", text, askDecimal, f.Name)
		case numeric && !ok:
			return "", invalid("%.40q is not a number with a decimal %s; correct it, or keep it with --text %q", text, p.Decimal, f.Name)
		case numeric:
			return number, nil
		}
	}
	switch {
	case d != nil:
		return p.scalar(text, d, p.Notation, depth)
	case isBoolean(text):
		return strings.ToLower(text), nil
	}
	return p.value(text, nil, depth)
}

var (
	// booleans has what spreadsheets save in German, French and Spanish too.
	booleans = map[string]string{
		"true": "true", "t": "true", "yes": "true", "y": "true", "1": "true", "wahr": "true", "vrai": "true", "verdadero": "true",
		"false": "false", "f": "false", "no": "false", "n": "false", "0": "false", "falsch": "false", "faux": "false", "falso": "false",
	}
	// whole is a whole number, perhaps as a program that has only floats writes it.
	whole = regexp.MustCompile(`^(-?\d+)(\.0+)?$`)
)

// scalar reads text as a declared type.
func (p *Plain) scalar(text string, d *declared, n Notation, depth int) (string, error) {
	number, isNumber := n.number(text)
	switch boolean := booleans[strings.ToLower(text)]; {
	case d.time:
		return n.timeJSON(text)
	case isNumber && d.allows("number"):
		return number, nil
	case isNumber && d.allows("integer") && whole.MatchString(number):
		return whole.ReplaceAllString(number, "$1"), nil
	case isNumber && d.allows("integer") && strings.Contains(strings.ToUpper(number), "E+"):
		return "", invalid("%.40q may have lost digits in a spreadsheet; export again with the column formatted as text", text)
	case boolean != "" && d.allows("boolean"):
		return boolean, nil
	case (d.allows("object") || d.allows("array")) && isStructure(text):
		return p.value(text, d, depth)
	case d.allows("string"):
		return quote(text), nil
	case d.allows("object") || d.allows("array"):
		return "", invalid("%.40q is not %v; write it as JSON", text, d.shape)
	}
	return "", invalid("%.40q is not %v; correct it, or leave it empty", text, d.shape)
}

// value returns valid JSON with MongoDB's wrappers removed, and with names, times and the quoting of values as the type has them.
// What does not fit even so is left for Fit to name.
func (p *Plain) value(value string, d *declared, depth int) (_ string, err error) {
	if d == nil && !strings.Contains(value, `"$`) || depth > maxDepth {
		return value, nil
	}
	switch kind := jsontext.Value(value).Kind(); {
	case value == "{}" && d.allows("array") && !d.allows("object"): // Lua and PHP cannot tell the two apart
		return "[]", nil
	case value == "[]" && d.allows("object") && !d.allows("array"):
		return "{}", nil
	case kind == '{':
		fields := source.Members(value)
		if bare, ok, err := unwrap(fields); err != nil {
			return "", err
		} else if ok {
			return p.value(bare, d, depth)
		}
		return p.object(fields, d, depth)
	case kind == '[':
		var items []jsontext.Value
		err = json.Unmarshal([]byte(value), &items)
		texts := make([]string, len(items))
		for i := 0; i < len(items) && err == nil; i++ {
			texts[i], err = p.value(string(items[i]), d.items(), depth+1)
		}
		return "[" + strings.Join(texts, ",") + "]", err
	case d == nil:
	case kind == '"' && (d.time || !d.allows("string")):
		text, _ := unquote(value)
		text = strings.TrimSpace(text)
		if _, plain := p.number(text); !d.time && p.Decimal == "" && (thousandOrFraction.MatchString(text) || !plain && looksNumeric(text)) {
			return "", invalid("%.40q can be read in two ways; %s", text, askDecimal)
		}
		return p.scalar(text, d, p.Notation, depth)
	case kind == '0' && !d.allows("number"):
		return p.scalar(value, d, Notation{"point", p.Dates, p.Zone}, depth)
	}
	return value, nil
}

func (p *Plain) object(fields []source.Field, d *declared, depth int) (string, error) {
	members := make([]string, 0, len(fields))
	for _, f := range fields {
		name, inner, _ := d.field(f.Name)
		value, err := p.field(f, inner, depth+1)
		if err != nil {
			return "", within(f.Name, err)
		} else if value != "" {
			members = append(members, quote(name)+":"+value)
		}
	}
	return "{" + strings.Join(members, ",") + "}", nil
}
