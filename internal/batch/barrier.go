package batch

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

// Barrier commits nothing but a receipt, on the node of each bucket. A node replicates its log in order, so once that
// is acknowledged, every commit that the node showed before is as durable. It locks no record, and shares its batch.
func (w *Writer) Barrier(ctx context.Context, buckets []int16) error {
	if w.shard == nil || len(buckets) == 0 {
		return w.Commit(ctx, engine.Group{}, nil)
	}
	var (
		all  errgroup.Group
		sent [record.Buckets]bool
	)
	for _, bucket := range buckets {
		if bucket = w.shard(bucket); !sent[bucket] {
			j := w.newJob(ctx, engine.Group{}, nil)
			j.buckets.add(bucket)
			sent[bucket] = true
			all.Go(func() error { return w.submit(j) })
		}
	}
	return all.Wait()
}
