package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"time"

	"github.com/custody/custody"
)

// The sizes of the two stores: a small one, and ten times the usual 10,000 players.
var farmSizes = [2]int{1000, 100_000}

// A farmer has a shape that no other row uses: a map of things with IDs, under two indexes and the guard.
type farmer struct {
	Name  string
	Coins int64
	Barn  map[string]beast
}

type beast struct {
	ID   string
	Born time.Time
}

func (f farmer) Assets(t *custody.Tally) {
	t.Add("coins", f.Coins)
	for _, b := range f.Barn {
		t.Add("beast/"+b.ID, 1)
	}
}

func newFarmer(i int) farmer {
	f := farmer{Name: fmt.Sprint("Åsa ", i), Coins: int64(i % 977), Barn: map[string]beast{}}
	for stall := range 3 {
		f.Barn[fmt.Sprint("stall ", stall)] = beast{fmt.Sprintf("%x-%d", i, stall), time.Unix(int64(i), 0).UTC()}
	}
	return f
}

// A farm is a store in which each pair of farmers has traded a beast.
type farm struct {
	*realm[farmer]
	names, coins *custody.Index[farmer]
	gifts        *custody.Mailbox[string]
	before       time.Time // when every farmer was there, and none had traded
}

// A task is one use of a feature.
type task struct {
	what    string
	run     func(context.Context) error
	changes bool // it runs once, and not as often as there are rounds
}

// growth times each feature through each interface on a small store and on a large one.
func growth(ctx context.Context, s *site) ([]finding, error) {
	var findings []finding
	var small []time.Duration
	for size, n := range farmSizes {
		f, err := openFarm(ctx, s.lab, s.scaled(n))
		if err != nil {
			return nil, err
		}
		outside, err := f.outsideTasks(ctx)
		if err != nil {
			return nil, err
		}
		for i, t := range append(f.libraryTasks(), outside...) {
			took, err := t.quickest(ctx, s.rounds)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", t.what, err)
			} else if size == 0 {
				small = append(small, took)
				continue
			}
			findings = append(findings, finding{what: t.what, measured: brief(small[i]) + ", " + brief(took)})
		}
	}
	return findings, nil
}

func (t task) quickest(ctx context.Context, rounds int) (time.Duration, error) {
	least := time.Duration(math.MaxInt64)
	for round := 0; round == 0 || round < rounds && !t.changes && least < time.Second; round++ {
		start := time.Now()
		if err := t.run(ctx); err != nil {
			return 0, err
		}
		least = min(least, time.Since(start))
	}
	return least, nil
}

func openFarm(ctx context.Context, l *lab, n int) (*farm, error) {
	s, err := l.newSite(ctx)
	if err != nil {
		return nil, err
	}
	f := new(farm)
	if f.realm, err = freeRealm(ctx, s, shape[farmer]{build: newFarmer}, n); err != nil {
		return nil, err
	}
	f.before = time.Now()
	f.gifts, err = custody.NewMailbox[string](f.kind, "gifts")
	return f, err
}

func (f *farm) trade(ctx context.Context, pair int) error {
	return f.store.Tx(ctx, func(ctx context.Context) error {
		seller, errSeller := f.kind.Edit(ctx, f.ids[2*pair])
		buyer, errBuyer := f.kind.Edit(ctx, f.ids[2*pair+1])
		if err := errors.Join(errSeller, errBuyer); err != nil {
			return err
		}
		buyer.Barn["yard"] = seller.Barn["stall 0"]
		delete(seller.Barn, "stall 0")
		seller.Coins += 5
		return custody.Mint(ctx, "coins", 5, "subsidy")
	})
}

func (f *farm) libraryTasks() []task {
	top, last := custody.Query{Descending: true, Limit: 100}, f.ids[len(f.ids)-1]
	build := func(into **custody.Index[farmer], name string, o custody.IndexOptions) func(context.Context) error {
		return func(ctx context.Context) (err error) {
			*into, err = custody.NewIndex(ctx, f.kind, name, o)
			return err
		}
	}
	return []task{
		{"Go: build a unique index", build(&f.names, "name", custody.IndexOptions{Paths: []string{"$.Name"}, Unique: true, Fold: true}), true},
		{"Go: build an index of numbers", build(&f.coins, "coins", custody.IndexOptions{Paths: []string{"$.Coins"}}), true},
		{"Go: build an index of items", build(new(*custody.Index[farmer]), "beasts", custody.IndexOptions{Paths: []string{"$.Barn.*.ID"}}), true},
		{"Go: a guarded trade for each pair", func(ctx context.Context) error { return parallel(ctx, len(f.ids)/2, crowd, f.trade) }, true},
		{"Go: a letter to all", func(ctx context.Context) error { return errOf(f.gifts.SendAll(ctx, "harvest", "a hen", nil)) }, true},
		{"Go: look up a name", func(ctx context.Context) error { return errOf(f.names.Get(ctx, "ÅSA 1")) }, false},
		{"Go: top 100", func(ctx context.Context) error { return drain(f.coins.Find(ctx, top)) }, false},
		{"Go: count", func(ctx context.Context) error { return errOf(f.coins.Count(ctx, custody.Query{})) }, false},
		{"Go: rank", func(ctx context.Context) error { return errOf(f.coins.Rank(ctx, f.ids[1], top)) }, false},
		{"Go: history", func(ctx context.Context) error { return drain(f.kind.History(ctx, f.ids[0])) }, false},
		{"Go: a past value", func(ctx context.Context) error { return errOf(f.kind.At(ctx, f.ids[0], f.before)) }, false},
		{"Go: erase", func(ctx context.Context) error { return f.kind.Erase(ctx, last) }, true},
	}
}

func errOf[V any](_ V, err error) error { return err }

// drain fails unless a listing has something.
func drain[V any](all iter.Seq2[V, error]) error {
	failure := errors.New("it found nothing")
	for _, failure = range all {
		if failure != nil {
			break
		}
	}
	return failure
}
