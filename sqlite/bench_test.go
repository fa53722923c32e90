package sqlite

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ncruces/go-sqlite3/driver"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

// The workload is records of 12 parts and 15 KB, saved in random order. A save changes a part of about 1 KB.
const (
	benchRecords = 2000
	benchParts   = 12
)

type workload struct {
	random   *rand.Rand
	keys     []record.Key
	versions []int64
	order    []int
	noise    []byte
}

func newWorkload() *workload {
	w := &workload{random: rand.New(rand.NewPCG(1, 2)), versions: make([]int64, benchRecords), noise: make([]byte, 1<<16)}
	for i := range benchRecords {
		w.keys = append(w.keys, record.NewKey("player", fmt.Sprintf("%016x", w.random.Uint64())))
		w.versions[i] = 1
	}
	for i := range w.noise {
		w.noise[i] = byte(w.random.Uint32())
	}
	return w
}

// data varies in length, as JSON does, which keeps SQLite from overwriting in place.
func (w *workload) data(size int) []byte {
	return w.noise[w.random.IntN(1<<15):][:size-16+w.random.IntN(32)]
}

func (w *workload) create(i int) engine.Op {
	op := put(w.keys[i], 0, w.data(1024))
	for p := 1; p < benchParts; p++ {
		op.Parts = append(op.Parts, record.Part{Name: fmt.Sprint("part", p), Data: w.data(1300)})
	}
	return op
}

// saves returns n saves of distinct records.
func (w *workload) saves(n int) []engine.Op {
	if len(w.order) < n {
		w.order = w.random.Perm(benchRecords)
	}
	ops := make([]engine.Op, n)
	for j, i := range w.order[:n] {
		ops[j] = put(w.keys[i], w.versions[i], w.data(1024))
		ops[j].Mode, ops[j].Parts[0].Stored = engine.Save, true
		w.versions[i]++
	}
	w.order = w.order[n:]
	return ops
}

func (w *workload) fill(b *testing.B) *lane {
	l := openLane(b, open(b, tempPath(b), long))
	var ops []engine.Op
	for i := range benchRecords {
		ops = append(ops, w.create(i))
	}
	for chunk := range slices.Chunk(ops, 200) {
		l.apply(chunk...)
	}
	return l
}

func reportRate(b *testing.B, perLoop int, unit string) {
	b.ReportMetric(float64(b.N*perLoop)/b.Elapsed().Seconds(), unit)
}

func BenchmarkSave(b *testing.B) {
	for _, n := range []int{1, 250, 1000} {
		b.Run(fmt.Sprint("batch=", n), func(b *testing.B) {
			w := newWorkload()
			l := w.fill(b)
			for b.Loop() {
				l.apply(w.saves(n)...)
			}
			reportRate(b, n, "saves/s")
		})
	}
}

// BenchmarkPlainSave is the yardstick: a transaction for each save, with prepared statements on the same driver.
// It writes either the changed part or, as most games do, the whole record.
func BenchmarkPlainSave(b *testing.B) {
	for _, size := range []int{1 << 10, 15 << 10} {
		b.Run(fmt.Sprint("bytes=", size), func(b *testing.B) {
			db, err := driver.Open(location(tempPath(b)).uri(create) + "&_txlock=immediate&_pragma=journal_mode(wal)&_pragma=synchronous(full)")
			require.NoError(b, err)
			defer db.Close()
			_, err = db.Exec(`CREATE TABLE players (key TEXT PRIMARY KEY, version INTEGER, data BLOB)`)
			require.NoError(b, err)
			check, err := db.Prepare(`SELECT version FROM players WHERE key = ?`)
			require.NoError(b, err)
			upsert, err := db.Prepare(`INSERT INTO players VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET version = excluded.version, data = excluded.data`)
			require.NoError(b, err)
			w := newWorkload()
			for _, k := range w.keys {
				_, err := upsert.Exec(k, 1, w.data(size))
				require.NoError(b, err)
			}
			for b.Loop() {
				op := w.saves(1)[0]
				tx, err := db.Begin()
				require.NoError(b, err)
				var version int64
				require.NoError(b, tx.Stmt(check).QueryRow(op.Key).Scan(&version))
				require.Equal(b, op.Version, version)
				_, err = tx.Stmt(upsert).Exec(op.Key, version+1, w.data(size))
				require.NoError(b, err)
				require.NoError(b, tx.Commit())
			}
			reportRate(b, 1, "saves/s")
		})
	}
}

func BenchmarkLoad(b *testing.B) {
	w := newWorkload()
	s := w.fill(b).s
	for b.Loop() {
		records, err := s.Load(b.Context(), []engine.Query{{Key: w.keys[w.random.IntN(benchRecords)], Parts: true, Mail: true}})
		require.NoError(b, err)
		require.Len(b, records[0].Parts, benchParts)
	}
	reportRate(b, 1, "loads/s")
}

func BenchmarkGameStatement(b *testing.B) {
	s := open(b, tempPath(b), 10*long)
	tx := begin(b, s, engine.TxOptions{}, `CREATE TABLE scores (id INTEGER PRIMARY KEY, score INTEGER)`)
	for i := 0; b.Loop(); i++ {
		_, err := tx.ExecContext(b.Context(), `INSERT INTO scores VALUES ($1, $2) ON CONFLICT DO UPDATE SET score = $2`, i%1000, i)
		require.NoError(b, err)
	}
}
