package clients

import (
	"context"
	"encoding/pem"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/testing/driver"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/internal/testing/testbed/faultproxy"
	"github.com/custody/custody/internal/testing/torture"
	"github.com/custody/custody/postgres"
)

// seldom has a client save only when it is asked to.
var seldom = command{AutosaveMs: time.Hour.Milliseconds(), LeaseMs: patience.Milliseconds()}

// cases each get a new store. They share one driver, and connect it themselves.
var cases = []struct {
	name string
	run  func(*game)
}{
	{"a spoiled reply changes no outcome", spoiledReplies},
	{"calls keep their order behind a transaction", orderBehindTx},
	{"no call escapes a transaction", noEscape},
	{"an inner transaction goes with the outer one", nesting},
	{"a change after add is stored or refused", changeAfterAdd},
	{"an edit that nobody awaits loses nothing", detachedEdit},
	{"a transaction that hangs stops no autosave and no handoff", hungTx},
	{"a transaction runs again on what has changed", rerun},
	{"once", once},
	{"the guard", guard},
	{"a migration is saved", migration},
	{"claim or create", claimOrCreate},
	{"mail callbacks do not overlap", mailCallbacks},
	{"a unique field changes only in a transaction", uniqueField},
	{"certificates", certificates},
	{"a dead URL is passed over", deadURL},
	{"a proxy that keeps refusing is an outage", refusingProxy},
}

func runCases(t *testing.T, l torture.Language) {
	d := startDriver(t, l)
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) { c.run(gameOf(t, d)) })
	}
	for name, run := range map[string]func(*game){"close": closeUnderAssert, "a handoff": handoffUnderAssert} {
		t.Run(name+" saves a session whose release waits for the game's SQL", func(t *testing.T) {
			run(gameAt(t, siteOn(t, postgres.URL(testbed.Postgres(t)), time.Second), d))
		})
	}
}

// savedUnderAssert holds up the release that leave begins, until the session's update is stored.
func savedUnderAssert(g *game, leave func()) {
	g.connect(command{AutosaveMs: seldom.AutosaveMs, LeaseMs: seldom.LeaseMs, GraceMs: 100})
	ada := g.hold("ada", account{})
	g.must(update(ada, 0, account{Stamp: 1}))
	key := record.NewKey("account", "ada")
	held, err := g.core.Get(g.Context(), key)
	require.NoError(g, err)
	require.NoError(g, g.store.Write(g.Context(), func(ctx context.Context, q custody.Querier) error {
		if _, err := q.ExecContext(ctx, "SELECT custody_assert($1)", lease.Lease{Key: key, Token: held.Token}.String()); err != nil {
			return err
		}
		leave()
		require.Eventually(g, func() bool { return g.stored("ada").Stamp == 1 }, patience/4, 5*time.Millisecond)
		return nil
	}, custody.ReadCommitted()))
}

func closeUnderAssert(g *game) {
	var closing *driver.Call
	savedUnderAssert(g, func() { closing = g.Send(command{Op: "close"}) })
	g.ok(closing)
}

func handoffUnderAssert(g *game) {
	claimed := make(chan error, 1)
	savedUnderAssert(g, func() {
		go func() {
			_, err := g.accounts.Claim(g.Context(), "ada")
			claimed <- err
		}()
	})
	require.NoError(g, <-claimed)
}

func spoiledReplies(g *game) {
	g.connect(seldom)
	for name, spoiler := range faultproxy.Spoilers {
		spoil := func(method string, call func() *driver.Call) driver.Line {
			caught := g.proxy.SpoilNext(method, spoiler)
			reply := g.await(call())
			require.NoError(g, reply.Err(), "%s in place of the reply to %s", name, method)
			g.eventually(caught, "a call of "+method)
			return reply
		}
		send := func(c command) func() *driver.Call { return func() *driver.Call { return g.Send(c) } }
		ada, bob := "ada, "+name, "bob, "+name
		spoil("Commit", send(command{Op: "create", Record: ada, Value: &account{Bag: []int64{1}}}))
		seller := &driver.Call{ID: spoil("Claim", send(command{Op: "claim", Record: ada})).ID}
		g.create(bob, account{})

		tx := g.tx(seller)
		g.change(tx, command{Session: seller.ID}, account{Stamp: 1})
		g.ok(tx.Send(command{Op: "send", Record: bob, Value: &account{Bag: []int64{1}}}))
		spoil("Commit", func() *driver.Call { return finish(tx) })
		assert.Empty(g, g.must(command{Op: "view", Session: seller.ID}).Value.Bag, name)
		assert.Len(g, spoil("ListMail", send(command{Op: "letters", Record: bob})).IDs, 1, name)

		g.must(update(seller, 1, account{Stamp: 2}))
		spoil("Commit", send(command{Op: "save", Session: seller.ID}))
		assert.EqualValues(g, 2, spoil("Get", send(command{Op: "get", Record: ada})).Value.Stamp, name)
		g.must(update(seller, 2, account{Stamp: 3}))
		spoil("Commit", send(command{Op: "release", Session: seller.ID}))
		assert.EqualValues(g, 3, g.stored(ada).Stamp, name)
		assert.Empty(g, g.stored(ada).Bag, name)
	}
}

