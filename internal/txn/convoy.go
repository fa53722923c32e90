package txn

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/custody/custody/internal/batch"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

const (
	boardingTime  = 2 * time.Millisecond // the longest that a convoy waits for the transactions queued behind it
	maxConvoySize = 1 << 20              // bytes that its riders write to other records
)

// convoy chains the transactions that queue for one hot record into one commit.
//
// The leader, ready to commit, passes the record's lock on together with the record as it would leave it. Each rider runs
// on that image, adds its own changes and passes the lock on in turn. The leader commits them all, or none.
// An image has a fresh random token, so nothing based on one can commit unless the image itself did.
type convoy struct {
	guard   keyGuard
	sealed  chan struct{} // closed when nobody may board
	done    chan struct{} // closed when err is the outcome
	doubted chan struct{} // closed if the outcome cannot be had at once
	doubt   func()
	err     error

	mu     sync.Mutex
	closed bool
	image  State
	others engine.Group        // everything but the hot record
	keys   map[record.Key]bool // of others.Ops
	size   int
}

func (c *convoy) seal() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.closed = true
		close(c.sealed)
	}
}

// peek returns the record as the convoy would leave it, and whether there is still time to board.
func (c *convoy) peek() (record.Record, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return record.Record{Key: c.guard.key, Head: c.image.Head, Parts: c.image.Parts}, !c.closed
}

// board adds a transaction's group, whose view of the hot record is r.
func (c *convoy) board(g engine.Group, r *Record) bool {
	ops := slices.DeleteFunc(slices.Clone(g.Ops), func(op engine.Op) bool { return op.Key == r.Key })
	c.mu.Lock()
	defer c.mu.Unlock()
	size := c.size
	for i := range ops {
		if size += record.Size(ops[i].Parts); c.keys[ops[i].Key] {
			return false // a group names each key once
		}
	}
	if c.closed || size > maxConvoySize || len(c.others.Ops)+len(ops) >= record.MaxTxRecords {
		return false
	}
	for i := range ops {
		c.keys[ops[i].Key] = true
	}
	c.image, c.size = r.State, size
	c.others.Ops, c.others.Alerts = append(c.others.Ops, ops...), append(c.others.Alerts, g.Alerts...)
	return true
}

// finish gives the convoy its outcome.
func (c *convoy) finish(err error) {
	if errors.Is(err, batch.ErrStale) || fault.CodeOf(err) == fault.Busy {
		c.guard.noteContention()
	}
	c.guard.with(func(l *keyLock) { l.convoy = nil })
	c.err = err
	close(c.done)
}

// outwait sends the convoy off and waits for its outcome.
func (c *convoy) outwait(ctx context.Context) error {
	c.seal()
	select {
	case <-c.done:
		return nil
	case <-ctx.Done():
		return fault.Context(ctx)
	case <-time.After(c.guard.runner.core.MaxWait):
		return fault.New(fault.Unavailable, "an earlier commit of the record has had no answer")
	}
}

// mayShare reports whether the transaction can be in a convoy on r: it leaves r in existence, runs no SQL,
// and has the lock of every other record that it read, so that no member has changed one ahead of it.
func (t *Tx) mayShare(r *Record) bool {
	if r == nil || !r.Exists() || r.stored.Holder != 0 || t.usesSQL || t.alone {
		return false
	}
	if slices.ContainsFunc(t.members, func(m member) bool { return m.guard.Key() == r.Key }) {
		return false // the session's condition on the record would be lost in the image
	}
	for key, other := range t.records {
		if !other.fresh && !slices.Contains(t.guards, Guard(keyGuard{t.runner, key})) {
			return false
		}
	}
	return true
}

// pass hands the hot record's lock to the next in line.
func (t *Tx) pass(g keyGuard) {
	t.guards = slices.DeleteFunc(t.guards, func(other Guard) bool { return other == Guard(g) })
	g.Unlock()
}

