// Package batch shares round trips and flushes among concurrent callers, and settles commits whose reply was lost.
package batch

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/custody/custody/internal/background"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/retry"
)

const (
	maxBatchGroups = 1024
	maxBatchBytes  = 4 << 20
	largeGroup     = 1 << 20   // past this a group goes alone, on a lane of its own
	maxQueued      = 256 << 20 // bytes that may wait; a group counts as at least minWeight
	minWeight      = 4 << 10
	maxRegroup     = 50 * time.Millisecond // the longest pause between two batches that span shards
	waitingLanes   = 4                     // groups that may wait inside the database for a lock
)

// Config tunes a Writer.
type Config struct {
	Holder   int64         // owns the receipt rows
	Timeout  time.Duration // for one round trip; large batches get more
	Patience time.Duration // how long a caller waits for a locked record, or for a lost reply to be resolved
	OnBatch  func(groups int)
	// OnResolved, if set, is told each time a commit whose reply was lost has been settled.
	OnResolved func()
}

// Writer commits groups. A batch is whatever queued while the last one was in flight.
type Writer struct {
	Config
	db         engine.Engine
	shard      func(bucket int16) int16 // nil unless sharded; a job's buckets are the first of each shard that it touches
	background *background.Group
	workers    sync.WaitGroup
	queue      *queue[*job]
	large      *queue[*job]
	across     *queue[*job] // groups that span shards
	apart      *queue[*job] // groups on suspect buckets
	suspects   suspects
	home       home
	room       *semaphore.Weighted
	vacate     func(*job)
	waiting    chan struct{}
	txSlots    chan struct{}
	lanes      lanes
}

// NewWriter starts a writer.
func NewWriter(db engine.Engine, c Config) *Writer {
	w := &Writer{
		Config: c, db: db, shard: db.Traits().Shard, background: background.NewGroup(),
		queue: newQueue[*job](), large: newQueue[*job](), across: newQueue[*job](), apart: newQueue[*job](),
		room: semaphore.NewWeighted(maxQueued), suspects: suspects{db: db, timeout: c.Timeout},
		waiting: make(chan struct{}, waitingLanes), txSlots: make(chan struct{}, 2*max(db.Pool().Size, 2)),
	}
	w.vacate = func(j *job) { w.room.Release(weight(j)) }
	for range db.Traits().Lanes {
		w.workers.Go(func() { w.work(w.queue, maxBatchGroups) })
	}
	w.workers.Go(func() { w.work(w.large, 1) })
	if w.shard != nil {
		// The cost of such a batch follows its shards more than its groups, so two at a time would do no more.
		w.workers.Go(func() { w.work(w.across, maxBatchGroups) })
		for range apartWorkers {
			w.workers.Go(func() { w.work(w.apart, maxBatchGroups) })
		}
	}
	return w
}

// Close fails what is queued and waits for what is in flight.
func (w *Writer) Close() {
	for _, q := range []*queue[*job]{w.queue, w.large, w.across, w.apart} {
		endAll(q.close(), fault.Closed())
	}
	w.workers.Wait()
	w.background.Stop()
}

// Commit applies one group. It returns nil once the group is durable, ErrStale, fault.OutcomeUnknown, or another
// error that means that nothing was applied. The watcher may be nil.
func (w *Writer) Commit(ctx context.Context, g engine.Group, watcher Watcher) error {
	return w.submit(w.newJob(ctx, g, watcher))
}

// TryCommit is Commit, but returns fault.Busy at once if a record is locked.
func (w *Writer) TryCommit(ctx context.Context, g engine.Group, watcher Watcher) error {
	j := w.newJob(ctx, g, watcher)
	j.impatient = true
	return w.submit(j)
}

func (w *Writer) submit(j *job) error {
	if w.room.Acquire(j.ctx, weight(j)) != nil {
		return fault.Context(j.ctx)
	}
	j.onEnd = w.vacate
	if g, ok := j.ctx.Value(memberKey{}).(*member); !ok || w.queueFor(j) != w.queue || !g.arrive(w, j) {
		w.requeue(j)
	}
	return j.wait()
}

func (w *Writer) newJob(ctx context.Context, g engine.Group, watcher Watcher) *job {
	j := &job{ctx: ctx, group: g, watcher: watcher, result: make(chan error, 1)}
	for i := range g.Ops {
		j.size += record.Size(g.Ops[i].Parts)
	}
	if w.shard != nil {
		for i := range g.Ops {
			j.buckets.add(w.shard(g.Ops[i].Key.Bucket()))
		}
		for _, a := range g.Alerts {
			j.buckets.add(w.shard(a.Key.Bucket()))
		}
	}
	return j
}

func weight(j *job) int64 { return int64(min(max(j.size, minWeight), maxQueued)) }

func (w *Writer) requeue(j *job) {
	j.recall()
	w.enqueue(w.queueFor(j), j)
}

func (w *Writer) queueFor(j *job) *queue[*job] {
	switch {
	case j.apart || w.suspects.among(j.buckets):
		return w.apart
	case j.size > largeGroup:
		return w.large
	case j.buckets.several():
		return w.across
	}
	return w.queue
}

func (w *Writer) enqueue(q *queue[*job], jobs ...*job) {
	if !q.push(jobs...) {
		endAll(jobs, fault.Closed())
	}
}

func (w *Writer) work(q *queue[*job], limit int) {
	var jobs []*job
	pick := picker{changed: map[record.Key]bool{}, mixes: q == w.across}
	for {
		pick.reset()
		if jobs = q.take(jobs[:0], limit, pick.fits); len(jobs) == 0 {
			return
		}
		live := jobs[:0]
		for _, j := range jobs {
			if j.send() {
				live = append(live, j)
			}
		}
		started := time.Now()
		if len(live) > 0 {
			w.apply(live, false)
		}
		if q == w.across && len(live) > 1 { // so that the callers who were just answered can join the next batch
			time.Sleep(min(time.Since(started)/16, maxRegroup))
		}
		clear(jobs)
	}
}

