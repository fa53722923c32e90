package codec

import (
	"bytes"
	"flag"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// A seed on the command line is parsed later, and wins.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

type octet uint8

var (
	keyTypes = []reflect.Type{
		reflect.TypeFor[string](), reflect.TypeFor[label](), reflect.TypeFor[int](), reflect.TypeFor[int8](),
		reflect.TypeFor[int16](), reflect.TypeFor[itemID](), reflect.TypeFor[uint8](), reflect.TypeFor[octet](),
		reflect.TypeFor[uint16](), reflect.TypeFor[uint32](), reflect.TypeFor[uint64](), reflect.TypeFor[time.Duration](),
		reflect.TypeFor[uuid](), reflect.TypeFor[netip.Addr](),
	}
	leafTypes = append([]reflect.Type{
		reflect.TypeFor[bool](), reflect.TypeFor[float32](), reflect.TypeFor[float64](), reflect.TypeFor[[]byte](),
		reflect.TypeFor[[3]byte](), timeType, reflect.TypeFor[big.Int](),
	}, keyTypes...)
)

func drawType(t *rapid.T, depth int) reflect.Type {
	choice := rapid.IntRange(0, 6).Draw(t, "kind")
	switch {
	case depth == 0 || choice > 4:
		return rapid.SampledFrom(leafTypes).Draw(t, "leaf")
	case choice == 0:
		fields := make([]reflect.StructField, rapid.IntRange(0, 4).Draw(t, "fields"))
		for i := range fields {
			typ := drawType(t, depth-1)
			tag := rapid.SampledFrom([]string{"", "", fmt.Sprint("é<", i)}).Draw(t, "name")
			// The library's omitzero drops -0 and obeys IsZero methods; ours does neither.
			if (typ.Kind() == reflect.Slice || typ.Kind() == reflect.String || typ.Kind() == reflect.Int) && rapid.Bool().Draw(t, "optional") {
				tag += ",omitzero"
			}
			if isNumber(typ) && rapid.Bool().Draw(t, "quoted") {
				tag += ",string"
			}
			fields[i] = reflect.StructField{Name: fmt.Sprint("F", i), Type: typ, Tag: reflect.StructTag(`json:"` + tag + `"`)}
		}
		return reflect.StructOf(fields)
	case choice == 1:
		return reflect.SliceOf(drawType(t, depth-1))
	case choice == 2:
		return reflect.MapOf(rapid.SampledFrom(keyTypes).Draw(t, "key"), drawType(t, depth-1))
	case choice == 3:
		return reflect.ArrayOf(rapid.IntRange(0, 2).Draw(t, "length"), drawType(t, depth-1))
	}
	elem := drawType(t, depth-1)
	if isReference(elem) {
		return elem
	}
	return reflect.PointerTo(elem)
}

func isReference(t reflect.Type) bool {
	_, ok := referenceKinds[t.Kind()]
	return ok
}

// scramble changes some of v to random storable values, in place where it can.
func scramble(t *rapid.T, v reflect.Value) {
	if rapid.IntRange(0, 5).Draw(t, "keep") == 5 {
		return
	}
	switch p := v.Addr().Interface().(type) {
	case *time.Time:
		*p = time.Unix(rapid.Int64Range(-6e10, 2e11).Draw(t, "s"), rapid.Int64Range(0, 1e9-1).Draw(t, "ns")).
			In(time.FixedZone("", 60*rapid.IntRange(-1439, 1439).Draw(t, "offset")))
		return
	case *big.Int:
		p.Lsh(big.NewInt(rapid.Int64().Draw(t, "big")), 70)
		return
	case *netip.Addr:
		*p = netip.AddrFrom4(rapid.Make[[4]byte]().Draw(t, "addr"))
		return
	}
	if isReference(v.Type()) && rapid.IntRange(0, 7).Draw(t, "nil") == 7 {
		v.SetZero()
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for _, f := range v.Fields() {
			scramble(t, f)
		}
	case reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		scramble(t, v.Elem())
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Slice && v.Len() == 0 {
			n := rapid.IntRange(0, 3).Draw(t, "len")
			v.Set(reflect.MakeSlice(v.Type(), n, n))
		}
		for i := range v.Len() {
			scramble(t, v.Index(i))
		}
	case reflect.Map:
		if v.IsNil() {
			v.Set(reflect.MakeMap(v.Type()))
		}
		for range rapid.IntRange(0, 10).Draw(t, "len") {
			key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			scramble(t, key)
			if old := v.MapIndex(key); old.IsValid() {
				value.Set(old)
			}
			scramble(t, value)
			v.SetMapIndex(key, value)
		}
	case reflect.String:
		v.SetString(rapid.String().Draw(t, "string"))
	case reflect.Bool:
		v.SetBool(rapid.Bool().Draw(t, "bool"))
	case reflect.Float32:
		v.SetFloat(float64(rapid.Float32().Draw(t, "float32")))
	case reflect.Float64:
		v.SetFloat(rapid.Float64().Draw(t, "float64"))
	default:
		bits := rapid.OneOf(rapid.Uint64(), rapid.SampledFrom([]uint64{math.MaxUint64, 1 << 63, 1 << 31, 1 << 7})).Draw(t, "bits")
		if v.CanInt() {
			v.SetInt(int64(bits))
		} else {
			v.SetUint(bits)
		}
	}
}

func drawValue(t *rapid.T) (*node, unsafe.Pointer) {
	n, err := planWith(drawType(t, 3), forStorage, nil)
	require.Nil(t, err)
	p := n.alloc()
	scramble(t, n.at(p))
	return n, p
}

func libraryJSON(t require.TestingT, n *node, p unsafe.Pointer) string {
	data, err := json.Marshal(n.pointer(p), jsonOptions)
	require.NoError(t, err)
	return string(data)
}

func TestEncodingIsTheLibrarysAndComesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			n, p := drawValue(t)
			data, err := encode(n, p, false)
			require.Nil(t, err)
			require.Equal(t, libraryJSON(t, n, p), string(data))
			require.NoError(t, CheckPart("p", data))

			fast, slow := n.alloc(), n.alloc()
			require.Nil(t, read(n, fast, data, false, false), "the reader must know the encoder's spelling: %s", data)
			require.Nil(t, read(n, slow, data, false, true))
			want := string(data)
			clear(data)
			require.Equal(t, want, libraryJSON(t, n, fast))
			require.True(t, n.equal(p, fast))
			require.True(t, n.equal(p, slow))
		}
	})
}

