package postgres

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

// sleepOnLine starts a statement on the line that lasts for a number of seconds, and returns once that has the line.
func sleepOnLine(t *testing.T, s *store, seconds string) <-chan error {
	started, result := make(chan struct{}), make(chan error, 1)
	go func() {
		result <- s.records.with(t.Context(), func(conn connection) error {
			close(started)
			return conn.send(t.Context(), statement{sql: "SELECT pg_sleep(" + seconds + ")::text"})
		})
	}()
	arrives(t, started)
	return result
}

func TestAHeartbeatEndsALongStatementWhenTheDatabaseIsFull(t *testing.T) {
	w := writerWithOneConnection(t)
	s := w.Engine.(*store)
	s.line.overrun.after = 10 * time.Millisecond
	opened := s.line.pool.Stat().NewConnsCount()
	long := sleepOnLine(t, s, "3600")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err := w.Beat(ctx, hourlyBeat)
	require.NoError(t, err)

	err = arrives(t, long)
	assert.True(t, fault.Transient(err), err)
	assert.ErrorContains(t, err, "no connection to spare")
	assert.Equal(t, opened, s.line.pool.Stat().NewConnsCount(), "another server could take the place of a connection that closed")
}

func TestAHeartbeatLetsAStatementFinishThatCannotCostTheLease(t *testing.T) {
	w := writerWithOneConnection(t)
	short := sleepOnLine(t, w.Engine.(*store), "1")
	_, err := w.Beat(t.Context(), hourlyBeat)
	require.NoError(t, err)
	require.NoError(t, arrives(t, short))
}

func TestACommitIsResolvedWhenTheDatabaseIsFull(t *testing.T) {
	w := writerWithOneConnection(t)
	w.apply(create("k/1", kilobyte))
	committed, _, err := w.Resolve(t.Context(), w.lane, w.seq)
	require.NoError(t, err)
	assert.True(t, committed)
}

func TestABatchMayWaitForALockWhenTheDatabaseIsFull(t *testing.T) {
	w := writerWithOneConnection(t)
	b := w.batch(create("k/1", kilobyte))
	b.Wait = true
	verdicts, err := w.Apply(t.Context(), b)
	require.NoError(t, err)
	assert.Equal(t, []engine.Verdict{engine.Applied}, verdicts)
}
