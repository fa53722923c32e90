package txn

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

// Guard is a lock within this process that a transaction keeps until its outcome is known. Guards compare with ==.
type Guard interface {
	Key() engine.Key
	// Acquire waits a bounded time for the guard. Without wait, it returns fault.Busy instead.
	Acquire(ctx context.Context, wait bool) error
	Unlock()
}

// take acquires a guard. It may wait only in key order, and never while it has anything in the database;
// otherwise two transactions could wait for each other. If it may not, the transaction starts over with the guard in its plan.
func (t *Tx) take(ctx context.Context, g Guard) error {
	if slices.Contains(t.guards, g) || slices.Contains(t.unguarded, g) {
		return nil
	}
	wait := t.db == nil && g.Key() > t.highest
	err := g.Acquire(ctx, wait)
	switch {
	case err == nil:
		t.guards, t.highest = append(t.guards, g), max(t.highest, g.Key())
	case err == errGoOn: //nolint:errorlint // Acquire returns it bare
		t.unguarded = append(t.unguarded, g)
		return nil
	case !wait && fault.CodeOf(err) == fault.Busy:
		t.takeFirst(append(slices.Clone(t.guards), g)...)
		t.failed = errRestart
		return errRestart
	}
	return err
}

func (t *Tx) unlock() {
	for _, g := range t.guards {
		g.Unlock()
	}
}

// keyLocks queue this process's transactions on a free record, so that they do not conflict with each other.
// Correctness never depends on them.
type keyLocks struct {
	mu    sync.Mutex
	byKey map[engine.Key]*keyLock
}

// lockPatience is how long a transaction queues for a key before it goes on without the lock and risks a conflict.
const lockPatience = time.Second

var errGoOn = errors.New("the key's lock was not free in time")

type keyLock struct {
	held  chan struct{}
	users int
}

// keyGuard is the Guard of one key's lock.
type keyGuard struct {
	runner *Runner
	key    engine.Key
}

func (g keyGuard) Key() engine.Key { return g.key }

// use counts a user in or out, and keeps the lock only while it has users.
func (g keyGuard) use(delta int) *keyLock {
	locks := &g.runner.locks
	locks.mu.Lock()
	defer locks.mu.Unlock()
	l := locks.byKey[g.key]
	if l == nil {
		l = &keyLock{held: make(chan struct{}, 1)}
		locks.byKey[g.key] = l
	}
	if l.users += delta; l.users == 0 {
		delete(locks.byKey, g.key)
	}
	return l
}

func (g keyGuard) Acquire(ctx context.Context, wait bool) error {
	l := g.use(+1)
	select {
	case l.held <- struct{}{}:
		return nil
	default:
	}
	var err error = errRestart
	if wait {
		select {
		case l.held <- struct{}{}:
			return nil
		case <-ctx.Done():
			err = fault.Context(ctx)
		case <-time.After(lockPatience):
			err = errGoOn
		}
	}
	g.use(-1)
	return err
}

func (g keyGuard) Unlock() { <-g.use(-1).held }
