// Package write is the only committer. Every change, whoever makes it, is ordered, held to the limits and committed here.
package write

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/custody/custody/internal/batch"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/history"
	"github.com/custody/custody/internal/index"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/retry"
)

// Change is one transaction: what it read, what it writes, and why.
type Change struct {
	Steps      []Step // in any order
	Cause      Cause
	Addressees Addressees
}

// Cause says who makes a change, and why.
type Cause struct {
	Name          string         // of the operation
	Actor, Reason string         // set if an operator is behind it
	Server        string         // who asked for it, if that is not this process
	SQL           bool           // the game's SQL may have written in its transaction
	Assets        history.Assets // any make the commit a logged one
	Past          Past
	Rollback      *history.Commit // that the change announces, or is a part of
}

// Watcher follows a commit whose outcome is in doubt.
type Watcher = batch.Watcher

// NewCohort makes n commits that start together share one batch.
func NewCohort(n int) *batch.Cohort { return batch.NewCohort(n) }

// Request is the changes that share one commit: all of them apply, or none.
// A change may build on a record as the one before it leaves it.
type Request struct {
	Changes []Change
	Watcher Watcher // may be nil
	In      *Tx     // the database transaction to commit with, if there is one
	NoWait  bool    // return fault.Busy at once if a record is locked
	// Accepted says that the game was told long ago that the changes were accepted, so no limit of an index may
	// refuse them. Nor may a unique index that is not yet enforced.
	Accepted bool
}

// Holders is what a Committer must know of the servers that hold records.
type Holders interface {
	// Vacant returns fault.Held if a live server holds the record.
	Vacant(context.Context, record.Head) error
	// Announce tells a holder that it has signals.
	Announce(holder int64)
	// AlertAgain leaves a signal for whoever holds each alert's record now.
	AlertAgain([]engine.Alert)
	// Epoch changes when the database has restarted or failed over.
	Epoch() int64
}

// Config tunes a Committer.
type Config struct {
	Holder  int64         // this process, which owns the receipts
	Server  string        // and its name
	Timeout time.Duration // for one round trip
	MaxWait time.Duration // for a locked record, or for a lost reply to be resolved
	Retry   *retry.Policy
	OnBatch func(groups int)
	Logger  *slog.Logger
	// OnResolved, if set, is told each time a commit whose reply was lost has been settled.
	OnResolved func()
}

// Committer commits the changes of one process.
type Committer struct {
	config  Config
	traits  engine.Traits
	writer  *batch.Writer
	loader  *batch.Loader
	holders Holders
	rules   historyRules
	indexes atomic.Pointer[knownIndexes]
}

// New starts a committer.
func New(db engine.Engine, loader *batch.Loader, holders Holders, c Config) *Committer {
	writer := batch.NewWriter(db, batch.Config{Holder: c.Holder, Timeout: c.Timeout, Patience: c.MaxWait, OnBatch: c.OnBatch, OnResolved: c.OnResolved})
	committer := &Committer{config: c, traits: db.Traits(), writer: writer, loader: loader, holders: holders}
	committer.indexes.Store(&knownIndexes{Set: new(index.Set)})
	return committer
}

// Close fails what is queued and waits for what is in flight.
func (c *Committer) Close() { c.writer.Close() }

// CommitSteps is Commit for a single change.
func (c *Committer) CommitSteps(ctx context.Context, cause Cause, steps ...Step) error {
	return c.Commit(ctx, Request{Changes: []Change{{Steps: steps, Cause: cause}}})
}

// Commit returns nil once the changes are durable, and does not retry. Every error but fault.OutcomeUnknown means that
// nothing was applied: a *Refusal if a condition failed, fault.Held for a write to a live holder's record,
// fault.Exists for another record's unique value, or fault.Invalid past a limit.
// The steps belong to Commit until the outcome is known.
func (c *Committer) Commit(ctx context.Context, r Request) error {
	steps, err := order(r.Changes)
	if err != nil {
		return err
	}
	return c.commitIndexed(ctx, r, keepLastSaves(steps))
}

// commitOnce commits steps whose entries have been derived.
func (c *Committer) commitOnce(ctx context.Context, r Request, steps []*Step, d *derivation) error {
	g, evicted, err := c.group(ctx, steps)
	g.Indexed, g.Definitions = d.indexed, d.Version
	if err == nil {
		err = c.keepHistory(&g, r.Changes, steps)
	}
	if err != nil {
		return err
	}
	switch {
	case r.In != nil:
		err = r.In.tx.Commit(ctx, g, r.Watcher)
	case r.NoWait:
		err = c.writer.TryCommit(ctx, g, r.Watcher)
	default:
		err = c.writer.Commit(ctx, g, r.Watcher)
	}
	if errors.Is(err, ErrStale) {
		return c.refusal(ctx, r.Changes[0].Cause, steps)
	} else if err != nil {
		return err
	}
	for _, holder := range evicted {
		c.holders.Announce(holder)
	}
	// An alert finds the holder in the transaction's snapshot, which may be old.
	if r.In != nil && !r.In.readCommitted && len(g.Alerts) > 0 {
		c.holders.AlertAgain(g.Alerts)
	}
	return nil
}

// group turns ordered steps into what the engine applies. It also returns the holders that lose a record to it.
func (c *Committer) group(ctx context.Context, steps []*Step) (g engine.Group, evicted []int64, err error) {
	g.Ops = make([]engine.Op, len(steps))
	var addressee record.Key
	for i, s := range steps {
		parts, err := s.account()
		if err == nil && s.takesOver() && (s.right == ifVacant || s.Before.Frozen()) {
			err = c.holders.Vacant(ctx, s.Before.Head)
		}
		if err != nil {
			return g, nil, record.About(err, s.Key)
		}
		g.Ops[i] = engine.Op{Key: s.Key, Mode: s.mode, Version: s.Before.Version, Token: s.Before.Token, Next: s.After.Head, Parts: parts}
		g.Ops[i].Entries = s.entries
		if s.takesOver() {
			g.Alerts = append(g.Alerts, engine.Alert{ID: record.Random(), Key: s.Key, Reason: engine.Lost})
			evicted = append(evicted, s.Before.Holder)
		}
		// The letters to one record are neighbours in key order.
		if to, _, _, ok := s.Key.Letter(); ok && to != addressee && s.After.Exists() && !s.After.Frozen() && (!s.Before.Exists() || s.Before.Frozen()) {
			g.Alerts, addressee = append(g.Alerts, engine.Alert{ID: record.Random(), Key: to, Reason: engine.Mail}), to
		}
	}
	return g, evicted, nil
}