func TestCopiesAreIndependentAndEqualMeansSameJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			n, p := drawValue(t)
			before, clone := libraryJSON(t, n, p), n.alloc()
			new(copier).copy(n, clone, p)
			require.Equal(t, before, libraryJSON(t, n, clone))
			require.True(t, n.equal(p, clone))

			scramble(t, n.at(clone))
			require.Equal(t, before, libraryJSON(t, n, p))
			same := before == libraryJSON(t, n, clone)
			require.Equal(t, same, n.equal(p, clone))
			require.Equal(t, same, n.equal(clone, p))
		}
	})
}

// requireReaderAgrees checks that the decoder and the library accept the same JSON, as the same value.
func requireReaderAgrees(t require.TestingT, n *node, data []byte, quoted bool) {
	ours, theirs := n.alloc(), n.alloc()
	err, libraryErr := decode(n, ours, data, quoted), json.Unmarshal(data, n.pointer(theirs), jsonOptions, json.StringifyNumbers(quoted))
	switch {
	case err == nil && libraryErr != nil:
		// Only the decoder reads 1.0, 1e2 and -0 as integers.
		require.Regexp(t, `\d[.eE]|-0`, string(data), "%v: %v", n.typ, libraryErr)
	case err != nil && libraryErr == nil:
		require.Regexp(t, "does not keep|levels deep|does not marshal|time.Time", err.Reason, "%v: %s", n.typ, data)
	case err == nil:
		require.True(t, n.equal(ours, theirs), "%v: %s", n.typ, data)
	}
}

