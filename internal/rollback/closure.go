package rollback

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/history"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/retry"
	"github.com/custody/custody/internal/write"
)

// closure is a set of keys, each with the point that it goes back to, that no logged commit straddles.
// It holds no values, so its size follows the number of keys and commits alone.
type closure struct {
	*Rollbacks
	request Request
	// hold, if set, freezes a batch of members before their history is read, so that it cannot grow afterwards.
	hold     func(context.Context, []*member) error
	progress func(members int)

	members  map[record.Key]*member
	unread   []*member           // whose point has moved back since their history was read
	undone   map[string]struct{} // commits
	earliest int64               // time that must be within the horizon
	latest   int64               // time of any member's change

	commits    []Commit
	reinstates []string
	gains      map[record.Key]map[string]int64
	supply     map[string]int64
	obstacles  map[Obstacle]struct{}
	clashes    []Clash
}

type member struct {
	to      history.Point
	now     record.Head
	via     string
	read    int64 // its points that ended at or after this have been read
	born    int64 // of some state since its point, or -1
	reborn  bool  // those states are not all of one record
	queued  bool
	online  bool
	covered int64 // the point for which the letters to it were last looked at
}

func newClosure(b *Rollbacks, r Request) *closure {
	return &closure{
		Rollbacks: b, request: r, earliest: r.To.UnixMicro(), members: map[record.Key]*member{}, undone: map[string]struct{}{},
		gains: map[record.Key]map[string]int64{}, supply: map[string]int64{}, obstacles: map[Obstacle]struct{}{},
	}
}

// idle reports whether there is nothing to write: a letter or a Once key that has come and gone.
func (m *member) idle() bool { return m.to.Key.Reserved() && !m.now.Exists() && !m.to.Exists() }

func (m *member) saw(p history.Point) {
	if p.Exists() {
		m.reborn, m.born = m.reborn || m.born >= 0 && m.born != p.Born, p.Born
	}
}

// written returns the members that the rollback writes, in key order.
func (c *closure) written() []*member {
	all := slices.DeleteFunc(slices.Collect(maps.Values(c.members)), (*member).idle)
	slices.SortFunc(all, func(a, b *member) int { return cmp.Compare(a.to.Key, b.to.Key) })
	return all
}

func (c *closure) obstruct(cause Cause, key record.Key) {
	c.obstacles[Obstacle{Cause: cause, Key: key}] = struct{}{}
}

func (c *closure) reaches(ctx context.Context) error {
	settings, err := c.core.History.Settings(ctx)
	if err != nil {
		return err
	}
	return settings.Reaches(c.earliest)
}

// complete grows the set from the request until nothing more is reached.
func (c *closure) complete(ctx context.Context) error {
	err := c.reaches(ctx)
	if err == nil {
		err = c.seed(ctx)
	}
	for err == nil && len(c.unread) > 0 {
		batch := c.unread[:min(batchKeys, len(c.unread))]
		c.unread = c.unread[len(batch):]
		err = c.follow(ctx, batch)
		if err == nil && len(c.unread) == 0 {
			err = c.recallLetters(ctx)
		}
		if err == nil && len(c.unread) == 0 && c.hold != nil {
			err = c.recheckIdle(ctx)
		}
		c.progress(len(c.members))
	}
	if err == nil {
		err = c.findStranded(ctx)
	}
	if err == nil {
		err = c.review(ctx)
	}
	if err != nil {
		return err
	}
	return c.reaches(ctx)
}

// seed adds the keys that the request names.
func (c *closure) seed(ctx context.Context) error {
	if !c.request.All {
		key := record.NewKey(c.request.Kind, c.request.ID)
		p, cause, err := c.pointAt(ctx, key)
		switch {
		case err != nil:
		case cause == Erased:
			err = errErased
		case cause != "":
			err = fault.New(fault.NotFound, "it has no restore point that old")
		case p.Version == 0 && p.Ended == 0:
			err = fault.New(fault.NotFound, "")
		case p.Ended != 0:
			c.lower(p, "")
		}
		return record.About(err, key)
	}
	var keys []record.Key
	for key, err := range c.core.History.Changed(ctx, c.earliest) {
		if err != nil {
			return err
		}
		keys = append(keys, key)
	}
	for batch := range slices.Chunk(keys, batchKeys) {
		found, err := each(ctx, batchKeys, batch, func(ctx context.Context, key record.Key) (f finding, err error) {
			f.point, f.cause, err = c.pointAt(ctx, key)
			return f, err
		})
		if err != nil {
			return err
		}
		for i, f := range found {
			c.accept(batch[i], f, "")
		}
		c.progress(len(c.members))
	}
	return nil
}

