package enginetest

import (
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

var readCases = []testCase{
	{"Load answers each query in order", func(f *fixture) {
		a, b := f.create(alice, part("gold", "1")), f.create(bob, part("gold", "2"))
		queries := []engine.Query{{Key: bob, Parts: true}, {Key: carol, Parts: true}, {Key: alice}, {Key: bob}, {Key: bob, Parts: true}}
		records, err := f.e.Load(f.ctx, queries)
		require.NoError(f, err)
		require.Len(f, records, len(queries))
		for i, want := range []record.Head{b, {}, a, b, b} {
			assert.Equal(f, queries[i].Key, records[i].Key)
			assert.Equal(f, want, records[i].Head)
		}
		assert.Empty(f, records[1].Parts)
		assert.Empty(f, records[2].Parts)
		require.Equal(f, map[string]string{"gold": "2"}, byName(records[0].Parts))

		// Parts belong to the caller.
		records[0].Parts[0].Data[0] = '9'
		f.holds(alice, a, part("gold", "1"))
		f.holds(bob, b, part("gold", "2"))
		assert.Equal(f, map[string]string{"gold": "9"}, byName(records[0].Parts))
		assert.Equal(f, map[string]string{"gold": "2"}, byName(records[4].Parts))

		records, err = f.e.Load(f.ctx, nil)
		require.NoError(f, err)
		assert.Empty(f, records)
	}},
	{"HasMail is about one recipient", func(f *fixture) {
		letter := alice.Mailbox("gifts") + "1"
		f.create(alice[:len(alice)-1])
		f.create(alice + "/gifts")
		h := f.create(letter, part("", "1"))
		assert.True(f, f.load(alice).HasMail, "a recipient needs no head")
		assert.False(f, f.load(alice[:len(alice)-1]).HasMail)
		assert.False(f, f.load(alice+"/gifts").HasMail)
		records, err := f.e.Load(f.ctx, []engine.Query{{Key: alice}})
		require.NoError(f, err)
		assert.False(f, records[0].HasMail, "it was not asked for")

		f.do(purge(letter, h))
		f.expect(engine.Applied, check(letter, record.Head{}))
		f.expect(engine.Stale, write(letter, record.Head{}), check(bob, record.Head{Version: 1}))
		assert.False(f, f.load(alice).HasMail)
	}},
	{"Scan goes by bytes, and takes a prefix literally", func(f *fixture) {
		keys := []record.Key{"k/", "k/ ", "k/%", "k/B", `k/\`, "k/_", "k/a", "k/a b", "k/a/b", "k/ab", "k/b", "k/é", "k/\uD7FF",
			"k/\uE000", "k/\U0010FFFF", "k/\U0010FFFFa", "k0/a", "kk/a"}
		require.True(f, slices.IsSorted(keys))
		for _, k := range slices.Backward(keys) {
			f.create(k)
		}
		for _, prefix := range append([]record.Key{"", "k", "z"}, keys...) {
			for _, after := range []record.Key{"", "a", prefix, "k/a", "k/aa", "z"} {
				want := slices.DeleteFunc(slices.Clone(keys), func(k record.Key) bool {
					return k <= after || !strings.HasPrefix(string(k), string(prefix))
				})
				require.Equal(f, want, f.scan(engine.Range{Prefix: prefix, After: after}), "prefix %q after %q", prefix, after)
			}
		}
	}},
	{"Scan filters, and then limits", func(f *fixture) {
		put := func(k record.Key, h record.Head) {
			h.Version, h.Token = 1, random()
			f.do(engine.Op{Key: k, Mode: engine.Write, Next: h})
		}
		put("k/a", record.Head{Changed: 30, Deleted: true})
		put("k/b", record.Head{Changed: 20, Holder: 1})
		put("k/c", record.Head{Changed: 10, Holder: 2})
		put("k/d", record.Head{Changed: 19, Holder: 1})
		put("l/e", record.Head{Changed: 10, Holder: 1})
		put("l/f", record.Head{Changed: 10, Deleted: true})
		for r, want := range map[engine.Range][]record.Key{
			{}:                                    {"k/b", "k/c", "k/d", "l/e"},
			{Limit: 2}:                            {"k/b", "k/c"},
			{Limit: 2, Tombstones: true}:          {"k/a", "k/b"},
			{Holder: 1}:                           {"k/b", "k/d", "l/e"},
			{Holder: 1, Prefix: "k/"}:             {"k/b", "k/d"},
			{Holder: 1, After: "k/b", Limit: 1}:   {"k/d"},
			{Holder: 3}:                           {},
			{Before: 20}:                          {"k/c", "k/d", "l/e"},
			{Before: 19, Tombstones: true}:        {"k/c", "l/e", "l/f"},
			{Before: 20, Holder: 1, Prefix: "k/"}: {"k/d"},
		} {
			assert.Equal(f, want, f.scan(r), "%+v", r)
		}
	}},
	{"a page with parts ends just past PageBytes", func(f *fixture) {
		big := part("blob", `"`+strings.Repeat("x", engine.PageBytes/2)+`"`)
		for _, k := range []record.Key{alice, bob, carol} {
			f.create(k, big, part("small", "1"))
		}
		page, err := f.e.Scan(f.ctx, engine.Range{Parts: true, Limit: 10})
		require.NoError(f, err)
		require.Equal(f, []record.Key{alice, bob}, keysOf(page))
		assert.True(f, page.More)
		assert.Equal(f, len(big.Data)+1, record.Size(page.Records[1].Parts))
		assert.Equal(f, []record.Key{carol}, f.scan(engine.Range{Parts: true, After: bob}))

		page, err = f.e.Scan(f.ctx, engine.Range{Limit: 10})
		require.NoError(f, err)
		require.Len(f, page.Records, 3)
		assert.False(f, page.More)
		assert.Empty(f, page.Records[0].Parts)
	}},
}

// scan returns the keys of one page, of up to 100 records unless r has a limit.
func (f *fixture) scan(r engine.Range) []record.Key {
	f.Helper()
	if r.Limit == 0 {
		r.Limit = 100
	}
	page, err := f.e.Scan(f.ctx, r)
	require.NoError(f, err)
	return keysOf(page)
}

func keysOf(page engine.Page) []record.Key {
	keys := []record.Key{}
	for _, r := range page.Records {
		keys = append(keys, r.Key)
	}
	return keys
}
