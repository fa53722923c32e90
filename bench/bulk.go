package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/custody/custody"
	"github.com/custody/custody/table"
)

// A bulk is a periodic save of the game's own table. Every side checks and locks the ownership of each character.
type bulk struct{ characters, slots int }

type stack struct {
	Owner      string `db:"owner,key" gorm:"primaryKey"`
	Slot       int32  `db:"slot,key" gorm:"primaryKey;autoIncrement:false"`
	Template   string
	Count      int64
	Durability int32
	Version    int64 `db:"version,version"`
}

const (
	stacksTable = `
CREATE TABLE stacks (
	version int8 NOT NULL, count int8 NOT NULL, durability int4 NOT NULL, slot int4, owner text COLLATE "C", template text NOT NULL,
	PRIMARY KEY (owner, slot)
) WITH (fillfactor = 50);`
	upsertStacks = `INSERT INTO stacks (owner, slot, template, count, durability, version)
		SELECT $1, * FROM unnest($2::int4[], $3::text[], $4::int8[], $5::int4[], $6::int8[])` + newerStack
	upsertEveryStack = `INSERT INTO stacks (owner, slot, template, count, durability, version)
		SELECT unnest($1::text[]), unnest($2::int4[]), unnest($3::text[]), unnest($4::int8[]), unnest($5::int4[]), unnest($6::int8[])` + newerStack
	upsertStack = `INSERT INTO stacks (owner, slot, template, count, durability, version) VALUES ($1, $2, $3, $4, $5, $6)` + newerStack
	newerStack  = ` ON CONFLICT (owner, slot) DO UPDATE
		SET template = excluded.template, count = excluded.count, durability = excluded.durability, version = excluded.version
		WHERE stacks.version < excluded.version`
	gormBatch = 1000 // rows in a statement
)

// trial changes every row and then calls save.
func (b bulk) trial(ctx context.Context, s *site, save func(context.Context, []stack) error) (*trial, error) {
	d, stacks := newDice(0), make([]stack, s.scaled(b.characters)*b.slots)
	for i := range stacks {
		it := d.item()
		stacks[i] = stack{id(i / b.slots), int32(i % b.slots), it.Template, it.Count, it.Durability, 0}
	}
	op := func(ctx context.Context, _ int) error {
		for i := range stacks {
			stacks[i].Count++
			stacks[i].Version++
		}
		return save(ctx, stacks)
	}
	verify := func(ctx context.Context) error {
		rows, _ := s.admin.Query(ctx, `SELECT * FROM `+s.schema+`.stacks ORDER BY owner, slot`) // rows reports the error too
		stored, err := pgx.CollectRows(rows, pgx.RowToStructByName[stack])
		if err == nil && !slices.Equal(stored, stacks) {
			return fmt.Errorf("%w: the table differs", errNotStored)
		}
		return err
	}
	if err := s.exec(ctx, stacksTable); err != nil {
		return nil, err
	}
	return &trial{workers: 1, units: len(stacks), op: op, verify: verify}, op(ctx, 0)
}

func (b bulk) custody(ctx context.Context, s *site) (*trial, error) {
	r, err := heldRealm(ctx, s, shape[struct{}]{build: func(int) struct{} { return struct{}{} }}, s.scaled(b.characters))
	if err != nil {
		return nil, err
	}
	stacks, err := table.New[stack](r.store, "stacks")
	if err != nil {
		return nil, err
	}
	leases := make([]custody.Lease, len(r.sessions))
	for i, session := range r.sessions {
		leases[i] = session.Lease()
	}
	return b.trial(ctx, s, func(ctx context.Context, rows []stack) error {
		return r.store.Tx(ctx, func(ctx context.Context) error {
			held, err := r.store.AssertEach(ctx, leases)
			if err != nil {
				return err
			}
			if len(held) != len(leases) {
				return custody.ErrLost
			}
			_, err = stacks.UpsertAll(ctx, rows)
			return err
		})
	})
}

