package rollback

import (
	"context"
	"slices"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/history"
	"github.com/custody/custody/internal/record"
)

// change is a member as it is stored, and the value that it is to have.
type change struct {
	now      record.Record
	to       history.Point
	parts    []record.Part
	kept     []string // the fields to keep that it has, then or now
	migrated bool     // it would keep some, but they are of another schema
}

// change reads a member's two values. It returns fault.NotFound if the point has been erased.
func (b *Rollbacks) change(ctx context.Context, to history.Point, keep []string) (change, error) {
	now, err := b.load(ctx, true, to.Key)
	if err != nil {
		return change{}, err
	}
	past, err := b.core.History.Read(ctx, to)
	c := change{now: now[0], to: to, parts: past.Parts}
	if err != nil || to.Key.Reserved() {
		return c, err
	}
	for _, name := range keep {
		present := record.PartData(c.now.Parts, name)
		if present == nil && record.PartData(past.Parts, name) == nil {
			continue
		}
		switch c.kept = append(c.kept, name); {
		case !to.Exists() || !c.now.Exists():
		case to.Schema != c.now.Schema:
			c.migrated = true
		default:
			c.parts = record.Patch(c.parts, []record.Part{{Name: name, Data: present}})
		}
	}
	return c, nil
}

// review finds what the members' values would make the rollback fail on, while it can still be refused.
func (c *closure) review(ctx context.Context) error {
	keep := c.request.Keep
	records := slices.DeleteFunc(c.written(), func(m *member) bool { return m.to.Key.Reserved() || len(keep) == 0 })
	unseen := slices.Clone(keep)
	for batch := range slices.Chunk(records, readers) {
		changes, err := each(ctx, readers, batch, func(ctx context.Context, m *member) (change, error) { return c.change(ctx, m.to, keep) })
		if err != nil {
			return err
		}
		for _, ch := range changes {
			if err := record.CheckSize(len(ch.parts), record.Size(ch.parts)); err != nil {
				return record.About(err, ch.to.Key)
			}
			if ch.migrated {
				c.obstruct(Migrated, ch.to.Key)
			}
			unseen = slices.DeleteFunc(unseen, func(name string) bool { return slices.Contains(ch.kept, name) })
		}
	}
	if len(records) > 0 && len(unseen) > 0 {
		return fault.New(fault.Invalid, "no record in the rollback has a top-level field %.64q to keep", unseen[0])
	}
	return nil
}
