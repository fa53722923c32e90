package postgres

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/internal/testing/testbed/pgserver"
)

const benchRecords = 2000

var kilobyte = bytes.Repeat([]byte("0123456789"), 100)

func populate(w *writer, n int) []engine.Op {
	ops := make([]engine.Op, n)
	for i := range ops {
		ops[i] = create(record.Key(fmt.Sprintf("player/%d", i)), kilobyte)
	}
	w.apply(ops...)
	return ops
}

// BenchmarkApply saves 1 KB parts durably, on one lane.
func BenchmarkApply(b *testing.B) {
	server := testbed.Server(b, pgserver.Config{})
	for _, size := range []int{1, 16, 100, 250} {
		b.Run(fmt.Sprint("batch=", size), func(b *testing.B) {
			url, err := server.NewDatabase(b.Context())
			require.NoError(b, err)
			w := newWriter(b, URL(url))
			ops := populate(w, benchRecords)
			b.ReportAllocs()
			for at := 0; b.Loop(); at = (at + size) % benchRecords {
				batch := ops[at : at+size]
				for i := range batch {
					batch[i].Version, batch[i].Token, batch[i].Mode = batch[i].Next.Version, testToken, engine.Save
					batch[i].Next.Version++
					batch[i].Parts[0].Stored = true
				}
				w.apply(batch...)
			}
			b.ReportMetric(float64(b.N*size)/b.Elapsed().Seconds(), "saves/s")
		})
	}
	b.Run("baseline", func(b *testing.B) {
		url, err := server.NewDatabase(b.Context())
		require.NoError(b, err)
		ops := populate(newWriter(b, URL(url)), benchRecords)
		c, err := pgx.Connect(b.Context(), url)
		require.NoError(b, err)
		defer c.Close(b.Context())
		for i := 0; b.Loop(); i++ {
			key := ops[i%benchRecords].Key
			require.NoError(b, pgx.BeginFunc(b.Context(), c, func(tx pgx.Tx) error {
				_, err := tx.Exec(b.Context(), "SELECT token FROM custody_heads WHERE key = $1 FOR UPDATE", key)
				if err == nil {
					_, err = tx.Exec(b.Context(), `INSERT INTO custody_parts VALUES ($1, $2, 'bag', $3)
						ON CONFLICT (key, name, bucket) DO UPDATE SET data = excluded.data`, key.Bucket(), key, kilobyte)
				}
				return err
			}))
		}
		b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "saves/s")
	})
}

// BenchmarkRoutes compares the ways to reach a store, through the public API.
func BenchmarkRoutes(b *testing.B) {
	server := testbed.Server(b, pgserver.Config{})
	fresh := func(b *testing.B) string {
		url, err := server.NewDatabase(b.Context())
		require.NoError(b, err)
		return url
	}
	b.Run("direct", func(b *testing.B) { benchmarkRoute(b, URL(fresh(b))) })
	b.Run("pgbouncer", func(b *testing.B) {
		bouncer, err := server.StartPgBouncer(b.Context())
		testbed.Check(b, err)
		defer bouncer.Close()
		url, err := bouncer.Rewrite(fresh(b))
		require.NoError(b, err)
		benchmarkRoute(b, URL(url))
	})
	b.Run("citus", func(b *testing.B) {
		db := URL(testbed.Citus(b))
		require.NoError(b, Distribute(b.Context(), db))
		benchmarkRoute(b, db)
	})
}

func benchmarkRoute(b *testing.B, db custody.Database) {
	type player struct {
		Bag struct {
			Gold  int
			Items string
		}
	}
	ctx := b.Context()
	store, err := custody.Open(ctx, db, custody.Options{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(b, err)
	defer func() { require.NoError(b, store.Close()) }()
	players, err := custody.NewKind(store, "player", custody.KindOptions[player]{})
	require.NoError(b, err)
	share := func(workers, n int, work func(worker int) error) {
		var (
			next atomic.Int64
			wg   sync.WaitGroup
		)
		for worker := range workers {
			wg.Go(func() {
				for next.Add(1) <= int64(n) && assert.NoError(b, work(worker)) {
				}
			})
		}
		wg.Wait()
	}
	sessions := make([]*custody.Session[player], 4096)
	var (
		start player
		count atomic.Int64
	)
	start.Bag.Items = string(kilobyte)
	share(512, len(sessions), func(int) (err error) {
		i := count.Add(1) - 1
		if _, err = players.Create(ctx, fmt.Sprint(i), start); err == nil {
			sessions[i], err = players.Claim(ctx, fmt.Sprint(i))
		}
		return err
	})
	save := func(i int) error {
		if err := sessions[i].Update(ctx, func(p *player) error { p.Bag.Gold++; return nil }); err != nil {
			return err
		}
		return sessions[i].Save(ctx)
	}
	trade := func(i int) error {
		return store.Tx(ctx, func(ctx context.Context) error {
			for _, s := range sessions[2*i : 2*i+2] {
				p, err := s.Edit(ctx)
				if err != nil {
					return err
				}
				p.Bag.Gold++
			}
			return nil
		})
	}
	for _, c := range []struct {
		name    string
		writers int
		work    func(int) error
	}{{"save", 1, save}, {"save", 512, save}, {"save", 4096, save}, {"trade", 1, trade}, {"trade", 256, trade}} {
		b.Run(fmt.Sprintf("%s/writers=%d", c.name, c.writers), func(b *testing.B) {
			share(c.writers, b.N, c.work)
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "ops/s")
		})
	}
}
