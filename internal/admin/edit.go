package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/commit"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

// Edit is a change to a record that the operator has read.
type Edit struct {
	Kind, ID string
	Read     Stamp // required
	// Parts are the parts to set, each name once. Nil data removes one. Each must still be as it was read.
	Parts []engine.Part
	// Whole says that Parts is the whole record. A part that was read and is not among them is removed, and one that
	// is among them as it was read is not being changed, so it stays as it is now.
	Whole bool
	Force bool // allow Plan.Misfits; nothing allows a change to a part that differs from what was read
	By
}

// Plan is what an Edit would do.
type Plan struct {
	Changes []Change // in name order; none if the edit would change nothing
	Misfits []string // a sentence for each reason why the game might no longer load the record
}

// Change is the data of one part before and after an edit. Nil stands for no such part.
type Change struct {
	Name     string
	Old, New jsontext.Value
}

// Refusal returns the error of an edit with this plan that is not forced, or nil.
func (p Plan) Refusal() error {
	if len(p.Misfits) == 0 {
		return nil
	}
	return fault.New(fault.Schema, "the game might no longer load it: %s; force the edit if you are sure", strings.Join(p.Misfits, "; "))
}

// Plan holds an edit against the record as it was last saved, and disturbs nobody. It ignores e.Force and e.By.
// It returns fault.Conflict if a part being changed is no longer as it was read.
func (a *Admin) Plan(ctx context.Context, e Edit) (Plan, error) {
	key, read, err := target(e.Kind, e.ID, e.Read)
	if err != nil {
		return Plan{}, err
	}
	r, err := a.existing(ctx, engine.Query{Key: key, Parts: true})
	if err != nil {
		return Plan{}, err
	}
	plan, _, err := e.plan(read, r)
	if len(plan.Changes) == 0 { // that may be because this edit was made before
		err = cmp.Or(a.core.Confirm(ctx, r), err)
	}
	return plan, core.About(err, key)
}

func target(kind, id string, stamp Stamp) (engine.Key, reading, error) {
	key, err := core.RecordKey(kind, id)
	if err != nil {
		return "", reading{}, err
	}
	read, err := stamp.parse(key)
	return key, read, core.About(err, key)
}

// plan also returns the parts to write.
func (e Edit) plan(read reading, r engine.Record) (plan Plan, writes []engine.Part, err error) {
	wanted := map[string]bool{}
	for _, p := range e.Parts {
		if wanted[p.Name] {
			return plan, nil, fault.New(fault.Invalid, "the part %q is given twice", p.Name)
		}
		if wanted[p.Name] = true; !read.saw(p.Name, p.Data) {
			writes = append(writes, engine.Part{Name: p.Name, Data: compact(p.Data)})
		}
	}
	for _, p := range r.Parts {
		if e.Whole && !wanted[p.Name] && !read.saw(p.Name, nil) {
			writes = append(writes, engine.Part{Name: p.Name})
		}
	}
	sortParts(writes)
	after := core.Patch(r.Parts, writes)
	if err := CheckParts(after); err != nil {
		return plan, nil, err
	}
	relied := e.Parts
	if e.Whole {
		relied = writes
	}
	if err := read.confirm(r, relied); err != nil {
		return plan, nil, err
	}
	for _, p := range writes {
		plan.Changes = append(plan.Changes, Change{p.Name, core.PartData(r.Parts, p.Name), p.Data})
	}
	plan.Misfits, err = misfits(Join(only(r.Parts, writes)), Join(writes))
	return plan, writes, err
}

// only returns those of parts that have a namesake in named.
func only(parts, named []engine.Part) []engine.Part {
	return slices.DeleteFunc(slices.Clone(parts), func(p engine.Part) bool {
		return !slices.ContainsFunc(named, func(n engine.Part) bool { return n.Name == p.Name })
	})
}

// ErrNoChange is the result of an edit that would change nothing. Nobody was disturbed.
var ErrNoChange = errors.New("the edit changes nothing")

