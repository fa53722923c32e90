package catalog

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

// Of the types that no server uses, an entry keeps the newest few and the last of each schema number, within a size.
const (
	keptTypes = 16
	keptBytes = 4 << 20
)

// Declare records that a holder reads a subject as t, and makes t the newest type. The holder may be 0, for nobody.
// A repeat by a holder changes nothing. It does not retry transient faults, and must not run inside a database transaction.
func Declare(ctx context.Context, c *core.Core, holder int64, s Subject, t Type) error {
	for {
		e, err := Read(ctx, c, s, nil)
		if err != nil || slices.Contains(e.uses, use{holder, t.Digest()}) {
			return err
		}
		holders, err := c.Holders(ctx)
		if err != nil {
			return err
		}
		parts, err := e.with(holder, t, holders)
		if err != nil {
			return err
		}
		at := write.StateOf(e.stored)
		step := write.Replace(s.Key(), at, at.Written(0), record.Diff(e.stored.Parts, parts))
		switch err := c.CommitSteps(ctx, write.Cause{Name: "Declare"}, step); {
		case errors.Is(err, write.ErrStale): // another server has declared, so all of them get through in turn
		case fault.CodeOf(err) == fault.OutcomeUnknown && ctx.Err() != nil:
			return fault.Context(ctx)
		case fault.CodeOf(err) == fault.OutcomeUnknown: // the caller's own work has not been sent
			return fault.New(fault.Unavailable, "the type of %v could not be declared", s)
		default:
			return err
		}
	}
}

// with returns the entry's parts after a declaration. It forgets the holders that have no row.
func (e *Entry) with(holder int64, t Type, holders []engine.Holder) ([]record.Part, error) {
	digest := t.Digest()
	uses := slices.DeleteFunc(slices.Clone(e.uses), func(u use) bool {
		return !slices.ContainsFunc(holders, func(h engine.Holder) bool { return h.ID == u.Holder })
	})
	if holder != 0 {
		uses = append(uses, use{holder, digest})
	}
	if t.Declared = time.Now().UTC().Truncate(time.Second); len(e.Types) > 0 && e.Types[0].Digest() == digest {
		t = e.Types[0]
	}
	types, size := []Type{t}, len(t.JSONSchema)
	for _, old := range e.Types {
		oldDigest := old.Digest()
		used := slices.ContainsFunc(uses, func(u use) bool { return u.Digest == oldDigest })
		replaced := slices.ContainsFunc(types, func(newer Type) bool { return newer.Schema == old.Schema && newer.JSONSchema != nil })
		if oldDigest != digest && (used || size < keptBytes && (len(types) < keptTypes || !replaced)) {
			types, size = append(types, old), size+len(old.JSONSchema)
		}
	}
	value, badTypes := json.Marshal(types)
	servers, badUses := json.Marshal(uses)
	parts := []record.Part{{Name: record.ValuePart, Data: value}, {Name: serversPart, Data: servers}}
	if size := record.Size(parts); size > record.MaxRecordSize {
		return nil, fault.New(fault.Invalid, "the types in use for %v would take %d bytes; the limit is %d", e.Subject, size, record.MaxRecordSize)
	}
	return parts, cmp.Or(badTypes, badUses)
}
