package rollback

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

const (
	stateKey record.Key = record.RollbackKind + "/current"
	// endedPrefix and a rollback's ID are the key of its last Status.
	endedPrefix record.Key = record.RollbackKind + "/ended/"
	// operation names a rollback in history and the log.
	operation = "rollback"
	// leftOver is the ID of the holds that no rollback accounts for.
	leftOver = "left-over"
)

// Status describes a rollback that has begun.
type Status struct {
	ID      string  `json:"id"`
	Request Request `json:"request"`
	Progress
	Commit   string    `json:"commit,omitzero"` // its ID in the log, from Restoring on
	Server   string    `json:"server"`          // the process that last ran it
	Started  time.Time `json:"started"`
	Updated  time.Time `json:"updated"`           // if this stands still, that process may have died
	Failure  string    `json:"failure,omitzero"`  // why it gave up, unless an operator abandoned it
	Outdated bool      `json:"outdated,omitzero"` // that was ErrChanged
	// Suspended has the indexes whose queries are refused, since only some of their records have been restored.
	Suspended []int64 `json:"suspended_indexes,omitempty"`
}

// state is the stored form of a Status.
type state struct {
	Status
	Runner int64 `json:"runner"` // random for each call that runs it
}

// run is one call's custody of the rollback.
type run struct {
	*Rollbacks
	state
	stored   write.State
	observer Observer
}

// current reads the rollback that is under way, whose ID is empty if there is none.
func (b *Rollbacks) current(ctx context.Context) (*run, error) {
	found, err := b.load(ctx, true, stateKey)
	if err != nil {
		return nil, err
	}
	r := &run{Rollbacks: b, stored: write.StateOf(found[0])}
	if found[0].Exists() {
		r.state, err = decodeState(found[0])
		return r, err
	}
	// Across shards, a hold that was still committing can show only after its rollback has been abandoned.
	for _, err := range b.core.Scan(ctx, frozen) {
		r.ID, r.Phase = leftOver, Abandoning
		return r, err
	}
	return r, nil
}

func decodeState(r record.Record) (s state, err error) {
	if err := json.Unmarshal(record.PartData(r.Parts, record.ValuePart), &s); err != nil {
		return s, fault.Wrap(fault.Database, err, "the state of the rollback is damaged")
	}
	return s, nil
}

var frozen = engine.Range{Holder: record.RollbackHolder, Tombstones: true}

// UnderWay returns the rollbacks that have begun and not ended. A store has at most one.
func (b *Rollbacks) UnderWay(ctx context.Context) ([]Status, error) {
	r, err := b.current(ctx)
	if err != nil || r.ID == "" {
		return nil, err
	}
	return []Status{r.Status}, nil
}

// Lookup returns how the rollback with this ID stands, or how it ended. It returns fault.NotFound if none began.
func (b *Rollbacks) Lookup(ctx context.Context, id string) (Status, error) {
	if err := record.CheckID("the rollback's ID", id); err != nil {
		return Status{}, err
	}
	r, err := b.current(ctx)
	if err != nil {
		return Status{}, err
	} else if r.ID == id {
		return r.Status, nil
	}
	found, err := b.load(ctx, true, endedPrefix+record.Key(id))
	if err != nil {
		return Status{}, err
	} else if !found[0].Exists() {
		return Status{}, fault.New(fault.NotFound, "the store knows of no rollback %.64q", id)
	}
	ended, err := decodeState(found[0])
	return ended.Status, err
}

// ErrTakenOver is the fault.Conflict of a call whose rollback another call has taken up.
var ErrTakenOver error = fault.New(fault.Conflict, "someone else has resumed or abandoned the rollback")

// commit stores next as the rollback's status, together with steps. Each commit thus builds on the one before, and a
// failover that loses any is noticed. It returns write.ErrStale only if one of the steps was.
func (r *run) commit(ctx context.Context, next Status, cause write.Cause, steps ...write.Step) error {
	next.Server, next.Updated = r.core.Server, time.Now().UTC()
	data, err := json.Marshal(state{next, r.Runner})
	if err != nil {
		return err
	}
	parts := []record.Part{{Name: record.ValuePart, Data: data}}
	own := write.Replace(stateKey, r.stored, r.stored.Written(0), parts)
	if next.Phase == Finished || next.Phase == Abandoned {
		if own = write.Purge(stateKey, r.stored); next.ID != leftOver {
			steps = append(steps, write.Create(endedPrefix+record.Key(next.ID), 0, parts))
		}
	}
	for _, id := range slices.Concat(r.Suspended, next.Suspended) {
		if suspended := slices.Contains(next.Suspended, id); suspended != slices.Contains(r.Suspended, id) {
			own.Suspend(id, suspended)
		}
	}
	steps, cause.Name = append(steps, own), operation
	// The plan has been held to the indexes. One that was declared since must not leave the rollback stuck halfway.
	request := write.Request{Changes: []write.Change{{Steps: steps, Cause: cause}}, Accepted: true}
	if ctx.Err() != nil {
		return fault.Context(ctx)
	}
	err = r.core.Retry.Do(ctx, func() error { return r.core.Commit(context.WithoutCancel(ctx), request) })
	if errors.Is(err, write.ErrStale) {
		if lost := r.stillOurs(ctx); lost != nil {
			return lost
		}
	}
	if err == nil {
		r.Status, r.stored = next, steps[len(steps)-1].After
		r.observer.tell(r.Progress)
	}
	return err
}

// enter commits the start of a phase.
func (r *run) enter(ctx context.Context, phase Phase) error {
	next := r.Status
	if next.Phase != phase && phase != Finished {
		next.Done = 0
	}
	if next.Phase = phase; phase != Restoring {
		next.Suspended = nil
	}
	return r.commit(ctx, next, untracked)
}

// untracked is the cause of steps that leave history alone.
var untracked = write.Cause{Name: operation, Past: write.Imported}

// advance commits steps that count as progress.
func (r *run) advance(ctx context.Context, done int, cause write.Cause, steps ...write.Step) error {
	next := r.Status
	next.Done += done
	next.Total = max(next.Total, next.Done)
	return r.commit(ctx, next, cause, steps...)
}

func (r *run) stillOurs(ctx context.Context) error {
	now, err := r.load(ctx, false, stateKey)
	if err == nil && !now[0].Same(r.stored.Head) {
		return ErrTakenOver
	}
	return err
}

func ignoreStale(err error) error {
	if errors.Is(err, write.ErrStale) {
		return nil
	}
	return err
}
