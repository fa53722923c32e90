package write

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/index"
	"github.com/custody/custody/internal/record"
)

// Each value in a unique index has an owner record, which names the record that has the value. A commit that takes or
// gives up a value has a step on that record, so the ordinary conditions decide races, swaps and lookups.

// ErrClash refuses changes that were Accepted, and so cannot be saved as they are.
var ErrClash = errors.New("its unsaved changes clash with a unique index that was declared while this server's lease had expired")

// transfer is a record taking a unique value, or giving it up.
type transfer struct {
	key   record.Key // of the owner record
	index *index.Index
	value string
	step  *Step
	gives bool
}

// withOwners returns the steps, in key order, with one on the owner record of each value that changes hands.
func (c *Committer) withOwners(ctx context.Context, d *derivation, steps []*Step) ([]*Step, error) {
	byKey := map[record.Key][]transfer{}
	var queries []engine.Query
	for _, t := range d.transfers {
		if byKey[t.key] = append(byKey[t.key], t); len(byKey[t.key]) == 1 {
			queries = append(queries, engine.Query{Key: t.key, Parts: true})
		}
	}
	stored, err := c.loader.Load(ctx, queries...)
	if err != nil {
		return nil, err
	}
	all := slices.Clone(steps)
	for _, r := range stored {
		if r.Frozen() && byKey[r.Key][0].step.right == asRollback {
			all = append(all, frozenOwner(r, byKey[r.Key]))
			continue
		}
		next, clash := c.nextOwner(d, index.Owner(r), byKey[r.Key])
		if clash != nil {
			// A caller whose reads are stale may not want the value at all, and one that repeats a write may take the
			// clash to mean that it is done.
			return nil, cmp.Or(c.verify(ctx, d.request, steps), c.Confirm(ctx, r), clash)
		}
		s := Check(r.Key, StateOf(r))
		if next == "" && r.Exists() {
			s = Purge(r.Key, s.Before)
		} else if next != index.Owner(r) {
			s = Replace(r.Key, s.Before, r.Written(0), index.OwnerParts(next))
		}
		at, lookedUp := slices.BinarySearchFunc(steps, r.Key, func(s *Step, key record.Key) int { return cmp.Compare(s.Key, key) })
		if !lookedUp {
			all = append(all, &s)
		} else if err := d.request.refuseChanged(steps[at], r); err != nil {
			return nil, err
		} else {
			all[at] = &s
		}
	}
	slices.SortFunc(all, func(a, b *Step) int { return cmp.Compare(a.Key, b.Key) })
	return all, nil
}

// nextOwner returns who owns a value after its transfers, or the error of a record that cannot have it.
func (c *Committer) nextOwner(d *derivation, owner record.Key, transfers []transfer) (record.Key, error) {
	if slices.ContainsFunc(transfers, func(t transfer) bool { return t.gives && t.step.Key == owner }) {
		owner = ""
	}
	for _, t := range transfers {
		switch {
		case t.gives:
		case owner == "" || owner == t.step.Key:
			owner = t.step.Key
		case t.step.filling != nil:
			t.step.filling.Clashed = true
		default:
			_, id := owner.Split()
			clash := record.About(t.index.Error(fault.Exists, "is unique, and %q has %s", id, index.Describe(t.value)), t.step.Key)
			if !d.request.Accepted {
				return "", clash
			} else if t.index.Enforced && t.step.right != asRollback {
				return "", fmt.Errorf("%w: %w", ErrClash, clash)
			}
			if t.index.Built {
				c.config.Logger.Error("custody: a rollback repeats a unique value; see custody index duplicates",
					slog.Any("error", clash))
			}
		}
	}
	return owner, nil
}
