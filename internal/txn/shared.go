package txn

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

const (
	joinTime      = 2 * time.Millisecond // the longest that a shared commit waits for the transactions queued behind it
	maxSharedSize = 1 << 20              // bytes that its followers write to other records
)

// sharedCommit chains the transactions that queue for one hot record into one commit.
//
// The leader, ready to commit, passes the record's lock on together with the record as it would leave it. Each follower
// runs on that image, adds its own change and passes the lock on in turn. The leader commits them all, or none.
// An image has a fresh random token, so nothing based on one can commit unless the image itself did.
type sharedCommit struct {
	latch   keyLatch
	sealed  chan struct{} // closed when nobody may join
	done    chan struct{} // closed when err is the outcome
	doubted chan struct{} // closed if the outcome cannot be had at once
	doubt   func()
	err     error

	mu      sync.Mutex
	closed  bool
	image   State
	changes []write.Change      // in the order in which they ran
	keys    map[record.Key]bool // of every record but the hot one
	size    int
}

func (c *sharedCommit) seal() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.closed = true
		close(c.sealed)
	}
}

// peek returns the record as the shared commit would leave it, and whether there is still time to join.
func (c *sharedCommit) peek() (record.Record, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return record.Record{Key: c.latch.key, Head: c.image.Head, Parts: c.image.Parts}, !c.closed
}

// join adds a transaction's change, whose view of the hot record is r.
func (c *sharedCommit) join(change write.Change, r *Record) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	size := c.size
	for i := range change.Steps {
		if s := &change.Steps[i]; s.Key != r.Key {
			if size += record.Size(s.Parts); c.keys[s.Key] {
				return false // only the hot record is passed on
			}
		}
	}
	if c.closed || size > maxSharedSize || len(c.keys)+len(change.Steps) > record.MaxTxRecords {
		return false
	}
	for i := range change.Steps {
		c.keys[change.Steps[i].Key] = true
	}
	delete(c.keys, r.Key)
	c.image, c.size, c.changes = r.State, size, append(c.changes, change)
	return true
}

// finish gives the shared commit its outcome.
func (c *sharedCommit) finish(err error) {
	if errors.Is(err, write.ErrStale) || fault.CodeOf(err) == fault.Busy {
		c.latch.noteContention()
	}
	c.latch.with(func(l *keyLock) { l.shared = nil })
	c.err = err
	close(c.done)
}

// await closes the shared commit to others and waits for its outcome.
func (c *sharedCommit) await(ctx context.Context) error {
	c.seal()
	select {
	case <-c.done:
		return nil
	case <-ctx.Done():
		return fault.Context(ctx)
	case <-time.After(c.latch.runner.core.MaxWait):
		return fault.New(fault.Unavailable, "an earlier commit of the record has had no answer")
	}
}

// mayShare reports whether the transaction can be in a shared commit on r: it leaves r in existence, runs no SQL,
// and has the lock of every other record that it read, so that no member has changed one ahead of it.
func (t *Tx) mayShare(r *Record) bool {
	if r == nil || !r.Exists() || r.stored.Holder != 0 || t.usesSQL || t.alone {
		return false
	}
	if slices.ContainsFunc(t.members, func(m member) bool { return m.latch.Key() == r.Key }) {
		return false // the session's condition on the record would be lost in the image
	}
	for key, other := range t.records {
		if !other.fresh && !slices.Contains(t.latches, Latch(keyLatch{t.runner, key})) {
			return false
		}
	}
	return true
}

// pass hands the hot record's lock to the next in line.
func (t *Tx) pass(g keyLatch) {
	t.latches = slices.DeleteFunc(t.latches, func(other Latch) bool { return other == Latch(g) })
	g.Unlock()
}

