package conformance

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/internal/testing/testbed/faultproxy"
	"github.com/custody/custody/internal/testing/testbed/pgserver"
	"github.com/custody/custody/postgres"
)

// network is a world on PostgreSQL in which servers can be put behind a proxy.
type network struct {
	*world
	url string
}

func newNetwork(t *testing.T) network {
	t.Parallel()
	url := testbed.Postgres(t)
	return network{newWorld(t, postgres.URL(url)), url}
}

func (n network) openProxied(name string, tune ...func(*custody.Options)) (*server, *faultproxy.Proxy) {
	proxy, url := testbed.Proxy(n.T, n.url)
	behind := *n.world
	behind.db = postgres.URL(url)
	s := behind.open(name, tune...)
	n.Cleanup(proxy.Restore)
	return s, proxy
}

// marker is in the commit that a fault is meant for, and in no load.
const marker = "the marked sword"

func loot(p *player) error { p.Items = append(p.Items, marker); return nil }

func TestDroppedCommitReplyIsOneGrant(t *testing.T) {
	n := newNetwork(t)
	w := n.world
	a, proxy := n.openProxied("a")
	alice := a.join("alice", 0)
	a.create("bank", 0)
	dropped, runs := proxy.DropReply(faultproxy.Contains(marker)), 0
	a.tx(func(ctx context.Context) error {
		runs++
		return cmp.Or(loot(must(alice.Edit(ctx))(w)), a.creditFree(ctx, "bank", 100))
	})
	await(w, dropped)
	w.Equal(1, runs)
	w.Equal(100, a.stored("bank").Value.Gold)

	dropped = proxy.DropReply(faultproxy.Contains(marker))
	for range 2 {
		w.NoError(cmp.Or(alice.Update(w.ctx, loot), alice.Save(w.ctx)))
	}
	await(w, dropped)
	w.Len(a.stored("alice").Value.Items, 3)
}

func TestRequestDelayedUntilAfterItsRetryNeverLands(t *testing.T) {
	n := newNetwork(t)
	w := n.world
	a, proxy := n.openProxied("a")
	alice := a.join("alice", 0)

	delayed := proxy.HoldRequest(faultproxy.Contains(marker))
	a.send("alice", marker)
	await(w, delayed.Caught())
	delayed.Release()
	await(w, delayed.Done())
	w.Equal([]string{marker}, a.waiting("alice"))

	for _, later := range []func(context.Context) error{alice.Save, alice.Release} {
		delayed = proxy.HoldRequest(faultproxy.Contains(marker))
		w.NoError(cmp.Or(alice.Update(w.ctx, loot), alice.Save(w.ctx)))
		await(w, delayed.Caught())
		w.NoError(cmp.Or(alice.Update(w.ctx, func(p *player) error { p.Items = nil; return nil }), later(w.ctx)))
		before := a.stored("alice")
		delayed.Release()
		await(w, delayed.Done())
		w.Equal(before, a.stored("alice"))
		w.Empty(before.Value.Items)
	}
}

func TestBlackHoleStopsNoGameLoopAndLosesNoAnswer(t *testing.T) {
	n := newNetwork(t)
	w := n.world
	a, proxy := n.openProxied("a", shortLease)
	b := w.open("b", watchful)
	alice, bob, taken := a.join("alice", 10), a.join("bob", 0), a.join("taken", 1)
	looter := a.join("looter", 0)
	proxy.Blackhole()

	var runs atomic.Int64
	trade := start(func() error {
		return a.Tx(w.ctx, func(ctx context.Context) error {
			runs.Add(1)
			return cmp.Or(credit(ctx, alice, -3), credit(ctx, bob, 3))
		})
	})
	w.earn(looter, 1)
	w.Error(looter.Save(w.soon()))
	w.ErrorIs(errOf(a.players.Get(w.soon(), "alice")), custody.ErrTimeout)
	w.NoError(looter.TryUpdate(w.ctx, add(1)))
	w.Equal(2, w.view(looter).Gold)
	w.earn(taken, 100)
	w.Equal(1, w.view(b.claim("taken")).Gold)
	w.until("the trade is in doubt, or was never sent", func() bool { return alice.View(w.ctx, func(*player) {}) != nil || runs.Load() > 1 })

	proxy.Restore()
	w.NoError(await(w, trade))
	a.ended(taken, custody.ErrLost)
	w.NoError(a.Close())
	for id, gold := range map[string]int{"alice": 7, "bob": 3, "looter": 2, "taken": 1} {
		w.Equal(gold, b.stored(id).Value.Gold, id)
	}
}

