package conformance

import (
	"context"
	"fmt"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/testing/faulty"
)

func indexRanksFarDownWithoutCountingFromTheTop(w *world) {
	type scores struct{ All []int }
	counted := make(chan int64, 1)
	db := faulty.Database{Database: w.db, Intercept: func(ctx context.Context, c *faulty.Call) error {
		err := c.Send(ctx)
		if c.Method == faulty.Seek && len(c.Found) == 2 { // a query, and the look at its index's marks
			select {
			case counted <- c.Found[0].Count:
			default:
			}
		}
		return err
	}}
	store := must(custody.Open(w.ctx, db, custody.Options{Lease: patience, MaxWait: patience}))(w)
	w.Cleanup(func() { _ = store.Close() })
	k := must(custody.NewKind(store, "scores", custody.KindOptions[scores]{}))(w)
	x := declare(w, k, "all", paths("$.All[*]"))
	const each, copies = 3600, 3 // so every value is a tie
	crowd := make([]int, each)
	for i := range crowd {
		crowd[i] = i
	}
	for i := range copies {
		must(k.Create(w.ctx, fmt.Sprint("crowd", i), scores{crowd}))(w)
	}
	must(k.Create(w.ctx, "low", scores{[]int{100}}))(w)
	must(k.Create(w.ctx, "last", scores{[]int{-1}}))(w)
	must(k.Create(w.ctx, "high", scores{[]int{3500}}))(w)
	for _, c := range []struct {
		id         string
		descending bool
		want       int64
	}{{"low", true, (each-101)*copies + 2}, {"last", true, each*copies + 3}, {"high", false, 3500*copies + 3}} {
		w.until("a rank counts few entries", func() bool {
			select {
			case <-counted:
			default:
			}
			w.Equal(c.want, must(x.Rank(w.ctx, c.id, custody.Query{Descending: c.descending}))(w), c.id)
			return <-counted <= 256
		})
	}
}
