package conformance

import (
	"cmp"
	"context"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

var rebirthCases = []func(*world){
	letterNeverReachesALaterRecordOfTheSameID,
	recordCreatedAgainInATxHasOnlyItsOwnLetters,
}

// orphan deletes a player under a Tx that has sent her a letter, calls meanwhile, and returns the letter's ID.
func (s *server) orphan(id string, meanwhile func()) (letter string) {
	r, other := s.create(id, 0), s.w.open("other")
	s.tx(func(ctx context.Context) (err error) {
		letter = must(s.gifts.Send(ctx, id, "old"))(s.w)
		err = other.players.Delete(s.w.ctx, r)
		meanwhile()
		return err
	})
	return letter
}

func letterNeverReachesALaterRecordOfTheSameID(w *world) {
	a := w.open("a")
	letters := map[string]string{
		"before": a.orphan("before", func() {}),
		"after":  a.orphan("after", func() { a.create("after", 0) }), // the letter lands once the ID is in use again
	}
	a.create("before", 0)
	for id, letter := range letters {
		w.Empty(a.waiting(id))
		loaded := must(w.engine.Load(w.ctx, []engine.Query{{Key: record.NewKey("player", id), Mail: true}}))(w)
		w.False(loaded[0].HasMail)

		s := a.claim(id)
		a.tx(func(ctx context.Context) error {
			w.ErrorIs(errOf(a.gifts.Take(ctx, id, letter)), custody.ErrNotFound)
			must(s.Edit(ctx))(w)
			w.ErrorIs(errOf(a.gifts.Take(ctx, id, letter)), custody.ErrNotFound)
			w.Empty(must(collect(a.gifts.List(ctx, id)))(w))
			return errOf(a.gifts.Send(ctx, id, "new"))
		})
		w.Equal([]string{"new"}, a.waiting(id))
		w.Equal("new", a.take(id, must(collect(a.gifts.List(w.ctx, id)))(w)[0].ID))
		w.NoError(s.Delete(w.ctx), "the earlier record's letter does not keep this one from being deleted")
	}
	w.EqualValues(2, w.census().Kinds[record.MailKind].Records, "the letters stay, for operators")
}

func recordCreatedAgainInATxHasOnlyItsOwnLetters(w *world) {
	a := w.open("a")
	letter := a.orphan("alice", func() {})
	a.tx(func(ctx context.Context) error {
		w.Len(must(collect(a.gifts.List(ctx, "alice")))(w), 1)
		must(a.players.Create(ctx, "alice", player{}))(w)
		w.Empty(must(collect(a.gifts.List(ctx, "alice")))(w))
		w.ErrorIs(errOf(a.gifts.Take(ctx, "alice", letter)), custody.ErrNotFound)
		return cmp.Or(errOf(a.gifts.Send(ctx, "alice", "welcome")), a.creditFree(ctx, "alice", 1))
	})
	w.Equal([]string{"welcome"}, a.waiting("alice"))
}
