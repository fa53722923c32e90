package codec

import (
	"bytes"
	"encoding/json"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func validator(t require.TestingT, schema []byte) func([]byte) error {
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	require.NoError(t, compiler.AddResource("urn:type", doc))
	compiled, err := compiler.Compile("urn:type")
	require.NoError(t, err, "%s", schema)
	return func(data []byte) error {
		v, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
		require.NoError(t, err, "%s", data)
		return compiled.Validate(v)
	}
}

var (
	otherValues = strings.Fields(`null true 0 -0 -1 1.0 1.5 1e2 127 128 -128 -129 255 256 32768 65536 2147483648 4294967296
		9223372036854775807 9223372036854775808 -9223372036854775809 18446744073709551615 18446744073709551616
		3.4028235e38 3.4028236e38 1e309 1e-999 "" "x" "7" "07" "-0" "-129" "256" "1.0" "AQID" "AQI=" "AQ==" "AQ" "AQ\nID"
		"2026-01-02T03:04:05.5+01:00" "2026-02-30T00:00:00Z" "2026-12-31T23:59:60Z" "2026-01-02t03:04:05z" "2026-01-02T03:04:05+24:00"
		"blade" "coin" "wand" [] [null] [1,2] {} {"F0":null} {"kind":"blade"} {"value":1,"kind":"coin"} {"kind":null}`)
	otherNames = strings.Fields(`x f0 F_1 0 -1 007 +1 127 128 -128 -129 255 256 65535 65536 18446744073709551615 18446744073709551616 kind Kind value edge Edge E-DGE ſharp level`)
)

// spoil replaces, renames, adds or removes one thing in the JSON.
func spoil(t *rapid.T, data []byte) []byte {
	all := []*element{parse(data)}
	for i := 0; i < len(all); i++ {
		all = append(all, all[i].children...)
	}
	target := rapid.SampledFrom(all).Draw(t, "target")
	value := &element{raw: []byte(rapid.SampledFrom(otherValues).Draw(t, "value")), name: rapid.SampledFrom(otherNames).Draw(t, "name")}
	switch choice := rapid.IntRange(0, 4).Draw(t, "change"); {
	case target.children == nil || choice == 0:
		target.raw, target.children = value.raw, nil
	case choice == 1 || len(target.children) == 0:
		target.children = append(target.children, value)
	case choice == 2:
		target.children[len(target.children)-1].name = value.name
	case choice == 3:
		target.children = target.children[1:]
	default:
		slices.Reverse(target.children)
	}
	return all[0].appendWithout(nil, nil)
}

// requireAgreement allows only the differences that the contract of JSONSchema lists.
func requireAgreement(t require.TestingT, n *node, validate func([]byte) error, data []byte) (accepted bool) {
	err, invalid := decode(n, n.alloc(), data, false), validate(data)
	switch {
	case err == nil:
		require.NoError(t, invalid, "%v: %s", n.typ, data)
	case invalid == nil:
		require.Regexp(t, `twice|type, (codec.uuid|netip.Addr|big.Int);|unmarshal method of`, err.Reason, "%v: %s", n.typ, data)
	}
	return err == nil
}

func TestJSONSchemaAgreesWithTheDecoderOnRandomTypes(t *testing.T) {
	verdicts := map[bool]int{}
	rapid.Check(t, func(t *rapid.T) {
		for range 3 {
			n, p := drawValue(t)
			validate := validator(t, document(n.describe))
			data, err := encode(n, p, false)
			require.Nil(t, err)
			require.NoError(t, validate(data))
			for range 15 {
				verdicts[requireAgreement(t, n, validate, spoil(t, data))]++
			}
		}
	})
	assert.Greater(t, min(verdicts[true], verdicts[false]), 500)
}

type (
	loot  interface{}
	blade struct {
		Unknown
		Edge  uint8
		Sharp bool `json:",case:ignore"`
	}
	chest struct {
		*base
		Inside []loot
		Sharp  *int8 `json:",case:ignore,string"`
		Price  json.Number
		At     time.Time
	}
	coin int16
)

var lootUnion = Union("kind", map[string]loot{"blade": blade{}, "chest": &chest{}, "coin": coin(0), "gem": new(big.Int), "tree": tree{}})

func TestJSONSchemaAgreesWithTheDecoderOnUnions(t *testing.T) {
	values, err := NewValue[[]loot](lootUnion)
	require.NoError(t, err)
	validate := validator(t, values.JSONSchema())
	sample := []loot{blade{Edge: 1}, nil, &chest{base: &base{}, Inside: []loot{coin(1), &chest{}, blade{}}}, big.NewInt(2), tree{Left: &tree{}}}
	data, err := values.Encode(sample)
	require.NoError(t, err)
	back, err := values.Decode(data)
	require.NoError(t, err)
	require.Equal(t, sample, back)
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			requireAgreement(t, values.root, validate, spoil(t, data))
		}
	})
}

func TestJSONSchemaAgreesWithTheDecoderOnEachLeaf(t *testing.T) {
	for _, typ := range leafTypes {
		n, err := planWith(typ, forStorage, nil)
		require.Nil(t, err)
		validate := validator(t, document(n.describe))
		for _, value := range otherValues {
			requireAgreement(t, n, validate, []byte(value))
		}
	}
	for _, typ := range keyTypes {
		n, err := planWith(reflect.MapOf(typ, typ), forStorage, nil)
		require.Nil(t, err)
		validate := validator(t, document(n.describe))
		for _, name := range otherNames {
			requireAgreement(t, n, validate, []byte(`{"`+name+`":null}`))
		}
	}
}

func TestJSONSchemaOfARecord(t *testing.T) {
	c := mustNew[struct {
		Name  string
		Level uint8
		Bag   []item
	}](t)
	assert.Equal(t, c.JSONSchema(), c.JSONSchema())
	validate := validator(t, c.JSONSchema())
	require.NoError(t, validate([]byte(`{"Level":255,"Bag":[{"name":"a"}],"Title":1}`)))
	for data, want := range map[string]string{
		`{"Level":300}`: "/Level", `{"name":"a"}`: "'name'", `{"Bag":[{"Name":"a"}]}`: "/Bag/0", `null`: "want object",
	} {
		require.ErrorContains(t, validate([]byte(data)), want)
	}
}
