package console

import (
	"errors"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// maxEditable is the most text that the editor opens.
const maxEditable = 1 << 20

// editor is an edit under way. The form carries it from page to page, so the server keeps nothing.
type editor struct {
	admin.Summary
	Part         string // "" for the whole record
	Read         admin.Stamp
	Text, Reason string
	Typed        []string // what was typed before Text had to start afresh, newest first
	Aftermath    string   // what a refused save means for the player, and what to do
	Diffs        []diff
	Misfits      []string
}

// open starts e from r as it is now. It leaves e alone if it fails.
func (e *editor) open(v *visit, r admin.Record) error {
	data, err := v.chosen(r)
	if err != nil {
		return err
	}
	src := source(data)
	if len(src) > maxEditable {
		return &problem{http.StatusUnprocessableEntity, "Too large to edit here",
			"This is " + size(len(src)) + " of text, and the editor takes " + size(maxEditable) + ". Edit a smaller part, or use custody edit."}
	}
	e.Summary, e.Read, e.Text = r.Summary, r.Read, src
	return nil
}

// keep puts a text in front of those that were typed before, and drops the oldest past what a form can carry.
func (e *editor) keep(text string) {
	typed, room := []string{text}, maxEditable-len(text)
	for _, earlier := range e.Typed {
		if room -= len(earlier); room >= 0 && earlier != text {
			typed = append(typed, earlier)
		}
	}
	e.Typed = typed
}

// typed returns the texts in the form that was sent, for a page that has no editor to give them back in.
func (v *visit) typed() []string {
	return slices.DeleteFunc(slices.Concat(v.PostForm["text"], v.PostForm["typed"]), func(text string) bool { return text == "" })
}

func (e *editor) parts() ([]record.Part, error) {
	data := []byte(e.Text)
	if e.Part == "" {
		return admin.Split(data)
	}
	if err := new(jsontext.Value(e.Text)).Compact(); err != nil {
		return nil, fault.New(fault.Invalid, "%s", admin.Explain(data, err))
	}
	return []record.Part{{Name: e.Part, Data: data}}, nil
}

func (c *console) editPage(v *visit) error {
	r, err := c.get(v)
	if err != nil {
		return err
	}
	e := &editor{Part: v.query.Get("part")}
	if err := e.open(v, r); err != nil {
		return err
	}
	return v.show("edit", "Edit "+r.ID, e)
}

// edit takes the form at each of its steps. Whatever goes wrong, the page that it shows has what was typed.
func (c *console) edit(v *visit) error {
	e := &editor{Part: v.query.Get("part"), Read: admin.Stamp(v.PostForm.Get("read")), Text: v.PostForm.Get("text"), Typed: v.PostForm["typed"], Reason: v.reason()}
	e.Kind, e.ID = v.target()
	err := c.advance(v, e)
	if err == nil {
		return nil
	}
	p := describe(err)
	switch {
	case errors.Is(err, admin.ErrNoChange):
		p = &problem{http.StatusBadRequest, "Nothing to save", "The text has the value that you read."}
	case errors.Is(err, fault.Conflict):
		// The old text under a new stamp would undo what the game has done since, so the editor starts from the saved value.
		typed := e.Text
		if r, err := c.get(v); err == nil && e.open(v, r) == nil {
			e.keep(typed)
		}
	}
	if e.Aftermath == "" && p.Status != http.StatusBadRequest && p.Status < http.StatusInternalServerError {
		e.Aftermath = undisturbed(e.Holder) + remedy(err)
	}
	return v.refuse(p, "edit", "Edit "+e.ID, e)
}

func (c *console) advance(v *visit, e *editor) error {
	ctx, step := v.Context(), v.PostForm.Get("step")
	r, err := c.get(v)
	if err == nil {
		e.Summary = r.Summary
	} else if fault.CodeOf(err) != fault.NotFound { // the edit may have been saved before the record was deleted
		return err
	}
	if step == "back" {
		return v.show("edit", "Edit "+e.ID, e)
	}
	parts, err := e.parts()
	if err != nil {
		return err
	}
	edit := admin.Edit{Kind: e.Kind, ID: e.ID, Read: e.Read, Parts: parts, Whole: e.Part == "", Force: v.PostForm.Has("force"), By: v.by()}
	plan, err := c.admin.Plan(ctx, edit)
	switch {
	case err != nil:
		return err
	case plan.Landed != nil:
		return v.announce(*plan.Landed)
	case plan.Changes == nil:
		return admin.ErrNoChange
	}
	var refusal *problem
	if step == "save" {
		switch _, err := v.justified(); {
		case plan.Misfits != nil && !edit.Force:
			refusal = describe(plan.Refusal())
		case err != nil:
			refusal = describe(err)
		default:
			entry, err := c.admin.Edit(ctx, edit)
			if err != nil {
				e.Aftermath = c.aftermath(v, r, err)
				return err
			}
			return v.announce(entry)
		}
	}
	if e.Misfits = plan.Misfits; refusal != nil {
		e.Aftermath = undisturbed(e.Holder)
	}
	if e.Diffs, err = diffs(plan.Changes); err != nil {
		return err
	}
	return v.refuse(refusal, "review", "Review the edit of "+e.ID, e)
}
