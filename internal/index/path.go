package index

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/fault"
)

const maxSteps = 16

// path is a parsed JSONPath. Its first step selects among a record's parts.
type path []step

// step selects children: the member with a name, the element at a position, or all of them.
type step struct {
	name     string
	position int // -1 unless it selects an element
	all      bool
	deep     bool // it selects among descendants too
}

const bracketed = `\[\s*(?:(\*)|(0|[1-9][0-9]{0,8})|'((?:[^'\\]|\\.)*)'|("(?:[^"\\]|\\.)*"))\s*\]`

var stepPattern = regexp.MustCompile(`^(?:(\.\.?)(\*|[A-Za-z_\x{80}-\x{10FFFF}][\w\x{80}-\x{10FFFF}]*)|(\.\.)?` + bracketed + `)`)

func parsePath(text string) (path, error) {
	refuse := func(why string) (path, error) {
		return nil, fault.New(fault.Invalid, "the path %.200q %s; write one like $.Score, $.Stats.Level, $.Bag[*].ID or $..ID", text, why)
	}
	rest, rooted := strings.CutPrefix(text, "$")
	if !rooted {
		return refuse("does not start with $")
	}
	var p path
	for rest != "" {
		m := stepPattern.FindStringSubmatch(rest)
		if m == nil {
			return refuse("cannot be read from " + strconv.Quote(rest[:min(len(rest), 40)]))
		}
		s := step{name: m[2], position: -1, all: m[2] == "*" || m[4] != "", deep: m[1] == ".." || m[3] != ""}
		if m[5] != "" {
			s.position, _ = strconv.Atoi(m[5]) // the pattern admits only small numbers
		} else if m[2] == "" && !s.all {
			quoted := m[7]
			if quoted == "" {
				quoted = `"` + strings.NewReplacer(`\\`, `\\`, `\'`, `'`, `"`, `\"`).Replace(m[6]) + `"`
			}
			name, err := jsontext.AppendUnquote(nil, quoted)
			if err != nil {
				return refuse("has a bad escape")
			}
			s.name = string(name)
		}
		if s.all {
			s.name = ""
		}
		p, rest = append(p, s), rest[len(m[0]):]
	}
	switch {
	case len(p) == 0:
		return refuse("names no field")
	case len(p) > maxSteps:
		return refuse("has over 16 steps")
	case p[0].position >= 0 && !p[0].deep:
		return refuse("starts with a position, and a record is not a list")
	}
	return p, nil
}

// many reports whether the path can select more than one value.
func (p path) many() bool {
	for _, s := range p {
		if s.all || s.deep {
			return true
		}
	}
	return false
}

// progress is a set of step counts: bit n is set if the first n steps lead to a value.
type progress uint32

// into returns the progress at a child, which is a member if position is -1.
func (p path) into(at progress, name string, position int) (next progress) {
	for i, s := range p {
		if at&(1<<i) == 0 {
			continue
		}
		if s.deep {
			next |= 1 << i
		}
		if s.all || s.position == position && s.name == name {
			next |= 2 << i
		}
	}
	return next
}

// reads reports whether the path can select anything in a part.
func (p path) reads(part string) bool { return p.into(1, part, -1) != 0 }

// each calls found with every string, number and boolean that the path selects in a part, in one pass.
func (p path) each(part string, data []byte, found func(jsontext.Value)) error {
	at := p.into(1, part, -1)
	if at == 0 {
		return nil
	}
	if value := jsontext.Value(bytes.TrimSpace(data)); value.Kind() != '{' && value.Kind() != '[' {
		p.scalar(at, value, found)
		return nil
	}
	return p.walk(jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true)), at, found)
}

func (p path) scalar(at progress, value jsontext.Value, found func(jsontext.Value)) {
	if at>>len(p) != 0 && value.Kind() != 'n' {
		found(value)
	}
}

func (p path) walk(d *jsontext.Decoder, at progress, found func(jsontext.Value)) error {
	kind := d.PeekKind()
	if at == 0 || kind != '{' && kind != '[' {
		value, err := d.ReadValue()
		if err == nil {
			p.scalar(at, value, found)
		}
		return err
	}
	_, err := d.ReadToken()
	for i := 0; err == nil && d.PeekKind() != '}' && d.PeekKind() != ']'; i++ {
		if kind == '[' {
			err = p.walk(d, p.into(at, "", i), found)
			continue
		}
		var name jsontext.Token
		if name, err = d.ReadToken(); err == nil {
			err = p.walk(d, p.into(at, name.String(), -1), found)
		}
	}
	if err == nil {
		_, err = d.ReadToken()
	}
	return err
}
