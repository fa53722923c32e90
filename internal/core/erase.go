package core

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/index"
	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

// Erasure asks to remove everything that is stored about one record, but for its ID and its version.
type Erasure struct {
	Key   record.Key
	Cause write.Cause
	// With, if set, returns steps to commit with the step that erases the value. If they can be stale, Done must notice.
	With func(write.Step) ([]write.Step, error)
	// Done, if set, returns the version of the tombstone with which an earlier call erased the value, or 0 if none has.
	// Only the rest of that call's work is then done, and nothing of a later record is removed.
	Done func() (version int64, err error)
	// Accept, if set, may refuse the head whose value is about to be erased.
	Accept func(record.Head) error
}

// settleGap is the least time between two rounds of settleMail in a store. Each round makes the open database
// transactions run again, so a long run of erasures must leave them time to commit.
const settleGap = 250 * time.Millisecond

var errErased = errors.New("the value has been erased")

// Erase takes a record by handoff and removes its value and its history. It then removes the letters to it, and its values
// in the audit log. It works on a deleted record too, and so finishes the work of a call that failed.
// It returns fault.NotFound if the store has never had the key.
func (c *Core) Erase(ctx context.Context, e Erasure) error {
	e.Cause.Past = write.Erased
	erased, err := int64(0), write.ErrStale
	for tries := 0; errors.Is(err, write.ErrStale); tries++ {
		if tries == lease.MaxConflicts {
			return fault.New(fault.Busy, "the record had changed on each of %d tries", tries)
		}
		erased, err = c.eraseValue(ctx, e)
	}
	if err == nil || errors.Is(err, errErased) {
		err = c.settleMail(ctx)
	}
	if err != nil {
		return err
	}
	return c.eraseTraces(ctx, e.Key, erased)
}

// settleMail returns once each commit that is on its way has landed, or must read the recipients of its letters again.
func (c *Core) settleMail(ctx context.Context) error {
	var set *index.Set
	err := c.Retry.Do(ctx, func() (err error) {
		set, err = c.ReloadIndexes(ctx)
		return err
	})
	if err != nil {
		return err
	}
	select {
	case <-time.After(min(time.Until(time.UnixMicro(set.Changed).Add(settleGap)), settleGap)):
	case <-ctx.Done():
		return fault.Context(ctx)
	}
	if err := c.Retry.Do(ctx, func() error { return c.Outdate(ctx, set) }); err != nil {
		return err
	}
	return c.Require(ctx, set.Version+1)
}

func (c *Core) head(ctx context.Context, key record.Key) (r record.Record, err error) {
	err = c.Retry.Do(ctx, func() error {
		r, err = c.Load(ctx, engine.Query{Key: key})
		return err
	})
	return r, err
}

// eraseValue returns the version of the erasure's tombstone, or 0 if the key has no head. So it does with errErased.
func (c *Core) eraseValue(ctx context.Context, e Erasure) (int64, error) {
	var earlier int64
	accept := func(r record.Record) (err error) {
		if e.Done != nil {
			earlier, err = e.Done()
		}
		if err == nil && earlier > 0 {
			return errErased
		} else if err == nil && e.Accept != nil {
			err = e.Accept(r.Head)
		}
		return err
	}
	r, err := c.head(ctx, e.Key)
	if err == nil {
		err = accept(r)
	}
	if err != nil {
		return earlier, err
	}
	if r.Version == 0 {
		return 0, c.eraseUnused(ctx, r)
	}
	step, claim := write.Replace(e.Key, write.StateOf(r), r.Tombstone(), nil), lease.Lease{Key: e.Key, Token: record.Random()}
	if r.Exists() {
		claimed, err := c.Claim(ctx, lease.Claim{Lease: claim, Holder: c.ID, Wait: true, Accept: accept, Cause: write.Cause{Name: "Claim"}})
		if fault.CodeOf(err) == fault.NotFound {
			return 0, write.ErrStale
		} else if err != nil {
			return earlier, err
		}
		step = write.Delete(e.Key, claimed.State)
	}
	var steps []write.Step
	if e.With != nil {
		steps, err = e.With(step)
	}
	if steps = append(steps, step); err == nil {
		err = c.Retry.Do(ctx, func() error { return c.CommitSteps(ctx, e.Cause, steps...) })
	}
	switch {
	case !r.Exists():
	case err != nil:
		c.Disown(claim)
	default:
		c.Announce(claim.Token)
	}
	return step.After.Version, err
}

