package mailing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

// Operation names the commits of a mailing to all in history.
const Operation = "SendAll"

const (
	queued       = 64  // recipients that wait in each bucket
	progressStep = 256 // records listed between two reports
)

// cursor is how far a mailing to all has come in one bucket, whose records get their letters in the order of their IDs.
//
// Each letter commits with its cursor, so no run can send it again. It commits with no other letter, because a rollback
// that undid one would undo them all, and reach everyone who had taken one. The buckets' commits share batches instead.
type cursor struct {
	After string `json:"after,omitzero"` // the last ID that has its letter
	Sent  int64  `json:"sent,omitzero"`
}

func cursorKey(id string, bucket int) record.Key {
	return keyOf(fmt.Sprintf("cursor-%s-%d", id, bucket))
}

// errEnded stops a run whose mailing another run has finished.
var errEnded = errors.New("the mailing is done")

// undone is the error of a run that would otherwise pass over the records whose letters were lost.
func undone() error {
	return fault.New(fault.Conflict, "a failover has undone a part of the mailing; run it again")
}

func (s *snapshot) readCursors(ctx context.Context, c *core.Core) (err error) {
	queries := make([]engine.Query, record.Buckets)
	for i := range queries {
		queries[i] = engine.Query{Key: cursorKey(s.ID, i), Parts: true}
	}
	if s.cursors, err = c.LoadAll(ctx, queries...); err != nil {
		return err
	}
	for _, r := range s.cursors {
		if !r.Exists() { // it has been finished since its own record was read
			return fault.New(fault.Unavailable, "the mailing %q lacks a cursor", s.ID)
		}
		var at cursor
		if err := decode(r, &at); err != nil {
			return err
		}
		if s.Sent += at.Sent; r.Changed > s.Active.UnixMicro() {
			s.Active = time.UnixMicro(r.Changed).UTC()
		}
	}
	return nil
}

// Run carries a mailing on to its end, beside any other runs of it. After an error, a later Run goes on from there.
// progress may be nil. It is called on this goroutine, with the letters sent by all runs as far as this one knows.
// The result says how far the mailing has come even if there is an error.
func Run(ctx context.Context, c *core.Core, id string, progress func(sent int64)) (Mailing, error) {
	s, err := existing(ctx, c, id)
	if err != nil || s.Done {
		return s.Mailing, err
	}
	if progress == nil {
		progress = func(int64) {}
	}
	r := &run{core: c, stored: s.stored}
	r.sent.Store(s.Sent)
	if err = r.sendAll(ctx, s.cursors, progress); err == nil || errors.Is(err, errEnded) {
		err = untilSettled(ctx, c, func() error { return r.finish(ctx) })
	}
	if err != nil {
		if ctx.Err() != nil { // a commit that this left in doubt is settled by the next run
			err = fault.Context(ctx)
		}
		r.Sent = r.sent.Load()
		return r.Mailing, err
	}
	progress(r.Sent)
	return r.Mailing, nil
}

// run is one process's work on a mailing.
type run struct {
	core *core.Core
	stored
	sent atomic.Int64
}

// sendAll lists the kind, and deals its records out to a sender for each bucket.
func (r *run) sendAll(ctx context.Context, cursors []record.Record, progress func(int64)) error {
	senders := make([]*sender, len(cursors))
	for i, stored := range cursors {
		senders[i] = &sender{run: r, record: stored, queue: make(chan recipient, queued)}
		if err := decode(stored, &senders[i].at); err != nil {
			return err
		}
	}
	slowest := slices.MinFunc(senders, func(a, b *sender) int { return cmp.Compare(a.at.After, b.at.After) })
	rest, err := core.KindRange(r.Kind, "", slowest.at.After)
	if err != nil {
		return err
	}
	life, stop := context.WithCancel(ctx)
	defer stop() // also if progress panics
	group, life := errgroup.WithContext(life)
	for _, s := range senders {
		group.Go(func() error { return s.sendQueued(life) })
	}
	err = r.deal(life, rest, senders, progress)
	for _, s := range senders {
		close(s.queue)
	}
	return cmp.Or(group.Wait(), err)
}

