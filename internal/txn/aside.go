package txn

import (
	"context"
	"time"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// Saver is the latch of a session. The updates that came before a slow attempt are autosaved aside, while it has the latch.
type Saver interface {
	// SaveAside starts such a save at once. Its result is as that of Member.Seal.
	SaveAside() <-chan struct{}
}

// BlocksWrites reports whether a save aside would have to wait for the attempt. Any goroutine may call it.
func (t *Tx) BlocksWrites() bool {
	until := t.soleWriter.Load()
	return until != nil && time.Now().Before(*until)
}

func (t *Tx) noteSoleWriter() {
	if limit := t.runner.core.Traits.SoleWriter; limit > 0 {
		t.soleWriter.Store(new(time.Now().Add(limit)))
	}
}

// seal sees the members' saves aside through, since a session has one write in flight. Such a save can cost the attempt
// its commit, so a later attempt leaves nothing to save aside.
func (t *Tx) seal(ctx context.Context) error {
	var saves []save
	for _, m := range t.members {
		if landed := m.Seal(); landed != nil {
			saves = append(saves, save{m.latch, landed})
		}
	}
	if saves == nil {
		return nil
	}
	t.saveFirst = true
	for _, m := range t.members {
		t.takeFirst(m.latch)
	}
	return t.awaitSaves(ctx, saves)
}

// saveSessions saves the sessions that the attempt has taken first, if its plan says to.
func (t *Tx) saveSessions(ctx context.Context) error {
	if !t.saveFirst {
		return nil
	}
	var saves []save
	for _, g := range t.latches {
		if s, ok := g.(Saver); ok {
			if landed := s.SaveAside(); landed != nil {
				saves = append(saves, save{g, landed})
			}
		}
	}
	return t.awaitSaves(ctx, saves)
}

// save is a save aside.
type save struct {
	of     Latch
	landed <-chan struct{}
}

// awaitSaves waits for saves to end, unless the attempt has something in the database that they may need.
func (t *Tx) awaitSaves(ctx context.Context, saves []save) error {
	limit := time.After(t.runner.core.MaxWait)
	for _, s := range saves {
		select {
		case <-s.landed:
			continue
		default:
		}
		if t.db != nil {
			t.failed = errRestart
			return errRestart
		}
		select {
		case <-s.landed:
		case <-ctx.Done():
			return fault.Context(ctx)
		case <-limit:
			return record.About(fault.New(fault.Busy, "an earlier write of the session waits for the database"), s.of.Key())
		}
	}
	return nil
}
