package custody

import (
	"context"
	"slices"

	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/txn"
)

// Lease names one claim of one record. It is comparable, and can be passed to another process as text.
// It proves nothing by itself: [Store.Assert] asks the database whether it is still current.
type Lease struct{ lease lease.Lease }

// Kind returns the name of the claimed record's kind. That of the zero Lease is empty.
func (l Lease) Kind() string {
	kind, _ := l.lease.Key.Split()
	return kind
}

// ID returns the ID of the claimed record. That of the zero Lease is empty.
func (l Lease) ID() string {
	_, id := l.lease.Key.Split()
	return id
}

// String returns the lease as text. That of the zero Lease is empty.
func (l Lease) String() string { return l.lease.String() }

// MarshalText returns what String does.
func (l Lease) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText reads what MarshalText wrote. Anything else is ErrInvalid.
func (l *Lease) UnmarshalText(text []byte) (err error) {
	if *l = (Lease{}); len(text) > 0 {
		l.lease, err = lease.ParseLease(string(text))
	}
	return err
}

// AssertOption widens what Assert accepts.
type AssertOption uint8

// AllowUnclaimed also accepts a lease that was released, as long as nobody has claimed or written the record since.
// A Tx that got the record and wrote with SQL counts as having written it. It is for a final flush that comes late.
const AllowUnclaimed AssertOption = 1

// Assert returns nil if the lease is current, and keeps it so until the Tx ends: a competing claim or release waits.
// Otherwise it returns ErrLost, or ErrNotFound if there never was such a record. It works only inside a Tx.
func (s *Store) Assert(ctx context.Context, l Lease, options ...AssertOption) error {
	return s.operation("", "Assert").run(ctx, "", func(ctx context.Context) error {
		return s.runner.Join(ctx, func(t *txn.Tx) error {
			verdicts, err := t.Assert(ctx, []lease.Lease{l.lease}, slices.Contains(options, AllowUnclaimed))
			if err != nil {
				return err
			}
			return verdicts[0]
		})
	})
}

// AssertEach asserts up to 100,000 leases in one round trip, and returns the indexes of those that are current, in order.
// A lease that is not fails only itself. It works only inside a Tx.
func (s *Store) AssertEach(ctx context.Context, leases []Lease) (held []int, err error) {
	claims := make([]lease.Lease, len(leases))
	for i, l := range leases {
		claims[i] = l.lease
	}
	err = s.operation("", "AssertEach").run(ctx, "", func(ctx context.Context) error {
		return s.runner.Join(ctx, func(t *txn.Tx) error {
			verdicts, err := t.Assert(ctx, claims, false)
			for i, verdict := range verdicts {
				if verdict == nil {
					held = append(held, i)
				}
			}
			return err
		})
	})
	return held, err
}
