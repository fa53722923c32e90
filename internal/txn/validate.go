package txn

import (
	"context"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/write"
)

// validate reads the heads again. It returns fault.Lost for a displaced session, or write.ErrStale for a changed record.
func (t *Tx) validate(ctx context.Context, sessions bool) error {
	members := t.members
	if !sessions {
		members = nil
	}
	queries := make([]engine.Query, 0, len(members)+len(t.records))
	for _, m := range members {
		queries = append(queries, engine.Query{Key: m.latch.Key()})
	}
	for key, r := range t.records {
		if !r.fresh {
			queries = append(queries, engine.Query{Key: key})
		}
	}
	if len(queries) == 0 {
		return nil
	}
	now, err := t.runner.core.LoadAll(ctx, queries...)
	if err != nil {
		return err
	}
	for i, m := range members {
		if lost := m.Verify(now[i].Head); lost != nil && err == nil {
			err = lost
		}
	}
	for _, r := range now[len(members):] {
		if err == nil && !r.Same(t.records[r.Key].stored.Head) {
			err = write.ErrStale
		}
	}
	return err
}

// explain returns the result of an attempt that failed before its commit. err is the function's, and may be nil.
func (t *Tx) explain(ctx context.Context, err error) error {
	if t.failed != nil {
		return t.failed
	}
	err = t.classify(ctx, err)
	if fault.Transient(err) || ctx.Err() != nil || fault.CodeOf(err) == fault.Lost {
		return err
	}
	// The function may have failed only because it read records at different moments.
	stale := t.awaitImage(ctx)
	switch {
	case stale != nil:
	case t.runner.core.Replicated() && mayMeanDone(err):
		stale = t.confirmReads(ctx, false)
	case !t.Own:
		stale = t.validate(ctx, false)
	}
	if stale != nil {
		return stale
	}
	return t.lose(ctx, err)
}
