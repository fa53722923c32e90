package codec

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type (
	writeOnly int
	readOnly  int
	loop      *loop
	nest      []nest
	web       map[string]web
	// price loses what is under a cent.
	price float64
	// fragile unmarshals a negative number but does not marshal one.
	fragile struct{ n *int }
)

var errNegative = errors.New("negative")

func (writeOnly) MarshalText() ([]byte, error) { return []byte("x"), nil }
func (*readOnly) UnmarshalText([]byte) error   { return nil }
func (p price) MarshalJSON() ([]byte, error)   { return fmt.Appendf(nil, "%.2f", p), nil }
func (p *price) UnmarshalJSON(b []byte) error  { return json.Unmarshal(b, (*float64)(p)) }
func (f *fragile) UnmarshalJSON(b []byte) error {
	return json.Unmarshal(b, &f.n)
}

func (f fragile) MarshalJSON() ([]byte, error) {
	if *f.n < 0 {
		return nil, errNegative
	}
	return json.Marshal(f.n)
}

type box[V any] struct{ V V }

func refusal[T any]() error {
	_, err := New[T]()
	return err
}

func TestNewRefusesTypesThatLoseData(t *testing.T) {
	type (
		hidden   struct{ secret int }
		shadowed struct {
			base
			Level int
		}
		stamped struct {
			time.Time
			Note string
		}
		quoted struct {
			On bool `json:",string"`
		}
		formatted struct {
			At time.Time `json:",format:unix"`
		}
		rest struct {
			Rest map[string]int `json:",embed"` //nolint:staticcheck // the linter predates this option
		}
	)
	for _, tc := range []struct {
		err          error
		path, reason string
	}{
		{refusal[int](), "", "not a struct"},
		{refusal[stamped](), "", "marshal methods"},
		{refusal[box[[]map[string]*hidden]](), "V[][].secret", "unexported"},
		{refusal[struct{ sync.Mutex }](), "Mutex.mu", "unexported"},
		{refusal[box[any]](), "V", "interface"},
		{refusal[box[chan int]](), "V", "no JSON form"},
		{refusal[box[func()]](), "V", "no JSON form"},
		{refusal[box[[1]complex64]](), "V[]", "no JSON form"},
		{refusal[box[shadowed]](), "V.Level", "also that of"},
		{refusal[box[writeOnly]](), "V", "without its unmarshal"},
		{refusal[box[readOnly]](), "V", "no marshal method"},
		{refusal[box[stamped]](), "V.Time", "named field"},
		{refusal[box[struct{ *big.Int }]](), "V.Int", "named field"},
		{refusal[struct{ *hidden }](), "hidden.secret", "unexported"},
		{refusal[rest](), "Rest", "named field"},
		{refusal[quoted](), "On", "string option"},
		{refusal[box[formatted]](), "V.At", "not supported"},
		{refusal[box[map[float64]int]](), "V", "map key"},
		{refusal[box[map[time.Time]int]](), "V", "map key"},
		{refusal[box[map[*big.Int]int]](), "V", "map key"},
		{refusal[box[loop]](), "V", "more pointers"},
		{refusal[struct {
			A int `json:"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"`
		}](), "A", "1 to 128 bytes"},
	} {
		t.Run(tc.reason, func(t *testing.T) { requireFault(t, tc.err, tc.path, tc.reason) })
	}
	_, err := NewValue[hidden]()
	requireFault(t, err, "secret", "unexported")
	_, err = NewRequest([]any{hidden{secret: 1}})
	requireFault(t, err, "[0].secret", "unexported")
}

func TestNewLimitsParts(t *testing.T) {
	type (
		p4   struct{ A, B, C, D int }
		fine struct {
			p4
			_ int
		}
	)
	assert.Equal(t, []string{"A", "B", "C", "D"}, mustNew[fine](t).Names())

	fields := make([]reflect.StructField, MaxParts+1)
	for i := range fields {
		fields[i] = reflect.StructField{Name: fmt.Sprint("F", i), Type: reflect.TypeFor[int]()}
	}
	_, _, err := planParts(reflect.StructOf(fields[:MaxParts]), nil)
	require.Nil(t, err)
	_, _, err = planParts(reflect.StructOf(fields), nil)
	requireFault(t, err, "", "limit is 256")
}

func advance[V any](t *testing.T, v V) error {
	t.Helper()
	next, changed, err := mustNew[box[V]](t).Advance(new(box[V]), &box[V]{v})
	if err != nil {
		assert.Nil(t, next)
		assert.Nil(t, changed)
	}
	return err
}