func orderBehindTx(g *game) {
	g.connect(seldom)
	for _, last := range []string{"save", "release", "close"} {
		ada := g.hold(last, account{})
		tx := g.tx(ada)
		g.change(tx, command{Session: ada.ID}, account{Stamp: 1})
		// Each update fails unless the one before it has been made.
		var updates []*driver.Call
		for stamp := range int64(5) {
			updates = append(updates, g.Send(update(ada, stamp+1, account{Stamp: stamp + 2})))
		}
		flush := g.Send(command{Op: last, Session: ada.ID})
		g.ok(finish(tx))
		g.ok(flush)
		assert.EqualValues(g, 6, g.stored(last).Stamp, last)
		for _, u := range updates {
			g.ok(u)
		}
	}
}

func noEscape(g *game) {
	g.connect(seldom)
	ada, bob := g.hold("ada", account{Bag: []int64{1}}), g.hold("bob", account{})
	g.create("cyd", account{})
	snapshot := g.must(command{Op: "get", Record: "cyd", Keep: true})
	sword := account{Bag: []int64{1}}
	for _, escape := range []command{
		update(bob, 0, sword), update(ada, 0, sword),
		{Op: "save", Session: bob.ID}, {Op: "release", Session: ada.ID}, {Op: "claim", Record: "cyd"},
		{Op: "create", Record: "dan", Value: &sword}, {Op: "put", Snapshot: snapshot.ID, Value: &sword},
	} {
		tx := g.tx(ada)
		g.fails(fault.Invalid, tx.Send(escape))
		tx.Send(command{Op: "throw"})
		require.Error(g, g.await(tx).Err())
	}
	g.must(command{Op: "close"})
	assert.Equal(g, []int64{1}, g.stored("ada").Bag)
	assert.Empty(g, g.stored("bob").Bag)
	assert.Empty(g, g.stored("cyd").Bag)
	_, err := g.accounts.Get(g.Context(), "dan")
	assert.ErrorIs(g, err, custody.ErrNotFound)
}

// A client may refuse an inner transaction. It must not commit one by itself.
func nesting(g *game) {
	g.connect(seldom)
	ada, bob := g.hold("ada", account{}), g.hold("bob", account{})
	outer := g.tx(ada, bob)
	inner := outer.Send(command{Op: "tx", Sessions: []int64{bob.ID}})
	if inner.Running() {
		g.change(inner, command{Session: bob.ID}, account{Stamp: 1})
		g.ok(finish(inner))
	} else {
		g.fails(fault.Invalid, inner)
	}
	outer.Send(command{Op: "throw"})
	require.Error(g, g.await(outer).Err())
	g.must(command{Op: "release", Session: bob.ID})
	assert.Zero(g, g.stored("bob").Stamp)
}

// wholeOrNothing requires that the one item went from ada to bank if the transaction succeeded, and otherwise stayed.
func wholeOrNothing(g *game, ada, tx *driver.Call) {
	moved := g.await(finish(tx)).Error == ""
	g.must(command{Op: "release", Session: ada.ID})
	bank, err := g.accounts.Get(g.Context(), "bank")
	if moved {
		require.NoError(g, err)
	}
	assert.Equal(g, moved, len(bank.Value.Bag) == 1)
	assert.Equal(g, moved, len(g.stored("ada").Bag) == 0)
}

func changeAfterAdd(g *game) {
	g.connect(seldom)
	ada := g.hold("ada", account{Bag: []int64{1}})
	tx := g.tx(ada)
	g.change(tx, command{Session: ada.ID}, account{})
	added := g.ok(tx.Send(command{Op: "add", Record: "bank", Value: &account{}}))
	g.await(tx.Send(command{Op: "set", Of: added.ID, Value: &account{Bag: []int64{1}}}))
	wholeOrNothing(g, ada, tx)
}

