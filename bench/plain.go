package main

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/custody/custody"
)

// The baselines' tables have Custody's layout, collation, fill factors and compression.
const (
	ownersTable = `
CREATE TABLE owners (owner int8 NOT NULL, id text COLLATE "C" PRIMARY KEY) WITH (fillfactor = 50);`
	partsTable = `
CREATE TABLE parts (
	version int8 NOT NULL, id text COLLATE "C", name text COLLATE "C", data bytea NOT NULL, PRIMARY KEY (id, name)
) WITH (fillfactor = 70);
DO $$ BEGIN ALTER TABLE parts ALTER data SET COMPRESSION lz4; EXCEPTION WHEN feature_not_supported THEN NULL; END $$;`
)

// Every baseline is server 1, and an owner of 0 is nobody.
const (
	lockOwner  = `SELECT FROM owners WHERE id = $1 AND owner = 1 FOR UPDATE`
	lockOwners = `SELECT FROM owners WHERE id = ANY ($1) AND owner = 1 ORDER BY id FOR UPDATE`
	newerPart  = ` ON CONFLICT (id, name) DO UPDATE SET version = excluded.version, data = excluded.data
		WHERE parts.version < excluded.version`
	upsertPart  = `INSERT INTO parts (id, name, version, data) VALUES ($1, $2, $3, $4)` + newerPart
	upsertParts = `INSERT INTO parts (id, name, version, data)
		SELECT id, $2, version, data FROM unnest($1::text[], $3::int8[], $4::bytea[]) AS u (id, version, data)` + newerPart
	updatePart   = `UPDATE parts SET version = $3, data = $4 WHERE id = $1 AND name = $2 AND version = $3 - 1::int8`
	insertRecord = `WITH head AS (INSERT INTO owners (id, owner) VALUES ($1, 1))
		INSERT INTO parts (id, name, version, data) SELECT $1, name, 1, data FROM unnest($2::text[], $3::bytea[]) AS u (name, data)`
	selectRecord = `SELECT id, name, data FROM parts WHERE id = $1`
	selectAll    = `SELECT id, name, data FROM parts ORDER BY id`
)

var errRefused = errors.New("the baseline's write was refused")

// A memory is a baseline's copy of its records, each of which has one writer.
type memory[T any] struct {
	*ledger[T]
	values   []T
	versions []int64
}

func newMemory[T any](sh shape[T], n int) memory[T] {
	m := memory[T]{newLedger(sh, n), make([]T, n), make([]int64, n)}
	for i := range n {
		m.values[i], m.versions[i] = sh.build(i), 1
	}
	return m
}

// change changes record i in place, and returns its next version and the JSON of the one part that differs.
func (m memory[T]) change(i int, n int64) (version int64, data []byte, err error) {
	m.add(&m.values[i], n)
	m.versions[i]++
	data, err = json.Marshal(field(&m.values[i], m.part))
	return m.versions[i], data, err
}

// field returns a pointer to a top-level field.
func field[T any](v *T, name string) any {
	return reflect.ValueOf(v).Elem().FieldByName(name).Addr().Interface()
}

// split encodes every top-level field.
func split[T any](v *T) (names []string, parts [][]byte, err error) {
	for f, value := range reflect.ValueOf(v).Elem().Fields() {
		data, err := json.Marshal(value.Addr().Interface())
		if err != nil {
			return nil, nil, err
		}
		names, parts = append(names, f.Name), append(parts, data)
	}
	return names, parts, nil
}

// cursor is what the rows of pgx and of database/sql have in common.
type cursor interface {
	Next() bool
	Scan(...any) error
	Err() error
}

// assemble decodes rows of (id, name, data), which must be grouped by id.
func assemble[T any](rows cursor) records[T] {
	return func(yield func(custody.Record[T], error) bool) {
		var r custody.Record[T]
		var id, name string
		var data []byte
		for rows.Next() {
			err := rows.Scan(&id, &name, &data)
			if err == nil {
				if id != r.ID {
					if r.ID != "" && !yield(r, nil) {
						return
					}
					r = custody.Record[T]{ID: id}
				}
				err = json.Unmarshal(data, field(&r.Value, name))
			}
			if err != nil {
				yield(r, err)
				return
			}
		}
		if err := rows.Err(); err != nil || r.ID != "" {
			yield(r, err)
		}
	}
}

