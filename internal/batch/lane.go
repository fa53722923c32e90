package batch

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/retry"
)

// lane is a writer's receipt: a row that each of its commits updates. Whoever has the lane has it alone,
// until the outcome of its last commit is known.
type lane struct {
	id, seq int64
	opened  [record.Buckets]bool
}

// lanes keeps idle lanes for reuse, so that their rows do not multiply.
type lanes struct {
	mu   sync.Mutex
	idle []*lane
}

func (ls *lanes) get() *lane {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if len(ls.idle) == 0 {
		return &lane{id: record.Random()}
	}
	l := ls.idle[len(ls.idle)-1]
	ls.idle = ls.idle[:len(ls.idle)-1]
	return l
}

func (ls *lanes) put(l *lane) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.idle = append(ls.idle, l)
}

// forget drops the idle lanes. Rows are swept a holder at a time, so when one is gone the others are too.
func (ls *lanes) forget() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.idle = nil
}

// home is the bucket for the receipts of commits that have no bucket of their own, or do not know it yet.
type home struct {
	bucket  atomic.Int32
	doubted atomic.Bool // a commit there has failed, so its node may be down
}

func (h *home) doubt(bucket int16) {
	if int32(bucket) == h.bucket.Load() {
		h.doubted.Store(true)
	}
}

// homeTries is how many buckets one caller tries, in search of a node that is up.
const homeTries = 8

// takeLaneIn is takeLane for one of the buckets, or else for the home, which moves on if it cannot be written.
func (w *Writer) takeLaneIn(ctx context.Context, in buckets) (l *lane, b engine.Batch, err error) {
	switch {
	case w.shard == nil:
		return w.takeLane(ctx, 0, false)
	case in != 0:
		return w.takeLane(ctx, in.first(), false)
	}
	start := time.Now()
	for range homeTries {
		bucket := w.home.bucket.Load()
		if l, b, err = w.takeLane(ctx, int16(bucket), w.home.doubted.Swap(false)); fault.CodeOf(err) != fault.Unavailable {
			break
		}
		w.home.bucket.CompareAndSwap(bucket, (bucket+1)%record.Buckets)
		if w.home.doubted.Store(true); time.Since(start) >= w.Timeout {
			break
		}
	}
	return l, b, err
}

// takeLane returns a lane whose row for bucket exists, and the header of its next batch. With probe, it writes the row
// even if it exists.
func (w *Writer) takeLane(ctx context.Context, bucket int16, probe bool) (*lane, engine.Batch, error) {
	l := w.lanes.get()
	row := engine.Lane{ID: l.id, Bucket: bucket}
	if !l.opened[bucket] || probe {
		err := retry.Within(ctx, w.Timeout, func(ctx context.Context) error { return w.db.OpenLane(ctx, row, w.Holder) })
		if err != nil {
			w.lanes.put(l)
			if fault.CodeOf(err) == fault.OutcomeUnknown {
				err = fault.New(fault.Unavailable, "no receipt could be opened: %v", errors.Unwrap(err))
			}
			return nil, engine.Batch{}, err
		}
		l.opened[bucket] = true
	}
	l.seq++
	return l, engine.Batch{Lane: row, Seq: l.seq}, nil
}

// resolve finds out, in the background, what became of a batch whose reply was lost, and ends or requeues its jobs.
func (w *Writer) resolve(l *lane, b engine.Batch, jobs []*job, lost error) {
	jobs = slices.Clone(jobs)
	if cause := errors.Unwrap(lost); cause != nil && !errors.Is(cause, context.DeadlineExceeded) {
		lost = cause
	} else {
		lost = errors.New("the database did not answer")
	}
	unknown := fault.Wrap(fault.OutcomeUnknown, lost, "the store closed before the commit could be confirmed")
	work := func() {
		if w.OnResolved != nil {
			defer w.OnResolved()
		}
		committed, refused, err := w.readReceipt(b, jobs)
		switch {
		case errors.Is(err, engine.ErrFenced):
			endAll(jobs, fault.Wrap(fault.OutcomeUnknown, lost, "the commit's reply was lost, and its receipt is gone"))
			return
		case err != nil:
			endAll(jobs, unknown)
			return
		}
		w.lanes.put(l)
		for i, j := range jobs {
			switch {
			case !committed:
				j.end(fault.Wrap(fault.Unavailable, lost, "the commit did not happen"))
			case slices.Contains(refused, i):
				w.requeue(j)
			default:
				j.end(nil)
			}
		}
	}
	if !w.background.Go(work) {
		endAll(jobs, unknown)
	}
}

// readReceipt asks until it has an answer or the store closes. Callers are let go after Patience.
func (w *Writer) readReceipt(b engine.Batch, jobs []*job) (committed bool, refused []int, err error) {
	ctx, since := w.background.Context(), time.Now()
	pause := retry.NewPause(2*time.Millisecond, 250*time.Millisecond)
	for {
		err = retry.Within(ctx, w.Timeout, func(ctx context.Context) (err error) {
			committed, refused, err = w.db.Resolve(ctx, b.Lane, b.Seq)
			return err
		})
		if err == nil || errors.Is(err, engine.ErrFenced) {
			return committed, refused, err
		}
		var giveUp error
		if time.Since(since) > w.Patience {
			giveUp = err
		}
		for _, j := range jobs {
			j.doubt(giveUp)
		}
		if !pause.Sleep(ctx) {
			return false, nil, err
		}
	}
}