func (r *run) deal(ctx context.Context, rest engine.Range, senders []*sender, progress func(int64)) error {
	indexes, listed := r.core.Indexes(), 0
	for head, err := range r.core.Scan(ctx, rest) {
		if err != nil {
			return err
		}
		if listed++; listed%progressStep == 1 {
			progress(r.sent.Load())
		}
		select {
		case senders[head.Key.Bucket()].queue <- recipient{head, indexes}:
		case <-ctx.Done():
			return fault.Context(ctx)
		}
	}
	return nil
}

// finish replaces the cursors with their sum. This run has been past every record, so it need not wait for others.
func (r *run) finish(ctx context.Context) error {
	s, err := existing(ctx, r.core, r.ID)
	if err == nil && s.Sent < r.sent.Load() {
		return undone()
	} else if err == nil && !s.Done {
		s.Done, s.Active = true, time.Now().UTC().Truncate(time.Microsecond)
		change := write.Change{Steps: []write.Step{put(s.head, s.stored)}, Cause: write.Cause{Name: Operation}}
		for _, c := range s.cursors {
			change.Steps = append(change.Steps, write.Purge(c.Key, write.StateOf(c)))
		}
		err = commit(ctx, r.core, change)
	}
	if err == nil {
		r.stored = s.stored
	}
	return err
}

// sender sends the letters of one bucket.
type sender struct {
	run    *run
	record record.Record // the cursor, as it was last read or written
	at     cursor
	queue  chan recipient
}

func (s *sender) sendQueued(ctx context.Context) error {
	for {
		select {
		case to, more := <-s.queue:
			if !more {
				return nil
			}
			if err := s.send(ctx, to); err != nil {
				return err
			}
		case <-ctx.Done():
			return fault.Context(ctx)
		}
	}
}

// send returns nil once the record has its letter, from this run or another, or has been deleted.
func (s *sender) send(ctx context.Context, to recipient) error {
	r, again := s.run, false
	_, id := to.Key.Split()
	return untilSettled(ctx, r.core, func() (err error) {
		if again {
			err = s.reload(ctx)
		}
		if err != nil || id <= s.at.After {
			return err
		}
		if again || to.Frozen() || to.indexes != r.core.Indexes() {
			to, err = lookUp(ctx, r.core, to.Key)
		}
		if again = true; err != nil || !to.Exists() {
			return err
		}
		next, change := cursor{id, s.at.Sent + 1}, to.send(r.Mailbox, r.Schema, r.Value)
		change.Cause = write.Cause{Name: Operation, Assets: r.Assets}
		change.Cause.Assets.Moved = slices.Clone(r.Assets.Moved)
		for i := range r.Assets.Moved {
			change.Cause.Assets.Moved[i].Key = change.Steps[0].Key
		}
		change.Steps = append(change.Steps, put(s.record, next))
		if err = commit(ctx, r.core, change); err == nil {
			step := change.Steps[1]
			s.advance(record.Record{Key: step.Key, Head: step.After.Head, Parts: step.Parts}, next)
		}
		return err
	})
}

func (s *sender) reload(ctx context.Context) error {
	r, err := s.run.core.Get(ctx, s.record.Key)
	if fault.CodeOf(err) == fault.NotFound {
		return errEnded
	} else if err != nil {
		return err
	}
	var at cursor
	switch err := decode(r, &at); {
	case err != nil:
		return err
	case at.Sent < s.at.Sent:
		return undone()
	}
	s.advance(r, at)
	return nil
}

func (s *sender) advance(r record.Record, at cursor) {
	s.run.sent.Add(at.Sent - s.at.Sent)
	s.record, s.at = r, at
}
