package torture

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/custody/custody/internal/testing/testbed/faultproxy"
)

// seat is a place for one worker at a time. Its faults come one after another, from its own stream of the seed.
type seat struct {
	*round
	*process
	r        *rand.Rand
	orders   orders
	progress counter // its share of the round's
	link
	webs []*faultproxy.Web // between a client and each instance
}

// link is the way from a process to the database.
type link struct {
	proxy *faultproxy.Proxy // nil on SQLite
	url   string            // the database's address by way of the proxy
}

// injection is a fault that is ready to strike. It undoes its harm before it returns, and reports whether it did any.
type injection struct {
	name   string
	weight int
	inject func(context.Context) (struck bool, err error)
}

func (s *seat) start(ctx context.Context) error {
	s.orders.Seed = s.r.Uint64()
	p, err := s.spawn(ctx, s.orders, func(e *entry) {
		if s.record(e); e.Outcome == acknowledged && e.Name != opUpdate {
			s.progress.next()
			s.round.progress.next()
		}
	})
	if err == nil {
		s.process = p
	}
	return err
}

const killFault = "kill -9"

func (s *seat) injections() []injection {
	all := []injection{
		{killFault, 1, func(ctx context.Context) (bool, error) {
			s.kill()
			return true, s.start(ctx)
		}},
		{"stop", 1, s.stop},
		{"stop in a transaction", 1, s.stopInTransaction},
	}
	if s.orders.Language.Name != "" {
		return append(all, injection{"spoil replies", 6, s.spoilReplies})
	}
	all = append(all, injection{"cancel contexts", 4, s.order(doCancel)})
	if len(s.orders.Instances) > 0 {
		return all
	}
	all = append(all, injection{"exhaust the pool", 2, s.order(doExhaust)})
	if s.proxy == nil {
		return append(all, injection{"fill the disk", 6, s.order(doFill)})
	}
	return append(all, s.link.injections(s.r, s.Lease)...)
}

// stop freezes the worker for longer than its lease.
func (s *seat) stop(ctx context.Context) (bool, error) {
	err := s.signal(stopSignal)
	lease := s.orders.options().Lease
	sleep(ctx, lease*5/4+upTo(s.r, lease/2))
	return true, errors.Join(err, s.signal(contSignal))
}

// spoilReplies has the seat's proxies answer a third of the calls themselves for a while, after passing them on.
func (s *seat) spoilReplies(ctx context.Context) (bool, error) {
	var struck atomic.Bool
	names := slices.Sorted(maps.Keys(faultproxy.Spoilers))
	for _, web := range s.webs {
		r := rand.New(rand.NewPCG(s.r.Uint64(), 0))
		web.Spoil(func(string) faultproxy.Spoiler {
			if r.IntN(3) > 0 {
				return nil
			}
			struck.Store(true)
			return faultproxy.Spoilers[pick(r, names)]
		})
		defer web.Spoil(nil)
	}
	sleep(ctx, upTo(s.r, s.Lease))
	return struck.Load(), nil
}

func (s *seat) stopInTransaction(ctx context.Context) (bool, error) {
	if paused, err := s.ask(ctx, command{Verb: doPause, For: 10 * s.Lease}); !paused {
		return false, err
	}
	_, stopErr := s.stop(ctx)
	_, err := s.ask(ctx, command{Verb: doResume})
	return true, errors.Join(stopErr, err)
}

// order returns a fault that the worker does to itself.
func (s *seat) order(v verb) func(context.Context) (bool, error) {
	return func(ctx context.Context) (bool, error) {
		c := command{Verb: v, For: s.Lease/10 + upTo(s.r, s.Lease/2)}
		if v == doFill {
			// A limit anywhere in the log lets some commits through and tears one.
			share := s.r.Float64()
			if log, err := os.Stat(s.address + "-wal"); err == nil {
				c.Size = uint64(share * share * float64(log.Size()))
			}
		}
		return s.ask(ctx, c)
	}
}

func (l link) injections(r *rand.Rand, lease time.Duration) []injection {
	return []injection{
		{"drop a reply", 6, func(ctx context.Context) (bool, error) {
			var disarmed atomic.Bool
			defer disarmed.Store(true)
			match := anyRequest(r)
			return within(ctx, lease, l.proxy.DropReply(func(request []byte) bool { return !disarmed.Load() && match(request) })), nil
		}},
		{"delay a request past its retry", 4, func(ctx context.Context) (bool, error) {
			delay := upTo(r, lease/2)
			f := l.proxy.HoldRequest(anyRequest(r))
			caught := within(ctx, lease, f.Caught())
			sleep(ctx, delay)
			f.Release()
			within(ctx, patience, f.Done())
			return caught, nil
		}},
		{"black-hole connections", 1, func(ctx context.Context) (bool, error) {
			l.proxy.Blackhole()
			defer l.proxy.Restore()
			sleep(ctx, upTo(r, 2*lease))
			if r.IntN(2) == 0 {
				l.proxy.Cut()
			}
			return true, nil
		}},
	}
}

// anyRequest picks the next write of an account, the end of the next SQL transaction, or one of the next few requests.
func anyRequest(r *rand.Rand) faultproxy.Match {
	skip := r.IntN(20)
	return pick(r, []faultproxy.Match{
		faultproxy.Contains("Stamp"),
		faultproxy.Contains("Stamp"),
		func(request []byte) bool { return bytes.Contains(bytes.ToLower(request), []byte("commit\x00")) },
		func([]byte) bool { skip--; return skip < 0 },
	})
}

// within reports whether done closed in time.
func within(ctx context.Context, d time.Duration, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-time.After(d):
	case <-ctx.Done():
	}
	return false
}

// siege is the faults of one target, which come one after another.
type siege struct {
	faults []injection
	random *rand.Rand
	gap    time.Duration // the mean pause before each
	// The pause also lasts until progress has risen by quota, so that faults never outrun recovery on a slow machine.
	progress *counter
	quota    int64
}

// pause reports false if calm ended first.
func (s siege) pause(calm context.Context) bool {
	goal := s.progress.Load() + s.quota
	for d := upTo(s.random, 2*s.gap); sleep(calm, d); d = 10 * time.Millisecond {
		if s.progress.Load() >= goal {
			return true
		}
	}
	return false
}

// keepInjecting deals faults from a shuffled deck until calm ends. It lets the last one finish.
func (r *round) keepInjecting(ctx, calm context.Context, s siege) error {
	var deck []injection
	for _, f := range s.faults {
		r.tally.expect(f.name)
		for range f.weight {
			deck = append(deck, f)
		}
	}
	for len(deck) > 0 {
		s.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		for _, f := range deck {
			if !s.pause(calm) {
				return nil
			}
			// Kinds that have never struck go first, which keeps a short run short.
			if unused := r.tally.unused(s.faults); len(unused) > 0 {
				f = pick(s.random, unused)
			}
			struck, err := f.inject(ctx)
			if err != nil {
				return fmt.Errorf("%s: %w", f.name, err)
			}
			if struck {
				r.tally.fault(f.name)
			}
		}
	}
	return nil
}
