package engine

import (
	"time"

	"github.com/custody/custody/internal/record"
)

// Beat renews a holder's lease.
type Beat struct {
	Holder int64
	Name   string
	Lease  time.Duration
	// Gap is the longest time since the holder's previous beat that still continues its unbroken run.
	// Zero starts a new run.
	Gap time.Duration
	// Slack is how much longer than its lease another holder must be silent, unless one of Watches applies to it.
	// It covers the outages that fit in a Gap.
	Slack   time.Duration
	Watches []Watch
}

// Watch waives a Beat's Slack for the holders with this Lease, if the previous beat was at most Gap ago.
type Watch struct{ Lease, Gap time.Duration }

// Pulse is the answer to a Beat.
type Pulse struct {
	Lapsed bool  // the holder's row was missing or expired
	Epoch  int64 // differs after the database has restarted or failed over
	// Signalled says that signals wait for the holder. Only an engine with Traits.Hearing need set it.
	Signalled bool
	// Overdue has the distinct leases of the unexpired holders that have been silent for over a third of theirs.
	Overdue []time.Duration
}

// Holder is a server's row.
type Holder struct {
	ID      int64
	Name    string
	Lease   time.Duration
	Started time.Time
	Age     time.Duration // since its last beat, on the database's clock
	Expired bool          // its records may be taken over; so may those of a holder with no row
}

// Reason says why a Signal was left.
type Reason uint8

const (
	// Wanted asks the holder to hand a record over.
	Wanted Reason = iota + 1
	// Lost says that a record was taken over.
	Lost
	// Mail says that a letter was sent to a record.
	Mail
	// Redefined says that the indexes of a kind have changed. Dismissing it says that the holder has read them,
	// and has saved every change that they would refuse. It names any one of the holder's records of that kind.
	Redefined
)

// Signal is a note to a holder about the claim that Token names. It stays until it is dismissed or swept.
type Signal struct {
	ID     int64 // random
	Holder int64
	Key    record.Key
	Token  int64
	Reason Reason
}
