package write

import (
	"context"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// A primary shows a commit before its synchronous standby has it if the wait was cut short, or after a restart.
// A write that builds on such a commit waits for both. An answer that writes nothing has to wait here instead,
// if its caller could take it to mean that earlier work is done.

// Replicated reports whether a read may show a commit that a failover would lose although replication is synchronous.
func (c *Committer) Replicated() bool { return c.traits.Replicated != nil && c.traits.Replicated() }

// AwaitStandby returns once the commits that were visible in these buckets are on the standby, or have been lost
// in a failover. It does no I/O unless the store is Replicated, and it does not retry.
func (c *Committer) AwaitStandby(ctx context.Context, buckets ...int16) error {
	if !c.Replicated() {
		return nil
	}
	bounded, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	err := c.writer.Barrier(bounded, buckets)
	switch {
	case err != nil && ctx.Err() != nil:
		return fault.Context(ctx)
	case err != nil && (bounded.Err() != nil || fault.CodeOf(err) == fault.OutcomeUnknown):
		return fault.New(fault.Unavailable, "the synchronous standby has not confirmed what was read, so a failover could undo it")
	}
	return err
}

// AwaitStandbys is AwaitStandby for every bucket, and retries transient faults.
func (c *Committer) AwaitStandbys(ctx context.Context) error {
	buckets := make([]int16, record.Buckets)
	for i := range buckets {
		buckets[i] = int16(i)
	}
	return c.config.Retry.Do(ctx, func() error { return c.AwaitStandby(ctx, buckets...) })
}

// Confirm returns nil if no failover can undo what these records showed. After a transient fault, read them again.
// It does no I/O unless the store is Replicated.
func (c *Committer) Confirm(ctx context.Context, read ...record.Record) error {
	if !c.Replicated() {
		return nil
	}
	buckets, queries := make([]int16, len(read)), make([]engine.Query, len(read))
	for i, r := range read {
		buckets[i], queries[i].Key = r.Key.Bucket(), r.Key
	}
	if err := c.AwaitStandby(ctx, buckets...); err != nil {
		return err
	}
	// It may have been a new primary that answered.
	now, err := c.loader.Load(ctx, queries...)
	for i, r := range now {
		if r.Token != read[i].Token || r.Version < read[i].Version {
			return fault.New(fault.Unavailable, "a record changed while the standby was confirming it")
		}
	}
	return err
}
