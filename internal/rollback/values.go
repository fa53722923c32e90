package rollback

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/history"
	"github.com/custody/custody/internal/index"
	"github.com/custody/custody/internal/record"
)

// change is a member as it is stored, and the value that it is to have.
type change struct {
	now      record.Record
	to       history.Point
	parts    []record.Part
	kept     []string    // the fields to keep that it has, then or now
	stay     []keptField // those of them that stay as they are
	migrated bool        // it would keep some, but they are of another schema
}

type keptField struct {
	name      string
	then, now []byte
}

// holds reports whether the field shows a change in an asset: it is named for it, or has gained or lost its ID.
func (f keptField) holds(asset string) bool {
	id := []byte(asset[strings.LastIndexByte(asset, '/')+1:])
	return !bytes.Equal(f.then, f.now) && (strings.EqualFold(f.name, asset) ||
		len(id) < len(asset) && bytes.Contains(f.then, id) != bytes.Contains(f.now, id))
}

// valuesOf streams what read makes of each member, in order. Values that are read at once share a round trip and its time
// limit, and are in memory together, so it asks for their sizes first. point gives a member's key and the end of its point.
func valuesOf[M, V any](ctx context.Context, b *Rollbacks, members []M, point func(M) (record.Key, int64),
	read func(context.Context, M) (V, error),
) iter.Seq2[V, error] {
	return func(yield func(V, error) bool) {
		for batch := range slices.Chunk(members, batchKeys) {
			moments := make([]engine.Moment, len(batch))
			for i, m := range batch {
				key, ended := point(m)
				moments[i] = engine.Moment{Key: key, At: cmp.Or(ended, math.MaxInt64)}
			}
			sizes, err := b.core.Sizes(ctx, moments)
			for err == nil && len(batch) > 0 {
				n := 0
				for total := int64(0); n < len(batch) && total < batchBytes; n++ {
					total += sizes[n]
				}
				var values []V
				values, err = each(ctx, n, batch[:n], read)
				for i := 0; err == nil && i < n; i++ {
					if !yield(values[i], nil) {
						return
					}
				}
				batch, sizes = batch[n:], sizes[n:]
			}
			if err != nil {
				yield(*new(V), err)
				return
			}
		}
	}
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
			c.stay = append(c.stay, keptField{name, record.PartData(past.Parts, name), present})
			c.parts = record.Patch(c.parts, []record.Part{{Name: name, Data: present}})
		}
	}
	return c, nil
}

// review finds what the members' values would make the rollback fail on, while it can still be refused.
func (c *closure) review(ctx context.Context) error {
	indexes, err := c.indexes(ctx)
	if err != nil {
		return err
	}
	keep, unique := c.request.Keep, uniqueValues{given: map[record.Key]record.Key{}}
	records := slices.DeleteFunc(c.written(), func(m *member) bool {
		kind, _ := m.to.Key.Split()
		return m.to.Key.Reserved() || len(keep) == 0 && len(indexes.Of(kind)) == 0
	})
	unseen := slices.Clone(keep)
	read := func(ctx context.Context, m *member) (change, error) { return c.change(ctx, m.to, keep) }
	for ch, err := range valuesOf(ctx, c.Rollbacks, records, func(m *member) (record.Key, int64) { return m.to.Key, m.to.Ended }, read) {
		if err != nil {
			return err
		}
		if err := record.CheckSize(len(ch.parts), record.Size(ch.parts)); err != nil {
			return record.About(err, ch.to.Key)
		}
		if ch.migrated {
			c.obstruct(Migrated, ch.to.Key)
		}
		for asset, gain := range c.gains[ch.to.Key] {
			if gain != 0 && slices.ContainsFunc(ch.stay, func(f keptField) bool { return f.holds(asset) }) {
				c.obstruct(KeptAsset, ch.to.Key)
			}
		}
		kind, _ := ch.to.Key.Split()
		for _, ix := range indexes.Of(kind) {
			if _, unfit := ix.Advance(index.Keys{}, ch.parts); unfit != nil {
				c.obstruct(Unfit, ch.to.Key)
			}
			unique.note(ix, ch)
		}
		unseen = slices.DeleteFunc(unseen, func(name string) bool { return slices.Contains(ch.kept, name) })
	}
	if len(records) > 0 && len(unseen) > 0 {
		return fault.New(fault.Invalid, "no record in the rollback has a top-level field %.64q to keep", unseen[0])
	}
	return c.findClashes(ctx, unique)
}

func (b *Rollbacks) indexes(ctx context.Context) (set *index.Set, err error) {
	err = b.core.Retry.Do(ctx, func() error {
		set, err = b.core.ReloadIndexes(ctx)
		return err
	})
	return set, err
}

// uniqueValues is the unique values that change hands. Each is known by the key of its owner record.
type uniqueValues struct {
	taken []takenValue
	given map[record.Key]record.Key // by whom
}

type takenValue struct {
	by, ownerRecord record.Key
	index           *index.Index
	value           string
}

func (u *uniqueValues) note(ix *index.Index, c change) {
	if !ix.Unique {
		return
	}
	old, next := ix.EntriesOf(c.now.Parts), ix.EntriesOf(c.parts)
	for _, value := range old {
		if _, stays := slices.BinarySearch(next, value); !stays {
			u.given[ix.OwnerKey(value)] = c.to.Key
		}
	}
	for _, value := range next {
		if _, had := slices.BinarySearch(old, value); !had && value != index.Unfit {
			u.taken = append(u.taken, takenValue{c.to.Key, ix.OwnerKey(value), ix, value})
		}
	}
}

// findClashes looks up each value that is taken back. It holds their owner records, so that nobody takes one first.
func (c *closure) findClashes(ctx context.Context, u uniqueValues) error {
	takers := map[record.Key]record.Key{}
	for batch := range slices.Chunk(u.taken, batchKeys) {
		var keys []record.Key
		owners := map[record.Key]*member{}
		for _, t := range batch {
			keys, owners[t.ownerRecord] = append(keys, t.ownerRecord), &member{to: history.Point{Key: t.ownerRecord, Version: 1}}
		}
		if c.hold != nil {
			if err := c.hold(ctx, slices.Collect(maps.Values(owners))); err != nil {
				return err
			}
		}
		stored, err := c.load(ctx, true, keys...)
		if err != nil {
			return err
		}
		for i, t := range batch {
			owner := index.Owner(stored[i])
			if owner == u.given[t.ownerRecord] || owner == t.by {
				owner = ""
			}
			if owner = cmp.Or(owner, takers[t.ownerRecord]); owner != "" {
				c.clashes = append(c.clashes, Clash{Key: t.by, Index: t.index.Name, Value: index.Describe(t.value), Owner: owner})
			}
			takers[t.ownerRecord] = t.by
		}
	}
	return nil
}
