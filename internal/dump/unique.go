package dump

import (
	"cmp"
	"context"
	"slices"

	"github.com/ncruces/go-sqlite3"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/index"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/search"
)

// indexCheck finds the records that the store's indexes would refuse, which would stop an import halfway.
type indexCheck struct {
	core    *core.Core
	indexes *index.Set
	take    *sqlite3.Stmt // notes a unique value in the spool, and returns the first record that had it
	found   problems
}

// claim is a record of the input having a value of a unique index.
type claim struct {
	item  *item
	index *index.Index
	value string
}

// fitIndexes returns a fault.Invalid that names the first lines that an index would refuse.
func (s *Staged) fitIndexes(ctx context.Context, c *core.Core) error {
	indexes, err := search.New(c).Definitions(ctx)
	if err != nil || len(indexes.All) == 0 {
		return err
	}
	if err := s.spool.Exec(`CREATE TABLE taken (value TEXT PRIMARY KEY, key TEXT, line INTEGER, item INTEGER, file TEXT) WITHOUT ROWID; BEGIN`); err != nil {
		return err
	}
	take, _, err := s.spool.Prepare(`INSERT INTO taken VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET key = key RETURNING key, line, item, file`)
	if err != nil {
		return err
	}
	defer take.Close()
	k := &indexCheck{core: c, indexes: indexes, take: take}
	var failed error
	err = s.chunks(ctx, recordPhase, func(chunk []item) {
		if failed == nil && !k.found.full() {
			failed = k.check(ctx, chunk)
		}
	})
	return cmp.Or(failed, err, s.spool.Exec(`COMMIT`), k.found.refusal())
}

func (k *indexCheck) load(ctx context.Context, queries []engine.Query) (stored []record.Record, err error) {
	err = k.core.Retry.Do(ctx, func() error {
		stored, err = k.core.LoadAll(ctx, queries...)
		return err
	})
	return stored, err
}

func (k *indexCheck) check(ctx context.Context, chunk []item) error {
	queries := make([]engine.Query, len(chunk))
	for i, it := range chunk {
		queries[i].Key = it.Key
	}
	stored, err := k.load(ctx, queries)
	if err != nil {
		return err
	}
	var claims []claim
	for i := range chunk {
		if stored[i].Version == 0 && !k.found.full() { // any other is skipped
			claims = append(claims, k.claimsOf(&chunk[i])...)
		}
	}
	for few := range slices.Chunk(claims, chunkLines) {
		if err := k.settle(ctx, few); err != nil {
			return err
		}
	}
	return nil
}

// claimsOf returns a record's unique values, and notes any value that is past an index's limits.
func (k *indexCheck) claimsOf(it *item) (claims []claim) {
	kind, _ := it.Key.Split()
	for _, ix := range k.indexes.Of(kind) {
		if keys, err := ix.Advance(index.Keys{}, it.Parts); err != nil {
			k.found.add(it.place, err)
		} else if ix.Unique {
			for _, value := range ix.Entries(keys) {
				claims = append(claims, claim{it, ix, value})
			}
		}
	}
	return claims
}

// settle notes the claims to values that a stored record has, or another of the input.
func (k *indexCheck) settle(ctx context.Context, claims []claim) error {
	queries := make([]engine.Query, len(claims))
	for i, c := range claims {
		queries[i] = engine.Query{Key: c.index.OwnerKey(c.value), Parts: true}
	}
	owners, err := k.load(ctx, queries)
	for i := 0; i < len(claims) && err == nil && !k.found.full(); i++ {
		c, owner, where := claims[i], index.Owner(owners[i]), "in the store"
		if owner == "" {
			err = cmp.Or(k.take.BindText(1, string(queries[i].Key)), k.take.BindText(2, string(c.item.Key)), bindPlace(k.take, 3, c.item.place))
			if err == nil && k.take.Step() {
				owner, where = record.Key(k.take.ColumnText(0)), "on "+columnPlace(k.take, 1).String()
			}
			err = cmp.Or(err, k.take.Err(), k.take.Reset())
		}
		if err == nil && owner != c.item.Key {
			k.found.add(c.item.place, invalid("the index %q is unique, and %s %s has %s too; change one of them",
				c.index.Name, describe(owner), where, index.Describe(c.value)))
		}
	}
	return err
}