// A plain is a baseline's side of a row on PostgreSQL.
type plain[T any] struct {
	memory[T]
	*pool
}

// openPlain stores n records that the baseline owns. sizes are the pool sizes to choose from.
func openPlain[T any](ctx context.Context, s *site, sh shape[T], n int, sizes []int) (p plain[T], err error) {
	if err := s.exec(ctx, ownersTable+partsTable); err != nil {
		return p, err
	}
	if p.pool, err = openPool(ctx, s, sizes); err != nil {
		return p, err
	}
	p.memory = newMemory(sh, n)
	return p, inBatches(ctx, n, 100, 4, func(ctx context.Context, from, to int) error {
		return pgx.BeginFunc(ctx, p, func(tx pgx.Tx) error {
			for i := from; i < to; i++ {
				if err := insert(ctx, tx, p.ids[i], &p.values[i]); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func (p plain[T]) trial(workers int, op func(context.Context, int) error) *trial {
	return &trial{workers: workers, op: op, pool: p.pool, verify: func(ctx context.Context) error {
		return p.audit(query[T](ctx, p, selectAll))
	}}
}

// querier is a pool, a connection or a transaction of pgx.
type querier interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// affect runs a statement that must reach exactly n rows.
func affect(ctx context.Context, q querier, n int, sql string, args ...any) error {
	tag, err := q.Exec(ctx, sql, args...)
	if err == nil && tag.RowsAffected() != int64(n) {
		return errRefused
	}
	return err
}

func insert[T any](ctx context.Context, q querier, id string, v *T) error {
	names, parts, err := split(v)
	if err != nil {
		return err
	}
	return affect(ctx, q, len(names), insertRecord, id, names, parts)
}

func query[T any](ctx context.Context, q querier, sql string, args ...any) records[T] {
	return func(yield func(custody.Record[T], error) bool) {
		rows, _ := q.Query(ctx, sql, args...) // rows reports the error too
		defer rows.Close()
		assemble[T](rows)(yield)
	}
}

func load[T any](ctx context.Context, q querier, id string) (v T, err error) {
	err = pgx.ErrNoRows
	for r, failure := range query[T](ctx, q, selectRecord, id) {
		v, err = r.Value, failure
	}
	return v, err
}

// saveMany stores a change by amounts[k] to each record first+k, with one ordered lock and one upsert.
func (p plain[T]) saveMany(ctx context.Context, first int, amounts []int64) error {
	return p.saveManyBy(ctx, upsertParts, first, amounts)
}

// saveManyBy is saveMany with another statement in place of upsertParts.
func (p plain[T]) saveManyBy(ctx context.Context, upsert string, first int, amounts []int64) (err error) {
	n := len(amounts)
	ids, versions, parts := p.ids[first:first+n], make([]int64, n), make([][]byte, n)
	for k, amount := range amounts {
		if versions[k], parts[k], err = p.change(first+k, amount); err != nil {
			return err
		}
	}
	err = pgx.BeginFunc(ctx, p, func(tx pgx.Tx) error {
		if err := affect(ctx, tx, n, lockOwners, ids); err != nil {
			return err
		}
		return affect(ctx, tx, n, upsert, ids, p.part, versions, parts)
	})
	for k, amount := range amounts {
		err = p.note(first+k, amount, err)
	}
	return err
}

// saveLocked stores a change to record i in a transaction that first runs lock on its owner.
func (p plain[T]) saveLocked(ctx context.Context, i int, lock string) error {
	version, data, err := p.change(i, 1)
	if err != nil {
		return err
	}
	return p.note(i, 1, pgx.BeginFunc(ctx, p, func(tx pgx.Tx) error {
		if err := affect(ctx, tx, 1, lock, p.ids[i]); err != nil {
			return err
		}
		return affect(ctx, tx, 1, upsertPart, p.ids[i], p.part, version, data)
	}))
}
