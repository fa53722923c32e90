package postgres

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/batch"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/testing/faulty"
	"github.com/custody/custody/internal/testing/testbed"
)

// waitingContext tells when its user first asks for Done, which a queued call does as it begins to wait.
type waitingContext struct {
	context.Context
	waits func()
}

func (c waitingContext) Done() <-chan struct{} {
	c.waits()
	return c.Context.Done()
}

// queued starts call, and returns once that waits.
func queued(t *testing.T, call func(context.Context) error) <-chan error {
	waits, result := make(chan struct{}), make(chan error, 1)
	go func() { result <- call(waitingContext{t.Context(), sync.OnceFunc(func() { close(waits) })}) }()
	<-waits
	return result
}

func arrives[T any](t *testing.T, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(patience):
		require.FailNow(t, "it is still waiting")
	}
	return v
}

func TestALineThatCannotConnectStarvesNoHeartbeat(t *testing.T) {
	config, err := pgxpool.ParseConfig(testbed.Postgres(t))
	require.NoError(t, err)
	var stall atomic.Bool
	stalled := make(chan struct{})
	config.AfterConnect = func(context.Context, *pgx.Conn) error {
		if stall.Swap(false) {
			close(stalled)
			<-t.Context().Done()
		}
		return nil
	}
	game, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(game.Close)
	w := newWriter(t, Pool(game))
	w.Engine.(*store).line.pool.Reset()
	stall.Store(true)
	go func() { _ = w.Listen(t.Context(), func(int64) {}) }()
	<-stalled
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err = w.Beat(ctx, hourlyBeat)
	require.NoError(t, err)
}

func TestAHeartbeatHasTheNextTurnWhenTheDatabaseIsFull(t *testing.T) {
	w := writerWithOneConnection(t)
	s := w.Engine.(*store)
	free := occupy(t, s)
	// A crowd of reads, each of which keeps the line for a while.
	const crowd = 60
	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	var served atomic.Int32
	defer readers.Wait()
	defer stop()
	for range crowd {
		readers.Go(func() {
			_ = s.records.with(ctx, func(connection) error {
				served.Add(1)
				select {
				case <-ctx.Done():
				case <-time.After(time.Second):
				}
				return nil
			})
		})
	}
	require.Eventually(t, func() bool { return s.records.Stat().NewConnsCount() >= crowd }, patience, time.Millisecond)
	free()
	bounded, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := w.Beat(bounded, engine.Beat{Holder: 1, Name: "zone", Lease: time.Hour})
	require.NoError(t, err)
	assert.Less(t, int(served.Load()), crowd/2)
}

func TestAHeartbeatUsesItsOwnConnectionWhenTheLineIsRefusedOne(t *testing.T) {
	config, err := pgxpool.ParseConfig(testbed.Postgres(t))
	require.NoError(t, err)
	var full atomic.Bool
	config.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error {
		if full.Load() {
			c.User, c.Password = "last_"+c.Database, "x"
		}
		return nil
	}
	run(t, dial(t, config.ConnString()), "CREATE ROLE last_"+config.ConnConfig.Database+" LOGIN PASSWORD 'x' CONNECTION LIMIT 0")
	game, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(game.Close)
	w := newWriter(t, Pool(game))
	s := w.Engine.(*store)
	own, err := s.beats.Acquire(t.Context())
	require.NoError(t, err)
	full.Store(true)
	s.line.pool.Reset()
	own.Release()
	_, err = w.Beat(t.Context(), engine.Beat{Holder: 1, Name: "zone", Lease: time.Hour})
	require.NoError(t, err)
}

// gate holds calls that name its key, so that others gather behind them.
type gate struct {
	key     record.Key
	reached chan struct{}
	open    chan struct{}
}

func newGate(key record.Key) gate { return gate{key, make(chan struct{}, 8), make(chan struct{})} }

func (g gate) pass(c *faulty.Call) {
	if slices.Contains(c.Keys(), g.key) {
		g.reached <- struct{}{}
		<-g.open
	}
}

// holdLoads occupies both workers of a loader.
func (g gate) holdLoads(t *testing.T, l *batch.Loader) {
	for range 2 {
		go func() { _, _ = l.One(t.Context(), engine.Query{Key: g.key}) }()
		<-g.reached
	}
}

type budgetFunc func(size int)

func (f budgetFunc) Hold(_ record.Key, size int) error { f(size); return nil }