func TestCloseReturnsFromABlackHole(t *testing.T) {
	n := newNetwork(t)
	a, proxy := n.openProxied("a", shortLease, func(o *custody.Options) { o.MaxWait = moment })
	n.earn(a.join("alice", 0), 1)
	proxy.Blackhole()
	n.ErrorContains(await(n.world, start(a.Close)), `"alice"`)
}

func TestDatabaseCrashLosesNoAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	// With these settings, a commit that does not ask for a flush stays in memory for seconds.
	db := testbed.Server(t, pgserver.Config{Settings: map[string]string{"synchronous_commit": "off", "wal_writer_delay": "10s"}})
	url, err := db.NewDatabase(t.Context())
	testbed.Check(t, err)
	w := newWorld(t, postgres.URL(url))
	a := w.open("a")
	sessions := a.crowd(4, 0)
	a.create("bank", 0)

	a.failBeats.Store(true) // no heartbeat may flush the log for the save
	w.earn(sessions[0], 1)
	w.NoError(sessions[0].Save(w.ctx))
	w.NoError(db.Restart(w.ctx))
	w.Equal(1, a.stored(nth(0)).Value.Gold)
	a.heal()

	var acknowledged atomic.Int64
	var stop atomic.Bool
	writers := start(func() error {
		return inParallel(len(sessions), func(i int) error {
			for !stop.Load() {
				err := a.Tx(w.ctx, func(ctx context.Context) error {
					return cmp.Or(credit(ctx, sessions[i], 1), a.creditFree(ctx, "bank", 1))
				})
				if err != nil {
					return err
				}
				acknowledged.Add(1)
			}
			return nil
		})
	})
	progress := func() {
		goal := acknowledged.Load() + 20
		w.until("writes are acknowledged", func() bool { return acknowledged.Load() >= goal || len(writers) > 0 })
	}
	progress()
	admin := must(pgx.Connect(w.ctx, url))(w)
	checkpoint := start(func() error { return cmp.Or(errOf(admin.Exec(w.ctx, "CHECKPOINT")), admin.Close(w.ctx)) })
	w.NoError(db.Restart(w.ctx))
	_ = await(w, checkpoint) // the crash may have cut it short
	progress()
	stop.Store(true)
	w.NoError(await(w, writers))

	held := 0
	for _, s := range sessions {
		w.Equal(w.view(s).Gold, a.stored(s.ID()).Value.Gold)
		held += w.view(s).Gold
	}
	w.EqualValues(acknowledged.Load()+1, held)
	w.EqualValues(acknowledged.Load(), a.stored("bank").Value.Gold)
	w.until("the world's own connections are replaced", func() bool { return errOf(w.engine.Verify(w.ctx, 1)) == nil })
}

