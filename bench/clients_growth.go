package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/testing/driver"
)

// A rancher is mostly one map of small objects with text beyond ASCII, under two indexes and the guard.
type rancher struct {
	Name  string
	Coins int64
	Barn  map[string]cow
}

type cow struct {
	ID, Name string
	Born     time.Time
	Age      int64
}

func (r rancher) Assets(t *custody.Tally) {
	t.Add("coins", r.Coins)
	for _, c := range r.Barn {
		t.Add("cow/"+c.ID, 1)
	}
}

func newRancher(id string, coins, cows int) rancher {
	r := rancher{Name: id, Coins: int64(coins), Barn: map[string]cow{}}
	for i := range cows {
		r.Barn[fmt.Sprint("stall ", i)] = cow{fmt.Sprint("c", i), fmt.Sprint("Rósa 花子 🐄 ", i), time.Unix(int64(i), 0).UTC(), 1}
	}
	return r
}

// A ranch is a kind with a crowd of ranchers of 1 KB. Each round adds a pair with so many cows, and removes it again.
type ranch struct {
	cows, letters, crowd int
	kind                 *custody.Kind[rancher]
	name                 string
}

var ranchSizes = [2]ranch{{cows: 10, letters: 10, crowd: 100}, {cows: 1500, letters: 900, crowd: 1000}}

const crowdPrefix = "crowd/"

// A step is one command of a client's program. It must answer with want, and add so much to the worth of the stored records.
type step struct {
	what, op           string
	amount, want, adds int
}

// These stand for a want that depends on the store.
const (
	storedWorth = -1 - iota
	storedPoints
)

func (r ranch) pairSteps() []step {
	return []step{
		{"Get", "get", 0, r.cows, 0},
		{"Create", "create", 0, 0, r.cows},
		{"Put", "put", 0, 0, 1},
		{"Look up a name", "lookup", 0, r.cows, 0},
		{"Claim two", "claim", 2, storedWorth, 0},
		{"20 updates", "update", 20, 0, 0},
		{"20 updates of a field", "field", 20, 0, 0},
		{"Change the map and save, for two", "save", 0, 0, 42},
		{"A guarded trade", "trade", 0, 0, 5},
		{"Once", "once", 0, 5, 5},
		{"Once, repeated", "once", 0, 5, 0},
		{"Send the letters", "send", r.letters, 0, 0},
		{"List the letters", "letters", 0, r.letters, 0},
		{"Take the letters", "take", 0, r.letters, 0},
		{"List no letters", "letters", 0, 0, 0},
		{"Release two", "release", 0, 0, 0},
		{"Edit a record that nobody holds", "edit", 0, 0, 5},
		{"History", "history", 0, storedPoints, 0},
		{"A past value", "at", 0, r.cows, 0},
		{"Get and delete", "delete", 0, 0, -r.cows - 2},
		{"Erase", "erase", 0, 0, -r.cows - 56},
	}
}

func (r ranch) crowdSteps() []step {
	return []step{
		{"Claim the crowd", "claim", r.crowd, storedWorth, 0},
		{"Change and save the crowd", "save", 0, 0, r.crowd},
		{"Release the crowd", "release", 0, 0, 0},
		{"List the crowd", "list", 0, storedWorth, 0},
		{"The crowd by an index", "top", r.crowd, storedWorth, 0},
		{"Count", "count", 0, r.crowd, 0},
		{"Rank", "rank", 0, r.crowd, 0},
	}
}

