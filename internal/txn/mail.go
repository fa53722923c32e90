package txn

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/custody/custody/internal/guard"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// knownHead returns the head of a record that the transaction has seen, as the transaction has left it.
func (t *Tx) knownHead(key record.Key) (record.Head, bool) {
	if i := slices.IndexFunc(t.members, func(m member) bool { return m.latch.Key() == key }); i >= 0 {
		return t.members[i].Head(), true
	}
	if r, known := t.records[key]; known {
		return r.Head, true
	}
	head, known := t.addressees.Heads[key]
	return head, known
}

// addressee returns the head of a record whose mail the transaction uses. One that exists is neither locked nor
// validated, because its saves must not disturb its mail. Any letters are read in the same round trip.
func (t *Tx) addressee(ctx context.Context, key record.Key, letters ...record.Key) (record.Head, error) {
	if head, known := t.knownHead(key); known {
		return head, nil
	}
	queries := []engine.Query{{Key: key}}
	for _, letter := range letters {
		if _, known := t.records[letter]; !known {
			queries = append(queries, engine.Query{Key: letter, Parts: true})
		}
	}
	indexes := t.runner.core.Indexes()
	stored, err := t.runner.core.LoadAll(ctx, queries...)
	if err != nil {
		return record.Head{}, t.fail(err)
	}
	if i := slices.IndexFunc(stored, func(r record.Record) bool { return r.Frozen() }); i >= 0 {
		return record.Head{}, t.fail(stored[i].Refusal())
	}
	head := stored[0].Head
	if head.Exists() {
		if t.addressees.Heads == nil {
			t.addressees.Heads, t.addressees.Indexes = map[record.Key]record.Head{}, indexes
		}
		t.addressees.Heads[key], stored = head, stored[1:]
	}
	for _, r := range stored {
		if err := t.hasRoom(); err != nil {
			return head, err
		}
		t.track(newRecord(r))
	}
	return head, nil
}

// Send stages a letter and returns its ID. The recipient must exist. The letter outlives a deletion that it races, but not an erasure.
func (t *Tx) Send(ctx context.Context, to record.Key, mailbox string, schema int32, data []byte, holds *guard.Tally) (string, error) {
	if err := t.hasRoom(); err != nil {
		return "", err
	}
	recipient, err := t.addressee(ctx, to)
	if err != nil {
		return "", err
	}
	if !recipient.Exists() {
		return "", fault.New(fault.NotFound, "there is no such recipient")
	}
	id := record.NewLetterID()
	letter := &Record{Key: to.Mailbox(mailbox) + record.Key(id), fresh: true}
	letter.Write(schema, []record.Part{{Name: record.ValuePart, Data: data}})
	letter.Version, letter.Holds = recipient.Version, holds
	t.track(letter)
	return id, nil
}

// Letter returns a letter that waits, or fault.NotFound.
func (t *Tx) Letter(ctx context.Context, to record.Key, mailbox, id string) (*Record, error) {
	if err := record.CheckID("the letter's ID", id); err != nil {
		return nil, err
	}
	key := to.Mailbox(mailbox) + record.Key(id)
	recipient, err := t.addressee(ctx, to, key)
	if err != nil {
		return nil, err
	}
	r, err := t.Record(ctx, key, Read)
	if err == nil && (!r.Exists() || !recipient.Receives(r.Head)) {
		return nil, fault.New(fault.NotFound, "there is no letter %q", id)
	}
	return r, err
}

// Letters streams a range of letters as the transaction in ctx has left them. The transaction is free between letters.
func (r *Runner) Letters(ctx context.Context, rng engine.Range) iter.Seq2[record.Record, error] {
	return func(yield func(record.Record, error) bool) {
		for rng.Limit = 50; ; {
			var page []*Record
			err := r.Join(ctx, func(t *Tx) (err error) {
				page, err = t.letters(ctx, rng)
				return err
			})
			if err != nil {
				yield(record.Record{}, err)
			}
			if len(page) == 0 {
				return
			}
			for _, letter := range page {
				if letter.Exists() && !yield(record.Record{Key: letter.Key, Head: letter.Head, Parts: letter.Parts}, nil) {
					return
				}
			}
			rng.After = page[len(page)-1].Key
		}
	}
}

// letters returns one page of the letters whose keys start with r.Prefix, as this transaction has left them.
// Each counts as read. Only an empty page marks the end.
func (t *Tx) letters(ctx context.Context, r engine.Range) ([]*Record, error) {
	// A shared commit's image holds the hot record alone, not the letters that its members send and take.
	if err := t.leaveShared(ctx); err != nil {
		t.failed = err
		return nil, err
	}
	for r.Parts = true; ; {
		page, err := t.runner.core.MailPage(ctx, r)
		if err != nil {
			return nil, t.fail(err)
		}
		for _, stored := range page.Records {
			if _, known := t.records[stored.Key]; !known {
				if err := t.hasRoom(); err != nil {
					return nil, err
				}
				t.track(newRecord(stored))
			}
		}
		var letters []*Record
		for key, letter := range t.records {
			inPage := key > r.After && (!page.More || key <= page.Last())
			if !inPage || !letter.Exists() || !strings.HasPrefix(string(key), string(r.Prefix)) {
				continue
			}
			to, _, _, _ := key.Letter()
			if recipient, _ := t.knownHead(to); recipient.Receives(letter.Head) { // the transaction may have created it anew
				letters = append(letters, letter)
			}
		}
		if len(letters) > 0 || !page.More {
			slices.SortFunc(letters, func(a, b *Record) int { return strings.Compare(string(a.Key), string(b.Key)) })
			return letters, nil
		}
		r.After = page.Last()
	}
}

// NoMail returns fault.HasMail if letters to key remain after what this transaction has sent and taken.
func (t *Tx) NoMail(ctx context.Context, key record.Key) error {
	letters, err := t.letters(ctx, engine.Range{Prefix: key.Mail(), Limit: 16})
	if len(letters) > 0 {
		_, mailbox, _, _ := letters[0].Key.Letter()
		return fault.New(fault.HasMail, "take the letters in mailbox %q first", mailbox)
	}
	return err
}
