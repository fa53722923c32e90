package postgres

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/testing/testbed"
)

// listening starts Listen, and returns the topics that it hears.
func listening(t *testing.T, w *writer) <-chan int64 {
	heard := make(chan int64, 100)
	go func() { _ = w.Listen(t.Context(), func(topic int64) { heard <- topic }) }()
	require.Eventually(t, func() bool { return w.Traits().Hearing() != 0 }, patience, time.Millisecond)
	return heard
}

// occupy keeps the line until the returned function is called.
func occupy(t *testing.T, s *store) (free func()) {
	require.True(t, s.line.await(t.Context(), s.records))
	ctx, free := context.WithCancel(t.Context())
	taken := make(chan struct{})
	go func() {
		_ = s.line.lend(ctx, 0, func(connection) error { close(taken); <-ctx.Done(); return nil })
	}()
	<-taken
	return free
}

var hourlyBeat = engine.Beat{Holder: 1, Name: "zone", Lease: time.Hour, Gap: time.Hour}

func TestAQuietServerDoesEverythingOnOneConnection(t *testing.T) {
	dbURL, ctx := testbed.Postgres(t), t.Context()
	w := newWriter(t, URL(dbURL+"&application_name=quiet"))
	heard, op := listening(t, w), create("k/1", kilobyte)
	for i := range int64(20) {
		w.apply(op)
		op = save(op, kilobyte)
		_, err := w.Load(ctx, []engine.Query{{Key: op.Key}})
		require.NoError(t, err)
		pulse, err := w.Beat(ctx, hourlyBeat)
		require.NoError(t, err)
		assert.Equal(t, i > 0, pulse.Signalled)
		require.NoError(t, w.Post(ctx, engine.Signal{ID: i, Holder: 1, Key: op.Key, Reason: engine.Wanted}))
		assert.EqualValues(t, 1, <-heard)
	}
	c := dial(t, dbURL)
	run(t, c, "NOTIFY custody, '7'")
	assert.EqualValues(t, 7, <-heard)
	assert.Eventually(t, func() bool { // those of the migration take a moment to go
		return scalar[int](t, c, "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'quiet'") == 1
	}, idleTimeout/2, 10*time.Millisecond)
}

func TestABusyLineStarvesNothing(t *testing.T) {
	w := newWriter(t, direct(t))
	listening(t, w)
	free := occupy(t, w.Engine.(*store))
	_, err := w.Beat(t.Context(), hourlyBeat)
	require.NoError(t, err)
	w.apply(create("k/1", kilobyte))
	assert.Zero(t, w.Traits().Hearing(), "so that signals are polled for")
	free()
	assert.Eventually(t, func() bool { return w.Traits().Hearing() != 0 }, patience, time.Millisecond)
}

// writerWithOneConnection returns a writer to which the database refuses any connection but the line.
func writerWithOneConnection(t *testing.T) *writer {
	w, _, fill := writerWithALimit(t)
	fill()
	return w
}

// writerWithALimit returns a writer that gets no further connection once fill is called, and a connection to its database.
func writerWithALimit(t *testing.T) (w *writer, admin *pgx.Conn, fill func()) {
	dbURL := testbed.Postgres(t)
	admin = dial(t, dbURL)
	role := "full_" + admin.Config().Database
	run(t, admin, fmt.Sprintf("CREATE ROLE %[1]s LOGIN PASSWORD 'x'; GRANT ALL ON SCHEMA public TO %[1]s", role))
	w = newWriter(t, URL(dbURL+"&password=x&user="+role))
	return w, admin, func() { run(t, admin, "ALTER ROLE "+role+" CONNECTION LIMIT 1") }
}

func TestAHeartbeatWaitsForTheLineWhenTheDatabaseIsFull(t *testing.T) {
	w := writerWithOneConnection(t)
	s := w.Engine.(*store)
	free := occupy(t, s)
	go func() {
		assert.Eventually(t, func() bool { return s.beats.Stat().NewConnsCount() > 0 }, patience, time.Millisecond)
		free()
	}()
	_, err := w.Beat(t.Context(), hourlyBeat)
	require.NoError(t, err)
}

func TestARoutineBeatRenewsTheLease(t *testing.T) {
	dbURL := testbed.Postgres(t)
	w, c := newWriter(t, URL(dbURL)), dial(t, dbURL)
	first, err := w.Beat(t.Context(), hourlyBeat)
	require.NoError(t, err)
	run(t, c, "UPDATE custody_holders SET beat = beat - interval '1 microsecond'")
	before := scalar[time.Time](t, c, "SELECT beat FROM custody_holders")
	// The full beat would set this off.
	run(t, c, `CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE $$not routine$$; END';
		CREATE TRIGGER refuse BEFORE INSERT ON custody_holders EXECUTE FUNCTION refuse()`)
	second, err := w.Beat(t.Context(), hourlyBeat)
	require.NoError(t, err)
	assert.Equal(t, engine.Pulse{Epoch: first.Epoch}, second)
	assert.True(t, scalar[time.Time](t, c, "SELECT beat FROM custody_holders").After(before))
	require.NoError(t, w.Engine.(*store).records.read(t.Context(), statement{
		sql: "SELECT current_setting('synchronous_commit')", each: func(r row) { assert.Equal(t, "on", string(r[0])) },
	}))
}

type fleetPlayer struct{ Gold int }

func openServer(t *testing.T, db custody.Database, o custody.Options) (*custody.Store, *custody.Kind[fleetPlayer]) {
	store, err := custody.Open(t.Context(), db, o)
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	players, err := custody.NewKind(store, "player", custody.KindOptions[fleetPlayer]{})
	require.NoError(t, err)
	return store, players
}
