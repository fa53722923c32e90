package enginetest

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

var applyCases = []testCase{
	{"every field and byte comes back", func(f *fixture) {
		k := record.NewKey("player", `a/b 'c' "d" \ % _ $1 {,} é 🐉`)
		parts := []record.Part{
			part("spaced", `{ "b": 1.0,  "a": "\u0000" }`),
			part(`名 "'\,{}`, `"🐉"`),
			part("NULL", "null"),
			part("big", `"`+strings.Repeat("0123456789", 100_000)+`"`),
		}
		next := record.Head{Version: math.MaxInt64 - 1, Token: math.MinInt64, Holder: -5, Changed: math.MaxInt64 - 1, Schema: math.MaxInt32}
		f.do(engine.Op{Key: k, Mode: engine.Write, Next: next, Parts: parts})
		f.holds(k, next, parts...)
		f.holds(k, f.do(save(k, next)), parts...)
	}},
	{"a change touches only the parts that it names", func(f *fixture) {
		for k, change := range map[record.Key]func(record.Key, record.Head, ...record.Part) engine.Op{alice: save, bob: write} {
			h := f.create(k, part("a", "1"), part("b", "2"), part("c", "3"), part("d", "4"), part("kept", "5"))
			op := change(k, f.do(claim(k, h, 9)), stored(part("a", "10")), part("b", "20"),
				record.Part{Name: "c"}, record.Part{Name: "d", Stored: true}, record.Part{Name: "never"}, part("new", "6"))
			op.Next.Schema = 3
			f.holds(k, f.do(op), part("a", "10"), part("b", "20"), part("kept", "5"), part("new", "6"))
		}
	}},
	{"every mode needs the version and the token", func(f *fixture) {
		h := f.do(save(alice, f.create(alice, part("gold", "1"))))
		tombstone := f.do(remove(carol, f.create(carol)))
		for _, mode := range []engine.Mode{engine.Check, engine.Save, engine.Write, engine.Purge} {
			try := func(k record.Key, version, token int64) {
				op := save(k, record.Head{Version: version, Token: token}, part("gold", "2"))
				op.Mode = mode
				f.expect(engine.Stale, op)
			}
			try(alice, h.Version-1, h.Token)
			try(alice, h.Version+1, h.Token)
			try(alice, h.Version, h.Token+1)
			try(bob, h.Version, h.Token)
			if mode != engine.Save {
				try(alice, 0, 0)
				try(carol, 0, 0)
			}
		}
		f.holds(alice, h, part("gold", "1"))
		f.holds(bob, record.Head{})
		f.holds(carol, tombstone)
	}},
	{"Check changes nothing", func(f *fixture) {
		h := f.create(alice, part("gold", "1"))
		f.expect(engine.Applied, check(alice, h), check(bob, record.Head{}))
		f.holds(alice, h, part("gold", "1"))
		f.holds(bob, record.Head{})
		assert.Equal(f, []record.Key{alice}, f.scan(engine.Range{Tombstones: true}))
		assert.Equal(f, map[string]engine.KindCount{"player": {Records: 1}}, f.census().Kinds)
		f.holds(bob, f.create(bob))
	}},
	{"deleting leaves a tombstone without parts", func(f *fixture) {
		op := remove(alice, f.create(alice, part("a", "1"), part("b", "2")))
		op.Parts = []record.Part{part("c", "3")}
		tombstone := f.do(op)
		f.holds(alice, tombstone)
		f.holds(alice, f.do(write(alice, tombstone, part("b", "4"))), part("b", "4"))
	}},
	{"Purge leaves nothing", func(f *fixture) {
		f.do(purge(alice, f.create(alice, part("a", "1"))))
		f.do(purge(bob, f.do(remove(bob, f.create(bob)))))
		f.holds(alice, record.Head{})
		assert.Empty(f, f.scan(engine.Range{Tombstones: true}))
		f.holds(alice, f.create(alice))
	}},
	{"a group applies whole or not at all", func(f *fixture) {
		a, c := f.create(alice, part("sword", "1")), f.create(carol)
		ops := []engine.Op{save(alice, a, record.Part{Name: "sword"}), write(bob, record.Head{}, part("sword", "1")), purge(carol, c)}
		for i := range ops {
			spoiled := slices.Clone(ops)
			spoiled[i].Version++
			f.expect(engine.Stale, spoiled...)
			f.holds(alice, a, part("sword", "1"))
			f.holds(bob, record.Head{})
			f.holds(carol, c)
		}
		assert.Equal(f, []record.Key{alice, carol}, f.scan(engine.Range{Tombstones: true}))
		f.expect(engine.Applied, ops...)
		f.holds(alice, ops[0].Next)
		f.holds(bob, ops[1].Next, part("sword", "1"))
		f.holds(carol, record.Head{})
	}},
	{"groups may share a key that they only check", func(f *fixture) {
		keys := neighbours(4)
		shared, absent := check(keys[0], f.create(keys[0])), check(keys[1], record.Head{})
		verdicts := f.apply(group(shared, absent, write(keys[2], record.Head{})), group(shared, absent, write(keys[3], record.Head{})))
		assert.Equal(f, []engine.Verdict{engine.Applied, engine.Applied}, verdicts)
	}},
	{"an alert reaches whoever held the key before", func(f *fixture) {
		a, b := f.do(claim(alice, f.create(alice), 1)), f.do(claim(bob, f.create(bob), 2))
		f.create(carol)
		g := engine.Group{Ops: []engine.Op{claim(alice, a, 3)}, Alerts: []engine.Alert{
			{ID: 11, Key: alice, Reason: engine.Lost},
			{ID: 12, Key: bob, Reason: engine.Mail},
			{ID: 13, Key: carol, Reason: engine.Mail},
			{ID: 14, Key: "player/nobody", Reason: engine.Mail},
		}}
		stale := engine.Group{Ops: []engine.Op{claim(alice, record.Head{Version: 9}, 3)}, Alerts: g.Alerts}
		require.Equal(f, engine.Stale, f.apply(stale)[0])
		assert.Zero(f, f.census().Signals)

		require.Equal(f, engine.Applied, f.apply(g)[0])
		assert.Equal(f, []engine.Signal{{ID: 11, Holder: 1, Key: alice, Token: a.Token, Reason: engine.Lost}}, f.signals(1))
		assert.Equal(f, []engine.Signal{{ID: 12, Holder: 2, Key: bob, Token: b.Token, Reason: engine.Mail}}, f.signals(2))
		assert.EqualValues(f, 2, f.census().Signals)
	}},
	{"of racing creators one wins", func(f *fixture) {
		var won atomic.Int64
		keys := neighbours(10)
		f.race(func(_ int, w *writer) {
			for _, k := range keys {
				if v, err := w.insist(group(write(k, record.Head{}))); assert.NoError(f, err) && v == engine.Applied {
					won.Add(1)
				}
			}
		})
		assert.EqualValues(f, len(keys), won.Load())
	}},
	{"of two who each check that the other is absent one wins", func(f *fixture) {
		keys := neighbours(20)
		f.race(func(racer int, w *writer) {
			for pair := range slices.Chunk(keys, 2) {
				ops := []engine.Op{check(pair[0], record.Head{}), check(pair[1], record.Head{})}
				ops[racer%2] = write(pair[racer%2], record.Head{})
				assert.NoError(f, errOf(w.insist(group(ops...))))
			}
		})
		for pair := range slices.Chunk(keys, 2) {
			assert.NotEqual(f, f.load(pair[0]).Exists(), f.load(pair[1]).Exists(), pair)
		}
	}},
	{"racing writers lose no update, and each load is one snapshot", func(f *fixture) {
		const each = 10
		f.create(alice, part("a", "1"), part("b", "1"))
		f.race(func(_ int, w *writer) {
			for done := 0; done < each; {
				records, err := w.e.Load(f.ctx, []engine.Query{{Key: alice, Parts: true}})
				if !assert.NoError(f, err) {
					return
				}
				h := records[0].Head
				n, next := strconv.FormatInt(h.Version, 10), strconv.FormatInt(h.Version+1, 10)
				assert.Equal(f, map[string]string{"a": n, "b": n}, byName(records[0].Parts))
				v, err := w.insist(group(save(alice, h, stored(part("a", next)), part("b", next))))
				if !assert.NoError(f, err) {
					return
				}
				if v == engine.Applied {
					done++
				}
			}
		})
		assert.EqualValues(f, 1+racers*each, f.load(alice).Version)
	}},
	{"random batches agree with a model", func(f *fixture) {
		random := rand.New(rand.NewPCG(1, 2))
		m := model{heads: map[record.Key]record.Head{}, parts: map[record.Key]map[string]string{}}
		keys := neighbours(12)
		for range 60 {
			random.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
			var groups []engine.Group
			var want []engine.Verdict
			for chunk := range slices.Chunk(keys, 1+random.IntN(3)) {
				var g engine.Group
				for _, k := range slices.Sorted(slices.Values(chunk)) {
					g.Ops = append(g.Ops, m.invent(random, k))
				}
				groups, want = append(groups, g), append(want, m.apply(g))
			}
			require.Equal(f, want, f.apply(groups...))
			page, err := f.e.Scan(f.ctx, engine.Range{Tombstones: true, Parts: true, Limit: 100})
			require.NoError(f, err)
			require.Len(f, page.Records, len(m.heads))
			for _, r := range page.Records {
				require.Equal(f, m.heads[r.Key], r.Head)
				require.True(f, maps.Equal(m.parts[r.Key], byName(r.Parts)), "%s has %v, want %v", r.Key, byName(r.Parts), m.parts[r.Key])
			}
		}
	}},
}

