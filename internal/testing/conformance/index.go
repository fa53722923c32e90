package conformance

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/search"
)

var indexCases = slices.Concat(uniqueCases, buildCases, []func(*world){
	indexFollowsEveryWrite,
	indexAnswersRangesInBothOrdersWithCursors,
	indexSortsNumbersExactlyAndTimesAsInstants,
	indexHasAnEntryForEachSelectedValue,
	indexRanksTiesTogether,
	indexRanksFarDownWithoutCountingFromTheTop,
	indexCostsASaveNoRead,
	indexRefusesBadPathsAndQueries,
	indexLimitsAreEnforcedByUpdate,
})

// declare returns an index of a kind. The case ends with a check that every index equals the records.
func declare[T any](w *world, k *custody.Kind[T], name string, o custody.IndexOptions) *custody.Index[T] {
	w.Helper()
	x := must(custody.NewIndex(w.ctx, k, name, o))(w)
	w.Cleanup(func() {
		faults, err := search.Verify(context.Background(), w.engine, 10)
		assert.NoError(w.T, err)
		assert.Empty(w.T, faults, "the indexes differ from the records")
	})
	return x
}

func paths(p ...string) custody.IndexOptions { return custody.IndexOptions{Paths: p} }

func (s *server) byGold() *custody.Index[player] {
	return declare(s.w, s.players, "gold", paths("$.Gold"))
}

// found returns the IDs that a query finds, having checked that Find, Entries and Count agree.
func found[T any](w *world, x *custody.Index[T], q custody.Query) []string {
	w.Helper()
	var ids, listed []string
	for _, m := range must(collect(x.Find(w.ctx, q)))(w) {
		ids = append(ids, m.ID)
	}
	for _, e := range must(collect(x.Entries(w.ctx, q)))(w) {
		listed = append(listed, e.ID)
	}
	w.Equal(ids, listed)
	w.EqualValues(len(ids), must(x.Count(w.ctx, q))(w))
	return ids
}

func equal(values ...any) custody.Query { return custody.Query{Equal: values} }

func indexFollowsEveryWrite(w *world) {
	a := w.open("a")
	gold := a.byGold()
	r := a.create("p", 1)
	at := func(n int) {
		w.Helper()
		w.Equal([]string{"p"}, found(w, gold, custody.Query{}))
		w.Equal(n, must(collect(gold.Find(w.ctx, equal(n))))(w)[0].Value.Gold)
	}
	at(1)
	r.Value.Gold = 2
	must(a.players.Put(w.ctx, r))(w)
	at(2)
	a.tx(func(ctx context.Context) error { return a.creditFree(ctx, "p", 1) })
	at(3)
	s := a.claim("p")
	w.earn(s, 1)
	at(3)
	w.NoError(s.Save(w.ctx))
	at(4)
	a.tx(func(ctx context.Context) error { return credit(ctx, s, 1) })
	at(5)
	w.ErrorIs(a.Tx(w.ctx, func(ctx context.Context) error { return cmp.Or(credit(ctx, s, 1), errGame) }), errGame)
	w.earn(s, 1)
	a.trap(loseReply, "player/p")
	w.NoError(s.Save(w.ctx))
	at(6)
	w.earn(s, 1)
	w.NoError(s.Release(w.ctx))
	at(7)
	w.NoError(a.players.Delete(w.ctx, a.stored("p")))
	w.Empty(found(w, gold, custody.Query{}))
	w.NoError(a.join("p", 8).Delete(w.ctx))
	w.Empty(found(w, gold, custody.Query{}))
}

