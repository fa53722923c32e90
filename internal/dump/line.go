// Package dump exports a store as JSON Lines and imports them, in memory that does not grow with the store.
// docs/import.md describes the format.
package dump

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/catalog"
	"github.com/custody/custody/internal/dump/source"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

const (
	format = 2
	// canary stands in the header. A shell that reads output in a legacy code page garbles it, as it does players' text.
	canary = "UTF-8 é✓"

	maxLine    = 2*record.MaxRecordSize + 1<<20 // an audit entry holds two values
	maxVersion = 1 << 62                        // leaves room to go on counting
)

// The types of line.
const (
	headerType  = "header"
	recordType  = "record"
	letterType  = "letter"
	onceType    = "once"
	auditType   = "audit"
	mailingType = "mailing"
	typesType   = "types"
	indexType   = "index"
	endType     = "end"
)

// line has the fields of every type of line.
type line struct {
	Type     string         `json:"type,omitzero"`
	Format   int            `json:"format,omitzero"`
	Encoding string         `json:"encoding,omitzero"`
	Lines    int64          `json:"lines,omitzero"` // between the header and the end
	Kind     string         `json:"kind,omitzero"`
	ID       string         `json:"id,omitzero"`
	Mailbox  string         `json:"mailbox,omitzero"`
	Letter   string         `json:"letter,omitzero"`
	Request  string         `json:"request,omitzero"`
	Version  int64          `json:"version,omitzero"`
	Born     int64          `json:"born,omitzero"`
	Schema   *int32         `json:"schema,omitzero"`
	Changed  time.Time      `json:"changed,omitzero"`
	Deleted  bool           `json:"deleted,omitzero"`
	Value    jsontext.Value `json:"value,omitzero"`
}

// lineOf reports false for a record that belongs to this store alone, such as an access token.
func lineOf(r record.Record) (l line, exported bool, err error) {
	l.Kind, l.ID = r.Key.Split()
	l.Changed = time.UnixMicro(r.Changed).UTC()
	reserved, listed := record.ReservedKind(r.Key)
	switch l.Type = reserved.Line; {
	case listed && l.Type == "":
		return l, false, nil
	case l.Type == letterType:
		var to record.Key
		to, l.Mailbox, l.Letter, _ = r.Key.Letter()
		l.Kind, l.ID = to.Split()
		l.Version, l.Schema, l.Value = r.Version, &r.Schema, record.PartData(r.Parts, record.ValuePart)
	case l.Type == onceType:
		l.Kind, l.Value = "", record.PartData(r.Parts, record.ValuePart)
		l.Request = string(bytes.Trim(record.PartData(r.Parts, record.RequestPart), `"`))
	case l.Type == typesType:
		subject, _ := catalog.SubjectOf(r.Key)
		l.Kind, l.ID, l.Mailbox, l.Value = subject.Kind, "", subject.Mailbox, record.PartData(r.Parts, record.ValuePart)
	case l.Type == mailingType:
		l.Kind, l.Value = "", record.PartData(r.Parts, record.ValuePart)
	case l.Type == auditType:
		l.Kind, l.Value = "", admin.Join(r.Parts)
	case r.Key.Reserved():
		return l, false, fault.New(fault.Schema, "%q is of a kind that this build cannot export", r.Key)
	default:
		if l.Version, l.Born, l.Deleted = r.Version, r.Born, r.Deleted; !r.Deleted {
			l.Schema, l.Value = &r.Schema, admin.Join(r.Parts)
		}
	}
	return l, true, nil
}

// encode appends the value by hand, because an encoder would change its spacing.
func (l line) encode() ([]byte, error) {
	value := l.Value
	l.Value = nil
	text, err := json.Marshal(&l)
	if err != nil {
		return nil, err
	}
	if value != nil {
		text = slices.Concat(text[:len(text)-1], []byte(`,"value":`), value, []byte("}"))
	}
	for i, b := range text {
		if b == '\n' || b == '\r' { // in JSON these can only be spacing
			text[i] = ' '
		}
	}
	return append(text, '\n'), nil
}

func invalid(format string, args ...any) error { return fault.New(fault.Invalid, format, args...) }

var lineOptions = json.JoinOptions(json.RejectUnknownMembers(true), json.WithUnmarshalers(json.UnmarshalFunc(func(value []byte, t *time.Time) (err error) {
	if t.UnmarshalJSON(value) != nil {
		text, _ := unquote(string(value))
		*t, err = Notation{}.time(text)
	}
	return err
})))

func decode(text []byte) (l line, err error) {
	if err := json.Unmarshal(text, &l, lineOptions); err != nil {
		if e, ok := errors.AsType[*json.SemanticError](err); ok && e.JSONPointer == "/changed" {
			return l, invalid(`"changed" must be a time with its offset, such as "2030-01-31T18:00:00Z"`)
		}
		return l, invalid("%s", admin.Explain(text, err))
	}
	l.Type = cmp.Or(l.Type, recordType)
	return l, nil
}

