package codec

import (
	stdjson "encoding/json"
	"fmt"
	"testing"
	"unsafe"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"
)

type thing struct {
	ID         int64
	Count      int32
	Durability int32
	Slot       uint8
	Name       string
	Maker      string
}

// character is about 15 KB of JSON: 165 small structs in a dozen slices.
type character struct {
	Name                               string
	Gold                               int64
	A, B, C, D, E, F, G, H, I, J, K, L []thing
}

func newCharacter() *character {
	c := &character{Name: "Alice", Gold: 100}
	parts := []*[]thing{&c.A, &c.B, &c.C, &c.D, &c.E, &c.F, &c.G, &c.H, &c.I, &c.J, &c.K, &c.L}
	for i := range 165 {
		part := parts[i%len(parts)]
		*part = append(*part, thing{int64(100000 + i), int32(i), 250, uint8(i), fmt.Sprint("iron sword ", i), "Brynja"})
	}
	return c
}

// profile is about as large, and made of maps and strings.
type profile struct {
	Flags    map[string]bool
	Counters map[string]int64
	Settings map[string]string
	Things   map[int64]thing
	Journal  []string
}

func newProfile() *profile {
	p := &profile{map[string]bool{}, map[string]int64{}, map[string]string{}, map[int64]thing{}, nil}
	for i := range 100 {
		p.Flags[fmt.Sprint("quest.done.", i)] = true
		p.Counters[fmt.Sprint("kills.monster.", i)] = int64(i * 31)
		p.Settings[fmt.Sprint("binding.", i)] = fmt.Sprint("ctrl+shift+", i)
	}
	for i := range 40 {
		p.Things[int64(i)] = thing{int64(i), 1, 250, 3, "iron sword", "Brynja"}
		p.Journal = append(p.Journal, fmt.Sprint("Met the ferryman, who asked for a coin and told a long story. Day ", i))
	}
	return p
}

func BenchmarkCharacter(b *testing.B) {
	benchmarkShape(b, newCharacter(), "A", map[string]func(*character){
		"Field": func(c *character) { c.Gold++ },
		"Part":  func(c *character) { c.A[7].Count++ },
	})
}

func BenchmarkMapsAndStrings(b *testing.B) {
	benchmarkShape(b, newProfile(), "Counters", map[string]func(*profile){
		"Part": func(p *profile) { p.Counters["kills.monster.7"]++ },
	})
}

func benchmarkShape[T any](b *testing.B, v *T, part string, edits map[string]func(*T)) {
	c := mustNew[T](b)
	old, parts, err := c.Advance(nil, v)
	require.NoError(b, err)
	index, _ := c.Index(part)
	run := func(name string, fn func() error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := fn(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	eachPart := func(fn func(*T, Change) error) func() error {
		return func() error {
			into := new(T)
			for _, p := range parts {
				if err := fn(into, p); err != nil {
					return err
				}
			}
			return nil
		}
	}
	whole, err := stdjson.Marshal(old)
	require.NoError(b, err)
	b.Logf("%d bytes, of which %s is %d", len(whole), part, len(parts[index].Data))

	run("StandardMarshal", func() error { _, err := stdjson.Marshal(old); return err })
	for name, edit := range edits {
		run("Update"+name, func() error {
			draft := c.Clone(old)
			edit(draft)
			_, _, err := c.Advance(old, draft)
			return err
		})
	}
	run("Clone", func() error { c.Clone(old); return nil })
	same := c.Clone(old)
	run("AdvanceUnchanged", func() error { _, _, err := c.Advance(old, same); return err })
	run("EncodePart", func() error { _, err := c.EncodePart(old, index); return err })
	run("LibraryEncodePart", func() error {
		_, err := json.Marshal(partPointer(c, old, index), jsonOptions)
		return err
	})
	run("Decode", eachPart(func(into *T, p Change) error { return c.DecodePart(into, p.Index, p.Data) }))
	run("LibraryDecode", eachPart(func(into *T, p Change) error {
		return json.Unmarshal(p.Data, partPointer(c, into, p.Index), jsonOptions)
	}))
	run("StandardUnmarshal", func() error { return stdjson.Unmarshal(whole, new(T)) })
	run("CheckParts", eachPart(func(_ *T, p Change) error { return CheckPart(part, p.Data) }))
}

func partPointer[T any](c *Codec[T], v *T, index int) any {
	f := &c.root.fields[index]
	return f.node.pointer(f.in(unsafe.Pointer(v)))
}
