package rollback

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/history"
	"github.com/custody/custody/internal/record"
)

// MaxCommits is the most commits that a Plan describes.
const MaxCommits = 1000

// Plan is what a rollback would do. The store moves on, so Run works it out again under its holds.
type Plan struct {
	Request Request  `json:"request"`
	Records []Member `json:"records"` // each list of members is in key order
	Letters []Member `json:"letters"`
	Once    []Member `json:"once_keys"`
	// Commits are the earliest of the logged commits that are undone. With Alone, they are undone for one member only.
	Commits     []Commit `json:"commits"`
	CommitCount int      `json:"commit_count"`
	Reinstates  []string `json:"reinstates"` // the earlier rollbacks among them; what those undid after the time comes back
	// Supply is how much more there will be of each asset, since mints and burns are undone.
	Supply    map[string]int64 `json:"supply"`
	Obstacles []Obstacle       `json:"obstacles"` // any need Force
	Clashes   []Clash          `json:"clashes"`   // any stop the rollback
}

// Effect is what becomes of a member.
type Effect string

// The effects.
const (
	Reverts  Effect = "reverts"
	Returns  Effect = "returns"  // it had been deleted or taken
	Vanishes Effect = "vanishes" // it did not exist then; the request of such a Once key can run again
)

// Member is a record, a letter or a Once key that the rollback writes.
type Member struct {
	Ref
	Effect  Effect    `json:"effect"`
	To      time.Time `json:"to,omitzero"`      // when the state that it goes back to was stored
	Version int64     `json:"version,omitzero"` // of that state
	Via     string    `json:"via,omitzero"`     // the commit that takes it that far back, unless the request does
	Online  bool      `json:"online,omitzero"`  // a server holds it, and is asked to hand it over
	// Gains is what it gets back of each asset, or loses if that is negative, by the log. Own play is not in the log.
	Gains map[string]int64 `json:"gains,omitempty"`
}

// Ref names a record, a letter to it, or a Once key.
type Ref struct {
	Key record.Key `json:"key"`
}

// String names it in words.
func (r Ref) String() string {
	if to, mailbox, id, ok := r.Key.Letter(); ok {
		return fmt.Sprintf("letter %s in %q of %s", id, mailbox, Ref{to})
	}
	kind, id := r.Key.Split()
	if kind == record.OnceKind {
		kind = "once-key"
	}
	return fmt.Sprintf("%s %q", kind, id)
}

// Commit is a logged commit that the rollback undoes.
type Commit struct {
	ID      string       `json:"id"`
	At      time.Time    `json:"at"`
	Names   []string     `json:"operations"` // of its transactions, each once
	Keys    []record.Key `json:"keys"`       // its first few members
	Members int          `json:"members"`
}

// Cause is why something cannot be undone.
type Cause string

// The causes.
const (
	SQL       Cause = "sql"
	NoHistory Cause = "no_history"
	Gap       Cause = "gap"
	Erased    Cause = "erased"
	Migrated  Cause = "migrated"
	Unfit     Cause = "unfit"
	Stranded  Cause = "stranded"
	KeptAsset Cause = "kept_asset"
)

var consequences = map[Cause]string{
	SQL:       "ran the game's own SQL, which stays as it is",
	NoHistory: "has no history of that time, so it stays as it is",
	Gap:       "has been written without history since, so it may have traded with records that stay as they are",
	Erased:    "has been erased, so it stays as it is",
	Migrated:  "has been migrated since, so it cannot keep a field and goes back whole",
	Unfit:     "would get back a value that an index cannot hold, which stops that index's queries until it is changed",
	KeptAsset: "would keep a field that holds an asset which it has traded, so that asset would be duplicated or lost",
	Stranded:  "would wait for a record that is not there",
}

// Obstacle is something that the rollback cannot undo. It is about a key, or else about a commit.
type Obstacle struct {
	Cause  Cause      `json:"cause"`
	Key    record.Key `json:"key,omitzero"`
	Commit string     `json:"commit,omitzero"`
}

