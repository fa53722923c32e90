package batch

import (
	"context"
	"sync"
	"time"
)

// partyWait bounds how long commits wait for the rest of their party.
const partyWait = 20 * time.Millisecond

// Party makes commits that start together on many goroutines reach the queue together, and so share one batch.
type Party struct {
	mu      sync.Mutex
	missing int // zero or less once the party has left
	jobs    []*job
	writer  *Writer
	timer   *time.Timer
}

// NewParty returns a party that expects n calls of Join.
func NewParty(n int) *Party { return &Party{missing: n} }

type guestKey struct{}

type guest struct {
	party   *Party
	arrived bool // under the party's lock
}

// Join returns a context whose first commit waits for the party. Call excuse once it is clear that none comes soon.
func (p *Party) Join(ctx context.Context) (_ context.Context, excuse func()) {
	g := &guest{party: p}
	return context.WithValue(ctx, guestKey{}, g), func() { g.arrive(nil, nil) }
}

// arrive reports whether the party has taken j, which may be nil, and will queue it.
func (g *guest) arrive(w *Writer, j *job) bool {
	p := g.party
	p.mu.Lock()
	defer p.mu.Unlock()
	if g.arrived || p.missing <= 0 {
		return false
	}
	g.arrived = true
	if j != nil {
		p.writer, p.jobs = w, append(p.jobs, j)
	}
	if p.missing--; p.missing == 0 {
		p.leaveLocked()
	} else if p.timer == nil && j != nil {
		p.timer = time.AfterFunc(partyWait, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.leaveLocked()
		})
	}
	return true
}

func (p *Party) leaveLocked() {
	if p.timer != nil {
		p.timer.Stop()
	}
	if len(p.jobs) > 0 {
		p.writer.enqueue(p.writer.queue, p.jobs...)
	}
	p.missing, p.jobs = 0, nil
}
