package postgres

import (
	"database/sql/driver"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// snapshotted begins a serializable transaction and takes its snapshot.
func (w *writer) snapshotted() engine.Tx {
	tx := w.begin(engine.TxOptions{})
	_, err := tx.ExecContext(w.t.Context(), "SELECT 1")
	require.NoError(w.t, err)
	return tx
}

func TestAnOldSnapshotMisleadsNobody(t *testing.T) {
	w, ctx := newWriter(t, direct(t)), t.Context()
	other := &writer{Engine: w.Engine, t: t, lane: engine.Lane{ID: 1}}
	require.NoError(t, w.OpenLane(ctx, other.lane, 1))
	pin := func(tx engine.Tx, key record.Key) error {
		defer tx.Rollback() //nolint:errcheck // only the lock matters
		_, err := tx.Lock(ctx, []record.Key{key}, engine.Pin)
		return err
	}
	created := create("k/a", kilobyte)
	saved := save(created, kilobyte)

	tx := w.snapshotted()
	other.apply(created)
	assert.True(t, fault.Transient(pin(tx, "k/a")), "a head that was created since is not missing")

	tx, afterSave, afterRelease := w.snapshotted(), w.snapshotted(), w.snapshotted()
	other.apply(saved)
	_, err := tx.Commit(ctx, w.batch(release(saved)))
	assert.True(t, fault.Transient(err), "a version that was saved since is not stale: %v", err)
	assert.NoError(t, pin(afterSave, "k/a"))
	other.apply(release(saved))
	assert.True(t, fault.Transient(pin(afterRelease, "k/a")), "a save does not hide the release after it")
}

func TestLockLeavesThePlannerAlone(t *testing.T) {
	tx := newWriter(t, direct(t)).begin(engine.TxOptions{})
	for _, want := range []string{"on", "off"} {
		_, err := tx.ExecContext(t.Context(), "SET LOCAL enable_seqscan = "+want)
		require.NoError(t, err)
		_, err = tx.Lock(t.Context(), []record.Key{"k/a"}, engine.Pin)
		require.NoError(t, err)
		var got string
		require.NoError(t, tx.QueryRowContext(t.Context(), "SHOW enable_seqscan").Scan(&got))
		assert.Equal(t, want, got)
	}
}

func TestASwallowedErrorIsNamed(t *testing.T) {
	w := newWriter(t, direct(t))
	tx := w.begin(engine.TxOptions{})
	_, _ = tx.ExecContext(t.Context(), "SELECT 1/0")
	_, err := tx.ExecContext(t.Context(), "SELECT 1")
	assert.ErrorContains(t, w.Classify(err), "its error was ignored")
	_, err = tx.Commit(t.Context(), w.batch(create("k/a", kilobyte)))
	assert.ErrorContains(t, err, "its error was ignored")
}

func TestNativeJoinsTheTransaction(t *testing.T) {
	w, ctx := newWriter(t, direct(t)), t.Context()
	tx := w.begin(engine.TxOptions{})
	_, err := tx.ExecContext(ctx, "CREATE TABLE items (n int)")
	require.NoError(t, err)
	require.NoError(t, Native(tx, func(c *pgx.Conn) error {
		_, err := c.CopyFrom(ctx, pgx.Identifier{"items"}, []string{"n"}, pgx.CopyFromRows([][]any{{1}, {2}}))
		return err
	}))
	require.ErrorIs(t, Native(tx, func(*pgx.Conn) error { return driver.ErrBadConn }), driver.ErrBadConn)
	var sum int
	require.NoError(t, tx.QueryRowContext(ctx, "SELECT sum(n) FROM items").Scan(&sum))
	assert.Equal(t, 3, sum)

	assert.Panics(t, func() { _ = Native(tx, func(*pgx.Conn) error { panic("the game's own") }) })
	require.NoError(t, tx.Rollback())
	assert.ErrorIs(t, Native(tx, func(*pgx.Conn) error { return nil }), fault.TxScope)
	assert.ErrorIs(t, Native(nil, func(*pgx.Conn) error { return nil }), fault.Invalid)
}

func leaseText(key record.Key, token int64) string {
	return fmt.Sprintf("c1.%d.%016x.%x", key.Bucket(), uint64(token), key)
}

func TestAssertFunction(t *testing.T)      { testAssertFunction(t, direct(t)) }
func TestCitusAssertFunction(t *testing.T) { testAssertFunction(t, citus(t)) }

func testAssertFunction(t *testing.T, db engine.Database) {
	w := newWriter(t, db)
	held, free, gone := create("k/héld", kilobyte), create("k/free", kilobyte), create("k/gone", kilobyte)
	w.apply(held, free, gone)
	tombstone := release(gone)
	tombstone.Next.Deleted = true
	w.apply(release(free), tombstone)
	check := func(tx engine.Tx, lease any, allowUnclaimed bool) fault.Code {
		_, err := tx.ExecContext(t.Context(), "SELECT custody_assert($1, $2)", lease, allowUnclaimed)
		if err != nil {
			require.Error(t, w.Classify(err), "%v", err)
		}
		return fault.CodeOf(w.Classify(err))
	}
	for _, c := range []struct {
		lease           any
		strict, lenient fault.Code
	}{
		{leaseText(held.Key, testToken), "", ""},
		{leaseText(held.Key, 5), fault.Lost, fault.Lost},
		{leaseText(free.Key, testToken), fault.Lost, ""},
		{leaseText(free.Key, 5), fault.Lost, fault.Lost},
		{leaseText(gone.Key, testToken), fault.Lost, fault.Lost},
		{leaseText("k/none", testToken), fault.NotFound, fault.NotFound},
		{nil, fault.Invalid, fault.Invalid},
		{"", fault.Invalid, fault.Invalid},
		{"c1.64.0000000000000001.6b2f61", fault.Invalid, fault.Invalid},
		{"c1.1.01.6b2f61", fault.Invalid, fault.Invalid},
		{"c1.1.0000000000000001.6b2fff", fault.Invalid, fault.Invalid},
		{"c1.1.0000000000000001.6b2f00", fault.Invalid, fault.Invalid},
	} {
		for allow, want := range map[bool]fault.Code{false: c.strict, true: c.lenient} {
			tx := w.begin(engine.TxOptions{})
			assert.Equal(t, want, check(tx, c.lease, allow), "%v, %v", c.lease, allow)
			require.NoError(t, tx.Rollback())
		}
	}

	tx := w.begin(engine.TxOptions{})
	require.Empty(t, check(tx, leaseText(held.Key, testToken), false))
	saved := save(held, kilobyte)
	w.apply(saved)
	assert.Equal(t, []engine.Verdict{engine.Locked}, w.try(release(saved)))
	require.NoError(t, tx.Rollback())
	w.apply(release(saved))
}
