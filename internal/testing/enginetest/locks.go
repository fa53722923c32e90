package enginetest

import (
	"context"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// pinned returns what a Pin must tell of heads.
func pinned(heads []record.Head) (told []record.Head) {
	for _, h := range heads {
		told = append(told, record.Head{Version: h.Version, Token: h.Token, Holder: h.Holder, Deleted: h.Deleted})
	}
	return told
}

var lockCases = []testCase{
	{"Lock returns a head for each key", func(f *fixture) {
		a, c := f.do(claim(alice, f.create(alice), 1)), f.do(remove(carol, f.create(carol)))
		for _, l := range []engine.Lock{engine.Pin, engine.Exclusive} {
			tx := f.begin(engine.TxOptions{})
			want, got := []record.Head{a, {}, c}, f.lock(tx, l, alice, bob, carol)
			if l == engine.Pin {
				want, got = pinned(want), pinned(got)
			}
			assert.Equal(f, want, got)
			require.NoError(f, tx.Rollback())
		}
	}},
	{"a lock keeps claims away until the transaction ends", func(f *fixture) {
		for _, l := range []engine.Lock{engine.Pin, engine.Exclusive} {
			h := f.do(claim(alice, f.load(alice).Head, 1))
			takeover, removal := f.w().batch(group(claim(alice, h, 2))), f.w().batch(group(purge(alice, h)))
			release := write(alice, h, part("gold", "1"))
			b := f.writer(f.e).txBatch(group(release))
			tx := f.begin(engine.TxOptions{})
			f.lock(tx, l, alice)
			f.blocked(takeover)
			f.blocked(removal)
			f.commit(tx, b, engine.Applied)
			f.holds(alice, release.Next, part("gold", "1"))
		}
	}},
	{"Exclusive keeps saves and checks away, but not reads", func(f *fixture) {
		h := f.create(alice, part("gold", "1"))
		saving, checking := f.w().batch(group(save(alice, h))), f.w().batch(group(check(alice, h)))
		checking.Wait = true
		f.lock(f.begin(engine.TxOptions{}), engine.Exclusive, alice)
		f.blocked(saving)
		f.blocked(checking)
		f.holds(alice, h, part("gold", "1"))
		assert.Equal(f, []record.Key{alice}, f.scan(engine.Range{Parts: true}))
		assert.Empty(f, f.holders())
		assert.Empty(f, f.signals(1))
	}},
	{"a waiting Lock sees the head as it is once locked", func(f *fixture) {
		next := claim(alice, f.create(alice), 2)
		b := f.w().txBatch(group(next))
		first := f.begin(engine.TxOptions{})
		f.lock(first, engine.Exclusive, alice)
		seen := make(chan []record.Head, 1)
		go func() {
			defer close(seen)
			if tx, err := f.e.Begin(f.ctx, engine.TxOptions{ReadCommitted: true}); assert.NoError(f, err) {
				heads, err := tx.Lock(f.ctx, []record.Key{alice}, engine.Pin)
				assert.NoError(f, err)
				assert.NoError(f, tx.Rollback())
				seen <- heads
			}
		}()
		time.Sleep(moment) // lets the other reach its wait; the result is the same if it has not
		f.commit(first, b, engine.Applied)
		assert.Equal(f, pinned([]record.Head{next.Next}), pinned(<-seen))
	}},
	{"the holder's saves pass a Pin and do not disturb it", func(f *fixture) {
		f.needRowLocks()
		f.ledger()
		h := f.do(claim(alice, f.create(alice), 1))
		b := f.writer(f.e).txBatch(engine.Group{})
		tx := f.beginEntry(1)
		h = f.do(save(alice, h))
		assert.Equal(f, h.Token, f.lock(tx, engine.Pin, alice)[0].Token)
		h = f.do(save(alice, h, part("gold", "1")))
		f.expect(engine.Applied, check(alice, h))
		f.commit(tx, b, engine.Applied)
		f.holds(alice, h, part("gold", "1"))
	}},
	{"a locked group holds up no other", func(f *fixture) {
		f.needRowLocks()
		keys := neighbours(4)
		var heads []record.Head
		for _, k := range keys {
			heads = append(heads, f.create(k))
		}
		f.lock(f.begin(engine.TxOptions{}), engine.Exclusive, keys[1])
		free := group(save(keys[2], heads[2]))
		free.Alerts = []engine.Alert{{ID: 1, Key: keys[1], Reason: engine.Mail}}
		b := f.w().batch(group(save(keys[0], heads[0]), save(keys[1], heads[1])), free, group(save(keys[3], heads[0])))
		verdicts, err := f.e.Apply(f.ctx, b)
		require.NoError(f, err)
		assert.Equal(f, []engine.Verdict{engine.Locked, engine.Applied, engine.Stale}, verdicts)
		f.resolves(b, true, 0, 2)
		f.holds(keys[0], heads[0])
	}},
	{"a stalled transaction is lost, and others go on", func(f *fixture) {
		f.ledger()
		h := f.create(alice)
		hasty := f.open(engine.Config{Lease: time.Second})
		b := f.writer(hasty).txBatch(group(save(alice, h)))
		w := f.writer(f.e)
		for _, end := range []func(engine.Tx) error{
			engine.Tx.Rollback,
			func(tx engine.Tx) error { return errOf(tx.Commit(f.ctx, b)) },
		} {
			tx, err := hasty.Begin(f.ctx, engine.TxOptions{})
			require.NoError(f, err)
			defer tx.Rollback() //nolint:errcheck // the transaction is lost on purpose
			// On a slow machine the limit may strike before these do.
			_, _ = tx.ExecContext(f.ctx, insertEntry, 1)
			_, _ = tx.Lock(f.ctx, []record.Key{alice}, engine.Exclusive)

			op := claim(alice, h, 2)
			verdict, err := w.insist(group(op))
			require.NoError(f, err)
			require.Equal(f, engine.Applied, verdict)
			h = op.Next
			assert.Contains(f, []fault.Code{fault.Timeout, fault.Unavailable}, fault.CodeOf(end(tx)))
			assert.Empty(f, f.entries())
		}
	}},
}

func (f *fixture) lock(tx engine.Tx, l engine.Lock, keys ...record.Key) []record.Head {
	f.Helper()
	heads, err := tx.Lock(f.ctx, keys, l)
	require.NoError(f, err)
	require.Len(f, heads, len(keys))
	return heads
}

// blocked checks that a batch of one group cannot apply while a transaction has its head.
func (f *fixture) blocked(b engine.Batch) {
	f.Helper()
	if f.oneWriter() {
		ctx, cancel := context.WithTimeout(f.ctx, moment)
		defer cancel()
		require.ErrorIs(f, errOf(f.e.Apply(ctx, b)), fault.Timeout)
		return
	}
	verdicts, err := f.e.Apply(f.ctx, b)
	require.NoError(f, err)
	require.Equal(f, []engine.Verdict{engine.Locked}, verdicts)
}
