package core

import (
	"context"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/retry"
)

// slowly makes a call that may pass over many rows, and so gets longer than a round trip. It retries transient faults.
func (c *Core) slowly(ctx context.Context, call func(context.Context) error) error {
	if c.Background.Context().Err() != nil {
		return fault.Closed()
	}
	return c.Retry.Do(ctx, func() error { return retry.Within(ctx, c.Timeout()+c.MaxWait, call) })
}

// Seek reads the entries of indexes. It retries transient faults.
func (c *Core) Seek(ctx context.Context, seeks ...engine.Seek) (found []engine.Found, err error) {
	err = c.slowly(ctx, func(ctx context.Context) error {
		found, err = c.db.Seek(ctx, seeks...)
		return err
	})
	return found, err
}

// Require is as engine.Indexes describes it. It retries transient faults.
func (c *Core) Require(ctx context.Context, version int64) error {
	return c.slowly(ctx, func(ctx context.Context) error { return c.db.Require(ctx, version) })
}

// RemoveEntries removes every entry of an index that nobody maintains. It retries transient faults.
func (c *Core) RemoveEntries(ctx context.Context, index int64) (err error) {
	for more := true; more && err == nil; {
		err = c.slowly(ctx, func(ctx context.Context) (err error) {
			more, err = c.db.RemoveEntries(ctx, index)
			return err
		})
	}
	return err
}

// Post leaves a signal and tells its holder. It retries transient faults.
func (c *Core) Post(ctx context.Context, s engine.Signal) error {
	defer c.Announce(s.Holder)
	return c.slowly(ctx, func(ctx context.Context) error { return c.db.Post(ctx, s) })
}
