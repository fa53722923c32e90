package custody

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/custody/custody/internal/guard"

	"github.com/custody/custody/internal/codec"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/txn"
)

// Mailbox carries letters of type M to the records of one kind, whether they are offline or held anywhere.
// A letter stays until a transaction takes it. Anyone may take it, so a letter is also an escrow.
type Mailbox[M any] struct {
	store      *Store
	kind, name string
	values     *codec.Value[M]
	send, take operation
}

// Letter is a letter that waits.
type Letter[M any] struct {
	ID    string
	Sent  time.Time // on the sender's clock
	Value M
}

// NewMailbox returns the mailbox with this name, which follows the rules for a kind's. It does no I/O.
// It refuses, naming the field, an M that would not come back as it was sent.
func NewMailbox[M, T any](k *Kind[T], name string, options ...MailboxOptions) (*Mailbox[M], error) {
	values, err := codec.NewValue[M](letterTypes(k.types, options)...)
	if err != nil {
		err = fault.Wrap(fault.Invalid, err, "")
	}
	if err = cmp.Or(record.CheckName("the mailbox", name), err); err != nil {
		return nil, fault.During(err, "NewMailbox", k.name, "")
	}
	s := k.store
	return &Mailbox[M]{s, k.name, name, values, s.operation(k.name, name+".Send"), s.operation(k.name, name+".Take")}, nil
}

// join runs an operation on the mail of one record, inside the Tx in ctx.
func (b *Mailbox[M]) join(ctx context.Context, op operation, to string, fn func(context.Context, *txn.Tx, record.Key) error) error {
	return op.run(ctx, to, func(ctx context.Context) error {
		return b.store.runner.Join(ctx, func(t *txn.Tx) error {
			key, err := record.KeyOf(b.kind, to)
			if err != nil {
				return err
			}
			return fn(ctx, t, key)
		})
	})
}

// Send posts a letter when the Tx commits, and returns its ID. Without a record named to, it returns ErrNotFound.
// If the record is deleted at the same moment, the letter can still be listed and taken, until a new record has the ID.
// It never reaches that record, and stays for operators to see. Send works only inside a Tx.
func (b *Mailbox[M]) Send(ctx context.Context, to string, m M) (id string, err error) {
	err = b.join(ctx, b.send, to, func(ctx context.Context, t *txn.Tx, key record.Key) error {
		data, err := b.values.EncodeUnshared(m)
		if err != nil {
			return fault.Wrap(fault.Invalid, err, "")
		}
		id, err = t.Send(ctx, key, b.name, data, tallyOf(&m))
		return err
	})
	return id, err
}

// Take returns a letter, and removes it when the Tx commits. Of two takers, one gets ErrNotFound. A letter that cannot
// be decoded is ErrSchema, and stays. It works only inside a Tx.
func (b *Mailbox[M]) Take(ctx context.Context, to, id string) (M, error) {
	var letter Letter[M]
	err := b.join(ctx, b.take, to, func(ctx context.Context, t *txn.Tx, key record.Key) error {
		r, err := t.Letter(ctx, key, b.name, id)
		if err != nil {
			return err
		}
		if letter, err = b.open(r.Key, r.Parts); err == nil {
			r.CountStored(func() *guard.Tally { return tallyOf(&letter.Value) })
			r.Purge()
		}
		return err
	})
	return valueOr(letter.Value, err)
}

func (b *Mailbox[M]) open(key record.Key, parts []record.Part) (Letter[M], error) {
	_, _, id, _ := key.Letter()
	letter := Letter[M]{ID: id, Sent: record.LetterSent(id)}
	value, err := b.values.Decode(record.PartData(parts, record.ValuePart))
	if err != nil {
		return letter, fault.Wrap(fault.Schema, err, "letter %s does not fit the Go type; take it with the type that sent it, or change this one", id)
	}
	letter.Value = value
	return letter, nil
}

// List streams the letters that wait for a record, oldest first, reading page by page. A letter that cannot be decoded
// yields its ID and ErrSchema, and the list goes on; any other error ends it.
//
// Inside a Tx it shows what the Tx has sent and taken. Each page counts toward the Tx's 1,000 records, and the Tx runs
// again if someone else takes one of its letters, but not if another arrives.
func (b *Mailbox[M]) List(ctx context.Context, to string) iter.Seq2[Letter[M], error] {
	return func(yield func(Letter[M], error) bool) {
		key, err := record.KeyOf(b.kind, to)
		if err != nil {
			yield(Letter[M]{}, fault.During(err, "List", b.kind, to))
			return
		}
		r := engine.Range{Prefix: key.Mailbox(b.name), Parts: true}
		letters := b.store.core.Mail(ctx, r)
		if txn.Within(ctx) {
			letters = b.store.runner.Letters(ctx, r)
		}
		for stored, err := range letters {
			var letter Letter[M]
			if err == nil {
				letter, err = b.open(stored.Key, stored.Parts)
			}
			if !yield(letter, fault.During(err, "List", b.kind, to)) {
				return
			}
		}
	}
}