func indexAnswersRangesInBothOrdersWithCursors(w *world) {
	a := w.open("a")
	x := declare(w, a.players, "shop", paths("$.Name", "$['Gold']"))
	const n = 300 // several pages
	w.NoError(inParallel(n, func(i int) error {
		return errOf(a.players.Create(w.ctx, nth(i), player{Name: []string{"ore", "ore2"}[i/200], Gold: i / 2}))
	}))
	span := func(from, to int) (ids []string) {
		for i := from; i <= to; i++ {
			ids = append(ids, nth(i))
		}
		return ids
	}
	for _, c := range []struct {
		custody.Query
		want []string
	}{
		{custody.Query{}, span(0, n-1)},
		{equal("ore"), span(0, 199)},
		{equal("ore", 7), span(14, 15)},
		{equal("or"), nil},
		{custody.Query{From: "ore!"}, span(200, n-1)},
		{custody.Query{To: "ore"}, span(0, 199)},
		{custody.Query{Equal: []any{"ore"}, From: 9, To: uint8(80)}, span(18, 161)},
		{custody.Query{Equal: []any{"ore"}, From: 97.5}, span(196, 199)},
		{custody.Query{Equal: []any{"ore"}, From: 5, To: 4}, nil},
	} {
		for _, c.Descending = range []bool{false, true} {
			w.Equal(c.want, found(w, x, c.Query), "%+v", c.Query)
			var paged []string
			for q := c.Query; len(paged) < len(c.want); {
				q.Limit = 131
				page := must(collect(x.Find(w.ctx, q)))(w)
				w.Len(page, min(131, len(c.want)-len(paged)))
				for _, m := range page {
					paged, q.After = append(paged, m.ID), m.Cursor
				}
				w.Equal(len(c.want)-len(paged), len(found(w, x, custody.Query{Equal: q.Equal, From: q.From, To: q.To, Descending: q.Descending, After: q.After})))
			}
			w.Equal(c.want, paged)
			slices.Reverse(c.want)
		}
	}
}

func indexSortsNumbersExactlyAndTimesAsInstants(w *world) {
	type sample struct {
		Big   int64 `json:"big,string"`
		Float float64
		At    time.Time
		Maybe *bool
	}
	k := newKind(w.open("a"), "sample", custody.KindOptions[sample]{})
	noon := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	for id, v := range map[string]sample{
		"d": {math.MinInt64, -1e300, noon.AddDate(-100, 0, 0), nil},
		"c": {9, -0.5, noon.In(time.FixedZone("", 9*3600)), new(true)},
		"b": {math.MaxInt64 - 1, 1e-9, noon.Add(1), new(false)},
		"a": {math.MaxInt64, 2, noon.Add(time.Hour).In(time.FixedZone("", -9*3600)), nil},
	} {
		must(k.Create(w.ctx, id, v))(w)
	}
	for _, path := range []string{"$.big", "$.Float", "$.At"} {
		w.Equal([]string{"d", "c", "b", "a"}, found(w, declare(w, k, path[2:], paths(path)), custody.Query{}), path)
	}
	all := declare(w, k, "all", paths("$.Maybe", "$.big", "$.At", "$.Float"))
	w.Equal([]string{"b", "c"}, found(w, all, custody.Query{}))
	key := must(collect(all.Entries(w.ctx, equal(true))))(w)[0].Key
	w.Equal([]any{true, json.Number("9"), noon, json.Number("-0.5")}, key)
	w.Equal([]string{"c"}, found(w, all, equal(key...)))
}

func indexHasAnEntryForEachSelectedValue(w *world) {
	type item struct {
		ID     string
		Inside []item
	}
	type hero struct {
		Level int
		Bag   []item
		Worn  map[string]item
	}
	a := w.open("a")
	k := newKind(a, "hero", custody.KindOptions[hero]{})
	bag, deep := declare(w, k, "bag", paths("$.Bag[*].ID", "$.Level")), declare(w, k, "deep", paths("$..ID"))
	first, worn := declare(w, k, "first", paths("$.Bag[0].ID")), declare(w, k, "worn", paths("$.Worn.*.ID"))
	must(k.Create(w.ctx, "h", hero{Level: 1, Bag: []item{{ID: "box", Inside: []item{{ID: "gem"}}}, {ID: "axe"}, {ID: "axe"}}, Worn: map[string]item{"hand": {ID: "axe"}}}))(w)
	w.Len(found(w, bag, custody.Query{}), 2)
	w.Len(found(w, deep, custody.Query{}), 3)
	w.Len(found(w, first, equal("box")), 1)
	w.Len(found(w, worn, equal("axe")), 1)
	s := must(k.Claim(w.ctx, "h"))(w)
	save := func(change func(*hero)) {
		w.NoError(cmp.Or(s.Update(w.ctx, func(h *hero) error { change(h); return nil }), s.Save(w.ctx)))
	}
	save(func(h *hero) { h.Level = 2 })
	w.Len(found(w, bag, equal("axe", 2)), 1)
	save(func(h *hero) { h.Bag = nil })
	w.Empty(found(w, bag, custody.Query{}))
	w.Equal([]string{"h"}, found(w, deep, custody.Query{}), "the axe is still worn")
}

