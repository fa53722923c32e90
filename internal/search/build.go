package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/index"
	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/retry"
	"github.com/custody/custody/internal/write"
)

const (
	buildPage = 1024
	// fillRun is how many free records share a group. Held ones go alone, since they are likely to change.
	fillRun = 64
	// stalledAfter is how long a build may stand still before another process takes it over. Two at once do no harm.
	stalledAfter = 3 * time.Second
	logEvery     = 10 * time.Second
)

// progress is how far a build has come. It is stored after each page, on condition that nobody else has stored it.
type progress struct {
	Schema  int32      `json:"schema"` // the index's, when the pass began
	After   record.Key `json:"after"`
	Records int64      `json:"records"`
	Clashed bool       `json:"clashed"` // a record could not own one of its unique values

	stored record.Record
}

func progressKey(ix *index.Index) record.Key {
	return record.NewKey(record.IndexKind, "build/"+strconv.FormatInt(ix.ID, 36)+"/")
}

func (s *Searcher) progress(ctx context.Context, ix *index.Index) (p progress, err error) {
	err = s.core.Retry.Do(ctx, func() error {
		p.stored, err = s.core.Load(ctx, engine.Query{Key: progressKey(ix), Parts: true})
		return err
	})
	if json.Unmarshal(record.PartData(p.stored.Parts, record.ValuePart), &p) != nil || p.Schema != ix.Schema {
		p = progress{Schema: ix.Schema, Clashed: p.Clashed, stored: p.stored}
	}
	return p, err
}

// Passed returns how many records the build of an index has passed.
func (s *Searcher) Passed(ctx context.Context, ix *index.Index) (int64, error) {
	p, err := s.progress(ctx, ix)
	return p.Records, err
}

func (s *Searcher) store(ctx context.Context, p *progress) error {
	data, err := json.Marshal(p)
	if err != nil {
		return err
	}
	parts := []record.Part{{Name: record.ValuePart, Data: data}}
	step := []write.Step{write.Replace(p.stored.Key, write.StateOf(p.stored), p.stored.Written(0), parts)}
	err = s.core.Retry.Do(ctx, func() error { return s.core.CommitSteps(ctx, write.Cause{Name: "Index"}, step...) })
	if err == nil {
		p.stored.Head, p.stored.Parts = step[0].After.Head, parts
	}
	return err
}

// build returns once the index is ready. It does the work, or watches another process do it.
func (x *Index) build(ctx context.Context, report func(int64)) error {
	logged := time.Now()
	passed := func(records int64) {
		if report != nil {
			report(records)
		} else if time.Since(logged) > logEvery {
			logged = time.Now()
			x.s.core.Logger.Info("custody: building an index", slog.String("kind", x.Kind), slog.String("index", x.Name), slog.Int64("records", records))
		}
	}
	var seen record.Head
	var since time.Time
	for pause := retry.NewPause(5*time.Millisecond, 250*time.Millisecond); ; {
		set, err := x.s.Definitions(ctx)
		if err != nil {
			return err
		}
		ix := set.ByID(x.ID)
		if ix == nil {
			return errDropped(x.Index)
		}
		if x.Index = ix; ix.Built && ix.Checked >= x.schema {
			return nil
		}
		p, err := x.s.progress(ctx, ix)
		if err != nil {
			return err
		}
		if !p.stored.Same(seen) {
			seen, since = p.stored.Head, time.Now()
		}
		if p.stored.Exists() && min(time.Until(since.Add(stalledAfter)), time.Until(time.UnixMicro(p.stored.Changed).Add(stalledAfter))) > 0 {
			if passed(p.Records); !pause.Sleep(ctx) {
				return fault.Context(ctx)
			}
		} else if err := x.pass(ctx, set, &p, passed); err != nil && !errors.Is(err, write.ErrStale) {
			return err
		}
	}
}

