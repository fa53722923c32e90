package batch

import (
	"context"
	"sync"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/retry"
)

// Tx is a database transaction with a lane of its own, so that its lost reply can be resolved like any other.
type Tx struct {
	engine.Tx
	w     *Writer
	lane  *lane // nil once the transaction has ended
	batch engine.Batch
	// freeSlot runs when the transaction ends or its ctx does, whichever is first, since its function may hang.
	freeSlot func()
}

// Begin starts a transaction that can write. It is rolled back if ctx ends before Commit.
func (w *Writer) Begin(ctx context.Context, readCommitted bool) (*Tx, error) {
	// The lane's row must be older than the transaction's snapshot, so the lane comes first.
	// The slots keep callers that wait for a connection from each opening one.
	select {
	case w.txSlots <- struct{}{}:
	case <-ctx.Done():
		return nil, fault.Context(ctx)
	}
	l, batch, err := w.takeLaneIn(ctx, 0)
	if err != nil {
		<-w.txSlots
		return nil, err
	}
	tx, err := w.db.Begin(ctx, engine.TxOptions{ReadCommitted: readCommitted})
	if err != nil {
		w.lanes.put(l)
		<-w.txSlots
		return nil, err
	}
	free := sync.OnceFunc(func() { <-w.txSlots })
	unwatch := context.AfterFunc(ctx, free)
	return &Tx{Tx: tx, w: w, lane: l, batch: batch, freeSlot: func() { unwatch(); free() }}, nil
}

// Rollback is as engine.Tx describes it.
func (t *Tx) Rollback() error {
	if t.lane == nil {
		return nil
	}
	err := t.Tx.Rollback()
	t.w.lanes.put(t.lane)
	t.lane = nil
	t.freeSlot()
	return err
}

// Commit applies a group and commits. Its results are those of Writer.Commit, but a locked record is a transient fault.
func (t *Tx) Commit(ctx context.Context, g engine.Group, watcher Watcher) error {
	w, l := t.w, t.lane
	j := w.newJob(ctx, g, watcher)
	if !j.send() {
		_ = t.Rollback()
		return j.wait()
	}
	t.lane, t.batch.Groups, t.batch.Wait = nil, []engine.Group{g}, true
	commit := func() {
		defer t.freeSlot()
		var verdict engine.Verdict
		err := retry.Within(context.Background(), w.timeout(j.size), func(ctx context.Context) (err error) {
			verdict, err = t.Tx.Commit(ctx, t.batch)
			return err
		})
		switch {
		case !w.landed(l, t.batch, []*job{j}, err):
		case err == nil && verdict == engine.Locked:
			j.end(fault.New(fault.Unavailable, "another transaction has a record locked"))
		case err == nil:
			w.judge(j, verdict)
		default:
			j.end(err)
		}
	}
	if ctx.Done() == nil || !w.background.Go(commit) {
		commit()
	}
	return j.wait()
}
