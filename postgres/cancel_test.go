package postgres

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/internal/testing/testbed/pgserver"
)

// The old primary goes on answering, and each of its commits waits for the standby that has taken its place.
func TestAPrimaryWhoseCommitsTimeOutIsLeft(t *testing.T) {
	c := newCluster(t, true)
	w := newWriter(t, URL(c.url))
	require.NoError(t, c.standby.Promote(t.Context()))
	require.Eventually(t, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := w.Beat(ctx, hourlyBeat)
		return err == nil
	}, patience, time.Millisecond)
	require.Equal(t, 1, scalar[int](t, dial(t, c.standby.URL("postgres")), "SELECT count(*) FROM custody_holders"))
}

func TestACallerWhoGivesUpBehindPgBouncerClosesTheConnection(t *testing.T) {
	t.Parallel()
	bouncer, err := testbed.Server(t, pgserver.Config{}).StartPgBouncer(t.Context())
	testbed.Check(t, err)
	t.Cleanup(func() { require.NoError(t, bouncer.Close()) })
	s := newWriter(t, URL(bouncer.URL("postgres"))).Engine.(*store)
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	err = s.records.with(ctx, func(conn connection) error {
		// The rows overflow the server's buffer, so the first arrives while the statement runs.
		err := conn.send(ctx, statement{
			sql:  "SELECT repeat('x', 100000), pg_sleep(CASE WHEN n = 3 THEN 3600 ELSE 0 END)::text FROM generate_series(1, 3) n",
			each: func(row) { giveUp() },
		})
		assert.True(t, conn.IsClosed(), "keeping it takes a kind of cancellation that can crash PgBouncer")
		return err
	})
	require.ErrorIs(t, err, fault.Canceled)
}