// pass takes the build on, and goes through the rest of the kind. It returns write.ErrStale if another process takes over.
func (x *Index) pass(ctx context.Context, set *index.Set, p *progress, passed func(int64)) error {
	s := x.s
	if err := s.store(ctx, p); err != nil {
		return err
	}
	// From here on every commit maintains the index, so a record that is filled stays right.
	if err := s.core.Require(ctx, set.Version); err != nil {
		return err
	}
	if !x.Built && p.After == "" {
		if err := s.tellHolders(ctx, x.Index); err != nil && (x.Unique || fault.CodeOf(err) != fault.Busy) {
			return err
		}
		if err := x.enforce(ctx); err != nil {
			return err
		}
	}
	newest := x.Schema
	for more := true; more && newest == x.Schema; {
		var page engine.Page
		err := s.core.Retry.Do(ctx, func() (err error) {
			page, err = s.core.Page(ctx, engine.Range{Prefix: record.NewKey(x.Kind, ""), After: p.After, Parts: true, Limit: buildPage})
			return err
		})
		if err != nil {
			return err
		} else if len(page.Records) == 0 {
			break
		}
		clashed, err := x.fillAll(ctx, page.Records, false)
		if err != nil {
			return err
		} else if s.core.Indexes().ByID(x.ID) == nil {
			return cmp.Or(s.purgeRange(ctx, p.stored.Key), errDropped(x.Index))
		}
		for _, r := range page.Records {
			if x.migrate == nil { // an operator's paths are for the newest records
				newest = max(newest, r.Schema)
			}
		}
		p.After, p.Records, p.Clashed, more = page.Last(), p.Records+int64(len(page.Records)), p.Clashed || clashed, page.More
		if err := s.store(ctx, p); err != nil {
			return err
		}
		passed(p.Records)
	}
	return x.conclude(ctx, p, newest)
}

// enforce makes a unique index refuse the saves of holders that were cut off, which could come behind the pass.
func (x *Index) enforce(ctx context.Context) error {
	if !x.Unique {
		return nil
	}
	set, err := x.s.amend(ctx, x.ID, func(ix *index.Index) { ix.Enforced = true })
	if err != nil {
		return err
	}
	return x.s.core.Require(ctx, set.Version)
}

// conclude ends a pass. Unless it marks the index as built or fails, another pass follows.
func (x *Index) conclude(ctx context.Context, p *progress, newest int32) error {
	s := x.s
	var refusal error
	if !x.Built && newest == x.Schema {
		if refusal = x.checkFit(ctx); refusal != nil && fault.CodeOf(refusal) != fault.Exists && fault.CodeOf(refusal) != fault.Invalid {
			return refusal
		}
	}
	set, err := s.amend(ctx, x.ID, func(ix *index.Index) {
		switch {
		case refusal != nil:
			ix.Dropped = !ix.Built
		case newest > p.Schema:
			ix.Schema = max(ix.Schema, newest)
		case ix.Built || !p.Clashed: // a clash that has gone since has left a value without an owner
			ix.Built, ix.Checked = true, max(ix.Checked, p.Schema)
		}
	})
	if err == nil && refusal != nil {
		return cmp.Or(s.purge(ctx, set), refusal)
	} else if err == nil {
		err = cmp.Or(s.core.Require(ctx, set.Version), s.purgeRange(ctx, p.stored.Key))
	}
	return err
}

// checkFit refuses an index that some record is past the limits of, or a unique one in which records share a value.
func (x *Index) checkFit(ctx context.Context) error {
	if err := x.checkUnfit(ctx, fault.Invalid); err != nil || !x.Unique {
		return err
	}
	const listed = 20
	var shared []string
	total := 0
	for d, err := range x.duplicates(ctx, false) {
		if err != nil {
			return err
		}
		if total++; total <= listed {
			shared = append(shared, fmt.Sprintf("%s is in %q", index.Describe(d.Value), d.IDs[:min(len(d.IDs), listed)]))
		}
	}
	if total > listed {
		shared = append(shared, fmt.Sprintf("and %d more, which custody index duplicates lists for an index that is not unique", total-listed))
	}
	if total > 0 {
		return x.Error(fault.Exists, "cannot be unique: %s", strings.Join(shared, "; "))
	}
	return nil
}

// tellHolders returns once each live holder of the kind has read the definitions, and has saved every change that they
// would refuse. It returns fault.Busy for one that takes too long.
func (s *Searcher) tellHolders(ctx context.Context, ix *index.Index) error {
	var holders []engine.Holder
	err := s.core.Retry.Do(ctx, func() (err error) {
		holders, err = s.core.Holders(ctx)
		return err
	})
	var all errgroup.Group
	all.SetLimit(32)
	for _, h := range holders {
		all.Go(func() error { return s.tell(ctx, ix, h) })
	}
	return cmp.Or(all.Wait(), err)
}