// String says what Force would accept.
func (o Obstacle) String() string {
	if o.Key == "" {
		return fmt.Sprintf("commit %s %s", o.Commit, consequences[o.Cause])
	}
	return fmt.Sprintf("%s %s", Ref{o.Key}, consequences[o.Cause])
}

// Clash is a unique value that a record would get back, and that another would have too.
type Clash struct {
	Key   record.Key `json:"key"`
	Index string     `json:"index"`
	Value string     `json:"value"`
	Owner record.Key `json:"owner"`
}

func (c Clash) String() string {
	return fmt.Sprintf("%s would get back %s in the unique index %q, but %s has it", Ref{c.Key}, c.Value, c.Index, Ref{c.Owner})
}

// Size returns how many records, letters and Once keys the rollback writes.
func (p *Plan) Size() int { return len(p.Records) + len(p.Letters) + len(p.Once) }

// Refusal returns ErrChanged if the plan is not the one that was seen, fault.Exists if it has a clash, and fault.Conflict
// if it needs Force and lacks it.
func (p *Plan) Refusal() error {
	switch {
	case p.differs():
		return ErrChanged
	case len(p.Clashes) > 0:
		return fault.New(fault.Exists, "%s%s; change that value first", p.Clashes[0], more(len(p.Clashes)))
	case len(p.Obstacles) > 0 && !p.Request.Force:
		return fault.New(fault.Conflict, "not everything can be undone, so the rollback must be forced: %s%s", p.Obstacles[0], more(len(p.Obstacles)))
	}
	return nil
}

func more(n int) string {
	if n == 1 {
		return ""
	}
	return fmt.Sprintf(" (and %d more)", n-1)
}

// Plan works out a rollback without changing or holding anything. It returns fault.Invalid for a time before the horizon,
// and fault.NotFound if history does not have the record.
func (b *Rollbacks) Plan(ctx context.Context, r Request, o Observer) (*Plan, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	c := newClosure(b, r)
	c.progress = func(n int) { o.tell(Progress{Phase: Planning, Done: n}) }
	if err := c.complete(ctx); err != nil {
		return nil, err
	}
	return c.plan(), nil
}

// plan describes a complete closure.
func (c *closure) plan() *Plan {
	p := &Plan{
		Request: c.request, Commits: earliest(c.commits), CommitCount: len(c.undone), Reinstates: c.reinstates, Supply: c.supply,
		Obstacles: slices.SortedFunc(maps.Keys(c.obstacles), func(a, b Obstacle) int {
			return cmp.Or(cmp.Compare(a.Cause, b.Cause), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Commit, b.Commit))
		}),
		Clashes: c.clashes,
	}
	for _, m := range c.written() {
		entry := Member{Ref: Ref{m.to.Key}, Effect: Reverts, Via: m.via, Online: m.online, Gains: c.gains[m.to.Key]}
		if m.to.Exists() {
			entry.To, entry.Version = history.Time(m.to.Began), m.to.Version
		}
		if m.to.Exists() && !m.now.Exists() {
			entry.Effect = Returns
		} else if !m.to.Exists() && m.now.Exists() {
			entry.Effect = Vanishes
		}
		switch kind, _ := entry.Key.Split(); kind {
		case record.MailKind:
			p.Letters = append(p.Letters, entry)
		case record.OnceKind:
			p.Once = append(p.Once, entry)
		default:
			p.Records = append(p.Records, entry)
		}
	}
	return p
}

func describe(e *history.Commit) Commit {
	const mostKeys = 8
	c := Commit{ID: e.ID, At: history.Time(e.At), Members: len(e.Members)}
	for _, m := range e.Members[:min(mostKeys, len(e.Members))] {
		c.Keys = append(c.Keys, m.Key)
	}
	for _, t := range e.Transactions {
		if !slices.Contains(c.Names, t.Name) {
			c.Names = append(c.Names, t.Name)
		}
	}
	return c
}

func earliest(commits []Commit) []Commit {
	slices.SortFunc(commits, func(a, b Commit) int { return cmp.Compare(a.ID, b.ID) })
	return commits[:min(MaxCommits, len(commits))]
}