func TestLockedHeadDelaysNoOther(t *testing.T) {
	const locked = 10
	w := newNetwork(t).world
	a := w.open("a")
	sessions := a.busyCrowd(30)
	var keys []record.Key
	for i := range locked {
		keys = append(keys, record.NewKey("player", nth(i)))
	}
	lock := must(w.engine.Begin(w.ctx, engine.TxOptions{ReadCommitted: true}))(w)
	defer lock.Rollback() //nolint:errcheck // for a test that has failed
	must(lock.Lock(w.ctx, keys, engine.Exclusive))(w)

	a.jam()
	saves := make([]<-chan error, len(sessions))
	for i, s := range sessions {
		saves[i] = start(func() error { return s.Save(w.ctx) })
	}
	silent(w, saves[locked])
	a.heal()
	for _, save := range saves[locked:] {
		w.NoError(await(w, save))
	}
	a.savedFrom(locked)
	w.NoError(sessions[0].TryUpdate(w.ctx, add(0)))
	w.NoError(a.join("newcomer", 0).Release(w.ctx))

	w.NoError(lock.Rollback())
	for _, save := range saves[:locked] {
		w.NoError(await(w, save))
	}
	a.savedFrom(0)
}

func TestLoneSaveCostsOneRoundTrip(t *testing.T) {
	n := newNetwork(t)
	a, proxy := n.openProxied("a")
	alice, bob := a.join("alice", 1000), a.join("bob", 0)
	// Heartbeats, polls and first uses of a statement can only add to a count, so the least is the cost.
	cheapest := func(write func() error) int64 {
		least := int64(1000)
		for range 20 {
			before := proxy.RoundTrips()
			n.NoError(write())
			least = min(least, proxy.RoundTrips()-before)
		}
		return least
	}
	n.EqualValues(1, cheapest(func() error { return errors.Join(alice.Update(n.ctx, add(1)), alice.Save(n.ctx)) }))
	n.EqualValues(1, cheapest(func() error { return a.trade(alice, bob, 1) }))
	n.Zero(cheapest(func() error { return alice.Save(n.ctx) }))
}

// SQLite lets no claim in while a Tx has the writer.
func TestLetterFromATxOlderThanTheClaimIsHinted(t *testing.T) {
	w := newNetwork(t).world
	a, b := w.open("a", shortLease), w.open("b")
	a.create("alice", 0)
	var alice *session
	w.NoError(b.Write(w.ctx, func(ctx context.Context, q custody.Querier) error {
		_, err := q.ExecContext(ctx, "SELECT 1")
		if alice == nil {
			alice = a.claim("alice")
			a.awaitBeats(5) // a new session looks for mail once more
		}
		return cmp.Or(err, errOf(b.gifts.Send(ctx, "alice", "rose")))
	}))
	await(w, alice.Mail())
}

func TestLockedHeadDelaysNoOtherEditOfAHotRecord(t *testing.T) {
	w := newNetwork(t).world
	a := w.open("a")
	a.create("bank", 0)
	sessions := a.crowd(2, 0)
	lock := must(w.engine.Begin(w.ctx, engine.TxOptions{ReadCommitted: true}))(w)
	defer lock.Rollback() //nolint:errcheck // for a test that has failed
	must(lock.Lock(w.ctx, []record.Key{record.NewKey("player", nth(1))}, engine.Exclusive))(w)
	rush := start(func() error {
		return errors.Join(a.rush(2, func(ctx context.Context, i int, _ *player) error { return credit(ctx, sessions[i], 1) })...)
	})
	w.until("the Tx that needs no locked record commits", func() bool { return w.view(sessions[0]).Gold == 1 })
	w.NoError(lock.Rollback())
	w.NoError(await(w, rush))
	w.Equal(2, a.stored("bank").Value.Gold)
}

func TestAssertWaitsForALockedHeadNoLongerThanMaxWait(t *testing.T) {
	w := newNetwork(t).world
	a := w.open("a", func(o *custody.Options) { o.MaxWait = 10 * moment })
	alice := a.join("alice", 0)
	lock := must(w.engine.Begin(w.ctx, engine.TxOptions{ReadCommitted: true}))(w)
	defer lock.Rollback() //nolint:errcheck // it only frees the lock
	must(lock.Lock(w.ctx, []record.Key{record.NewKey("player", "alice")}, engine.Exclusive))(w)
	w.ErrorIs(a.Tx(w.ctx, func(ctx context.Context) error { return a.Assert(ctx, alice.Lease()) }), custody.ErrBusy)
}
