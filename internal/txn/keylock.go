package txn

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

const (
	// lockPatience is how long the game's code may keep a key's lock before it passes to the next in line.
	// Those in line wait twice as long for one holder, and then go on without the lock and risk a conflict.
	lockPatience = time.Second
	// contentionTime is how long a busy record is locked in the database before it is read, after another server got
	// to it first.
	contentionTime = time.Second
	maxContended   = 1024
)

var errGoOn = errors.New("the key's lock was not free in time")

// keyLocks queue this process's transactions on a free record, so that they do not conflict with each other.
// Correctness never depends on them.
type keyLocks struct {
	mu        sync.Mutex
	byKey     map[record.Key]*keyLock
	contended map[record.Key]time.Time // when a shared commit last lost the record to another server
}

// keyLock exists while anyone has it, waits for it or is committing a shared commit on it.
type keyLock struct {
	held   chan struct{}
	users  int // who has it and who waits
	shared *sharedCommit
	due    time.Time // when those in line stop waiting for the present holder
}

func (l *keyLock) renew() { l.due = time.Now().Add(2 * lockPatience) }

// keyLatch is the Latch of one key's lock.
type keyLatch struct {
	runner *Runner
	key    record.Key
}

func (g keyLatch) Key() record.Key { return g.key }

// with calls fn with the lock's state to itself.
func (g keyLatch) with(fn func(*keyLock)) {
	locks := &g.runner.locks
	locks.mu.Lock()
	defer locks.mu.Unlock()
	l := locks.byKey[g.key]
	if l == nil {
		l = &keyLock{held: make(chan struct{}, 1)}
		locks.byKey[g.key] = l
	}
	if fn(l); l.users > 0 {
		return
	}
	if l.shared != nil {
		l.shared.seal() // nobody is left to join it
	} else {
		delete(locks.byKey, g.key)
	}
}

func (g keyLatch) Acquire(ctx context.Context, wait bool) error {
	var held chan struct{}
	g.with(func(l *keyLock) {
		if held, l.users = l.held, l.users+1; l.users == 1 {
			l.renew()
		}
	})
	select {
	case held <- struct{}{}:
		return nil
	default:
	}
	var err error = errRestart
	if wait {
		overdue, stop := g.overdue()
		defer stop()
		select {
		case held <- struct{}{}:
			return nil
		case <-ctx.Done():
			err = fault.Context(ctx)
		case <-overdue:
			err = errGoOn
		}
	}
	g.with(func(l *keyLock) { l.users-- })
	return err
}

// overdue returns a channel that is closed when the line has stopped moving, or after MaxWait. If a moving line were
// given up, its members would all conflict with each other.
func (g keyLatch) overdue() (overdue <-chan struct{}, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	limit := time.Now().Add(g.runner.core.MaxWait)
	var check func()
	check = func() {
		var left time.Duration
		g.with(func(l *keyLock) { left = min(time.Until(l.due), time.Until(limit), lockPatience) })
		if left <= 0 || ctx.Err() != nil {
			cancel()
			return
		}
		time.AfterFunc(left, check)
	}
	first := time.AfterFunc(lockPatience, check)
	return ctx.Done(), func() { first.Stop(); cancel() }
}

// insist makes those in line wait for the present holder for as long as they may.
func (g keyLatch) insist() {
	g.with(func(l *keyLock) { l.due = time.Now().Add(g.runner.core.MaxWait) })
}

func (g keyLatch) Unlock() {
	g.with(func(l *keyLock) {
		l.renew()
		l.users--
		<-l.held
	})
}

func (g keyLatch) shared() (c *sharedCommit) {
	g.with(func(l *keyLock) { c = l.shared })
	return c
}

func (g keyLatch) noteContention() {
	locks := &g.runner.locks
	locks.mu.Lock()
	defer locks.mu.Unlock()
	if locks.contended == nil || len(locks.contended) >= maxContended {
		locks.contended = map[record.Key]time.Time{}
	}
	locks.contended[g.key] = time.Now()
}

// contended reports whether another server is lately known to want the record too.
func (g keyLatch) contended() bool {
	locks := &g.runner.locks
	locks.mu.Lock()
	defer locks.mu.Unlock()
	at, ok := locks.contended[g.key]
	return ok && time.Since(at) < contentionTime
}
