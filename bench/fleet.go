package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/custody/custody"
)

const (
	fleetPlayers = 100 // on each server
	// warmPeriods pass before the count, so that the connections which the logins opened have closed.
	warmPeriods = 3
)

// A fleet is many small servers, each of whose players changes in every autosave period.
// The period is five rounds long, which by default is Custody's own default.
type fleet struct {
	servers int
	pooled  bool // through PgBouncer
}

// A shift is one side's fleet at work.
type shift struct {
	play   func(ctx context.Context, server int) error // for one period
	saves  func() float64                              // so far
	verify func(context.Context) error
}

// fleetCost is the median period of a shift.
type fleetCost struct {
	cpu         time.Duration // of the database, for each save
	saves       float64       // a second
	connections float64       // to PostgreSQL, for each server; the most at the end of any period
}

func (f fleet) study(ctx context.Context, s *site) ([]finding, error) {
	if runtime.GOOS != "linux" {
		return []finding{{what: "Database CPU for each autosave", measured: "only on Linux"}}, nil
	}
	var costs [2]fleetCost
	for i, side := range []func(context.Context, *site) (shift, error){f.custody, f.versioned} {
		var err error
		if costs[i], err = f.measure(ctx, s.lab, side); err != nil {
			return nil, err
		}
	}
	ours, theirs := costs[0], costs[1]
	ratio := float64(theirs.cpu) / float64(ours.cpu)
	findings := []finding{
		{what: "Saves a second, by Custody and by versioned", measured: grouped(ours.saves) + ", " + grouped(theirs.saves)},
		{what: "Database CPU for each, idle traffic included", measured: brief(ours.cpu) + ", " + brief(theirs.cpu)},
		{what: "Versioned's CPU over Custody's", measured: times(ratio)},
		{what: "PostgreSQL connections for each server", measured: fmt.Sprintf("%.2f", ours.connections)},
	}
	if !f.pooled {
		findings[2].limit, findings[2].met = "at least 2×, with a goal of 5×", ratio >= 2
		findings[3].limit, findings[3].met = "at most 2, with a goal of 1", ours.connections <= 2
	}
	return findings, nil
}

// measure gives a side the database to itself, since the other's idle traffic would count against it.
func (f fleet) measure(ctx context.Context, l *lab, side func(context.Context, *site) (shift, error)) (cost fleetCost, err error) {
	defer func() { err = errors.Join(err, l.clear(ctx)) }()
	s, err := l.newSite(ctx)
	if err == nil && f.pooled {
		err = s.behindPgBouncer(ctx)
	}
	if err != nil {
		return cost, err
	}
	work, err := side(ctx, s)
	if err != nil {
		return cost, err
	}
	if _, err := l.admin.Exec(ctx, "VACUUM ANALYZE"); err != nil { // or else autovacuum would do it during the count
		return cost, err
	}
	servers, period := s.scaled(f.servers), 5*s.duration
	g, playing := errgroup.WithContext(ctx)
	over := make(chan struct{})
	g.Go(func() error { return (&trial{workers: servers, op: work.play}).loop(playing, over) })
	g.Go(func() (err error) {
		defer close(over)
		cost, err = l.watchFleet(playing, period, work.saves)
		return err
	})
	if err := g.Wait(); err != nil {
		return cost, err
	}
	cost.connections /= float64(servers)
	return cost, work.verify(ctx)
}

func (l *lab) watchFleet(ctx context.Context, period time.Duration, saves func() float64) (fleetCost, error) {
	if err := sleep(ctx, warmPeriods*period); err != nil {
		return fleetCost{}, err
	}
	var costs []fleetCost
	var most float64
	for len(costs) < l.rounds {
		before, errBefore := l.databaseCPU()
		saved, start := saves(), time.Now()
		errSleep := sleep(ctx, period)
		after, errAfter := l.databaseCPU()
		if saved = saves() - saved; saved > 0 {
			costs = append(costs, fleetCost{cpu: (after - before) / time.Duration(saved), saves: saved / time.Since(start).Seconds()})
		}
		var open float64
		err := l.admin.QueryRow(ctx, `SELECT count(*) - 1 FROM pg_stat_activity WHERE backend_type = 'client backend'`).Scan(&open)
		if err = errors.Join(errBefore, errSleep, errAfter, err); err != nil {
			return fleetCost{}, err
		}
		most = max(most, open)
	}
	slices.SortFunc(costs, func(a, b fleetCost) int { return int(a.cpu - b.cpu) })
	median := costs[len(costs)/2]
	median.connections = most
	return median, nil
}

// inTurn calls fn for each player of a server, evenly over d.
func inTurn(ctx context.Context, server, players int, d time.Duration, fn func(context.Context, int) error) error {
	start := time.Now()
	for k := range players {
		if err := sleep(ctx, d*time.Duration(k+1)/time.Duration(players)-time.Since(start)); err != nil {
			return err
		}
		if err := fn(ctx, server*players+k); err != nil {
			return err
		}
	}
	return nil
}

func (f fleet) custody(ctx context.Context, s *site) (shift, error) {
	realms, players, period := make([]*realm[character], s.scaled(f.servers)), s.scaled(fleetPlayers), 5*s.duration
	book := newLedger(usual, len(realms)*players)
	for i := range realms {
		r, err := openRealm(ctx, s, s.database(), custody.Options{Autosave: period}, book)
		if err == nil {
			err = r.create(ctx, i*players, (i+1)*players)
		}
		if err == nil {
			err = r.claim(ctx, i*players, (i+1)*players)
		}
		if err != nil {
			return shift{}, err
		}
		realms[i] = r
	}
	return shift{
		// Each player changes more often than it is saved, so that no autosave finds it unchanged.
		play: func(ctx context.Context, i int) error { return inTurn(ctx, i, players, period*3/4, realms[i].update) },
		saves: func() (n float64) {
			for _, r := range realms {
				batches := r.store.Stats().Batches
				n += float64(batches.Count) * batches.Mean
			}
			return n
		},
		verify: func(ctx context.Context) error {
			for _, r := range realms {
				if err := r.autosaved(ctx); err != nil {
					return err
				}
			}
			return realms[0].verify(ctx)
		},
	}, nil
}

// versioned gives each server one connection, on which it saves its players one after another.
func (f fleet) versioned(ctx context.Context, s *site) (shift, error) {
	conns, players := make([]*pgx.Conn, s.scaled(f.servers)), s.scaled(fleetPlayers)
	p, err := openPlain(ctx, s, usual, len(conns)*players, []int{4})
	if err != nil {
		return shift{}, err
	}
	for i := range conns {
		if conns[i], err = pgx.Connect(ctx, p.url); err != nil {
			return shift{}, err
		}
		s.onClose(func() error { return conns[i].Close(context.Background()) })
	}
	started := make([]bool, len(conns))
	return shift{
		play: func(ctx context.Context, server int) error {
			period := 5 * s.duration
			if !started[server] { // servers that saved in step would share their flushes
				started[server] = true
				return sleep(ctx, period*time.Duration(server)/time.Duration(len(conns)*players))
			}
			return inTurn(ctx, server, players, period, func(ctx context.Context, i int) error {
				return p.saveVersioned(ctx, conns[server], i)
			})
		},
		saves: func() (n float64) {
			for i := range p.added {
				n += float64(p.added[i].Load())
			}
			return n
		},
		verify: p.trial(0, nil).verify,
	}, nil
}
