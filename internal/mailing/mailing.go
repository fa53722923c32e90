// Package mailing sends a letter once for a key: to one record, or to every record of a kind.
//
// A mailing is a record that nothing prunes, which is what makes a repeat safe after the letter has been taken.
package mailing

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/codec"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/history"
	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

// The prefixes of the IDs of mailings. What follows is a digest, so an erased player's ID does not stay in one.
const (
	toOne = "one-"
	toAll = "all-"
)

// Order asks for a mailing. Orders with the same Kind, To and Key are the same mailing.
type Order struct {
	Kind    string
	To      string // the recipient's ID, unless All is set
	All     bool
	Key     string
	Mailbox string
	Schema  int32
	Value   []byte         // the letter, as JSON
	Assets  history.Assets // that each letter to all mints; its moves get the letter's key
}

// Mailing is an order that has been placed, and how far it has come.
type Mailing struct {
	ID      string    `json:"id"`
	Kind    string    `json:"kind"`
	Mailbox string    `json:"mailbox"`
	Started time.Time `json:"started"`
	Active  time.Time `json:"active"` // when it last sent a letter, or else began or ended
	Sent    int64     `json:"sent"`   // letters, by all runs together
	Done    bool      `json:"done"`
	// A mailing to all keeps its order, so that anyone can resume it.
	Key    string         `json:"key,omitzero"`
	Schema int32          `json:"schema,omitzero"`
	Value  jsontext.Value `json:"value,omitzero"`
}

// stored is the value of a mailing's record.
type stored struct {
	Mailing
	Request jsontext.Value `json:"request"` // the letter's digest
	Assets  history.Assets `json:"assets,omitzero"`
}

// ID returns the ID of the order's mailing.
func (o Order) ID() string {
	sum, prefix := sha256.Sum256(fmt.Appendf(nil, "%q", []string{o.Kind, o.To, o.Key})), toOne
	if o.All {
		prefix = toAll
	}
	return fmt.Sprintf("%s%x", prefix, sum[:16])
}

func keyOf(id string) record.Key { return record.NewKey(record.MailingKind, id) }

func letterParts(value []byte) []record.Part {
	return []record.Part{{Name: record.ValuePart, Data: value}}
}

// request returns the letter's digest, unless the order is malformed.
func (o Order) request() (codec.Request, error) {
	err := cmp.Or(record.CheckName("the kind", o.Kind), record.CheckName("the mailbox", o.Mailbox), record.CheckID("the key", o.Key),
		record.CheckSize(1, len(o.Value)))
	if err == nil && !o.All {
		err = record.CheckID("the ID", o.To)
	}
	if err != nil {
		return codec.Request{}, err
	}
	request, err := codec.ParseRequest(o.Value)
	if err != nil {
		return request, fault.Wrap(fault.Invalid, err, "the letter")
	}
	return request, nil
}

// Find returns the mailing that the order has placed before, or nil. It is fault.KeyReused if that had another letter.
func Find(ctx context.Context, c *core.Core, o Order) (*Mailing, error) {
	request, err := o.request()
	if err != nil {
		return nil, err
	}
	s, err := read(ctx, c, o.ID())
	switch {
	case err != nil || !s.head.Exists():
		return nil, err
	case s.Mailbox != o.Mailbox || !request.Matches(s.Request):
		return nil, fault.New(fault.KeyReused, "the key %q was used at %s for another letter; give this one a key of its own", o.Key, s.Started.Format(time.RFC3339))
	}
	return &s.Mailing, nil
}

// Place sends the letter of an order to one record, or begins a mailing to all, which Run carries out.
// If the order has been placed before, it changes nothing and reports that as repeated. with may be nil. It is given the
// recipient's head, if there is one recipient, and returns steps to commit too.
func Place(ctx context.Context, c *core.Core, o Order, cause write.Cause, with func(record.Head) ([]write.Step, error)) (m Mailing, repeated bool, err error) {
	err = untilSettled(ctx, c, func() error {
		earlier, err := Find(ctx, c, o)
		if repeated = earlier != nil; repeated {
			m = *earlier
		}
		if repeated || err != nil {
			return err
		}
		m, err = place(ctx, c, o, cause, with)
		return err
	})
	return m, repeated, err
}

