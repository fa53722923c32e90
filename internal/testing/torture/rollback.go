package torture

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/history"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/rollback"
)

const (
	opRollback     = "rollback"
	killRollback   = "kill -9 a rollback"
	leastRollbacks = 3  // that are begun after each round
	mostRollbacks  = 60 // within which one must have been killed, and one must have restored something
)

// errand is the work of a process that is an operator and not a game server.
type errand struct {
	Request *rollback.Request // to run; otherwise it ends the rollback that is under way
	Abandon bool              // if it can
	KillAt  int               // how many commits it makes before it asks to be killed; 0 for never
}

func openTool(ctx context.Context, address, name string, lease time.Duration) (*core.Core, error) {
	return core.Open(ctx, database(address), core.Config{Server: name, Lease: lease, Existing: true, Logger: slog.New(slog.DiscardHandler)})
}

// operate runs the errand. It replies at the start, and once more: true at the moment to kill it, or false when it is done.
func (w *worker) operate() error {
	ctx := context.Background()
	var c *core.Core
	if err := eventually(func() (err error) {
		c, err = openTool(ctx, w.Address, fmt.Sprint("operator ", w.Number), w.Lease)
		return err
	}); err != nil {
		return err
	}
	w.reply(true)
	var reply sync.Once
	rollbacks, commits := rollback.New(c), 0
	observe := func(p rollback.Progress) {
		if commits++; commits == w.Errand.KillAt && p.Phase != rollback.Finished && p.Phase != rollback.Abandoned {
			reply.Do(func() { w.reply(true) })
		}
	}
	report := func(err error) {
		e := entry{Name: opRollback}
		// A commit of an earlier attempt that lands late ends this one, as another operator would.
		if errors.Is(err, rollback.ErrTakenOver) {
			e.end(fault.New(fault.Busy, ""))
		} else {
			e.end(err)
		}
		w.log(&e)
	}
	if r := w.Errand.Request; r != nil {
		plan, err := rollbacks.Plan(ctx, *r, nil)
		if err == nil {
			_, err = rollbacks.Run(ctx, plan, observe)
		}
		report(err)
	}
	err := eventually(func() error {
		all, err := rollbacks.UnderWay(ctx)
		if err != nil || len(all) == 0 {
			return err
		}
		end := rollbacks.Resume
		if w.Errand.Abandon && all[0].Phase == rollback.Holding {
			end = rollbacks.Abandon
		}
		result, err := end(ctx, all[0].ID, observe)
		if fault.CodeOf(err) == fault.NotFound || w.Errand.Abandon && fault.CodeOf(err) == fault.Conflict {
			return err // the last commit of the process that was killed has landed since
		}
		if report(err); result.Phase == rollback.Abandoned { // as it is when a stricken holder does not hand over
			return nil
		}
		return err
	})
	if err == nil {
		reply.Do(func() { w.reply(false) })
		_, err = io.Copy(io.Discard, os.Stdin) // until it is killed
	}
	return err
}

// rollBack plays on after a round, without the game's SQL, and rolls back at random amid the faults.
// A rollback makes values recur, so this history is not checked; the economy and the reach of each rollback are.
func (r *round) rollBack(ctx context.Context) error {
	var tool *core.Core
	if err := eventually(func() (err error) {
		tool, err = openTool(ctx, r.address, "harness", r.Lease)
		return err
	}); err != nil {
		return err
	}
	defer tool.Close()
	began := time.Now()
	r.noSQL = true
	if err := r.seatWorkers(ctx); err != nil {
		return err
	}
	if err := r.stormRollbacks(ctx, tool, began); err != nil {
		return err
	}
	if _, err := r.settle(ctx); err != nil { // which shows that nothing is left frozen
		return err
	}
	for _, e := range r.history {
		if e.Detail != "" {
			return violation("amid rollbacks, %s failed in a way that no fault explains: %s", e.Name, e.Detail)
		}
	}
	_, err := r.auditor.audit(ctx)
	return err
}

