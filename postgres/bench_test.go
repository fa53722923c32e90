package postgres

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/testbed"
	"github.com/custody/custody/internal/testbed/pgserver"
)

const benchRecords = 2000

var kilobyte = bytes.Repeat([]byte("0123456789"), 100)

func populate(w *writer, n int) []engine.Op {
	ops := make([]engine.Op, n)
	for i := range ops {
		ops[i] = create(engine.Key(fmt.Sprintf("player/%d", i)), kilobyte)
	}
	w.apply(ops...)
	return ops
}

// BenchmarkSave saves a 1 KB part durably, on one lane.
func BenchmarkSave(b *testing.B) {
	server := testbed.Server(b, pgserver.Config{})
	bouncer, err := server.StartPgBouncer(b.Context())
	testbed.Check(b, err)
	b.Cleanup(func() { require.NoError(b, bouncer.Close()) })
	for _, route := range []string{"direct", "pgbouncer"} {
		for _, size := range []int{1, 16, 100, 250} {
			b.Run(fmt.Sprintf("%s/batch=%d", route, size), func(b *testing.B) {
				url, err := server.NewDatabase(b.Context())
				require.NoError(b, err)
				if route == "pgbouncer" {
					url, err = bouncer.Rewrite(url)
					require.NoError(b, err)
				}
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