func TestDecoderAgreesWithTheLibrary(t *testing.T) {
	noise := rapid.SampledFrom([]string{"", "0", "9", "-", ".", "e+", ",", ":", `"`, `\`, " ", "[", "]", "{", "}", "=", "null", "\xff", "\n"})
	rapid.Check(t, func(t *rapid.T) {
		for range 5 {
			n, p := drawValue(t)
			data := []byte(libraryJSON(t, n, p))
			for range 20 {
				from := rapid.IntRange(0, len(data)).Draw(t, "from")
				to := min(len(data), from+rapid.IntRange(0, 2).Draw(t, "cut"))
				requireReaderAgrees(t, n, slices.Concat(data[:from], []byte(noise.Draw(t, "noise")), data[to:]), false)
			}
		}
	})
}

func TestConcurrentUse(t *testing.T) {
	c := mustNew[hero](t)
	old := newHero()
	var wg sync.WaitGroup
	for _, edit := range heroEdits {
		wg.Go(func() {
			for range 20 {
				draft := c.Clone(old)
				edit(draft)
				next, changed, err := c.Advance(old, draft)
				if assert.NoError(t, err) && assert.Len(t, changed, 1) {
					loaded := *old
					assert.NoError(t, c.DecodePart(&loaded, changed[0].Index, changed[0].Data))
					assert.True(t, c.Equal(next, &loaded))
				}
			}
		})
	}
	wg.Wait()
}

func FuzzDecodePart(f *testing.F) {
	c := mustNew[hero](f)
	_, parts, err := c.Advance(nil, newHero())
	require.NoError(f, err)
	for _, part := range parts {
		f.Add(uint8(part.Index), part.Data)
	}
	f.Fuzz(func(t *testing.T, part uint8, data []byte) {
		index := int(part) % len(parts)
		field := c.layout.fields[index]
		requireReaderAgrees(t, field.node, data, field.quoted)
		var h hero
		if err := c.DecodePart(&h, index, data); err != nil {
			require.ErrorAs(t, err, new(*Error))
			return
		}
		require.NoError(t, CheckPart("p", data))
		again, err := c.EncodePart(c.Clone(&h), index)
		require.NoError(t, err)
		require.True(t, c.Equal(&h, load(t, c, new(hero), []Change{{index, again}})))
	})
}

func FuzzAdvance(f *testing.F) {
	type scalars struct {
		S map[string]string
		F float64
		G float32
		T time.Time
	}
	c := mustNew[scalars](f)
	f.Add("a\x00\u2028", 1e21, float32(1e-7), int64(1e9), 3600)
	f.Add("\xff", math.NaN(), float32(0), int64(-1e12), 1)
	f.Fuzz(func(t *testing.T, s string, x float64, y float32, seconds int64, offset int) {
		draft := &scalars{map[string]string{s: s}, x, y, time.Unix(seconds, 0).In(time.FixedZone("", offset))}
		next, changed, err := c.Advance(nil, draft)
		if err != nil {
			require.ErrorAs(t, err, new(*Error))
			return
		}
		require.True(t, c.Equal(next, draft))
		require.True(t, c.Equal(next, load(t, c, new(scalars), changed)))
	})
}

func FuzzCheckPart(f *testing.F) {
	f.Add([]byte(`{"a":["\"[",1]}`))
	f.Add(brackets(MaxDepth + 1))
	f.Fuzz(func(t *testing.T, data []byte) {
		valid := jsontext.Value(data).IsValid()
		for d := jsontext.NewDecoder(bytes.NewReader(data)); valid; valid = d.StackDepth() <= MaxDepth {
			if _, err := d.ReadToken(); err != nil {
				break
			}
		}
		require.Equal(t, valid, CheckPart("p", data) == nil)
	})
}