// Edit takes custody by handoff, commits the change with its audit entry, and leaves the record free.
// It returns fault.Conflict as Plan does, Plan.Refusal, fault.Held if the holder does not hand over, or ErrNoChange.
// The holder is asked only if the saved record allows the edit, but its last save can still bring a refusal.
func (a *Admin) Edit(ctx context.Context, e Edit) (Entry, error) {
	key, read, err := target(e.Kind, e.ID, e.Read)
	if err != nil {
		return Entry{}, err
	}
	entry := Entry{Action: Edited, By: e.By}
	err = a.change(ctx, key, &entry, func(r engine.Record) (func(engine.Head) engine.Op, error) {
		plan, writes, err := e.plan(read, r)
		switch {
		case err != nil:
			return nil, err
		case len(writes) == 0:
			return nil, ErrNoChange
		case !e.Force && len(plan.Misfits) > 0:
			return nil, plan.Refusal()
		}
		entry.Old, entry.New, entry.Forced = Join(only(r.Parts, writes)), Join(writes), len(plan.Misfits) > 0
		return func(at engine.Head) engine.Op { return core.Release(key, at, at.Schema, writes) }, nil
	})
	return entry, err
}

// Deletion is the deletion of a record that the operator has read.
type Deletion struct {
	Kind, ID string
	Read     Stamp // required
	Force    bool  // delete although letters wait; they stay, and never reach a later record of the same ID
	By
}

// Delete is Edit for a deletion, which changes every part. It returns fault.HasMail unless it is forced.
func (a *Admin) Delete(ctx context.Context, d Deletion) (Entry, error) {
	key, read, err := target(d.Kind, d.ID, d.Read)
	if err != nil {
		return Entry{}, err
	}
	entry := Entry{Action: Deleted, By: d.By}
	err = a.change(ctx, key, &entry, func(r engine.Record) (func(engine.Head) engine.Op, error) {
		switch err := read.confirm(r, r.Parts); {
		case err != nil:
			return nil, err
		case len(r.Parts) != len(read.marks):
			return nil, fault.New(fault.Conflict, "it has lost a part since you read it; read the record again")
		case r.HasMail && !d.Force:
			return nil, fault.New(fault.HasMail, "letters wait for it; force the deletion to leave them undelivered")
		}
		entry.Old, entry.Forced = Join(r.Parts), r.HasMail
		return func(at engine.Head) engine.Op { return core.Delete(key, at) }, nil
	})
	return entry, err
}

// change claims a record that accept does not refuse, and commits the op that accept gave last, which frees it.
func (a *Admin) change(ctx context.Context, key engine.Key, e *Entry, accept func(engine.Record) (func(engine.Head) engine.Op, error)) error {
	if err := e.check(); err != nil {
		return err
	}
	var op func(engine.Head) engine.Op
	lease, r, err := a.claim(ctx, key, func(r engine.Record) (err error) {
		if op, err = accept(r); err == nil && r.Holder != 0 && r.Holder != a.core.ID {
			e.Holder, err = a.core.HolderName(ctx, r.Holder)
		}
		return err
	})
	if err != nil {
		return core.About(err, key)
	}
	e.Schema = r.Schema
	if err = a.commit(ctx, op(r.Head), e); err != nil {
		a.core.Disown(lease)
	}
	if errors.Is(err, commit.ErrStale) {
		err = fault.New(fault.Conflict, "someone took the record before the change was written")
	}
	return core.About(err, key)
}

// claim takes custody by handoff. Whatever its error, no part was changed and no claim remains.
func (a *Admin) claim(ctx context.Context, key engine.Key, accept func(engine.Record) error) (core.Lease, engine.Record, error) {
	lease := core.Lease{Key: key, Token: engine.Random()}
	r, err := a.core.Claim(ctx, core.Claim{Lease: lease, Holder: a.core.ID, Wait: true, Accept: accept})
	if fault.CodeOf(err) == fault.OutcomeUnknown { // the core gives that claim back if it landed
		err = fault.New(fault.Unavailable, "the record could not be claimed, and no part of it was changed")
	}
	return lease, r, err
}
