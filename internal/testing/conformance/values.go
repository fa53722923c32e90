package conformance

import (
	"cmp"
	"context"
	"math"
	"strings"
	"time"

	"github.com/custody/custody"
)

var valueCases = []func(*world){
	valuesComeBackAsSaved,
	emptyStructIsCustodyWithoutData,
	typeThatWouldNotComeBackIsRefused,
	onlyChangedPartsAreWritten,
	failedUpdateChangesNothing,
	publishedValueSharesNoMemory,
	unstorableValueFailsBothSidesOfATrade,
	recordMayFillItsLimitAndNoMore,
}

// sheet has fields that JSON, or a database's JSON type, could change.
type sheet struct {
	Text   string `json:"text"`
	Big    int64
	Ratio  float64
	Bytes  []byte
	Counts map[string]int
	When   time.Time
	Chain  *chain
}

type chain struct{ Next *chain }

func chainOf(depth int) (c *chain) {
	for range depth {
		c = &chain{c}
	}
	return c
}

func claimNew[T any](k *custody.Kind[T], w *world, id string, v T) *custody.Session[T] {
	w.Helper()
	must(k.Create(w.ctx, id, v))(w)
	return must(k.Claim(w.ctx, id))(w)
}

func valuesComeBackAsSaved(w *world) {
	sheets := newKind(w.open("a"), "sheet", custody.KindOptions[sheet]{})
	want := sheet{
		Text: "a\x00b <é> \u2028 😀", Big: math.MaxInt64, Ratio: 1e300, Bytes: []byte{0, 255}, Counts: map[string]int{"bb": 1, "c": 2, "": 3},
		When: time.Date(2001, 2, 3, 4, 5, 6, 7, time.UTC), Chain: chainOf(64),
	}
	must(sheets.Create(w.ctx, "created", want))(w)
	w.Equal(want, must(sheets.Get(w.ctx, "created"))(w).Value)
	w.Equal(`{"":3,"bb":1,"c":2}`, w.partsOf("sheet/created")["Counts"], "jsonb would reorder and space it")

	s := claimNew(sheets, w, "updated", sheet{})
	for _, v := range []sheet{want, {Bytes: []byte{}, Counts: map[string]int{}}, {}} {
		w.NoError(s.Update(w.ctx, func(draft *sheet) error { *draft = v; return nil }))
		w.NoError(s.Save(w.ctx))
		w.Equal(v, must(sheets.Get(w.ctx, "updated"))(w).Value)
	}
}

func emptyStructIsCustodyWithoutData(w *world) {
	here, there := newKind(w.open("a"), "zone", custody.KindOptions[struct{}]{}), newKind(w.open("b"), "zone", custody.KindOptions[struct{}]{})
	first := claimNew(here, w, "forest", struct{}{})
	w.NoError(first.Update(w.ctx, func(*struct{}) error { return nil }))
	w.ErrorIs(errOf(there.TryClaim(w.ctx, "forest")), custody.ErrHeld)
	second := must(there.Claim(w.ctx, "forest"))(w)
	await(w, first.Done())
	w.ErrorIs(first.Err(), custody.ErrHandedOff)
	w.NoError(second.Delete(w.ctx))
	w.ErrorIs(errOf(here.Get(w.ctx, "forest")), custody.ErrNotFound)
}

func typeThatWouldNotComeBackIsRefused(w *world) {
	type hidden struct{ Bag struct{ secret int } }
	type loose struct{ Extra any }
	a := w.open("a")
	_ = hidden{}.Bag.secret
	for _, refusal := range []struct {
		field string
		err   error
	}{
		{"secret", errOf(custody.NewKind(a.Store, "k", custody.KindOptions[hidden]{}))},
		{"Extra", errOf(custody.NewKind(a.Store, "k", custody.KindOptions[loose]{}))},
		{"struct", errOf(custody.NewKind(a.Store, "k", custody.KindOptions[int]{}))},
		{"secret", errOf(custody.NewMailbox[hidden](a.players, "box"))},
		{"secret", errOf(custody.Once(w.ctx, a.Store, "key", nil, func(context.Context) (hidden, error) { return hidden{}, nil }))},
		{"secret", errOf(custody.Once(w.ctx, a.Store, "key", hidden{}, func(context.Context) (int, error) { return 0, nil }))},
	} {
		w.ErrorIs(refusal.err, custody.ErrInvalid)
		w.ErrorContains(refusal.err, refusal.field)
	}
}

func onlyChangedPartsAreWritten(w *world) {
	a := w.open("a")
	alice, bob := a.join("alice", 0), a.create("bob", 0)
	written := func(write func() error) int64 {
		before := a.parts.Load()
		w.NoError(write())
		return a.parts.Load() - before
	}
	w.EqualValues(1, written(func() error {
		return cmp.Or(alice.Update(w.ctx, add(1)), alice.Update(w.ctx, add(1)), alice.Save(w.ctx))
	}))
	bob.Value.Gold++
	w.EqualValues(1, written(func() error { return errOf(a.players.Put(w.ctx, bob)) }))
	w.EqualValues(2, written(func() error {
		return a.Tx(w.ctx, func(ctx context.Context) error { return cmp.Or(credit(ctx, alice, 1), a.creditFree(ctx, "bob", 1)) })
	}))

	before := []custody.Record[player]{a.stored("alice"), a.stored("bob")}
	w.earn(alice, 0)
	w.NoError(alice.Save(w.ctx))
	a.tx(func(ctx context.Context) error { return cmp.Or(credit(ctx, alice, 0), a.creditFree(ctx, "bob", 0)) })
	w.Equal(before, []custody.Record[player]{a.stored("alice"), a.stored("bob")}, "an unchanged record is not written")
	w.Zero(written(func() error { return alice.Release(w.ctx) }))
}

