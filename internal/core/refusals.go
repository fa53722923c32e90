package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/history"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

const (
	// RefusalPeriod is the span of time that one stored count of refusals covers.
	RefusalPeriod = 5 * time.Minute
	// refusalDelay is how long a refusal waits to be stored, so that a flood of them costs one write.
	refusalDelay = 5 * time.Second

	maxRefusalNames  = 100 // in one period; later ones are counted together
	maxRefusalDetail = 500 // bytes
	otherRefusals    = "(other)"
)

// Refusals counts the unbalanced transactions of one name and one server, within a RefusalPeriod.
type Refusals struct {
	Name   string    `json:"name"`
	Server string    `json:"server"`
	Count  int64     `json:"count"`
	Last   time.Time `json:"last"`
	Detail string    `json:"detail"` // what did not add up in the last one
}

// refusalCounts is what this process has refused in one period. It is stored whole, so storing it again is harmless.
type refusalCounts struct {
	key          record.Key
	byName       map[[2]string]Refusals
	seen, stored int64
}

// refusalBook has the counts of the present period, and those of earlier ones that are not yet stored.
type refusalBook struct {
	mu      sync.Mutex
	periods map[int64]*refusalCounts
	due     bool // a goroutine is going to store them
}

// refusalPrefix starts the keys of a period. Later periods sort first.
func refusalPrefix(start time.Time) record.Key {
	return record.NewKey(record.RefusedKind, fmt.Sprintf("%016x/", math.MaxInt64-max(start.UnixMicro(), 0)))
}

// CountRefusal notes a transaction that did not balance. server is empty for this process. The count reaches the store
// within seconds, or when the core closes, and stays as long as history does.
func (c *Core) CountRefusal(name, server, detail string) {
	b, now := &c.refusals, time.Now().UTC()
	start, server := now.Truncate(RefusalPeriod), cmp.Or(server, c.Server)
	b.mu.Lock()
	defer b.mu.Unlock()
	counts := b.periods[start.Unix()]
	if counts == nil {
		counts = &refusalCounts{key: refusalPrefix(start) + record.Key(fmt.Sprintf("%x", record.Random())), byName: map[[2]string]Refusals{}}
		if b.periods == nil {
			b.periods = map[int64]*refusalCounts{}
		}
		b.periods[start.Unix()] = counts
	}
	if _, known := counts.byName[[2]string{name, server}]; !known && len(counts.byName) >= maxRefusalNames {
		name, server = otherRefusals, otherRefusals
	}
	if len(detail) > maxRefusalDetail {
		detail = strings.ToValidUTF8(detail[:maxRefusalDetail], "") + "…"
	}
	names := [2]string{name, server}
	counts.byName[names] = Refusals{name, server, counts.byName[names].Count + 1, now, detail}
	counts.seen++
	b.due = b.due || c.Background.Go(c.keepStoringRefusals)
}

// keepStoringRefusals runs until every count is stored. After an error, the next round tries again.
func (c *Core) keepStoringRefusals() {
	for b, ctx, due := &c.refusals, c.Background.Context(), true; due; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(refusalDelay):
		}
		_ = c.storeRefusals(ctx)
		b.mu.Lock()
		due = len(b.unstored()) > 0
		b.due = due
		b.mu.Unlock()
	}
}

// unstored returns the counts that are ahead of the store, and forgets past periods that are not. The caller holds b.mu.
func (b *refusalBook) unstored() (ahead []*refusalCounts) {
	for start, counts := range b.periods {
		if counts.seen > counts.stored {
			ahead = append(ahead, counts)
		} else if time.Since(time.Unix(start, 0)) > RefusalPeriod {
			delete(b.periods, start)
		}
	}
	return ahead
}

// storeRefusals writes the counts that are ahead of the store, unless history is off. Only one call may run at a time.
func (c *Core) storeRefusals(ctx context.Context) error {
	b := &c.refusals
	b.mu.Lock()
	ahead := b.unstored()
	b.mu.Unlock()
	if len(ahead) == 0 {
		return nil
	}
	stored, err := c.Load(ctx, engine.Query{Key: history.SettingsKey, Parts: true}) // History cannot be read while the core closes
	if err != nil {
		return err
	}
	settings, err := history.SettingsOf(stored)
	if err != nil {
		return err
	}
	for _, counts := range ahead {
		b.mu.Lock()
		seen, all := counts.seen, slices.Collect(maps.Values(counts.byName))
		b.mu.Unlock()
		if !settings.Off {
			if err := c.writeRefusals(ctx, counts.key, all); err != nil {
				return err
			}
		}
		b.mu.Lock()
		counts.stored = seen
		b.mu.Unlock()
	}
	return nil
}

func (c *Core) writeRefusals(ctx context.Context, key record.Key, all []Refusals) error {
	data, err := json.Marshal(all, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	parts := []record.Part{{Name: record.ValuePart, Data: data}}
	for err = write.ErrStale; errors.Is(err, write.ErrStale); { // an earlier write that was cut short can still land
		var r record.Record
		if r, err = c.Load(ctx, engine.Query{Key: key}); err == nil {
			err = c.CommitSteps(ctx, write.Cause{Name: "CountRefusals"}, write.Replace(key, write.StateOf(r), r.Written(0), parts))
		}
	}
	return err
}

// storeLastRefusals is for Close, which must not wait for a database that is down.
func (c *Core) storeLastRefusals() {
	if !c.Healthy() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), c.Timeout())
	defer cancel()
	if err := c.storeRefusals(ctx); err != nil {
		c.Logger.Warn("custody: the count of unbalanced transactions could not be stored", slog.Any("error", err))
	}
}

// StoredRefusals streams the stored counts of every process by period, latest first, from the period of a time back.
func (c *Core) StoredRefusals(ctx context.Context, until time.Time) iter.Seq2[Refusals, error] {
	return func(yield func(Refusals, error) bool) {
		kind := record.NewKey(record.RefusedKind, "")
		for r, err := range c.Scan(ctx, engine.Range{Prefix: kind, After: refusalPrefix(until.Truncate(RefusalPeriod)), Parts: true}) {
			var all []Refusals
			if err == nil && json.Unmarshal(record.PartData(r.Parts, record.ValuePart), &all) != nil {
				err = fault.New(fault.Database, "the count of refusals %q is damaged", r.Key)
			}
			if err != nil {
				yield(Refusals{}, err)
				return
			}
			for _, refusals := range all {
				if !yield(refusals, nil) {
					return
				}
			}
		}
	}
}
