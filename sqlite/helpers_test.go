package sqlite

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

// long is a lease that no test outlasts.
const long = time.Minute

func tempPath(t testing.TB) string { return filepath.Join(t.TempDir(), "game.db") }

func open(t testing.TB, path string, lease time.Duration) *store {
	t.Helper()
	e, err := engine.Open(t.Context(), File(path), engine.Config{Lease: lease})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, e.Close()) })
	return e.(*store)
}

// inTurn runs fn as the store's writer. A checkpoint can have the writer after the call that caused it has returned.
func inTurn(t testing.TB, s *store, fn func(*writer)) {
	t.Helper()
	require.NoError(t, s.writer.writerQueue.enter(t.Context(), rankNow(inOrder)))
	defer s.writer.writerQueue.leave()
	fn(s.writer)
}

// restartLogAt makes s start its log again whenever it has that many pages.
func restartLogAt(t testing.TB, s *store, pages int) {
	t.Helper()
	inTurn(t, s, func(w *writer) { w.logStep, w.logDue = pages, pages })
}

// lane sends batches to a store.
type lane struct {
	t   testing.TB
	s   *store
	id  engine.Lane
	seq int64
}

func openLane(t testing.TB, s *store) *lane {
	t.Helper()
	l := &lane{t: t, s: s, id: engine.Lane{ID: time.Now().UnixNano()}}
	require.NoError(t, s.OpenLane(t.Context(), l.id, 1))
	return l
}

// batch makes a group of each op.
func (l *lane) batch(ops ...engine.Op) engine.Batch {
	l.seq++
	b := engine.Batch{Lane: l.id, Seq: l.seq, Groups: make([]engine.Group, len(ops))}
	for i := range ops {
		b.Groups[i].Ops = ops[i : i+1]
	}
	return b
}

func (l *lane) try(ops ...engine.Op) error {
	verdicts, err := l.s.Apply(l.t.Context(), l.batch(ops...))
	for _, v := range verdicts {
		if v != engine.Applied {
			return errStale
		}
	}
	return err
}

func (l *lane) apply(ops ...engine.Op) {
	l.t.Helper()
	require.NoError(l.t, l.try(ops...))
}

// put raises a record from a version to the next, with one part.
func put(k record.Key, version int64, data []byte) engine.Op {
	return engine.Op{Key: k, Mode: engine.Write, Version: version, Next: record.Head{Version: version + 1},
		Parts: []record.Part{{Name: "data", Data: data}}}
}

func version(t testing.TB, s *store, k record.Key) int64 {
	t.Helper()
	records, err := s.Load(t.Context(), []engine.Query{{Key: k}})
	require.NoError(t, err)
	return records[0].Version
}

func begin(t testing.TB, s *store, o engine.TxOptions, script ...string) engine.Tx {
	t.Helper()
	tx, err := s.Begin(t.Context(), o)
	require.NoError(t, err)
	t.Cleanup(func() { _ = tx.Rollback() })
	for _, sql := range script {
		_, err := tx.ExecContext(t.Context(), sql)
		require.NoError(t, err, sql)
	}
	return tx
}

func run(t testing.TB, s *store, script ...string) {
	t.Helper()
	require.NoError(t, begin(t, s, engine.TxOptions{Autocommit: true}, script...).Rollback())
}

func scalar[T any](t testing.TB, s *store, sql string, args ...any) (v T) {
	t.Helper()
	tx := begin(t, s, engine.TxOptions{ReadOnly: true})
	require.NoError(t, tx.QueryRowContext(t.Context(), sql, args...).Scan(&v))
	require.NoError(t, tx.Rollback())
	return v
}
