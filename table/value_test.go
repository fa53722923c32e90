package table

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/postgres"
)

type (
	level   int16
	rarity  string
	talents map[string]int
)

func (t *talents) Value() (driver.Value, error) { return json.Marshal(t) }

func (t *talents) Scan(src any) error { return json.Unmarshal(src.([]byte), t) }

type hero struct {
	ID      int64 `db:"id,key"`
	Level   level
	Hits    uint32
	Speed   float32
	X       float64
	Alive   bool
	Name    string
	Title   *string
	Guild   sql.NullInt64
	Seen    time.Time
	Banned  *time.Time
	Face    []byte
	Skills  []int64
	Levels  []level
	Tags    []string
	Looks   json.RawMessage
	Talents talents
	Version int64 `db:"version,version"`
	Hovered bool  `db:"-"`
}

func (h hero) inUTC() hero {
	if h.Seen = h.Seen.UTC(); h.Banned != nil {
		h.Banned = new(h.Banned.UTC())
	}
	return h
}

func roundTrip(f *fixture) {
	f.exec(`CREATE TABLE heroes (id BIGINT PRIMARY KEY, level SMALLINT, hits BIGINT, speed REAL, x DOUBLE PRECISION, alive BOOLEAN,
		name TEXT, title TEXT, guild INTEGER, seen TIMESTAMPTZ, banned TIMESTAMP, face BYTEA, skills BIGINT[], levels INTEGER[],
		tags TEXT[], looks JSON, talents JSONB, version BIGINT)`)
	heroes := mapped[hero](f, "heroes")
	at := time.Date(2031, 2, 3, 4, 5, 6, 789012000, time.FixedZone("", -5*3600))
	rows := []hero{
		{ID: math.MinInt64},
		{ID: 0, Title: new(""), Face: []byte{}, Skills: []int64{}, Levels: []level{}, Tags: []string{}, Talents: talents{}, X: math.Inf(-1)},
		{ID: 1, Name: "NULL", Title: new("NULL"), Skills: []int64{7}, Tags: []string{"NULL", "", " a,b ", "{}"}, X: math.SmallestNonzeroFloat64},
		{ID: 2, Name: "2031-02-03 04:05:06.000000000+00:00", Face: []byte("123"), Looks: []byte("123")},
		{
			ID: math.MaxInt64, Level: -3, Hits: math.MaxUint32, Speed: 0.1, X: math.MaxFloat64, Alive: true, Name: "a\"b\\c',{é}\n",
			Title: new(` \x00"`), Guild: sql.NullInt64{Int64: 4, Valid: true}, Seen: at, Banned: &at, Face: []byte{0, 255, '\\', '"'},
			Skills: []int64{math.MinInt64, 0, math.MaxInt64}, Levels: []level{1, 2}, Tags: []string{"\"\\\n", "<é>"},
			Looks: []byte(`{"hair": "\"red\""}`), Talents: talents{"fire\\": 2},
		},
	}
	check := func() {
		f.Helper()
		for _, want := range rows {
			f.Equal(want.inUTC(), must(heroes.Get(f.ctx, want.ID))(f).inUTC())
		}
	}
	for i := range rows {
		inserted := must(heroes.Insert(f.ctx, rows[i]))(f)
		rows[i].Version = 1
		f.Equal(rows[i].inUTC(), inserted.inUTC())
		rows[i].Version = must(heroes.Update(f.ctx, inserted))(f).Version
	}
	check()
	f.exec(`DELETE FROM heroes`)
	f.Equal(len(rows), must(heroes.UpsertAll(f.ctx, rows))(f).Applied)
	check()
	f.Equal([]int{0, 1, 2, 3, 4}, must(heroes.UpsertAll(f.ctx, rows, SkipStale))(f).Stale)
}

func TestValuesRoundTrip(t *testing.T) {
	onBoth(t, roundTrip)
	t.Run("pgbouncer", func(t *testing.T) { roundTrip(newFixture(t, postgres.URL(testbed.PgBouncer(t)), true)) })
	for _, mode := range []string{"exec", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) {
			roundTrip(newFixture(t, postgres.URL(testbed.Postgres(t)+"&default_query_exec_mode="+mode), true))
		})
	}
}

