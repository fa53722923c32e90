package index

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// Type says how a path's values are compared.
type Type string

// The types. A stored value of another type than its path's sorts as Any.
const (
	Any    Type = "any"    // by JSON type: booleans, then numbers, then text
	Number Type = "number" // also a number in a string, and a duration such as "1.5s" in nanoseconds
	Text   Type = "text"
	Time   Type = "time" // RFC 3339 text, as an instant
	Bool   Type = "bool"
)

// A value is stored as a tag and bytes that sort as it does. None is a prefix of another, so a compound key is its
// values one after the other. This is part of the stored format.
const (
	tagFalse = 1 + iota
	tagTrue
	tagNegative // then the bytes of its magnitude, inverted
	tagZero
	tagPositive // then the exponent, the digits and a zero byte
	tagTime     // then seconds and nanoseconds
	tagText     // then the text, in which bytes 0 and 1 are escaped, and a zero byte

	exponentBias = 1 << 15
	pastValues   = "\xff"
)

var (
	escaper   = strings.NewReplacer("\x00", "\x01\x01", "\x01", "\x01\x02")
	unescaper = strings.NewReplacer("\x01\x01", "\x00", "\x01\x02", "\x01")
)

const emptyText = string(rune(tagText)) + "\x00"

// encode returns the stored form of a string, number or boolean, and the type that it was taken as.
// The form is empty if the value is past the limits.
func encode(v jsontext.Value, t Type, fold bool) (stored string, as Type) {
	switch v.Kind() {
	case 'f':
		return string(rune(tagFalse)), Bool
	case 't':
		return string(rune(tagTrue)), Bool
	case '0':
		return encodeNumber(v), Number
	}
	text, err := jsontext.AppendUnquote(nil, v)
	if err != nil {
		return "", Text
	}
	number := jsontext.Value(text)
	if seconds, ok := bytes.CutSuffix(text, []byte("s")); ok && t == Number {
		number = slices.Concat(seconds, []byte("e9"))
	}
	if t == Number && number.Kind() == '0' && number.IsValid() {
		return encodeNumber(bytes.TrimSpace(number)), Number
	}
	if at := new(time.Time); t == Time && at.UnmarshalText(text) == nil {
		out := binary.BigEndian.AppendUint64([]byte{tagTime}, uint64(at.Unix())^1<<63)
		return string(binary.BigEndian.AppendUint32(out, uint32(at.Nanosecond()))), Time
	}
	if fold {
		text = Fold(text)
	}
	escaped := escaper.Replace(string(text))
	if len(escaped) > MaxValue {
		return "", Text
	}
	return string(rune(tagText)) + escaped + "\x00", Text
}

// Fold returns text without its case and its Unicode form.
func Fold(text []byte) []byte { return norm.NFKC.Bytes(cases.Fold().Bytes(norm.NFKD.Bytes(text))) }

// encodeNumber writes a JSON number as 0.digits times ten to an exponent, which loses nothing.
func encodeNumber(number []byte) string {
	text, negative := strings.CutPrefix(string(number), "-")
	var exponent int64
	if at := strings.IndexAny(text, "eE"); at >= 0 {
		exponent, _ = strconv.ParseInt(text[at+1:], 10, 32) // past its range, it gives a number that is refused below
		text = text[:at]
	}
	whole, fraction, _ := strings.Cut(text, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	exponent += int64(len(digits) - len(fraction))
	switch digits = strings.TrimRight(digits, "0"); {
	case digits == "":
		return string(rune(tagZero))
	case len(digits) > MaxValue || exponent < -exponentBias || exponent >= exponentBias:
		return ""
	}
	out := binary.BigEndian.AppendUint16(append(make([]byte, 0, 32), tagPositive), uint16(exponent+exponentBias))
	if out = append(append(out, digits...), 0); negative {
		invert(out)
		out[0] = tagNegative
	}
	return string(out)
}

func invert(b []byte) {
	for i := range b {
		b[i] = ^b[i]
	}
}

// Value is one value of a key, as it is compared: folded if its index folds, and a time in UTC.
type Value struct {
	Type Type
	Text string // a number or a boolean as JSON, a time as RFC 3339, text as it is
}

// JSON returns the value as a query takes it.
func (v Value) JSON() jsontext.Value {
	if v.Type == Number || v.Type == Bool {
		return jsontext.Value(v.Text)
	}
	quoted, _ := jsontext.AppendQuote(nil, v.Text) // it replaces what is not UTF-8
	return quoted
}

// Decode takes the key of an entry apart. It stops at damage.
func Decode(key string) (values []Value) {
	for key != "" {
		tag, rest := key[0], key[1:]
		var v Value
		switch {
		case tag == tagFalse, tag == tagTrue:
			v = Value{Bool, strconv.FormatBool(tag == tagTrue)}
		case tag == tagZero:
			v = Value{Number, "0"}
		case (tag == tagNegative || tag == tagPositive) && len(rest) > 3:
			v.Type = Number
			v.Text, rest = decodeNumber(rest, tag == tagNegative)
		case tag == tagTime && len(rest) >= 12:
			at := time.Unix(int64(binary.BigEndian.Uint64([]byte(rest[:8]))^1<<63), int64(binary.BigEndian.Uint32([]byte(rest[8:12]))))
			v, rest = Value{Time, at.UTC().Format(time.RFC3339Nano)}, rest[12:]
		case tag == tagText:
			v.Text, rest, _ = strings.Cut(rest, "\x00")
			v = Value{Text, unescaper.Replace(v.Text)}
		default:
			return values
		}
		values, key = append(values, v), rest
	}
	return values
}

func decodeNumber(stored string, negative bool) (text, rest string) {
	b, sign := []byte(stored), ""
	if negative {
		invert(b)
		sign = "-"
	}
	digits, after, _ := strings.Cut(string(b[2:]), "\x00")
	const plain = 24 // the most zeros that are written out
	switch exponent := int(binary.BigEndian.Uint16(b)) - exponentBias; {
	case exponent >= len(digits) && exponent-len(digits) <= plain:
		text = digits + strings.Repeat("0", exponent-len(digits))
	case exponent > 0 && exponent < len(digits):
		text = digits[:exponent] + "." + digits[exponent:]
	case exponent <= 0 && -exponent <= plain:
		text = "0." + strings.Repeat("0", -exponent) + digits
	default:
		text = digits + "e" + strconv.Itoa(exponent-len(digits))
	}
	return sign + text, stored[len(stored)-len(after):]
}

// JSON returns the values of a key as a query takes them.
func JSON(key string) (values []jsontext.Value) {
	for _, v := range Decode(key) {
		values = append(values, v.JSON())
	}
	return values
}

// Describe returns a key as JSON values, for a person to read.
func Describe(key string) string {
	var texts []string
	for _, v := range JSON(key) {
		texts = append(texts, string(v))
	}
	return strings.Join(texts, ", ")
}