func detachedEdit(g *game) {
	g.connect(seldom)
	g.create("bank", account{})
	ada := g.hold("ada", account{Bag: []int64{1}})
	tx := g.tx(ada)
	// The assets stay as they are, so the guard cannot be what saves it.
	g.change(tx, command{Session: ada.ID}, account{Stamp: 1, Bag: []int64{1}})
	g.proxy.SpoilNext("Get", func(w http.ResponseWriter, whole []byte) {
		time.Sleep(100 * time.Millisecond) // so that the function most likely ends first
		_, _ = w.Write(whole)
	})
	tx.Send(command{Op: "edit", Record: "bank", Detach: true, Value: &account{Stamp: 1}})
	committed := g.await(finish(tx)).Error == ""
	g.must(command{Op: "release", Session: ada.ID})
	assert.Equal(g, committed, g.stored("ada").Stamp == 1)
	assert.Equal(g, committed, g.stored("bank").Stamp == 1)
}

func hungTx(g *game) {
	g.connect(command{AutosaveMs: 100, GraceMs: 100, LeaseMs: patience.Milliseconds(), PatienceMs: 2 * patience.Milliseconds()})
	ada := g.hold("ada", account{})
	g.Send(update(ada, 0, account{Stamp: 1}))
	tx := g.tx(ada)
	g.change(tx, command{Session: ada.ID}, account{Stamp: 2})
	require.Eventually(g, func() bool { return g.stored("ada").Stamp == 1 }, patience, 10*time.Millisecond)

	session, err := g.accounts.Claim(g.Context(), "ada")
	require.NoError(g, err)
	assert.Equal(g, fault.HandedOff, g.event(ada, "ended").Error)
	require.Error(g, g.await(finish(tx)).Err())
	require.NoError(g, session.Release(g.Context()))
	assert.EqualValues(g, 1, g.stored("ada").Stamp)
}

func rerun(g *game) {
	g.connect(seldom)
	g.create("bank", account{})
	tx := g.tx()
	for stamp, end := range []string{"throw", "return"} {
		assert.EqualValues(g, stamp, g.ok(tx.Send(command{Op: "edit", Record: "bank"})).Value.Stamp)
		require.NoError(g, g.store.Tx(g.Context(), func(ctx context.Context) error {
			bank, err := g.accounts.Edit(ctx, "bank")
			if err == nil {
				bank.Stamp++
			}
			return err
		}))
		tx.Send(command{Op: end})
		require.True(g, tx.Running(), "the function did not run again after its %s", end)
	}
	g.change(tx, command{Record: "bank"}, account{Stamp: 7})
	g.ok(finish(tx))
	assert.EqualValues(g, 7, g.stored("bank").Stamp)
}

func once(g *game) {
	g.connect(seldom)
	ada := g.hold("ada", account{})
	fromGo := func(key string) int64 {
		result, err := custody.Once(g.Context(), g.store, key, key, func(context.Context) (int64, error) { return 5, nil })
		require.NoError(g, err)
		return result
	}
	tx := g.begin(g.Send(command{Op: "tx", Key: "first", Sessions: []int64{ada.ID}}))
	tx.Send(command{Op: "return", Result: 9})
	assert.EqualValues(g, 9, g.ok(tx).Result)
	assert.EqualValues(g, 9, fromGo("first"))

	// Go uses the key while the function runs, so nothing that the function does counts.
	for _, end := range []string{"return", "throw"} {
		tx := g.begin(g.Send(command{Op: "tx", Key: end, Sessions: []int64{ada.ID}}))
		g.change(tx, command{Session: ada.ID}, account{Stamp: 1})
		fromGo(end)
		tx.Send(command{Op: end, Result: 9})
		assert.EqualValues(g, 5, g.ok(tx).Result)
		assert.Zero(g, g.must(command{Op: "view", Session: ada.ID}).Value.Stamp)
	}
}

func guard(g *game) {
	g.connect(seldom)
	ada := g.hold("ada", account{Purse: 10})
	g.create("bank", account{})
	g.must(update(ada, 0, account{Purse: 30, Bag: []int64{1}})) // unsaved loot, which is no part of the trade
	trade := func(left, banked account, mint int64) *driver.Call {
		tx := g.tx(ada)
		g.change(tx, command{Session: ada.ID}, left)
		g.change(tx, command{Record: "bank"}, banked)
		if mint != 0 {
			g.ok(tx.Send(command{Op: "mint", Amount: mint}))
		}
		return finish(tx)
	}
	sword := []int64{1}
	g.fails(fault.Unbalanced, trade(account{Purse: 30, Bag: sword}, account{Bag: sword}, 0))
	g.fails(fault.Unbalanced, trade(account{Purse: -1}, account{Purse: 31, Bag: sword}, 0))
	g.fails(fault.Unbalanced, trade(account{Purse: 20}, account{Purse: 9, Bag: sword}, 0))
	g.ok(trade(account{Purse: 20}, account{Purse: 9, Bag: sword}, -1))
	g.ok(trade(account{Purse: 25}, account{Purse: 9, Bag: sword}, 5))
	assert.EqualValues(g, 25, g.stored("ada").Purse)
}