// eraseUnused answers for a key without a head, to which an import may still have brought letters.
func (c *Core) eraseUnused(ctx context.Context, r record.Record) error {
	for _, err := range c.Scan(ctx, engine.Range{Prefix: r.Key.Mail()}) {
		return err
	}
	return cmp.Or[error](c.Retry.Do(ctx, func() error { return c.Confirm(ctx, r) }), fault.New(fault.NotFound, ""))
}

// eraseTraces removes what the store has of the records that a key had before the version that eraseValue returned.
func (c *Core) eraseTraces(ctx context.Context, key record.Key, erased int64) error {
	r, err := c.head(ctx, key)
	if err != nil {
		return err
	}
	born := erased + 1 // no later record was born before this
	if r.Version == 0 {
		born = math.MaxInt64
	} else if erased == 0 {
		born = 0
	}
	_, err = c.purge(ctx, "Erase", engine.Range{Prefix: key.Mail()}, func(letter record.Record) bool { return letter.Version < born })
	if err == nil && r.Deleted {
		err = c.eraseTakenLetters(ctx, r)
	}
	if err != nil && !errors.Is(err, write.ErrStale) {
		return err
	}
	entries := key.AuditIndex()
	for listed, err := range c.Scan(ctx, engine.Range{Prefix: entries}) {
		for err = cmp.Or(err, write.ErrStale); errors.Is(err, write.ErrStale); {
			err = c.Retry.Do(ctx, func() error { return c.eraseEntry(ctx, record.AuditKind+"/"+listed.Key[len(entries):], born) })
		}
		if err != nil {
			return err
		}
	}
	return c.AwaitStandbys(ctx) // what was found gone may have been removed by a commit that is not on the standby yet
}

// eraseTakenLetters removes the copy in history of each letter that was taken during an erasure. That takes the whole
// history of the tombstone r, so it does nothing if a later record has left some.
func (c *Core) eraseTakenLetters(ctx context.Context, r record.Record) error {
	for p, err := range c.History.Since(ctx, r.Key, 0) {
		if err != nil || p.Exists() {
			return err
		}
	}
	again := write.Replace(r.Key, write.StateOf(r), r.Tombstone(), nil)
	return c.Retry.Do(ctx, func() error { return c.CommitSteps(ctx, write.Cause{Name: "Erase", Past: write.Erased}, again) })
}

// eraseEntry removes the values from an entry of the audit log, if it is about a version below born.
func (c *Core) eraseEntry(ctx context.Context, key record.Key, born int64) error {
	r, err := c.Load(ctx, engine.Query{Key: key, Parts: true})
	version, _ := strconv.ParseInt(string(record.PartData(r.Parts, "version")), 10, 64)
	if err != nil || version >= born || record.PartData(r.Parts, "old") == nil && record.PartData(r.Parts, "new") == nil {
		return err
	}
	changes := []record.Part{{Name: "old"}, {Name: "new"}, {Name: "erased", Data: []byte("true")}}
	return c.CommitSteps(ctx, write.Cause{Name: "Erase"}, write.Replace(key, write.StateOf(r), r.Written(0), changes))
}

// EraseOnce removes the Once key with this text, or those that start with it, with their results and their history.
// It returns how many keys were in use.
func (c *Core) EraseOnce(ctx context.Context, text string, prefix bool) (removed int, err error) {
	if err := record.CheckID("the key", text); err != nil {
		return 0, err
	}
	start := record.NewKey(record.OnceKind, text)
	remove := func(key record.Key) (err error) {
		for err = write.ErrStale; errors.Is(err, write.ErrStale); {
			err = c.Retry.Do(ctx, func() error {
				r, err := c.Load(ctx, engine.Query{Key: key})
				if err == nil {
					err = c.CommitSteps(ctx, write.Cause{Name: "EraseOnce", Past: write.Forgotten}, write.Purge(key, write.StateOf(r)))
				}
				if err == nil && r.Exists() {
					removed++
				}
				return err
			})
		}
		return err
	}
	if err = remove(start); err != nil || !prefix {
		return removed, err
	}
	n, err := c.purge(ctx, "EraseOnce", engine.Range{Prefix: start}, nil)
	if removed += n; err != nil {
		return removed, err
	}
	for key, err := range c.History.Keys(ctx, start, 0) { // a rollback can leave a key that is only in history
		if err == nil {
			err = remove(key)
		}
		if err != nil {
			return removed, err
		}
	}
	return removed, c.AwaitStandbys(ctx)
}