// owned stores an owner for each character.
func (b bulk) owned(ctx context.Context, s *site, sizes []int) (ids []string, p *pool, err error) {
	for i := range s.scaled(b.characters) {
		ids = append(ids, id(i))
	}
	if err := s.exec(ctx, ownersTable); err != nil {
		return nil, nil, err
	}
	if p, err = openPool(ctx, s, sizes); err != nil {
		return nil, nil, err
	}
	return ids, p, affect(ctx, p, len(ids), `INSERT INTO owners (owner, id) SELECT 1, unnest($1::text[])`, ids)
}

func (b bulk) gorm(ctx context.Context, s *site) (*trial, error) {
	ids, p, err := b.owned(ctx, s, []int{1})
	if err != nil {
		return nil, err
	}
	if err := p.withGORM(s); err != nil {
		return nil, err
	}
	newer := clause.OnConflict{
		Columns:   []clause.Column{{Name: "owner"}, {Name: "slot"}},
		DoUpdates: clause.AssignmentColumns([]string{"template", "count", "durability", "version"}),
		Where:     clause.Where{Exprs: []clause.Expression{gorm.Expr("stacks.version < excluded.version")}},
	}
	return b.trial(ctx, s, func(ctx context.Context, rows []stack) error {
		return p.orm.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
			// GORM would spell the IDs out as parameters; its connection takes them as one array.
			locked, err := tx.Statement.ConnPool.ExecContext(ctx, lockOwners, ids)
			if err != nil {
				return err
			}
			if n, _ := locked.RowsAffected(); n != int64(len(ids)) {
				return errRefused
			}
			return affected(len(rows), tx.Clauses(newer).CreateInBatches(rows, gormBatch))
		})
	})
}

// batched sends one lock statement and one upsert, and nothing else.
func (b bulk) batched(ctx context.Context, s *site) (*trial, error) {
	ids, p, err := b.owned(ctx, s, []int{1})
	if err != nil {
		return nil, err
	}
	return b.trial(ctx, s, func(ctx context.Context, rows []stack) error {
		owners := make([]string, len(rows))
		for i, r := range rows {
			owners[i] = r.Owner
		}
		return pgx.BeginFunc(ctx, p, func(tx pgx.Tx) error {
			if err := affect(ctx, tx, len(ids), lockOwners, ids); err != nil {
				return err
			}
			return affect(ctx, tx, len(rows), upsertEveryStack, columns(owners, rows)...)
		})
	})
}

// perCharacter runs its transactions side by side, on as many connections as is fastest.
func (b bulk) perCharacter(ctx context.Context, s *site) (*trial, error) {
	ids, p, err := b.owned(ctx, s, []int{min(16, s.scaled(b.characters)), min(64, s.scaled(b.characters))})
	if err != nil {
		return nil, err
	}
	t, err := b.trial(ctx, s, func(ctx context.Context, rows []stack) error {
		return parallel(ctx, len(ids), p.size, func(ctx context.Context, i int) error {
			return pgx.BeginFunc(ctx, p, func(tx pgx.Tx) error {
				if err := affect(ctx, tx, 1, lockOwner, ids[i]); err != nil {
					return err
				}
				return upsertOwn(ctx, tx, rows[i*b.slots:(i+1)*b.slots])
			})
		})
	})
	if err != nil {
		return nil, err
	}
	t.pool = p
	return t, nil
}

// upsertOwn writes the rows of one character in one statement.
func upsertOwn(ctx context.Context, tx pgx.Tx, rows []stack) error {
	n, first := len(rows), rows[0]
	if n == 1 {
		return affect(ctx, tx, 1, upsertStack, first.Owner, first.Slot, first.Template, first.Count, first.Durability, first.Version)
	}
	return affect(ctx, tx, n, upsertStacks, columns(first.Owner, rows)...)
}

// columns returns the arguments of an upsert: owner, and then an array for each other column.
func columns[O string | []string](owner O, rows []stack) []any {
	n := len(rows)
	slots, templates, counts, durabilities, versions := make([]int32, n), make([]string, n), make([]int64, n), make([]int32, n), make([]int64, n)
	for i, r := range rows {
		slots[i], templates[i], counts[i], durabilities[i], versions[i] = r.Slot, r.Template, r.Count, r.Durability, r.Version
	}
	return []any{owner, slots, templates, counts, durabilities, versions}
}