func indexRanksTiesTogether(w *world) {
	a := w.open("a")
	gold := a.byGold()
	for id, n := range map[string]int{"a": 30, "b": 20, "c": 20, "d": 10} {
		a.create(id, n)
	}
	ranks := func(q custody.Query, ids ...string) (ranks []int64) {
		for _, id := range ids {
			ranks = append(ranks, must(gold.Rank(w.ctx, id, q))(w))
		}
		return ranks
	}
	w.Equal([]int64{1, 2, 2, 4}, ranks(custody.Query{Descending: true, Limit: 1}, "a", "b", "c", "d"))
	w.Equal([]int64{4, 2, 2, 1}, ranks(custody.Query{}, "a", "b", "c", "d"))
	w.Equal([]int64{1, 3}, ranks(custody.Query{To: 20, Descending: true}, "b", "d"))
	w.ErrorIs(errOf(gold.Rank(w.ctx, "a", custody.Query{To: 20})), custody.ErrNotFound)
	w.ErrorIs(errOf(gold.Rank(w.ctx, "nobody", custody.Query{})), custody.ErrNotFound)
}

func indexCostsASaveNoRead(w *world) {
	a := w.open("a", func(o *custody.Options) { o.Lease = never })
	declare(w, a.players, "both", paths("$.Name", "$.Gold"))
	s := a.join("p", 0)
	w.until("a save is seen to read nothing", func() bool { // the check for new mail reads once
		loads, commits := a.loads.Load(), a.commits.Load()
		w.earn(s, 1)
		w.NoError(s.Save(w.ctx))
		return a.loads.Load() == loads && a.commits.Load() == commits+1
	})
}

func indexRefusesBadPathsAndQueries(w *world) {
	a := w.open("a")
	for cause, o := range map[string]custody.IndexOptions{
		"1 to 4 paths":          {},
		"does not start with $": paths("Gold"),
		"cannot be read":        paths("$.Items[?@.x]"),
		"Gold, Items, Name":     paths("$.gold"),
		"selects nothing":       paths("$.Gold.Coins"),
		"$.Items[*]":            paths("$.Items"),
		"only one path":         paths("$.Items[*]", "$..Name"),
	} {
		w.ErrorContains(w.details(errOf(custody.NewIndex(w.ctx, a.players, "x", o)), custody.ErrInvalid), cause)
	}
	gold := a.byGold()
	for cause, q := range map[string]custody.Query{
		`needs a number for $.Gold, and was given "5"`: equal("5"),
		"was given null":          equal(nil),
		"was given true":          {From: true},
		"was given 2 values":      equal(1, 2),
		"no path left":            {Equal: []any{1}, To: 2},
		"cannot be a key":         equal(math.NaN()),
		"the limit is negative":   {Limit: -1},
		"did not make the cursor": {After: "AAAAAAAAAAAA"},
	} {
		w.ErrorContains(w.details(errOf(collect(gold.Find(w.ctx, q))), custody.ErrInvalid), cause)
		w.ErrorContains(errOf(gold.Count(w.ctx, q)), cause)
	}
	w.ErrorContains(errOf(gold.Get(w.ctx, 1)), "is not unique")
}

func indexLimitsAreEnforcedByUpdate(w *world) {
	a, b := w.open("a"), w.open("b")
	s := b.join("p", 0)
	items := declare(w, a.players, "items", paths("$.Items[*]"))
	carry := func(items ...string) error {
		return s.Update(w.ctx, func(p *player) error { p.Items = items; return nil })
	}
	w.Equal("items", w.details(carry(strings.Repeat("x", 513)), custody.ErrInvalid).Constraint)
	w.ErrorContains(carry(make([]string, 10_001)...), "up to 10000 values")
	w.NoError(cmp.Or(carry(strings.Repeat("x", 512)), s.Save(w.ctx)))
	w.Len(found(w, items, custody.Query{}), 1)
	w.ErrorIs(errOf(a.players.Create(w.ctx, "q", player{Items: []string{strings.Repeat("x", 513)}})), custody.ErrInvalid)

	must(a.players.Create(w.ctx, "long", player{Name: strings.Repeat("x", 513)}))(w)
	w.ErrorContains(w.details(errOf(custody.NewIndex(w.ctx, a.players, "name", paths("$.Name"))), custody.ErrInvalid), "player/long")
}
