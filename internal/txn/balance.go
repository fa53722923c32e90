package txn

import (
	"context"

	"github.com/custody/custody/internal/guard"
)

// Counted is a Member whose value may have holdings.
type Counted interface {
	// Holdings returns what the value held when the transaction was handed it, and what it holds now.
	// Both are nil if it has none, or was never handed out. It calls the game's code.
	Holdings() (before, after *guard.Tally)
}

// Declare is Tx.Declare for the transaction in ctx, of whichever store.
func Declare(ctx context.Context, assets *guard.Tally, reason string, burn bool) error {
	var r *Runner
	if s := scopeOf(ctx); s != nil {
		r = s.tx.runner
	}
	return r.Join(ctx, func(t *Tx) error { return t.Declare(assets, reason, burn) })
}

// Declare notes a mint or a burn of everything in a tally, which it frees. After an error it has noted nothing.
func (t *Tx) Declare(assets *guard.Tally, reason string, burn bool) error {
	defer assets.Free()
	declared, err := guard.AppendDeclared(t.declared, assets, reason, burn)
	if err == nil {
		t.declared = declared
	}
	return err
}

// Guarded reports whether the transaction must balance.
func (t *Tx) Guarded() bool { return !t.Own }

// CountStored notes what a record holds as it is stored, unless that is known. Call it before any change to its value.
func (r *Record) CountStored(tally func() *guard.Tally) {
	if !r.counted && r.stored.Exists() {
		r.before = tally()
	}
	r.counted = true
}

// balance returns fault.Unbalanced unless every asset adds up, and notes what has moved.
func (t *Tx) balance() (err error) {
	if !t.Guarded() {
		return nil
	}
	var members []guard.Member
	for _, m := range t.members {
		if counted, ok := m.Member.(Counted); ok {
			if before, after := counted.Holdings(); before != nil {
				members = append(members, guard.Member{Key: m.latch.Key(), Before: before, After: after})
			}
		}
	}
	for key, r := range t.records {
		m := guard.Member{Key: key, Before: r.before, After: r.Holds}
		switch {
		case !r.Exists():
		case r.Draft != nil:
			m.After = r.Draft.Holdings()
		case m.After == nil:
			continue // its value is as it was stored
		}
		if m.Before != nil || m.After != nil {
			members = append(members, m)
		}
	}
	if len(members) == 0 && len(t.declared) == 0 {
		return nil
	}
	t.assets, err = guard.Balance(members, t.declared)
	for _, m := range members {
		m.Before.Free()
		m.After.Free()
	}
	return err
}
