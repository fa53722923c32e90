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
)

const (
	// AuditKind is the kind of the audit log's entries. Each field of an Entry is a part, and IDs sort newest first.
	AuditKind = "$audit"
	// indexKind has a head without parts for each entry, under the key of the record that the entry is about.
	indexKind = "$audit-of"

	maxReason = 1000
)

// Action is what an operator did.
type Action string

// The actions.
const (
	Edited    Action = "edit"
	Deleted   Action = "delete"
	Fenced    Action = "fence"
	TakenOver Action = "takeover" // a release, an edit or a deletion took the record from a holder that had expired
)

// By says who makes a change, and why.
type By struct {
	Actor  string `json:"actor"` // required
	Reason string `json:"reason,omitzero"`
}

func (by By) check() error {
	if err := record.CheckID("the actor", by.Actor); err != nil {
		return err
	}
	return record.CheckText("the reason", by.Reason, maxReason)
}

// Entry is one entry of the audit log.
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

func indexPrefix(key record.Key) record.Key {
	return record.NewKey(indexKind, fmt.Sprintf("%d:%s/", len(key), key))
}

// AuditOps returns the ops, in key order, that create the entry with this ID from its fields as a JSON object.
func AuditOps(id string, object []byte) ([]engine.Op, error) {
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
	return []engine.Op{
		core.Put(indexPrefix(about)+record.Key(id), record.Head{}, 0, nil),
		core.Put(record.NewKey(AuditKind, id), record.Head{}, 0, parts),
	}, nil
}

// complete fills in what an entry says of the record's head after the change, and returns the ops that create the entry.
func (e *Entry) complete(key record.Key, version, micros int64, req request) ([]engine.Op, error) {
	e.Kind, e.ID = key.Split()
	e.Time, e.Version = time.UnixMicro(micros).UTC(), version
	object, err := json.Marshal(e, jsontext.PreserveRawStrings(true))
	if err != nil {
		return nil, err
	}
	e.Entry = fmt.Sprintf("%016x%s", math.MaxInt64-micros, req)
	return AuditOps(e.Entry, object)
}

// commit applies a change together with its entry, which it completes.
// It goes on after ctx ends, so that an impatient operator still learns the outcome.
func (a *Admin) commit(ctx context.Context, change engine.Op, e *Entry, req request, alerts ...engine.Alert) error {
	ops, err := e.complete(change.Key, change.Next.Version, change.Next.Changed, req)
	if err != nil {
		return err
	}
	g := engine.Group{Ops: append(ops, change), Alerts: alerts}
	core.SortOps(g.Ops)
	ctx = context.WithoutCancel(ctx)
	if err := a.core.Retry.Do(ctx, func() error { return a.core.Writer.Commit(ctx, g, nil) }); err != nil {
		return err
	}
	a.core.Announce(change.Token)
	return nil
}

// AuditFilter selects entries. The zero AuditFilter selects all.
type AuditFilter struct {
	Kind, ID string // one record, if either is set
	After    string // the Entry.Entry at which the previous page ended
}

// Audit streams entries, newest first by the clocks of the machines that made them.
func (a *Admin) Audit(ctx context.Context, f AuditFilter) iter.Seq2[Entry, error] {
	r, err := core.KindRange(AuditKind, "", f.After)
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
	prefix := indexPrefix(key)
	return scan(ctx, a, engine.Range{Prefix: prefix, After: prefix + record.Key(f.After)}, func(index record.Record) (Entry, error) {
		return a.AuditEntry(ctx, strings.TrimPrefix(string(index.Key), string(prefix)))
	})
}

// AuditEntry returns the entry with this ID.
func (a *Admin) AuditEntry(ctx context.Context, id string) (Entry, error) {
	if err := record.CheckID("the entry's ID", id); err != nil {
		return Entry{}, err
	}
	r, err := a.existing(ctx, engine.Query{Key: record.NewKey(AuditKind, id), Parts: true})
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
