package admin

import (
	"context"
	"fmt"
	"iter"
	"math"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

const maxReason = 1000

// Action is what an operator did.
type Action string

// The actions.
const (
	Edited     Action = "edit"
	Deleted    Action = "delete"
	Erased     Action = "erase"
	RolledBack Action = "rollback"
	Mailed     Action = "mail"
	Released   Action = "release" // a holder was asked to let go, and did
	Fenced     Action = "fence"
	TakenOver  Action = "takeover" // a release, an edit or a deletion took the record from a holder that had expired
)

// By says who makes a change, and why.
type By struct {
	Actor  string `json:"actor"` // required
	Reason string `json:"reason,omitzero"`
}

// Check refuses a missing actor, or a reason that is too long.
func (by By) Check() error {
	if err := record.CheckID("the actor", by.Actor); err != nil {
		return err
	}
	return record.CheckText("the reason", by.Reason, maxReason)
}

func (by By) cause(action Action) write.Cause {
	return write.Cause{Name: string(action), Actor: by.Actor, Reason: by.Reason}
}

// Entry is one entry of the audit log. Each field is stored as a part, and IDs sort newest first.
type Entry struct {
	Entry  string    `json:"entry,omitzero"` // its ID in the log
	Time   time.Time `json:"time"`
	Action Action    `json:"action"`
	Kind   string    `json:"kind"`
	ID     string    `json:"id"`
	By
	Forced   bool           `json:"forced,omitzero"`
	Holder   string         `json:"holder,omitzero"`   // the server that the record was taken from
	Takeover bool           `json:"takeover,omitzero"` // that server had expired, so what it had not saved was lost
	Version  int64          `json:"version"`           // of the record, after the change
	Schema   int32          `json:"schema"`            // of Old and New
	Old      jsontext.Value `json:"old,omitzero"`      // an object of the parts that were changed or removed
	New      jsontext.Value `json:"new,omitzero"`      // an object of the parts that were changed or added
	Erased   bool           `json:"erased,omitzero"`   // the record has been erased since, and Old and New with it
	Commit   string         `json:"commit,omitzero"`   // a rollback's ID in the log of commits
	To       time.Time      `json:"to,omitzero"`       // and the time that it went back to
	Mailbox  string         `json:"mailbox,omitzero"`  // a letter's, under which name New has it
	Mailing  string         `json:"mailing,omitzero"`  // set if the letter goes to every record of the kind

	Repeated bool `json:"-"` // an earlier call made the change, and the one that returns this entry changed nothing
}

// Loss says what the holder lost, in a sentence for the operator. It is "" if the holder handed over, or there was none.
func (e Entry) Loss() string {
	const lost = " Whatever it had not saved is lost."
	holder := "The holder"
	if e.Holder != "" {
		holder += ", " + e.Holder + ","
	}
	switch {
	case e.Takeover:
		return holder + " had stopped answering, so the record was taken over." + lost
	case e.Action == Fenced:
		return holder + " was fenced." + lost
	}
	return ""
}

// AuditSteps returns the steps, the entry's own last, that create the entry with this ID from its fields as a JSON object.
func AuditSteps(id string, object []byte) ([]write.Step, error) {
	if err := record.CheckName("the entry's ID", id); err != nil {
		return nil, err
	}
	parts, err := members(object)
	if err != nil {
		return nil, err
	}
	var e Entry
	if err := json.Unmarshal(object, &e); err != nil {
		return nil, fault.New(fault.Invalid, "%s", Explain(object, err))
	}
	about, err := record.KeyOf(e.Kind, e.ID)
	if err != nil {
		return nil, err
	}
	return []write.Step{
		write.Create(about.AuditIndex()+record.Key(id), 0, nil),
		write.Create(record.NewKey(record.AuditKind, id), 0, parts),
	}, nil
}

// complete fills in what an entry says of the record's head after the change, and returns the steps that create the entry.
func (e *Entry) complete(key record.Key, version, micros int64, req request) ([]write.Step, error) {
	e.Kind, e.ID = key.Split()
	e.Time, e.Version = time.UnixMicro(micros).UTC(), version
	object, err := json.Marshal(e, jsontext.PreserveRawStrings(true))
	if err != nil {
		return nil, err
	}
	e.Entry = fmt.Sprintf("%016x%s", math.MaxInt64-micros, req)
	return AuditSteps(e.Entry, object)
}

// commit applies a change together with its entry, which it completes.
// It goes on after ctx ends, so that an impatient operator still learns the outcome.
func (a *Admin) commit(ctx context.Context, step write.Step, e *Entry, req request) error {
	steps, err := e.complete(step.Key, step.After.Version, step.After.Changed, req)
	if err != nil {
		return err
	}
	ctx, steps = context.WithoutCancel(ctx), append(steps, step)
	if err := a.core.Retry.Do(ctx, func() error { return a.core.CommitSteps(ctx, e.cause(e.Action), steps...) }); err != nil {
		return err
	}
	a.core.Announce(step.Before.Token)
	return nil
}

// AuditFilter selects entries. The zero AuditFilter selects all.
type AuditFilter struct {
	Kind, ID string // one record, if either is set
	After    string // the Entry.Entry at which the previous page ended
}

// Audit streams entries, newest first by the clocks of the machines that made them.
func (a *Admin) Audit(ctx context.Context, f AuditFilter) iter.Seq2[Entry, error] {
	r, err := core.KindRange(record.AuditKind, "", f.After)
	if err != nil {
		return failed[Entry](err)
	}
	if f.Kind == "" && f.ID == "" {
		r.Parts = true
		return scan(ctx, a, r, decodeEntry)
	}
	key, err := record.KeyOf(f.Kind, f.ID)
	if err != nil {
		return failed[Entry](err)
	}
	prefix := key.AuditIndex()
	return scan(ctx, a, engine.Range{Prefix: prefix, After: prefix + record.Key(f.After)}, func(index record.Record) (Entry, error) {
		return a.AuditEntry(ctx, strings.TrimPrefix(string(index.Key), string(prefix)))
	})
}

// AuditEntry returns the entry with this ID.
func (a *Admin) AuditEntry(ctx context.Context, id string) (Entry, error) {
	if err := record.CheckID("the entry's ID", id); err != nil {
		return Entry{}, err
	}
	r, err := a.existing(ctx, engine.Query{Key: record.NewKey(record.AuditKind, id), Parts: true})
	if err != nil {
		return Entry{}, err
	}
	return decodeEntry(r)
}

func decodeEntry(r record.Record) (e Entry, err error) {
	if err := json.Unmarshal(Join(r.Parts), &e); err != nil {
		return e, record.About(fault.Wrap(fault.Database, err, "the audit entry is damaged"), r.Key)
	}
	_, e.Entry = r.Key.Split()
	return e, nil
}
