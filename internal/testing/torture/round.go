package torture

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/custody/custody/internal/testing/testbed/faultproxy"
)

const (
	roundOperations = 600_000 // bounds the memory of a history
	auditInterval   = 250 * time.Millisecond
	workerQuota     = 20 // calls that a worker must get through to the database between two of its faults
	databaseGaps    = 8  // a fault of the database stops every worker, so it comes this many times less often
)

// round is a stretch of play from one known world to the next, whose history is checked and then forgotten.
type round struct {
	*run
	number    int
	fail      context.CancelCauseFunc
	seats     []*seat
	instances []*instance
	streams   uint64
	progress  counter // acknowledged calls that reached the database
	closers   []func()
	noSQL     bool

	mu      sync.Mutex
	history []*entry
}

func (r *run) round(ctx context.Context, number int, play func(*round, context.Context) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	this := &round{run: r, number: number, fail: fail}
	if err := play(this, ctx); err != nil {
		fail(err)
	}
	for _, closer := range slices.Backward(this.closers) {
		closer()
	}
	err := context.Cause(ctx)
	if errors.Is(err, ErrViolation) {
		path, keepErr := keep(this.history)
		return errors.Join(err, fmt.Errorf("the history is in %s", path), keepErr)
	}
	return err
}

func (r *round) record(e *entry) {
	r.tally.entry(e)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history = append(r.history, e)
}

// stream returns the next of the round's independent streams of the seed.
func (r *round) stream() *rand.Rand {
	r.streams++
	return rand.New(rand.NewPCG(r.Seed, uint64(r.number)<<32|r.streams))
}

func (r *round) play(ctx context.Context) error {
	before, began := r.tally.totals(), time.Now()
	first, err := r.auditor.audit(ctx)
	if err != nil {
		return err
	}
	goes, err := r.auditor.fillRoster(ctx, r.number)
	if err != nil {
		return err
	}
	if err := r.seatWorkers(ctx); err != nil {
		return err
	}
	if err := r.storm(ctx, before, goes); err != nil {
		return err
	}
	slowest, err := r.settle(ctx)
	if err != nil {
		return err
	}
	last, auditErr := r.auditor.audit(ctx)
	if auditErr != nil && !errors.Is(auditErr, ErrViolation) {
		return auditErr
	}
	checking := time.Now()
	if last.points, err = r.auditor.restorePoints(ctx, r.sample(), began); err != nil {
		return errors.Join(auditErr, err)
	}
	if err := errors.Join(auditErr, check(first, last, r.withoutDoubtfulGets(r.history))); err != nil {
		return err
	}
	if err := r.checkIndexes(ctx); err != nil {
		return err
	}
	r.tally.round(slowest)
	after := r.tally.totals()
	fmt.Fprintf(r.Log, "%s: round %d is sound (checked in %v); %d commits and %d faults in %v\n",
		r.Engine, r.number, time.Since(checking).Round(time.Millisecond), after.commits, after.faults, time.Since(r.started).Round(time.Second))
	return nil
}

// sample returns the ordinary records, and a few of the crowd.
func (r *round) sample() []string {
	crowd := r.crowd()
	r.stream().Shuffle(len(crowd), func(i, j int) { crowd[i], crowd[j] = crowd[j], crowd[i] })
	return slices.Concat(records, crowd[:min(len(crowd), crowdPoints)])
}

// newLink returns a way to the database that faults can break without touching any other.
func (r *round) newLink() (link, error) {
	if !isURL(r.address) {
		return link{url: r.address}, nil
	}
	proxy, url, err := faultproxy.StartURL(r.address)
	if err == nil {
		r.closers = append(r.closers, proxy.Close)
	}
	return link{proxy, url}, err
}

func (r *round) seatWorkers(ctx context.Context) error {
	remote := orders{}
	if r.Serve != "" {
		if err := r.startInstances(); err != nil {
			return err
		}
		for _, in := range r.instances {
			remote.Instances, remote.Token = append(remote.Instances, "http://"+in.door.Addr().String()), r.token
		}
	}
	for _, language := range r.Languages {
		s := &seat{round: r, r: r.stream(), orders: orders{Token: r.token, Language: language}}
		for _, url := range remote.Instances {
			web, err := faultproxy.StartWeb(url, false)
			if err != nil {
				return err
			}
			s.webs, s.orders.Instances, r.closers = append(s.webs, web), append(s.orders.Instances, web.URL), append(r.closers, web.Close)
		}
		r.seats = append(r.seats, s)
	}
	for i := range r.Workers - len(r.Languages) {
		if r.Serve != "" && len(r.Languages) == 0 && i%2 == 1 {
			r.seats = append(r.seats, &seat{round: r, r: r.stream(), orders: remote})
			continue
		}
		l, err := r.newLink()
		if err != nil {
			return err
		}
		s := &seat{round: r, r: r.stream(), link: l, orders: orders{Address: l.url}}
		if !r.noSQL { // the crowd rests during rollbacks, whose history is not checked
			s.orders.FirstPair, s.orders.Pairs = i*r.Crowd, r.Crowd
		}
		r.seats = append(r.seats, s)
	}
	for i, s := range r.seats {
		if len(r.Languages) > 0 && s.orders.Language.Name == "" {
			s.orders.Pause = 10 * time.Millisecond // or the library would crowd the clients out
		}
		s.orders.NoSQL, s.orders.CrowdPlayers = r.noSQL, r.crowdPlayers()
		s.orders.Lease, s.orders.Profile = r.Lease, (r.number-1+i)%len(profiles)
	}
	r.closers = append(r.closers, func() {
		for _, s := range r.seats {
			if s.process != nil {
				s.kill()
			}
		}
	})
	return each(r.seats, func(s *seat) error { return s.start(ctx) })
}

