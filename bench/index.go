package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/record"
)

const (
	indexedRecords = 1_000_000
	indexedKind    = "fighter"
	topSize        = 100
)

// A fighter at rest has a name and a score. One that plays also has a bag of 1 KB.
type fighter struct {
	Name  string
	Score int64
	Bag   []item `json:",omitempty"`
}

// An arena is a kind with indexes, a kind without, and a hand-kept table beside the first.
type arena struct {
	*site
	n              int
	indexed, plain *custody.Kind[fighter]
	names, scores  *custody.Index[fighter]
	pool           *pool
}

// shadowTable has the keys of the indexed kind. The baselines join it to the same parts as Custody loads.
const shadowTable = `CREATE TABLE shadow AS SELECT '` + indexedKind + `/p' || lpad(i::text, 8, '0') COLLATE "C" AS id,
		'np' || lpad(i::text, 8, '0') COLLATE "C" AS name, i::int8 * 10 AS score FROM generate_series(0, %d - 1) i;
	CREATE UNIQUE INDEX ON shadow (name); CREATE INDEX ON shadow (score)`

const (
	shadowJoin   = `SELECT s.id, p.name, p.data FROM (%s) s, LATERAL (SELECT name, data FROM custody_parts WHERE key = s.id OFFSET 0) p`
	shadowLookup = `SELECT id FROM shadow WHERE name = $1`
	shadowTop    = `SELECT id FROM shadow ORDER BY score DESC LIMIT $1`
)

// fill copies the records into Custody's tables, which is several times quicker than creating each.
func (a *arena) fill(ctx context.Context) error {
	copyTo := func(table string, columns []string, n int, row func(i int) []any) func() error {
		return func() error {
			_, err := a.pool.CopyFrom(ctx, pgx.Identifier{table}, columns, pgx.CopyFromSlice(n*a.n, func(i int) ([]any, error) {
				key := record.NewKey(indexedKind, id(i/n))
				return append([]any{string(key), key.Bucket()}, row(i)...), nil
			}))
			return err
		}
	}
	var g errgroup.Group
	g.Go(copyTo("custody_heads", []string{"key", "bucket", "version", "token"}, 1, func(int) []any { return []any{1, -1} }))
	g.Go(copyTo("custody_parts", []string{"key", "bucket", "name", "data"}, 2, func(i int) []any {
		if i%2 == 0 {
			return []any{"Name", []byte(`"n` + id(i/2) + `"`)}
		}
		return []any{"Score", []byte(strconv.Itoa(i / 2 * 10))}
	}))
	g.Go(func() error { return a.exec(ctx, fmt.Sprintf(shadowTable, a.n)) })
	return g.Wait()
}

func openArena(ctx context.Context, s *site) (a *arena, built time.Duration, err error) {
	a = &arena{site: s, n: s.scaled(indexedRecords)}
	store, err := custody.Open(ctx, s.database(), noAutosave)
	if err != nil {
		return nil, 0, err
	}
	s.onClose(store.Close)
	var errs [3]error
	a.indexed, errs[0] = custody.NewKind(store, indexedKind, custody.KindOptions[fighter]{})
	a.plain, errs[1] = custody.NewKind(store, "bystander", custody.KindOptions[fighter]{})
	a.pool, errs[2] = openPool(ctx, s, []int{8, 4, 16})
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, 0, err
	}
	if err := a.fill(ctx); err != nil {
		return nil, 0, err
	}
	began := time.Now()
	var g errgroup.Group
	g.Go(func() (err error) {
		a.names, err = custody.NewIndex(ctx, a.indexed, "name", custody.IndexOptions{Paths: []string{"$.Name"}, Unique: true})
		return err
	})
	g.Go(func() (err error) {
		a.scores, err = custody.NewIndex(ctx, a.indexed, "score", custody.IndexOptions{Paths: []string{"$.Score"}})
		return err
	})
	if err := g.Wait(); err != nil {
		return nil, 0, err
	}
	built = time.Since(began)
	_, err = a.pool.Exec(ctx, `VACUUM (ANALYZE, INDEX_CLEANUP OFF) custody_entries, shadow`)
	return a, built, err
}

// savers returns two trials of a kind's sessions: in one they change the bag, and in the other the score too.
func (a *arena) savers(ctx context.Context, k *custody.Kind[fighter]) (same, moved *trial, err error) {
	sessions := make([]*custody.Session[fighter], a.scaled(512))
	err = parallel(ctx, len(sessions), crowd, func(ctx context.Context, i int) (err error) {
		name := fmt.Sprint("live", i)
		if _, err = k.Create(ctx, name, fighter{name, rand.Int64N(int64(10 * a.n)), usual.build(i).Bag}); err == nil {
			sessions[i], err = k.Claim(ctx, name)
		}
		return err
	})
	saving := func(points int64) *trial {
		return &trial{workers: len(sessions), op: func(ctx context.Context, i int) error {
			return cmp.Or(sessions[i].Update(ctx, func(f *fighter) error {
				f.Bag[0].Count++
				f.Score += points
				return nil
			}), sessions[i].Save(ctx))
		}}
	}
	return saving(0), saving(7), err
}

