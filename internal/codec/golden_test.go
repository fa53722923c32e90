package codec

import (
	"encoding/json"
	"math"
	"math/big"
	"net/netip"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// golden checks that v is stored and hashed as want, and that want and the others load as v.
func golden[V any](t *testing.T, v V, want string, others ...string) {
	t.Helper()
	c, err := NewValue[V]()
	require.NoError(t, err)
	data, err := c.Encode(v)
	require.NoError(t, err)
	assert.Equal(t, want, string(data))
	request, err := NewRequest(v)
	require.NoError(t, err)
	assert.Equal(t, want, string(request.literal))
	for _, text := range append(others, want, " "+want) {
		back, err := c.Decode([]byte(text))
		require.NoError(t, err, text)
		assert.Equal(t, v, back, text)
	}
}

// The bytes here hold on every version of Go, with or without GOEXPERIMENT=jsonv2.
func TestStoredBytesArePinned(t *testing.T) {
	type amount json.Number
	golden(t, json.Number("12.5"), `"12.5"`, `12.5`)
	golden(t, jsonv1.Number("12.5"), `"12.5"`, `12.5`)
	golden(t, json.Number(""), `""`, `null`)
	golden(t, json.Number("many"), `"many"`)
	golden(t, amount("1e400"), `"1e400"`)
	golden(t, []*json.Number{new(json.Number("1.0")), nil}, `["1.0",null]`, `[1.0,null]`)
	golden(t, map[json.Number]json.Number{"x": "-0"}, `{"x":"-0"}`, `{"x":-0}`)
	golden(t, json.RawMessage(`{"b":1.0,"a":"<é>"}`), `{"b":1.0,"a":"<é>"}`)
	golden(t, jsontext.Value(`[1e2]`), `[1e2]`)
	golden(t, []float64{0, math.Copysign(0, -1), 1e-6, 1e-7, 1.5e-10, 1e20, 1e21, math.MaxFloat64},
		`[0,-0,0.000001,1e-7,1.5e-10,100000000000000000000,1e+21,1.7976931348623157e+308]`)
	golden(t, []float32{0.1, 1e-6, 9e-7, 1e21}, `[0.1,0.000001,9e-7,1e+21]`)
	golden(t, 90*time.Second, `90000000000`)
	golden(t, time.Date(2026, 1, 2, 3, 4, 5, 600, time.UTC), `"2026-01-02T03:04:05.0000006Z"`)
	golden(t, "<&>\u2028\x00\x7f\n", "\"<&>\u2028\\u0000\x7f\\n\"")
	golden(t, [2]byte{1, 2}, `"AQI="`)
	golden(t, big.NewInt(7), `7`)
	golden(t, netip.MustParseAddr("::1"), `"::1"`)
}
