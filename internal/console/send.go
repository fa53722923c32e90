package console

import (
	"net/http"
	"strings"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/fault"
)

// draftLetter is the form that sends a letter, to one record or to all of a kind.
// It carries no key: a repeat is known by its letter and its reason, which Back and a reload leave as they were.
type draftLetter struct {
	admin.Sending
	Text      string
	Mailboxes []admin.Mailbox
	Misfits   []string
	Earlier   []admin.Entry // the latest letters from operators to the same address
}

func (v *visit) draftLetter(all bool) *draftLetter {
	d := &draftLetter{Text: v.PostForm.Get("text")}
	d.Sending = admin.Sending{All: all, Mailbox: strings.TrimSpace(v.PostForm.Get("mailbox")), Value: []byte(d.Text), Force: v.PostForm.Has("force"), By: v.by()}
	if d.Kind, d.ID = v.target(); all {
		d.ID = ""
	}
	return d
}

func (c *console) sendPage(all bool) func(*visit) error {
	return func(v *visit) error {
		d := v.draftLetter(all)
		if err := c.admin.CheckRecipients(v.Context(), d.Sending); err != nil {
			return err
		}
		return c.showDraft(v, d, nil)
	}
}

func (c *console) showDraft(v *visit, d *draftLetter, refusal *problem) (err error) {
	if refusal == nil || refusal.Status < http.StatusInternalServerError { // an outage is not waited out twice
		if d.Mailboxes, err = c.admin.Mailboxes(v.Context(), d.Kind); err == nil {
			d.Earlier, _, err = take(c.admin.SentTo(v.Context(), d.Sending), 0, glance, whole)
		}
	}
	if err != nil && refusal == nil {
		return err
	}
	if len(d.Mailboxes) == 1 && refusal == nil {
		d.Mailbox = d.Mailboxes[0].Name
	}
	return v.refuse(refusal, "send", "Send a letter", d)
}

func (c *console) send(all bool) func(*visit) error {
	return func(v *visit) error {
		d := v.draftLetter(all)
		sent, err := c.submit(v, d)
		switch {
		case err != nil:
			return c.showDraft(v, d, describe(err))
		case all:
			c.mailings.run(sent.Mailing)
			return v.redirect(mailingLink(sent.Mailing.ID, sent.Repeated))
		case sent.Audit == nil:
			return fault.New(fault.Conflict, "the letter had been sent already, and the audit log lacks its entry")
		}
		return v.announce(*sent.Audit)
	}
}

func (c *console) submit(v *visit, d *draftLetter) (admin.Sent, error) {
	plan, err := c.admin.PlanSending(v.Context(), d.Sending)
	if err != nil {
		return admin.Sent{}, err
	}
	if d.Misfits = plan.Misfits; d.Misfits != nil && !d.Force {
		return admin.Sent{}, &problem{http.StatusUnprocessableEntity, "The letter was not sent", "The game might not be able to read it. The reasons are below it."}
	}
	if _, err := v.justified(); err != nil {
		return admin.Sent{}, err
	}
	if d.All && !v.PostForm.Has("everyone") {
		return admin.Sent{}, &problem{http.StatusBadRequest, "The letter was not sent", "Confirm that it is for every record of the kind."}
	}
	return c.admin.Send(v.Context(), d.Sending)
}
