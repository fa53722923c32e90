package torture

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/testing/testbed/pgserver"
)

// addStandby gives the server a synchronous standby, and the site an address that follows the primary.
func (s *site) addStandby(ctx context.Context, c Config) error {
	door, err := startRelay()
	if err != nil {
		return err
	}
	s.closers = append(s.closers, door.Close)
	door.target.Store(new(s.server.Addr()))
	s.address = strings.Replace(s.address, s.server.Addr(), door.Addr().String(), 1)
	s.faults = append(s.faults, Fault{"cut the standby off, then fail over", func(ctx context.Context, r *rand.Rand) error {
		return s.failOver(ctx, door, c.Lease, r.Int64())
	}})
	return s.newStandby(ctx)
}

func (s *site) newStandby(ctx context.Context) (err error) {
	if s.standby, err = s.server.Standby(ctx, true); err == nil {
		s.closers = append(s.closers, s.standby.Close)
	}
	return err
}

// failOver lets the primary show commits that the standby lacks, and then promotes the standby. Few workers repeat
// a call at just that time, so shops of the harness's own do: they make one purchase until it is acknowledged.
// There are two, because a store holds a repeat back for as long as its own commit is in doubt.
func (s *site) failOver(ctx context.Context, door *relay, lease time.Duration, order int64) (err error) {
	var shops [2]*local
	var runs counter
	buy := func(ctx context.Context, shop int, key string) (int64, error) {
		return shops[shop].once(ctx, nil, fmt.Sprint(key, order), func(context.Context, transaction) (int64, error) { return runs.next(), nil })
	}
	for i := range shops {
		if err := eventually(func() (err error) {
			shops[i], err = openLocal(ctx, s.address, custody.Options{Server: "shop"})
			return err
		}); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, shops[i].close()) }()
		if _, err := buy(ctx, i, fmt.Sprint("warm-up ", i, " ")); err != nil { // a store's first commit must open a receipt, which needs the standby
			return err
		}
	}

	cut := now()
	if err := s.standby.Crash(); err != nil {
		return err
	}
	var told int64
	if err := whileCancelingWaits(ctx, s.server, func() {
		for try := range 3 {
			brief, cancel := context.WithTimeout(ctx, lease/2)
			if result, err := buy(brief, min(try, 1), "order "); err == nil {
				told = result
			}
			cancel()
		}
	}); err != nil {
		return err
	}
	if err := s.server.Close(); err != nil {
		return err
	}
	s.cuts = append(s.cuts, span{cut - int64(lease), now()})
	s.server = s.standby
	if err := errors.Join(s.server.Restart(ctx), s.server.Promote(ctx)); err != nil {
		return err
	}
	door.target.Store(new(s.server.Addr()))
	if err := s.newStandby(ctx); err != nil {
		return err
	}

	stored, err := buy(ctx, 1, "order ")
	if err == nil && told != 0 && stored != told {
		return violation("a purchase was acknowledged (attempt %d), and was gone after the failover", told)
	}
	return err
}

// whileCancelingWaits calls fn, and meanwhile ends each wait for the standby, as a client's timeout does.
func whileCancelingWaits(ctx context.Context, primary *pgserver.Server, fn func()) error {
	conn, err := pgx.Connect(ctx, primary.URL("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		fn()
	}()
	for err == nil && !within(ctx, 20*time.Millisecond, done) {
		_, err = conn.Exec(ctx, "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
	}
	<-done
	return err
}

// withoutDoubtfulGets drops the plain reads that were made while the standby was cut off. They show what the primary
// had, and promise nothing about a failover.
func (s *site) withoutDoubtfulGets(history []*entry) []*entry {
	return slices.DeleteFunc(slices.Clone(history), func(e *entry) bool {
		return e.Name == opGet && e.Detail == "" &&
			slices.ContainsFunc(s.cuts, func(cut span) bool { return e.At > cut.call && e.Call < cut.done })
	})
}