// lead starts a convoy if others are queued for a record that g writes, and returns the group that commits them all.
func (t *Tx) lead(g engine.Group) engine.Group {
	for _, guard := range t.guards {
		hot, isKey := guard.(keyGuard)
		if !isKey {
			continue
		}
		queued := false
		hot.with(func(l *keyLock) { queued = l.users > 1 && l.convoy == nil })
		r := t.records[hot.key]
		if !queued || !t.mayShare(r) {
			continue
		}
		c := &convoy{guard: hot, keys: map[record.Key]bool{}, sealed: make(chan struct{}), done: make(chan struct{}), doubted: make(chan struct{})}
		c.doubt = sync.OnceFunc(func() { close(c.doubted) })
		if !c.board(g, r) {
			return g
		}
		hot.with(func(l *keyLock) { l.convoy = c })
		t.leading = c
		t.pass(hot)
		select {
		case <-c.sealed:
		case <-time.After(boardingTime):
			c.seal()
		}
		all := Record{Key: r.Key, State: c.image, stored: r.stored}
		g = engine.Group{Ops: append(c.others.Ops, all.op()), Alerts: c.others.Alerts}
		core.SortOps(g.Ops)
		return g
	}
	return g
}

// mayRide reports whether a convoy is boarding on a record whose lock the transaction has. Its leader has locked the
// record in the database, or will on its next try.
func (t *Tx) mayRide() bool {
	return !t.usesSQL && !t.alone && !t.late && len(t.lockKeys) == 1 && slices.ContainsFunc(t.guards, func(g Guard) bool {
		if hot, isKey := g.(keyGuard); isKey && hot.key == t.lockKeys[0] {
			if c := hot.convoy(); c != nil {
				_, open := c.peek()
				return open
			}
		}
		return false
	})
}

// ride commits g with the convoy whose image the transaction read, if it can. Otherwise it sees that image committed.
func (t *Tx) ride(ctx context.Context, g engine.Group) (rode bool, err error) {
	c := t.riding
	if c == nil {
		return false, nil
	}
	r := t.records[c.guard.key]
	if t.late = ctx.Err() != nil || !t.mayShare(r) || !c.board(g, r); t.late {
		return false, t.alight(ctx)
	}
	t.pass(c.guard)
	return true, t.awaitConvoy(ctx, c)
}

// awaitConvoy returns the result of a transaction that has boarded.
func (t *Tx) awaitConvoy(ctx context.Context, c *convoy) error {
	w, doubted := (*watcher)(t), c.doubted
	limit := time.After(t.runner.core.Timeout() + t.runner.core.MaxWait)
	for {
		select {
		case <-c.done:
			if fault.CodeOf(c.err) != fault.OutcomeUnknown {
				return t.rerunAfter(c)
			}
			w.Settle(c.err)
			return c.err
		case <-doubted:
			w.Doubt()
			doubted = nil
			continue
		case <-ctx.Done():
		case <-limit:
		}
		w.Doubt()
		go func() { // every convoy has an outcome by the time the store has closed
			<-c.done
			w.Settle(c.err)
		}()
		return fault.Wrap(fault.OutcomeUnknown, ctx.Err(), "the commit was sent and may have happened")
	}
}

// rerunAfter returns nil if the convoy committed, and otherwise the error that runs the transaction again.
// Whatever else went wrong may be another member's fault, so the transaction tries by itself.
func (t *Tx) rerunAfter(c *convoy) error {
	switch {
	case c.err == nil:
		return nil
	case errors.Is(c.err, batch.ErrStale):
		return c.err
	}
	if t.alone = true; fault.Transient(c.err) {
		return c.err
	}
	return errRestart
}

// alight waits until the image that the transaction read is committed, and runs the transaction again if it is not.
func (t *Tx) alight(ctx context.Context) error {
	c := t.riding
	if c == nil {
		return nil
	}
	if err := c.outwait(ctx); err != nil {
		return err
	}
	t.riding = nil
	return t.rerunAfter(c)
}

// leaveConvoys waits out the convoys on the transaction's records. It comes before a database transaction, which must
// not wait for a convoy and could keep one waiting.
func (t *Tx) leaveConvoys(ctx context.Context) error {
	if t.db != nil {
		return nil
	}
	if err := t.alight(ctx); errors.Is(err, batch.ErrStale) {
		return errRestart
	} else if err != nil {
		return err
	}
	for _, g := range t.guards {
		if hot, isKey := g.(keyGuard); isKey {
			if c := hot.convoy(); c != nil {
				if err := c.outwait(ctx); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
