package txn

import (
	"context"

	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

// Member is a session's part in one attempt.
type Member interface {
	// Keep returns a function that undoes whatever is staged after this call.
	Keep() (restore func(), err error)
	// Reset undoes everything staged.
	Reset()
	// Head returns the head of the record, marked as deleted if the transaction deletes it.
	Head() record.Head
	// Encode works out what has changed. It is the last method to call the game's code, and leaves the session alone.
	Encode() error
	// Seal lets no more saves go aside. It returns nil if none did, and otherwise a channel that closes when the last has ended.
	Seal() <-chan struct{}
	// Stage returns the step that commits the session, or checks it if it has nothing to save.
	Stage() (write.Step, error)
	// Verify ends the session, and returns why, unless it still has the record whose head this is.
	Verify(record.Head) error
	// Doubt makes the session refuse calls until it is unlocked.
	Doubt()
	// Settle publishes the step if err is nil, and ends the session if the outcome will never be known.
	Settle(step *write.Step, err error)
}

type member struct {
	Member
	latch Latch
}

// Member returns the session's part in this attempt. On first use it takes the latch and calls join.
func (t *Tx) Member(ctx context.Context, g Latch, join func() Member) (Member, error) {
	for _, m := range t.members {
		if m.latch == g {
			return m.Member, nil
		}
	}
	if err := t.hasRoom(); err != nil {
		return nil, err
	}
	if err := t.take(ctx, g); err != nil {
		return nil, err
	}
	m := join()
	t.members = append(t.members, member{m, g})
	return m, nil
}

func (t *Tx) settleMembers(err error) {
	for i, m := range t.members {
		m.Settle(&t.change.Steps[i], err)
	}
}
