package lease

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/retry"
	"github.com/custody/custody/internal/write"
)

// holderNames remembers the names of holders, which never change.
type holderNames struct {
	mu    sync.Mutex
	names map[int64]string
}

// Holder returns a holder's row. One that has none is expired and nameless.
func (k *Keeper) Holder(ctx context.Context, id int64) (engine.Holder, error) {
	h := engine.Holder{ID: id, Expired: true}
	if k.background.Context().Err() != nil {
		return h, fault.Closed()
	} else if id == record.RollbackHolder {
		return engine.Holder{ID: id, Name: record.RollbackName}, nil
	}
	err := k.call(ctx, func(ctx context.Context) error {
		rows, err := k.db.Holders(ctx, id)
		if len(rows) > 0 {
			h = rows[0]
		}
		return err
	})
	return h, err
}

// HolderName returns the name of a record's holder, or "" for none. It retries transient faults.
func (k *Keeper) HolderName(ctx context.Context, id int64) (string, error) {
	if id == 0 {
		return "", nil
	}
	n := &k.holders
	n.mu.Lock()
	name, ok := n.names[id]
	n.mu.Unlock()
	if ok {
		return name, nil
	}
	err := k.config.Retry.Do(ctx, func() error {
		h, err := k.Holder(ctx, id)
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
func (k *Keeper) Vacant(ctx context.Context, head record.Head) error {
	if head.Holder == 0 || head.Frozen() {
		return head.Readable()
	}
	h := engine.Holder{Name: k.config.Server}
	if head.Holder != k.ID {
		var err error
		if h, err = k.Holder(ctx, head.Holder); err == nil && !h.Expired && h.Age > h.Lease {
			k.beatNow(ctx) // only a beat can expire it
			h, err = k.Holder(ctx, head.Holder)
		}
		if err != nil || h.Expired {
			return err
		}
	}
	held := fault.New(fault.Held, "")
	if held.Holder = h.Name; head.Holder == k.ID {
		held.Detail = "that is this store, so use the record's session"
	}
	return held
}

// Surrender releases a claim without saving anything. It does nothing if the claim is no longer current.
func (k *Keeper) Surrender(ctx context.Context, l Lease) error {
	for {
		r, err := k.loader.One(ctx, engine.Query{Key: l.Key})
		if err != nil {
			return err
		}
		if l.Check(r.Head, false) != nil {
			return k.committer.Confirm(ctx, r)
		}
		err = k.committer.CommitSteps(ctx, write.Cause{Name: "Surrender"}, write.Release(l.Key, write.StateOf(r), r.Schema, nil))
		if !errors.Is(err, write.ErrStale) {
			k.Announce(l.Token)
			return err
		}
	}
}

// Disown surrenders, in the background and until it succeeds, a claim that this process may have but does not use.
func (k *Keeper) Disown(l Lease) {
	k.background.Go(func() {
		pause := retry.NewPause(10*time.Millisecond, BeatInterval(k.config.Lease))
		for k.Surrender(k.background.Context(), l) != nil && pause.Sleep(k.background.Context()) {
		}
	})
}