// picker chooses groups that may share a batch.
type picker struct {
	changed map[record.Key]bool // every key in the batch, and whether a group changes it
	groups  int
	size    int
	buckets buckets
	mixes   bool // groups on different buckets may share the batch
}

func (p *picker) reset() {
	clear(p.changed)
	p.groups, p.size = 0, 0
}

func (p *picker) fits(j *job) bool {
	if p.groups > 0 && (j.buckets != p.buckets && !p.mixes || p.size+j.size > maxBatchBytes) {
		return false
	}
	// Groups in one statement do not exclude each other, so a head that one changes can be in no other.
	ops := j.group.Ops
	for i := range ops {
		if changed, ok := p.changed[ops[i].Key]; ok && (changed || ops[i].Mode != engine.Check) {
			return false
		}
	}
	for i := range ops {
		p.changed[ops[i].Key] = ops[i].Mode != engine.Check
	}
	p.groups, p.size, p.buckets = p.groups+1, p.size+j.size, j.buckets
	return true
}

// timeout allows a second for each MiB on top of one round trip.
func (w *Writer) timeout(size int) time.Duration {
	return w.Timeout + time.Duration(size>>20)*time.Second
}

// apply sends jobs as one batch and sees that each is ended, now or later.
func (w *Writer) apply(jobs []*job, wait bool) {
	// No caller's context may interrupt a commit: that would leave its outcome unknown.
	ctx := context.Background()
	var all buckets
	for _, j := range jobs {
		all |= j.buckets
	}
	l, batch, err := w.takeLaneIn(ctx, all)
	if err != nil {
		if !w.separate(jobs, all, err) {
			endAll(jobs, err)
		}
		return
	}
	batch.Wait, batch.Groups = wait, make([]engine.Group, len(jobs))
	size := 0
	for i, j := range jobs {
		batch.Groups[i] = j.group
		size += j.size
	}
	var verdicts []engine.Verdict
	err = retry.Within(ctx, w.timeout(size), func(ctx context.Context) (err error) {
		verdicts, err = w.db.Apply(ctx, batch)
		return err
	})
	if !w.landed(l, batch, jobs, err) || w.separate(jobs, all, err) {
		return
	}
	switch {
	case err == nil:
		w.OnBatch(len(jobs))
		for i, j := range jobs {
			w.judge(j, verdicts[i])
		}
	case errors.Is(err, engine.ErrOutdated):
		for _, j := range jobs {
			if j.group.Indexed && j.group.Definitions == batch.Definitions() {
				j.end(err)
			} else {
				w.requeue(j)
			}
		}
	case worthHalving(len(jobs), err):
		w.apply(jobs[:len(jobs)/2], false)
		w.apply(jobs[len(jobs)/2:], false)
	default:
		endAll(jobs, err)
	}
}

// worthHalving reports whether a batch of n may have failed for one bad member, which must not fail the others.
func worthHalving(n int, err error) bool {
	code := fault.CodeOf(err)
	return n > 1 && err != nil && code != fault.Unavailable && code != fault.Config
}

// separate reports true if jobs may have failed for each other's buckets, and sends them again, those to blame apart.
func (w *Writer) separate(jobs []*job, all buckets, err error) bool {
	blamed := w.suspects.note(all, err)
	if blamed == 0 || !slices.ContainsFunc(jobs, func(j *job) bool { return j.buckets != all }) {
		return false
	}
	for _, j := range jobs {
		j.apart = j.buckets&blamed != 0
		w.requeue(j)
	}
	return true
}

// landed deals with the lane after an attempt. It reports whether the jobs are still the caller's to end.
func (w *Writer) landed(l *lane, b engine.Batch, jobs []*job, err error) bool {
	if w.shard != nil && err != nil {
		w.home.doubt(b.Lane.Bucket)
	}
	switch {
	case errors.Is(err, engine.ErrFenced):
		w.lanes.forget()
		endAll(jobs, fault.Wrap(fault.Unavailable, err, "nothing was written"))
		return false
	case fault.CodeOf(err) == fault.OutcomeUnknown:
		w.resolve(l, b, jobs, err)
		return false
	}
	w.lanes.put(l)
	return true
}

func (w *Writer) judge(j *job, v engine.Verdict) {
	switch v {
	case engine.Applied:
		j.end(nil)
	case engine.Stale:
		j.end(ErrStale)
	case engine.Locked:
		j.recall()
		if j.locked++; j.locked == 1 {
			j.started = time.Now()
			j.pause = retry.NewPause(time.Millisecond, 100*time.Millisecond)
		}
		if waited := time.Since(j.started); j.impatient || waited > w.Patience {
			j.end(fault.New(fault.Busy, "another transaction has kept a record locked for %v", waited.Round(time.Millisecond)))
		} else if !w.background.Go(func() { w.retryLocked(j) }) {
			j.end(fault.Closed())
		}
	}
}

// retryLocked tries a group again apart from the others: waiting for the lock if a lane is free for that,
// or else in a later batch.
func (w *Writer) retryLocked(j *job) {
	if j.locked > 1 && !j.pause.Sleep(w.background.Context()) {
		j.end(fault.Closed())
		return
	}
	select {
	case w.waiting <- struct{}{}:
		if j.send() {
			w.apply([]*job{j}, true)
		}
		<-w.waiting
	default:
		w.requeue(j)
	}
}
