package write

import (
	"cmp"
	"slices"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// order holds each change to the limits, and returns one step for each key, in key order.
func order(changes []Change) ([]*Step, error) {
	type placed struct {
		*Step
		change int
	}
	all := make([]placed, 0, len(changes)*len(changes[0].Steps))
	for c := range changes {
		if err := changes[c].check(); err != nil {
			return nil, err
		}
		for i := range changes[c].Steps {
			all = append(all, placed{&changes[c].Steps[i], c})
		}
	}
	slices.SortStableFunc(all, func(a, b placed) int { return cmp.Compare(a.Key, b.Key) })
	steps := make([]*Step, 0, len(all))
	for i, s := range all {
		if i == 0 || all[i-1].Key != s.Key {
			steps = append(steps, s.Step)
			continue
		}
		last, together := steps[len(steps)-1], all[i-1].change == s.change
		switch {
		case together && !s.Writes() && s.Before.Same(all[i-1].Before.Head):
		case !together && s.Before.Same(last.After.Head):
			steps[len(steps)-1] = last.then(s.Step)
		default: // such as a session, and the same record read after the session had lost it
			return nil, &Refusal{Name: changes[s.change].Cause.Name, Key: s.Key, Why: "it was read in two different states"}
		}
	}
	return steps, nil
}

// check holds a change to the limits of a transaction.
func (c *Change) check() error {
	size := 0
	for i := range c.Steps {
		s := &c.Steps[i]
		if _, listed := record.ReservedKind(s.Key); s.Key.Reserved() && !listed {
			return record.About(fault.New(fault.Invalid, "its kind is reserved"), s.Key)
		}
		size += record.Size(s.Parts)
	}
	if size > record.MaxTxSize {
		return fault.New(fault.Invalid, "the Tx would write %d bytes; the limit is %d", size, record.MaxTxSize)
	}
	return record.CheckTxRecords(len(c.Steps))
}

// then returns one step that does what s and then next do to a record that nobody holds.
func (s *Step) then(next *Step) *Step {
	if !next.Writes() {
		return s
	}
	both := *next
	both.Before, both.Parts = s.Before, record.Merge(s.Parts, next.Parts)
	both.shared = true
	return &both
}
