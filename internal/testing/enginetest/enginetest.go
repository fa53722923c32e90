// Package enginetest is the conformance suite for the contract in package engine.
package enginetest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// Run checks an engine against the contract. open returns a fresh, empty database, which a case may Open many times.
func Run(t *testing.T, open func(t *testing.T) engine.Database) {
	for _, area := range []struct {
		name  string
		cases []testCase
	}{
		{"Open", openCases},
		{"Apply", applyCases},
		{"Receipts", receiptCases},
		{"Read", readCases},
		{"History", historyCases},
		{"Leases", leaseCases},
		{"Tx", txCases},
		{"Locks", lockCases},
		{"SQL", sqlCases},
		{"Inspect", inspectCases},
	} {
		t.Run(area.name, func(t *testing.T) {
			for _, c := range area.cases {
				t.Run(c.name, func(t *testing.T) {
					ctx, cancel := context.WithTimeout(t.Context(), patience)
					defer cancel()
					f := &fixture{T: t, ctx: ctx, db: open(t)}
					if area.name != "Open" {
						f.e = f.open(engine.Config{Lease: patience})
					}
					c.run(f)
				})
			}
		})
	}
}

const (
	// patience bounds a case, and is a lease that no case outlasts.
	patience = time.Minute
	// moment is how long a case watches for something that must not happen.
	moment = 50 * time.Millisecond
)

type testCase struct {
	name string
	run  func(f *fixture)
}

// fixture is one case's database. Its helpers fail the case on any error.
type fixture struct {
	*testing.T
	ctx  context.Context
	db   engine.Database
	e    engine.Engine // not set in the cases about Open
	main *writer
}

// open opens the database. When the case ends, the engine is verified and closed.
func (f *fixture) open(c engine.Config) engine.Engine {
	f.Helper()
	e, err := engine.Open(f.ctx, f.db, c)
	require.NoError(f, err)
	f.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		faults, err := e.Verify(ctx, 10)
		assert.NoError(f, err)
		assert.Empty(f, faults)
		assert.NoError(f, e.Close())
	})
	return e
}

// other returns a second engine on the same database, as another process would have.
func (f *fixture) other() engine.Engine { return f.open(engine.Config{Lease: patience}) }

// The exemptions. A case calls one of these, or tests one of these conditions, where engines may differ.

// oneWriter reports whether a write transaction has the whole database, so that others wait and never find a head Locked.
func (f *fixture) oneWriter() bool { return f.e.Traits().Dialect == engine.SQLite }

func (f *fixture) needRowLocks() {
	if f.oneWriter() {
		f.Skip("exempt: the engine has one writer, and no row locks")
	}
}

// writer sends batches on a lane of its own, keeping to the rules of a sharded engine.
type writer struct {
	f      *fixture
	e      engine.Engine
	id     int64
	holder int64
	seq    map[engine.Lane]int64
}

func (f *fixture) writer(e engine.Engine) *writer {
	return &writer{f: f, e: e, id: random(), holder: random(), seq: map[engine.Lane]int64{}}
}

func (f *fixture) w() *writer {
	if f.main == nil {
		f.main = f.writer(f.e)
	}
	return f.main
}

func random() int64 { return 1 + rand.Int64N(1<<62) }

// batch numbers a batch for Apply, and opens its lane if need be.
func (w *writer) batch(groups ...engine.Group) engine.Batch {
	lane := engine.Lane{ID: w.id}
	if w.e.Traits().Sharded() && len(groups) > 0 && len(groups[0].Ops) > 0 {
		lane.Bucket = groups[0].Ops[0].Key.Bucket()
	}
	return w.on(lane, groups)
}

// txBatch numbers a batch for Tx.Commit. Call it before Begin, since opening a lane is a write.
func (w *writer) txBatch(g engine.Group) engine.Batch {
	return w.on(engine.Lane{ID: w.id}, []engine.Group{g})
}

func (w *writer) on(lane engine.Lane, groups []engine.Group) engine.Batch {
	if w.seq[lane] == 0 {
		assert.NoError(w.f, w.e.OpenLane(w.f.ctx, lane, w.holder))
	}
	w.seq[lane]++
	return engine.Batch{Lane: lane, Seq: w.seq[lane], Groups: groups}
}

