package conformance

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/custody/custody"
	"github.com/custody/custody/table"
)

var assertCases = []func(*world){
	assertAcceptsOnlyACurrentLease,
	allowUnclaimedLetsNoZombieThrough,
	assertRefusesBadLeasesAndScopes,
	assertKeepsAReleaseWaiting,
	assertKeepsATakeoverWaiting,
	assertSeesAClaimMadeAfterTheTxBegan,
	assertIsAtPeaceWithItsOwnSessionsSaves,
	assertEachFailsOnlyTheLost,
	assertEachIsUndisturbedByAutosaves,
	finalFlushAndReleaseAreOneCommit,
	getInATxAssertsThatNobodyHolds,
	frozenTxDoesNotBlockATakeover,
	bulkUpsertsAndTradesCrossInTheGamesTable,
}

// fenced books an entry under a lease, and fails the case if that takes a second run.
func (s *server) fenced(l custody.Lease, entry string, options ...custody.AssertOption) error {
	runs := 0
	defer func() { s.w.Equal(1, runs) }()
	return s.Tx(s.w.ctx, func(ctx context.Context) error {
		runs++
		return cmp.Or(s.book(ctx, entry), s.Assert(ctx, l, options...))
	})
}

// pause is a point at which a transaction's function stops until the case lets it go on.
type pause struct {
	reached, resumed chan struct{}
	reach, resume    func()
}

func (w *world) pause() *pause {
	p := &pause{reached: make(chan struct{}), resumed: make(chan struct{})}
	p.reach, p.resume = sync.OnceFunc(func() { close(p.reached) }), sync.OnceFunc(func() { close(p.resumed) })
	w.Cleanup(p.resume)
	return p
}

func (p *pause) here() error {
	p.reach()
	<-p.resumed
	return nil
}

func leasesOf(sessions []*session) (leases []custody.Lease) {
	for _, s := range sessions {
		leases = append(leases, s.Lease())
	}
	return leases
}

func assertAcceptsOnlyACurrentLease(w *world) {
	a, b := w.withLedger("a"), w.open("b")
	current, taken, released, deleted := a.join("current", 0), a.join("taken", 0), a.join("released", 0), a.join("deleted", 0)
	b.claim("taken")
	w.NoError(cmp.Or(released.Release(w.ctx), deleted.Delete(w.ctx)))
	w.NoError(a.fenced(current.Lease(), "by its holder"))
	w.NoError(b.fenced(current.Lease(), "by another process"))
	for _, lost := range []*session{taken, released, deleted} {
		w.Equal(lost.ID(), w.details(a.fenced(lost.Lease(), "lost"), custody.ErrLost).ID)
	}
	w.Equal([]string{"by another process", "by its holder"}, w.entries())
}

func allowUnclaimedLetsNoZombieThrough(w *world) {
	a, b := w.withLedger("a"), w.open("b")
	for id, since := range map[string]func(id string) error{
		"claimed":              func(id string) error { return errOf(b.players.Claim(w.ctx, id)) },
		"claimed and released": func(id string) error { return b.claim(id).Release(w.ctx) },
		"deleted":              func(id string) error { return b.players.Delete(w.ctx, b.stored(id)) },
		"written": func(id string) error {
			return b.Tx(w.ctx, func(ctx context.Context) error { return b.creditFree(ctx, id, 1) })
		},
	} {
		held := a.join(id, 0)
		w.NoError(held.Release(w.ctx))
		w.NoError(a.fenced(held.Lease(), "late "+id, custody.AllowUnclaimed))
		w.NoError(since(id))
		w.ErrorIs(a.fenced(held.Lease(), "zombie", custody.AllowUnclaimed), custody.ErrLost, id)
	}
	w.Len(w.entries(), 4)
}

func assertRefusesBadLeasesAndScopes(w *world) {
	s := w.withLedger("a")
	lease := s.join("alice", 0).Lease()
	w.ErrorIs(s.Assert(w.ctx, lease), custody.ErrTxScope)
	w.ErrorIs(errOf(s.AssertEach(w.ctx, []custody.Lease{lease})), custody.ErrTxScope)
	w.ErrorIs(s.Read(w.ctx, func(ctx context.Context, _ custody.Querier) error { return s.Assert(ctx, lease) }), custody.ErrTxScope)
	w.ErrorIs(s.fenced(custody.Lease{}, "zero"), custody.ErrInvalid)

	malformed := lease
	w.ErrorIs(malformed.UnmarshalText([]byte(lease.String()+"!")), custody.ErrInvalid)
	w.ErrorIs(s.fenced(malformed, "malformed"), custody.ErrInvalid)

	elsewhere := newWorld(w.T, w.empty()).open("b").join("bob", 0).Lease()
	w.ErrorIs(s.fenced(elsewhere, "no record"), custody.ErrNotFound)
	w.Empty(w.entries())
}

