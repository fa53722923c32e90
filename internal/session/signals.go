package session

import (
	"context"
	"slices"
	"time"

	"github.com/custody/custody/internal/background"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/record"
)

// keepPolling reads this holder's signals. Its cost does not depend on how many sessions there are.
func (m *Manager) keepPolling() {
	ctx, c := m.background.Context(), m.core
	bell := c.NewBell(c.ID, c.Lease)
	defer bell.Stop()
	for bell.Wait(ctx, nil) {
		for more := true; more; {
			signals, err := c.Signals(ctx, c.ID)
			signals = m.heedIndexes(signals)
			for _, s := range signals {
				m.obey(s)
			}
			more = err == nil && c.Dismiss(ctx, signals...) == nil && len(signals) == lease.MaxSignals
		}
	}
}

func (m *Manager) obey(s engine.Signal) {
	h := m.find(s.Token)
	switch {
	case h == nil && s.Reason == engine.Wanted:
		m.core.Disown(lease.Lease{Key: s.Key, Token: s.Token})
	case h == nil:
	case s.Reason == engine.Wanted:
		h.want(fault.HandedOff)
	case s.Reason == engine.Lost:
		h.end(h.fault(fault.Lost, "someone else has taken the record"))
	case s.Reason == engine.Mail:
		background.Nudge(h.mailChan())
	}
}

// recheckMail covers a letter that was sent between a claim's load and its commit, which no signal announces.
func (m *Manager) recheckMail(h *Hold) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.claimed = append(m.claimed, h)
}

// keepChecking compares sessions with the database: all of them after an outage, and the new ones for mail.
func (m *Manager) keepChecking() {
	ctx, c := m.background.Context(), m.core
	tick := time.NewTicker(lease.BeatInterval(c.Lease) / 2)
	defer tick.Stop()
	var ripe []*Hold // claimed at least one tick ago, so that a send in flight then has landed
	for interrupted := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-c.Interrupted():
			interrupted = true
		case <-tick.C:
			if m.check(ctx, ripe) == nil {
				m.mu.Lock()
				ripe, m.claimed = m.claimed, nil
				m.mu.Unlock()
			}
		}
		if interrupted && c.Healthy() {
			_, err := c.ReloadIndexes(ctx) // a build tells no holder that has expired
			interrupted = m.check(ctx, m.all()) != nil || err != nil || m.disownStrays(ctx) != nil
		}
	}
}

// check ends the sessions that the database no longer backs, and hints at mail for the others.
func (m *Manager) check(ctx context.Context, holds []*Hold) error {
	for chunk := range slices.Chunk(holds, 256) {
		var held []*Hold
		var known []record.Head
		var queries []engine.Query
		for _, h := range chunk {
			h.mu.Lock()
			if h.phase != claiming && h.phase != ended {
				held, known, queries = append(held, h), append(known, h.stored.Head), append(queries, engine.Query{Key: h.Key, Mail: true})
			}
			h.mu.Unlock()
		}
		if len(held) == 0 {
			continue
		}
		records, err := m.core.LoadAll(ctx, queries...)
		if err != nil {
			return err
		}
		for i, h := range held {
			r := records[i]
			if r.HasMail {
				background.Nudge(h.mailChan())
			}
			if r.Token != h.Token || r.Version < known[i].Version {
				m.background.Go(func() { h.loseUnlessEnding(ctx) })
			}
		}
	}
	return nil
}

// loseUnlessEnding waits for the write in flight, which may be the session's own deletion or release.
func (h *Hold) loseUnlessEnding(ctx context.Context) {
	if h.awaitSlot(ctx) {
		h.lose(displaced)
		<-h.slot
	}
}

// disownStrays releases claims in this holder's name that no session has, which a failover can bring back.
func (m *Manager) disownStrays(ctx context.Context) error {
	epoch := m.core.Epoch()
	if epoch == m.epoch {
		return nil
	}
	for r, err := range m.core.Scan(ctx, engine.Range{Holder: m.core.ID}) {
		if err != nil {
			return err
		}
		if m.find(r.Token) == nil {
			m.core.Disown(lease.Lease{Key: r.Key, Token: r.Token})
		}
	}
	m.epoch = epoch
	return nil
}
