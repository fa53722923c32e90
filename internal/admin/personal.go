package admin

import (
	"cmp"
	"context"
	"iter"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

// Erase is core.Erase with an entry in the audit log, which holds no value.
func (a *Admin) Erase(ctx context.Context, kind, id string, by By) (Entry, error) {
	return a.erase(ctx, kind, id, "", by)
}

// EraseSeen is Erase of the record whose Found.Life the operator was shown. It returns fault.Conflict if that has been
// deleted or brought back since, or another has its ID. Sent again, it finishes the work of the first call, spares any
// later record, and returns the first entry marked as Repeated.
func (a *Admin) EraseSeen(ctx context.Context, kind, id, life string, by By) (Entry, error) {
	if life == "" {
		return Entry{}, fault.New(fault.Invalid, "an erasure must say which record was seen")
	}
	return a.erase(ctx, kind, id, life, by)
}

func (a *Admin) erase(ctx context.Context, kind, id, life string, by By) (Entry, error) {
	key, err := record.KeyOf(kind, id)
	if err == nil {
		err = by.Check()
	}
	if err != nil {
		return Entry{}, err
	}
	e := Entry{Action: Erased, By: by}
	erasure := core.Erasure{Key: key, Cause: by.cause(Erased), With: func(s write.Step) ([]write.Step, error) {
		return e.complete(key, s.After.Version, s.After.Changed, newRequest(string(Erased), cmp.Or(life, strconv.FormatInt(s.After.Token, 10))))
	}}
	if life != "" {
		erasure.Accept = func(h record.Head) error {
			if lifeOf(h) != life {
				return fault.New(fault.Conflict, "it has been deleted, erased, brought back or created anew since you looked")
			}
			return nil
		}
		erasure.Done = func() (int64, error) {
			earlier, err := a.committedEntry(ctx, key, newRequest(string(Erased), life))
			if earlier == nil {
				return 0, err
			}
			e = *earlier
			return e.Version, nil
		}
	}
	err = a.core.Erase(ctx, erasure)
	return e, record.About(err, key)
}

// Datum is one thing that the store holds about a record.
type Datum struct {
	// Type is "record" for its current state, "point" for an earlier one, "letter" for a letter that waits,
	// "past_letter" for one that has been taken, or "audit" for an entry of the audit log.
	Type string `json:"type"`
	Subject
	Point *Point         `json:"point,omitzero"`
	Value jsontext.Value `json:"value,omitzero"`
	Entry *Entry         `json:"entry,omitzero"`
}

// Everything calls found with all that Erase would remove of a record. It reads page by page, not from one moment.
// It returns fault.NotFound if there is nothing.
func (a *Admin) Everything(ctx context.Context, kind, id string, found func(Datum) error) error {
	key, err := record.KeyOf(kind, id)
	if err != nil {
		return err
	}
	subject, count, waiting := SubjectOf(key), 0, map[Subject]bool{}
	add := func(d Datum) error {
		count++
		return found(d)
	}
	err = each(a.pastValues(ctx, key, 0), func(v pastValue) error {
		d := Datum{Type: "point", Subject: subject, Point: &v.Point}
		if count == 0 {
			d.Type = "record"
		}
		if !v.Deleted {
			d.Value = Join(v.parts)
		}
		return add(d)
	})
	if err == nil {
		err = each(a.Mail(ctx, kind, id), func(l Letter) error {
			letter := Subject{Kind: kind, ID: id, Mailbox: l.Mailbox, Letter: l.ID}
			waiting[letter] = true
			return add(Datum{Type: "letter", Subject: letter, Value: l.Value})
		})
	}
	if err == nil {
		err = each(a.core.History.Keys(ctx, key.Mail(), 0), func(letter record.Key) error {
			if waiting[SubjectOf(letter)] {
				return nil
			}
			return each(a.pastValues(ctx, letter, 0), func(v pastValue) error {
				return add(Datum{Type: "past_letter", Subject: SubjectOf(letter), Value: record.PartData(v.parts, record.ValuePart)})
			})
		})
	}
	if err == nil {
		err = each(a.Audit(ctx, AuditFilter{Kind: kind, ID: id}), func(e Entry) error { return add(Datum{Type: "audit", Subject: subject, Entry: &e}) })
	}
	if err == nil && count == 0 {
		err = record.About(fault.New(fault.NotFound, ""), key)
	}
	return err
}

// each calls fn with each value, up to the first error.
func each[T any](values iter.Seq2[T, error], fn func(T) error) error {
	for v, err := range values {
		if err == nil {
			err = fn(v)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// OnceKey is a key of Once that has been used.
type OnceKey struct {
	Key    string         `json:"key"`
	Used   time.Time      `json:"used"`
	Result jsontext.Value `json:"result"`
}

// OnceKeys streams the keys that start with prefix, in order.
func (a *Admin) OnceKeys(ctx context.Context, prefix string) iter.Seq2[OnceKey, error] {
	if err := record.CheckText("the prefix", prefix, record.MaxID); err != nil {
		return failed[OnceKey](err)
	}
	return scan(ctx, a, engine.Range{Prefix: record.NewKey(record.OnceKind, prefix), Parts: true}, func(r record.Record) (OnceKey, error) {
		return OnceKey{SubjectOf(r.Key).Once, changedAt(r.Head), record.PartData(r.Parts, record.ValuePart)}, nil
	})
}
