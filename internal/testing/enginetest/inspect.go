package enginetest

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

var inspectCases = []testCase{
	{"every scan of a snapshot sees one moment", func(f *fixture) {
		a, b := f.create(alice), f.create(bob, part("gold", "1"))
		err := f.e.Snapshot(f.ctx, func(view engine.Scanner) error {
			page, err := view.Scan(f.ctx, engine.Range{Limit: 1})
			require.NoError(f, err)
			require.Equal(f, []record.Key{alice}, keysOf(page))
			f.expect(engine.Applied, purge(alice, a), save(bob, b, part("gold", "2")), write(carol, record.Head{}))

			page, err = view.Scan(f.ctx, engine.Range{Parts: true, Limit: 10})
			require.NoError(f, err)
			require.Equal(f, []record.Key{alice, bob}, keysOf(page))
			assert.Equal(f, map[string]string{"gold": "1"}, byName(page.Records[1].Parts))
			return assert.AnError
		})
		if f.e.Traits().Sharded() && fault.CodeOf(err) != "" {
			f.Skip("exempt: no snapshot spans the buckets of a sharded engine")
		}
		assert.Same(f, assert.AnError, err)
	}},
	{"Census counts heads by kind and by holder", func(f *fixture) {
		empty := f.census()
		assert.Empty(f, empty.Kinds)
		assert.Empty(f, empty.Held)

		f.do(claim(alice, record.Head{}, 1))
		f.create(bob, part("a", "1"), part("b", "2"))
		f.do(remove(carol, f.create(carol)))
		f.do(claim("guild/a/b", record.Head{}, 1))
		f.do(claim("guild/c", record.Head{}, 2))
		f.create(alice.Mailbox("gifts") + "1")
		f.beat(engine.Beat{Holder: 1, Lease: patience})
		f.furnish(1)
		f.furnish(2)
		assert.Equal(f, engine.Census{
			Kinds: map[string]engine.KindCount{
				"player":        {Records: 2, Held: 1, Tombstones: 1},
				"guild":         {Records: 2, Held: 2},
				record.MailKind: {Records: 1},
			},
			Held:    map[int64]int64{1: 2, 2: 1},
			Holders: 1, Lanes: int64(2 + len(f.w().seq)), Signals: 2,
		}, f.census())
	}},
	{"Verify names held tombstones, up to its limit", func(f *fixture) {
		for _, k := range []record.Key{alice, bob} {
			op := remove(k, f.create(k))
			op.Next.Holder = 1
			defer f.do(purge(k, f.do(op)))
		}
		faults, err := f.e.Verify(f.ctx, 10)
		require.NoError(f, err)
		require.Len(f, faults, 2)
		assert.Contains(f, faults[0]+faults[1], "alice")
		faults, err = f.e.Verify(f.ctx, 1)
		require.NoError(f, err)
		assert.Len(f, faults, 1)
	}},
}

func (f *fixture) census() engine.Census {
	f.Helper()
	census, err := f.e.Census(f.ctx)
	require.NoError(f, err)
	return census
}
