// Package torture plays an economy with real processes on a real database, injects faults, and checks that nothing
// was duplicated, lost or reordered. docs/torture.md gives the method.
//
// Workers are copies of the running program, so its main or TestMain must call [WorkerMain] first.
package torture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"time"

	"github.com/custody/custody"
)

// Engine says what kind of database a run uses.
type Engine string

// The engines.
const (
	SQLite    Engine = "sqlite"
	Postgres  Engine = "postgres"
	PgBouncer Engine = "pgbouncer" // PostgreSQL behind a pooler in transaction mode
	Standby   Engine = "standby"   // PostgreSQL with a synchronous standby, to which it fails over
)

// Config describes a run. It lasts until Operations, Commits, Injected and Duration have all been reached, every kind of
// operation has succeeded, and every kind of fault has struck.
type Config struct {
	// Engine is the database that Run starts and removes. With URL it must be Postgres or empty.
	Engine Engine
	// URL, if set, is a PostgreSQL database on loopback that the caller started, without TLS and never tortured before.
	// Run neither crashes it nor ends its backends: pass Faults for that.
	URL string
	// Sharded says that no snapshot spans the database, so it is audited only between rounds.
	Sharded bool
	// Faults are injected one at a time, alongside those that strike single workers.
	Faults []Fault
	// Serve, if set, is the path of the custody command. Every other worker then plays through two instances of
	// custody serve, which are killed too, on the same records as the rest.
	Serve string
	// Languages, with Serve, each play one of the Workers through their client. The others then use the library.
	Languages []Language

	Operations, Commits, Injected int64
	Duration                      time.Duration

	Seed    uint64        // decides the faults and each client's choices; default random
	Workers int           // game processes; default 4
	Crowd   int           // further clients of each worker that uses the library, with two players each; default none
	Updates int           // percent of the calls of a client with a session that are updates, below 100; default 70
	Lease   time.Duration // default 1 s
	Gap     time.Duration // mean pause between two faults on one worker; default 600 ms
	Round   time.Duration // longest time between two checks of the history; default 20 s
	// Slack is for a busy machine. It is added to the two leases within which every record must be claimed,
	// and to the time in which a round must have a save and a fault.
	Slack time.Duration
	Log   io.Writer // receives the seed and a line for each round; default none
}

// Fault is a way to hurt the database.
type Fault struct {
	Name string
	// Inject does the harm, undoes it, and returns once the database is whole again. An error ends the run.
	Inject func(ctx context.Context, r *rand.Rand) error
}

// ErrViolation is in the error of a run that saw Custody break a promise, as opposed to one that could not be made.
var ErrViolation = errors.New("violation")

func violation(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrViolation, fmt.Sprintf(format, args...))
}

// patience bounds every wait for something that must happen.
const patience = time.Minute

// run is the state of one call to Run.
type run struct {
	Config
	*site
	auditor *local // the harness's own store, which no proxy or signal touches
	tally   *tally
	started time.Time
	spawned counter
	token   string // for custody serve
}

// Run tortures a database. The report is valid even with an error. A run that could not make progress, or could not
// inject its faults, is an error too. After a violation, the error names a file that holds the round's history.
func Run(ctx context.Context, c Config) (Report, error) {
	c.Seed, c.Workers = cmp.Or(c.Seed, rand.Uint64()), cmp.Or(c.Workers, 4)
	c.Lease, c.Gap, c.Round = cmp.Or(c.Lease, time.Second), cmp.Or(c.Gap, 600*time.Millisecond), cmp.Or(c.Round, 20*time.Second)
	c.Log, c.Updates = cmp.Or(c.Log, io.Discard), cmp.Or(c.Updates, 70)
	if c.URL != "" {
		c.Engine = cmp.Or(c.Engine, Postgres)
	}
	r := &run{Config: c, tally: newTally(c), started: time.Now()}
	fmt.Fprintf(c.Log, "%s: seed %d\n", c.Engine, c.Seed)
	err := r.play(ctx)
	if err != nil {
		err = fmt.Errorf("%s, seed %d: %w", c.Engine, c.Seed, err)
	}
	return r.tally.report(time.Since(r.started)), err
}

func (r *run) play(ctx context.Context) (err error) {
	switch {
	case errUnsupported != nil:
		return errUnsupported
	case os.Getenv(workerVariable) != "":
		return errors.New("the program must call torture.WorkerMain first")
	case r.Workers < 2 || r.Updates < 0 || r.Updates > 99 || min(r.Gap, r.Round, r.Slack) < 0 || r.Crowd < 0:
		return errors.New("a run needs two workers or more, 1 to 99 percent of updates, and nothing negative")
	case len(r.Languages) > 0 && (r.Serve == "" || r.Workers <= len(r.Languages)):
		return errors.New("a run with languages needs Serve, and more workers than languages")
	}
	if r.site, err = openSite(ctx, r.Config); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.close()) }()
	if r.auditor, err = openLocal(ctx, r.address, custody.Options{Server: "auditor", Lease: r.Lease}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.auditor.close()) }()
	if err := r.auditor.found(ctx, r.crowd()); err != nil {
		return fmt.Errorf("creating the economy: %w", err)
	}
	r.started = time.Now()
	var overtime time.Time
	for number := 1; !r.finished(); number++ {
		if r.reached() && overtime.IsZero() {
			overtime = time.Now()
		} else if r.reached() && time.Since(overtime) > patience+3*r.Slack {
			return fmt.Errorf("these never succeeded or struck: %v", r.missing())
		}
		if err := r.round(ctx, number, (*round).play); err != nil {
			return fmt.Errorf("round %d: %w", number, err)
		}
		if err := r.round(ctx, number, (*round).rollBack); err != nil {
			return fmt.Errorf("the rollbacks after round %d: %w", number, err)
		}
	}
	return nil
}

func (r *run) reached() bool {
	t := r.tally.totals()
	return t.operations >= r.Operations && t.commits >= r.Commits && t.faults >= r.Injected && time.Since(r.started) >= r.Duration
}

func (r *run) finished() bool { return r.reached() && len(r.missing()) == 0 }

// missing names the operations that have never succeeded, and the faults that have never struck.
func (r *run) missing() []string {
	operations := []string{opClaim, opTryClaim, opRelease, opUpdate, opTake, opPut}
	var inLibrary []string
	for _, p := range plays {
		if p.sql || p.guarded || p.rare && len(r.Languages) > 1 {
			inLibrary = append(inLibrary, p.name)
		} else {
			operations = append(operations, p.name)
		}
	}
	for _, name := range operations {
		for _, language := range r.Languages {
			operations = append(operations, language.Name+" "+name)
		}
		if r.Serve != "" && len(r.Languages) == 0 {
			operations = append(operations, remotePrefix+name)
		}
	}
	operations = append(operations, inLibrary...)
	if !r.Sharded {
		operations = append(operations, opAudit)
	}
	return r.tally.missing(operations)
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// upTo returns a random time from 0 to d.
func upTo(r *rand.Rand, d time.Duration) time.Duration { return time.Duration(r.Int64N(int64(d) + 1)) }
