package core

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/custody/custody/internal/batch"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/retry"
)

// holderNames remembers the names of holders, which never change.
type holderNames struct {
	mu    sync.Mutex
	names map[int64]string
}

// Holder returns a holder's row. One that has none is expired and nameless.
func (c *Core) Holder(ctx context.Context, id int64) (engine.Holder, error) {
	h := engine.Holder{ID: id, Expired: true}
	if c.Background.Context().Err() != nil {
		return h, fault.Closed()
	}
	err := c.Call(ctx, func(ctx context.Context) error {
		rows, err := c.Engine.Holders(ctx, id)
		if len(rows) > 0 {
			h = rows[0]
		}
		return err
	})
	return h, err
}

// HolderName returns the name of a record's holder, or "" for none. It retries transient faults.
func (c *Core) HolderName(ctx context.Context, id int64) (string, error) {
	if id == 0 {
		return "", nil
	}
	n := &c.holders
	n.mu.Lock()
	name, ok := n.names[id]
	n.mu.Unlock()
	if ok {
		return name, nil
	}
	err := c.Retry.Do(ctx, func() error {
		h, err := c.Holder(ctx, id)
		name = h.Name
		return err
	})
	if name != "" {
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.names == nil || len(n.names) >= 4096 {
			n.names = map[int64]string{}
		}
		n.names[id] = name
	}
	return name, err
}

// Vacant returns nil if a record may be written or claimed: nobody holds it, or its holder has expired.
// For a live holder it returns fault.Held.
func (c *Core) Vacant(ctx context.Context, head record.Head) error {
	if head.Holder == 0 {
		return nil
	}
	h := engine.Holder{Name: c.Server}
	if head.Holder != c.ID {
		var err error
		if h, err = c.Holder(ctx, head.Holder); err == nil && !h.Expired && h.Age > h.Lease {
			c.beatNow(ctx) // only a beat can expire it
			h, err = c.Holder(ctx, head.Holder)
		}
		if err != nil || h.Expired {
			return err
		}
	}
	held := fault.New(fault.Held, "")
	if held.Holder = h.Name; head.Holder == c.ID {
		held.Detail = "that is this store, so use the record's session"
	}
	return held
}

// Surrender releases a claim without saving anything. It does nothing if the claim is no longer current.
func (c *Core) Surrender(ctx context.Context, l Lease) error {
	for {
		r, err := c.Load(ctx, engine.Query{Key: l.Key})
		if err != nil {
			return err
		}
		if l.Check(r.Head, false) != nil {
			return c.Confirm(ctx, r)
		}
		err = c.Writer.Commit(ctx, engine.Group{Ops: []engine.Op{Release(l.Key, r.Head, r.Schema, nil)}}, nil)
		if !errors.Is(err, batch.ErrStale) {
			c.Announce(l.Token)
			return err
		}
	}
}

// Disown surrenders, in the background and until it succeeds, a claim that this process may have but does not use.
func (c *Core) Disown(l Lease) {
	c.Background.Go(func() {
		pause := retry.NewPause(10*time.Millisecond, BeatInterval(c.Lease))
		for c.Surrender(c.Background.Context(), l) != nil && pause.Sleep(c.Background.Context()) {
		}
	})
}