// each calls fn for all the items at once.
func each[T any](items []T, fn func(T) error) error {
	var g errgroup.Group
	for _, item := range items {
		g.Go(func() error { return fn(item) })
	}
	return g.Wait()
}

// storm injects faults and audits until the round is long enough, and returns when the last fault has healed.
func (r *round) storm(ctx context.Context, before totals, goes []string) error {
	calm, stop := context.WithCancel(ctx)
	var storms sync.WaitGroup
	defer storms.Wait()
	defer stop()
	r.besiege(ctx, calm, &storms)
	storms.Go(func() { r.auditor.keepChurning(calm, r.number, goes) })
	storms.Go(func() { r.rebuildIndex(calm) })
	if !r.Sharded {
		storms.Go(func() { r.keepAuditing(calm) })
	}
	for began := time.Now(); sleep(ctx, 50*time.Millisecond); {
		t, elapsed := r.tally.totals(), time.Since(began)
		saves, faults := t.saves-before.saves, t.faults-before.faults
		switch {
		case saves > 0 && faults > 0:
			if elapsed > r.Round || t.operations-before.operations > roundOperations || r.finished() {
				return nil
			}
		case elapsed > r.Round+r.Slack:
			return fmt.Errorf("it proves nothing: %d saves were acknowledged and %d faults struck", saves, faults)
		}
	}
	return context.Cause(ctx)
}

// besiege injects faults into every target until calm ends.
func (r *round) besiege(ctx, calm context.Context, storms *sync.WaitGroup) {
	inject := func(s siege) {
		storms.Go(func() {
			if err := r.keepInjecting(ctx, calm, s); err != nil {
				r.fail(err)
			}
		})
	}
	for _, s := range r.seats {
		inject(siege{s.injections(), s.r, r.Gap, &s.progress, workerQuota})
	}
	gap := instances * r.Gap
	if len(r.Languages) > 0 { // it is the clients that are under test
		gap *= databaseGaps
	}
	for _, in := range r.instances {
		inject(siege{in.injections(), in.r, gap, &r.progress, instances * workerQuota})
	}
	random := r.stream()
	var shared []injection
	for _, f := range r.faults {
		shared = append(shared, injection{f.Name, 1, func(ctx context.Context) (bool, error) { return true, f.Inject(ctx, random) }})
	}
	inject(siege{shared, random, databaseGaps * r.Gap, &r.progress, databaseGaps * workerQuota})
}

func (r *round) keepAuditing(ctx context.Context) {
	// An audit reads every record, so a crowd makes them fewer.
	for sleep(ctx, auditInterval*time.Duration(1+r.crowdPlayers()/(2*len(records)))) {
		e := entry{Name: opAudit}
		_, err := r.auditor.audit(ctx)
		if e.end(err); e.Detail != "" {
			r.fail(fmt.Errorf("an audit amid the faults: %w", err))
		}
		r.tally.entry(&e)
	}
}

// settle brings the round to rest. One worker dies holding its sessions and the others keep theirs; then the harness
// claims every record, which also shuts out any commit that is still in doubt. It returns how long that took.
func (r *round) settle(ctx context.Context) (time.Duration, error) {
	if err := each(r.seats, func(s *seat) error {
		_, err := s.ask(ctx, command{Verb: doRest})
		return err
	}); err != nil {
		return 0, err
	}
	// A pooler may hold off for a while after a crash, and the fault is not over before that.
	if err := eventually(func() error { return r.auditor.store.Health(ctx) }); err != nil {
		return 0, err
	}
	victim := r.number % len(r.seats)
	r.seats[victim].kill()
	r.tally.fault(killFault)

	var ids counter
	var sessions shelf
	began, limit := time.Now(), 2*max(r.Lease, r.seats[victim].orders.options().Lease)+r.Slack
	err := each(r.everyone(), func(id string) error {
		e := &entry{Op: ids.next(), Name: opClaim, Call: now()}
		h, err := claim(ctx, r.auditor, id, e)
		e.end(err)
		r.record(e)
		if took := time.Since(began); err != nil || took > limit {
			return violation("after the faults, claiming %s took %v of the %v allowed; its error: %v", id, took, limit, err)
		}
		sessions.add(h)
		return nil
	})
	if err != nil {
		return 0, err
	}
	slowest := time.Since(began)
	err = each(slices.Delete(slices.Clone(r.seats), victim, victim+1), func(s *seat) error { return s.close(ctx) })
	return slowest, errors.Join(err, each(sessions.all, func(h *held) error { return h.Release(ctx) }))
}
