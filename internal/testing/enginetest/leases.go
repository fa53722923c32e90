package enginetest

import (
	"context"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

var leaseCases = []testCase{
	{"Beat creates a row and renews it", func(f *fixture) {
		first := f.beat(engine.Beat{Holder: -1, Name: "eu-'1' 🐉", Lease: time.Hour})
		assert.True(f, first.Lapsed)
		before := f.silent(-1, moment)
		assert.Equal(f, engine.Holder{ID: -1, Name: "eu-'1' 🐉", Lease: time.Hour, Started: before.Started, Age: before.Age}, before)
		assert.WithinDuration(f, time.Now(), before.Started, time.Hour)

		start := time.Now()
		assert.Equal(f, engine.Pulse{Epoch: first.Epoch}, f.beat(engine.Beat{Holder: -1, Name: before.Name, Lease: time.Hour}))
		after := f.holder(-1)
		assert.LessOrEqual(f, after.Age, time.Since(start)+time.Millisecond)
		assert.True(f, after.Started.Equal(before.Started))
	}},
	{"Holders returns the rows asked for", func(f *fixture) {
		assert.Empty(f, f.holders())
		for id := range int64(3) {
			f.beat(engine.Beat{Holder: id + 1, Lease: time.Hour})
		}
		assert.ElementsMatch(f, []int64{1, 2, 3}, f.holders())
		assert.ElementsMatch(f, []int64{1, 3}, f.holders(3, 1, 9))
	}},
	{"a silent holder expires, and may return", func(f *fixture) {
		f.beat(engine.Beat{Holder: 3, Lease: time.Hour})
		f.expire(1)
		assert.False(f, f.holder(3).Expired, "each is judged by its own lease")
		assert.False(f, f.holder(watcher).Expired)

		assert.True(f, f.beat(engine.Beat{Holder: 1, Lease: time.Hour, Gap: time.Hour}).Lapsed)
		assert.False(f, f.holder(1).Expired)
		assert.False(f, f.beat(engine.Beat{Holder: 1, Lease: time.Hour, Gap: time.Hour}).Lapsed)
	}},
	{"time in which nobody beat does not count", func(f *fixture) {
		f.beat(engine.Beat{Holder: 1, Lease: moment})
		for _, gap := range []time.Duration{time.Hour, 0, moment / 2} { // a first beat, a new run, a broken run
			f.silent(1, moment)
			f.beat(engine.Beat{Holder: 2, Lease: time.Hour, Gap: gap})
			require.False(f, f.holder(1).Expired, "gap %v", gap)
			f.silent(2, moment)
		}
		f.beat(engine.Beat{Holder: 2, Lease: time.Hour, Gap: time.Hour})
		assert.True(f, f.holder(1).Expired, "the last run has now lasted a whole lease")
	}},
	{"a watch waives the slack for its own lease, and only within its gap", func(f *fixture) {
		b := engine.Beat{Holder: watcher, Lease: time.Hour, Gap: time.Hour, Slack: time.Hour}
		f.beat(b)
		for id, lease := range []time.Duration{moment, moment, moment / 2, time.Hour} {
			f.beat(engine.Beat{Holder: int64(id + 1), Lease: lease})
		}
		f.silent(4, moment)
		assert.ElementsMatch(f, []time.Duration{moment, moment / 2}, f.beat(b).Overdue)
		assert.False(f, f.holder(1).Expired, "within the slack")

		f.silent(watcher, moment/2)
		b.Watches = []engine.Watch{{Lease: moment, Gap: moment / 2}, {Lease: time.Hour, Gap: time.Hour}}
		f.beat(b)
		assert.False(f, f.holder(1).Expired, "the gap may have been an outage")

		b.Watches[0].Gap = time.Hour
		assert.Equal(f, []time.Duration{moment / 2}, f.beat(b).Overdue)
		for id, expired := range []bool{true, true, false, false} {
			assert.Equal(f, expired, f.holder(int64(id+1)).Expired, "holder %d", id+1)
		}

		b.Gap, b.Watches = 0, []engine.Watch{{Lease: moment / 2, Gap: time.Hour}}
		f.beat(b)
		assert.False(f, f.holder(3).Expired, "a new run has watched nobody")
	}},
	{"Sweep goes by each holder's own lease", func(f *fixture) {
		f.beat(engine.Beat{Holder: 2, Lease: time.Microsecond})
		f.expire(1)
		require.NoError(f, f.e.Sweep(f.ctx, int64(moment/time.Microsecond)/2))
		assert.ElementsMatch(f, []int64{1, watcher}, f.holders())
	}},
	{"a holder does not expire itself", func(f *fixture) {
		b := engine.Beat{Holder: 1, Lease: time.Millisecond, Gap: time.Hour}
		f.beat(b)
		f.silent(1, 2*b.Lease)
		assert.False(f, f.beat(b).Lapsed)
		assert.False(f, f.holder(1).Expired)
	}},
	{"Retire removes one holder's row, lanes and signals", func(f *fixture) {
		for _, id := range []int64{1, 2} {
			f.beat(engine.Beat{Holder: id, Lease: time.Hour})
			f.furnish(id)
		}
		h := f.do(claim(alice, record.Head{}, 1))
		lanes := f.census().Lanes
		for range 2 {
			require.NoError(f, f.e.Retire(f.ctx, 1))
		}
		assert.Equal(f, []int64{2}, f.holders())
		assert.Empty(f, f.signals(1))
		assert.Len(f, f.signals(2), 1)
		assert.Equal(f, lanes-1, f.census().Lanes)
		f.holds(alice, h)
	}},
	{"Sweep removes the long expired, and what has no holder", func(f *fixture) {
		f.expire(1)
		f.beat(engine.Beat{Holder: 2, Lease: time.Hour})
		for id := range int64(3) {
			f.furnish(id + 1)
		}
		require.NoError(f, f.e.Sweep(f.ctx, int64(time.Hour/moment)))
		assert.ElementsMatch(f, []int64{1, 2, watcher}, f.holders())
		assert.Empty(f, f.signals(3))
		assert.EqualValues(f, 2, f.census().Lanes)

		f.silent(2, 2*time.Millisecond)
		require.NoError(f, f.e.Sweep(f.ctx, 0))
		assert.ElementsMatch(f, []int64{2, watcher}, f.holders(), "silence alone is not expiry")
		assert.Empty(f, f.signals(1))
		assert.Len(f, f.signals(2), 1)
		assert.EqualValues(f, 1, f.census().Lanes)
	}},
	{"a signal stays until it is dismissed", func(f *fixture) {
		signals := []engine.Signal{
			{ID: 1, Holder: 1, Key: alice, Token: -7, Reason: engine.Wanted},
			{ID: 2, Holder: 1, Key: alice, Token: 8, Reason: engine.Lost},
			{ID: 3, Holder: 1, Key: bob, Token: 9, Reason: engine.Mail},
			{ID: 1, Holder: 2, Key: alice, Token: 9, Reason: engine.Wanted},
		}
		for _, s := range append(signals, signals[0]) {
			require.NoError(f, f.e.Post(f.ctx, s))
		}
		some, err := f.e.Signals(f.ctx, 1, 2)
		require.NoError(f, err)
		assert.Len(f, some, 2)
		assert.Subset(f, signals[:3], some)
		assert.ElementsMatch(f, signals[:3], f.signals(1))

		require.NoError(f, f.e.Dismiss(f.ctx, nil))
		require.NoError(f, f.e.Dismiss(f.ctx, []engine.Signal{
			{ID: 1, Holder: 1, Key: alice}, {ID: 2, Holder: 1, Key: bob}, {ID: 3, Holder: 2, Key: bob}, {ID: 4, Holder: 1, Key: bob},
		}))
		assert.ElementsMatch(f, signals[1:3], f.signals(1))
		assert.Equal(f, signals[3:], f.signals(2))
	}},
	{"Listen hears only what was notified, and ends with its context", func(f *fixture) {
		ctx, cancel := context.WithTimeout(f.ctx, 4*moment)
		defer cancel()
		other := f.other()
		var wg sync.WaitGroup
		wg.Go(func() {
			for ctx.Err() == nil {
				assert.NoError(f, other.Notify(f.ctx, []int64{-1, 2}))
				time.Sleep(moment / 5)
			}
		})
		_ = f.e.Listen(ctx, func(topic int64) { assert.Contains(f, []int64{-1, 2}, topic) })
		deadline, _ := ctx.Deadline()
		assert.False(f, time.Now().Before(deadline), "Listen returned early")
		wg.Wait()
	}},
}

// watcher is the holder whose beats expire others.
const watcher = 99

func (f *fixture) beat(b engine.Beat) engine.Pulse {
	f.Helper()
	pulse, err := f.e.Beat(f.ctx, b)
	require.NoError(f, err)
	return pulse
}

func (f *fixture) holder(id int64) engine.Holder {
	f.Helper()
	holders, err := f.e.Holders(f.ctx, id)
	require.NoError(f, err)
	require.Len(f, holders, 1)
	return holders[0]
}

func (f *fixture) holders(ids ...int64) (found []int64) {
	f.Helper()
	holders, err := f.e.Holders(f.ctx, ids...)
	require.NoError(f, err)
	for _, h := range holders {
		found = append(found, h.ID)
	}
	return found
}

// silent waits until a holder has been silent for longer than d.
func (f *fixture) silent(id int64, d time.Duration) (h engine.Holder) {
	f.Helper()
	f.until("the holder has been silent", func() bool {
		h = f.holder(id)
		return h.Age > d
	})
	return h
}

// expire creates a holder and has it expire, which must take its whole lease.
func (f *fixture) expire(id int64) {
	f.Helper()
	f.beat(engine.Beat{Holder: watcher, Lease: time.Millisecond})
	start := time.Now()
	f.beat(engine.Beat{Holder: id, Lease: moment})
	f.until("the holder has expired", func() bool {
		f.beat(engine.Beat{Holder: watcher, Lease: time.Millisecond, Gap: time.Hour})
		return f.holder(id).Expired
	})
	require.GreaterOrEqual(f, time.Since(start), moment)
}

// furnish gives a holder one lane and one signal.
func (f *fixture) furnish(id int64) {
	f.Helper()
	require.NoError(f, f.e.OpenLane(f.ctx, engine.Lane{ID: id}, id))
	require.NoError(f, f.e.Post(f.ctx, engine.Signal{ID: id, Holder: id, Key: alice, Reason: engine.Wanted}))
}

func (f *fixture) signals(holder int64) []engine.Signal {
	f.Helper()
	signals, err := f.e.Signals(f.ctx, holder, 100)
	require.NoError(f, err)
	return signals
}
