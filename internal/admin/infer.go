package admin

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// maxMismatches bounds what one edit is told about its types.
const maxMismatches = 20

// inferredType is what has been seen at one place in a value. The items of a list share a place.
// Where nobody has declared a type, only what has been seen there is known to load.
type inferredType struct {
	seen   map[jsontext.Kind]int // how often each type was
	fields map[string]*inferredType
	items  *inferredType

	fraction, negative, freeText bool
	width                        int // of the widest number
}

// The widths of numbers, in order. A number that needs a wider type than any seen at its place may overflow.
const (
	int32Wide = iota
	uint32Wide
	int64Wide
	uint64Wide
	float32Wide
	float64Wide
	tooWide
)

var widthLimits = [...]string{
	"a 32-bit integer", "an unsigned 32-bit integer", "a 64-bit integer", "an unsigned 64-bit integer", "a 32-bit float", "a 64-bit float",
}

var typeNames = map[jsontext.Kind]string{
	'n': "null", 't': "true or false", '"': "a string", '0': "a number", '{': "an object", '[': "a list",
}

func typeOf(kind jsontext.Kind) jsontext.Kind {
	if kind == 'f' {
		return 't'
	}
	return kind
}

func describeNumber(text string) (fraction, negative bool, width int) {
	fraction, negative = strings.ContainsAny(text, ".eE"), text[0] == '-'
	fits := func(signed bool, bits int) bool {
		_, err := strconv.ParseUint(text, 10, bits)
		if signed {
			_, err = strconv.ParseInt(text, 10, bits)
		}
		return err == nil
	}
	switch f, _ := strconv.ParseFloat(text, 64); {
	case fits(true, 32):
		width = int32Wide
	case fits(false, 32):
		width = uint32Wide
	case fits(true, 64):
		width = int64Wide
	case fits(false, 64):
		width = uint64Wide
	case math.Abs(f) <= math.MaxFloat32:
		width = float32Wide
	case !math.IsInf(f, 0):
		width = float64Wide
	default:
		width = tooWide
	}
	return fraction, negative, width
}

func isTime(text string) bool {
	_, err := time.Parse(time.RFC3339, text)
	return err == nil
}

// mismatches returns a sentence for each way in which the game might fail to load the object after, having stored before.
func mismatches(before, after []byte) ([]string, error) {
	var s inferredType
	if err := s.learn(jsontext.NewDecoder(bytes.NewReader(before))); err != nil {
		return nil, err
	}
	f := typeCheck{Decoder: jsontext.NewDecoder(bytes.NewReader(after)), required: map[*inferredType][]string{}}
	err := f.check(&s)
	return f.mismatches, err
}

// learn adds the next value to what has been seen.
func (s *inferredType) learn(d *jsontext.Decoder) error {
	t, err := d.ReadToken()
	if err != nil {
		return err
	}
	if s.seen == nil {
		s.seen, s.fields = map[jsontext.Kind]int{}, map[string]*inferredType{}
	}
	s.seen[typeOf(t.Kind())]++
	switch t.Kind() {
	case '0':
		fraction, negative, width := describeNumber(t.String())
		s.fraction, s.negative, s.width = s.fraction || fraction, s.negative || negative, max(s.width, width)
	case '"':
		s.freeText = s.freeText || !isTime(t.String())
	case '[':
		for d.PeekKind() != ']' {
			if s.items == nil {
				s.items = &inferredType{}
			}
			if err := s.items.learn(d); err != nil {
				return err
			}
		}
		_, err = d.ReadToken()
	case '{':
		for t, err = d.ReadToken(); err == nil && t.Kind() != '}'; t, err = d.ReadToken() {
			name := t.String()
			if s.fields[name] == nil {
				s.fields[name] = &inferredType{}
			}
			if err := s.fields[name].learn(d); err != nil {
				return err
			}
		}
	}
	return err
}

// count is how many values have been seen.
func (s *inferredType) count() (n int) {
	for _, times := range s.seen {
		n += times
	}
	return n
}

// typeCheck holds a value against an inferred type.
type typeCheck struct {
	*jsontext.Decoder
	mismatches []string
	required   map[*inferredType][]string // the fields that every object at a place has had
}

// note records a mismatch of the value that was read last, or of its field.
func (f *typeCheck) note(field []string, format string, args ...any) {
	if len(f.mismatches) < maxMismatches {
		path := strings.Join(append(slices.Collect(f.StackPointer().Tokens()), field...), ".")
		f.mismatches = append(f.mismatches, fmt.Sprintf("%.200q ", path)+fmt.Sprintf(format, args...))
	}
}

// skip passes over the next value, and notes why it does not fit.
func (f *typeCheck) skip(format string, args ...any) error {
	err := f.SkipValue()
	f.note(nil, format, args...)
	return err
}

func (f *typeCheck) check(s *inferredType) error {
	kind := typeOf(f.PeekKind())
	if s.seen[kind] == 0 {
		was := slices.Max(slices.Collect(maps.Keys(s.seen)))
		return f.skip("was %s and would be %s", typeNames[was], typeNames[kind])
	}
	t, err := f.ReadToken()
	if err != nil {
		return err
	}
	switch kind {
	case '0':
		f.checkNumber(s, t.String())
	case '"':
		if !s.freeText && !isTime(t.String()) {
			f.note(nil, "was a time and would not be one")
		}
	case '[':
		for err == nil && f.PeekKind() != ']' {
			if s.items == nil {
				err = f.skip("is added to an empty list, so nothing shows what type it needs")
			} else {
				err = f.check(s.items)
			}
		}
		if err == nil {
			_, err = f.ReadToken()
		}
	case '{':
		err = f.checkFields(s)
	}
	return err
}

func (f *typeCheck) checkNumber(s *inferredType, text string) {
	room := s.width
	if s.fraction {
		room = max(room, float32Wide)
	}
	switch fraction, negative, width := describeNumber(text); {
	case fraction && !s.fraction:
		f.note(nil, "was a whole number and would have a fraction or an exponent")
	case width > room:
		f.note(nil, "would no longer fit %s", widthLimits[width-1])
	case negative && !s.negative && !s.fraction:
		f.note(nil, "would be negative, and the game's type may be unsigned")
	}
}

func (f *typeCheck) checkFields(s *inferredType) error {
	present := map[string]bool{}
	for f.PeekKind() != '}' {
		t, err := f.ReadToken()
		if err != nil {
			return err
		}
		name := t.String()
		if present[name] = true; s.fields[name] == nil {
			err = f.skip("would be added")
		} else {
			err = f.check(s.fields[name])
		}
		if err != nil {
			return err
		}
	}
	_, err := f.ReadToken()
	for _, name := range f.requiredBy(s) {
		if len(f.mismatches) == maxMismatches {
			break
		}
		if !present[name] {
			f.note([]string{name}, "would be dropped")
		}
	}
	return err
}

func (f *typeCheck) requiredBy(s *inferredType) []string {
	names, known := f.required[s]
	if !known {
		for name, field := range s.fields {
			if field.count() == s.seen['{'] {
				names = append(names, name)
			}
		}
		slices.Sort(names)
		f.required[s] = names
	}
	return names
}
