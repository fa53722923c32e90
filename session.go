package custody

import (
	"context"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/session"
	"github.com/custody/custody/internal/txn"
)

// Session is this server's custody of one record, whose value it keeps in memory. Once a session has ended,
// its calls return [Session.Err].
type Session[T any] struct {
	kind *Kind[T]
	id   string
	held *session.Session[T]
}

// Claim takes custody of a record, or returns ErrNotFound. It asks a live holder, this store included, to hand over, and
// takes the record from one whose lease expires. It always returns a new session, and works only outside a Tx.
//
// If the holder has not let go when ctx ends, or after Grace, two leases and MaxWait, it returns ErrHeld.
// A claim that lands after its call has failed is released again.
func (k *Kind[T]) Claim(ctx context.Context, id string) (*Session[T], error) {
	return k.claim(ctx, k.ops.claim, id, true, nil)
}

// TryClaim is Claim, but returns ErrHeld at once if a live server holds the record.
func (k *Kind[T]) TryClaim(ctx context.Context, id string) (*Session[T], error) {
	return k.claim(ctx, k.ops.tryClaim, id, false, nil)
}

// ClaimOrCreate is Claim, but if there is no such record, it creates one with the value v and claims it in the same commit.
// Otherwise it ignores v. Of two servers that race, one creates the record, and the other claims it from that one.
// The session starts as after a load, so its transient fields are zero.
func (k *Kind[T]) ClaimOrCreate(ctx context.Context, id string, v T) (*Session[T], error) {
	return k.claim(ctx, k.ops.claimOrCreate, id, true, &v)
}

func (k *Kind[T]) claim(ctx context.Context, op operation, id string, wait bool, initial *T) (*Session[T], error) {
	s := &Session[T]{kind: k, id: id}
	err := k.on(ctx, op, id, func(ctx context.Context, key record.Key) (err error) {
		if err = txn.Outside(ctx); err == nil {
			s.held, err = session.Claim(ctx, k.store.sessions, k.schema, k.declaration, key, wait, initial)
		}
		return err
	})
	return valueOr(s, err)
}

// ID returns the record's ID.
func (s *Session[T]) ID() string { return s.id }

// View calls fn with a copy of the current value. If fn changes the copy, View returns ErrInvalid and the session stays
// as it was. Once View has returned, what fn kept belongs to the caller. It never waits, and works only outside a Tx.
// Its cost follows the record; that of [Field.Get] follows one field.
func (s *Session[T]) View(ctx context.Context, fn func(*T)) error {
	err := txn.Outside(ctx)
	if err == nil {
		err = s.held.View(fn)
	}
	return fault.During(err, "View", s.kind.name, s.id)
}

// Update calls fn, once, with a copy of the value. If fn returns nil and the result is valid, it becomes the value,
// to be saved within Options.Autosave; an error or a panic changes nothing. Update does no I/O, and waits only for a Tx
// or another update that has the session. It works only outside a Tx.
func (s *Session[T]) Update(ctx context.Context, fn func(*T) error) error {
	return s.update(ctx, "Update", true, fn)
}

// TryUpdate is Update, but returns ErrBusy instead of waiting.
func (s *Session[T]) TryUpdate(ctx context.Context, fn func(*T) error) error {
	return s.update(ctx, "TryUpdate", false, fn)
}

func (s *Session[T]) update(ctx context.Context, op string, wait bool, fn func(*T) error) error {
	err := txn.Outside(ctx)
	if err == nil {
		err = s.held.Update(ctx, wait, fn)
	}
	return fault.During(err, op, s.kind.name, s.id)
}

// Edit returns a copy of the value, to be changed in place until the Tx ends. The commit saves it, earlier updates
// included, and then makes it the session's value. It works only inside a Tx, where it is also the way to read a session.
func (s *Session[T]) Edit(ctx context.Context) (*T, error) {
	var v *T
	err := s.kind.store.runner.Join(ctx, func(t *txn.Tx) (err error) {
		v, err = s.held.Edit(ctx, t)
		return err
	})
	return v, fault.During(err, "Edit", s.kind.name, s.id)
}

// Save returns nil once every earlier update is durable. If it fails, the updates stay in memory for a later save.
// It works only outside a Tx.
func (s *Session[T]) Save(ctx context.Context) error {
	return s.kind.ops.save.run(ctx, s.id, func(ctx context.Context) error {
		if err := txn.Outside(ctx); err != nil {
			return err
		}
		return s.held.Save(ctx)
	})
}

// Release saves and releases the record in one commit. It returns nil if that has happened already, in a handoff too.
//
// The session takes no more changes from the moment of the call. If ctx ends or MaxWait passes first, Release returns
// ErrOutcomeUnknown and goes on in the background. Inside a Tx, it takes effect with the commit.
func (s *Session[T]) Release(ctx context.Context) error {
	return s.kind.ops.release.run(ctx, s.id, func(ctx context.Context) error {
		if txn.Within(ctx) {
			return s.kind.store.runner.Join(ctx, func(t *txn.Tx) error { return s.held.ReleaseIn(ctx, t) })
		}
		return s.held.Release(ctx)
	})
}

// Delete deletes the record and ends the session with ErrReleased. While letters wait for the record, it returns
// ErrHasMail. Inside a Tx, it takes effect with the commit.
func (s *Session[T]) Delete(ctx context.Context) error {
	return s.kind.ops.delete.run(ctx, s.id, func(ctx context.Context) error {
		return s.kind.store.runner.Do(ctx, "Delete", func(t *txn.Tx) error { return s.held.DeleteIn(ctx, t) })
	})
}

// Wanted returns a channel that is closed when a claimant or Close wants the record. Without a call to Wanted, the session
// is then saved and released at once. After one, the game has Options.Grace to write what its engine holds and release.
// Call it before the engine takes its own copy of anything.
func (s *Session[T]) Wanted() <-chan struct{} { return s.held.Wanted() }

// Mail returns a channel that receives when letters may be waiting: on claiming a record that has some, and soon after
// each send from any server. Hints merge and are not repeated, so list the mailboxes on each, and try again if that fails.
func (s *Session[T]) Mail() <-chan struct{} { return s.held.Mail() }

// Done returns a channel that is closed when the session has ended.
func (s *Session[T]) Done() <-chan struct{} { return s.held.Done() }

// Err returns nil until the session has ended, and then ErrReleased, ErrHandedOff or ErrLost, to test with errors.Is.
// A session that is being released refuses changes a moment before it has ended; wait on Done.
func (s *Session[T]) Err() error { return s.held.Err() }

// Lease returns the claim, for [Store.Assert].
func (s *Session[T]) Lease() Lease { return Lease{s.held.Lease} }