func (s *Searcher) tell(ctx context.Context, ix *index.Index, h engine.Holder) error {
	signal := engine.Signal{ID: record.Random(), Holder: h.ID, Reason: engine.Redefined}
	deadline, pause := time.Now().Add(2*h.Lease+s.core.MaxWait), retry.NewPause(5*time.Millisecond, 250*time.Millisecond)
	for {
		waiting := false
		err := s.core.Retry.Do(ctx, func() error {
			now, err := s.core.Holder(ctx, h.ID)
			if err != nil || now.Expired {
				return err
			}
			held, err := s.core.Page(ctx, engine.Range{Prefix: record.NewKey(ix.Kind, ""), Holder: h.ID, Limit: 1})
			if err != nil || len(held.Records) == 0 {
				return err
			}
			if signal.Key == "" {
				first := signal
				first.Key, first.Token = held.Records[0].Key, held.Records[0].Token
				if err := s.core.Post(ctx, first); err != nil {
					return err
				}
				signal = first
			}
			signals, err := s.core.Signals(ctx, h.ID)
			waiting = len(signals) == lease.MaxSignals || slices.Contains(signals, signal)
			return err
		})
		switch {
		case err != nil || !waiting:
			return err
		case time.Now().After(deadline):
			return ix.Error(fault.Busy, "waits for the server %q to save its sessions; try again", h.Name)
		case !pause.Sleep(ctx):
			return fault.Context(ctx)
		}
	}
}

// fillAll gives records their entries, and reports whether any could not own a unique value.
// With always, it also commits for the records that need no entry added, which clears their marks.
func (x *Index) fillAll(ctx context.Context, records []record.Record, always bool) (bool, error) {
	var (
		runs    [][]record.Record
		open    [record.Buckets][]record.Record
		clashed atomic.Bool
	)
	for _, r := range records {
		run := &open[0]
		if x.s.core.Traits.Sharded() {
			run = &open[r.Key.Bucket()]
		}
		if r.Holder != 0 {
			runs = append(runs, []record.Record{r})
		} else if *run = append(*run, r); len(*run) == fillRun {
			runs, *run = append(runs, *run), nil
		}
	}
	all, ctx := errgroup.WithContext(ctx)
	for _, run := range append(runs, open[:]...) {
		all.Go(func() error {
			err := x.s.core.Retry.Do(ctx, func() error { return x.fill(ctx, nil, run, always, &clashed) })
			if !errors.Is(err, write.ErrStale) && fault.CodeOf(err) != fault.Busy {
				return err
			}
			for _, r := range run {
				if err := x.refill(ctx, r.Key, always, &clashed); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := all.Wait()
	return clashed.Load(), err
}

// refill loads a record again and fills it. One that keeps changing is locked first.
func (x *Index) refill(ctx context.Context, key record.Key, always bool, clashed *atomic.Bool) error {
	c := x.s.core
	for tries := 0; ; tries++ {
		err := c.Retry.Do(ctx, func() (err error) {
			var in *write.Tx
			if tries >= lease.OptimisticTries {
				if in, err = c.Begin(ctx, true); err != nil {
					return err
				}
				defer in.Rollback() //nolint:errcheck // the commit's error says more
				if _, err := c.Lock(ctx, in, []record.Key{key}, engine.Exclusive); err != nil {
					return err
				}
			}
			records, err := c.LoadAll(ctx, engine.Query{Key: key, Parts: true})
			if err != nil {
				return err
			}
			return x.fill(ctx, in, records, always, clashed)
		})
		if !errors.Is(err, write.ErrStale) {
			return err
		}
	}
}

func (x *Index) fill(ctx context.Context, in *write.Tx, records []record.Record, always bool, clashed *atomic.Bool) error {
	var steps []write.Step
	fillings := make([]write.Filling, len(records))
	for i, r := range records {
		f := &fillings[i]
		if f.Index, f.Right = x.ID, r.Schema; r.Exists() && r.Schema < x.schema && x.unmoved(ctx, r) {
			f.Right = x.schema
		}
		if r.Exists() && (always || f.Right < x.Schema || !x.Built && x.Reads(r.Parts)) {
			steps = append(steps, write.Fill(r, f))
		}
	}
	if len(steps) == 0 {
		return nil
	}
	err := x.s.core.Commit(ctx, write.Request{Changes: []write.Change{{Steps: steps, Cause: write.Cause{Name: "Index"}}}, In: in})
	if slices.ContainsFunc(fillings, func(f write.Filling) bool { return f.Clashed }) {
		clashed.Store(true)
	}
	return err
}

// unmoved reports whether the migrations are known to leave a record's keys as they are stored.
func (x *Index) unmoved(ctx context.Context, r record.Record) bool {
	if x.migrate == nil {
		return false
	}
	migrated, err := x.migrate(ctx, r)
	return err == nil && slices.Equal(x.EntriesOf(r.Parts), x.EntriesOf(migrated))
}
