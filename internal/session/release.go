package session

import (
	"context"
	"time"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/retry"
)

// Release saves and releases. ctx, and MaxWait, bound only the wait.
func (h *Hold) Release(ctx context.Context) error {
	h.startRelease(fault.Released)
	var cause error
	select {
	case <-h.done:
	case <-ctx.Done():
		cause = ctx.Err()
	case <-time.After(h.m.core.MaxWait):
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.phase != ended:
		if cause == nil {
			cause = h.trouble
		}
		return fault.Wrap(fault.OutcomeUnknown, cause, "the release goes on in the background; wait on Done")
	case h.reason.Code == fault.Lost && h.activity == untracked:
		return fault.Wrap(fault.OutcomeUnknown, h.reason, "")
	case h.reason.Code == fault.Lost:
		return h.reason
	}
	return nil
}

// startRelease freezes the session first, so that no update can slip in behind its last save.
func (h *Hold) startRelease(reason fault.Code) {
	h.mu.Lock()
	started := h.phase >= releasing
	if !started {
		h.phase, h.reason = releasing, h.fault(reason, "")
	}
	h.mu.Unlock()
	if !started {
		h.m.releases.push(h.finishRelease)
	}
}

// finishRelease tries until the session has ended or the store closes.
func (h *Hold) finishRelease(ctx context.Context) {
	pause := retry.NewPause(h.m.core.Retry.MinDelay, time.Second)
	for release := true; h.awaitSlot(ctx); {
		err := h.save(ctx, release)
		switch {
		case h.Err() != nil:
			return
		case release && fault.CodeOf(err) == fault.Busy:
			release = false // Assert's lock holds up a release but not a save, so the changes go ahead by themselves
		case pause.Sleep(ctx):
			release = true
		default:
			return
		}
	}
}

// seize saves and releases a session that a stalled Tx has, unless that has begun to commit. The Tx then never can.
// It does nothing behind a save aside, and says so.
func (h *Hold) seize() (started, behindSave bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.phase != releasing || !h.tx.open || h.tx.aside != nil {
		return false, h.tx.aside != nil
	}
	h.phase = seized
	f := h.flightLocked(true, nil)
	return h.m.background.Go(func() { _ = f.send(h.m.background.Context()) }), false // Close reports a failure
}

// Wanted is closed when a claimant or Close wants the record. Calling it earns the game Grace to release by itself.
func (h *Hold) Wanted() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.wanted == nil {
		if h.wanted = make(chan struct{}); h.asked != "" {
			close(h.wanted)
		}
	}
	return h.wanted
}

// want asks for the record, for a claimant (fault.HandedOff) or for Close (fault.Released).
// It reports whether the game was given time.
func (h *Hold) want(reason fault.Code) (graced bool) {
	h.mu.Lock()
	first := h.asked == ""
	if first || reason == fault.HandedOff {
		h.asked = reason
	}
	if first && h.wanted != nil {
		close(h.wanted)
	}
	if first && h.wanted != nil && h.phase != ended {
		h.grace = time.AfterFunc(h.m.core.Grace, func() { h.startRelease(reason) })
	}
	graced, claimed := h.grace != nil, h.phase != claiming
	h.mu.Unlock()
	if !graced && claimed {
		h.startRelease(reason)
	}
	return graced
}
