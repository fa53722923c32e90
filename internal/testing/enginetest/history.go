package enginetest

import (
	"fmt"
	"math"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

// withHistory gives a key the gold 0, and then at each time saves that time as its gold, in a logged group.
func (f *fixture) withHistory(k record.Key, times ...int64) {
	h := f.create(k, part("gold", "0"), part("name", string(k)))
	for _, at := range times {
		op := save(k, h, stored(part("gold", fmt.Sprint(at))))
		op.Keep = &engine.Keep{At: at, Note: noteOf(k, at).Data, Parts: []string{"gold"}}
		require.Equal(f, engine.Applied, f.apply(engine.Group{Ops: []engine.Op{op}, Log: new(noteOf(logKey(at), at))})[0])
		h = op.Next
	}
}

func logKey(at int64) record.Key { return record.Key(fmt.Sprint("$log/", at)) }

func noteOf(k record.Key, at int64) engine.Note {
	return engine.Note{Key: k, At: at, Data: fmt.Append(nil, k, at)}
}

var historyCases = []testCase{
	{"Notes answers each range by itself", func(f *fixture) {
		f.withHistory(alice, 10, 30, 50)
		f.withHistory(bob, 20, 40)
		notes, err := f.e.Notes(f.ctx, []engine.NoteRange{
			{Key: bob, To: 99, Descending: true, Limit: 9},
			{Key: alice, From: 30, To: 50, Limit: 9},
			{Key: carol, To: 99, Limit: 9},
			{After: logKey(20), Before: logKey(50), To: 99, Descending: true, Limit: 9},
			{Key: alice, To: 49, Descending: true, Limit: 1},
			{Key: alice, To: 99, Limit: 2},
			{Key: bob, From: 21, To: 39, Limit: 9},
		})
		require.NoError(f, err)
		assert.Equal(f, [][]engine.Note{
			{noteOf(bob, 40), noteOf(bob, 20)},
			{noteOf(alice, 30), noteOf(alice, 50)},
			nil,
			{noteOf(logKey(40), 40), noteOf(logKey(30), 30)},
			{noteOf(alice, 30)},
			{noteOf(alice, 10), noteOf(alice, 30)},
			nil,
		}, notes)
	}},
	{"Logs answers each key in order", func(f *fixture) {
		f.withHistory(alice, 10)
		f.withHistory(bob, 20)
		notes, err := f.e.Logs(f.ctx, []record.Key{logKey(20), logKey(1), logKey(10), logKey(20)})
		require.NoError(f, err)
		assert.Equal(f, []engine.Note{noteOf(logKey(20), 20), {}, noteOf(logKey(10), 10), noteOf(logKey(20), 20)}, notes)
	}},
	{"Sizes counts the stored parts and the first rows from each moment", func(f *fixture) {
		f.withHistory(alice, 10, 300)
		stored := int64(len("300") + len(alice))
		note := func(at int64) int64 { return int64(len(noteOf(alice, at).Data)) }
		sizes, err := f.e.Sizes(f.ctx, []engine.Moment{{Key: alice, At: 11}, {Key: carol}, {Key: alice, At: math.MaxInt64}, {Key: alice, At: 10}})
		require.NoError(f, err)
		assert.Equal(f, []int64{stored + note(300) + int64(len("10")), 0, stored, stored + note(10) + int64(len("0"))}, sizes)
	}},
	{"Past answers each moment by itself", func(f *fixture) {
		f.withHistory(alice, 10, 30)
		f.withHistory(bob, 20)
		now := func(name, data string) engine.PastRow {
			return engine.PastRow{Name: engine.PartRow + name, At: math.MaxInt64, Data: []byte(data)}
		}
		before := func(k record.Key, at int64, gold string) []engine.PastRow {
			return []engine.PastRow{{At: at, Data: noteOf(k, at).Data}, {Name: engine.PartRow + "gold", At: at, Data: []byte(gold)}, now("name", string(k))}
		}
		rows, err := f.e.Past(f.ctx, []engine.Moment{{Key: alice, At: 11}, {Key: bob, At: 21}, {Key: carol}, {Key: bob}, {Key: alice, At: 10}})
		require.NoError(f, err)
		require.Len(f, rows, 5)
		for i, want := range [][]engine.PastRow{
			before(alice, 30, "10"), {now("gold", "20"), now("name", string(bob))}, nil, before(bob, 20, "0"), before(alice, 10, "0"),
		} {
			assert.ElementsMatch(f, want, rows[i], "moment %d", i)
		}
	}},
}
