package main

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"gorm.io/gorm"
)

func custodySave[T any](sh shape[T], writers int) setup {
	return func(ctx context.Context, s *site) (*trial, error) {
		r, err := heldRealm(ctx, s, sh, s.scaled(writers))
		if err != nil {
			return nil, err
		}
		return r.saving(), nil
	}
}

// plainSave gives each record a writer that calls save.
func plainSave[T any](sh shape[T], writers int, save func(context.Context, plain[T], int) error) setup {
	return func(ctx context.Context, s *site) (*trial, error) {
		n := s.scaled(writers)
		p, err := openPlain(ctx, s, sh, n, poolSizes(n))
		return p.trial(n, func(ctx context.Context, i int) error { return save(ctx, p, i) }), err
	}
}

func lockedSave[T any](sh shape[T], writers int) setup {
	return plainSave(sh, writers, func(ctx context.Context, p plain[T], i int) error {
		return p.saveLocked(ctx, i, lockOwner)
	})
}

func versionedSave[T any](sh shape[T], writers int) setup {
	return plainSave(sh, writers, func(ctx context.Context, p plain[T], i int) error {
		return p.saveVersioned(ctx, p, i)
	})
}

func (m memory[T]) saveVersioned(ctx context.Context, q querier, i int) error {
	version, data, err := m.change(i, 1)
	if err != nil {
		return err
	}
	return m.note(i, 1, affect(ctx, q, 1, updatePart, m.ids[i], m.part, version, data))
}

// part is GORM's model of a row of parts.
type part struct {
	ID      string `gorm:"primaryKey"`
	Name    string `gorm:"primaryKey"`
	Version int64
	Data    []byte
}

// gormSave states its optimistic lock in the query, with no plugin.
func gormSave[T any](sh shape[T], writers int) setup {
	return func(ctx context.Context, s *site) (*trial, error) {
		t, err := plainSave(sh, writers, func(ctx context.Context, p plain[T], i int) error {
			version, data, err := p.change(i, 1)
			if err != nil {
				return err
			}
			return p.note(i, 1, affected(1, p.orm.WithContext(ctx).Model(&part{ID: p.ids[i], Name: p.part}).
				Where("version = ?", version-1).Updates(part{Version: version, Data: data})))
		})(ctx, s)
		if err != nil {
			return nil, err
		}
		return t, t.pool.withGORM(s)
	}
}

// affected is affect for a statement that GORM has run.
func affected(n int, done *gorm.DB) error {
	if done.Error == nil && done.RowsAffected != int64(n) {
		return errRefused
	}
	return done.Error
}

const (
	flushed    = 10_000 // sessions
	flushWidth = 2048   // calls of Save in flight
	flushBatch = 1000   // characters in a transaction of the baseline's
)

func custodyFlush(ctx context.Context, s *site) (*trial, error) {
	n := s.scaled(flushed)
	r, err := heldRealm(ctx, s, usual, n)
	if err != nil {
		return nil, err
	}
	return &trial{workers: 1, units: n, verify: r.verify, op: func(ctx context.Context, _ int) error {
		return parallel(ctx, n, flushWidth, r.save)
	}}, nil
}

// custodyFlushAlone makes the changes before the clock starts.
func custodyFlushAlone(ctx context.Context, s *site) (*trial, error) {
	n := s.scaled(flushed)
	r, err := heldRealm(ctx, s, usual, n)
	if err != nil {
		return nil, err
	}
	t := &trial{workers: 1, units: n, quota: 1, verify: r.verify}
	t.prepare = func(ctx context.Context) error { return parallel(ctx, n, 2, r.update) }
	t.op = func(ctx context.Context, _ int) error {
		return parallel(ctx, n, flushWidth, func(ctx context.Context, i int) error { return r.sessions[i].Save(ctx) })
	}
	return t, errors.Join(t.prepare(ctx), t.op(ctx, 0))
}

// batchedFlush changes its values in place, which costs next to nothing, and encodes them as it flushes.
func batchedFlush(ctx context.Context, s *site) (*trial, error) {
	n := s.scaled(flushed)
	p, err := openPlain(ctx, s, usual, n, []int{2, 5, 10})
	ones := slices.Repeat([]int64{1}, flushBatch)
	t := p.trial(1, func(ctx context.Context, _ int) error {
		return inBatches(ctx, n, flushBatch, p.size, func(ctx context.Context, from, to int) error {
			return p.saveMany(ctx, from, ones[:to-from])
		})
	})
	t.units = n
	return t, err
}

func custodyUpdate[T any](sh shape[T]) setup {
	return func(ctx context.Context, s *site) (*trial, error) {
		r, err := heldRealm(ctx, s, sh, 1)
		if err != nil {
			return nil, err
		}
		return &trial{workers: 1, noWAL: true, op: r.update, verify: all(r.sessions[0].Save, r.verify)}, nil
	}
}

func marshalWhole(context.Context, *site) (*trial, error) {
	m := newMemory(earner, 1)
	var data []byte
	op := func(context.Context, int) (err error) {
		m.add(&m.values[0], 1)
		data, err = json.Marshal(&m.values[0])
		return m.note(0, 1, err)
	}
	return &trial{workers: 1, noWAL: true, op: op, verify: func(context.Context) error {
		var decoded character
		if err := json.Unmarshal(data, &decoded); err != nil {
			return err
		}
		return m.audit(numbered([]character{decoded}))
	}}, nil
}
