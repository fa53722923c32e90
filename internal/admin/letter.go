package admin

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/catalog"
	"github.com/custody/custody/internal/catalog/conform"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/mailing"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

// Mailing is a letter that has been sent to one record, or is being sent to every record of a kind.
type Mailing = mailing.Mailing

// Sending is a letter that an operator wants to send.
type Sending struct {
	Kind, ID string
	All      bool // to every record of the kind; ID must be empty
	Mailbox  string
	Value    []byte // JSON, as it was typed
	// Key tells a new letter from a repeat. Without one, a repeat is the same letter to the same mailbox for the same reason.
	Key   string
	Force bool // allow SendingPlan.Misfits
	By
}

// SendingPlan is what a Sending would do.
type SendingPlan struct {
	Misfits []string // a sentence for each reason why the game might not read the letter
	Earlier *Mailing // set if this is a repeat, which is not checked again

	order mailing.Order
}

// Refusal returns the error of a letter with this plan that is not forced, or nil.
func (p SendingPlan) Refusal() error {
	if len(p.Misfits) == 0 {
		return nil
	}
	return fault.New(fault.Schema, "the game might not read the letter: %s; force it if you are sure", strings.Join(p.Misfits, "; "))
}

func (s Sending) order() (mailing.Order, error) {
	if s.All && s.ID != "" {
		return mailing.Order{}, fault.New(fault.Invalid, "a letter goes to one ID or to all, not both")
	}
	if err := new(jsontext.Value(slices.Clone(s.Value))).Compact(); err != nil {
		return mailing.Order{}, fault.New(fault.Invalid, "%s", Explain(s.Value, err))
	}
	value := compact(s.Value)
	key := cmp.Or(s.Key, string(newRequest(s.Mailbox, string(canonical(value)), strings.TrimSpace(s.Reason))))
	return mailing.Order{Kind: s.Kind, To: s.ID, All: s.All, Key: key, Mailbox: s.Mailbox, Value: value},
		cmp.Or(s.Check(), CheckParts([]record.Part{{Name: record.ValuePart, Data: value}}))
}

// PlanSending checks a letter, and changes nothing. It returns fault.NotFound if there is nobody to send it to.
func (a *Admin) PlanSending(ctx context.Context, s Sending) (p SendingPlan, err error) {
	if p.order, err = s.order(); err != nil {
		return p, err
	}
	if p.Earlier, err = mailing.Find(ctx, a.core, p.order); p.Earlier != nil || err != nil {
		return p, err
	}
	if err := a.CheckRecipients(ctx, s); err != nil {
		return p, err
	}
	rules, err := a.Rules(ctx, s.Kind, s.Mailbox)
	if err != nil {
		return p, err
	}
	if p.order.Schema = letterSchema(rules); len(rules.Types) > 0 {
		p.Misfits = rules.Misfits(conform.Value{Schema: p.order.Schema, Parts: []record.Part{{Name: record.ValuePart, Data: p.order.Value}}, Typed: true})
		if p.Misfits == nil && string(p.order.Value) == "null" { // any type loads it, and a script prints it by mistake
			p.Misfits = []string{"the letter is null, which would arrive empty"}
		}
		return p, nil
	}
	boxes, err := a.Mailboxes(ctx, s.Kind)
	names := make([]string, len(boxes))
	for i, b := range boxes {
		names[i] = b.Name
	}
	p.Misfits = []string{fmt.Sprintf("no server has declared the mailbox %q; %s has %s", s.Mailbox, s.Kind, cmp.Or(strings.Join(names, ", "), "none"))}
	return p, err
}

// letterSchema returns the schema number at which every live server can read a letter, by running its migrations.
func letterSchema(rules *conform.Rules) int32 {
	if current := rules.Current(); current != nil {
		return current[0]
	} else if len(rules.Types) > 0 {
		return rules.Types[0].Schema
	}
	return 0
}