// item is what one line asks the store to hold.
type item struct {
	place source.Place
	write.Step
	with []write.Step // commit together with Step

	unnumbered bool // its line has a value and no schema number
	exported   bool // its line looks as an export writes it, and not as a person does
}

// item validates a line that is neither a header nor an end.
func (l line) item() (it item, err error) {
	var key record.Key
	var parts []record.Part
	if err := l.checkFields(); err != nil {
		return it, err
	}
	switch l.Type {
	case recordType:
		if key, err = record.KeyOf(l.Kind, l.ID); err == nil && !l.Deleted {
			parts, err = admin.Split(l.Value)
		}
	case letterType:
		key, err = record.KeyOf(l.Kind, l.ID)
		key, parts = key.Mailbox(l.Mailbox)+record.Key(l.Letter), []record.Part{{Name: record.ValuePart, Data: l.Value}}
		err = cmp.Or(err, record.CheckName(`"mailbox"`, l.Mailbox), record.CheckID(`"letter"`, l.Letter), admin.CheckParts(parts))
	case onceType:
		key, parts = record.NewKey(record.OnceKind, l.ID), []record.Part{{Name: record.ValuePart, Data: l.Value}}
		err = cmp.Or(record.CheckID(`"id"`, l.ID), admin.CheckParts(parts))
		hash, bad := hex.DecodeString(l.Request)
		if bad != nil || len(hash) != sha256.Size && len(hash) != 2*sha256.Size {
			return it, invalid(`"request" must be one SHA-256 or two, as 64 or 128 hex digits`)
		}
		parts = append(parts, record.Part{Name: record.RequestPart, Data: []byte(`"` + hex.EncodeToString(hash) + `"`)})
	case mailingType:
		key, parts = record.NewKey(record.MailingKind, l.ID), []record.Part{{Name: record.ValuePart, Data: l.Value}}
		err = record.CheckID(`"id"`, l.ID)
	case indexType:
		key, parts, err = l.indexItem()
	case typesType:
		key, parts, err = l.typesItem()
	case auditType:
		steps, err := admin.AuditSteps(l.ID, l.Value)
		if err != nil {
			return it, err
		}
		key, parts, it.with = steps[1].Key, steps[1].Parts, steps[:1]
	}
	it.Step = write.Create(key, *cmp.Or(l.Schema, new(int32)), parts)
	it.unnumbered, it.exported = l.Schema == nil && !l.Deleted, l.Version != 0 && !l.Changed.IsZero()
	it.After.Version, it.After.Born, it.After.Deleted = max(l.Version, 1), l.Born, l.Deleted
	if !l.Changed.IsZero() {
		// A time in the future would pass to every record that this one trades with.
		it.After.Changed = min(l.Changed.UnixMicro(), it.After.Changed)
	}
	return it, err
}

// checkFields refuses a field that the line's type would ignore, and the lack of one that it needs.
func (l line) checkFields() error {
	record, letter, types := l.Type == recordType, l.Type == letterType, l.Type == typesType
	if !record && !letter && !types && l.Type != indexType && l.Type != onceType && l.Type != auditType && l.Type != mailingType {
		return invalid(`the type %.64q is unknown; a record's line needs no "type"`, l.Type)
	}
	for _, f := range []struct {
		name                   string
		given, allowed, needed bool
	}{
		{"kind", l.Kind != "", record || letter || types, true},
		{"id", l.ID != "", !types && l.Type != indexType, true},
		{"value", l.Value != nil, true, !l.Deleted},
		{"mailbox", l.Mailbox != "", letter || types, letter},
		{"letter", l.Letter != "", letter, true},
		{"request", l.Request != "", l.Type == onceType, true},
		{"version", l.Version != 0, record || letter, false},
		{"born", l.Born != 0, record, false},
		{"schema", l.Schema != nil, record || letter, false},
		{"deleted", l.Deleted, record, false},
		{"format", l.Format != 0, false, false},
		{"encoding", l.Encoding != "", false, false},
		{"lines", l.Lines != 0, false, false},
	} {
		if f.given && !f.allowed {
			return invalid("a line of type %q has no field %q", l.Type, f.name)
		}
		if !f.given && f.allowed && f.needed {
			return invalid("%q is missing or empty", f.name)
		}
	}
	switch {
	case l.Deleted && l.Value != nil:
		return invalid(`a deleted record has no "value"`)
	case l.Version < 0 || l.Version > maxVersion:
		return invalid(`"version" must be from 1 to %d`, int64(maxVersion))
	case l.Born < 0 || l.Born > l.Version:
		return invalid(`"born" must be from 0 to "version"`)
	case l.Schema != nil && *l.Schema < 0:
		return invalid(`"schema" is negative`)
	}
	return nil
}
