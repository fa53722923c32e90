package session

// phase is where a session is in its life. It only ever moves forward.
type phase uint8

const (
	claiming  phase = iota // the claim has not landed yet
	live                   // it takes changes
	releasing              // it takes no more changes, and its last write is due
	seized                 // Close is releasing it behind the back of a Tx that has stalled
	ended
)

// activity is what is being done to a session's record.
type activity uint8

const (
	idle      activity = iota
	sending            // a write may be on its way
	untracked          // whether the last write was stored will never be known; nothing follows this
)

// unsaved is what became of the changes that a session had in memory when it ended.
type unsaved uint8

const (
	noneUnsaved unsaved = iota
	droppedWithClaim
	droppedAtClose
)

func (h *Hold) setActivityLocked(next activity) {
	if h.activity != untracked {
		h.activity = next
	}
}

// endedLocked returns why the session has ended, or nil.
func (h *Hold) endedLocked() error {
	if h.phase != ended {
		return nil
	}
	return h.reason
}
