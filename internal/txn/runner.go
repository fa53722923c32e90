// Package txn runs transactions: read and write sets, savepoints, the order of locks, and reruns.
package txn

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/retry"
	"github.com/custody/custody/internal/write"
)

const (
	maxDepth    = 100
	maxRestarts = 2 * record.MaxTxRecords
)

// errRestart unwinds a function that must start over to take its locks in a safe order.
var errRestart = &fault.Error{Code: fault.Busy, Retryable: true, Detail: "the Tx must start over; return this error from its function"}

// Runner runs the transactions of one store.
type Runner struct {
	core  *core.Core
	locks keyLocks
	life  context.Context // of every database transaction
	end   context.CancelFunc
	open  atomic.Int32 // database transactions

	mu      sync.Mutex
	running int
	drained chan struct{} // made by Close
}

// NewRunner returns a runner.
func NewRunner(c *core.Core) *Runner {
	r := &Runner{core: c, locks: keyLocks{byKey: map[record.Key]*keyLock{}}}
	r.life, r.end = context.WithCancel(c.Background.Context())
	return r
}

// Interrupt rolls back every database transaction that has not begun to commit, and allows no more. It is for Close,
// and reports whether it has ended any.
func (r *Runner) Interrupt() bool {
	defer r.end()
	return r.life.Err() == nil && r.open.Load() > 0
}

// Options are those of an outermost transaction.
type Options struct {
	Name          string // of the operation
	Server        string // who asked for it, if that is not this process
	ReadCommitted bool   // for the game's SQL
	Own           bool   // the function is Custody's: it reads one record and has no side effects
	Accepted      bool   // as in write.Request
}

// kind is what a transaction may do.
type kind uint8

const (
	writing kind = iota
	reading      // only the game's SQL, read-only
	single       // one autocommitted statement
)

// plan is what earlier attempts of a transaction have learned for the next.
type plan struct {
	Options
	kind       kind
	first      []Latch      // to take before the function runs
	lockKeys   []record.Key // heads to lock before the function runs
	usesSQL    bool
	beginFirst bool // the function is handed a Querier
	alone      bool // a shared commit that it joined failed, and not for a conflict
	late       bool // it missed the last shared commit that it tried for, so it locks for itself
	overtaken  bool // others got ahead of it, so it keeps its key locks however slow it is
	saveFirst  bool // a save went aside, so it saves its sessions before the function runs
	rehearse   bool
}

// Close refuses new transactions, and waits for the others until ctx ends.
func (r *Runner) Close(ctx context.Context) {
	r.mu.Lock()
	r.drained = make(chan struct{})
	if r.running == 0 {
		close(r.drained)
	}
	r.mu.Unlock()
	select {
	case <-r.drained:
	case <-ctx.Done():
	}
}

func (r *Runner) admit() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.drained == nil {
		r.running++
	}
	return r.drained == nil
}

func (r *Runner) dismiss() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running--; r.running == 0 && r.drained != nil {
		close(r.drained)
	}
}

// Run runs fn as a transaction, or as a savepoint of the one in ctx.
func (r *Runner) Run(ctx context.Context, o Options, fn func(context.Context) error) error {
	if scopeOf(ctx) != nil {
		return r.nest(ctx, writing, false, func(ctx context.Context, _ *Tx) error { return fn(ctx) })
	}
	return r.outermost(ctx, &plan{Options: o}, func(ctx context.Context, _ *Tx) error { return fn(ctx) })
}

// Do calls fn with the transaction in ctx, or with one of its own that has this name. fn must stage nothing if it fails.
func (r *Runner) Do(ctx context.Context, name string, fn func(*Tx) error) error {
	return r.DoFor(ctx, name, "", fn)
}

// DoFor is Do on behalf of another server.
func (r *Runner) DoFor(ctx context.Context, name, server string, fn func(*Tx) error) error {
	if scopeOf(ctx) != nil {
		return r.Join(ctx, fn)
	}
	return r.outermost(ctx, &plan{Options: Options{Name: name, Server: server, Own: true}}, func(_ context.Context, t *Tx) error { return fn(t) })
}

// outermost runs attempts until one has a result.
func (r *Runner) outermost(ctx context.Context, p *plan, fn func(context.Context, *Tx) error) error {
	if !r.admit() {
		return fault.Closed()
	}
	defer r.dismiss()
	p.rehearse = r.core.Hooks.Rehearse && !p.Own && p.kind == writing
	var tries retry.Tries
	for conflicts, restarts := 0, 0; ; {
		if ctx.Err() != nil {
			return fault.Context(ctx)
		}
		t, savedFirst := r.newTx(ctx, p), p.saveFirst
		err := t.attempt(ctx, fn)
		switch {
		case err == nil:
			for _, fn := range t.afterCommit {
				fn(ctx)
			}
			return nil
		case err == errRestart: //nolint:errorlint // attempt returns it bare
			if restarts++; restarts > maxRestarts {
				return fault.New(fault.Busy, "the function wanted other busy records on each of %d runs", restarts)
			}
		case errors.Is(err, write.ErrStale):
			if conflicts++; conflicts > lease.MaxConflicts {
				return fault.New(fault.Conflict, "what the function read had changed on each of %d runs", conflicts)
			}
			r.core.Retry.Retried(ctx)
		case fault.Transient(err) && p.saveFirst && !savedFirst:
			// Under the game's SQL, a save aside shows as a serialization failure, which must cost the game no retry.
		case fault.Transient(err):
			if t.db != nil && len(t.records) > 0 {
				conflicts++ // under the game's SQL, a changed head shows as a serialization failure
			}
			if err := tries.Wait(ctx, &r.core.Retry, err); err != nil {
				return err
			}
		default:
			if e, ok := errors.AsType[*fault.Error](err); ok && e.Code == fault.Unbalanced {
				r.core.CountRefusal(p.Name, p.Server, e.Detail)
			}
			return err
		}
		if conflicts >= lease.OptimisticTries {
			p.lockFirst(t)
		}
	}
}

// takeFirst makes the next attempt take these latches before it runs the function.
func (p *plan) takeFirst(latches ...Latch) {
	for _, g := range latches {
		if !slices.Contains(p.first, g) {
			p.first = append(p.first, g)
		}
	}
	slices.SortStableFunc(p.first, func(a, b Latch) int { return cmp.Compare(a.Key(), b.Key()) })
}

// lockFirst makes the next attempt lock what this one read, so that nobody can overtake it again.
func (p *plan) lockFirst(t *Tx) {
	p.overtaken = true
	p.takeFirst(t.latches...)
	if c := cmp.Or(t.leading, t.following); c != nil {
		p.takeFirst(c.latch) // it has been passed on
	}
	for key, r := range t.records {
		if !r.fresh {
			p.lockKeys = append(p.lockKeys, key)
		}
	}
	slices.Sort(p.lockKeys)
	p.lockKeys = slices.Compact(p.lockKeys)
}