const racers = 4

// race runs fn in several goroutines, spread over two engines, and waits for them.
func (f *fixture) race(fn func(racer int, w *writer)) {
	engines := []engine.Engine{f.e, f.other()}
	var wg sync.WaitGroup
	for i := range racers {
		wg.Go(func() { fn(i, f.writer(engines[i%2])) })
	}
	wg.Wait()
}

// model is the meaning of Apply, in memory.
type model struct {
	heads map[record.Key]record.Head
	parts map[record.Key]map[string]string
}

func (m model) invent(random *rand.Rand, k record.Key) engine.Op {
	h := m.heads[k]
	var parts []record.Part
	for _, name := range []string{"a", "b", "c"} {
		_, has := m.parts[k][name]
		p := record.Part{Name: name, Stored: has && random.IntN(2) == 0}
		if random.IntN(4) > 0 {
			p.Data = strconv.AppendInt(nil, random.Int64(), 10)
		}
		if random.IntN(2) == 0 {
			parts = append(parts, p)
		}
	}
	if h.Version > 0 && random.IntN(8) == 0 {
		h.Token++
	}
	switch n := random.IntN(10); {
	case n == 0:
		return check(k, h)
	case n == 1 && h.Version > 0:
		return purge(k, h)
	case n == 2 && h.Exists():
		return remove(k, h)
	case n == 3:
		return claim(k, h, 1+random.Int64N(3))
	case n < 8 && h.Exists():
		return save(k, h, parts...)
	}
	return write(k, h, parts...)
}

func (m model) apply(g engine.Group) engine.Verdict {
	for _, op := range g.Ops {
		if !m.heads[op.Key].Same(record.Head{Version: op.Version, Token: op.Token}) {
			return engine.Stale
		}
	}
	for _, op := range g.Ops {
		switch op.Mode {
		case engine.Check:
		case engine.Purge:
			delete(m.heads, op.Key)
			delete(m.parts, op.Key)
		default:
			m.heads[op.Key] = op.Next
			if op.Next.Deleted || m.parts[op.Key] == nil {
				m.parts[op.Key] = map[string]string{}
			}
			for _, p := range op.Parts {
				delete(m.parts[op.Key], p.Name)
				if p.Data != nil {
					m.parts[op.Key][p.Name] = string(p.Data)
				}
			}
		}
	}
	return engine.Applied
}
