package table

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/custody/custody"
)

func scalar[T any](f *fixture, query string) (v T, err error) {
	err = f.store.Read(f.ctx, func(ctx context.Context, q custody.Querier) (err error) {
		v, err = custody.QueryScalar[T](ctx, q, query)
		return err
	})
	return v, err
}

// shout can be read, but not written.
type shout struct{ text string }

func (s *shout) Scan(src any) error {
	s.text = fmt.Sprint(src, "!")
	return nil
}

func TestQueryHelpersReadStructsThatTableCannotWrite(t *testing.T) {
	onBoth(t, func(f *fixture) {
		type Base struct{ ID, Level int }
		type view struct {
			*Base
			Level    int
			Cry      shout
			Anything any
			Done     chan int
			Loose    map[string]any
		}
		f.Equal([]view{{Base: &Base{ID: 1}, Level: 2, Cry: shout{"hi!"}, Anything: "x"}},
			query[view](f, `SELECT 1 AS "ID", 2 AS level, 'hi' AS cry, 'x' AS anything`))
		f.Equal([]*shout{{"hi!"}}, query[*shout](f, `SELECT 'hi'`))
		f.Equal(place{1, 2}, must(scalar[place](f, `SELECT '{"X":1,"Y":2}'`))(f))
		for query, words := range map[string]string{`SELECT 1 AS id, 2 AS id`: "twice", `SELECT '{}' AS loose`: "interface", `SELECT 1 AS nope`: "nope"} {
			f.refused(f.store.Read(f.ctx, func(ctx context.Context, q custody.Querier) error {
				return errOf(custody.QueryAll[view](ctx, q, query))
			}), custody.ErrSchema, words)
		}
	})
}

func TestPostgresArraysAreReadExactlyOrRefused(t *testing.T) {
	f := onPostgres(t)
	f.Equal([]int{7, 8}, must(scalar[[]int](f, `SELECT '[0:1]={7,8}'::int[]`))(f))
	f.Equal([]string{"1", "true", "null", "a\nb"}, must(scalar[[]string](f, `SELECT ARRAY['1', 'true', 'null', E'a\nb']`))(f))
	f.Equal([]float64{1e-7, 1e300}, must(scalar[[]float64](f, `SELECT ARRAY[1e-7, 1e300]::float8[]`))(f))
	f.Equal([]time.Time{time.Date(2031, 2, 3, 0, 0, 0, 0, time.UTC)}, must(scalar[[]time.Time](f, `SELECT ARRAY['2031-02-03'::date]`))(f))
	for _, array := range []string{`'{1,NULL}'::int[]`, `'{{1},{2}}'::int[]`, `'{300}'::int[]`, `'{a}'::text[]`, `'{1,'::text`, `'{"a":1}'::json`} {
		f.refused(errOf(scalar[[]int8](f, `SELECT `+array)), custody.ErrSchema, "does not fit")
	}

	type maze struct {
		ID      int `db:"id,key"`
		Grid    [][]int
		Version int `db:"version,version"`
	}
	f.exec(`CREATE TABLE mazes (id INT PRIMARY KEY, grid INT[][], version INT)`)
	f.refused(errOf(mapped[maze](f, "mazes").Insert(f.ctx, maze{})), custody.ErrSchema, "make it jsonb")
}

func TestJSONColumnKeepsUnknownMembers(t *testing.T) {
	onBoth(t, func(f *fixture) {
		type rank struct {
			Name string
			Rest custody.Unknown
		}
		type guild struct {
			ID      int `db:"id,key"`
			Ranks   []rank
			Flags   map[string]json.RawMessage
			Version int `db:"version,version"`
		}
		f.exec(`CREATE TABLE guilds (id INT PRIMARY KEY, ranks JSONB, flags JSONB, version INT);
			INSERT INTO guilds VALUES (1, '[{"Name":"a","Colour":7}]', '{"pvp":true,"motto":"hi"}', 1)`)
		guilds := mapped[guild](f, "guilds")
		row := must(guilds.Get(f.ctx, 1))(f)
		row.Ranks[0].Name = "b"
		must(guilds.Update(f.ctx, row))(f)
		f.JSONEq(`[{"Name":"b","Colour":7}]`, must(scalar[string](f, `SELECT ranks FROM guilds`))(f))
		f.JSONEq(`{"pvp":true,"motto":"hi"}`, must(scalar[string](f, `SELECT flags FROM guilds`))(f))
	})
}
