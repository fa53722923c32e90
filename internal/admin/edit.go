package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/catalog/conform"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

// Edit is a change to a record that the operator has read.
type Edit struct {
	Kind, ID string
	Read     Stamp // required
	// Parts are the parts to set, each name once. Nil data removes one. Each must still be as it was read.
	Parts []record.Part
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
	Landed  *Entry   // set, and nothing else is, if this very edit has been saved already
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

// Plan holds an edit against the record as it was last saved, and disturbs nobody. It ignores e.Force and e.Reason.
// It returns fault.Conflict if a part being changed is no longer as it was read.
func (a *Admin) Plan(ctx context.Context, e Edit) (Plan, error) {
	key, read, err := target(e.Kind, e.ID, e.Read)
	if err != nil {
		return Plan{}, err
	}
	r, unread := a.existing(ctx, engine.Query{Key: key, Parts: true})
	if unread != nil && fault.CodeOf(unread) != fault.NotFound {
		return Plan{}, unread
	}
	if earlier, err := a.committedEntry(ctx, key, e.request()); earlier != nil || err != nil {
		return Plan{Landed: earlier}, err
	}
	if unread != nil {
		return Plan{}, unread
	}
	rules, err := a.Rules(ctx, e.Kind, "")
	if err != nil {
		return Plan{}, err
	}
	plan, _, err := e.plan(read, r, rules)
	if len(plan.Changes) == 0 { // that may be because this edit was made before
		err = cmp.Or(a.core.Confirm(ctx, r), err)
	}
	return plan, record.About(a.mentionEdit(ctx, key, read, err), key)
}

func target(kind, id string, stamp Stamp) (record.Key, parsedStamp, error) {
	key, err := record.KeyOf(kind, id)
	if err != nil {
		return "", parsedStamp{}, err
	}
	read, err := stamp.parse(key)
	return key, read, record.About(err, key)
}

// plan also returns the parts to write.
func (e Edit) plan(read parsedStamp, r record.Record, rules *conform.Rules) (plan Plan, writes []record.Part, err error) {
	wanted := map[string]bool{}
	for _, p := range e.Parts {
		if wanted[p.Name] {
			return plan, nil, fault.New(fault.Invalid, "the part %q is given twice", p.Name)
		}
		if wanted[p.Name] = true; !read.saw(p.Name, p.Data) {
			writes = append(writes, record.Part{Name: p.Name, Data: compact(p.Data)})
		}
	}
	for _, p := range r.Parts {
		if e.Whole && !wanted[p.Name] && !read.saw(p.Name, nil) {
			writes = append(writes, record.Part{Name: p.Name})
		}
	}
	sortParts(writes)
	after := record.Patch(r.Parts, writes)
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
		plan.Changes = append(plan.Changes, Change{p.Name, record.PartData(r.Parts, p.Name), p.Data})
	}
	plan.Misfits, err = editMisfits(rules, r, writes)
	return plan, writes, err
}

// partsNamed returns those of parts that have a namesake in named.
func partsNamed(parts, named []record.Part) []record.Part {
	return slices.DeleteFunc(slices.Clone(parts), func(p record.Part) bool {
		return !slices.ContainsFunc(named, func(n record.Part) bool { return n.Name == p.Name })
	})
}

// ErrNoChange is the result of an edit that would change nothing. Nobody was disturbed.
var ErrNoChange = errors.New("the edit changes nothing")

// Edit takes custody by handoff, commits the change with its audit entry, and leaves the record free.
// It returns fault.Conflict as Plan does, Plan.Refusal, fault.Held if the holder does not hand over, or ErrNoChange.
// The holder is asked only if the saved record allows the edit, but its last save can still bring a refusal.
// An edit lands once: when its actor sends it again with the same stamp, the result is its entry, marked as Repeated.
func (a *Admin) Edit(ctx context.Context, e Edit) (Entry, error) {
	key, read, err := target(e.Kind, e.ID, e.Read)
	if err != nil {
		return Entry{}, err
	}
	rules, err := a.Rules(ctx, e.Kind, "")
	if err != nil {
		return Entry{}, err
	}
	entry := Entry{Action: Edited, By: e.By}
	err = a.change(ctx, key, e.request(), &entry, func(r record.Record) (func(write.State) write.Step, error) {
		plan, writes, err := e.plan(read, r, rules)
		switch {
		case err != nil:
			return nil, err
		case len(writes) == 0:
			return nil, ErrNoChange
		case !e.Force && len(plan.Misfits) > 0:
			return nil, plan.Refusal()
		}
		entry.Old, entry.New, entry.Forced = Join(partsNamed(r.Parts, writes)), Join(writes), len(plan.Misfits) > 0
		return func(at write.State) write.Step { return write.Release(key, at, at.Schema, writes) }, nil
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
	err = a.change(ctx, key, d.request(), &entry, func(r record.Record) (func(write.State) write.Step, error) {
		switch err := read.confirm(r, r.Parts); {
		case err != nil:
			return nil, err
		case len(r.Parts) != len(read.digests):
			return nil, fault.New(fault.Conflict, "it has lost a part since you read it; read the record again")
		case r.HasMail && !d.Force:
			return nil, fault.New(fault.HasMail, "letters wait for it; force the deletion to leave them undelivered")
		}
		entry.Old, entry.Forced = Join(r.Parts), r.HasMail
		return func(at write.State) write.Step { return write.Delete(key, at) }, nil
	})
	return entry, err
}

var errRepeated = errors.New("the change has been made already")

// change claims a record that accept does not refuse, and commits the step that accept gave last, which frees it.
// If req has landed before, it only sets e to that entry.
func (a *Admin) change(ctx context.Context, key record.Key, req request, e *Entry, accept func(record.Record) (func(write.State) write.Step, error)) error {
	checkLanded := func() error {
		earlier, err := a.committedEntry(ctx, key, req)
		if earlier != nil {
			*e, err = *earlier, errRepeated
		}
		return err
	}
	var step func(write.State) write.Step
	c, err := a.claim(ctx, key, e.By, func(r record.Record) (err error) {
		if err = checkLanded(); err == nil {
			step, err = accept(r)
		}
		return err
	})
	if fault.CodeOf(err) == fault.NotFound { // a claim does not show accept a deleted record
		err = cmp.Or(checkLanded(), err)
	}
	if errors.Is(err, errRepeated) {
		return nil
	} else if err != nil {
		return record.About(err, key)
	}
	e.Schema, e.Holder, e.Takeover = c.record.Schema, c.holder, c.takeover != nil
	if err = a.commit(ctx, step(c.record.State), e, req); err != nil {
		a.core.Disown(c.lease)
	}
	if errors.Is(err, write.ErrStale) {
		err = fault.New(fault.Conflict, "someone took the record before the change was written")
	}
	if err != nil && c.takeover != nil {
		err = fault.Wrap(cmp.Or(fault.CodeOf(err), fault.Database), err, "%s Then the change met an error", c.takeover.Loss())
	}
	return record.About(err, key)
}
