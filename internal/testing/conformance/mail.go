package conformance

import (
	"cmp"
	"context"
	"math"
	"strings"
	"time"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

var mailCases = []func(*world){
	lettersWaitOldestFirst,
	letterNeedsARecipient,
	paymentReachesAPlayerWhereverTheyAre,
	sendIsNotDisturbedByTheRecipientsSaves,
	acceptAndCancelRaceForALetter,
	failedTakeLeavesTheLetter,
	txListsWhatItHasSentAndTaken,
	mailIsHintedOnClaimAndOnSend,
	letterSentDuringAClaimIsHinted,
	recordWithMailCannotBeDeleted,
	letterOutlivesADeletionThatItRaces,
	lettersAreAsStrictAsRecords,
	bigMailboxIsReadInPages,
}

func letterKey(to, id string) record.Key {
	return record.NewKey("player", to).Mailbox("gifts") + record.Key(id)
}

func (s *server) send(to, gift string) (id string) {
	s.w.Helper()
	s.tx(func(ctx context.Context) (err error) {
		id, err = s.gifts.Send(ctx, to, gift)
		return err
	})
	return id
}

func (s *server) take(to, id string) (gift string) {
	s.w.Helper()
	s.tx(func(ctx context.Context) (err error) {
		gift, err = s.gifts.Take(ctx, to, id)
		return err
	})
	return gift
}

// redeem takes one of a session's letters in exchange for a coin.
func (s *server) redeem(held *session, id string) error {
	return s.Tx(s.w.ctx, func(ctx context.Context) error {
		return cmp.Or(errOf(s.gifts.Take(ctx, held.ID(), id)), credit(ctx, held, 1))
	})
}

// waiting lists a player's gifts.
func (s *server) waiting(to string) []string {
	s.w.Helper()
	return s.waitingIn(s.w.ctx, to)
}

func (s *server) waitingIn(ctx context.Context, to string) (gifts []string) {
	s.w.Helper()
	for _, letter := range must(collect(s.gifts.List(ctx, to)))(s.w) {
		gifts = append(gifts, letter.Value)
	}
	return gifts
}

func lettersWaitOldestFirst(w *world) {
	a, b := w.open("a"), w.open("b")
	alice := a.create("alice", 0)
	a.create("alice2", 0)
	bills := must(custody.NewMailbox[string](a.players, "gifts2"))(w)
	began := time.Now()
	first, second := a.send("alice", "rose"), b.send("alice", "lily")
	a.tx(func(ctx context.Context) error {
		return cmp.Or(errOf(a.gifts.Send(ctx, "alice", "iris")), errOf(bills.Send(ctx, "alice", "rent")), errOf(a.gifts.Send(ctx, "alice2", "weed")))
	})
	w.Equal([]string{"rose", "lily", "iris"}, b.waiting("alice"))
	oldest := must(collect(b.gifts.List(w.ctx, "alice")))(w)[0]
	w.Equal(first, oldest.ID)
	w.WithinRange(oldest.Sent, began.Add(-time.Second), time.Now().Add(time.Second))

	w.allAre(custody.ErrNotFound,
		a.Tx(w.ctx, func(ctx context.Context) error { return errOf(bills.Take(ctx, "alice", second)) }),
		a.Tx(w.ctx, func(ctx context.Context) error { return errOf(a.gifts.Take(ctx, "alice2", second)) }))
	w.Equal("lily", a.take("alice", second))
	w.Equal([]string{"rose", "iris"}, b.waiting("alice"))
	w.Equal(alice, a.stored("alice"), "no letter is applied behind the game's back")
}

func letterNeedsARecipient(w *world) {
	a := w.open("a")
	alice := a.join("alice", 1)
	w.NoError(a.players.Delete(w.ctx, a.create("deleted", 0)))
	for _, to := range []string{"nobody", "deleted"} {
		err := a.Tx(w.ctx, func(ctx context.Context) error {
			return cmp.Or(credit(ctx, alice, -1), errOf(a.gifts.Send(ctx, to, "coin")))
		})
		w.Equal(to, w.details(err, custody.ErrNotFound).ID)
		w.Empty(a.waiting(to))
	}
	w.Equal(1, w.view(alice).Gold)
	a.tx(func(ctx context.Context) error {
		return cmp.Or(errOf(a.players.Create(ctx, "new", player{})), errOf(a.gifts.Send(ctx, "new", "welcome")))
	})
	w.Equal([]string{"welcome"}, a.waiting("new"))
	w.ErrorIs(a.Tx(w.ctx, func(ctx context.Context) error {
		return cmp.Or(alice.Delete(ctx), errOf(a.gifts.Send(ctx, "alice", "farewell")))
	}), custody.ErrNotFound, "this Tx has deleted the recipient")
}

func paymentReachesAPlayerWhereverTheyAre(w *world) {
	a, b, c := w.open("a"), w.open("b"), w.open("c", eagerAutosave)
	payer := a.join("payer", 3)
	pay := func() {
		a.tx(func(ctx context.Context) error {
			return cmp.Or(credit(ctx, payer, -1), errOf(a.gifts.Send(ctx, "bob", "coin")))
		})
	}
	b.create("bob", 0)
	pay() // offline
	w.earn(b.claim("bob"), 10)
	pay() // on another server
	final := b.trap(holdCommit, "player/bob")
	_, claimed := c.startClaim("bob")
	await(w, final.caught)
	pay() // in mid-handoff
	final.release()

	bob := claimed()
	await(w, bob.Mail())
	for _, letter := range must(collect(c.gifts.List(w.ctx, "bob")))(w) {
		w.NoError(c.redeem(bob, letter.ID))
		w.ErrorIs(c.redeem(bob, letter.ID), custody.ErrNotFound)
	}
	w.earn(bob, 100)
	w.until("the next autosave", func() bool { return a.stored("bob").Value.Gold > 100 })
	w.Equal([]int{0, 113}, []int{a.stored("payer").Value.Gold, a.stored("bob").Value.Gold})
}

func sendIsNotDisturbedByTheRecipientsSaves(w *world) {
	a, b := w.open("a"), w.open("b")
	bob, runs := b.join("bob", 0), 0
	a.tx(func(ctx context.Context) error {
		runs++
		_, err := a.gifts.Send(ctx, "bob", "rose")
		return cmp.Or(err, bob.Update(w.ctx, add(1)), bob.Save(w.ctx))
	})
	w.Equal(1, runs)
	w.earn(bob, 1)
	w.NoError(bob.Save(w.ctx))
}

func acceptAndCancelRaceForALetter(w *world) {
	a, b := w.open("a", defaults), w.open("b", defaults)
	seller, buyer := a.join("seller", 0), b.join("buyer", 0)
	offer := a.send("buyer", "coin")
	slow := b.trap(holdCommit, "player/buyer")
	accept := start(func() error { return b.redeem(buyer, offer) })
	await(w, slow.caught)
	a.tx(func(ctx context.Context) error {
		return cmp.Or(errOf(a.gifts.Take(ctx, "buyer", offer)), credit(ctx, seller, 1))
	})
	slow.release()
	w.ErrorIs(await(w, accept), custody.ErrNotFound)
	w.Equal([]int{1, 0}, []int{w.view(seller).Gold, w.view(buyer).Gold})

	offer = a.send("buyer", "coin")
	errs := make([]error, 10)
	w.NoError(inParallel(len(errs), func(i int) error {
		s := []*server{a, b}[i%2]
		errs[i] = s.Tx(w.ctx, func(ctx context.Context) error { return errOf(s.gifts.Take(ctx, "buyer", offer)) })
		return nil
	}))
	w.oneWinner(errs, custody.ErrNotFound)
}

func failedTakeLeavesTheLetter(w *world) {
	a := w.open("a")
	a.create("alice", 0)
	id := a.send("alice", "rose")
	w.ErrorIs(a.Tx(w.ctx, func(ctx context.Context) error { return cmp.Or(errOf(a.gifts.Take(ctx, "alice", id)), errGame) }), errGame)
	w.Equal([]string{"rose"}, a.waiting("alice"))
}

func txListsWhatItHasSentAndTaken(w *world) {
	a := w.open("a")
	a.create("alice", 0)
	first := a.send("alice", "first")
	a.send("alice", "second")
	a.tx(func(ctx context.Context) error {
		must(a.gifts.Take(ctx, "alice", first))(w)
		w.ErrorIs(errOf(a.gifts.Take(ctx, "alice", first)), custody.ErrNotFound)
		third := must(a.gifts.Send(ctx, "alice", "third"))(w)
		must(a.gifts.Send(ctx, "alice", "fourth"))(w)
		w.Equal([]string{"second", "third", "fourth"}, a.waitingIn(ctx, "alice"))
		w.Equal("third", must(a.gifts.Take(ctx, "alice", third))(w))
		return nil
	})
	w.Equal([]string{"second", "fourth"}, a.waiting("alice"))
}

func mailIsHintedOnClaimAndOnSend(w *world) {
	a, b := w.open("a"), w.open("b")
	a.create("offline", 0)
	b.send("offline", "rose")
	w.Len(a.claim("offline").Mail(), 1)

	alice, bob := a.join("alice", 0), a.join("bob", 0)
	for _, sender := range []*server{a, b, b} {
		id := sender.send("alice", "rose")
		await(w, alice.Mail())
		a.take("alice", id)
	}
	w.Empty(bob.Mail())
}

func letterSentDuringAClaimIsHinted(w *world) {
	a, b := w.open("a", watchful), w.open("b")
	a.create("alice", 0)
	slow := a.trap(holdCommit, "player/alice")
	_, claimed := a.startClaim("alice")
	await(w, slow.caught)
	b.send("alice", "rose")
	slow.release()
	await(w, claimed().Mail())
}

func recordWithMailCannotBeDeleted(w *world) {
	a := w.open("a")
	free := a.create("alice", 0)
	for range 20 {
		a.send("alice", "rose")
	}
	w.ErrorIs(a.players.Delete(w.ctx, free), custody.ErrHasMail)
	alice := a.claim("alice")
	err := alice.Delete(w.ctx)
	w.ErrorIs(err, custody.ErrHasMail)
	w.ErrorContains(err, "gifts")
	erase := func(leave int) error {
		return a.Tx(w.ctx, func(ctx context.Context) error {
			letters := must(collect(a.gifts.List(ctx, "alice")))(w)
			for _, letter := range letters[:len(letters)-leave] {
				must(a.gifts.Take(ctx, "alice", letter.ID))(w)
			}
			return alice.Delete(ctx)
		})
	}
	w.ErrorIs(erase(1), custody.ErrHasMail)
	w.NoError(erase(0))
	w.Equal(map[string]engine.KindCount{"player": {Tombstones: 1}}, w.census().Kinds)
}

func letterOutlivesADeletionThatItRaces(w *world) {
	a, b := w.open("a"), w.open("b")
	early, late := a.create("early", 0), a.create("late", 0)

	slow := a.trap(holdCommit, "player/early")
	deleted := start(func() error { return a.players.Delete(w.ctx, early) })
	await(w, slow.caught)
	id := b.send("early", "rose")
	slow.release()
	w.NoError(await(w, deleted))
	w.Equal([]string{"rose"}, a.waiting("early"))
	w.Equal("rose", a.take("early", id))

	b.tx(func(ctx context.Context) (err error) {
		id, err = b.gifts.Send(ctx, "late", "lily")
		return cmp.Or(err, a.players.Delete(w.ctx, late))
	})
	w.Equal([]string{"lily"}, a.waiting("late"))
	w.Equal("lily", a.take("late", id))
}

func lettersAreAsStrictAsRecords(w *world) {
	type plain struct{ Gold float64 }
	type rich struct {
		Gold float64
		Note string `json:",omitempty"`
	}
	a := w.open("a")
	a.create("alice", 0)
	older, newer := must(custody.NewMailbox[plain](a.players, "pay"))(w), must(custody.NewMailbox[rich](a.players, "pay"))(w)
	var id string
	a.tx(func(ctx context.Context) error {
		for _, bad := range []rich{{Gold: math.NaN()}, {Note: "\xff"}, {Note: strings.Repeat("x", 16<<20+1)}} {
			w.ErrorIs(errOf(newer.Send(ctx, "alice", bad)), custody.ErrInvalid)
		}
		id = must(newer.Send(ctx, "alice", rich{1, "thanks"}))(w)
		return errOf(newer.Send(ctx, "alice", rich{Gold: 2}))
	})
	var letters []custody.Letter[plain]
	var errs []error
	for letter, err := range older.List(w.ctx, "alice") {
		letters, errs = append(letters, letter), append(errs, err)
	}
	w.Len(letters, 2)
	w.Equal(id, letters[0].ID)
	w.ErrorIs(errs[0], custody.ErrSchema)
	w.ErrorContains(errs[0], "Note")
	w.Equal(plain{2}, must(letters[1].Value, errs[1])(w))
	a.tx(func(ctx context.Context) error {
		w.ErrorIs(errOf(older.Take(ctx, "alice", id)), custody.ErrSchema)
		return nil
	})
	w.Len(must(collect(newer.List(w.ctx, "alice")))(w), 2)
}

func bigMailboxIsReadInPages(w *world) {
	const txs, each = 3, 500
	a := w.open("a")
	a.create("alice", 0)
	var want []string
	for range txs {
		sent := len(want)
		a.tx(func(ctx context.Context) error {
			want = want[:sent]
			for i := range each {
				want = append(want, nth(sent+i))
				must(a.gifts.Send(ctx, "alice", nth(sent+i)))(w)
			}
			return nil
		})
	}
	alice := a.claim("alice")
	w.ErrorIs(alice.Delete(w.ctx), custody.ErrHasMail)
	a.tx(func(ctx context.Context) error {
		taken := 0
		for letter, err := range a.gifts.List(ctx, "alice") {
			w.Equal(want[taken], must(a.gifts.Take(ctx, "alice", must(letter, err)(w).ID))(w))
			if taken++; taken == 60 {
				break
			}
		}
		return nil
	})
	w.Less(a.scanned.Load(), int64(200), "nothing so far has read the whole mailbox")
	w.Equal(want[60:], a.waiting("alice"))
	w.ErrorIs(a.Tx(w.ctx, func(ctx context.Context) error { return errOf(collect(a.gifts.List(ctx, "alice"))) }), custody.ErrInvalid)
}