// lead starts a shared commit if others are queued for a record that it writes, and returns the changes to commit.
func (t *Tx) lead() []write.Change {
	for _, latch := range t.latches {
		hot, isKey := latch.(keyLatch)
		if !isKey {
			continue
		}
		queued := false
		hot.with(func(l *keyLock) { queued = l.users > 1 && l.shared == nil })
		r := t.records[hot.key]
		if !queued || !t.mayShare(r) {
			continue
		}
		c := &sharedCommit{latch: hot, keys: map[record.Key]bool{}, sealed: make(chan struct{}), done: make(chan struct{}), doubted: make(chan struct{})}
		c.doubt = sync.OnceFunc(func() { close(c.doubted) })
		if !c.join(t.change, r) {
			break
		}
		hot.with(func(l *keyLock) { l.shared = c })
		t.leading = c
		t.pass(hot)
		select {
		case <-c.sealed:
		case <-time.After(joinTime):
			c.seal()
		}
		return c.changes
	}
	return []write.Change{t.change}
}

// mayFollow reports whether a shared commit is open on a record whose lock the transaction has. Its leader has locked the
// record in the database, or will on its next try.
func (t *Tx) mayFollow() bool {
	return !t.usesSQL && !t.alone && !t.late && len(t.lockKeys) == 1 && slices.ContainsFunc(t.latches, func(g Latch) bool {
		if hot, isKey := g.(keyLatch); isKey && hot.key == t.lockKeys[0] {
			if c := hot.shared(); c != nil {
				_, open := c.peek()
				return open
			}
		}
		return false
	})
}

// follow commits with the shared commit whose image the transaction read, if it can. Otherwise it sees that image committed.
func (t *Tx) follow(ctx context.Context) (joined bool, err error) {
	c := t.following
	if c == nil {
		return false, nil
	}
	r := t.records[c.latch.key]
	if t.late = ctx.Err() != nil || !t.mayShare(r) || !c.join(t.change, r); t.late {
		return false, t.awaitImage(ctx)
	}
	t.pass(c.latch)
	return true, t.awaitShared(ctx, c)
}

// awaitShared returns the result of a transaction that has joined.
func (t *Tx) awaitShared(ctx context.Context, c *sharedCommit) error {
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
		go func() { // every shared commit has an outcome by the time the store has closed
			<-c.done
			w.Settle(c.err)
		}()
		return fault.Wrap(fault.OutcomeUnknown, ctx.Err(), "the commit was sent and may have happened")
	}
}

// rerunAfter returns nil if the shared commit committed, and otherwise the error that runs the transaction again.
// Whatever else went wrong may be another member's fault, so the transaction tries by itself.
func (t *Tx) rerunAfter(c *sharedCommit) error {
	switch {
	case c.err == nil:
		return nil
	case errors.Is(c.err, write.ErrStale):
		return c.err
	}
	if t.alone = true; fault.Transient(c.err) {
		return c.err
	}
	return errRestart
}

// awaitImage waits until the image that the transaction read is committed, and runs the transaction again if it is not.
func (t *Tx) awaitImage(ctx context.Context) error {
	c := t.following
	if c == nil {
		return nil
	}
	if err := c.await(ctx); err != nil {
		return err
	}
	if t.following = nil; c.err == nil {
		t.rebase(c)
	}
	return t.rerunAfter(c)
}

// rebase replaces the head of the image with the one that was stored, which has the commit's time and restore point.
func (t *Tx) rebase(c *sharedCommit) {
	isHot := func(s write.Step) bool { return s.Key == c.latch.key }
	last := c.changes[len(c.changes)-1].Steps
	stored := last[slices.IndexFunc(last, isHot)].After.Head
	if r := t.records[c.latch.key]; r != nil && r.stored.Same(stored) {
		r.stored.Head = stored
	}
	if i := slices.IndexFunc(t.change.Steps, isHot); i >= 0 && t.change.Steps[i].Before.Same(stored) {
		t.change.Steps[i].Before.Head = stored
	}
}

// leaveShared waits out the shared commits on the transaction's records. It comes before a database transaction, which must
// not wait for a shared commit and could keep one waiting.
func (t *Tx) leaveShared(ctx context.Context) error {
	if t.db != nil {
		return nil
	}
	if err := t.awaitImage(ctx); errors.Is(err, write.ErrStale) {
		return errRestart
	} else if err != nil {
		return err
	}
	for _, g := range t.latches {
		if hot, isKey := g.(keyLatch); isKey {
			if c := hot.shared(); c != nil {
				if err := c.await(ctx); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
