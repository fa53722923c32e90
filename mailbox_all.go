package custody

import (
	"context"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/guard"
	"github.com/custody/custody/internal/history"
	"github.com/custody/custody/internal/mailing"
	"github.com/custody/custody/internal/txn"
	"github.com/custody/custody/internal/write"
)

// SendAll sends a letter to every record of the kind, without disturbing their holders, and returns how many have been
// sent under this key by all calls together. The key is like a record's ID, and names the mailing within the kind.
//
// Each record gets the letter once. After an error or a crash, call it again with the same key, and it goes on from where
// it stopped. Any number of servers may call it at once. A repeat is safe for as long as the store exists, also after
// players have taken the letter: a finished mailing sends nothing more. Another letter under the same key is
// ErrKeyReused, by the rules of [Once].
//
// Every record that exists from the mailing's start to its end gets the letter. One that is created or deleted in
// between may get it or not, and no ID gets it twice. Each letter mints its [Holdings], with the key as the reason.
//
// progress may be nil. It is called now and then, on the caller's goroutine, with the count so far.
// SendAll works only outside a Tx.
func (b *Mailbox[M]) SendAll(ctx context.Context, key string, m M, progress func(sent int64)) (sent int64, err error) {
	err = b.sendAll.run(ctx, "", func(ctx context.Context) error {
		if err := txn.Outside(ctx); err != nil {
			return err
		}
		order := mailing.Order{Kind: b.kind, All: true, Key: key, Mailbox: b.name, Schema: b.letters.Number()}
		if order.Value, err = b.letters.EncodeUnshared(m); err != nil {
			return fault.Wrap(fault.Invalid, err, "")
		}
		if order.Assets, err = minted(tallyOf(&m), key); err != nil {
			return err
		}
		if err := b.declaration.Ensure(ctx); err != nil {
			return err
		}
		placed, _, err := mailing.Place(ctx, b.store.core, order, write.Cause{Name: mailing.Operation}, nil)
		if err == nil {
			placed, err = mailing.Run(ctx, b.store.core, placed.ID, progress)
		}
		sent = placed.Sent
		return err
	})
	return sent, err
}

// minted returns what a commit logs if it creates a letter with these holdings, which it frees.
func minted(holds *guard.Tally, reason string) (history.Assets, error) {
	defer holds.Free()
	mints, err := guard.AppendDeclared(nil, holds, reason, false)
	if err != nil {
		return history.Assets{}, err
	}
	return guard.Balance([]guard.Member{{After: holds}}, mints)
}
