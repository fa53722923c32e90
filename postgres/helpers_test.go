package postgres

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

// writer is an engine with one lane.
type writer struct {
	engine.Engine
	t    testing.TB
	lane engine.Lane
	seq  int64
}

func newWriter(t testing.TB, db engine.Database) *writer {
	t.Helper()
	e, err := engine.Open(t.Context(), db, engine.Config{Lease: time.Minute})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, e.Close()) })
	if s, ok := e.(*store); ok { // on a busy machine, a call that waited for the line to connect could open a second connection
		require.NoError(t, s.line.pool.Ping(t.Context()))
	}
	w := &writer{Engine: e, t: t, lane: engine.Lane{ID: rand.Int64()}}
	require.NoError(t, e.OpenLane(t.Context(), w.lane, 1))
	return w
}

// batch makes each op a group of its own.
func (w *writer) batch(ops ...engine.Op) engine.Batch {
	w.seq++
	b := engine.Batch{Lane: w.lane, Seq: w.seq, Groups: make([]engine.Group, len(ops))}
	for i := range ops {
		b.Groups[i].Ops = ops[i : i+1]
	}
	return b
}

func (w *writer) try(ops ...engine.Op) []engine.Verdict {
	w.t.Helper()
	verdicts, err := w.Apply(w.t.Context(), w.batch(ops...))
	require.NoError(w.t, err)
	return verdicts
}

func (w *writer) apply(ops ...engine.Op) {
	w.t.Helper()
	require.Equal(w.t, make([]engine.Verdict, len(ops)), w.try(ops...))
}

func (w *writer) begin(o engine.TxOptions) engine.Tx {
	w.t.Helper()
	tx, err := w.Begin(w.t.Context(), o)
	require.NoError(w.t, err)
	w.t.Cleanup(func() { _ = tx.Rollback() })
	return tx
}

const testToken = -0x1234

// create makes a record that holder 1 holds.
func create(key record.Key, data []byte) engine.Op {
	return engine.Op{Key: key, Mode: engine.Write, Next: record.Head{Version: 1, Token: testToken, Holder: 1},
		Parts: []record.Part{{Name: "bag", Data: data}}}
}

// save follows prev.
func save(prev engine.Op, data []byte) engine.Op {
	op := engine.Op{Key: prev.Key, Mode: engine.Save, Version: prev.Next.Version, Token: prev.Next.Token, Next: prev.Next,
		Parts: []record.Part{{Name: "bag", Data: data, Stored: true}}}
	op.Next.Version++
	return op
}

// release follows prev.
func release(prev engine.Op) engine.Op {
	op := save(prev, nil)
	op.Mode, op.Next.Holder, op.Parts = engine.Write, 0, nil
	return op
}

func dial(t testing.TB, url string) *pgx.Conn {
	t.Helper()
	c, err := pgx.Connect(t.Context(), url+"&default_query_exec_mode=exec")
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close(context.Background()) })
	return c
}

func run(t testing.TB, c *pgx.Conn, sql string) {
	t.Helper()
	_, err := c.Exec(t.Context(), sql)
	require.NoError(t, err)
}

func scalar[T any](t testing.TB, c *pgx.Conn, sql string) (v T) {
	t.Helper()
	require.NoError(t, c.QueryRow(t.Context(), sql).Scan(&v))
	return v
}