func failedUpdateChangesNothing(w *world) {
	a := w.open("a")
	want := player{Gold: 1, Items: []string{"sword"}}
	alice := claimNew(a.players, w, "alice", want)
	spoil := func(p *player) { p.Gold, p.Items[0] = 9, "stick" }
	w.ErrorIs(alice.Update(w.ctx, func(p *player) error { spoil(p); return errGame }), errGame)
	w.PanicsWithValue("oops", func() { _ = alice.Update(w.ctx, func(p *player) error { spoil(p); panic("oops") }) })
	w.Equal(want, w.view(alice))
	w.NoError(alice.TryUpdate(w.ctx, add(0)), "the panic has let go of the session")
	w.NoError(alice.Release(w.ctx))
	w.Equal(want, a.stored("alice").Value)
}

func publishedValueSharesNoMemory(w *world) {
	a := w.open("a")
	items := []string{"sword"}
	created := must(a.players.Create(w.ctx, "alice", player{Items: items}))(w)
	items[0] = "changed after Create"
	w.Equal([]string{"sword"}, created.Value.Items)

	alice := a.claim("alice")
	var kept *player
	items = []string{"axe"}
	w.NoError(alice.Update(w.ctx, func(p *player) error { kept, p.Items = p, items; return nil }))
	items[0], kept.Gold = "changed after Update", 9
	earlier := w.view(alice)
	w.Equal(player{Items: []string{"axe"}}, earlier)

	a.tx(func(ctx context.Context) (err error) {
		if kept, err = alice.Edit(ctx); err == nil {
			kept.Items[0] = "bow"
		}
		return err
	})
	kept.Items[0], kept.Gold = "changed after Tx", 9
	w.Equal(player{Items: []string{"bow"}}, w.view(alice))
	w.Equal([]string{"axe"}, earlier.Items, "a published value never changes")
	w.NoError(alice.Release(w.ctx))
	w.Equal(player{Items: []string{"bow"}}, a.stored("alice").Value)
}

func unstorableValueFailsBothSidesOfATrade(w *world) {
	a := w.open("a")
	sheets := newKind(a, "sheet", custody.KindOptions[sheet]{})
	giver, taker := claimNew(sheets, w, "giver", sheet{Big: 1}), claimNew(sheets, w, "taker", sheet{})
	trade := func(v sheet) error {
		return a.Tx(w.ctx, func(ctx context.Context) error {
			from, err1 := giver.Edit(ctx)
			to, err2 := taker.Edit(ctx)
			if err := cmp.Or(err1, err2); err != nil {
				return err
			}
			from.Big, *to = 0, v
			return nil
		})
	}
	loop := new(chain)
	loop.Next = loop
	commits := a.commits.Load()
	for _, bad := range []struct {
		field string
		value sheet
	}{
		{"Text", sheet{Text: "a\xff"}}, {"Counts", sheet{Counts: map[string]int{"\xff": 1}}},
		{"Ratio", sheet{Ratio: math.NaN()}}, {"Ratio", sheet{Ratio: math.Inf(-1)}},
		{"Text", sheet{Text: strings.Repeat("x", 16<<20+1)}}, {"Chain", sheet{Chain: chainOf(65)}}, {"Chain", sheet{Chain: loop}},
	} {
		for _, err := range []error{
			trade(bad.value), errOf(sheets.Create(w.ctx, "new", bad.value)),
			taker.Update(w.ctx, func(s *sheet) error { *s = bad.value; return nil }),
		} {
			w.ErrorIs(err, custody.ErrInvalid)
			w.ErrorContains(err, bad.field)
		}
	}
	w.NoError(cmp.Or(giver.Save(w.ctx), taker.Save(w.ctx)))
	w.Equal(commits, a.commits.Load(), "nothing reached a batch")
	w.NoError(giver.View(w.ctx, func(s *sheet) { w.EqualValues(1, s.Big) }))

	w.NoError(trade(sheet{Text: "a\x00b"}))
	w.Equal("a\x00b", must(sheets.Get(w.ctx, "taker"))(w).Value.Text)
}

func recordMayFillItsLimitAndNoMore(w *world) {
	type halves struct{ A, B string }
	kind := newKind(w.open("a"), "halves", custody.KindOptions[halves]{})
	half := strings.Repeat("x", 8<<20-len(`""`))
	s := claimNew(kind, w, "big", halves{})
	w.NoError(s.Update(w.ctx, func(h *halves) error { h.A, h.B = half, half; return nil }))
	err := s.Update(w.ctx, func(h *halves) error { h.B += "x"; return nil })
	w.ErrorIs(err, custody.ErrInvalid)
	w.ErrorContains(err, "16777216")
	w.NoError(s.Release(w.ctx))
	w.True(halves{half, half} == must(kind.Get(w.ctx, "big"))(w).Value)
}