// whileAsserted checks that rival ends only after the commit of a Tx that has asserted the lease.
func (s *server) whileAsserted(l custody.Lease, rival func() error) {
	w := s.w
	p := w.pause()
	flushed := start(func() error {
		return s.Tx(w.ctx, func(ctx context.Context) error { return cmp.Or(s.Assert(ctx, l), p.here(), s.book(ctx, "flush")) })
	})
	await(w, p.reached)
	done := start(rival)
	for range 3 {
		silent(w, done)
	}
	p.resume()
	w.NoError(await(w, done))
	w.Equal([]string{"flush"}, w.entries())
	w.NoError(await(w, flushed))
}

func assertKeepsAReleaseWaiting(w *world) {
	s := w.withLedger("a")
	alice := s.join("alice", 0)
	s.whileAsserted(alice.Lease(), func() error { return alice.Release(w.ctx) })
}

func assertKeepsATakeoverWaiting(w *world) {
	worker, a, b := w.withLedger("worker"), w.open("a", shortLease), w.open("b")
	w.open("watcher", watchful)
	alice := a.join("alice", 0)
	a.expire()
	worker.whileAsserted(alice.Lease(), func() error { return errOf(b.players.Claim(w.ctx, "alice")) })
	w.ErrorIs(worker.fenced(alice.Lease(), "after"), custody.ErrLost)
}

func assertSeesAClaimMadeAfterTheTxBegan(w *world) {
	if w.onSQLite() {
		w.Skip("nothing else can commit during a transaction")
	}
	a, b := w.withLedger("a"), w.open("b")
	for i, options := range [][]custody.TxOption{nil, {custody.ReadCommitted()}} {
		held := a.join(nth(i), 0)
		steal := sync.OnceFunc(func() { b.claim(nth(i)) })
		w.ErrorIs(a.Tx(w.ctx, func(ctx context.Context) error {
			w.NoError(a.book(ctx, "on an old snapshot"))
			steal()
			return a.Assert(ctx, held.Lease())
		}, options...), custody.ErrLost)
	}
	w.Empty(w.entries())
}

func assertIsAtPeaceWithItsOwnSessionsSaves(w *world) {
	s := w.withLedger("a")
	alice := s.join("alice", 0)
	for i := range 2 {
		w.earn(alice, 1)
		var saved <-chan error
		s.tx(func(ctx context.Context) error {
			w.NoError(s.book(ctx, nth(i)))
			if saved == nil {
				saved = start(func() error { return alice.Save(w.ctx) })
				if !w.onSQLite() { // there, it waits for this Tx
					w.until("the save lands", func() bool { return s.stored("alice").Value.Gold == i+1 })
				}
			}
			if err := s.Assert(ctx, alice.Lease()); err != nil || i == 0 {
				return err
			}
			return credit(ctx, alice, 10)
		})
		w.NoError(await(w, saved))
	}
	w.NoError(alice.Err())
	w.Equal(12, s.stored("alice").Value.Gold)
	w.Len(w.entries(), 2)
}

func assertEachFailsOnlyTheLost(w *world) {
	s := w.withLedger("a")
	crowd := s.crowd(1000, 0)
	w.NoError(cmp.Or(crowd[3].Release(w.ctx), crowd[500].Delete(w.ctx)))
	s.claim(nth(999))
	leases := slices.Concat(leasesOf(crowd), leasesOf(crowd))
	slices.Reverse(leases[1000:])
	var want []int
	for i := range leases {
		if !slices.Contains([]int{3, 500, 999}, min(i, 1999-i)) {
			want = append(want, i)
		}
	}
	s.tx(func(ctx context.Context) error {
		w.Empty(must(s.AssertEach(ctx, nil))(w))
		w.Equal(want, must(s.AssertEach(ctx, leases))(w))
		return s.book(ctx, "the others")
	})
	w.Len(w.entries(), 1)
}

func assertEachIsUndisturbedByAutosaves(w *world) {
	s := w.withLedger("a", eagerAutosave)
	crowd := s.crowd(20, 0)
	for round := range 10 {
		runs := 0
		s.tx(func(ctx context.Context) error {
			runs++
			w.NoError(s.book(ctx, nth(round)))
			saved := s.commits.Load()
			for _, held := range crowd {
				w.earn(held, 1)
			}
			if !w.onSQLite() {
				w.until("autosaves are under way", func() bool { return s.commits.Load() > saved })
			}
			w.Len(must(s.AssertEach(ctx, leasesOf(crowd)))(w), len(crowd))
			return nil
		})
		w.Equal(1, runs)
	}
	w.until("every update is saved", func() bool { return s.Stats().OldestUnsaved == 0 })
	w.Equal(10, s.stored(nth(19)).Value.Gold)
}

