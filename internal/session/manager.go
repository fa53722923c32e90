package session

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/custody/custody/internal/background"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/fault"
)

// Manager looks after all the sessions of one store.
type Manager struct {
	core                *core.Core
	background          *background.Group
	wheel               wheel
	autosaves, releases backlog
	closing             chan struct{}
	progress            chan struct{} // receives when a session has ended
	epoch               int64         // of the database, when it was last searched for stray claims
	heeding             atomic.Bool   // it is acting on a signal about indexes

	mu      sync.Mutex
	byToken map[int64]*Hold
	claimed []*Hold // since mail was last rechecked
}

// NewManager starts autosave and the watch for signals.
func NewManager(c *core.Core) *Manager {
	m := &Manager{
		core: c, epoch: c.Epoch(), background: background.NewGroup(), byToken: map[int64]*Hold{},
		closing: make(chan struct{}), progress: make(chan struct{}, 1),
	}
	m.autosaves = backlog{background: m.background}
	m.releases = backlog{background: m.background}
	m.background.Go(m.keepSaving)
	m.background.Go(m.keepPolling)
	m.background.Go(m.keepChecking)
	return m
}

func (m *Manager) register(h *Hold) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	select {
	case <-m.closing:
		return false
	default:
		m.byToken[h.Token] = h
		m.wheel.seat(h)
		return true
	}
}

func (m *Manager) forget(h *Hold) {
	m.wheel.remove(h)
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.byToken, h.Token)
	background.Nudge(m.progress)
}

func (m *Manager) find(token int64) *Hold {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.byToken[token]
}

func (m *Manager) all() []*Hold {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.byToken))
}

func (m *Manager) count() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.byToken)
}

// Stats returns how many sessions are held, and the age of the oldest change that is not saved.
func (m *Manager) Stats() (held int, oldestUnsaved time.Duration) {
	for _, h := range m.all() {
		h.mu.Lock()
		if h.phase != claiming {
			held++
		}
		if at := h.oldestLocked(); at != 0 {
			oldestUnsaved = max(oldestUnsaved, time.Duration(now()-at))
		}
		h.mu.Unlock()
	}
	return held, oldestUnsaved
}

// Close saves and releases every session. It gives up when none has ended for MaxWait, on top of any Grace,
// and returns an error for each session whose changes it could not save. Before that, it takes sessions from
// transactions that have stalled, calling interrupt to end what those have in the database.
func (m *Manager) Close(interrupt func() (ended bool)) error {
	m.mu.Lock()
	close(m.closing)
	m.mu.Unlock()
	holds := m.all()
	graceEnds := time.Now()
	for _, h := range holds {
		if h.want(fault.Released) {
			graceEnds = time.Now().Add(m.core.Grace)
		}
	}
	for stuck, interrupted := false, false; !stuck && m.count() > 0; {
		select {
		case <-m.progress:
		case <-time.After(max(time.Until(graceEnds), 0) + m.core.MaxWait):
			stuck = true
			for _, h := range m.all() {
				if started, behindSave := h.seize(); started || behindSave && !interrupted {
					stuck = false
				}
			}
			if interrupted = true; interrupt() { // a save or a release may be waiting for such a transaction's locks
				stuck = false
			}
		}
	}
	var errs []error
	for _, h := range holds {
		h.mu.Lock()
		if h.phase != ended && h.activity == sending {
			h.activity = untracked
		}
		h.mu.Unlock()
		h.endDropping(h.fault(fault.Lost, "the store closed before it could be released"), droppedAtClose)
		if err := h.loss(); err != nil {
			errs = append(errs, fault.During(err, "Close", "", ""))
		}
	}
	m.background.Stop()
	return errors.Join(errs...)
}

// loss returns an error if the session ended with changes that may not be stored.
func (h *Hold) loss() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.unsaved == noneUnsaved:
		return nil
	case h.activity == untracked:
		err := h.fault(fault.OutcomeUnknown, "its last changes were sent, and may not have been saved")
		err.Err = h.trouble
		return err
	case h.unsaved == droppedWithClaim:
		return h.reason
	}
	err := h.fault(fault.Unavailable, "its last changes could not be saved")
	err.Err, err.Retryable = h.trouble, false
	return err
}
