package conformance

import (
	"cmp"
	"context"
	"testing"
	"time"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/testing/testbed/faultproxy"
)

// pinAndHang starts a Tx that asserts a session's lease and then stays in a statement. It returns once that is running.
func (s *server) pinAndHang(held *session, first ...func(context.Context) error) <-chan error {
	w := s.w
	result := start(func() error {
		return s.Tx(w.ctx, func(ctx context.Context) error {
			for _, step := range first {
				if err := step(ctx); err != nil {
					return err
				}
			}
			if err := s.Assert(ctx, held.Lease()); err != nil {
				return err
			}
			return s.exec(ctx, "SELECT pg_sleep(3600)")
		})
	})
	w.until("the statement runs", func() bool { return s.sleepers() > 0 })
	return result
}

// sleepers counts the statements that are in pg_sleep.
func (s *server) sleepers() (n int) {
	s.w.NoError(s.Read(s.w.ctx, func(ctx context.Context, q custody.Querier) error {
		return q.QueryRowContext(ctx,
			"SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'").Scan(&n)
	}))
	return n
}

func TestATxThatHangsInSQLAfterAssertLocksNobodyIn(t *testing.T) {
	w := newNetwork(t).world
	a, b := w.open("a", func(o *custody.Options) { o.Lease, o.MaxWait = 4*time.Second, time.Second }), w.open("b")
	alice := a.join("alice", 0)
	w.earn(alice, 1)
	result := a.pinAndHang(alice)
	w.Equal(1, w.view(b.claim("alice")).Gold)
	w.Contains(w.details(await(w, result), custody.ErrTimeout).Error(), "keeping a session")
}

func TestATxThatHangsInSQLAfterAssertHoldsUpOnlyTheRelease(t *testing.T) {
	w := newNetwork(t).world
	a := w.open("a", func(o *custody.Options) { o.Lease, o.MaxWait = never, 20*moment })
	alice := a.join("alice", 0)
	w.earn(alice, 1)
	result := a.pinAndHang(alice)
	w.ErrorIs(alice.Release(w.soon()), custody.ErrOutcomeUnknown)
	a.untilStored("alice", 1)

	w.NoError(a.Close())
	w.ErrorIs(alice.Err(), custody.ErrReleased)
	w.ErrorIs(await(w, result), custody.ErrUnavailable)
}

func TestTheStatementOfAServerThatHasVanishedKeepsNoRecordLocked(t *testing.T) {
	n := newNetwork(t)
	w := n.world
	a, proxy := n.openProxied("a", func(o *custody.Options) { o.Lease, o.MaxWait = 4*time.Second, time.Second })
	b := w.open("b")
	alice := a.join("alice", 0)
	w.NoError(cmp.Or(alice.Update(w.ctx, add(1)), alice.Save(w.ctx)))
	a.pinAndHang(alice)
	proxy.Blackhole()
	w.Equal(1, w.view(b.claim("alice")).Gold)
}

func TestCloseWithAShortMaxWaitSavesASessionWhoseTxHangsInSQLAfterAssert(t *testing.T) {
	w := newNetwork(t).world
	a := w.open("a", func(o *custody.Options) { o.Lease, o.Autosave, o.MaxWait = never, never, time.Second })
	alice := a.join("alice", 0)
	w.earn(alice, 1)
	result := a.pinAndHang(alice, func(ctx context.Context) error { return credit(ctx, alice, 100) })
	w.NoError(a.Close())
	w.ErrorIs(await(w, result), custody.ErrUnavailable)
	w.Equal(1, w.open("b").stored("alice").Value.Gold)
}

func TestAnAutocommitThatLosesItsReplyAfterItsContextHasEndedHasAnUnknownOutcome(t *testing.T) {
	n := newNetwork(t)
	w := n.world
	b := w.withLedger("b")
	a, proxy := n.openProxied("a")
	proxy.DropReply(faultproxy.Contains(marker))
	ctx, giveUp := context.WithCancel(w.ctx)
	defer giveUp()
	result := start(func() error {
		return a.Write(ctx, func(_ context.Context, q custody.Querier) error {
			return errOf(q.ExecContext(w.ctx, "INSERT INTO ledger (entry) SELECT $1::text FROM pg_sleep(1)", marker))
		}, custody.Autocommit())
	})
	w.until("the statement has begun", func() bool { return b.sleepers() > 0 || len(w.entries()) > 0 })
	giveUp()
	err := await(w, result)
	w.Equal([]string{marker}, w.entries())
	w.ErrorIs(err, custody.ErrOutcomeUnknown)
}