// finding is a point to go back to, or why there is none. With neither, the key stays as it is and that is right.
type finding struct {
	point history.Point
	cause Cause
}

func (c *closure) accept(key record.Key, f finding, via string) {
	if f.cause != "" {
		c.obstruct(f.cause, key)
	} else if f.point.Ended != 0 {
		c.lower(f.point, via)
	}
}

func (c *closure) pointAt(ctx context.Context, key record.Key) (history.Point, Cause, error) {
	at := c.request.To.UnixMicro()
	p, err := c.core.History.PointAt(ctx, key, at)
	switch {
	case fault.CodeOf(err) == fault.NotFound, p.Gap && p.Ended <= at: // a point from before history stopped says nothing of that time
		return p, NoHistory, nil
	case p.Erased:
		return p, Erased, nil
	}
	return p, "", err
}

// lower takes a key back to a point, unless it goes further already.
func (c *closure) lower(p history.Point, via string) {
	m := c.members[p.Key]
	if m == nil {
		m = &member{read: math.MaxInt64, born: -1}
		c.members[p.Key] = m
	} else if m.to.Ended <= p.Ended {
		return
	}
	p.Origin = history.Origin{} // which takes more memory than the rest
	m.to, m.via = p, via
	c.enqueue(m)
}

func (c *closure) enqueue(m *member) {
	if !m.queued {
		m.queued, c.unread = true, append(c.unread, m)
	}
}

// refresh reads the heads of members.
func (b *Rollbacks) refresh(ctx context.Context, members []*member) error {
	keys := make([]record.Key, len(members))
	for i, m := range members {
		keys[i] = m.to.Key
	}
	heads, err := b.load(ctx, false, keys...)
	for i, r := range heads {
		members[i].now, members[i].online = r.Head, members[i].online || r.Holder > 0
	}
	return err
}

