package main

import (
	"context"

	"github.com/custody/custody"
)

// walker moves the position of a record, by whole steps from a whole number so that the audit can add them up.
func walker[T any](sh shape[T], at func(*T) *position) shape[T] {
	return shape[T]{
		build: func(i int) T {
			v := sh.build(i)
			*at(&v) = position{"harbor", 0, 1024.5, 12.25}
			return v
		},
		part: "Position",
		add:  func(v *T, n int64) { at(v).X += float64(n) },
	}
}

func fieldUpdate[T any](sh shape[T], at func(*T) *position) setup {
	return func(ctx context.Context, s *site) (*trial, error) {
		r, err := heldRealm(ctx, s, walker(sh, at), 1)
		if err != nil {
			return nil, err
		}
		field, err := custody.NewField(r.kind, at)
		op := func(ctx context.Context, i int) error {
			return r.note(i, 1, field.Update(ctx, r.sessions[i], func(p *position) error { p.X++; return nil }))
		}
		return &trial{workers: 1, noWAL: true, op: op, verify: all(r.sessions[0].Save, r.verify)}, err
	}
}

func fieldRow() row {
	small := fieldUpdate(tiny, func(a *account) *position { return &a.Position })
	return row{name: "update-field", title: "Field.Update of a position in 500 KB", unit: "calls",
		custody:   fieldUpdate(hoarder, func(c *character) *position { return &c.Position }),
		baselines: []baseline{{"the same in 300 B", small, target{floor: 0.67}}}}
}

// fieldSave changes the bag of a large record through a Field, and saves it.
func fieldSave(ctx context.Context, s *site) (*trial, error) {
	r, err := heldRealm(ctx, s, hoarder, s.scaled(64))
	if err != nil {
		return nil, err
	}
	bag, err := custody.NewField(r.kind, func(c *character) *[]item { return &c.Bag })
	t := r.saving()
	t.op = func(ctx context.Context, i int) error {
		if err := r.note(i, 1, bag.Update(ctx, r.sessions[i], func(b *[]item) error { (*b)[0].Count++; return nil })); err != nil {
			return err
		}
		return r.sessions[i].Save(ctx)
	}
	return t, err
}
