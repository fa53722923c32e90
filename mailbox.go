package custody

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/custody/custody/internal/catalog"
	"github.com/custody/custody/internal/codec"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/guard"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/schema"
	"github.com/custody/custody/internal/txn"
)

// Mailbox carries letters of type M to the records of one kind, whether they are offline or held anywhere.
// A letter stays until a transaction takes it. Anyone may take it, so a letter is also an escrow.
type Mailbox[M any] struct {
	store                        *Store
	kind, name                   string
	letters                      *schema.Letters[M]
	declaration                  *catalog.Declaration
	send, sendAll, take, discard operation
}

// MailboxOptions configure a Mailbox.
type MailboxOptions struct {
	// Migrations bring old letters up to date as they are read. Their count is the schema number, so only ever add to the end.
	// Each changes the JSON of the top-level fields in place. A letter that is no JSON object has the one field "value".
	Migrations []func(fields map[string]json.RawMessage) error
	// Types are for the letters, beside those of the kind. A union here replaces the kind's union of the same interface.
	Types []Type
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
	types, migrations := k.types, []schema.Migration(nil)
	for _, o := range options {
		types, migrations = codec.Override(types, codecTypes(o.Types)), append(migrations, o.Migrations...)
	}
	letters, err := schema.NewLetters[M](migrations, types...)
	if err = cmp.Or(record.CheckName("the mailbox", name), err); err != nil {
		return nil, fault.During(err, "NewMailbox", k.name, "")
	}
	op := func(method string) operation { return k.store.operation(k.name, name+"."+method) }
	declaration := k.declaration.Mailbox(name, letters.Number(), letters.JSONSchema)
	return &Mailbox[M]{k.store, k.name, name, letters, declaration, op("Send"), op("SendAll"), op("Take"), op("Discard")}, nil
}

// Mailboxes returns the sorted names of the mailboxes in which letters wait for a record, whether or not this build
// knows them. It works only outside a Tx.
func (k *Kind[T]) Mailboxes(ctx context.Context, id string) (names []string, err error) {
	key, err := record.KeyOf(k.name, id)
	if err = cmp.Or(txn.Outside(ctx), err); err == nil {
		names, err = k.store.core.Mailboxes(ctx, key, "", math.MaxInt)
	}
	slices.Sort(names)
	return names, fault.During(err, "Mailboxes", k.name, id)
}

// join runs an operation on the mail of one record, inside the Tx in ctx.
func (b *Mailbox[M]) join(ctx context.Context, op operation, to string, fn func(context.Context, *txn.Tx, record.Key) error) error {
	return op.run(ctx, to, func(ctx context.Context) error {
		return b.store.runner.Join(ctx, func(t *txn.Tx) error {
			key, err := record.KeyOf(b.kind, to)
			if err != nil {
				return err
			}
			b.declaration.After(t)
			return fn(ctx, t, key)
		})
	})
}

// Send posts a letter when the Tx commits, and returns its ID. Without a record named to, it returns ErrNotFound.
// If the record is deleted at the same moment, the letter can still be listed and taken, until a new record has the ID.
// It never reaches that record, and stays for operators to see. Send works only inside a Tx.
func (b *Mailbox[M]) Send(ctx context.Context, to string, m M) (id string, err error) {
	err = b.join(ctx, b.send, to, func(ctx context.Context, t *txn.Tx, key record.Key) error {
		data, err := b.letters.EncodeUnshared(m)
		if err != nil {
			return fault.Wrap(fault.Invalid, err, "")
		}
		id, err = t.Send(ctx, key, b.name, b.letters.Number(), data, tallyOf(&m))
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
		if letter, err = b.open(r.Key, r.Schema, r.Parts); err == nil {
			r.CountStored(func() *guard.Tally { return tallyOf(&letter.Value) })
			r.Purge()
		}
		return err
	})
	return valueOr(letter.Value, err)
}

// Discard removes a letter when the Tx commits, and burns its [Holdings] with the reason "discarded". It also removes one
// that is ErrSchema, whose holdings go uncounted. Like Take, it returns ErrNotFound, and works only inside a Tx.
func (b *Mailbox[M]) Discard(ctx context.Context, to, id string) error {
	return b.join(ctx, b.discard, to, func(ctx context.Context, t *txn.Tx, key record.Key) error {
		r, err := t.Letter(ctx, key, b.name, id)
		if err != nil {
			return err
		}
		if letter, unread := b.open(r.Key, r.Schema, r.Parts); unread == nil {
			r.CountStored(func() *guard.Tally { return tallyOf(&letter.Value) })
			if err := t.Declare(tallyOf(&letter.Value), "discarded", true); err != nil {
				return err
			}
		}
		r.Purge()
		return nil
	})
}

func (b *Mailbox[M]) open(key record.Key, number int32, parts []record.Part) (Letter[M], error) {
	_, _, id, _ := key.Letter()
	letter := Letter[M]{ID: id, Sent: record.LetterSent(id)}
	value, err := b.letters.Open(number, record.PartData(parts, record.ValuePart))
	if err != nil {
		return letter, fault.Wrap(fault.Schema, err, "letter %s in mailbox %q cannot be read", id, b.name)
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
				letter, err = b.open(stored.Key, stored.Schema, stored.Parts)
			}
			if !yield(letter, fault.During(err, "List", b.kind, to)) {
				return
			}
		}
	}
}
