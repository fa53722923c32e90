package txn

import (
	"context"
	"sync"

	"github.com/custody/custody/internal/fault"
)

// scope is the context that a transaction's function runs under: the outermost one, or a savepoint.
type scope struct {
	context.Context
	tx    *Tx
	ended bool // guarded by tx.use
}

type scopeKey struct{}

func (s *scope) Value(key any) any {
	if key == (scopeKey{}) {
		return s
	}
	return s.Context.Value(key)
}

// use admits one call at a time to a transaction, through its innermost scope.
type use struct {
	mu        sync.Mutex
	idle      sync.Cond
	busy      bool
	innermost *scope
}

func scopeOf(ctx context.Context) *scope {
	s, _ := ctx.Value(scopeKey{}).(*scope)
	return s
}

func errFinished() error {
	return fault.New(fault.TxScope, "the context belongs to a Tx that has finished")
}

// Outside returns an error if ctx belongs to a transaction that can write, or to a finished one.
func Outside(ctx context.Context) error {
	s := scopeOf(ctx)
	if s == nil {
		return nil
	}
	s.tx.use.mu.Lock()
	defer s.tx.use.mu.Unlock()
	switch {
	case s.ended:
		return errFinished()
	case s.tx.kind == reading:
		return nil
	}
	return fault.New(fault.TxScope, "it cannot be called inside a Tx")
}

// Within reports whether a call under ctx must join a transaction, or be refused, and cannot run as its own.
func Within(ctx context.Context) bool { return Outside(ctx) != nil }

// Join calls fn with the transaction in ctx, which must be one that can write records.
func (r *Runner) Join(ctx context.Context, fn func(*Tx) error) error {
	t, err := r.enter(ctx, writing)
	if err != nil {
		return err
	}
	defer t.leave()
	return fn(t)
}

// enter starts a call on the transaction in ctx. need is the kind of transaction that the call would be on its own.
func (r *Runner) enter(ctx context.Context, need kind) (*Tx, error) {
	s := scopeOf(ctx)
	if s == nil {
		return nil, fault.New(fault.TxScope, "it works only inside a Tx, with the context that the Tx passed to its function")
	}
	t := s.tx
	t.use.mu.Lock()
	defer t.use.mu.Unlock()
	switch {
	case s.ended:
		return nil, errFinished()
	case t.runner != r:
		return nil, fault.New(fault.TxScope, "the context belongs to a Tx of another store")
	case t.kind == single || need == single:
		return nil, fault.New(fault.TxScope, "an autocommitted statement cannot share a transaction")
	case t.kind == reading && need != reading:
		return nil, fault.New(fault.TxScope, "it cannot be called inside a Read; use a Tx")
	case t.use.busy || t.use.innermost != s:
		return nil, fault.New(fault.TxScope, "the Tx is in use by another call; use it from one goroutine, with the innermost context")
	case t.failed != nil:
		return nil, t.failed
	}
	if err := t.watchdog.stalled(); err != nil {
		return nil, err
	}
	t.use.busy = true
	return t, nil
}

func (t *Tx) leave() {
	t.use.mu.Lock()
	defer t.use.mu.Unlock()
	t.use.busy = false
	t.use.idle.Broadcast()
}

// call runs fn in a new scope. The transaction is entered before and after, even if fn panics, and free meanwhile.
func (t *Tx) call(ctx context.Context, fn func(context.Context) error) error {
	u, s := &t.use, &scope{Context: ctx, tx: t}
	u.mu.Lock()
	outer := u.innermost
	u.innermost, u.busy = s, false
	u.idle.Broadcast()
	u.mu.Unlock()
	defer func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		s.ended = true
		for u.busy || u.innermost != s { // a goroutine that fn left behind is still in a call
			u.idle.Wait()
		}
		u.innermost, u.busy = outer, true
	}()
	return fn(s)
}
