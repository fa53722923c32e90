package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"time"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

var storeCases = []func(*world){
	manyServersOpenAnEmptyDatabaseAtOnce,
	newerFormatIsRefused,
	badOptionsAreRefusedByName,
	longestDurationsWorkOrAreRefused,
	defaultOptionsWorkAndOutliveOpensContext,
	errorsCarryTheirDetails,
	endedContextCommitsNothing,
	closeSavesAndReleasesEverySession,
	closeGivesGraceToAWatchedSession,
	closeWaitsForARunningTx,
	closeSavesASessionThatAStalledTxHas,
	closeNamesEachUnsavedSession,
	closeDoesNotDenyASaveThatMayHaveLanded,
	closeEndsAWaitingClaim,
	closedStoreRefusesCalls,
	bookkeepingDoesNotGrowWithUse,
	rowsOfADeadServerAreSwept,
}

func manyServersOpenAnEmptyDatabaseAtOnce(w *world) {
	const servers = 6
	db := w.empty()
	w.NoError(inParallel(servers, func(i int) error {
		s, err := custody.Open(w.ctx, db, custody.Options{Lease: patience, Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			return err
		}
		players, err := custody.NewKind(s, "player", custody.KindOptions[player]{})
		if err == nil {
			_, err = players.Create(w.ctx, nth(i), player{})
		}
		return errors.Join(err, s.Close())
	}))
	w.db = db
	w.Len(must(collect(w.open("a").players.List(w.ctx, custody.ListOptions{})))(w), servers)
}

func newerFormatIsRefused(w *world) {
	w.NoError(w.open("a").Write(w.ctx, func(ctx context.Context, q custody.Querier) error {
		return errOf(q.ExecContext(ctx, "INSERT INTO custody_migrations (version_id, is_applied) VALUES ($1, true)", engine.Format+1))
	}))
	_, err := custody.Open(w.ctx, w.db, custody.Options{})
	w.False(w.details(err, custody.ErrSchema).Retryable)
	w.ErrorContains(err, fmt.Sprint("format ", engine.Format+1))
	w.ErrorContains(err, "upgrade Custody")
}

func badOptionsAreRefusedByName(w *world) {
	for cause, o := range map[string]custody.Options{
		"Lease": {Lease: -1}, "Autosave": {Autosave: -1}, "Grace": {Grace: -1}, "MaxUnsaved": {MaxUnsaved: -1},
		"MaxWait": {MaxWait: -1}, "SlowThreshold": {SlowThreshold: -1}, "MaxAttempts": {Retry: custody.RetryPolicy{MaxAttempts: -1}},
		"lease of 10ns": {Lease: 10}, "Autosave is 5ns": {Autosave: 5}, "server name": {Server: "a\x00"},
	} {
		_, err := custody.Open(w.ctx, w.db, o)
		w.ErrorIs(err, custody.ErrInvalid)
		w.ErrorContains(err, cause)
	}
	w.ErrorIs(errOf(custody.Open(w.ctx, nil, custody.Options{})), custody.ErrInvalid)
	w.Zero(w.census().Holders)
}

func longestDurationsWorkOrAreRefused(w *world) {
	const forever = math.MaxInt64
	holder := w.open("holder")
	holder.create("alice", 0)
	for _, o := range []custody.Options{{MaxWait: forever}, {Grace: forever}, {Autosave: forever, MaxUnsaved: forever}} {
		o.Retry.MaxAttempts = 10
		s, err := custody.Open(w.ctx, w.db, o)
		if errors.Is(err, custody.ErrInvalid) {
			continue
		}
		defer must(s, err)(w).Close()
		players := must(custody.NewKind(s, "player", custody.KindOptions[player]{}))(w)
		w.Len(must(collect(players.List(w.ctx, custody.ListOptions{})))(w), 1)
		alice := holder.claim("alice")
		wanted := alice.Wanted()
		claim := start(func() error { return errOf(players.Claim(w.ctx, "alice")) })
		await(w, wanted)
		silent(w, claim)
		w.NoError(errors.Join(alice.Release(w.ctx), await(w, claim), s.Close()))
	}
}

func defaultOptionsWorkAndOutliveOpensContext(w *world) {
	opening, cancel := context.WithCancel(w.ctx)
	s := must(custody.Open(opening, w.db, custody.Options{}))(w)
	cancel()
	defer s.Close()
	players := must(custody.NewKind(s, "player", custody.KindOptions[player]{}))(w)
	must(players.Create(w.ctx, "alice", player{}))(w)
	must(players.Claim(w.ctx, "alice"))(w)
	w.Equal(fmt.Sprintf("%s:%d", must(os.Hostname())(w), os.Getpid()), must(players.Get(w.ctx, "alice"))(w).Holder)
	w.Equal(10*time.Second, must(w.engine.Holders(w.ctx))(w)[0].Lease)
}

func errorsCarryTheirDetails(w *world) {
	a, b := w.open("a"), w.open("b", impatient)
	alice := a.join("alice", 0)

	held := w.details(errOf(b.players.TryClaim(w.ctx, "alice")), custody.ErrHeld)
	w.Equal(custody.Error{Code: "held", Op: "TryClaim", Kind: "player", ID: "alice", Holder: "a", Retryable: true}, *held)
	w.EqualError(held, `custody: TryClaim player "alice": held by "a"`)
	w.ErrorContains(errOf(a.players.TryClaim(w.ctx, "alice")), "use the record's session")

	missing := w.details(errOf(a.players.Get(w.ctx, "nobody")), custody.ErrNotFound)
	w.Equal(custody.Error{Code: "not_found", Op: "Get", Kind: "player", ID: "nobody"}, *missing)

	picky := newKind(a, "picky", custody.KindOptions[player]{Validate: func(*player) error { return errGame }})
	invalid := w.details(errOf(picky.Create(w.ctx, "x", player{})), custody.ErrInvalid)
	w.ErrorIs(invalid, errGame)
	w.False(invalid.Retryable)

	w.Same(errGame, alice.Update(w.ctx, func(*player) error { return errGame }))
	w.Same(errGame, a.Tx(w.ctx, func(context.Context) error { return errGame }))

	b.down.Store(true)
	down := w.details(errOf(b.players.Get(w.ctx, "alice")), custody.ErrUnavailable)
	w.Equal(3, down.Attempts)
	w.True(down.Retryable)
}

func endedContextCommitsNothing(w *world) {
	a := w.open("a")
	bob := a.create("bob", 0)
	canceled, cancel := context.WithCancel(w.ctx)
	cancel()
	late, cancel := context.WithDeadline(w.ctx, time.Now())
	defer cancel()
	for ctx, code := range map[context.Context]error{canceled: custody.ErrCanceled, late: custody.ErrTimeout} {
		for _, err := range []error{
			errOf(a.players.Create(ctx, "alice", player{})), errOf(a.players.Get(ctx, "bob")), errOf(a.players.Put(ctx, bob)),
			a.players.Delete(ctx, bob), errOf(a.players.Claim(ctx, "bob")), errOf(collect(a.players.List(ctx, custody.ListOptions{}))),
			a.Tx(ctx, func(ctx context.Context) error { return a.creditFree(ctx, "bob", 1) }),
		} {
			w.ErrorIs(err, code)
			w.ErrorIs(err, ctx.Err())
		}
	}
	ctx, cancel := context.WithCancel(w.ctx)
	w.ErrorIs(a.Tx(ctx, func(ctx context.Context) error {
		defer cancel()
		return a.creditFree(ctx, "bob", 1)
	}), custody.ErrCanceled)
	w.Equal([]custody.Record[player]{bob}, must(collect(a.players.List(w.ctx, custody.ListOptions{})))(w))
}

func closeSavesAndReleasesEverySession(w *world) {
	a, b := w.open("a"), w.open("b")
	sessions := a.crowd(50, 0)
	for i, s := range sessions {
		w.earn(s, i)
	}
	w.NoError(a.Close())
	w.NoError(a.Close())
	saved := must(collect(b.players.List(w.ctx, custody.ListOptions{})))(w)
	for i, s := range sessions {
		await(w, s.Done())
		w.ErrorIs(s.Err(), custody.ErrReleased)
		w.Equal(i, saved[i].Value.Gold)
		w.Zero(w.raw(record.NewKey("player", nth(i))).Holder)
	}
}

func closeGivesGraceToAWatchedSession(w *world) {
	a, b := w.open("a"), w.open("b")
	alice := a.join("alice", 0)
	wanted := alice.Wanted()
	closed := start(a.Close)
	await(w, wanted)
	silent(w, closed)
	w.earn(alice, 1)
	a.tx(func(ctx context.Context) error { return credit(ctx, alice, 2) })
	w.NoError(alice.Release(w.ctx))
	w.NoError(await(w, closed))
	w.Equal(3, b.stored("alice").Value.Gold)
}

func closeWaitsForARunningTx(w *world) {
	a, b := w.open("a"), w.open("b")
	commit := a.occupy(a.join("alice", 0), 5)
	closed := start(a.Close)
	silent(w, closed)
	commit()
	w.NoError(await(w, closed))
	w.Equal(5, b.stored("alice").Value.Gold)
}

func closeSavesASessionThatAStalledTxHas(w *world) {
	a := w.open("a", func(o *custody.Options) { o.MaxWait = 20 * moment })
	alice := a.join("alice", 0)
	w.earn(alice, 1)
	stalled := make(chan struct{})
	result := start(func() error {
		return a.Tx(w.ctx, func(ctx context.Context) error {
			err := cmp.Or(credit(ctx, alice, 100), a.Assert(ctx, alice.Lease()))
			close(stalled)
			<-alice.Done()
			return err
		})
	})
	await(w, stalled)
	w.NoError(a.Close())
	w.ErrorIs(alice.Err(), custody.ErrReleased)
	w.ErrorIs(await(w, result), custody.ErrUnavailable)
	w.Equal("1", w.partsOf("player/alice")["Gold"])
}

func closeNamesEachUnsavedSession(w *world) {
	a := w.open("a", impatient)
	alice := a.join("alice", 0)
	w.earn(alice, 1)
	w.earn(a.join("bob", 0), 1)
	a.join("carol", 0)
	a.down.Store(true)
	err := a.Close()
	w.True(errors.Is(err, custody.ErrUnavailable) || errors.Is(err, custody.ErrOutcomeUnknown), "%v", err)
	w.ErrorContains(err, `"alice"`)
	w.ErrorContains(err, `"bob"`)
	w.NotContains(err.Error(), "carol")
	w.Equal(err, a.Close())
	w.ErrorIs(alice.Err(), custody.ErrLost)
}

func closeDoesNotDenyASaveThatMayHaveLanded(w *world) {
	a := w.open("a", impatient)
	alice := a.join("alice", 0)
	w.earn(alice, 1)
	a.failResolves.Store(true)
	lost := a.trap(loseReply, "player/alice")
	start(func() error { return alice.Release(w.ctx) })
	await(w, lost.caught)
	err := a.Close()
	w.Equal("1", w.partsOf("player/alice")["Gold"])
	w.Equal(custody.ErrOutcomeUnknown, w.details(err, custody.ErrOutcomeUnknown).Code)
	w.ErrorContains(err, `"alice"`)
}

func closeEndsAWaitingClaim(w *world) {
	a, b := w.open("a"), w.open("b")
	alice := a.join("alice", 0)
	wanted := alice.Wanted()
	claim, _ := b.startClaim("alice")
	await(w, wanted)
	w.NoError(b.Close())
	w.ErrorIs(await(w, claim), custody.ErrUnavailable)
	w.NoError(alice.Release(w.ctx))
}

func closedStoreRefusesCalls(w *world) {
	a := w.open("a")
	bob := a.create("bob", 0)
	w.NoError(a.Close())
	for i, err := range []error{
		errOf(a.players.Create(w.ctx, "alice", player{})), errOf(a.players.Get(w.ctx, "bob")), errOf(a.players.Put(w.ctx, bob)),
		a.players.Delete(w.ctx, bob), errOf(a.players.Claim(w.ctx, "bob")), errOf(a.players.Migrate(w.ctx)),
		errOf(collect(a.players.List(w.ctx, custody.ListOptions{}))), errOf(collect(a.gifts.List(w.ctx, "bob"))),
		a.Tx(w.ctx, func(context.Context) error { return nil }), errOf(a.PruneOnce(w.ctx, 0)), a.Health(w.ctx),
	} {
		w.False(w.details(err, custody.ErrUnavailable).Retryable, "call %d", i)
		w.ErrorContains(err, "closed")
	}
}

func bookkeepingDoesNotGrowWithUse(w *world) {
	servers := []*server{w.open("a"), w.open("b")}
	servers[0].create("alice", 0)
	for i := range 20 {
		s := servers[i%2]
		s.trap(loseReply, "player/alice")
		s.claim("alice")
		s.take("alice", s.send("alice", "rose"))
	}
	w.until("every signal is dismissed", func() bool { return w.census().Signals == 0 })
	census := w.census()
	w.LessOrEqual(census.Lanes, int64(2*3))
	w.Equal(map[string]engine.KindCount{"player": {Records: 1, Held: 1}}, census.Kinds)
	for _, s := range servers {
		w.NoError(s.Close())
	}
	census = w.census()
	w.Zero(census.Holders + census.Lanes + census.Signals)
}

func rowsOfADeadServerAreSwept(w *world) {
	brisk := func(o *custody.Options) { o.Lease = 25 * time.Millisecond }
	dead, b := w.open("dead", brisk), w.open("b")
	dead.join("alice", 7)
	dead.down.Store(true)
	b.send("alice", "rose")
	sweeper := w.open("sweeper", brisk)
	w.until("the dead server's row is gone", func() bool { return len(must(w.engine.Holders(w.ctx, dead.holder.Load()))(w)) == 0 })
	w.Equal(7, w.view(must(b.players.TryClaim(w.ctx, "alice"))(w)).Gold)
	w.NoError(b.Close())
	w.until("its receipts and signals are gone", func() bool { c := w.census(); return c.Lanes+c.Signals == 0 })
	w.Equal([]string{"rose"}, sweeper.waiting("alice"))
}