func TestUnstorableValueIsNamed(t *testing.T) {
	onBoth(t, func(f *fixture) {
		type wide struct {
			hero
			Big uint64
		}
		heroes := mapped[wide](f, "heroes")
		for column, row := range map[string]wide{
			"name":  {hero: hero{Name: "\xff"}},
			"title": {hero: hero{Title: new("a\x00b")}},
			"tags":  {hero: hero{Tags: []string{"\xff"}}},
			"x":     {hero: hero{X: math.NaN()}},
			"big":   {Big: math.MaxUint64},
		} {
			row.Version = 1
			batch := []wide{{hero: hero{ID: 1, Version: 1}}, row}
			f.refused(errOf(heroes.UpsertAll(f.ctx, batch)), custody.ErrInvalid, fmt.Sprintf("row 1: column %q", column))
			f.refused(errOf(heroes.Insert(f.ctx, row)), custody.ErrInvalid, column)
		}
	})
}

func TestNullInAListIsNotReadAsZero(t *testing.T) {
	onBoth(t, func(f *fixture) {
		type bar struct {
			ID      int `db:"id,key"`
			Keys    []int
			Version int `db:"version,version"`
		}
		f.exec(`CREATE TABLE bars (id INTEGER PRIMARY KEY, keys JSONB, version INTEGER); INSERT INTO bars VALUES (1, '[1, null]', 1)`)
		bars := mapped[bar](f, "bars")
		f.refused(errOf(bars.Get(f.ctx, 1)), custody.ErrSchema, "NULL element")
		must(bars.UpsertAll(f.ctx, []bar{{1, []int{1, 2}, 2}}))(f)
		f.Equal([]int{1, 2}, must(bars.Get(f.ctx, 1))(f).Keys)
	})
}

func TestPostgresColumnTypes(t *testing.T) {
	f := onPostgres(t)
	type loot struct {
		ID      string    `db:"id,key"`
		Code    string    `db:"code,key"`
		Day     time.Time `db:"day,key"`
		Rarity  rarity
		Drops   []rarity
		Price   string
		Weight  float64
		Count   int64
		Label   string
		Secret  string
		Place   string
		Area    string
		Bound   bool
		Version int `db:"version,version"`
	}
	f.exec(`CREATE TYPE rarity AS ENUM ('common', 'rare'); CREATE TYPE place AS (x int, y int);
		CREATE DOMAIN label AS VARCHAR(5) NOT NULL; CREATE DOMAIN positive AS INTEGER CHECK (VALUE > 0);
		CREATE TABLE loot (id UUID, code CHAR(3), day DATE, rarity rarity, drops rarity[], price NUMERIC, weight NUMERIC(5, 2),
			count positive, label label, secret BYTEA, place place, area BOX, bound SMALLINT, version SMALLINT, PRIMARY KEY (id, code, day))`)
	table := mapped[loot](f, "loot")
	day := time.Date(2031, 2, 3, 0, 0, 0, 0, time.UTC)
	want := loot{"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "ab ", day, "rare", []rarity{"rare", "common"},
		"123456789012345678901234567890.01", 1.25, 3, "sword", `\x41`, "(1,2)", "(2,2),(1,1)", true, 1}

	// The same key, as PostgreSQL does not spell it.
	given := want
	given.ID, given.Code = "A0EEBC999C0B4EF8BB6D6BB9BD380A11", "ab"
	given.Day = time.Date(2031, 2, 3, 0, 0, 0, 0, time.FixedZone("", 9*3600))
	old := want
	old.Code = "old"
	must(table.Insert(f.ctx, old))(f)
	f.Equal(Result{Applied: 1, Stale: []int{0}}, must(table.UpsertAll(f.ctx, []loot{old, given}, SkipStale))(f))
	f.Equal(want, must(table.Get(f.ctx, given.ID, given.Code, given.Day))(f))

	for words, spoil := range map[string]func(*loot){
		"too long for type character(3)":         func(l *loot) { l.Code = "abcd" },
		"too long for type character varying(5)": func(l *loot) { l.Label = "longsword" },
		"out of range":                           func(l *loot) { l.Count = 1 << 40 },
		"positive_check":                         func(l *loot) { l.Count = -1 },
		"enum rarity":                            func(l *loot) { l.Rarity = "epic" },
	} {
		bad := want
		bad.Version++
		spoil(&bad)
		f.ErrorContains(errOf(table.UpsertAll(f.ctx, []loot{bad})), words)
		f.ErrorContains(table.Upsert(f.ctx, bad), words)
	}
	f.Equal(want, must(table.Get(f.ctx, want.ID, want.Code, want.Day))(f))
}

func TestBulkSaveFollowsAnAlteredColumn(t *testing.T) {
	f := onPostgres(t)
	must(f.items.UpsertAll(f.ctx, slots(1, 1)))(f)
	f.exec(`ALTER TABLE items ALTER slot TYPE BIGINT`)
	f.Equal(1, must(f.items.UpsertAll(f.ctx, []item{{"bob", math.MaxInt, "axe", 1}}))(f).Applied)
}