// clientsGrowth times each feature through each client at two sizes. The clients take turns, and each figure is the quickest of
// several rounds, since a client's runtime compiles its code during the first ones.
func clientsGrowth(ctx context.Context, s *site, names []string, starts []starter) ([]finding, error) {
	store, err := custody.Open(ctx, s.database(), noAutosave)
	if err != nil {
		return nil, err
	}
	s.onClose(store.Close)
	ranches := ranchSizes
	for i := range ranches {
		if err := ranches[i].open(ctx, s, store, fmt.Sprint("rancher", i)); err != nil {
			return nil, err
		}
	}
	at, err := serve(ctx, s)
	if err != nil {
		return nil, err
	}
	programs := make([]*driver.Driver, len(starts))
	for i, start := range starts {
		if programs[i], err = start(ctx); err != nil {
			return nil, err
		}
		s.onClose(programs[i].Stop)
		if _, err := programs[i].Do(driver.Command{Op: "connect", URLs: []string{at.URL}, Token: at.Token, Kind: kindName}); err != nil {
			return nil, err
		}
	}
	steps := append(ranches[0].pairSteps(), ranches[0].crowdSteps()...)
	least := make([][2][]time.Duration, len(programs))
	for round := range 2*s.rounds - 1 {
		for i, d := range programs {
			for size, r := range ranches {
				took, err := r.play(ctx, d, fmt.Sprintf("pair %d %d %d/", round, i, size))
				if err != nil {
					return nil, fmt.Errorf("%s: %w", names[i], err)
				}
				for k, earlier := range least[i][size] {
					took[k] = min(took[k], earlier)
				}
				least[i][size] = took
			}
		}
	}
	findings := make([]finding, len(steps))
	for k, step := range steps {
		var cells []string
		for _, times := range least {
			cells = append(cells, brief(times[0][k])+", "+brief(times[1][k]))
		}
		findings[k] = finding{what: step.what, measured: strings.Join(cells, "; ")}
	}
	return findings, nil
}

func (r *ranch) open(ctx context.Context, s *site, store *custody.Store, name string) (err error) {
	r.name, r.cows, r.letters, r.crowd = name, s.scaled(r.cows), s.scaled(r.letters), s.scaled(r.crowd)
	if r.kind, err = custody.NewKind(store, name, custody.KindOptions[rancher]{}); err != nil {
		return err
	}
	return errors.Join(
		errOf(custody.NewIndex(ctx, r.kind, "name", custody.IndexOptions{Paths: []string{"$.Name"}, Unique: true})),
		errOf(custody.NewIndex(ctx, r.kind, "coins", custody.IndexOptions{Paths: []string{"$.Coins"}})),
		parallel(ctx, r.crowd, crowd, func(ctx context.Context, i int) error {
			id := fmt.Sprint(crowdPrefix, i)
			return errOf(r.kind.Create(ctx, id, newRancher(id, i, ranchSizes[0].cows)))
		}))
}

// play has a client take every step once, and returns the time of each.
func (r ranch) play(ctx context.Context, d *driver.Driver, pair string) (took []time.Duration, err error) {
	err = errors.Join(errOf(r.kind.Create(ctx, pair+"0", newRancher(pair+"0", 0, r.cows))), errOf(d.Do(driver.Command{Op: "open", Kind: r.name})))
	if err != nil {
		return nil, err
	}
	created := time.Now().UnixMilli() + 1
	time.Sleep(time.Until(time.UnixMilli(created + 1)))
	for part, steps := range [][]step{r.pairSteps(), r.crowdSteps()} {
		prefix := []string{pair, crowdPrefix}[part]
		worth, err := r.worth(ctx, prefix)
		if err != nil {
			return nil, err
		}
		for _, s := range steps {
			start := time.Now()
			reply, err := d.Do(driver.Command{Op: s.op, Record: prefix, Amount: int64(s.amount), Stamp: created})
			took, worth = append(took, time.Since(start)), worth+s.adds
			if err == nil {
				err = r.check(ctx, prefix, s, int(reply.Result), worth)
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", s.what, err)
			}
		}
	}
	return took, nil
}

func (r ranch) check(ctx context.Context, prefix string, s step, answer, worth int) error {
	want := s.want
	switch want {
	case storedWorth:
		want = worth
	case storedPoints:
		want = 0
		for _, err := range r.kind.History(ctx, prefix+"0") {
			if err != nil {
				return err
			}
			want++
		}
	}
	if answer != want {
		return fmt.Errorf("the answer is %d, and not %d", answer, want)
	} else if s.adds == 0 {
		return nil // a change that it made by mistake shows in a later step
	}
	stored, err := r.worth(ctx, prefix)
	if err == nil && stored != worth {
		err = fmt.Errorf("%w: the records are worth %d, and not %d", errNotStored, stored, worth)
	}
	return err
}

// worth adds up the coins and the cows' ages of the stored records whose IDs have a prefix.
func (r ranch) worth(ctx context.Context, prefix string) (sum int, _ error) {
	for record, err := range r.kind.List(ctx, custody.ListOptions{Prefix: prefix}) {
		if err != nil {
			return 0, err
		}
		sum += int(record.Value.Coins)
		for _, c := range record.Value.Barn {
			sum += int(c.Age)
		}
	}
	return sum, nil
}
