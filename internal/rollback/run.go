package rollback

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/history"
	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

// Result is how a call left a rollback. After an error, a Phase other than Abandoned means that it is still under way.
// Its ID is empty if it never began.
type Result struct {
	Status
	// Plan is the one that was worked out under the holds, if the call got that far. It may be larger than the first.
	Plan *Plan `json:"plan,omitzero"`
}

// Run carries out a plan's request. It returns fault.Busy while another rollback is under way, fault.Exists if one of
// its Name has ended, and the plan's Refusal. The first thing that o is told is that the rollback has begun.
// If it fails or ctx ends while it is Holding, it tries to abandon the rollback. From then on, it leaves it to Resume.
func (b *Rollbacks) Run(ctx context.Context, p *Plan, o Observer) (Result, error) {
	if err := cmp.Or(p.Request.check(), p.Request.Check(), p.Refusal()); err != nil {
		return Result{}, err
	}
	r, err := b.current(ctx)
	if err != nil {
		return Result{}, err
	} else if r.ID != "" {
		return Result{}, fault.New(fault.Busy, "rollback %s is under way; wait for it, resume it or abandon it", r.ID)
	}
	r.Runner, r.observer = record.Random(), o
	first := Status{
		ID: cmp.Or(p.Request.Name, fmt.Sprintf("%08x", uint32(record.Random()))), Request: p.Request,
		Progress: Progress{Phase: Holding, Total: p.Size()}, Started: time.Now().UTC(),
	}
	if err := r.commit(ctx, first, untracked, write.Check(endedPrefix+record.Key(first.ID), write.State{})); errors.Is(err, ErrTakenOver) {
		return Result{}, fault.New(fault.Busy, "another rollback has just begun")
	} else if errors.Is(err, write.ErrStale) {
		return Result{}, fault.New(fault.Exists, "rollback %s has ended already", first.ID)
	} else if err != nil {
		return Result{}, err
	}
	return r.finish(ctx, p)
}

// Resume finishes a rollback that is under way, as Run would, and stops any process that is still running it.
// It returns fault.NotFound if that rollback has ended.
func (b *Rollbacks) Resume(ctx context.Context, id string, o Observer) (Result, error) {
	r, err := b.takeOver(ctx, id, o, func(r *run) (Phase, error) { return r.Phase, nil })
	if err != nil {
		return Result{}, err
	}
	return r.finish(ctx, nil)
}

// Abandon frees the records of a rollback that has changed none, and stops any process that is still running it.
// It returns fault.Conflict for one that is past Holding, and fault.NotFound for one that has ended.
func (b *Rollbacks) Abandon(ctx context.Context, id string, o Observer) (Result, error) {
	return b.abandon(ctx, id, 0, nil, o)
}

// abandon is Abandon, but only if runner was the last to run it, unless that is 0. The Status keeps failure, which may be nil.
func (b *Rollbacks) abandon(ctx context.Context, id string, runner int64, failure error, o Observer) (Result, error) {
	r, err := b.takeOver(ctx, id, o, func(r *run) (Phase, error) {
		switch {
		case runner != 0 && runner != r.Runner:
			return "", ErrTakenOver
		case r.Phase != Holding && r.Phase != Abandoning:
			return "", fault.New(fault.Conflict, "rollback %s has begun to restore records; resume it, and then roll it back if it was a mistake", id)
		}
		if errors.Is(failure, fault.Exists) { // a clash quotes a player's value, and this text outlasts an erasure
			r.Failure = "another record has taken a unique value that it would give back"
		} else if failure != nil {
			r.Failure, r.Outdated = strings.ToValidUTF8(strings.TrimPrefix(failure.Error(), "custody: "), "?"), errors.Is(failure, ErrChanged)
		}
		return Abandoning, nil
	})
	if err != nil {
		return Result{}, err
	}
	return r.finish(ctx, nil)
}

// takeOver makes the caller the rollback's runner, in the phase that choose returns.
func (b *Rollbacks) takeOver(ctx context.Context, id string, o Observer, choose func(*run) (Phase, error)) (*run, error) {
	for range lease.MaxConflicts {
		r, err := b.current(ctx)
		if err != nil {
			return nil, err
		} else if r.ID == "" || r.ID != id {
			return nil, fault.New(fault.NotFound, "no rollback %.64q is under way", id)
		}
		phase, err := choose(r)
		if err != nil {
			return nil, err
		}
		r.Runner, r.observer = record.Random(), o
		if err := r.enter(ctx, phase); !errors.Is(err, ErrTakenOver) {
			return r, err
		}
	}
	return nil, fault.New(fault.Busy, "rollback %s is making progress", id)
}

// finish runs the phases that are left. expected, which may be nil, is a plan of the request.
func (r *run) finish(ctx context.Context, expected *Plan) (result Result, err error) {
	if r.Phase == Holding {
		if result.Plan, err = r.decide(ctx, expected); err != nil {
			result.Status = r.giveUp(context.WithoutCancel(ctx), err)
			return result, err
		}
	}
	if r.Phase == Restoring {
		err = r.restore(ctx)
	}
	if err == nil && r.Phase == Abandoning {
		err = r.release(ctx, Abandoned)
	} else if err == nil {
		err = r.release(ctx, Finished)
	}
	result.Status = r.Status
	return result, err
}

// giveUp abandons the rollback if it can, so that a failure locks nobody out.
func (r *run) giveUp(ctx context.Context, cause error) Status {
	result, err := r.abandon(ctx, r.ID, r.Runner, cause, r.observer)
	if fault.CodeOf(err) == fault.NotFound { // whoever ended it may have done so before this call held the horizon
		_ = r.core.ReleaseHorizon(ctx, r.horizonHold())
	}
	if result.ID == "" {
		return r.Status
	}
	return result.Status
}

