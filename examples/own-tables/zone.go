package main

import (
	"context"
	"fmt"

	"github.com/custody/custody"
	"github.com/custody/custody/table"
)

// schema returns the game's tables. Custody neither creates nor changes them.
func schema(dialect custody.Dialect) string {
	generatedKey := "BIGSERIAL PRIMARY KEY"
	if dialect == custody.SQLite {
		generatedKey = "INTEGER PRIMARY KEY AUTOINCREMENT"
	}
	return `
CREATE TABLE IF NOT EXISTS demo_characters (name TEXT PRIMARY KEY, xp BIGINT NOT NULL, version BIGINT NOT NULL);
CREATE TABLE IF NOT EXISTS demo_gear (id ` + generatedKey + `, owner TEXT NOT NULL, name TEXT NOT NULL, stats JSONB, version BIGINT NOT NULL);
CREATE INDEX IF NOT EXISTS demo_gear_owner ON demo_gear (owner)`
}

type character struct {
	Name    string `db:"name,key"`
	XP      int64  `db:"xp"`
	Version int64  `db:"version,version"`
}

type item struct {
	ID      int64          `db:"id,key"` // the database chooses it
	Owner   string         `db:"owner"`
	Name    string         `db:"name"`
	Stats   map[string]int `db:"stats"` // stored as JSON
	Version int64          `db:"version,version"`
}

// player is a character in play. Its record holds no data: the claim only says which zone may write the rows.
type player struct {
	character
	claim *custody.Session[struct{}]
}

// gain changes the character in memory. Raising the version makes this state beat every earlier one.
func (p *player) gain(xp int64) {
	p.XP += xp
	p.Version++
}

// zone is one game server.
type zone struct {
	store      *custody.Store
	claims     *custody.Kind[struct{}]
	characters *table.Table[character]
	items      *table.Table[item]
}

func newZone(store *custody.Store) (z *zone, err error) {
	z = &zone{store: store}
	if z.claims, err = custody.NewKind(store, "demo_character", custody.KindOptions[struct{}]{}); err != nil {
		return nil, err
	}
	if z.characters, err = table.New[character](store, "demo_characters"); err != nil {
		return nil, err
	}
	z.items, err = table.New[item](store, "demo_gear")
	return z, err
}

// create makes a character's record and row in one commit.
func (z *zone) create(ctx context.Context, name string) error {
	return z.store.Tx(ctx, func(ctx context.Context) error {
		if _, err := z.claims.Create(ctx, name, struct{}{}); err != nil {
			return err
		}
		_, err := z.characters.Insert(ctx, character{Name: name})
		return err
	})
}

// login claims first and loads second, so that it sees the last holder's final flush.
func (z *zone) login(ctx context.Context, name string) (*player, error) {
	claim, err := z.claims.Claim(ctx, name)
	if err != nil {
		return nil, err
	}
	// Without this call, a claim by another zone would release the character at once, before its final flush.
	// A game's loop selects on the channel, and calls logout within Options.Grace.
	claim.Wanted()
	row, err := z.characters.Get(ctx, name)
	if err != nil {
		_ = claim.Release(ctx) // err says more
		return nil, err
	}
	return &player{row, claim}, nil
}

// give moves an item, as long as this zone holds both players.
func (z *zone) give(ctx context.Context, id int64, from, to *player) error {
	return z.store.Tx(ctx, func(ctx context.Context) error {
		for _, p := range []*player{from, to} {
			if err := z.store.Assert(ctx, p.claim.Lease()); err != nil {
				return err
			}
		}
		it, err := z.items.Get(ctx, id)
		if err != nil {
			return err
		}
		if it.Owner != from.Name {
			return fmt.Errorf("%s has no item %d", from.Name, id)
		}
		it.Owner = to.Name
		_, err = z.items.Update(ctx, it)
		return err
	})
}

// snapshot is what the game loop copies for a periodic save, which can then run on another goroutine.
type snapshot struct {
	leases []custody.Lease
	rows   []character
}

func takeSnapshot(players ...*player) (s snapshot) {
	for _, p := range players {
		s.leases, s.rows = append(s.leases, p.claim.Lease()), append(s.rows, p.character)
	}
	return s
}

// save writes the rows of the players that this zone still holds, and returns how many it wrote.
func (z *zone) save(ctx context.Context, s snapshot) (saved int, err error) {
	err = z.store.Tx(ctx, func(ctx context.Context) error {
		held, err := z.store.AssertEach(ctx, s.leases)
		if err != nil {
			return err
		}
		rows := make([]character, len(held))
		for i, at := range held {
			rows[i] = s.rows[at]
		}
		// A character that has not changed since its last save is stale, and that is no fault.
		result, err := z.characters.UpsertAll(ctx, rows, table.SkipStale)
		saved = result.Applied
		return err
	})
	return saved, err
}

// logout makes the final flush and the release one commit.
func (z *zone) logout(ctx context.Context, p *player) error {
	row := p.character
	row.Version++ // above any save of the same state
	return z.store.Tx(ctx, func(ctx context.Context) error {
		if err := z.store.Assert(ctx, p.claim.Lease(), custody.AllowUnclaimed); err != nil {
			return err
		}
		if err := z.characters.Upsert(ctx, row); err != nil {
			return err
		}
		return p.claim.Release(ctx)
	})
}
