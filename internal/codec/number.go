package codec

import (
	"bytes"
	stdjson "encoding/json"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// isJSONNumber reports whether t is json.Number, whose marshal methods depend on the
// version of Go. It is always written as a string, and read from a string or a number.
func isJSONNumber(t reflect.Type) bool {
	return t == reflect.TypeFor[stdjson.Number]() || t == reflect.TypeFor[jsonv1.Number]()
}

// methodOfNumber reports whether t has the method of iface, if at all, from json.Number.
func methodOfNumber(t, iface reflect.Type) bool {
	if iface != reflect.TypeFor[json.MarshalerTo]() && iface != reflect.TypeFor[json.UnmarshalerFrom]() {
		return false
	}
	if t.Kind() == reflect.Struct {
		sf, ok := t.FieldByName("Number")
		return ok && sf.Anonymous && isJSONNumber(sf.Type)
	}
	return isJSONNumber(t)
}

// numberOptions holds the library to the same rule.
var numberOptions = json.JoinOptions(
	json.WithMarshalers(json.JoinMarshalers(json.MarshalToFunc(writeNumber[stdjson.Number]), json.MarshalToFunc(writeNumber[jsonv1.Number]))),
	json.WithUnmarshalers(json.JoinUnmarshalers(json.UnmarshalFunc(readNumber[stdjson.Number]), json.UnmarshalFunc(readNumber[jsonv1.Number]))),
)

func writeNumber[N ~string](enc *jsontext.Encoder, n N) error {
	return enc.WriteToken(jsontext.String(string(n)))
}

func readNumber[N ~string](data []byte, n *N) error {
	var text string
	if jsontext.Value(data).Kind() == '0' {
		text = string(data)
	} else if err := json.Unmarshal(data, &text); err != nil {
		return err
	}
	*n = N(text)
	return nil
}

// AppendFloat spells a finite number as JavaScript does, except that -0 keeps its sign.
func AppendFloat(b []byte, f float64, bits int) []byte {
	least, limit := 1e-6, 1e21
	if bits == 32 {
		least, limit = float64(float32(least)), float64(float32(limit))
	}
	if size := math.Abs(f); size == 0 || least <= size && size < limit {
		return strconv.AppendFloat(b, f, 'f', -1, bits)
	}
	b = strconv.AppendFloat(b, f, 'e', -1, bits)
	if exponent := b[len(b)-len("e-07"):]; string(exponent[:3]) == "e-0" {
		exponent[2] = exponent[3]
		b = b[:len(b)-1]
	}
	return b
}

func isWholeNumber(digits []byte) bool {
	return len(digits) == 1 || len(digits) > 1 && digits[0] != '0'
}

func (s *scanner) integer(n *node, p unsafe.Pointer) bool {
	negative := n.kind == kindInt && s.take('-')
	digits := s.digits()
	if !isWholeNumber(digits) || len(digits) > 20 || len(digits) == 20 && string(digits) > "18446744073709551615" {
		return false
	}
	var v uint64
	for _, c := range digits {
		v = v*10 + uint64(c-'0')
	}
	limit := uint64(math.MaxUint64) >> (64 - 8*n.size)
	if n.kind == kindInt {
		limit >>= 1
	}
	if negative {
		storeUint(p, n.size, -v)
		return v <= limit+1
	}
	storeUint(p, n.size, v)
	return v <= limit
}

func (s *scanner) float(n *node, p unsafe.Pointer) bool {
	start := s.pos
	s.take('-')
	if !isWholeNumber(s.digits()) || s.take('.') && len(s.digits()) == 0 {
		return false
	}
	if s.take('e') || s.take('E') {
		_ = s.take('+') || s.take('-')
		s.digits()
	}
	f, err := strconv.ParseFloat(borrow(s.data[start:s.pos]), int(n.size)*8)
	if n.size == 4 {
		*(*float32)(p) = float32(f)
	} else {
		*(*float64)(p) = f
	}
	return err == nil
}

// appendNumber appends the one spelling of a JSON number that all its equals share, without rounding.
// A whole number of up to 21 digits is written in full. Anything that is not a number is appended as it is.
func appendNumber(b, number []byte) []byte {
	s := scanner{data: number}
	negative := s.take('-')
	digits := slices.Clip(s.digits())
	exponent := 0
	if s.take('.') {
		fraction := s.digits()
		digits, exponent = append(digits, fraction...), -len(fraction)
	}
	if s.take('e') || s.take('E') {
		written, err := strconv.ParseInt(string(number[s.pos:]), 10, 31)
		if exponent += int(written); err != nil {
			digits = nil
		}
	}
	if len(digits) == 0 {
		return append(b, number...)
	}
	digits = bytes.TrimLeft(digits, "0")
	significant := bytes.TrimRight(digits, "0")
	if exponent += len(digits) - len(significant); len(digits) == 0 {
		return append(b, '0')
	}
	if negative {
		b = append(b, '-')
	}
	if b = append(b, significant...); exponent >= 0 && exponent <= 21-len(significant) {
		return append(b, strings.Repeat("0", exponent)...)
	}
	return strconv.AppendInt(append(b, 'e'), int64(exponent), 10)
}