// decide holds everything that the request reaches, and commits the rollback's entry in the log.
func (r *run) decide(ctx context.Context, expected *Plan) (*Plan, error) {
	c := newClosure(r.Rollbacks, r.Request)
	c.hold, c.progress = r.hold, func(int) {}
	err := r.core.HoldHorizon(ctx, r.horizonHold(), c.earliest)
	if err == nil && expected != nil && !r.Request.All {
		err = r.holdExpected(ctx, expected)
	}
	if err == nil {
		err = c.complete(ctx)
	}
	if err == nil && c.earliest < r.Request.To.UnixMicro() {
		err = r.core.HoldHorizon(ctx, r.horizonHold(), c.earliest)
	}
	if err != nil {
		return nil, err
	}
	p := c.plan()
	if err := p.Refusal(); err != nil {
		return p, err
	} else if p.Size() == 0 {
		return p, r.enter(ctx, Releasing)
	}
	entry, next := c.logEntry(r.core.Server), r.Status
	next.Progress, next.Commit = Progress{Phase: Restoring, Total: len(entry.Members)}, entry.ID
	audit, err := admin.RollbackSteps(admin.Entry{
		Kind: r.Request.Kind, ID: r.Request.ID, By: r.Request.By, Forced: len(p.Obstacles) > 0, Commit: entry.ID, To: r.Request.To.UTC(),
	}, entry)
	if err != nil {
		return p, err
	}
	return p, r.commit(ctx, next, write.Cause{Past: write.Announced, Rollback: entry}, audit...)
}

// holdExpected takes the records of a plan together. Following trades alone would wait for one handoff after another.
func (r *run) holdExpected(ctx context.Context, p *Plan) error {
	for records := range slices.Chunk(p.Records, batchKeys) {
		batch := make([]*member, len(records))
		for i, m := range records {
			batch[i] = &member{to: history.Point{Key: m.Key}}
		}
		if err := r.hold(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// logEntry returns the rollback as one commit, whose time is after each member's last change.
func (c *closure) logEntry(server string) *history.Commit {
	at := max(time.Now().UnixMicro(), c.latest+1)
	t := history.Transaction{Name: operation, Server: server, Actor: c.request.Actor, Reason: c.request.Reason}
	e, supply := &history.Commit{ID: history.NewCommitID(at), At: at}, map[string]int64{}
	for _, m := range c.written() {
		e.Members = append(e.Members, write.RestoredMember(m.now, m.to))
		gains := c.gains[m.to.Key]
		for _, asset := range slices.Sorted(maps.Keys(gains)) {
			t.Assets.Moved = append(t.Assets.Moved, history.Move{Asset: asset, Key: m.to.Key, Amount: gains[asset]})
			add(supply, asset, gains[asset])
		}
	}
	for _, asset := range slices.Sorted(maps.Keys(supply)) {
		if n := supply[asset]; n > 0 {
			t.Assets.Minted = append(t.Assets.Minted, history.Supply{Asset: asset, Amount: n, Reason: operation})
		} else {
			t.Assets.Burned = append(t.Assets.Burned, history.Supply{Asset: asset, Amount: -n, Reason: operation})
		}
	}
	e.Transactions = []history.Transaction{t}
	return e
}

// restore writes the members that the log's entry lists, from the first that has not been written.
func (r *run) restore(ctx context.Context) error {
	entry, err := r.entry(ctx, r.Commit)
	if err != nil {
		return err
	}
	cause := write.Cause{Past: write.Restored, Rollback: &entry}
	var steps []write.Step
	var done, size int
	point := func(m history.Member) (record.Key, int64) { return m.Key, m.Restored }
	for s, err := range valuesOf(ctx, r.Rollbacks, entry.Members[r.Done:], point, r.restoring) {
		if err != nil {
			return err
		}
		steps, size = append(steps, s.steps...), size+s.bytes
		if done++; done < batchKeys && size < batchBytes && r.Done+done < len(entry.Members) {
			continue
		}
		if r.Done == 0 && done < len(entry.Members) {
			err = r.suspend(ctx, entry.Members)
		}
		if err == nil {
			err = r.advance(ctx, done, cause, steps...)
		}
		if err != nil {
			return err
		}
		steps, done, size = nil, 0, 0
	}
	return r.enter(ctx, Releasing)
}

// suspend stops the queries of the members' indexes, which would otherwise show the rollback half done.
func (r *run) suspend(ctx context.Context, members []history.Member) error {
	indexes, err := r.indexes(ctx)
	if err != nil {
		return err
	}
	next := r.Status
	next.Suspended = nil
	for _, ix := range indexes.All {
		if !ix.Dropped && slices.ContainsFunc(members, func(m history.Member) bool { kind, _ := m.Key.Split(); return kind == ix.Kind }) {
			next.Suspended = append(next.Suspended, ix.ID)
		}
	}
	return r.commit(ctx, next, untracked)
}

type sizedSteps struct {
	steps []write.Step
	bytes int // of the values that they keep in memory
}

// restoring returns a member's step, or none if it is a letter whose recipient has been erased since the plan.
func (r *run) restoring(ctx context.Context, m history.Member) (sizedSteps, error) {
	to, err := r.core.History.Before(ctx, m.Key, history.Commit{At: m.Restored})
	var c change
	if err == nil {
		c, err = r.change(ctx, to, r.Request.Keep)
	}
	if fault.CodeOf(err) == fault.NotFound && m.Key.Reserved() {
		return sizedSteps{}, nil
	} else if err != nil {
		return sizedSteps{}, err
	}
	return sizedSteps{[]write.Step{write.Restore(c.now, to, c.parts)}, record.Size(c.now.Parts) + record.Size(c.parts)}, nil
}