// reading returns a trial whose readers each check what they get.
func (a *arena) reading(workers int, pooled *pool, read func(context.Context) error) *trial {
	return &trial{workers: a.scaled(workers), noWAL: true, pool: pooled, op: func(ctx context.Context, _ int) error { return read(ctx) }}
}

// descends checks that records are the n whose scores end with that of record last.
func descends[V any](found func(func(V, error) bool), score func(V) int64, last, n int) error {
	got := 0
	for v, err := range found {
		if err = cmp.Or(err, expect("as the score", score(v), int64(last-got)*10)); err != nil {
			return err
		}
		got++
	}
	return expect("records", got, n)
}

func scoreOf(r custody.Record[fighter]) int64 { return r.Value.Score }

// ratio lets two trials take turns, and returns the median of their rates' ratios as a finding.
func (a *arena) ratio(ctx context.Context, what string, ours, theirs *trial, floor float64) (finding, error) {
	err := cmp.Or(ours.warmUp(ctx, a.lab), theirs.warmUp(ctx, a.lab))
	var rates [][2]float64
	for n := 0; n < a.rounds && err == nil; n++ {
		first, firstErr := ours.round(ctx, a.lab, a.duration)
		second, secondErr := theirs.round(ctx, a.lab, a.duration)
		rates, err = append(rates, [2]float64{first.rate, second.rate}), cmp.Or(firstErr, secondErr)
	}
	if err != nil {
		return finding{}, fmt.Errorf("%s: %w", what, err)
	}
	slices.SortFunc(rates, func(x, y [2]float64) int { return cmp.Compare(x[0]/x[1], y[0]/y[1]) })
	median := rates[len(rates)/2]
	measured := fmt.Sprintf("%s (%s against %s a second)", times(median[0]/median[1]), grouped(median[0]), grouped(median[1]))
	return finding{what, measured, "at least " + times(floor), median[0]/median[1] >= floor}, nil
}

// indexes measures queries, and then saves, on a kind of a million records with a unique index and a leaderboard.
func indexes(ctx context.Context, s *site) ([]finding, error) {
	a, built, err := openArena(ctx, s)
	if err != nil {
		return nil, err
	}
	findings := []finding{{what: fmt.Sprintf("Building both indexes of %s records", grouped(float64(a.n))), measured: fmt.Sprintf("%.1f s", built.Seconds())}}
	compare := func(what string, ours, theirs *trial, floor float64) {
		if err == nil {
			var f finding
			f, err = a.ratio(ctx, what, ours, theirs, floor)
			findings = append(findings, f)
		}
	}
	compare("Lookup of a unique name by 64 readers, against plain SQL", a.reading(callers, nil, func(ctx context.Context) error {
		i := rand.IntN(a.n)
		r, err := a.names.Get(ctx, "n"+id(i))
		return cmp.Or(err, expect("as the score", r.Value.Score, int64(i)*10))
	}), a.reading(callers, a.pool, func(ctx context.Context) error {
		i := rand.IntN(a.n)
		return descends(query[fighter](ctx, a.pool, fmt.Sprintf(shadowJoin, shadowLookup), "n"+id(i)), scoreOf, i, 1)
	}), 1)
	top, size := custody.Query{Descending: true, Limit: topSize}, min(topSize, a.n)
	compare("Top 100 with their records by 64 readers, against plain SQL", a.reading(callers, nil, func(ctx context.Context) error {
		return descends(a.scores.Find(ctx, top), func(m custody.Match[fighter]) int64 { return m.Value.Score }, a.n-1, size)
	}), a.reading(callers, a.pool, func(ctx context.Context) error {
		return descends(query[fighter](ctx, a.pool, fmt.Sprintf(shadowJoin, shadowTop), topSize), scoreOf, a.n-1, size)
	}), 1)
	ranking := func(best, spread int) *trial {
		return a.reading(4, nil, func(ctx context.Context) error {
			want := best + rand.IntN(spread)
			rank, err := a.scores.Rank(ctx, id(a.n-want), top)
			return cmp.Or(err, expect("as the rank", rank, int64(want)))
		})
	}
	compare("Rank in the last hundredth, against rank 100", ranking(a.n-a.n/100, a.n/100+1), ranking(size, 1), 1.0/3)
	if err != nil {
		return nil, err
	}
	same, moved, indexedErr := a.savers(ctx, a.indexed)
	plainSame, plainMoved, plainErr := a.savers(ctx, a.plain)
	err = cmp.Or(indexedErr, plainErr)
	compare("Save of 1 KB that changes no key, against a kind without indexes", same, plainSame, 0.95)
	compare("Save of 1 KB that changes a key, against the same", moved, plainMoved, 0.6)
	if err != nil {
		return nil, err
	}
	entries, err := a.scores.Count(ctx, custody.Query{})
	return findings, cmp.Or(err, expect("entries", int(entries), a.n+same.workers))
}