func (r *round) stormRollbacks(ctx context.Context, tool *core.Core, began time.Time) error {
	calm, stop := context.WithCancel(ctx)
	var storms sync.WaitGroup
	defer storms.Wait()
	defer stop()
	r.besiege(ctx, calm, &storms)
	random, killed, restored := r.stream(), false, false
	for n := 0; n < leastRollbacks || !killed || !restored; n++ {
		if n == mostRollbacks {
			return fmt.Errorf("it proves nothing: of %d rollbacks, none was killed or none restored anything", n)
		}
		if !(siege{random: random, gap: r.Gap / 4, progress: &r.progress, quota: workerQuota}).pause(ctx) {
			return context.Cause(ctx)
		}
		now := time.Now()
		request := rollback.Request{All: random.IntN(4) == 0, To: now.Add(-upTo(random, now.Sub(began)>>random.IntN(6))), By: admin.By{Actor: "torture"}}
		if !request.All {
			request.Kind, request.ID = kindName, pick(random, r.everyone())
		}
		struck, err := r.operate(ctx, random, &request)
		if err != nil {
			return err
		}
		var found bool
		var broken error
		err = eventually(func() (err error) {
			if found, err = r.checkRollback(ctx, tool, now); errors.Is(err, ErrViolation) {
				broken, err = err, nil
			}
			return err
		})
		if err := errors.Join(broken, err); err != nil {
			return err
		}
		killed, restored = killed || struck, restored || found
	}
	return nil
}

// operate has one process after another work on a rollback until it has ended, and reports whether any was killed.
func (r *round) operate(ctx context.Context, random *rand.Rand, request *rollback.Request) (killed bool, err error) {
	for {
		e := &errand{Request: request, Abandon: random.IntN(3) == 0, KillAt: random.IntN(8)}
		p, err := r.spawn(ctx, orders{Address: r.address, Lease: r.Lease, Errand: e}, r.record)
		if err != nil {
			return killed, err
		}
		midway, err := p.await(ctx)
		if p.kill(); err != nil || !midway {
			return killed, err
		}
		r.tally.fault(killRollback)
		killed, request = true, nil
	}
}

// checkRollback audits the economy, and holds the rollback that was logged after a time, if there is one, to its entry.
func (r *round) checkRollback(ctx context.Context, tool *core.Core, after time.Time) (found bool, err error) {
	for e, err := range tool.History.Log(ctx, history.LogRange{Since: after.UnixMicro()}) {
		if err == nil && e.Members[0].Restored != 0 {
			found, err = true, each(r.everyone(), func(id string) error { return checkReach(ctx, tool.History, e, record.NewKey(kindName, id)) })
		}
		if err != nil {
			return found, err
		}
	}
	if !r.Sharded {
		_, err = r.auditor.audit(ctx)
	}
	return found, err
}

// checkReach requires that a rollback wrote a record only if it lists it, and then left it as it was at its point.
func checkReach(ctx context.Context, h *history.Reader, e history.Commit, key record.Key) error {
	i := slices.IndexFunc(e.Members, func(m history.Member) bool { return m.Key == key })
	p, err := h.Before(ctx, key, e)
	switch {
	case err != nil && fault.CodeOf(err) != fault.NotFound:
		return err
	case i >= 0 != (p.Commit == e.ID):
		return violation("rollback %s lists %s: %t, and wrote it: %t", e.ID, key, i >= 0, p.Commit == e.ID)
	case i < 0:
		return nil
	}
	var want, got record.Record
	if p, err = h.Before(ctx, key, history.Commit{At: e.Members[i].Restored}); err == nil {
		want, err = h.Read(ctx, p)
	}
	if err == nil {
		got, err = h.At(ctx, key, e.At)
	}
	if err == nil && len(record.Diff(got.Parts, want.Parts)) > 0 {
		return violation("rollback %s left %s with another value than that of its point", e.ID, key)
	}
	return err
}