// follow undoes the commits that have written members since their points.
func (c *closure) follow(ctx context.Context, batch []*member) error {
	look := c.refresh
	if c.hold != nil {
		look = c.hold
	}
	if err := look(ctx, batch); err != nil {
		return err
	}
	trails, err := each(ctx, batchKeys, batch, c.trail)
	if err != nil {
		return err
	}
	var ids []string
	for i, t := range trails {
		batch[i].queued, c.latest = false, max(c.latest, t.latest)
		if t.gap && !c.request.Alone {
			c.obstruct(Gap, batch[i].to.Key)
		}
		for _, id := range t.commits {
			if _, known := c.undone[id]; !known {
				c.undone[id], ids = struct{}{}, append(ids, id)
			}
		}
	}
	slices.Sort(ids) // the earliest first, so that a member moves back once
	for ids := range slices.Chunk(ids, batchKeys) {
		commits, err := each(ctx, batchKeys, ids, c.entry)
		if err == nil {
			err = c.undo(ctx, commits)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// trail is what has happened to a member since its point.
type trail struct {
	commits []string
	gap     bool
	latest  int64
}

func (c *closure) trail(ctx context.Context, m *member) (t trail, err error) {
	t.latest = m.now.Changed
	m.saw(history.PointOf(m.now))
	for p, err := range c.core.History.Since(ctx, m.to.Key, m.to.Ended) {
		if err != nil {
			return t, err
		} else if p.Ended >= m.read {
			break
		} else if p.Erased {
			return t, record.About(fault.New(fault.Conflict, "it was erased while the rollback was being planned; try again"), p.Key)
		}
		if m.saw(p); p.Commit != "" {
			t.commits = append(t.commits, p.Commit)
		}
		t.gap, t.latest = t.gap || p.Gap, max(t.latest, p.Ended)
	}
	m.read = m.to.Ended
	return t, nil
}

// entry reads a commit that a point names. Across shards, a commit can show in one bucket before it does in another.
func (b *Rollbacks) entry(ctx context.Context, id string) (history.Commit, error) {
	pause, deadline := retry.NewPause(5*time.Millisecond, time.Second), time.Now().Add(b.core.MaxWait)
	for {
		e, err := b.core.History.Commit(ctx, id)
		if fault.CodeOf(err) != fault.NotFound {
			return e, err
		} else if !b.core.Traits.Sharded() || time.Now().After(deadline) || !pause.Sleep(ctx) {
			return e, fault.Wrap(fault.Conflict, err, "a commit that must be undone cannot be read; it may just have expired")
		}
	}
}

// side is one member of a commit.
type side struct {
	history.Member
	commit *history.Commit
}

// undo takes each member of the commits back to before them.
func (c *closure) undo(ctx context.Context, commits []history.Commit) error {
	var sides []side
	for i := range commits {
		e := &commits[i]
		c.count(e)
		for _, s := range e.Members {
			switch m := c.members[s.Key]; {
			case c.request.Alone || m != nil && m.to.Ended <= e.At:
			case s.NoHistory:
				c.obstruct(NoHistory, s.Key)
			default:
				sides = append(sides, side{s, e})
			}
		}
	}
	for batch := range slices.Chunk(sides, batchKeys) {
		found, err := each(ctx, batchKeys, batch, c.before)
		if err != nil {
			return err
		}
		for i, f := range found {
			c.accept(batch[i].Key, f, batch[i].commit.ID)
		}
	}
	return nil
}

// before finds a member's point before a commit.
func (c *closure) before(ctx context.Context, s side) (finding, error) {
	p, err := c.core.History.Before(ctx, s.Key, *s.commit)
	if fault.CodeOf(err) == fault.NotFound && c.core.Traits.Sharded() && c.hold != nil {
		if err = c.settle(ctx, s.Key); err == nil {
			p, err = c.core.History.Before(ctx, s.Key, *s.commit)
		}
	}
	if fault.CodeOf(err) != fault.NotFound && !p.Erased {
		return finding{point: p}, err
	}
	if kind, _ := s.Key.Split(); kind == record.OnceKind && s.Before == 0 {
		return finding{}, nil // it has been pruned, which is all that undoing it would do
	}
	return finding{cause: Erased}, nil
}

// settle waits for any commit of a key that has not yet ended in the key's bucket.
func (c *closure) settle(ctx context.Context, key record.Key) error {
	heads, err := c.load(ctx, false, key)
	if err != nil {
		return err
	}
	return ignoreStale(c.core.Retry.Do(ctx, func() error {
		return c.core.CommitSteps(ctx, write.Cause{Name: operation}, write.Check(key, write.StateOf(heads[0])))
	}))
}

// count notes what undoing a commit means.
func (c *closure) count(e *history.Commit) {
	if c.commits = append(c.commits, describe(e)); len(c.commits) == 2*MaxCommits {
		c.commits = earliest(c.commits)
	}
	c.earliest = min(c.earliest, e.At)
	if e.Members[0].Restored != 0 {
		c.reinstates = append(c.reinstates, e.ID)
	}
	for _, t := range e.Transactions {
		if t.SQL {
			c.obstacles[Obstacle{Cause: SQL, Commit: e.ID}] = struct{}{}
		}
		for _, move := range t.Assets.Moved {
			if c.request.Alone && c.members[move.Key] == nil {
				continue
			}
			if c.gains[move.Key] == nil {
				c.gains[move.Key] = map[string]int64{}
			}
			if add(c.gains[move.Key], move.Asset, -move.Amount); len(c.gains[move.Key]) == 0 {
				delete(c.gains, move.Key)
			}
			add(c.supply, move.Asset, -move.Amount)
		}
	}
}

func add(amounts map[string]int64, asset string, n int64) {
	if amounts[asset] += n; amounts[asset] == 0 {
		delete(amounts, asset)
	}
}

// recheckIdle follows the idle members that have been used again, since nothing holds those.
func (c *closure) recheckIdle(ctx context.Context) error {
	idle := slices.DeleteFunc(slices.Collect(maps.Values(c.members)), func(m *member) bool { return !m.idle() })
	for batch := range slices.Chunk(idle, batchKeys) {
		if err := c.refresh(ctx, batch); err != nil {
			return err
		}
		for _, m := range batch {
			if !m.idle() {
				m.read = math.MaxInt64
				c.enqueue(m)
			}
		}
	}
	return nil
}