// insist applies one group, trying again while it is locked. It may be called from any goroutine.
func (w *writer) insist(g engine.Group) (engine.Verdict, error) {
	for {
		b := w.batch(g)
		b.Wait = true
		verdicts, err := w.e.Apply(w.f.ctx, b)
		switch {
		case fault.Transient(err) && w.f.ctx.Err() == nil:
		case err != nil:
			return 0, err
		case verdicts[0] != engine.Locked:
			return verdicts[0], nil
		}
	}
}

func (f *fixture) apply(groups ...engine.Group) []engine.Verdict {
	f.Helper()
	verdicts, err := f.e.Apply(f.ctx, f.w().batch(groups...))
	require.NoError(f, err)
	require.Len(f, verdicts, len(groups))
	return verdicts
}

// expect applies ops as one group, which must get the given verdict.
func (f *fixture) expect(want engine.Verdict, ops ...engine.Op) {
	f.Helper()
	require.Equal(f, want, f.apply(group(ops...))[0])
}

// do applies one op and returns the head that it leaves.
func (f *fixture) do(op engine.Op) record.Head {
	f.Helper()
	f.expect(engine.Applied, op)
	return op.Next
}

func (f *fixture) create(k record.Key, parts ...record.Part) record.Head {
	f.Helper()
	return f.do(write(k, record.Head{}, parts...))
}

func (f *fixture) load(k record.Key) record.Record {
	f.Helper()
	records, err := f.e.Load(f.ctx, []engine.Query{{Key: k, Parts: true, Mail: true}})
	require.NoError(f, err)
	require.Len(f, records, 1)
	require.Equal(f, k, records[0].Key)
	return records[0]
}

// holds checks that a key has exactly this head and these parts.
func (f *fixture) holds(k record.Key, h record.Head, parts ...record.Part) {
	f.Helper()
	r := f.load(k)
	require.Equal(f, h, r.Head, k)
	require.Equal(f, byName(parts), byName(r.Parts), k)
	require.Len(f, r.Parts, len(parts), k)
}

// until polls for a condition that only time or another goroutine can bring about.
func (f *fixture) until(what string, holds func() bool) {
	f.Helper()
	for !holds() {
		select {
		case <-f.ctx.Done():
			f.Fatalf("gave up waiting until %s", what)
		case <-time.After(2 * time.Millisecond):
		}
	}
}

func byName(parts []record.Part) map[string]string {
	m := map[string]string{}
	for _, p := range parts {
		m[p.Name] = string(p.Data)
	}
	return m
}

func part(name, data string) record.Part { return record.Part{Name: name, Data: []byte(data)} }

func stored(p record.Part) record.Part {
	p.Stored = true
	return p
}

func group(ops ...engine.Op) engine.Group { return engine.Group{Ops: ops} }

func check(k record.Key, h record.Head) engine.Op {
	return engine.Op{Key: k, Mode: engine.Check, Version: h.Version, Token: h.Token}
}

func purge(k record.Key, h record.Head) engine.Op {
	op := check(k, h)
	op.Mode = engine.Purge
	return op
}

func save(k record.Key, h record.Head, parts ...record.Part) engine.Op {
	op := check(k, h)
	op.Mode, op.Next, op.Parts = engine.Save, h, parts
	op.Next.Version++
	op.Next.Changed++
	return op
}

// write leaves a record free, under a new token.
func write(k record.Key, h record.Head, parts ...record.Part) engine.Op {
	op := save(k, h, parts...)
	op.Mode, op.Next.Token, op.Next.Holder, op.Next.Deleted = engine.Write, random(), 0, false
	return op
}

func claim(k record.Key, h record.Head, holder int64) engine.Op {
	op := write(k, h)
	op.Next.Holder = holder
	return op
}

func remove(k record.Key, h record.Head) engine.Op {
	op := write(k, h)
	op.Next.Deleted = true
	return op
}

// neighbours returns n keys in order, all in one bucket, so that any engine takes them in one batch.
func neighbours(n int) []record.Key {
	var keys []record.Key
	for i := 0; len(keys) < n; i++ {
		if k := record.NewKey("player", fmt.Sprintf("%06d", i)); k.Bucket() == 7 {
			keys = append(keys, k)
		}
	}
	return keys
}

// Keys in order, and in different buckets.
const (
	alice record.Key = "player/alice"
	bob   record.Key = "player/bob"
	carol record.Key = "player/carol"
)