func TestAdvanceRefusesValuesThatWouldNotComeBack(t *testing.T) {
	for _, tc := range []struct {
		err          error
		path, reason string
	}{
		{advance(t, []float64{0, math.NaN()}), "V[1]", "finite"},
		{advance(t, map[int]float32{-4: float32(math.Inf(1))}), "V[-4]", "finite"},
		{advance(t, bag{[]item{3: {Name: "\xff"}}}), "V.Items[3].Name", "UTF-8"},
		{advance(t, map[string]int{"\xff": 1}), `V["\xff"]`, "UTF-8"},
		{advance(t, new([]int)), "V", "pointer to a nil"},
		{advance(t, time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)), "V", "RFC 3339"},
		{advance(t, time.Unix(0, 0).In(time.FixedZone("", 61))), "V", "whole minutes"},
		{advance(t, json.RawMessage(`{"a":1,"a":2}`)), "V", "valid JSON"},
		{advance(t, json.RawMessage("\"\xff\"")), "V", "valid JSON"},
		{advance(t, price(0.125)), "V", "different value"},
		{advance(t, map[cell]int{{"two words", 1}: 1}), "V", "different value"},
		{advance(t, cell{x: 1}), "V", "its own JSON"},
	} {
		t.Run(tc.reason, func(t *testing.T) { requireFault(t, tc.err, tc.path, tc.reason) })
	}
	require.NoError(t, advance(t, price(0.25)))
	require.ErrorIs(t, advance(t, &fragile{new(-1)}), errNegative)
}

func TestDecodeRefusesWhatCloneCouldNotCopy(t *testing.T) {
	c := mustNew[box[fragile]](t)
	v := new(box[fragile])
	require.ErrorIs(t, c.DecodePart(v, 0, []byte("-1")), errNegative)
	assert.Equal(t, v, c.Clone(v))
}

func nested(depth int) (n nest) {
	for n = (nest{}); depth > 1; depth-- {
		n = nest{n}
	}
	return n
}

func brackets(depth int) []byte {
	return []byte(strings.Repeat("[", depth) + strings.Repeat("]", depth))
}

func TestDepthLimit(t *testing.T) {
	v, err := NewValue[nest]()
	require.NoError(t, err)
	data, err := v.Encode(nested(MaxDepth))
	require.NoError(t, err)
	require.NoError(t, CheckPart("p", data))
	back, err := v.Decode(data)
	require.NoError(t, err)
	assert.Equal(t, nested(MaxDepth), back)
	require.NoError(t, advance(t, []json.RawMessage{brackets(MaxDepth - 1)}))

	ring := &tree{}
	ring.Left, ring.Right = ring, ring
	self := nest{nil}
	self[0] = self
	var hop any
	hop = &hop
	_, errHop := NewRequest(hop)
	_, errDecode := v.Decode(brackets(MaxDepth + 1))
	for _, err := range []error{
		advance(t, nested(MaxDepth+1)), advance(t, ring), advance(t, self), errHop, errDecode,
		advance(t, []json.RawMessage{brackets(MaxDepth)}),
		mustNew[box[[]json.RawMessage]](t).DecodePart(new(box[[]json.RawMessage]), 0, brackets(MaxDepth+1)),
		CheckPart("p", brackets(MaxDepth+1)),
	} {
		assert.ErrorContains(t, err, "64 levels")
	}
}

func TestSizeLimit(t *testing.T) {
	require.NoError(t, advance(t, strings.Repeat("a", MaxSize-2)))

	// Written out, this would have 2^60 nodes.
	shared := &tree{}
	for range 60 {
		shared = &tree{Left: shared, Right: shared}
	}
	wide := web{}
	for i := range 1000 {
		wide[fmt.Sprintf("%01000d", i)] = wide
	}
	for _, err := range []error{
		advance(t, strings.Repeat("a", MaxSize-1)),
		advance(t, make([]byte, MaxSize*3/4)),
		advance(t, make([]struct{}, math.MaxInt)),
		advance(t, shared),
		advance(t, wide),
		CheckPart("p", []byte(strings.Repeat("1", MaxSize+1))),
	} {
		assert.ErrorContains(t, err, "larger than 16 MiB")
	}
}

func TestCheckPart(t *testing.T) {
	require.NoError(t, CheckPart(strings.Repeat("é", MaxPartName/2), []byte(` {"a":"\u0000"} `)))
	require.NoError(t, CheckPart("p", []byte(strconv.Quote(`"`+strings.Repeat("[", 100)))))
	for _, name := range []string{"", "a\x00", "\xff", strings.Repeat("a", MaxPartName+1)} {
		require.ErrorContains(t, CheckPart(name, []byte("1")), "part's name")
	}
	for _, data := range []string{"", " ", "1 2", "[1,]", "NaN", "\"\xff\"", `"\udead"`, "\ufeff1"} {
		require.ErrorContains(t, CheckPart("p", []byte(data)), "not one valid JSON value", "%q", data)
	}
	requireFault(t, CheckPart("Bag", []byte(`{"x":[{"a":1,"\u0061":2}]}`)), "Bag.x[0].a", "twice")
}

func TestRequestsAreEncodedAsInFormat1(t *testing.T) {
	for want, v := range map[string]any{
		`null`: nil,
		`{"a":[1,"x",null],"b":{"V":1.5},"c":null}`: map[string]any{
			"c": new([]int), "b": &box[any]{1.5}, "a": []any{uint8(1), writeOnly(0), nil},
		},
	} {
		got, err := NewRequest(v)
		require.NoError(t, err)
		assert.Equal(t, want, string(got.literal))
	}
	_, err := NewRequest(map[writeOnly]int{1: 1, 2: 2})
	requireFault(t, err, `["x"]`, "two keys")
	_, err = NewRequest(box[any]{math.NaN()})
	requireFault(t, err, "V", "finite")
}
