package conformance

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/testing/faulty"
)

// faults holds the faults that a test has set for one store, and counts that store's calls.
type faults struct {
	down              atomic.Bool // cuts the store off: every call fails, except statements in a transaction that has begun
	failBeats         atomic.Bool // fails heartbeats only
	dropNotifications atomic.Bool // drops notifications, so that the store has to poll
	hideSignals       atomic.Bool // hides signals: the store hears of no claimant, takeover or letter
	failResolves      atomic.Bool // fails every attempt to learn the outcome of a commit

	poison atomic.Pointer[record.Key] // fails every batch that names this key, as the database would for a bad row

	commits atomic.Int64 // calls of Apply and Commit
	parts   atomic.Int64 // sent in them
	scanned atomic.Int64 // records that scans have returned
	loads   atomic.Int64 // records asked for
	begins  atomic.Int64
	beats   atomic.Int64 // that were stored
	missed  atomic.Int64 // beats that were not
	polls   atomic.Int64 // answered requests for signals
	holder  atomic.Int64 // the store's ID as a holder

	mu    sync.Mutex
	armed []*trap
	all   []*trap
}

// mishap is what a trap does to the call that it catches.
type mishap uint8

const (
	holdCommit  mishap = iota // the commit is sent on release
	holdReply                 // the commit is sent, and its reply delivered on release
	loseReply                 // the commit is sent, and its outcome reported as unknown
	loseCommit                // the commit is not sent, and its outcome reported as unknown
	refuse                    // the commit is not sent, and reported as a transient fault
	delayCommit               // as loseCommit, but it reaches the database on release; for commits without SQL only
	holdLoad                  // a load is answered by the database, and the answer delivered on release
)

// trap strikes once.
type trap struct {
	mishap  mishap
	key     record.Key
	caught  chan struct{} // closed when it has struck, and a commit that is sent at once has been answered
	landed  chan error    // receives the database's answer to a delayed commit
	open    chan struct{}
	release func()
}

// trap arms a mishap for the next commit or load that names key, such as "player/alice", or for any if key is empty.
func (f *faults) trap(m mishap, key record.Key) *trap {
	t := &trap{mishap: m, key: key, caught: make(chan struct{}), landed: make(chan error, 1), open: make(chan struct{})}
	t.release = sync.OnceFunc(func() { close(t.open) })
	f.mu.Lock()
	defer f.mu.Unlock()
	f.armed, f.all = append(f.armed, t), append(f.all, t)
	return t
}

// traps returns every trap that was ever armed.
func (f *faults) traps() []*trap {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.all)
}

// heal ends every fault.
func (f *faults) heal() {
	for _, broken := range []*atomic.Bool{&f.down, &f.failBeats, &f.dropNotifications, &f.hideSignals, &f.failResolves} {
		broken.Store(false)
	}
	f.poison.Store(nil)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, t := range f.all {
		t.release()
	}
	f.armed = nil
}

// spring disarms and returns the oldest trap for a call, if there is one.
func (f *faults) spring(c *faulty.Call) *trap {
	load := c.Method == faulty.Load
	if !load && c.Method != faulty.Apply && c.Method != faulty.Commit {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, t := range f.armed {
		if (t.mishap == holdLoad) == load && (t.key == "" || slices.Contains(c.Keys(), t.key)) {
			f.armed = slices.Delete(f.armed, i, i+1)
			return t
		}
	}
	return nil
}

func (t *trap) hold() {
	close(t.caught)
	<-t.open
}

// database returns db with these faults.
func (f *faults) database(db engine.Database) engine.Database {
	return faulty.Database{Database: db, Intercept: f.intercept}
}

func (f *faults) intercept(ctx context.Context, c *faulty.Call) error {
	fails := f.down.Load()
	switch c.Method {
	case faulty.Apply, faulty.Commit:
		return f.commit(ctx, c)
	case faulty.Beat:
		return f.beat(ctx, c)
	case faulty.Load:
		f.loads.Add(int64(len(c.Queries)))
	case faulty.Begin:
		f.begins.Add(1)
	case faulty.Resolve:
		fails = fails || f.failResolves.Load()
	case faulty.Listen:
		wake := c.Wake
		c.Wake = func(topic int64) {
			if !f.dropNotifications.Load() && !f.down.Load() {
				wake(topic)
			}
		}
		return c.Send(ctx)
	case faulty.Sweep, faulty.Census, faulty.Close:
		return c.Send(ctx)
	}
	if fails {
		return faulty.CutOff()
	}
	if t := f.spring(c); t != nil {
		defer t.hold()
	}
	if err := c.Send(ctx); err != nil {
		return err
	}
	f.scanned.Add(int64(len(c.Page.Records)))
	if c.Method == faulty.Signals {
		f.polls.Add(1)
	}
	if f.hideSignals.Load() {
		c.Signals = nil
	}
	return nil
}

func (f *faults) beat(ctx context.Context, c *faulty.Call) error {
	if f.down.Load() || f.failBeats.Load() {
		f.missed.Add(1)
		return faulty.CutOff()
	}
	f.holder.Store(c.Beat.Holder)
	err := c.Send(ctx)
	if err == nil {
		f.beats.Add(1)
	}
	return err
}

func (f *faults) commit(ctx context.Context, c *faulty.Call) error {
	f.commits.Add(1)
	if f.down.Load() {
		return faulty.CutOff()
	}
	for _, g := range c.Batch.Groups {
		for _, op := range g.Ops {
			f.parts.Add(int64(len(op.Parts)))
		}
	}
	if bad := f.poison.Load(); bad != nil && slices.Contains(c.Keys(), *bad) {
		return fault.New(fault.Database, "a row was refused")
	}
	t := f.spring(c)
	if t == nil {
		return c.Send(ctx)
	}
	switch t.mishap {
	case holdCommit:
		t.hold()
		return c.Send(context.WithoutCancel(ctx))
	case holdReply:
		defer t.hold()
		return c.Send(ctx)
	case loseReply:
		_ = c.Send(ctx)
	case delayCommit:
		c.Batch.Groups = slices.Clone(c.Batch.Groups)
		go func() {
			<-t.open
			t.landed <- c.Send(context.WithoutCancel(ctx))
		}()
	}
	close(t.caught)
	if t.mishap == refuse {
		return faulty.CutOff()
	}
	return faulty.ReplyLost()
}