func finalFlushAndReleaseAreOneCommit(w *world) {
	s := w.withLedger("a")
	alice := s.join("alice", 0)
	w.earn(alice, 1)
	logout := func(then error) error {
		return s.Tx(w.ctx, func(ctx context.Context) error {
			return cmp.Or(s.Assert(ctx, alice.Lease()), s.book(ctx, "flush"), alice.Release(ctx), then)
		})
	}
	w.Same(errGame, logout(errGame))
	w.NoError(alice.Err())
	w.Empty(w.entries())

	commits := s.commits.Load()
	w.NoError(logout(nil))
	w.Equal(commits+1, s.commits.Load())
	w.ErrorIs(alice.Err(), custody.ErrReleased)
	w.Empty(s.stored("alice").Holder)
	w.Equal(1, s.stored("alice").Value.Gold)
	w.Len(w.entries(), 1)
}

func getInATxAssertsThatNobodyHolds(w *world) {
	admin, zone := w.withLedger("admin"), w.open("zone")
	admin.create("alice", 0)
	edit := func(entry string, meanwhile func()) error {
		return admin.Tx(w.ctx, func(ctx context.Context) error {
			if _, err := admin.players.Get(ctx, "alice"); err != nil {
				return err
			}
			meanwhile()
			return admin.book(ctx, entry)
		})
	}
	w.NoError(edit("offline", func() {}))
	w.ErrorIs(edit("logging in", func() { zone.claim("alice") }), custody.ErrHeld)
	w.Equal("zone", w.details(edit("online", func() {}), custody.ErrHeld).Holder)
	w.Equal([]string{"offline"}, w.entries())
}

func frozenTxDoesNotBlockATakeover(w *world) {
	a, b := w.withLedger("a", watchful), w.open("b", watchful)
	alice := a.join("alice", 0)
	p := w.pause()
	frozen := start(func() error {
		return a.Tx(w.ctx, func(ctx context.Context) error {
			return cmp.Or(a.Assert(ctx, alice.Lease()), a.book(ctx, "zombie"), p.here())
		})
	})
	await(w, p.reached)
	a.down.Store(true)
	b.claim("alice")
	a.heal()
	p.resume()
	if w.onSQLite() {
		w.ErrorIs(await(w, frozen), custody.ErrTimeout)
	} else {
		w.ErrorIs(await(w, frozen), custody.ErrLost)
	}
	w.Empty(w.entries())
}

func bulkUpsertsAndTradesCrossInTheGamesTable(w *world) {
	type purse struct {
		Owner   string `db:"owner,key"`
		Gold    int
		Steps   int
		Version int `db:"version,version"`
	}
	const players, rounds = 6, 8
	w.outside(`CREATE TABLE purses (owner TEXT PRIMARY KEY, gold INTEGER, steps INTEGER, version INTEGER)`)
	s := w.open("a")
	purses, leases := must(table.New[purse](s.Store, "purses"))(w), leasesOf(s.crowd(players, 0))
	all := func(ctx context.Context) (rows []purse, err error) {
		err = s.Read(ctx, func(ctx context.Context, q custody.Querier) error {
			rows, err = custody.QueryAll[purse](ctx, q, `SELECT * FROM purses ORDER BY owner`)
			return err
		})
		return rows, err
	}
	for i := range players {
		must(purses.Insert(w.ctx, purse{Owner: nth(i)}))(w)
	}
	pay := func(ctx context.Context, i, gold int) error {
		return cmp.Or(s.Assert(ctx, leases[i]), s.exec(ctx, `UPDATE purses SET gold = gold + $1, version = version + 1 WHERE owner = $2`, gold, nth(i)))
	}
	work := []func(context.Context) error{
		func(ctx context.Context) error { return cmp.Or(pay(ctx, players-1, -1), pay(ctx, 0, 1)) },
		func(ctx context.Context) error {
			held, err := s.AssertEach(ctx, leases)
			if err != nil || len(held) != players {
				return cmp.Or(err, fmt.Errorf("only %v are held", held))
			}
			rows, err := all(ctx)
			for i := range rows {
				rows[i].Steps++
				rows[i].Version++
			}
			return cmp.Or(err, errOf(purses.UpsertAll(ctx, rows)))
		},
	}
	w.NoError(inParallel(len(work), func(i int) (err error) {
		for round := 0; round < rounds && err == nil; round++ {
			err = s.Tx(w.ctx, work[i])
		}
		return err
	}))
	rows := must(all(w.ctx))(w)
	w.Equal(purse{nth(0), rounds, rounds, 1 + 2*rounds}, rows[0])
	w.Equal(purse{nth(1), 0, rounds, 1 + rounds}, rows[1])
	w.Equal(purse{nth(players - 1), -rounds, rounds, 1 + 2*rounds}, rows[players-1])
}