func migration(g *game) {
	g.connect(seldom)
	g.plant("veteran", "ada", map[string]string{"Gold": "7", "Title": `"Dame"`})
	assert.EqualValues(g, 7, g.must(command{Op: "get", Kind: "veteran", Record: "ada"}).Value.Purse)
	ada := g.must(command{Op: "claim", Kind: "veteran", Record: "ada"})
	assert.EqualValues(g, 7, ada.Value.Purse)
	g.must(command{Op: "update", Session: ada.ID, Value: &account{Stamp: 1, Purse: 7}})
	g.must(command{Op: "release", Session: ada.ID})
	parts, schema := g.parts("veteran", "ada")
	assert.EqualValues(g, 1, schema)
	assert.Equal(g, "7", parts["Purse"])
	assert.Equal(g, `"Dame"`, parts["Title"])
	assert.NotContains(g, parts, "Gold")
}

func claimOrCreate(g *game) {
	g.connect(seldom)
	g.fails(fault.NotFound, g.Send(command{Op: "claim", Record: "ada"}))
	g.proxy.SpoilNext("Claim", faultproxy.Spoilers["502"])
	for _, purse := range []int64{5, 6} {
		ada := g.must(command{Op: "claim", Record: "ada", Value: &account{Purse: purse}})
		assert.EqualValues(g, 5, ada.Value.Purse)
		g.must(command{Op: "release", Session: ada.ID})
	}
}

func mailCallbacks(g *game) {
	g.connect(seldom)
	ada := g.hold("ada", account{})
	send := func() {
		require.NoError(g, g.store.Tx(g.Context(), func(ctx context.Context) error {
			_, err := g.parcels.Send(ctx, "ada", account{})
			return err
		}))
	}
	for range 5 {
		send()
		require.Equal(g, "mail", g.event(ada, "mail").Event)
		send() // most likely while the callback runs
		require.Equal(g, "mail done", g.event(ada, "mail").Event)
	}
}

// The index is declared while one session has an unsaved change to its field, and before another is claimed.
func uniqueField(g *game) {
	g.connect(seldom)
	ada := g.hold("ada", account{Stamp: 1})
	g.create("bob", account{Stamp: 3})
	g.must(update(ada, 1, account{Stamp: 2}))
	_, err := custody.NewIndex(g.Context(), g.accounts, "stamp", custody.IndexOptions{Paths: []string{"$.Stamp"}, Unique: true})
	require.NoError(g, err)
	assert.EqualValues(g, 2, g.stored("ada").Stamp)
	bob := g.Send(command{Op: "claim", Record: "bob"})
	g.ok(bob)
	g.fails(fault.Invalid, g.Send(update(ada, 2, account{Stamp: 4})))
	g.fails(fault.Invalid, g.Send(update(bob, 3, account{Stamp: 4})))
	g.must(update(bob, 3, account{Stamp: 3, Purse: 1}))

	rename := func(stamp int64) *driver.Call {
		tx := g.tx(ada)
		g.change(tx, command{Session: ada.ID}, account{Stamp: stamp})
		return finish(tx)
	}
	g.fails(fault.Exists, rename(3))
	g.ok(rename(4))
	assert.EqualValues(g, 4, g.stored("ada").Stamp)
}

func certificates(g *game) {
	proxy, path := g.newProxy(true), filepath.Join(g.TempDir(), "ca.pem")
	require.NoError(g, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw}), 0o600))
	// With this much patience, only a client that gives up at once answers in time.
	g.fails(fault.Config, g.Send(command{Op: "connect", URLs: []string{proxy.URL}, Token: g.token, Name: "game", PatienceMs: 2 * patience.Milliseconds()}))
	g.fails("unauthenticated", g.Send(command{Op: "connect", URLs: []string{g.proxy.URL}, Token: "wrong", Name: "game"}))
	g.connect(command{URLs: []string{proxy.URL}, CA: path})
	g.hold("ada", account{})
}

func deadURL(g *game) {
	first := g.newProxy(false)
	g.connect(command{URLs: []string{first.URL, g.proxy.URL}})
	ada := g.hold("ada", account{})
	for i, broken := range []*faultproxy.Web{first, g.proxy} {
		broken.Spoil(func(string) faultproxy.Spoiler { return faultproxy.Spoilers["a connection that ends"] })
		g.must(update(ada, int64(i), account{Stamp: int64(i) + 1}))
		g.must(command{Op: "save", Session: ada.ID})
		assert.EqualValues(g, i+1, g.stored("ada").Stamp, "URL %d", i)
		broken.Spoil(nil)
	}
}