func place(ctx context.Context, c *core.Core, o Order, cause write.Cause, with func(record.Head) ([]write.Step, error)) (Mailing, error) {
	request, err := o.request()
	if err != nil {
		return Mailing{}, err
	}
	now := time.Now().UTC().Truncate(time.Microsecond)
	s := stored{Mailing: Mailing{ID: o.ID(), Kind: o.Kind, Mailbox: o.Mailbox, Started: now, Active: now}, Request: request.Digest()}
	var to recipient
	var change write.Change
	if o.All {
		s.Key, s.Schema, s.Value, s.Assets = o.Key, o.Schema, o.Value, o.Assets
		for i := range record.Buckets {
			change.Steps = append(change.Steps, put(record.Record{Key: cursorKey(s.ID, i)}, cursor{}))
		}
	} else {
		if to, err = lookUp(ctx, c, record.NewKey(o.Kind, o.To)); err == nil && !to.Exists() {
			err = record.About(fault.New(fault.NotFound, "there is no such recipient"), to.Key)
		}
		if err != nil {
			return Mailing{}, err
		}
		s.Sent, s.Done, change = 1, true, to.send(o.Mailbox, o.Schema, o.Value)
	}
	if with != nil {
		more, err := with(to.Head)
		if err != nil {
			return Mailing{}, err
		}
		change.Steps = append(change.Steps, more...)
	}
	change.Cause, change.Steps = cause, append(change.Steps, put(record.Record{Key: keyOf(s.ID)}, s))
	return s.Mailing, commit(ctx, c, change)
}

// Get returns a mailing by its ID, or fault.NotFound.
func Get(ctx context.Context, c *core.Core, id string) (Mailing, error) {
	s, err := existing(ctx, c, id)
	return s.Mailing, err
}

// List streams the mailings to all, in no useful order.
func List(ctx context.Context, c *core.Core) iter.Seq2[Mailing, error] {
	return func(yield func(Mailing, error) bool) {
		for r, err := range c.Scan(ctx, engine.Range{Prefix: keyOf(toAll), Parts: true}) {
			var s stored
			if err == nil {
				err = decode(r, &s)
			}
			if err == nil && !s.Done {
				s.Mailing, err = Get(ctx, c, s.ID)
			}
			if !yield(s.Mailing, err) || err != nil {
				return
			}
		}
	}
}

// snapshot is a mailing as it is stored, with what its cursors add.
type snapshot struct {
	stored
	head    record.Record
	cursors []record.Record // unless it is done
}

func existing(ctx context.Context, c *core.Core, id string) (snapshot, error) {
	if err := record.CheckID("the mailing's ID", id); err != nil {
		return snapshot{}, err
	}
	s, err := read(ctx, c, id)
	if err == nil && !s.head.Exists() {
		err = fault.New(fault.NotFound, "there is no mailing %q", id)
	}
	return s, err
}

// read retries transient faults. That a mailing is done never rests on a commit that a failover can undo.
func read(ctx context.Context, c *core.Core, id string) (s snapshot, err error) {
	err = c.Retry.Do(ctx, func() (err error) {
		s = snapshot{}
		if s.head, err = c.Load(ctx, engine.Query{Key: keyOf(id), Parts: true}); err != nil || !s.head.Exists() {
			return err
		}
		switch err := decode(s.head, &s.stored); {
		case err != nil:
			return err
		case s.ID != id || !s.Done && !strings.HasPrefix(id, toAll): // an import takes any value
			return fault.New(fault.Database, "the mailing %q is damaged", s.head.Key)
		case s.Done:
			return c.Confirm(ctx, s.head)
		}
		return s.readCursors(ctx, c)
	})
	return s, err
}

func decode[T stored | cursor](r record.Record, v *T) error {
	if err := json.Unmarshal(record.PartData(r.Parts, record.ValuePart), v); err != nil {
		return fault.Wrap(fault.Database, err, "the mailing %q is damaged", r.Key)
	}
	return nil
}

// put returns the step that stores v in r, which was read with its parts.
func put[T stored | cursor](r record.Record, v T) write.Step {
	data, _ := json.Marshal(v, jsontext.PreserveRawStrings(true)) // its text and its JSON have been checked
	return write.Replace(r.Key, write.StateOf(r), r.Written(0), letterParts(data))
}

func commit(ctx context.Context, c *core.Core, change write.Change) error {
	return c.Retry.Do(ctx, func() error { return c.Commit(ctx, write.Request{Changes: []write.Change{change}}) })
}

// untilSettled runs try, which reads and then commits, again while another run gets in between.
func untilSettled(ctx context.Context, c *core.Core, try func() error) error {
	for range lease.MaxConflicts {
		if err := try(); !errors.Is(err, write.ErrStale) {
			return err
		}
		c.Retry.Retried(ctx)
	}
	return fault.New(fault.Busy, "the mailing had changed on each of %d tries", lease.MaxConflicts)
}