// CheckRecipients returns fault.NotFound if there is nobody at the address, as after a mistyped kind.
func (a *Admin) CheckRecipients(ctx context.Context, s Sending) error {
	if !s.All {
		_, err := a.Summary(ctx, s.Kind, s.ID)
		return err
	} else if err := record.CheckName("the kind", s.Kind); err != nil {
		return err
	}
	for _, err := range a.List(ctx, Filter{Kind: s.Kind}) {
		return err
	}
	return fault.New(fault.NotFound, "there are no records of the kind %q", s.Kind)
}

// Sent is the outcome of a Sending.
type Sent struct {
	Mailing  Mailing `json:"mailing"`
	Repeated bool    `json:"repeated,omitzero"` // an earlier call sent the letter, or began the mailing
	Audit    *Entry  `json:"audit,omitzero"`    // nil if the game began the mailing
}

// Send commits a letter with its audit entry, and disturbs no holder. For All, it commits the entry and begins the mailing,
// which RunMailing carries out. It returns the errors of PlanSending, or its Refusal. A repeat changes nothing, at any time.
func (a *Admin) Send(ctx context.Context, s Sending) (sent Sent, err error) {
	plan, err := a.PlanSending(ctx, s)
	if err == nil && !s.Force {
		err = plan.Refusal()
	}
	if err != nil {
		return sent, err
	}
	o := plan.order
	key, req := record.NewKey(s.Kind, cmp.Or(s.ID, everyRecord)), newRequest(string(Mailed), o.ID())
	e := Entry{Action: Mailed, By: s.By, Forced: len(plan.Misfits) > 0, Schema: o.Schema, Mailbox: o.Mailbox}
	if e.New = Join([]record.Part{{Name: o.Mailbox, Data: o.Value}}); s.All {
		e.Mailing = o.ID()
	}
	// As for any change, an impatient operator still learns the outcome.
	sent.Mailing, sent.Repeated, err = mailing.Place(context.WithoutCancel(ctx), a.core, o, s.cause(Mailed), func(to record.Head) ([]write.Step, error) {
		return e.complete(key, to.Version, time.Now().UnixMicro(), req)
	})
	if sent.Audit = &e; err == nil && sent.Repeated {
		sent.Audit, err = a.committedEntry(ctx, key, req)
	}
	return sent, err
}

// SentTo streams the audit entries of the letters to the same address as s, newest first, and without their values.
func (a *Admin) SentTo(ctx context.Context, s Sending) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for e, err := range a.Audit(ctx, AuditFilter{Kind: s.Kind, ID: cmp.Or(s.ID, everyRecord)}) {
			if e.New = nil; (err != nil || e.Action == Mailed) && !yield(e, err) {
				return
			}
		}
	}
}

// RunMailing is mailing.Run.
func (a *Admin) RunMailing(ctx context.Context, id string, progress func(sent int64)) (Mailing, error) {
	return mailing.Run(ctx, a.core, id, progress)
}

// Mailing returns a mailing by its ID, or fault.NotFound.
func (a *Admin) Mailing(ctx context.Context, id string) (Mailing, error) {
	return mailing.Get(ctx, a.core, id)
}

// Mailings streams the mailings to every record of some kind, in no useful order.
func (a *Admin) Mailings(ctx context.Context) iter.Seq2[Mailing, error] {
	return mailing.List(ctx, a.core)
}

// Mailbox is a mailbox that a server has declared.
type Mailbox struct {
	Name  string
	Shape catalog.Shape // to which an operator's letter is held; zero if only a schema number was declared
}

// Mailboxes returns the declared mailboxes of a kind, by name.
func (a *Admin) Mailboxes(ctx context.Context, kind string) (boxes []Mailbox, err error) {
	err = each(catalog.Subjects(ctx, a.core), func(s catalog.Subject) error {
		if s.Kind != kind || s.Mailbox == "" {
			return nil
		}
		rules, err := conform.Read(ctx, a.core, s)
		if err == nil {
			boxes = append(boxes, Mailbox{s.Mailbox, rules.Shape(letterSchema(rules))})
		}
		return err
	})
	return boxes, err
}