func TestAReadThatFailsTakesNoOtherWithIt(t *testing.T) {
	g := newGate("k/gate")
	w := newWriter(t, faulty.Database{Database: direct(t), Intercept: func(ctx context.Context, c *faulty.Call) error {
		g.pass(c)
		if err := c.Send(ctx); err != nil || !slices.Contains(c.Keys(), "k/damaged") {
			return err
		}
		return fault.New(fault.Database, "missing chunk")
	}})
	w.apply(create("k/sound", kilobyte))
	l := batch.NewLoader(w.Engine, patience)
	defer l.Close()
	g.holdLoads(t, l)
	var charged int
	var loaded record.Record
	sound := queued(t, func(ctx context.Context) (err error) {
		ctx = engine.WithBudget(ctx, budgetFunc(func(size int) { charged = size }))
		loaded, err = l.One(ctx, engine.Query{Key: "k/sound", Parts: true})
		return err
	})
	damaged := queued(t, func(ctx context.Context) error {
		_, err := l.One(ctx, engine.Query{Key: "k/damaged"})
		return err
	})
	close(g.open)
	assert.Equal(t, fault.Database, fault.CodeOf(<-damaged))
	require.NoError(t, <-sound)
	assert.Equal(t, []record.Part{{Name: "bag", Data: kilobyte}}, loaded.Parts)
	assert.Equal(t, len(kilobyte), charged)
}

// keyIn returns a key in a bucket.
func keyIn(bucket int16, n int) record.Key {
	return record.NewKey("player", idsIn(n+1, func(b int16) bool { return b == bucket })[n])
}

// withHungWorker returns an engine whose even buckets hang. Of the requests that may take long, the first runs out of
// time at once, and the rest do not until the test ends. The channel receives when one of those is waiting.
func withHungWorker(t *testing.T, g gate) (engine.Engine, <-chan struct{}) {
	var failed atomic.Bool
	hung := make(chan struct{}, 100)
	e, err := engine.Open(t.Context(), faulty.Database{Database: byBucket(t), Intercept: func(ctx context.Context, c *faulty.Call) error {
		g.pass(c)
		if !slices.ContainsFunc(c.Keys(), func(key record.Key) bool { return key.Bucket()%2 == 0 }) {
			return c.Send(ctx)
		}
		if deadline, _ := ctx.Deadline(); time.Until(deadline) > time.Hour/2 && failed.Swap(true) {
			hung <- struct{}{}
			<-t.Context().Done()
		}
		return faulty.CutOff()
	}}, engine.Config{Lease: time.Minute})
	require.NoError(t, err)
	t.Cleanup(func() { _ = e.Close() })
	return e, hung
}

func TestAWorkerThatHangsHoldsUpNoOtherLoads(t *testing.T) {
	g := newGate(keyIn(15, 0))
	e, _ := withHungWorker(t, g)
	l := batch.NewLoader(e, time.Hour)
	t.Cleanup(l.Close)
	load := func(key record.Key) <-chan error {
		return queued(t, func(ctx context.Context) error {
			_, err := l.One(ctx, engine.Query{Key: key})
			return err
		})
	}
	g.holdLoads(t, l)
	for shard := range int16(6) {
		load(keyIn(2*shard, 0))
	}
	sound := load(keyIn(1, 0))
	close(g.open)
	require.NoError(t, arrives(t, sound))
	require.NoError(t, arrives(t, load(keyIn(1, 1))))
}

// committer returns a function that queues the creation of records as one group.
func committer(t *testing.T, e engine.Engine) func(data []byte, keys ...record.Key) <-chan error {
	w := batch.NewWriter(e, batch.Config{Holder: 1, Timeout: time.Hour, Patience: time.Hour, OnBatch: func(int) {}})
	t.Cleanup(w.Close)
	return func(data []byte, keys ...record.Key) <-chan error {
		var group engine.Group
		for _, key := range slices.Sorted(slices.Values(keys)) {
			group.Ops = append(group.Ops, create(key, data))
		}
		// The first call of Done is for room in the queue.
		waits, result := make(chan struct{}, 100), make(chan error, 1)
		go func() { result <- w.Commit(waitingContext{t.Context(), func() { waits <- struct{}{} }}, group, nil) }()
		<-waits
		<-waits
		return result
	}
}

func TestAWorkerThatHangsHoldsUpNoOtherCommits(t *testing.T) {
	g := newGate(keyIn(15, 0))
	e, _ := withHungWorker(t, g)
	commit := committer(t, e)
	commit(kilobyte, g.key, keyIn(13, 0))
	<-g.reached
	for shard := range int16(6) {
		commit(kilobyte, keyIn(2*shard, 0), keyIn(1, int(shard)))
	}
	sound := commit(kilobyte, keyIn(3, 0), keyIn(5, 0))
	close(g.open)
	require.NoError(t, arrives(t, sound))
	require.NoError(t, arrives(t, commit(kilobyte, keyIn(1, 6))), "its shard has only traded with those that hang")
}

func TestAWorkerThatHangsHoldsUpNoOtherLargeRecords(t *testing.T) {
	e, hung := withHungWorker(t, gate{})
	commit, large := committer(t, e), make([]byte, 2<<20)
	require.Equal(t, fault.Unavailable, fault.CodeOf(<-commit(large, keyIn(0, 0))))
	commit(large, keyIn(0, 0))
	<-hung
	require.NoError(t, arrives(t, commit(large, keyIn(1, 0))))
}
