package enginetest

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

var receiptCases = []testCase{
	{"Resolve repeats what a batch did", func(f *fixture) {
		var groups []engine.Group
		var refused []int
		for i, k := range neighbours(300) {
			op := write(k, record.Head{})
			if i%7 == 5 {
				op.Version, refused = 1, append(refused, i)
			}
			groups = append(groups, group(op))
		}
		b := f.w().batch(groups...)
		require.NoError(f, errOf(f.e.Apply(f.ctx, b)))
		f.resolves(b, true, refused...)

		b = f.w().batch(groups[5])
		require.NoError(f, errOf(f.e.Apply(f.ctx, b)))
		f.resolves(b, true, 0)

		b = f.w().batch(group(write(groups[5].Ops[0].Key, record.Head{})))
		require.NoError(f, errOf(f.e.Apply(f.ctx, b)))
		f.resolves(b, true)
	}},
	{"a batch that Resolve did not find never commits", func(f *fixture) {
		g := group(write(alice, record.Head{}))
		b := f.w().batch(g)
		f.resolves(b, false)
		require.ErrorIs(f, errOf(f.e.Apply(f.ctx, b)), engine.ErrFenced)
		f.holds(alice, record.Head{})
		f.resolves(b, false)
		f.expect(engine.Applied, g.Ops...)
	}},
	{"a lane only goes forward", func(f *fixture) {
		first := f.w().batch(group(write(alice, record.Head{})))
		first.Seq = 10
		require.NoError(f, errOf(f.e.Apply(f.ctx, first)))
		h := f.load(alice).Head
		require.NoError(f, f.e.OpenLane(f.ctx, first.Lane, f.w().holder))
		f.resolves(first, true)

		next := engine.Batch{Lane: first.Lane, Groups: []engine.Group{group(save(alice, h, part("gold", "1")))}}
		for _, next.Seq = range []int64{9, 10} {
			require.ErrorIs(f, errOf(f.e.Apply(f.ctx, next)), engine.ErrFenced)
			f.holds(alice, h)
		}
		next.Seq = 20
		require.NoError(f, errOf(f.e.Apply(f.ctx, next)))
		_, _, err := f.e.Resolve(f.ctx, first.Lane, first.Seq)
		assert.ErrorIs(f, err, engine.ErrFenced)
	}},
	{"a missing lane is fenced and unknown", func(f *fixture) {
		b := f.w().batch(group(write(alice, record.Head{})))
		require.NoError(f, f.e.Retire(f.ctx, f.w().holder))
		require.ErrorIs(f, errOf(f.e.Apply(f.ctx, b)), engine.ErrFenced)
		f.holds(alice, record.Head{})
		_, _, err := f.e.Resolve(f.ctx, b.Lane, b.Seq)
		assert.ErrorIs(f, err, engine.ErrFenced)
	}},
	{"Resolve is right about a batch in flight", func(f *fixture) {
		other := f.other()
		for _, k := range neighbours(20) {
			b := f.w().batch(group(write(k, record.Head{})))
			applied := make(chan error, 1)
			go func() { applied <- errOf(f.e.Apply(f.ctx, b)) }()
			committed, _, err := other.Resolve(f.ctx, b.Lane, b.Seq)
			require.NoError(f, err)
			if err := <-applied; committed {
				require.NoError(f, err)
			} else {
				require.ErrorIs(f, err, engine.ErrFenced)
			}
			require.Equal(f, committed, f.load(k).Exists())
		}
	}},
}

// resolves checks Resolve's answer, and that it gives it again.
func (f *fixture) resolves(b engine.Batch, committed bool, refused ...int) {
	f.Helper()
	for range 2 {
		gotCommitted, gotRefused, err := f.e.Resolve(f.ctx, b.Lane, b.Seq)
		require.NoError(f, err)
		require.Equal(f, committed, gotCommitted)
		require.ElementsMatch(f, refused, gotRefused)
	}
}
