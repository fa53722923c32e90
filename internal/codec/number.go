package codec

import (
	stdjson "encoding/json"
	"math"
	"reflect"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// isJSONNumber reports whether t is json.Number, whose marshal methods depend on the
// version of Go. It is always written as a string, and read from a string or a number.
func isJSONNumber(t reflect.Type) bool {
	return t == reflect.TypeFor[stdjson.Number]() || t == reflect.TypeFor[jsonv1.Number]()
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

// appendFloat spells a finite number as JavaScript does, except that -0 keeps its sign.
func appendFloat(b []byte, f float64, bits int) []byte {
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
