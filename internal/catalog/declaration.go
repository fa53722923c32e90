package catalog

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/txn"
)

// renewal is how long a declaration is trusted to stand. A failover or a long silence can remove it.
const renewal = time.Minute

// Declaration is one holder's type for a subject, which it declares when it first needs to.
type Declaration struct {
	core    *core.Core
	holder  int64
	subject Subject
	typ     func() Type

	turn      chan struct{}             // held while declaring
	confirmed atomic.Pointer[time.Time] // when it was last seen in the catalog
	entry     atomic.Pointer[Entry]     // as CheckHandoff last read it
	mailboxes sync.Map                  // of a kind, by Digest and name
}

// NewDeclaration does no I/O, and calls jsonSchema only when it declares. That may return nil, to tell only the number.
func NewDeclaration(c *core.Core, holder int64, s Subject, schema int32, jsonSchema func() []byte) *Declaration {
	typ := sync.OnceValue(func() Type { return Type{Schema: schema, JSONSchema: jsonSchema()} })
	return &Declaration{core: c, holder: holder, subject: s, typ: typ, turn: make(chan struct{}, 1)}
}

// Mailbox returns the declaration of one of a kind's mailboxes. It is also declared with the kind,
// because a server must be able to read the letters that come before its first Take.
func (d *Declaration) Mailbox(name string, schema int32, jsonSchema func() []byte) *Declaration {
	m := NewDeclaration(d.core, d.holder, Subject{d.subject.Kind, name}, schema, jsonSchema)
	known, loaded := d.mailboxes.LoadOrStore(m.typ().Digest()+name, m)
	if !loaded {
		d.confirmed.Store(nil)
	}
	return known.(*Declaration)
}

func (d *Declaration) due() bool {
	at := d.confirmed.Load()
	return at == nil || time.Since(*at) > renewal
}

// Ensure returns nil once the catalog has the declaration. It has the conditions of Declare.
func (d *Declaration) Ensure(ctx context.Context) error {
	if !d.due() {
		return nil
	}
	select {
	case d.turn <- struct{}{}:
		return d.declareInTurn(ctx)
	case <-ctx.Done():
		return fault.Context(ctx)
	}
}

func (d *Declaration) declareInTurn(ctx context.Context) error {
	defer func() { <-d.turn }()
	if !d.due() {
		return nil
	}
	err := Declare(ctx, d.core, d.holder, d.subject, d.typ())
	for _, m := range d.mailboxes.Range {
		if err == nil {
			err = m.(*Declaration).Ensure(ctx)
		}
	}
	if err == nil {
		d.confirmed.Store(new(time.Now()))
	}
	return err
}

// After declares once t has committed, since until then t may have the database's only writer.
// A failure does not undo that commit, so it is only logged, and the next write tries again.
func (d *Declaration) After(t *txn.Tx) {
	if !d.due() {
		return
	}
	t.AfterCommit(d, func(ctx context.Context) {
		select {
		case d.turn <- struct{}{}:
		default:
			return
		}
		if err := d.declareInTurn(ctx); err != nil && ctx.Err() == nil && !fault.Transient(err) {
			d.core.Logger.Warn("custody: a type could not be declared", slog.Any("error", err))
		}
	})
}

// Claim prepares for the claim of a record whose stored value this holder can load. With wait, it may refuse as CheckHandoff does.
func (d *Declaration) Claim(ctx context.Context, r record.Head, wait bool) error {
	if err := d.Ensure(ctx); err != nil || !wait {
		return err
	}
	return d.CheckHandoff(ctx, r)
}

// CheckHandoff returns fault.Schema if the live holder of r may have a value in memory that this holder cannot load.
// Asking for that record could end its session for nothing. It does not retry.
func (d *Declaration) CheckHandoff(ctx context.Context, r record.Head) error {
	if r.Holder == 0 || r.Holder == d.holder {
		return nil
	}
	e, err := Read(ctx, d.core, d.subject, d.entry.Load())
	if err != nil {
		return err
	}
	d.entry.Store(e)
	ours := d.typ()
	for _, t := range e.typesOf(d.holder) {
		if ours.JSONSchema == nil && t.Schema == ours.Schema { // a remote server declares its type in a call of its own
			ours = t
		}
	}
	var gap string
	for _, theirs := range e.typesOf(r.Holder) {
		if gap == "" {
			gap = ours.gap(theirs)
		}
	}
	if gap == "" {
		return nil
	}
	h, err := d.core.Holder(ctx, r.Holder)
	if err != nil || h.Expired || h.Age > h.Lease { // it will be taken over as it was last saved
		return err
	}
	refusal := fault.New(fault.Schema, "its holder was not asked to hand over, because this server might not load what that one saves: %s", gap)
	refusal.Holder = h.Name
	return refusal
}
